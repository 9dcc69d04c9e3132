"""From VBLE's drafts of one problem to its mean and variance."""

from functools import partial
from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats, is_traced, number, smooth
from vble_rt.base.workers import together
from vble_rt.finish.head import FAINT_NOISE, Turn, exactness, run_head
from vble_rt.observation.problem import Problem
from vble_rt.variational.decoded_moments import Draft
from vble_rt.variational.settings import Settings, information_lost
from vble_rt.variational.solver import TileSolver

_NEARBY, _MOST_REMOVED = 8, 1.8  # passes of smoothing; variances of the noise


class Finished(NamedTuple):
    """CHW, margins included."""

    scene: Floats
    variance: Floats
    squared_residual: float
    """Of `scene`; summed, in units of the noise."""


def finish(
    drafts: list[Draft], problem: Problem, settings: Settings, solver: TileSolver, flips: int
) -> Finished:
    """The mean over `drafts`, each of which the head sees turned differently from `flips` on."""
    corrections = [
        partial(_corrected, draft, problem, settings, solver, Turn(run ^ flips))
        for run, draft in enumerate(drafts)
    ]
    corrected = together(corrections, settings.workers)
    scene, variance = (np.stack(of_runs).mean(0) for of_runs in zip(*corrected, strict=True))
    if not is_traced(scene) and not (np.isfinite(scene).all() and np.isfinite(variance).all()):
        raise ValueError("the restoration diverged: the prior gave values that are not finite")
    variance = variance * settings.std_scale**2
    if settings.finish:
        tolerance = problem.noise.levels**2 + _finest(settings, solver) ** 2
        scene, variance = _with_observed_detail(scene, variance, problem, solver, tolerance)
    return Finished(scene, variance, squared_residual(scene, problem, settings, solver))


def squared_residual(
    scene: Floats,
    problem: Problem,
    settings: Settings,
    solver: TileSolver,
    ranges: Floats | float = 1.0,
) -> float:
    """Summed, in units of the noise and of the finest that the prior tells at those `ranges`."""
    residual = problem.residual(problem.predicted(scene, solver)) * problem.known
    tolerance = problem.noise.levels**2 + (_finest(settings, solver) * ranges) ** 2
    return number((residual**2 / tolerance).sum())


def _finest(settings: Settings, solver: TileSolver) -> float:
    return FAINT_NOISE if settings.finish and solver.manifest.head else settings.model_error


def _corrected(
    draft: Draft, problem: Problem, settings: Settings, solver: TileSolver, turn: Turn
) -> tuple[Floats, Floats]:
    """A scene and its variance."""
    if not settings.finish:
        return draft.scene, draft.variance
    if solver.manifest.head:
        scene, std = run_head(solver.programs, problem, draft, turn)
        return scene, std**2
    # The image is D(z) plus what the decoder cannot express; the residual reveals part of it.
    error, scale = settings.model_error, problem.operator.scale
    share = problem.known * error**2 / (problem.noise.levels**2 + (error / scale) ** 2)
    revealed = solver.back_project(share * draft.residual)
    return draft.scene + revealed, smooth(draft.variance, 2) + error**2


def _with_observed_detail(
    scene: Floats, variance: Floats, problem: Problem, solver: TileSolver, tolerance: Floats
) -> tuple[Floats, Floats]:
    """Moved back towards the observation where that is the better estimate.

    It is where it has next to no noise, and where more was removed than the noise explains, which
    is detail that the prior does not know. Both hold as far as the operator loses nothing.
    """
    directness = 1 - information_lost(problem.operator)
    if not directness:
        return scene, variance
    operator, known, levels = problem.operator, problem.known, problem.noise.levels
    residual = solver.residual(scene, problem.cleaned, known)
    error = levels if problem.noise.estimate_std is None else problem.noise.estimate_std
    if problem.noise.estimate_std is not None:
        # Both networks know only simulated noise, so the one with more doubt is believed.
        doubt = smooth(error**2, 2) * np.float32(directness)
        variance = np.maximum(variance, operator.spread(doubt))
    inexact = 1 - exactness(levels)
    removed = smooth((inexact * residual) ** 2 / tolerance, _NEARBY)
    removed /= smooth(known.astype(np.float32), _NEARBY) + 1e-6
    explained = (_MOST_REMOVED / np.maximum(removed, _MOST_REMOVED)) ** 2
    share = known * (1 - inexact * explained) * np.float32(directness)
    moved = solver.back_project(share * residual) if operator.filters else share * residual
    variance = variance * (1 - operator.spread(share)) + operator.spread(share * error**2)
    return scene + moved, variance
