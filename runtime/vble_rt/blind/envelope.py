"""A smooth factor on a scene's power spectrum, by frequency and direction.

No scene follows a prior's spectrum exactly. Without this freedom, a kernel would grow a haze to
make up the difference.
"""

import functools

import numpy as np

from vble_rt.base.arrays import Floats, Size
from vble_rt.blind.periodic import frequencies

_RINGS, _SECTORS = 5, 8
_LOWEST = 0.02  # cycles per pixel
_PRIOR_COUNT = 20  # frequencies' worth of belief that the factor is 1


class Envelope:
    """Its logarithm is bilinear in log frequency and in angle."""

    def __init__(self, size: Size) -> None:
        self._rings, self._sectors = _hats(size)
        self._logs = np.zeros((_RINGS, _SECTORS), np.float32)
        self.factor: Floats = np.ones((size[0], size[1] // 2 + 1), np.float32)

    def update(self, measured: Floats, signal: Floats, noise: float) -> None:
        """A step to the likeliest factor, for a power that should be `factor · signal + noise`."""
        signal = signal * self.factor
        expected = signal + noise
        share = signal / expected
        share[0, 0] = 0
        found = self._pooled(share * measured / expected) + _PRIOR_COUNT * np.exp(-self._logs)
        self._logs += np.log(found / (self._pooled(share) + _PRIOR_COUNT))
        self.factor = np.exp((self._logs @ self._sectors * self._rings).sum(0)).reshape(share.shape)

    def _pooled(self, values: Floats) -> Floats:
        return np.asarray(self._rings * values.ravel() @ self._sectors.T)


@functools.lru_cache(4)
def _hats(size: Size) -> tuple[Floats, Floats]:
    down, right = (along.ravel() for along in np.broadcast_arrays(*frequencies(size)))
    ring = np.log(np.hypot(down, right).clip(_LOWEST, 0.5) / _LOWEST)
    ring *= (_RINGS - 1) / np.log(0.5 / _LOWEST)
    sector = np.arctan2(down, right) * (_SECTORS / np.pi)
    from_ring = ring - np.arange(_RINGS, dtype=np.float32)[:, None]
    from_sector = np.abs(sector - np.arange(_SECTORS, dtype=np.float32)[:, None])
    from_sector = np.minimum(from_sector, np.abs(_SECTORS - from_sector))
    return np.maximum(1 - np.abs(from_ring), 0), np.maximum(1 - from_sector, 0)
