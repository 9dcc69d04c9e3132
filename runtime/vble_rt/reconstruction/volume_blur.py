"""A 3-D blur and its adjoint, by FFT."""

from functools import cached_property

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats

# Voxels past each face that have a place of their own. Further out, opposite faces share places.
_OWN_MARGIN = 16


class VolumeBlur:
    """`y[i] = Σ psf[k] · x[i − k + size // 2]`, for the voxels `i` of a stack.

    `x` lies on a periodic `grid`. The stack is its `frame`, and the rest is what lies past the
    stack's faces and shines into it. With `wraps`, there is no rest.
    """

    def __init__(
        self, psf: Floats, shape: tuple[int, ...], wraps: bool = False, threads: int = 1
    ) -> None:
        self.psf, self.shape, self._threads = psf, shape, threads
        self.grid = shape if wraps else grid_for(shape, psf.shape)
        self.frame = tuple(slice(side) for side in shape)

    def forward(self, scene: Floats) -> Floats:
        spectrum = self._spectrum(scene)
        spectrum *= self._transfer
        return self._values(spectrum, self.shape)

    def adjoint(self, stack: Floats) -> Floats:
        spectrum = self._spectrum(stack)
        for plane, transfer in zip(spectrum, self._transfer, strict=True):  # saves a grid's memory
            plane *= transfer.conj()
        return self._values(spectrum, self.grid)

    @cached_property
    def _transfer(self) -> Array:
        places = (
            (np.arange(size) - size // 2) % side
            for size, side in zip(self.psf.shape, self.grid, strict=True)
        )
        wrapped = np.zeros(self.grid, np.float32)
        np.add.at(wrapped, np.ix_(*places), self.psf.astype(np.float32))
        return self._spectrum(wrapped)

    # One axis at a time, which skips the lines that are all zero or are not wanted.
    def _spectrum(self, values: Floats) -> Array:
        spectrum = fft.rfft(values, self.grid[2], workers=self._threads)
        for axis in 1, 0:
            spectrum = fft.fft(spectrum, self.grid[axis], axis, None, True, self._threads)
        return np.asarray(spectrum)

    def _values(self, spectrum: Array, shape: tuple[int, ...]) -> Floats:
        spectrum = fft.ifft(spectrum, None, 0, None, True, self._threads)[: shape[0]]
        spectrum = fft.ifft(spectrum, None, 1, None, True, self._threads)[:, : shape[1]]
        return np.asarray(fft.irfft(spectrum, self.grid[2], workers=self._threads)[..., : shape[2]])


def grid_for(shape: tuple[int, ...], psf_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Wide enough that no voxel of the stack shines round the period into another."""
    return tuple(
        fft.next_fast_len(side + size // 2 + min(size // 2, _OWN_MARGIN), real=True)
        for side, size in zip(shape, psf_shape, strict=True)
    )
