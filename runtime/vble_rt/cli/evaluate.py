"""`vble-rt evaluate`"""

import json
import math
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

import numpy as np

from vble_rt.base.atomic import atomic_path
from vble_rt.cli import common
from vble_rt.files import images_in, read_clean_picture
from vble_rt.scoring.evaluation import (
    INTERVAL_REACH,
    Trial,
    coverage_by_fifth,
    paper_problems,
    run_trial,
)
from vble_rt.scoring.simulation import Degradation

# Each measure's heading, width and format.
_COLUMNS = {
    "psnr": ("PSNR dB", 9, ".2f"),
    "ssim": ("SSIM", 8, ".4f"),
    "lpips": ("LPIPS", 8, ".4f"),
    "nll": ("NLL", 7, ".2f"),
    "coverage": ("90% coverage", 14, ".1%"),
    "seconds": ("Seconds", 9, ".2f"),
}
_RANKED_VALUES = 20_000_000  # of one problem, so that memory does not grow with the folder

Measures = dict[str, Callable[[Trial], float]]


def run(options: Namespace) -> None:
    if common.describes_a_problem(options) == bool(options.paper):
        raise ValueError("give either --paper or a problem (--blur, --scale, --noise or a mask)")
    paths = images_in(options.folder)
    common.check_outputs([options.json] if options.json else [], paths, options)
    problems = (
        paper_problems(options.paper)
        if options.paper
        else {"As described": common.degradation_from(options)}
    )
    restorer, measures = common.restorer_from(options), _measures(options.lpips)

    def trials(problem: Degradation) -> Iterator[Trial]:
        # A stream of its own, so that the noise is not the solver's ε.
        rng = np.random.default_rng([options.seed, 2])
        for path in paths:
            picture = read_clean_picture(path, options.channel_axis)
            settings = {"colour": picture.colour, **common.solver_settings(options)}
            for page in picture.pages:
                with common.naming(path):
                    yield run_trial(restorer, page, problem, rng, **settings)
            bar.update()

    with common.progress_bar(len(problems) * len(paths), unit="image") as bar:
        rows = {
            name: _summary(trials(problem), measures, _RANKED_VALUES // len(paths) + 1)
            for name, problem in problems.items()
        }
    if len(rows) > 1:
        rows["Mean"] = {
            name: np.mean([row[name] for row in rows.values()], 0).tolist()
            for name in (*measures, "coverage_by_fifth")
        }
    _print_table(rows, measures)
    if options.json:
        # JSON has no NaN or infinity.
        plain = json.loads(json.dumps(rows), parse_constant=lambda _: None)
        with atomic_path(options.json) as temporary:
            temporary.write_text(json.dumps(plain, indent=2) + "\n")


def _measures(with_lpips: bool) -> Measures:
    measures: Measures = {name: attrgetter(name) for name in _COLUMNS if name != "lpips"}
    if with_lpips:
        from vble_models.perceptual import Lpips  # needs torch, which is slow to import

        measures["lpips"] = Lpips()
    return measures


def _summary(trials: Iterable[Trial], measures: Measures, most_ranked: int) -> dict[str, Any]:
    scores, stds, covered = [], [], []
    for trial in trials:
        scores.append([measure(trial) for measure in measures.values()])
        errors = trial.standard_errors
        stride = math.ceil(len(errors) / most_ranked)
        stds.append(trial.std[trial.judged][::stride].astype(np.float32))
        covered.append(errors[::stride] <= INTERVAL_REACH)
    return {
        **dict(zip(measures, np.mean(scores, 0).tolist(), strict=True)),
        "coverage_by_fifth": coverage_by_fifth(np.concatenate(stds), np.concatenate(covered)),
    }


def _print_table(rows: dict[str, dict[str, Any]], measures: Measures) -> None:
    columns = {name: column for name, column in _COLUMNS.items() if name in measures}
    headings = "".join(f"{heading:>{width}}" for heading, width, _ in columns.values())
    print(f"{'Problem':<24}{headings}  Coverage by fifth")
    for title, row in rows.items():
        cells = "".join(f"{row[name]:{width}{form}}" for name, (_, width, form) in columns.items())
        fifths = row["coverage_by_fifth"]
        print(f"{title:<24}{cells}  {min(fifths):.1%} to {max(fifths):.1%}")
