"""`vble-rt evaluate`"""

import json
import math
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.cli import common
from vble_rt.files import images_in, read_clean_picture, read_picture
from vble_rt.scoring.evaluation import (
    INTERVAL_REACH,
    Trial,
    coverage_by_fifth,
    paper_problems,
    score_pair,
)
from vble_rt.scoring.simulation import Degradation
from vble_rt.scoring.square_sums import SIDES

# Each score's heading, width and format.
_COLUMNS = {
    "psnr": ("PSNR dB", 9, ".2f"),
    "ssim": ("SSIM", 8, ".4f"),
    "lpips": ("LPIPS", 8, ".4f"),
    "nll": ("NLL", 7, ".2f"),
    "coverage": ("90% coverage", 14, ".1%"),
    "seconds": ("Seconds", 9, ".2f"),
    "input_psnr": ("Input dB", 10, ".2f"),
    "under_half_covered": ("Under 50%", 11, ".0%"),
}
_RANKED_VALUES = 20_000_000  # of one problem, so that memory does not grow with the folder

Measures = dict[str, Callable[[Trial], float]]


def run(options: Namespace) -> None:
    problems, paths = _problems(options), images_in(options.folder)
    captures = _captures(paths, options.observed) if options.observed else {}
    inputs = [*paths, *captures.values()]
    common.check_outputs([options.json] if options.json else [], inputs, options)
    restorer, measures = common.restorer_from(options), _measures(options.lpips)

    def trials(problem: Degradation) -> Iterator[tuple[str, Trial]]:
        # A stream of its own, so that the noise is not the solver's ε.
        rng = np.random.default_rng([options.seed, 2])
        for path in paths:
            clean = read_clean_picture(path, options.channel_axis)
            capture = read_picture(captures[path], options.channel_axis) if captures else None
            settings = {"colour": clean.colour, "sums": options.sums}
            settings |= common.solver_settings(options)
            with common.naming(captures.get(path, path)):
                if capture and len(capture.pages) != len(clean.pages):
                    raise ValueError("it has another number of pages than its reference")
                for index, page in enumerate(clean.pages):
                    observed = capture.page(index) if capture else problem.observe(page, rng)
                    yield path.name, score_pair(restorer, page, observed, problem, **settings)
            bar.update()

    with common.progress_bar(len(problems) * len(paths), unit="image") as bar:
        rows = {
            name: _summary(trials(problem), measures, _RANKED_VALUES // len(paths) + 1)
            for name, problem in problems.items()
        }
    sum_scores = {_sum_score(side): f"Side {side}" for side in SIDES if options.sums}
    if len(rows) > 1:
        rows["Mean"] = {
            name: np.mean([row[name] for row in rows.values()], 0).tolist()
            for name in (*measures, "coverage_by_fifth", *sum_scores)
        }
    _print_table(rows, measures)
    if options.sums:
        print(f"\n{'90% coverage of sums':<24}", *(f"{side:>8}" for side in sum_scores.values()))
        for title, row in rows.items():
            print(f"{title:<24}", *(_cell(row[name], 8, ".1%") for name in sum_scores))
    if options.json:
        # JSON has no NaN or infinity.
        plain = json.loads(json.dumps(rows), parse_constant=lambda _: None)
        with common.output_file(options.json, options) as temporary, common.writing(options.json):
            temporary.write_text(json.dumps(plain, indent=2) + "\n")


def _problems(options: Namespace) -> dict[str, Degradation]:
    if options.noise is None:
        options.noise = "auto" if options.observed else "0"
    is_described = common.describes_a_problem(options) or options.jpeg is not None
    if not options.observed and is_described == bool(options.paper):
        raise ValueError(
            "give either --paper or a problem (--blur, --scale, --noise, --jpeg or a mask), "
            "or real captures with --observed"
        )
    if options.paper:
        return paper_problems(options.paper)
    problem = replace(common.degradation_from(options), jpeg=options.jpeg)
    return {"As observed" if options.observed else "As described": problem}


def _captures(references: list[Path], folder: Path) -> dict[Path, Path]:
    """For each reference, the image in `folder` with its name, or else with its stem."""
    by_stem = defaultdict(list)
    for path in images_in(folder):
        by_stem[path.stem].append(path)
    captures = {}
    for reference in references:
        alike = by_stem[reference.stem]
        found = [path for path in alike if path.name == reference.name] or alike
        if len(found) != 1:
            raise ValueError(f"{reference}: {folder} has {len(found)} images of this name, not one")
        captures[reference] = found[0]
    return captures


def _measures(with_lpips: bool) -> Measures:
    measures: Measures = {name: attrgetter(name) for name in _COLUMNS if name != "lpips"}
    if with_lpips:
        from vble_models.perceptual import Lpips  # needs torch, which is slow to import

        measures["lpips"] = Lpips()
    return measures


def _summary(
    trials: Iterable[tuple[str, Trial]], measures: Measures, most_ranked: int
) -> dict[str, Any]:
    images: list[dict[str, Any]] = []
    stds, covered = [], []
    squares: dict[int, Array] = defaultdict(lambda: np.zeros(2))  # covered, and in all
    for file, trial in trials:
        images.append({"file": file} | {name: score(trial) for name, score in measures.items()})
        errors = trial.standard_errors
        stride = math.ceil(len(errors) / most_ranked)
        stds.append(trial.std[trial.judged][::stride].astype(np.float32))
        covered.append(errors[::stride] <= INTERVAL_REACH)
        for side, inside in trial.sums_covered.items():
            squares[side] += inside.sum(), inside.size
    return {
        **{name: float(np.mean([image[name] for image in images])) for name in measures},
        "coverage_by_fifth": coverage_by_fifth(np.concatenate(stds), np.concatenate(covered)),
        **{_sum_score(side): hits / n if n else math.nan for side, (hits, n) in squares.items()},
        "images": images,
    }


def _sum_score(side: int) -> str:
    return f"sum_coverage_{side}"


def _cell(score: float, width: int, form: str) -> str:
    return f"{'-':>{width}}" if math.isnan(score) else f"{score:{width}{form}}"


def _print_table(rows: dict[str, dict[str, Any]], measures: Measures) -> None:
    columns = {name: column for name, column in _COLUMNS.items() if name in measures}
    headings = "".join(f"{heading:>{width}}" for heading, width, _ in columns.values())
    print(f"{'Problem':<24}{headings}  Coverage by fifth")
    for title, row in rows.items():
        cells = "".join(_cell(row[name], width, form) for name, (_, width, form) in columns.items())
        fifths = row["coverage_by_fifth"]
        print(f"{title:<24}{cells}  {min(fifths):.1%} to {max(fifths):.1%}")
