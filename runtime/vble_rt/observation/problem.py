"""What the solver is given: a window of an observation, on the 0-1 scale that priors work on."""

from __future__ import annotations

from dataclasses import dataclass

from vble_rt.base.arrays import Floats, Mask
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator

_NOISE_LEFT = 0.5


@dataclass(frozen=True)
class Problem:
    """`observed = operator(scene) + noise` where `known`, for a grey or RGB scene."""

    observed: Floats
    """CHW, with a first guess where not known."""
    known: Mask
    operator: Operator
    noise: Noise

    @property
    def cleaned(self) -> Floats:
        """`observed`, less the noise's estimate if there is one."""
        estimate = self.noise.estimate
        return self.observed if estimate is None else self.observed - estimate

    def for_start(self) -> Problem:
        """What a linear filter does best with: the estimator has taken out most of the noise."""
        if self.noise.estimate is None:
            return self
        left = self.noise.typical * _NOISE_LEFT * bool(self.operator.filters)
        return Problem(self.cleaned, self.known, self.operator, Noise.even(left))
