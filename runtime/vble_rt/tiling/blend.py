"""Blending the estimates of tiles and bands into whole planes, in the user's units."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from vble_rt.base.arrays import Floats
from vble_rt.observation.observation import Observation
from vble_rt.tiling.sampling import TileSampler
from vble_rt.tiling.schedule import TileEstimate


class Mosaic:
    def __init__(self, shape: tuple[int, int, int], kind: DTypeLike, sampling: bool) -> None:
        self.image: Floats = np.zeros(shape, kind)
        self.std: Floats = np.zeros(shape, kind)
        self._sampling = sampling
        self._samplers: list[tuple[slice, TileSampler]] = []

    def fill(
        self, channels: slice, observation: Observation, estimates: Iterable[TileEstimate]
    ) -> float:
        """Fill `channels` from every tile of `observation`, and return the RMS residual."""
        image, spread = self.image[channels], self.std[channels]
        squared_residual = observations = 0.0
        samplers = []
        for estimate in estimates:
            tile = estimate.sampler.tile
            image[tile.window] += tile.weight * estimate.image
            spread[tile.window] += tile.weight * estimate.variance
            if self._sampling:
                samplers.append((channels, estimate.sampler))
            squared_residual += estimate.squared_residual
            observations += estimate.observations
        self._samplers += samplers
        image *= observation.span
        image += observation.offset
        np.sqrt(spread, out=spread)
        spread *= observation.span
        if observation.kept:
            observation.kept.write(image, spread)
        return math.sqrt(squared_residual / max(observations, 1))

    def clear(self, channels: slice) -> None:
        """Undo a `fill` that failed."""
        self.image[channels] = self.std[channels] = 0

    def deviation(self, seed: int, index: int) -> Floats:
        """One posterior sample, less the mean."""
        if not self._sampling:
            raise ValueError("this result has no samples: it was restored with sampling=False")
        rng = np.random.default_rng([seed, 1, index])
        blended = np.zeros_like(self.image)
        for channels, sampler in self._samplers:
            # Overlapping tiles are independent, so it is their variances that must blend.
            weighted = np.sqrt(sampler.tile.weight) * sampler.standardised(rng)
            blended[channels][sampler.tile.window] += weighted
        blended *= self.std
        return blended
