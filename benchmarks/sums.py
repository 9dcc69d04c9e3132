"""Samples and sums on the middles of a folder's images: coverage, size, misfit and cost.

python benchmarks/sums.py FOLDER [MOST_IMAGES]
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from vble_rt import Restorer
from vble_rt.files import images_in, read_clean_picture
from vble_rt.scoring.evaluation import INTERVAL_REACH
from vble_rt.scoring.simulation import Degradation
from vble_rt.scoring.square_sums import SIDES, standard_errors_of_sums

SIDE = 136
in_hole = (np.arange(SIDE) - 14) % 60 < 48
in_hole[:14] = in_hole[-14:] = False
PROBLEMS = {
    "Noise 25": Degradation(noise=25),
    "Motion 13, noise 2.55": Degradation("motion:13,30", noise=2.55),
    "Gaussian 2, noise 5": Degradation("gaussian:2", noise=5),
    "Scale 4, noise 1": Degradation(scale=4, noise=1),
    "Holes of 48 pixels": Degradation(known=~np.outer(in_hole, in_hole)),
    "Shot noise, gain 8": Degradation(noise="poisson:8"),
}


def middle(path):
    page = read_clean_picture(path).pages[0]
    top, left = ((side - SIDE) // 2 for side in page.shape[:2])
    return page[top : top + SIDE, left : left + SIDE]


def timed(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def rms(values):
    return np.sqrt(np.nanmean(np.square(values)))


def measure(restorer, problem, truth, rng):
    observed = problem.observe(truth, rng)
    result, restoring = timed(problem.restore, restorer, observed)
    (sample, first), (_, further) = timed(result.sample, 0), timed(result.sample, 1)
    judged = np.isnan(observed) if problem.known is not None else np.ones(truth.shape, bool)
    errors = [standard_errors_of_sums(result, truth, judged, side) for side in SIDES]
    exact = replace(problem, noise=0)
    noise = rms(observed - exact.observe(truth, rng))
    misfit = rms(observed - exact.observe(sample, rng)) / noise if noise else np.nan
    size = rms((sample - result.image)[judged] / result.std[judged])
    coverages = [np.mean(each <= INTERVAL_REACH) for each in errors]
    return *coverages, size, misfit, first / restoring, further / restoring


def main(folder, most="1000"):
    truths = [middle(path) for path in images_in(Path(folder))[: int(most)]]
    restorer = Restorer(device="cpu", threads=1)
    sides = " | ".join(f"Side {side}" for side in SIDES)
    print(f"| Problem | {sides} | Size | Misfit | Worst misfit | First sample | Further sample |")
    for name, problem in PROBLEMS.items():
        rng = np.random.default_rng(0)
        rows = np.array([measure(restorer, problem, truth, rng) for truth in truths])
        figures = [*rows[:, 4:6].mean(0), rows[:, 5].max(), *np.median(rows[:, 6:], 0)]
        cells = [f"{share:.0%}" for share in rows[:, :4].mean(0)] + [
            "" if np.isnan(figure) else f"{figure:.2f}" for figure in figures
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
