"""What the solver is given: a window of an observation, on the 0-1 scale that priors work on."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from vble_rt.base.arrays import Floats, Mask
from vble_rt.forward.likelihoods.camera import Clipped
from vble_rt.forward.likelihoods.gaussian import Likelihood
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.richardson_lucy import Linear

_NOISE_LEFT = 0.5


@dataclass(frozen=True)
class Problem:
    """`observed = operator(scene) + noise` where `known`, for a grey or RGB scene."""

    observed: Floats
    """CHW, with a first guess where not known."""
    known: Mask
    operator: Operator
    noise: Noise
    likelihood: Likelihood = field(default_factory=Likelihood)
    """The exact one, of which `observed` and `noise` are the Gaussian approximation."""

    @property
    def is_clipped(self) -> Mask:
        likelihood = self.likelihood
        return likelihood.is_clipped if isinstance(likelihood, Clipped) else np.zeros((), bool)

    def unclipped(self) -> Problem:
        """With the clipped values taken as they are."""
        assert isinstance(self.likelihood, Clipped)
        likelihood = replace(self.likelihood, is_clipped=np.zeros_like(self.is_clipped))
        return replace(self, likelihood=likelihood)

    def predicted(self, scene: Floats, linear: Linear) -> Floats:
        """What `scene` gives, before noise and clipping."""
        return self.likelihood.to_stored(linear.observe(self.likelihood.to_light(scene)))

    def residual(self, predicted: Floats) -> Floats:
        """What the observation holds beyond `predicted`."""
        if isinstance(self.likelihood, Clipped):
            return self.likelihood.residual(predicted)
        return self.observed - predicted

    def linearised(self, scene: Floats, linear: Linear) -> Problem:
        """With the values that the operator alone would have to give, near `scene`."""
        if not isinstance(self.likelihood, Clipped):
            return self
        residual = self.residual(self.predicted(scene, linear)) * self.known
        return replace(self, observed=linear.observe(scene) + residual)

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
