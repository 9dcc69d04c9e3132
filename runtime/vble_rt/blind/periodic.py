"""Convolutions, gradients and kernel fits on a periodic grid, in single precision."""

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats, Size
from vble_rt.blind.pyramid import Windows

_GAP = 4  # pixels between what the kernel reads past opposite edges
_FIT_STEPS = 15


class Grid:
    """Windows on a larger periodic grid. What is not known there follows the prediction."""

    def __init__(self, windows: Windows, kernel_shape: tuple[int, ...]) -> None:
        _, rows, columns = windows.values.shape
        self.size = fast_size(np.add((rows, columns), kernel_shape) + _GAP)
        self.filled = _closed(windows.values, self.size)
        self.known = np.zeros(self.filled.shape, bool)
        self.known[:, :rows, :columns] = windows.known
        self._observed = self.filled
        down, right = frequencies(self.size)
        self.laplacian: Floats = 4 * (np.sin(np.pi * down) ** 2 + np.sin(np.pi * right) ** 2)
        """The power that `gradient` passes at each frequency."""
        self.laplacian[0, 0] = 1e-7

    def completed(self, predicted: Array) -> Floats:
        """The observation, with the spectrum `predicted` filling in for what is not known."""
        return np.where(self.known, self._observed, fft.irfft2(predicted, self.size))


def fast_size(sides: Array) -> Size:
    rows, columns = (fft.next_fast_len(int(side), real=True) for side in sides)
    return rows, columns


def frequencies(size: Size) -> tuple[Floats, Floats]:
    """Of `rfft2`, in cycles per pixel, as a column and a row."""
    return fft.fftfreq(size[0]).astype(np.float32)[:, None], fft.rfftfreq(size[1]).astype(
        np.float32
    )


def power(spectrum: Array) -> Floats:
    return np.asarray(spectrum.real**2 + spectrum.imag**2)


def gradient(planes: Floats) -> Floats:
    """Forward differences down and to the right, on a new first axis."""
    return np.stack([np.roll(planes, -1, axis) - planes for axis in (-2, -1)])


def gradient_adjoint(field: Floats) -> Floats:
    return np.asarray(np.roll(field[0], 1, -2) + np.roll(field[1], 1, -1) - field[0] - field[1])


def transfer(kernel: Floats, size: Size) -> Array:
    """`rfft2` of a kernel about its origin. Only its own rows are transformed."""
    rows, columns = map(offsets, kernel.shape)
    lines = np.zeros((len(rows), size[1]), np.float32)
    lines[:, columns] = kernel
    spectrum = np.zeros((size[0], size[1] // 2 + 1), np.complex64)
    spectrum[rows] = fft.rfft(lines)
    return np.asarray(fft.fft(spectrum, axis=0, overwrite_x=True))


def taps(spectrum: Array, size: Size, shape: tuple[int, ...]) -> Floats:
    """The inverse of `transfer`, for a kernel of this shape."""
    rows, columns = map(offsets, shape)
    lines = fft.ifft(spectrum, axis=0).take(rows, 0, mode="wrap")
    return np.asarray(fft.irfft(lines, size[1]).take(columns, 1, mode="wrap"))


def offsets(side: int) -> Array:
    return np.arange(side) - side // 2


def newton_step(
    kernel: Floats, slope: Floats, curvature: Floats, size: Size, steps: int = _FIT_STEPS
) -> Floats:
    """The least of a quadratic about `kernel` among non-negative kernels, by FISTA.

    `slope` has the kernel's shape. The Hessian is a convolution, whose spectrum is `curvature`.
    The result sums to 1; if nothing would be left, it is `kernel`.
    """
    lags = 2 * np.array(kernel.shape) - 1
    small = fast_size(lags)
    hessian = transfer(taps(curvature, size, tuple(lags)), small).real
    rate = 1 / (np.abs(hessian).max() + np.float32(1e-30))
    hessian, slope = hessian * rate, slope * rate
    change, inside = np.zeros(small, np.float32), np.s_[: kernel.shape[0], : kernel.shape[1]]
    fitted = ahead = np.maximum(kernel - slope, 0)
    for step in range(1, steps):
        change[inside] = ahead - kernel
        bent = fft.irfft2(fft.rfft2(change) * hessian, small)[inside]
        previous, fitted = fitted, np.maximum(ahead - slope - bent, 0)
        ahead = fitted + step / (step + 3) * (fitted - previous)
    return np.asarray(fitted / fitted.sum()) if fitted.sum() > 0 else kernel


def _closed(planes: Floats, size: Size) -> Floats:
    """Extended to `size` with ramps from each last sample back to the first."""
    for axis, side in zip((1, 2), size, strict=True):
        ramp = np.linspace(0, 1, side - planes.shape[axis] + 2, dtype=np.float32)[1:-1]
        first, last = planes.take([0], axis), planes.take([-1], axis)
        ramps = last + (first - last) * np.expand_dims(ramp, 2 - axis)
        planes = np.concatenate([planes, ramps], axis)
    return planes
