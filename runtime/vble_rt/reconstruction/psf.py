"""3-D point spread functions: from a description or an array, and on another voxel size."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from vble_rt.base.arrays import Floats
from vble_rt.forward.kernels import MAX_KERNEL_SIDE, Blur, blur_kernel, given_kernel, is_auto
from vble_rt.forward.measured_psf import cleaned_psf

_MOST_ZOOM = 16


def is_volume_spec(spec: str) -> bool:
    return spec.startswith("gaussian:") and spec.count(",") == 1


def channel_psfs(blur: Blur, channels: int) -> tuple[list[Floats], tuple[str, ...]]:
    """A ZHW PSF for each channel, from one for all or a list; and notes on what was done."""
    listed: Any = blur if isinstance(blur, list | tuple | np.ndarray) and np.iterable(blur) else []
    is_list = any(isinstance(psf, str) or np.ndim(psf) > 2 for psf in listed)
    given: list[Any] = list(listed) if is_list else [blur]
    if len(given) not in (1, channels):
        raise ValueError(f"there are {len(given)} PSFs for {channels} channels")
    psfs, notes = zip(*map(given_psf, given), strict=True)
    return list(psfs) * (channels // len(given)), tuple(dict.fromkeys(chain(*notes)))


def given_psf(blur: ArrayLike | str | None) -> tuple[Floats, list[str]]:
    """It sums to 1. A 2-D kernel blurs each plane alone."""
    if is_auto(blur):
        raise ValueError('a volume needs its PSF: blur="auto" is for single images')
    if blur is None:
        return np.ones((1, 1, 1)), []
    if isinstance(blur, str) and is_volume_spec(blur):
        return _gaussian(blur), []
    if isinstance(blur, str) or np.ndim(blur) < 3:
        kernel, notes = given_kernel(blur)
        return _as_light(kernel[None]), notes
    psf = np.asarray(blur)
    if psf.ndim != 3 or not psf.size or psf.dtype.kind not in "buif":
        raise ValueError(f"a PSF must be Z×H×W real numbers, not {psf.dtype} of shape {psf.shape}")
    if not np.isfinite(psf).all():
        raise ValueError("the PSF holds NaN or infinite values")
    if psf.sum(dtype=np.float64) <= 0:
        raise ValueError("the PSF must have a positive sum")
    psf, notes = cleaned_psf(psf.astype(np.float64), MAX_KERNEL_SIDE)
    if max(psf.shape) > MAX_KERNEL_SIDE:
        # A widefield PSF has no end. What it spreads further than this is an even haze.
        reach = MAX_KERNEL_SIDE // 2
        psf = psf[tuple(slice(max(n // 2 - reach, 0), n // 2 + reach + 1) for n in psf.shape)]
        notes.append(f"the PSF was cut to its middle {MAX_KERNEL_SIDE} voxels")
    return _as_light(psf), notes


def resampled(psf: Floats, voxel: Sequence[float], wanted: Sequence[float]) -> Floats:
    """The light that falls in each voxel of the `wanted` size. The origin stays at `size // 2`."""
    for axis, zoom in enumerate(np.divide(voxel, wanted)):
        if not 1 / _MOST_ZOOM <= zoom <= _MOST_ZOOM:
            raise ValueError(
                f"the PSF's voxels are {zoom:.3g} times the stack's along {'ZYX'[axis]}; "
                "one of the two files has a wrong voxel size"
            )
        side = psf.shape[axis]
        edges = (np.arange(side + 1) - side // 2 - 0.5) * zoom
        reach = min(round(-edges[0] - 0.01), MAX_KERNEL_SIDE // 2)
        new_edges = (np.arange(-reach, reach + 2) - 0.5).clip(edges[0], edges[-1])
        # A monotone curve through the running sum keeps the light, and keeps it positive.
        running = np.insert(psf.cumsum(axis), 0, 0, axis)
        psf = np.diff(PchipInterpolator(edges, running, axis)(new_edges), axis=axis)
    return _as_light(psf)


def _gaussian(spec: str) -> Floats:
    axial, lateral = spec.partition(":")[2].split(",")
    try:
        along, across = (blur_kernel(f"gaussian:{sigma}") for sigma in (axial, lateral))
    except ValueError as error:
        raise ValueError(f"blur {spec!r} is not gaussian:SIGMA_Z,SIGMA_XY: {error}") from None
    return np.asarray(along.sum(1)[:, None, None] * across)


def _as_light(psf: Floats) -> Floats:
    light = psf.clip(0)
    if not light.any():
        raise ValueError("the PSF must have a positive sum")
    return np.asarray(light / light.sum())
