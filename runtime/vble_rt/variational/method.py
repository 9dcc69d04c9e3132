"""The variants of the one step: what is optimised, over which family, and with what schedule."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.variational.adam import Adam

METHODS = ("vble", "joint", "map-z")
FAMILIES = ("gaussian", "uniform")

SIDE = "side_"  # in front of the names that belong to the hyperlatent h


@dataclass(frozen=True)
class Method:
    name: str = "vble"
    """VBLE fits q(z), "joint" fits q(z) q(h), and "map-z" fits z alone, with no draw."""
    family: str = "gaussian"
    adam: Adam = Adam()
    paired: bool = True
    """Whether draws come in pairs ε, −ε, whose first-order effects cancel."""

    @property
    def prefixes(self) -> tuple[str, ...]:
        """One for each latent that is optimised."""
        return ("", SIDE) if self.name == "joint" else ("",)

    def noises(self, shape: tuple[int, ...], rng: np.random.Generator) -> Iterator[Floats]:
        """Draws of ε. Their variance is one, so a width is a standard deviation in each family."""
        while True:
            if self.family == "gaussian":
                epsilon = rng.standard_normal(shape, np.float32)
            else:
                epsilon = (rng.random(shape, np.float32) - 0.5) * math.sqrt(12)
            yield epsilon
            if self.paired:
                yield -epsilon
