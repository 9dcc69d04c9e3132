"""Blur kernels, from arrays and from descriptions, and the reductions' kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.base.arrays import Floats

Blur = ArrayLike | str | Sequence[ArrayLike | str] | None

REDUCTIONS = ("bicubic", "area", "decimate")
MAX_KERNEL_SIDE = 255
SPEC_FORMS = "gaussian:SIGMA, disk:RADIUS or motion:LENGTH,ANGLE"
_SUBSAMPLES = 16


def blur_kernel(blur: ArrayLike | str) -> Floats:
    """A 2-D kernel that sums to 1, from an array or from one of `SPEC_FORMS`."""
    kernel = _from_spec(blur) if isinstance(blur, str) else _real_plane(blur)
    _check_side(max(kernel.shape))
    if kernel.sum() <= 1e-6 * np.abs(kernel).sum():
        raise ValueError("the blur kernel must have a positive sum")
    return np.asarray(kernel / kernel.sum())


def given_kernel(blur: ArrayLike | str) -> tuple[Floats, list[str]]:
    """As `blur_kernel`, for what may be a measured PSF. The notes say what was done to it."""
    if isinstance(blur, str):
        return blur_kernel(blur), []
    # SciPy's image filters are slow to import, and most restorations need none.
    from vble_rt.forward.measured_psf import cleaned_psf

    psf, notes = cleaned_psf(_real_plane(blur), MAX_KERNEL_SIDE)
    return blur_kernel(psf), notes


def is_auto(blur: Blur) -> bool:
    return isinstance(blur, str) and blur == "auto"


def is_spec(text: str) -> bool:
    return text.partition(":")[0] in _SHAPES


def band_kernels(
    blur: Blur, channels: int, channel_axis: int | None
) -> tuple[Sequence[Floats | None], tuple[str, ...]]:
    """One kernel for all bands, or one for each from a list or a 3-D array; and notes on them."""
    if blur is None:
        return [None], ()
    kernels: list[Any] = [blur]
    if isinstance(blur, list | tuple) and any(isinstance(k, str) or np.ndim(k) > 1 for k in blur):
        kernels = list(blur)
    elif not isinstance(blur, str) and (stack := np.squeeze(np.asarray(blur))).ndim == 3:
        is_like_image = channel_axis is not None and stack.shape[channel_axis] == channels
        kernels = list(np.moveaxis(stack, channel_axis or 0, 0) if is_like_image else stack)
    if len(kernels) not in (1, channels):
        raise ValueError(f"there are {len(kernels)} blur kernels for {channels} channels")
    given = [(None, []) if kernel is None else given_kernel(kernel) for kernel in kernels]
    notes = dict.fromkeys(note for _, notes in given for note in notes)
    return [kernel for kernel, _ in given], tuple(notes)


def stacked(kernels: Sequence[Floats | None]) -> Floats:
    """C×H×W, with each kernel's origin at the common one. None is no blur."""
    arrays = [np.ones((1, 1)) if kernel is None else kernel for kernel in kernels]
    sides = np.max([array.shape for array in arrays], 0)
    stack = np.zeros((len(arrays), *sides))
    for plane, array in zip(stack, arrays, strict=True):
        top, left = sides // 2 - np.array(array.shape) // 2
        plane[top : top + array.shape[0], left : left + array.shape[1]] = array
    return stack


def reduction_taps(reduction: str, scale: int) -> Floats:
    """Along one axis, centred on a run of `scale` samples."""
    if reduction == "area":
        return np.full(scale, 1 / scale)
    return np.eye(scale)[0] if reduction == "decimate" else bicubic_taps(scale)


def bicubic_taps(scale: int) -> Floats:
    """MATLAB's antialiased bicubic along one axis, centred on a run of `scale` samples."""
    count = 4 * scale - scale % 2
    distance = np.abs(np.arange(count) - (count - 1) / 2) / scale
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    taps = np.where(distance <= 1, near, far)
    return np.asarray(taps / taps.sum())


def _real_plane(blur: ArrayLike) -> Floats:
    kernel = np.asarray(blur)
    if kernel.ndim > 2:
        kernel = np.atleast_2d(kernel.squeeze())
    if kernel.ndim != 2 or kernel.dtype.kind not in "buif" or not kernel.size:
        raise ValueError(
            f"the blur kernel must be a 2-D array of real numbers, not {kernel.dtype} "
            f"of shape {kernel.shape}"
        )
    if not np.isfinite(kernel).all():
        raise ValueError("the blur kernel holds NaN or infinite values")
    return kernel.astype(np.float64)


def _from_spec(spec: str) -> Floats:
    if is_auto(spec):
        raise ValueError('blur "auto" is one kernel for all channels, and only for restoring')
    name, _, listed = spec.partition(":")
    try:
        shape, count = _SHAPES[name]
        numbers = [float(number) for number in listed.split(",")]
    except (KeyError, ValueError):
        raise ValueError(f"blur {spec!r} is not one of {SPEC_FORMS}") from None
    if len(numbers) != count or not all(map(math.isfinite, numbers)) or numbers[0] <= 0:
        raise ValueError(f"blur {spec!r} is not one of {SPEC_FORMS} (sizes are above 0)")
    return shape(*numbers)


def _check_side(side: int) -> None:
    if side > MAX_KERNEL_SIDE:
        raise ValueError(f"the blur kernel is {side} pixels wide; the limit is {MAX_KERNEL_SIDE}")


def _offsets(radius: int) -> Floats:
    _check_side(2 * radius + 1)
    return np.arange(-radius, radius + 1, dtype=np.float64)


def _gaussian(sigma: float) -> Floats:
    # Cut at four sigmas, as scipy.ndimage.gaussian_filter does.
    taps = np.exp(-0.5 * (_offsets(int(4 * sigma + 0.5)) / sigma) ** 2)
    return np.outer(taps, taps)


def _disk(radius: float) -> Floats:
    centres = _offsets(math.ceil(radius - 0.5))
    fine = (centres[:, None] + (np.arange(_SUBSAMPLES) + 0.5) / _SUBSAMPLES - 0.5).ravel()
    inside = np.hypot(fine[:, None], fine) <= max(radius, 1 / _SUBSAMPLES)
    return np.asarray(inside.reshape(len(centres), _SUBSAMPLES, -1, _SUBSAMPLES).mean((1, 3)))


def _motion(length: float, degrees: float) -> Floats:
    # A line one pixel wide, whose end pixels' centres are `length - 1` apart.
    offsets = _offsets(math.ceil(length / 2))
    right, up = np.meshgrid(offsets, -offsets)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    past_end = np.maximum(np.abs(right * cos + up * sin) - max(length - 1, 0) / 2, 0)
    kernel = np.maximum(1 - np.hypot(past_end, up * cos - right * sin), 0).round(12)
    return np.asarray(kernel[kernel.any(1)][:, kernel.any(0)])


_SHAPES: dict[str, tuple[Callable[..., Floats], int]] = {
    "gaussian": (_gaussian, 1),
    "disk": (_disk, 1),
    "motion": (_motion, 2),
}
