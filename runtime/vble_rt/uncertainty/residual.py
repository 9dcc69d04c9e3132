"""What a restoration's own residual adds to the draws of its error.

A network is not an exact posterior mean. Where it has gained or lost light, or fits the data
loosely, the residual shows it.
"""

import numpy as np

from vble_rt.base.arrays import Floats, Mask
from vble_rt.uncertainty import grids

_SLOW = 2  # the pyramid level that keeps of a residual only what matters to a sum
_TOLERATED = 0.15  # of the noise's variance: how much more than that a sample's misfit may be


class Residual:
    def __init__(self, residual: Floats, noise: Floats, is_seen: Mask, is_local: bool) -> None:
        """`residual` is NaN where it is not known, and `noise` is above 0 everywhere."""
        self._noise, self._is_known = noise, np.isfinite(residual) & is_seen
        # In units of the noise, so that a bright source's residual does not spill into the dark.
        scores = np.where(self._is_known, residual, 0) / noise
        self._scores = scores = scores.clip(-1e9, 1e9).astype(np.float32)
        slow, square = np.zeros_like(scores), np.mean(scores**2)
        if is_local:
            weights = self._is_known.astype(np.float32)
            slow, square = (grids.nearest_mean(one, weights, _SLOW) for one in (scores, scores**2))
        self.slow: Floats = slow * noise
        self.fast: Floats = (scores - slow) * noise * self._is_known
        self.size: Floats = np.sqrt(square) * noise
        """The local RMS."""

    def share_to_fit(self, predicted: Floats) -> float:
        """How much of `fast` a sample must take up to agree with the data: 0 if the mean fits well.

        `predicted` is what the operator makes of a draw.
        """
        squares = (self._scores**2 + (predicted / self._noise) ** 2)[self._is_known]
        excess = float(squares.mean()) - 1 if squares.size else 0.0
        if excess <= _TOLERATED:
            return 0.0
        # No more than the noise's worth: fitting a wrong kernel's residual would only ring.
        return float(min(1 - (_TOLERATED / excess) ** 0.5, excess**-0.5))
