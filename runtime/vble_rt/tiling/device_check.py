"""A few small steps, by which a GPU is compared with the CPU before it is trusted."""

from dataclasses import replace

import numpy as np

from vble_rt.backends import Backend
from vble_rt.base.arrays import Floats, smooth
from vble_rt.finish.head import Turn, run_head
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.problem import Problem
from vble_rt.priors.prior import Prior
from vble_rt.start.wiener import linear_estimate
from vble_rt.variational.programs import Programs
from vble_rt.variational.settings import Request, Settings
from vble_rt.variational.solver import TileSolver

_SIDE, _NOISE = 24, 0.02
# A graph is captured at its first run, so only later steps show whether it reads fresh inputs.
_STEPS = 6


def probe_steps(prior: Prior, backend: Backend) -> list[Floats]:
    """What the steps change in two problems, solved as a batch, and what a head makes of one."""
    rng = np.random.default_rng(0)
    operator = Operator.of("motion:5,30")
    shape = (prior.manifest.channels, _SIDE, _SIDE)
    noise = Noise.even(_NOISE)
    problems = [
        Problem(smooth(rng.random(shape, np.float32), 1), rng.random(shape) < 0.9, operator, noise)
        for _ in range(2)
    ]
    solver = TileSolver(Programs(prior, backend), operator, shape)
    settings = Settings.choose(problems[0], prior.manifest, Request())
    settings = replace(settings, draws=2, batch=2)
    starts = [linear_estimate(problem) for problem in problems]
    before, after = (
        [
            solver.draft(posterior, problem, settings, rng)
            for posterior, problem in zip(
                solver.fit(problems, starts, replace(settings, steps=steps), rng.spawn(2)),
                problems,
                strict=True,
            )
        ]
        for steps in (0, _STEPS)
    )
    moves = [last.scene - first.scene for first, last in zip(before, after, strict=True)]
    found = [np.stack(moves), after[0].residual]
    if prior.manifest.head:
        scene, std = run_head(solver.programs, problems[0], before[0], Turn(0))
        found += [scene - before[0].scene, std]
    return found
