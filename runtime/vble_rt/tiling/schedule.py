"""From a problem to its posterior: tiles are solved in batches, finished and blended."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from vble_rt.base.arrays import Floats, smooth
from vble_rt.base.workers import in_order
from vble_rt.finish.head import FAINT_NOISE, Turn, exactness, run_head
from vble_rt.finish.noise_octaves import rungs
from vble_rt.finish.rings import without_rings
from vble_rt.observation.problem import Problem
from vble_rt.priors.manifest import Manifest
from vble_rt.start.wiener import linear_estimate
from vble_rt.tiling.sampling import TileSampler
from vble_rt.tiling.solver_cache import SolverCache, SolverKey
from vble_rt.tiling.tiles import Tile, plan_tiles
from vble_rt.tiling.wide_starts import wide_starts
from vble_rt.variational.decoded_moments import Draft
from vble_rt.variational.settings import Settings
from vble_rt.variational.solver import TileSolver

# Where each run puts the scene on the latent's grid.
_SHIFTS = ((0, 0), (3, 5), (5, 2), (6, 7))
# A large image needs memory of its own, so its tiles are smaller than an image in one piece.
_PIECE_SHARE = 0.86
_DEBLURRING_MARGIN = 12
_NEARBY, _MOST_REMOVED = 8, 1.8  # passes of smoothing; variances of the noise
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


def tiles_of(problem: Problem, manifest: Manifest, longest: int) -> list[Tile]:
    operator = problem.operator
    reach = int(np.max(operator.reach))
    # Undoing a blur reads further than the blur itself.
    margin = manifest.margin + reach + min(2 * reach, _DEBLURRING_MARGIN) * operator.blurs
    _, rows, columns = problem.observed.shape
    if max(rows, columns) * operator.scale > longest:
        longest = int(longest * _PIECE_SHARE)
    tiles = plan_tiles((rows, columns), operator.scale, longest, margin)
    if len(tiles) > 1 and operator.continuation:
        return plan_tiles((rows, columns), operator.scale, longest, margin, beyond=margin)
    return tiles


def estimate_tiles(
    problem: Problem,
    tiles: list[Tile],
    settings: Settings,
    solvers: SolverCache,
    rng: np.random.Generator,
) -> Generator[TileEstimate, None, None]:
    # A tile's scene goes on past its edges, whatever the whole image's does.
    operator = problem.operator
    if len(tiles) > 1:
        operator = replace(operator, boundary="unknown")
    # Each tile has its own random numbers, so that the batch's size does not change the result.
    rngs = rng.spawn(len(tiles))
    batch = min(settings.batch, len(tiles))
    side_by_side = len(tiles) >= _FEWEST_SIDE_BY_SIDE
    # All before the first tile, while the result takes no memory yet. Each is let go once used.
    wide = {}
    if operator.blurs and len(tiles) > 1:
        wide = wide_starts(problem, tiles, operator, solvers.workers)

    def solve(first: int) -> list[TileEstimate]:
        chosen, streams = tiles[first : first + batch], rngs[first : first + batch]
        parts = [problem.part(tile.corner, tile.size, operator) for tile in chosen]
        starts = [
            wide.pop(tile.corner) if tile.corner in wide else linear_estimate(part)
            for tile, part in zip(chosen, parts, strict=True)
        ]
        channels, rows, columns = parts[0].observed.shape
        key = SolverKey(operator, (channels, rows, columns), _SHIFTS[0])
        shifted = [
            solvers[key._replace(shift=shift, side_by_side=side_by_side)]
            for shift in _SHIFTS[: settings.runs]
        ]
        # Copies fill the last batch, which is cheaper than compiling a step for its size.
        spare = batch - len(parts)
        filled = parts + parts[:1] * spare, starts + starts[:1] * spare
        runs = [solver.fit(*filled, settings, streams + [rng] * spare) for solver in shifted]
        estimates = []
        for tile, part, stream, *posteriors in zip(chosen, parts, streams, *runs, strict=False):
            drafts = [
                solver.draft(posterior, part, settings, stream)
                for solver, posterior in zip(shifted, posteriors, strict=True)
            ]
            sampler = TileSampler(tile, solvers, key, posteriors[0])
            estimates.append(_estimate(drafts, part, settings, shifted[0], sampler))
        return estimates

    workers = solvers.workers if side_by_side else 1
    with closing(in_order(solve, range(0, len(tiles), batch), workers)) as batches:
        for estimates in batches:
            yield from estimates
    if workers > 1:  # writing a large image, or starting the next, needs the room
        solvers.backend.free_idle_memory()


def _estimate(
    drafts: list[Draft],
    problem: Problem,
    settings: Settings,
    solver: TileSolver,
    sampler: TileSampler,
) -> TileEstimate:
    # The head errs differently on a flipped scene, so neighbours' errors partly cancel in a blend.
    flips = sampler.tile.rows.number % 2 * 2 + sampler.tile.columns.number % 2
    finished = [
        _finish(draft, problem, settings, solver, Turn(run ^ flips))
        for run, draft in enumerate(drafts)
    ]
    scene, variance = np.mean(finished, 0)
    if not (np.isfinite(scene).all() and np.isfinite(variance).all()):
        raise ValueError("the restoration diverged: the prior gave values that are not finite")
    variance = variance * settings.std_scale**2 + np.float32(problem.rounding**2)
    noise = problem.noise_levels
    is_direct = settings.finish and not problem.operator.filters

    def keep_observed(share: Floats) -> None:
        kept = problem.known * share
        scene[:] = scene * (1 - kept) + problem.observed * kept
        variance[:] = variance * (1 - kept) + noise**2 * kept

    if is_direct:
        keep_observed(exactness(noise))
    residual = solver.residual(scene, problem.observed, problem.known)
    if settings.finish and problem.operator.filters:
        scene = without_rings(scene, problem)
    floor = FAINT_NOISE if settings.finish and solver.manifest.head else settings.model_error
    squares = residual**2 / (noise**2 + floor**2)
    if is_direct:
        # What was removed beyond all that the noise explains is detail unknown to the prior.
        nearby = smooth(squares, _NEARBY) / (
            smooth(problem.known.astype(np.float32), _NEARBY) + 1e-6
        )
        keep_observed(1 - (_MOST_REMOVED / np.maximum(nearby, _MOST_REMOVED)) ** 2)
    return TileEstimate(
        sampler.tile.inside(problem.operator.frame(scene)),
        sampler.tile.inside(problem.operator.frame(variance)),
        float(squares.sum()),
        int(problem.known.sum()),
        sampler,
    )


def _finish(
    draft: Draft, problem: Problem, settings: Settings, solver: TileSolver, turn: Turn
) -> tuple[Floats, Floats]:
    """A scene and its variance."""
    if not settings.finish:
        return draft.scene, draft.variance
    if solver.manifest.head:
        scene, variance = np.zeros((2, *draft.scene.shape), np.float32)
        for level_draft, share in rungs(draft, problem, solver.manifest):
            finished, std = run_head(solver.programs, problem.operator, level_draft, turn)
            scene += share * finished
            variance += share * std**2
        return scene, variance
    # The image is D(z) plus what the decoder cannot express; the residual reveals part of it.
    error, scale = settings.model_error, problem.operator.scale
    share = problem.known * error**2 / (problem.noise_levels**2 + (error / scale) ** 2)
    revealed = solver.back_project(share * draft.residual)
    return draft.scene + revealed, smooth(draft.variance, 2) + error**2
