"""The variants of the one step: what is optimised, over which family, and with what schedule."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from vble_rt.base.arrays import Floats
from vble_rt.variational.adam import Adam

METHODS = ("vble", "joint", "map-z")
FAMILIES = ("gaussian", "uniform")

SIDE = "side_"  # in front of the names that belong to the hyperlatent h

# A draw takes one of this many equally likely values. That is several times quicker than a normal
# draw, and a frozen file stores it in a byte.
_LEVELS = 256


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
            epsilon = _quantiles(self.family).take(
                rng.integers(_LEVELS, size=shape, dtype=np.uint8)
            )
            yield epsilon
            if self.paired:
                yield -epsilon


@functools.cache
def _quantiles(family: str) -> Floats:
    shares = (np.arange(_LEVELS) + 0.5) / _LEVELS
    values = special.ndtri(shares) if family == "gaussian" else shares - 0.5
    return np.asarray(values / values.std(), np.float32)
