"""`y = A x + Gaussian noise`, and the base of every other likelihood."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from vble_rt.autodiff.graph import Value, placeholder, square, total
from vble_rt.base.arrays import Array, Floats, Mask

Observe = Callable[[Value], Value]


@dataclass(frozen=True)
class Likelihood:
    """Another likelihood subclasses this, and overrides `nats` and the inputs that it reads.

    The steps minimise `nats` as it is. The linear start and the head use the problem's `observed`
    and `noise`, which are its Gaussian approximation.
    """

    @staticmethod
    def nats(observe: Observe, scene: Value) -> Value:
        """`−log p(y | scene)`, up to a constant. All problems of one class share this graph."""
        return squared_error(observe(scene))

    def planes(
        self, observed: Floats, known: Mask, levels: Floats, floor: float
    ) -> dict[str, Array]:
        """The CHW inputs of `nats`, in which zeros must mean "not observed".

        `floor` is the prior's own error, whose variance is added to the noise's.
        """
        return {"observed": observed, "precision": known / (levels**2 + floor**2)}

    @property
    def scalars(self) -> dict[str, float]:
        """The other inputs of `nats`, which all tiles of an image share."""
        return {}

    def to_light(self, stored: Floats) -> Floats:
        """What the operator acts on."""
        return stored

    def to_stored(self, light: Floats) -> Floats:
        return light

    def rescaled(self, before: Floats, after: Floats, gain: Floats, added: Floats) -> Likelihood:
        """For the values `after`, where a change of 1 is one of `gain` in the values `before`.

        They also have the variance `added`.
        """
        return self


def squared_error(predicted: Value) -> Value:
    residual = predicted - placeholder("observed", predicted.shape)
    return total(square(residual) * placeholder("precision", predicted.shape)) * 0.5
