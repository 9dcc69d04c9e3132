"""Between the user's array layout and CHW planes, with the checks that input needs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.base.arrays import Array, Mask

MAX_PIXELS = 250_000_000
MAX_CHANNELS = 512


def check_size(pixels: int, what: str) -> None:
    if pixels > MAX_PIXELS:
        raise ValueError(
            f"{what} has {pixels / 1e6:.0f} megapixels; the limit is {MAX_PIXELS / 1e6:.0f}"
        )


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    channel_axis: int | None

    @staticmethod
    def of(image: Array, channel_axis: int) -> Layout:
        if image.dtype.kind not in "buif":
            raise ValueError(f"the image must hold real numbers, not {image.dtype}")
        if image.ndim not in (2, 3) or not image.size:
            raise ValueError(f"the image must be H×W or H×W×C, not of shape {image.shape}")
        if image.ndim == 2:
            return Layout(image.shape, None)
        if channel_axis not in range(-3, 3):
            raise ValueError(f"channel_axis must be an axis of the image, not {channel_axis!r}")
        if image.shape[channel_axis] > MAX_CHANNELS:
            raise ValueError(
                f"the image has {image.shape[channel_axis]} channels and the limit is "
                f"{MAX_CHANNELS}; is channel_axis={channel_axis} right for shape {image.shape}?"
            )
        return Layout(image.shape, channel_axis)

    def to_planes(self, image: Array) -> Array:
        image = np.asanyarray(image)  # without a DataArray's labels
        if self.channel_axis is None:
            return image[None]
        return np.moveaxis(image, self.channel_axis, 0)

    def from_planes(self, planes: Array) -> Array:
        if self.channel_axis is None:
            return np.asarray(planes[0])
        return np.moveaxis(planes, 0, self.channel_axis)

    @property
    def channels(self) -> int:
        return 1 if self.channel_axis is None else self.shape[self.channel_axis]

    def like_planes(self, array: Array, what: str) -> Array:
        """An array that is H×W or of the image's shape, as 1×H×W or CHW."""
        if array.shape == self.shape:
            return self.to_planes(array)
        if array.shape != self.to_planes(np.broadcast_to(0, self.shape)).shape[1:]:
            raise ValueError(
                f"the {what} is {_sides(array.shape)} but the image is {_sides(self.shape)}"
            )
        return array[None]

    def known_planes(self, planes: Array, known: ArrayLike | None) -> Mask:
        """Where `planes` were observed: finite, and true in the user's mask."""
        observed: Mask = np.isfinite(planes)
        if known is None:
            return observed
        mask = self.like_planes(np.asarray(known), "mask")
        if mask.dtype != bool:
            if not np.isin(mask, (0, 1, 255)).all():
                raise ValueError(f"the mask must be boolean, but holds other {mask.dtype} values")
            mask = mask != 0
        return np.asarray(observed & mask)


def _sides(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape)) or "a single value"
