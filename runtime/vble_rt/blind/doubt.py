"""What doubt about the kernel adds to the noise and to the error bars."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats, Mask, smooth
from vble_rt.forward.noise import Noise, NoiseModel, PlaneMap
from vble_rt.observation.observation import Observation

UNDONE_SLACK = 0.4  # of the standard deviation of a blur that is mostly left in place
_ROWS = 64
_FAINT_NOISE = 1 / 255
_UNABSORBED = 0.7  # of a misfit; a restoration takes the rest into the scene


class Doubt(NamedTuple):
    noise: float = 0.0
    """The least noise to assume, in the user's units: what the kernel leaves unexplained."""
    slack: float = 0.0
    """By how many output pixels the kernel may misplace an edge."""
    misfit: float = 0.0
    """What the kernel that the user gave leaves unexplained, in their units."""

    def in_noise(self, observation: Observation) -> Observation:
        if not self.noise:
            return observation
        return replace(
            observation, noise=_AtLeast(observation.noise, self.noise / observation.span)
        )

    def reported(self, residual: float, observation: Observation) -> float:
        """The user's own kernel is held to the noise alone, so that a wrong one still shows."""
        noise = max(observation.noise.typical, _FAINT_NOISE) * observation.span
        return max(residual, _UNABSORBED * self.misfit / noise)

    def widen(self, std: Floats, image: Floats) -> None:
        """Add to the CHW `std`, in place, what `slack` does to `image`."""
        if not self.slack:
            return
        for top in range(0, image.shape[1], _ROWS):  # a strip at a time, to spare memory
            first = max(top - 2, 0)
            strip = image[:, first : top + _ROWS + 2]
            down, right = np.gradient(strip, axis=(1, 2))
            slope = np.sqrt(smooth(np.square([down, right], dtype=float).sum(0), 1))
            rows = std[:, top : top + _ROWS]
            np.hypot(rows, self.slack * slope[:, top - first :][:, :_ROWS], out=rows)


@dataclass(frozen=True)
class _AtLeast:
    """A noise model, with white noise added until its typical level is `least`."""

    model: NoiseModel
    least: float

    @property
    def typical(self) -> float:
        return max(self.model.typical, self.least)

    @property
    def varies(self) -> bool:
        return self.model.varies

    def in_window(self, observed: Floats, known: Mask, cut: PlaneMap) -> Noise:
        noise = self.model.in_window(observed, known, cut)
        added = np.float32(np.sqrt(self.typical**2 - self.model.typical**2))
        noise = replace(noise, levels=np.hypot(noise.levels, added), typical=self.typical)
        if noise.estimate_std is None:
            return noise
        return replace(noise, estimate_std=np.hypot(noise.estimate_std, added))
