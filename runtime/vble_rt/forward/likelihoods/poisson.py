"""Shot noise. Read noise counts as more photons, of the same variance ("shifted Poisson")."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vble_rt.autodiff.graph import Value, apply, log, placeholder, square, total
from vble_rt.base.arrays import Array, Floats, Mask, single
from vble_rt.forward.likelihoods.gaussian import Likelihood, Observe

# Below this many photons the logarithm goes on as a parabola, since a draw may be negative.
_FEWEST = 0.25


@dataclass(frozen=True)
class Poisson(Likelihood):
    """A value's variance is `gain · signal + intercept`."""

    gain: Floats | float
    intercept: Floats | float

    @staticmethod
    def nats(observe: Observe, scene: Value) -> Value:
        predicted = observe(scene)
        counts, per_unit, dark, known = (
            placeholder(name, predicted.shape) for name in ("counts", "per_unit", "dark", "known")
        )
        expected = predicted * per_unit + dark
        above = apply("Max", expected, _FEWEST)
        below = (expected - above) / _FEWEST
        logarithm = log(above) + below - square(below) * 0.5
        # The last term bounds the loss where nothing was counted.
        return total((expected - counts * logarithm + square(below) * (_FEWEST / 2)) * known)

    def planes(
        self, observed: Floats, known: Mask, levels: Floats, floor: float
    ) -> dict[str, Array]:
        per_unit, dark = 1 / self.gain, (self.intercept + floor**2) / self.gain**2
        counts = np.maximum(observed * per_unit + dark, 0)
        planes = {"counts": counts, "per_unit": per_unit, "dark": dark, "known": known}
        return {name: np.broadcast_to(single(one), known.shape) for name, one in planes.items()}

    def rescaled(self, before: Floats, after: Floats, gain: Floats, added: Floats) -> Poisson:
        variance = (self.gain * before + self.intercept) / gain**2 + added
        return Poisson(self.gain / gain, variance - self.gain / gain * after)
