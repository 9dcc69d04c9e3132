"""Undoing a periodic filter exactly, where only a strip of rows may be changed and is looked at.

Along the strip the frequencies separate. Across it each has a Hermitian Toeplitz system, whose
inverse is two pairs of triangular ones (Gohberg and Semencul, 1972), and so a few short FFTs.
"""

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats

_VALUES_AT_ONCE = 1 << 16


class StripInverse:
    def __init__(self, gains: Floats, rows: int) -> None:
        """`gains` are positive, and laid out as `rfft2` gives a spectrum."""
        # Single precision could leave the systems indefinite. Bands keep double's memory small.
        bands = np.array_split(gains, -(-gains.size // _VALUES_AT_ONCE), 1)
        lags = [fft.ifft(band.astype(np.float64), axis=0)[:rows].copy() for band in bands]
        predictor, error = _levinson(np.hstack(lags))
        reverse = np.zeros_like(predictor)
        reverse[1:] = predictor[:0:-1].conj()
        self._period = fft.next_fast_len(2 * rows)
        factors = np.stack([predictor, reverse]) / np.sqrt(error)
        self._factors = fft.fft(factors.astype(np.complex64), self._period, 1)

    def __call__(self, strip: Floats) -> Floats:
        rows, columns = strip.shape
        spectrum = fft.fft(fft.rfft(strip), self._period, 0)
        halfway = fft.ifft(spectrum * self._factors.conj(), axis=1)[:, :rows]
        first, second = fft.fft(halfway, self._period, 1) * self._factors
        return np.asarray(fft.irfft(fft.ifft(first - second, axis=0)[:rows], columns))


def _levinson(lags: Array) -> tuple[Array, Floats]:
    """`a` with `a[0] = 1` and `e` such that `toeplitz(lags) @ a = [e, 0, …]`, for each column."""
    predictor, error = np.zeros_like(lags), lags[0].real.copy()
    predictor[0] = 1
    for order in range(1, len(lags)):
        reflection = -np.einsum("jf,jf->f", predictor[:order], lags[order:0:-1]) / error
        predictor[: order + 1] += reflection * predictor[order::-1].conj()
        error *= 1 - np.abs(reflection) ** 2
    return predictor, error
