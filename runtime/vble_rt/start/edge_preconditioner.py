"""Undoing a periodic filter exactly, where only a strip of rows may be changed and is looked at.

Along the strip the frequencies separate. Across it each has a Hermitian Toeplitz system, whose
inverse is two pairs of triangular ones (Gohberg and Semencul, 1972), and so a few short FFTs.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats, Size

_VALUES_AT_ONCE = 1 << 16


class Strips:
    """What a periodic grid has below its frame and beside it, as one flat array of values."""

    def __init__(self, grid: Size, frame: Size, predictors: Sequence[Array]) -> None:
        self.frame, self._grid = frame, grid
        self._below, self._beside = map(StripInverse, predictors)

    def values(self, plane: Floats) -> Floats:
        rows, columns = self.frame
        return np.concatenate([plane[rows:].ravel(), plane[:rows, columns:].ravel()])

    def plane(self, values: Floats) -> Floats:
        """The inverse of `values`, with zeros in the frame."""
        (rows, columns), plane = self.frame, np.zeros_like(values, shape=self._grid)
        plane[rows:], plane[:rows, columns:] = self._apart(values)
        return plane

    def precondition(self, values: Floats) -> Floats:
        """The sum of each strip's exact inverse. Both strips hold the corner."""
        (rows, columns), (below, beside) = self.frame, self._apart(values)
        beside = self._beside(np.concatenate([beside, below[:, columns:]]).T).T
        below = self._below(below)
        below[:, columns:] += beside[rows:]
        return np.concatenate([below.ravel(), beside[:rows].ravel()])

    def _apart(self, values: Floats) -> tuple[Floats, Floats]:
        (height, width), rows = self._grid, self.frame[0]
        middle = (height - rows) * width
        return values[:middle].reshape(-1, width), values[middle:].reshape(rows, -1)


def strip_predictors(gains: Floats, grid: Size, frame: Size) -> tuple[Array, Array]:
    """What `Strips` needs to undo positive `gains`, which are laid out as `rfft2` gives them."""
    (height, width), (rows, columns) = grid, np.subtract(grid, frame)
    # The same spectrum, halved along the other axis.
    kept = np.arange(height // 2 + 1)
    turned = np.hstack([gains[kept], gains[-kept, (width - 1) // 2 : 0 : -1]]).T
    return predictor_of(gains, rows), predictor_of(turned, columns)


def predictor_of(gains: Floats, rows: int) -> Array:
    """Levinson's predictor across a strip for each frequency along it, over its error's root."""
    # Single precision could leave the systems indefinite. Bands keep double's memory small.
    bands = np.array_split(gains, -(-gains.size // _VALUES_AT_ONCE), 1)
    lags = [fft.ifft(band.astype(np.float64), axis=0)[:rows].copy() for band in bands]
    predictor, error = _levinson(np.hstack(lags))
    return np.asarray(predictor / np.sqrt(error), np.complex64)


class StripInverse:
    def __init__(self, predictor: Array) -> None:
        reverse = np.pad(predictor[::-1].conj(), [(1, 0), (0, 0)])[:-1]
        self._period = fft.next_fast_len(2 * len(predictor) - 1)
        self._factors = fft.fft(np.stack([predictor, reverse]), self._period, 1)
        self._adjoints = self._factors.conj()

    def __call__(self, strip: Floats) -> Floats:
        rows, columns = strip.shape
        spectrum = fft.fft(fft.rfft(strip), self._period, 0)
        halfway = fft.ifft(spectrum * self._adjoints, axis=1, overwrite_x=True)[:, :rows]
        first, second = fft.fft(halfway, self._period, 1) * self._factors
        undone: Floats = fft.irfft(fft.ifft(first - second, axis=0)[:rows], columns)
        return undone


def _levinson(lags: Array) -> tuple[Array, Floats]:
    """`a` with `a[0] = 1` and `e` such that `toeplitz(lags) @ a = [e, 0, …]`, for each column."""
    predictor, error = np.zeros_like(lags), lags[0].real.copy()
    predictor[0] = 1
    for order in range(1, len(lags)):
        reflection = -np.einsum("jf,jf->f", predictor[:order], lags[order:0:-1]) / error
        predictor[: order + 1] += reflection * predictor[order::-1].conj()
        error *= 1 - np.abs(reflection) ** 2
    return predictor, error
