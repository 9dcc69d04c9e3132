"""The user's stack and their description of it, checked and laid out as CZHW."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.base.arrays import Array, Floats, Mask
from vble_rt.base.layout import MAX_CHANNELS, Layout
from vble_rt.forward.kernels import Blur
from vble_rt.forward.noise import StatedNoise, parse_noise
from vble_rt.observation.capture import checked_range
from vble_rt.reconstruction.psf import channel_psfs

MAX_VOXELS = 2_000_000_000


@dataclass(frozen=True)
class StackLayout(Layout):
    """Its "planes" are CZHW."""

    depth_axis: int = 0

    @staticmethod
    def of_stack(stack: Array, depth_axis: int, channel_axis: int) -> StackLayout:
        if stack.dtype.kind not in "buif":
            raise ValueError(f"the stack must hold real numbers, not {stack.dtype}")
        if stack.ndim not in (3, 4) or not stack.size:
            raise ValueError(f"a stack must be Z×H×W or Z×H×W×C, not of shape {stack.shape}")
        if stack.size > MAX_VOXELS:
            raise ValueError(f"the stack has {stack.size} voxels; the limit is {MAX_VOXELS}")
        axes = range(-stack.ndim, stack.ndim)
        if not isinstance(depth_axis, int | np.integer) or depth_axis not in axes:
            raise ValueError(f"depth_axis must be an axis of the stack, not {depth_axis!r}")
        if stack.ndim == 3:
            return StackLayout(stack.shape, None, depth_axis)
        if channel_axis not in axes or (channel_axis - depth_axis) % 4 == 0:
            raise ValueError(f"channel_axis must be another axis of the stack, not {channel_axis}")
        if stack.shape[channel_axis] > MAX_CHANNELS:
            raise ValueError(f"a stack has at most {MAX_CHANNELS} channels; is channel_axis right?")
        return StackLayout(stack.shape, channel_axis, depth_axis)

    def to_planes(self, image: Array) -> Array:
        if self.channel_axis is None:
            return np.moveaxis(np.asarray(image), self.depth_axis, 0)[None]
        return np.moveaxis(np.asarray(image), (self.channel_axis, self.depth_axis), (0, 1))

    def from_planes(self, planes: Array) -> Array:
        if self.channel_axis is None:
            return np.moveaxis(planes[0], 0, self.depth_axis)
        return np.moveaxis(planes, (0, 1), (self.channel_axis, self.depth_axis))

    def like_planes(self, array: Array, what: str) -> Array:
        """An array that is H×W, or of the stack's shape with or without its channels."""
        _, *volume = self.to_planes(np.broadcast_to(0, self.shape)).shape
        if list(array.shape) == volume[1:]:
            return np.broadcast_to(array, (1, *volume))
        if self.channel_axis is not None and array.ndim == 3:
            spread = self.to_planes(np.expand_dims(array, self.channel_axis))
            if list(spread.shape[1:]) == volume:
                return spread
        if array.shape != self.shape:
            raise ValueError(f"the {what} has shape {array.shape} but the stack has {self.shape}")
        return self.to_planes(array)


@dataclass(frozen=True)
class Stack:
    """Everything is in the user's units."""

    layout: StackLayout
    volumes: Array
    known: Mask
    psfs: list[Floats]
    wraps: bool
    noise: StatedNoise
    black: float | None
    notes: tuple[str, ...]

    @staticmethod
    def of(
        y: ArrayLike,
        depth_axis: int,
        channel_axis: int,
        blur: Blur,
        boundary: str,
        known: ArrayLike | None,
        noise: ArrayLike | str,
        data_range: ArrayLike | None,
    ) -> Stack:
        """The arguments are those of `Restorer.restore`."""
        if boundary not in ("unknown", "wrap"):
            raise ValueError(f'the boundary of a volume is "unknown" or "wrap", not {boundary!r}')
        layout = StackLayout.of_stack(np.asarray(y), depth_axis, channel_axis)
        psfs, notes = channel_psfs(blur, layout.channels)
        stated, limits = parse_noise(noise, layout), checked_range(data_range)
        volumes = layout.to_planes(np.asarray(y))
        is_known = layout.known_planes(volumes, known)
        if isinstance(y, np.ma.MaskedArray):
            is_known &= ~layout.to_planes(np.broadcast_to(y.mask, y.shape))
        if isinstance(stated, np.ndarray) and stated.ndim == 4:
            is_known &= np.isfinite(stated)
        if not is_known.any((1, 2, 3)).all():
            raise ValueError("no voxel is known in at least one channel: all are masked or NaN")
        black = limits[0] if limits else None
        return Stack(layout, volumes, is_known, psfs, boundary == "wrap", stated, black, notes)

    @property
    def kernel(self) -> Floats | None:
        """The PSF that was used: ZHW, or CZHW if the channels' differ."""
        if all(psf is self.psfs[0] for psf in self.psfs):
            return self.psfs[0] if self.psfs[0].size > 1 else None
        sides = np.max([psf.shape for psf in self.psfs], 0)
        stacked = np.zeros((len(self.psfs), *sides))
        for target, psf in zip(stacked, self.psfs, strict=True):
            starts = sides // 2 - np.array(psf.shape) // 2
            target[tuple(map(slice, starts, starts + psf.shape))] = psf
        return stacked
