"""The precision matrix of a Gaussian posterior whose prior is rougher in some places than others.

    Q = Aᵀ W A + Σ_axes Dᵀ S⁻¹ R⁻¹ S⁻¹ D

`W` weighs the data, `D` takes differences between neighbours, `S` is their size at each place,
and `R` is the correlation between channels.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.uncertainty import grids

COARSEST = 5
"""The preconditioner's coarsest level."""

# In pixels. It keeps Q invertible where a whole window is unobserved.
_LONGEST_CORRELATION = 96


class DataTerm(NamedTuple):
    apply: Callable[[Floats], Floats]
    """`Aᵀ W A`"""
    diagonals: list[Floats]
    """Roughly its diagonal, on each level of a pyramid."""


class Precision:
    def __init__(self, data: DataTerm, roughness: Floats, correlation: float) -> None:
        """`roughness` is the standard deviation of the difference between neighbouring values."""
        self._data, channels = data, len(roughness)
        # R⁻¹ = own · I − shared · 1 1ᵀ
        own = 1 / (1 - correlation)
        shared = own * correlation / (1 + (channels - 1) * correlation)
        self._own, self._shared = own, shared
        self._links = {
            axis: 1 / np.maximum(*grids.ends(roughness, axis))
            for axis in grids.spatial_axes(roughness)
        }
        stiffness = np.zeros_like(roughness)
        for axis, link in self._links.items():
            for end in grids.ends(stiffness, axis):
                end += link**2
        self._tether = 1 / (roughness * _LONGEST_CORRELATION) ** 2

        self._blocks, self._unobserved = [], []
        levels = (grids.pyramid(planes, COARSEST) for planes in (stiffness, self._tether))
        for level, (prior, tether, seen) in enumerate(zip(*levels, data.diagonals, strict=True)):
            if level:  # the energy of a tent that is 2**level wide
                prior = prior * ((2 / 3) ** (prior.ndim - 2) / 4**level)
            # The inverse of each pixel's block of channels, by the Sherman-Morrison formula.
            inverse, coupling = 1 / (own * prior + tether + seen), np.sqrt(shared * prior)
            column = inverse * coupling
            self._blocks.append((inverse, column / np.sqrt(1 - (column * coupling).sum(0))))
            self._unobserved.append((prior + tether) / (prior + tether + seen))

    def __call__(self, planes: Floats) -> Floats:
        found = self._data.apply(planes) + self._tether * planes
        for axis, link in self._links.items():
            self.add_pull(found, link * np.diff(planes, axis=axis), axis)
        return found

    def add_pull(self, planes: Floats, differences: Floats, axis: int) -> None:
        """Add `Dᵀ S⁻¹ R⁻¹ differences` in place."""
        if len(differences) > 1:
            differences = self._own * differences - self._shared * differences.sum(0)
        grids.add_flow(planes, self._links[axis] * differences, axis)

    def precondition(self, planes: Floats) -> Floats:
        """Roughly `Q⁻¹`: the sum over a pyramid's levels of the inverse diagonal."""
        levels = zip(grids.pyramid(planes, COARSEST), self._blocks, strict=True)
        return grids.collapsed(
            [
                inverse * level + column * (column * level).sum(0)
                if len(level) > 1
                else inverse * level
                for level, (inverse, column) in levels
            ]
        )

    def unobserved(self) -> list[Floats]:
        """On each level, the share of the prior's variance that the data leaves."""
        return self._unobserved
