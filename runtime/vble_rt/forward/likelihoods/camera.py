"""`y = clip(response(A x)) + Gaussian noise`, for a scene in the same encoding as `y`."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from vble_rt.autodiff.graph import Value, apply, placeholder
from vble_rt.base.arrays import Array, Floats, Mask
from vble_rt.forward.likelihoods.gaussian import Likelihood, Observe, squared_error
from vble_rt.forward.response import Srgb

_NO_CEILING = np.float32(1e30)


@dataclass(frozen=True)
class Clipped(Likelihood):
    """Where `is_clipped`, the `stored` value only says that there was at least this much."""

    stored: Floats
    is_clipped: Mask

    @staticmethod
    def nats(observe: Observe, scene: Value) -> Value:
        predicted = observe(scene)
        return squared_error(apply("Min", predicted, placeholder("ceiling", predicted.shape)))

    def planes(
        self, observed: Floats, known: Mask, levels: Floats, floor: float
    ) -> dict[str, Array]:
        ceiling = np.where(self.is_clipped, self.stored, _NO_CEILING)
        return super().planes(self.stored, known, levels, floor) | {"ceiling": ceiling}

    def residual(self, predicted: Floats) -> Floats:
        residual = self.stored - predicted
        return np.where(self.is_clipped, np.maximum(residual, 0), residual)

    def rescaled(self, before: Floats, after: Floats, gain: Floats, added: Floats) -> Clipped:
        return replace(self, stored=after + (self.stored - before) / gain)


@dataclass(frozen=True)
class ThroughSrgb(Clipped):
    """The operator acts on light, and the values are stored through the sRGB curve."""

    curve: Srgb

    @staticmethod
    def nats(observe: Observe, scene: Value) -> Value:
        curve = Srgb(placeholder("black"), placeholder("white"))
        return Clipped.nats(lambda x: curve.to_stored(observe(curve.to_light(x))), scene)

    @property
    def scalars(self) -> dict[str, float]:
        return self.curve._asdict()

    def to_light(self, stored: Floats) -> Floats:
        return self.curve.to_light(stored)

    def to_stored(self, light: Floats) -> Floats:
        return self.curve.to_stored(light)
