"""Filling a mosaic with as much at once as the device can hold."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from vble_rt.backends import DeviceMemoryError
from vble_rt.observation.observation import Observation
from vble_rt.tiling.blend import Mosaic
from vble_rt.tiling.schedule import TileEstimate, estimate_tiles, tiles_of
from vble_rt.tiling.solver_cache import SolverCache
from vble_rt.variational.settings import Settings

SMALLEST_TILE = 64
_SHRINKING = 0.7  # of a tile's side, which halves its memory


class Engine:
    def __init__(self, solvers: SolverCache, tile: int) -> None:
        self.solvers, self._tile = solvers, tile
        self._batch, self._longest = solvers.backend.batch, tile

    def __reduce__(self) -> tuple[type[Engine], tuple[SolverCache, int]]:
        return Engine, (self.solvers, self._tile)

    def fill(
        self,
        mosaic: Mosaic,
        channels: slice,
        observation: Observation,
        settings: Settings,
        seed: tuple[int, ...],
        progress: Callable[[float], object],
    ) -> float:
        """As `Mosaic.fill`. Where a GPU runs out of memory, it starts again with less at once."""
        while True:
            batch, longest = self._batch, self._longest
            tiles = tiles_of(observation, self.solvers.prior.manifest, longest)
            batched, rng = replace(settings, batch=batch), np.random.default_rng(seed)
            try:
                with closing(
                    estimate_tiles(observation, tiles, batched, self.solvers, rng)
                ) as found:
                    return mosaic.fill(
                        channels, observation, _reporting(found, len(tiles), progress)
                    )
            except DeviceMemoryError:
                self.solvers.clear()
                mosaic.clear(channels)
            gc.collect()  # torch's programs are held in cycles
            longest = min(longest, max(observation.known.shape[1:]) * observation.operator.scale)
            self._batch = max(min(batch, len(tiles)) // 2, 1)
            if min(batch, len(tiles)) > 1:
                continue
            if longest > SMALLEST_TILE:
                self._longest = max(int(longest * _SHRINKING), SMALLEST_TILE)
            else:
                self._batch, self._longest = self.solvers.backend.batch, self._tile
                raise MemoryError('the GPU lacks memory for the smallest tile; use device "cpu"')


def _reporting(
    estimates: Iterator[TileEstimate], count: int, progress: Callable[[float], object]
) -> Iterator[TileEstimate]:
    for done, estimate in enumerate(estimates, 1):
        progress(done / count)
        yield estimate
