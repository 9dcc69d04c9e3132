"""Fitting a prior's settings to one kind of image and problem: the paper's grid search."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.priors.manifest import Calibration
from vble_rt.restorer import Restorer
from vble_rt.scoring.evaluation import INTERVAL_REACH, Trial, run_trial
from vble_rt.scoring.simulation import Degradation

_PRIOR_WEIGHTS = (0.4, 0.6, 0.8, 1.1, 1.6)
_RATE_FACTORS = (0.5, 0.7, 1.0, 1.4, 2.0)


class Example(NamedTuple):
    clean: Array
    """H×W×C"""
    problem: Degradation
    colour: bool | str = "auto"


class Outcome(NamedTuple):
    calibration: Calibration
    before: list[Trial]
    after: list[Trial]


def calibrate(
    restorer: Restorer,
    examples: Sequence[Example],
    progress: Callable[[float], object] = lambda _: None,
    **options: Any,
) -> Outcome:
    """λ and the rate with the best mean PSNR, then the scale at which 90% intervals cover 90%."""

    def trials(calibration: Calibration) -> list[Trial]:
        candidate = restorer.recalibrated(calibration)
        # Every candidate meets the same noise.
        rng = np.random.default_rng([options.get("seed", 0), 2])
        return [
            run_trial(candidate, clean, problem, rng, colour=colour, **options)
            for clean, problem, colour in examples
        ]

    factors = _RATE_FACTORS if restorer.prior.manifest.rates else (1.0,)
    current = restorer.prior.manifest.calibration
    grid = [
        replace(current, prior_weight=weight, rate_factor=factor, std_scale=1.0)
        for weight, factor in itertools.product(_PRIOR_WEIGHTS, factors)
    ]
    before = trials(current)
    qualities = []
    for calibration in grid:
        qualities.append(np.mean([trial.psnr for trial in trials(calibration)]))
        progress(len(qualities) / len(grid))
    best = grid[int(np.argmax(qualities))]

    scores = np.concatenate([trial.standard_errors for trial in trials(best)])
    reach = np.quantile(scores, 0.9)
    if not 0 < reach < np.inf:
        raise ValueError("the restorations have no errors to calibrate on; give a harder problem")
    best = replace(best, std_scale=round(float(reach) / INTERVAL_REACH, 4))
    return Outcome(best, before, trials(best))
