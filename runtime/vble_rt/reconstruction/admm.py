"""The data step for any linear operator: ADMM, with a level that falls from round to round."""

from collections.abc import Iterable

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.reconstruction.least_squares import LeastSquares

_ITERATIONS = 16
# Below 1, since the prior takes more out of these errors than out of white noise of their size.
_PRIOR_WEIGHT = 0.6


class Admm:
    """A `DataStep`. The prior sees `(x − black) / span`, with one of each for a channel."""

    def __init__(
        self,
        problem: LeastSquares,
        start: Floats,
        black: Floats,
        span: Floats,
        levels: Iterable[float],
    ) -> None:
        self._problem, self._black, self._span, self._levels = problem, black, span, iter(levels)
        self.estimate = start
        self._pull = np.zeros_like(start)
        """The data's pull on the estimate: the dual variable."""

    def propose(self) -> tuple[Floats, float]:
        level = next(self._levels)
        self._variance = (level * self._span) ** 2 / _PRIOR_WEIGHT
        self._proposal = self.estimate + self._pull * self._variance
        return (self._proposal - self._black) / self._span, level

    def accept(self, denoised: Floats) -> None:
        image = self._black + self._span * denoised
        self._pull = (self._proposal - image) / self._variance
        self.estimate = self._problem.solve(
            lambda planes: planes / self._variance,
            image / self._variance - self._pull,
            self.estimate,
            _ITERATIONS,
        )
