"""A blur and a reduction as a linear map on NumPy planes, with its adjoint."""

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Floats, Size
from vble_rt.forward.operators import Operator


class Convolution:
    """Acts on CHW frames. An unknown scene past the edges is taken to mirror the frame."""

    def __init__(self, operator: Operator, observed: Size) -> None:
        self._is_identity, scale = not operator.filters, operator.scale
        self._size = observed[0] * scale, observed[1] * scale
        wraps = operator.boundary == "wrap"
        self._padding = np.transpose(operator.reach) * (not wraps)
        sides = np.add(self._size, self._padding.sum(1)).tolist()
        self._grid = [side if wraps else fft.next_fast_len(side, real=True) for side in sides]
        self._transfer = operator.transfer(tuple(self._grid))[:, : self._grid[1] // 2 + 1]
        (top, _), (left, _) = self._padding
        rows, columns = self._size
        self._rows, self._columns = (
            slice(top, top + rows, scale),
            slice(left, left + columns, scale),
        )
        self._conjugate = self._transfer.conj()

    def forward(self, planes: Floats) -> Floats:
        if self._is_identity:
            return planes
        spectrum = fft.rfft2(np.pad(planes, [(0, 0), *self._padding], "symmetric"), self._grid)
        spectrum *= self._transfer
        # One axis at a time, so that rows which a reduction drops are not transformed.
        rows = fft.ifft(spectrum, axis=1, overwrite_x=True)[:, self._rows]
        return np.asarray(fft.irfft(rows, self._grid[1])[..., self._columns])

    def adjoint(self, values: Floats) -> Floats:
        if self._is_identity:
            return values
        rows = np.zeros((*values.shape[:2], self._grid[1]), np.float32)
        rows[..., self._columns] = values
        spectrum = np.zeros((len(values), *self._transfer.shape), np.complex64)
        spectrum[:, self._rows] = fft.rfft(rows)
        spectrum = fft.fft(spectrum, axis=1, overwrite_x=True)
        spectrum *= self._conjugate
        planes = fft.irfft(fft.ifft(spectrum, axis=1, overwrite_x=True), self._grid[1])
        for axis, side, (before, after) in zip((1, 2), self._size, self._padding, strict=True):
            lines = planes.swapaxes(0, axis)
            sources = np.pad(np.arange(side), (before, after), "symmetric")
            for line in (*range(before), *range(before + side, len(sources))):
                lines[before + sources[line]] += lines[line]
            planes = lines[before : before + side].swapaxes(0, axis)
        return np.ascontiguousarray(planes)
