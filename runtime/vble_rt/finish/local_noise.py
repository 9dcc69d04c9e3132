"""Noise that varies, as a head sees it.

The head is shown each region's detail in units of that region's noise. It thus meets one level
everywhere, and a single run serves the whole tile.
"""

from typing import Any, cast

import numpy as np

from vble_rt.base.arrays import Floats, smooth
from vble_rt.observation.problem import Problem
from vble_rt.priors.estimator_interface import BANDS, COARSENESS
from vble_rt.priors.head_inputs import NOISE_PLANES

NOISE_FLOOR = 1 / 255  # stored heads depend on it

_MOST_RATIO = 8.0  # of a region's level to the typical one, either way
_MOST_LOG = 2.5
_ERROR_GROWTH = 0.3  # the power of its noise that a colour's error follows, as the others help it


class LocalNoise:
    """Its planes are on the observation's grid."""

    def __init__(self, problem: Problem) -> None:
        self._noise, known = problem.noise, problem.known
        self.typical = (self._noise.typical**2 + NOISE_FLOOR**2) ** 0.5
        self.ratio: Floats = np.ones((1, 1, 1), np.float32)
        """Each region's level over the typical one."""
        self.weights: Floats = known.astype(np.float32)
        """How far each value is trusted: 0 if missing, and under 1 if noisier than its region."""
        self.widening: Floats = self.ratio
        """Of the error bars of a colour that is noisier than the others."""
        if not self._noise.varies:
            return
        variances = np.broadcast_to(self._noise.levels**2 + NOISE_FLOOR**2, known.shape)
        pooled = variances
        if self._noise.estimate is None:  # an estimator's levels are smooth already
            # A pixel is restored from its neighbours too, so it is their precision that counts.
            seen = self.weights + np.float32(1e-6)
            pooled = smooth(seen, 2) / smooth(seen / variances, 2)
        self._logs = np.log(pooled / self.typical**2) / 2
        self.ratio = np.exp(self._logs.mean(0, keepdims=True)).clip(1 / _MOST_RATIO, _MOST_RATIO)
        self.widening = np.exp(np.maximum(self._logs - self._logs.mean(0), 0) * _ERROR_GROWTH)
        self.weights = self.weights * np.minimum(
            2 * (self.ratio * self.typical) ** 2 / variances, 1
        )

    def description(self, rows: Any, columns: Any) -> Floats:
        """The head's `noise_map` at those places. It is zero for even, white noise that was given.

        The planes are logarithms of ratios: each colour's level to the region's, the region's to
        the typical one, the estimator's bands, and its error to the region's level. The last is 1
        where there is an estimator's output.
        """
        noise, size = self._noise, (len(rows), len(columns))
        if not noise.varies:
            return np.zeros((NOISE_PLANES, *size), np.float32)

        def sampled(planes: Floats) -> Floats:
            return planes[:, rows][:, :, columns]

        region = np.log(sampled(self.ratio))
        planes = [np.broadcast_to(sampled(self._logs) - region, (3, *size)), region]
        if noise.estimate_std is None or noise.bands is None:
            planes.append(np.zeros((BANDS + 2, *size), np.float32))
        else:
            error = np.log(sampled(noise.estimate_std).mean(0) / self.typical + 0.05) - region
            planes += [np.log(sampled(noise.bands)), error + 1, np.ones((1, *size), "f")]
        return cast("Floats", np.concatenate(planes).clip(-_MOST_LOG, _MOST_LOG))


def coarse_places(canvas: int, before: int, scale: int, observed: int) -> Any:
    """Along one axis, the observed value nearest the middle of each block of a `noise_map`."""
    middles = np.arange(COARSENESS // 2, canvas, COARSENESS)
    return ((middles - before) // scale).clip(0, observed - 1)
