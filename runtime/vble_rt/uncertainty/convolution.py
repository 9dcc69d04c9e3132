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
        self._sites = np.s_[:, top : top + rows : scale, left : left + columns : scale]

    def forward(self, planes: Floats) -> Floats:
        if self._is_identity:
            return planes
        spectrum = fft.rfft2(np.pad(planes, [(0, 0), *self._padding], "symmetric"), self._grid)
        return np.asarray(fft.irfft2(spectrum * self._transfer, self._grid)[self._sites])

    def adjoint(self, values: Floats) -> Floats:
        if self._is_identity:
            return values
        planes = np.zeros((len(values), *self._grid), np.float32)
        planes[self._sites] = values
        planes = fft.irfft2(fft.rfft2(planes) * self._transfer.conj(), self._grid)
        for axis, side, (before, after) in zip((1, 2), self._size, self._padding, strict=True):
            lines = planes.swapaxes(0, axis)
            sources = np.pad(np.arange(side), (before, after), "symmetric")
            for line in (*range(before), *range(before + side, len(sources))):
                lines[before + sources[line]] += lines[line]
            planes = lines[before : before + side].swapaxes(0, axis)
        return np.ascontiguousarray(planes)
