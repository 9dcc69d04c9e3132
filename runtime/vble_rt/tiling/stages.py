"""What is done for each tile before VBLE's steps, and after them."""

from dataclasses import replace
from functools import partial

import numpy as np

from vble_rt.base.arrays import Floats, is_traced
from vble_rt.base.workers import together
from vble_rt.finish.finishing import Finished, finish, squared_residual
from vble_rt.forward.likelihoods.camera import Clipped
from vble_rt.forward.noise import ShotNoise
from vble_rt.observation.local_range import BRIGHT, LocalRange
from vble_rt.observation.problem import Problem
from vble_rt.start.wiener import linear_estimate
from vble_rt.variational.settings import Settings, rate_for
from vble_rt.variational.solver import Posterior, Rng, TileSolver


def started(problem: Problem, solver: TileSolver, wide: Floats | None) -> tuple[LocalRange, Floats]:
    """The problem as the networks are shown it, and its linear start, which may be `wide`."""
    local = LocalRange.of(problem, solver)
    is_plain = local.problem is problem
    start = wide if is_plain and wide is not None else linear_estimate(local.problem)
    if not (local.layers or is_traced(start)) and start.max() > max(BRIGHT, -2 * start.min()):
        local = LocalRange.of(problem, solver, is_bright=True)
        start = linear_estimate(local.problem)
    return local, start


def concluded(
    problem: Problem,
    local: LocalRange,
    runs: list[tuple[TileSolver, Posterior]],
    shot: ShotNoise | None,
    settings: Settings,
    rng: Rng,
    flips: int,
) -> Finished:
    """From the posteriors of `local.problem` to the mean and variance of the problem's scene."""
    solver = runs[0][0]
    finished = _finished(local.problem, runs, settings, rng, flips)
    scene, variance = local.lifted(finished.scene, finished.variance, solver)
    if shot and settings.finish and not is_traced(scene):
        # SciPy's ndimage is slow to import.
        from vble_rt.finish.few_photons import with_few_photons, with_light_conserved

        restore = partial(_denoised, problem, solver, settings, rng)
        scene, variance = with_few_photons((scene, variance), problem, shot, restore)
        if not isinstance(problem.likelihood, Clipped):
            scene = with_light_conserved(scene, problem, shot, solver)
    if local.problem is problem and scene is finished.scene:
        return finished
    squares = squared_residual(scene, problem, settings, solver, local.ranges)
    return Finished(scene, variance, squares)


def _finished(
    problem: Problem,
    runs: list[tuple[TileSolver, Posterior]],
    settings: Settings,
    rng: Rng,
    flips: int,
) -> Finished:
    solver = runs[0][0]
    decodings = [
        partial(shifted.draft, posterior, problem, settings, own)
        for (shifted, posterior), own in zip(runs, rng.spawn(len(runs)), strict=True)
    ]
    drafts = together(decodings, settings.workers)
    if isinstance(problem.likelihood, Clipped):  # the steps have moved its Gaussian approximation
        problem = problem.linearised(np.stack([draft.scene for draft in drafts]).mean(0), solver)
        drafts = [
            replace(draft, residual=solver.residual(draft.scene, problem.observed, problem.known))
            for draft in drafts
        ]
    return finish(drafts, problem, settings, solver, flips)


def _solved(
    problem: Problem, solver: TileSolver, settings: Settings, rng: Rng, flips: int = 0
) -> Finished:
    (posterior,) = solver.fit([problem], [linear_estimate(problem)], settings, [rng])
    return _finished(problem, [(solver, posterior)], settings, rng, flips)


def _denoised(
    tile: Problem, solver: TileSolver, settings: Settings, rng: Rng, blocks: Problem
) -> tuple[Floats, Floats]:
    """The mean and variance of `blocks`, a coarser view of the `tile` that `settings` are for."""
    manifest = solver.manifest
    rate = settings.rate * rate_for(blocks, manifest) / rate_for(tile, manifest)
    settings = replace(settings, rate=float(np.clip(rate, *manifest.rates or (1, 1))))
    channels, rows, columns = blocks.known.shape
    own = TileSolver(solver.programs, blocks.operator, (channels, rows, columns))
    return _solved(blocks, own, settings, rng)[:2]
