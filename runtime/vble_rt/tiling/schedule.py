"""From an observation to its posterior: tiles are solved in batches, finished and blended."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.base.workers import in_order, together
from vble_rt.finish.finishing import Finished
from vble_rt.observation.observation import Observation
from vble_rt.observation.problem import Problem
from vble_rt.priors.manifest import Manifest
from vble_rt.tiling.sampling import TileSampler
from vble_rt.tiling.solver_cache import SolverCache, SolverKey
from vble_rt.tiling.stages import concluded, started
from vble_rt.tiling.tiles import Tile, plan_tiles
from vble_rt.tiling.wide_starts import wide_starts
from vble_rt.variational.settings import Settings

# Where each run puts the scene on the latent's grid.
_SHIFTS = ((0, 0), (3, 5), (5, 2), (6, 7))
# A large image needs memory of its own, so its tiles are smaller than an image in one piece.
_PIECE_SHARE = 0.86
_DEBLURRING_MARGIN = 12
_FEWEST_SIDE_BY_SIDE = 4  # tiles; fewer do not repay a second set of sessions


@dataclass(frozen=True)
class TileEstimate:
    """CHW, on the problem's 0-1 scale."""

    image: Floats
    variance: Floats
    squared_residual: float
    """Summed, in units of the noise."""
    observations: int
    sampler: TileSampler


def tiles_of(observation: Observation, manifest: Manifest, longest: int) -> list[Tile]:
    operator = observation.operator
    reach = int(np.max(operator.reach))
    # Undoing a blur reads further than the blur itself.
    margin = manifest.margin + reach + min(2 * reach, _DEBLURRING_MARGIN) * operator.blurs
    _, rows, columns = observation.known.shape
    if max(rows, columns) * operator.scale > longest:
        longest = int(longest * _PIECE_SHARE)
    tiles = plan_tiles((rows, columns), operator.scale, longest, margin)
    if len(tiles) > 1 and operator.continuation:
        return plan_tiles((rows, columns), operator.scale, longest, margin, beyond=margin)
    return tiles


def estimate_tiles(
    observation: Observation,
    tiles: list[Tile],
    settings: Settings,
    solvers: SolverCache,
    rng: np.random.Generator,
) -> Generator[TileEstimate, None, None]:
    # A tile's scene goes on past its edges, whatever the whole image's does.
    operator = observation.operator
    if len(tiles) > 1:
        operator = replace(operator, boundary="unknown")
    # Each tile has its own random numbers, so that the batch's size does not change the result.
    rngs = rng.spawn(len(tiles))
    batch = min(settings.batch, len(tiles))
    # Part of the work is in NumPy, on one core, so two tiles or two runs fill each other's gaps.
    side_by_side = len(tiles) >= _FEWEST_SIDE_BY_SIDE or settings.runs > 1
    workers = solvers.workers if side_by_side else 1
    if len(tiles) < _FEWEST_SIDE_BY_SIDE:
        settings, workers = replace(settings, workers=workers), 1
    # All before the first tile, while the result takes no memory yet. Each is let go once used.
    wide = {}
    if operator.blurs and len(tiles) > 1 and not observation.curve:
        wide = wide_starts(observation, tiles, operator, solvers.workers)

    def solve(first: int) -> list[TileEstimate]:
        chosen, streams = tiles[first : first + batch], rngs[first : first + batch]
        parts = [observation.part(tile.corner, tile.size, operator) for tile in chosen]
        channels, rows, columns = parts[0].observed.shape
        key = SolverKey(operator, (channels, rows, columns), _SHIFTS[0])
        shifted = [
            solvers[key._replace(shift=shift, side_by_side=side_by_side)]
            for shift in _SHIFTS[: settings.runs]
        ]
        ranges, starts = zip(
            *(
                started(part, shifted[0], wide.pop(tile.corner, None))
                for tile, part in zip(chosen, parts, strict=True)
            ),
            strict=True,
        )
        # Copies fill the last batch, which is cheaper than compiling a step for its size.
        spare = batch - len(parts)
        shown = [local.problem for local in ranges]
        filled = shown + shown[:1] * spare, starts + starts[:1] * spare
        by_run = zip(*(one.spawn(len(shifted)) for one in streams + [rng] * spare), strict=True)
        fits = [
            partial(s.fit, *filled, settings, own) for s, own in zip(shifted, by_run, strict=True)
        ]
        runs = together(fits, settings.workers)
        estimates = []
        for index, (tile, part) in enumerate(zip(chosen, parts, strict=True)):
            own = [(solver, run[index]) for solver, run in zip(shifted, runs, strict=True)]
            # The head errs differently on a flipped scene, so neighbours' errors partly cancel.
            flips = tile.rows.number % 2 * 2 + tile.columns.number % 2
            finished = concluded(
                part, ranges[index], own, observation.shot, settings, streams[index], flips
            )
            estimates.append(_estimate(finished, part, TileSampler(tile, solvers, key, own[0][1])))
        return estimates

    with closing(in_order(solve, range(0, len(tiles), batch), workers)) as batches:
        for estimates in batches:
            yield from estimates
    if workers > 1:  # writing a large image, or starting the next, needs the room
        solvers.backend.free_idle_memory()


def _estimate(finished: Finished, problem: Problem, sampler: TileSampler) -> TileEstimate:
    scene, variance, squared_residual = finished
    return TileEstimate(
        sampler.tile.inside(problem.operator.frame(scene)),
        sampler.tile.inside(problem.operator.frame(variance)),
        squared_residual,
        int(problem.known.sum()),
        sampler,
    )
