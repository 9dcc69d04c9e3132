"""`vble-rt calibrate`"""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.base.layout import Layout
from vble_rt.cli import common
from vble_rt.files import images_in, read_clean_picture
from vble_rt.scoring.calibration import Example, calibrate
from vble_rt.scoring.simulation import Degradation

# Each of the grid's points restores every example, so they are few and small.
_MOST_EXAMPLES, _SIDE = 8, 256


def run(options: Namespace) -> None:
    if not common.describes_a_problem(options):
        raise ValueError("give the problem to calibrate for: --blur, --scale, --noise or a mask")
    paths = images_in(options.folder)
    common.check_outputs([options.output], paths, options)
    problem, restorer = common.degradation_from(options), common.restorer_from(options)

    examples = []
    chosen = [paths[index] for index in _spread(len(paths), _MOST_EXAMPLES)]
    for path in chosen:
        picture = read_clean_picture(path, options.channel_axis)
        with common.naming(path):
            examples += [
                Example(*_middle(picture.pages[index], problem), picture.colour)
                for index in _spread(len(picture.pages), _MOST_EXAMPLES // len(chosen))
            ]
    with common.progress_bar(1, bar_format="{l_bar}{bar}| {remaining} left") as bar:
        outcome = calibrate(
            restorer,
            examples,
            lambda done: bar.update(done - bar.n),
            **common.solver_settings(options),
        )
    found = outcome.calibration
    with common.output_file(options.output, options) as temporary, common.writing(options.output):
        restorer.recalibrated(found).prior.save(temporary)

    print(
        f"Prior weight {found.prior_weight}, rate factor {found.rate_factor}, "
        f"error-bar scale {found.std_scale}"
    )
    for title, trials in ("Before", outcome.before), ("After", outcome.after):
        psnr, coverage = np.mean([(trial.psnr, trial.coverage) for trial in trials], 0)
        print(f"{title:<7}{psnr:.2f} dB, 90% intervals cover {coverage:.1%}")


def _spread(count: int, most: int) -> list[int]:
    kept = min(count, most)
    return [(2 * index + 1) * count // (2 * kept) for index in range(kept)]


def _middle(page: Array, problem: Degradation) -> tuple[Array, Degradation]:
    """The middle of an image, and the problem with the same part of its mask and noise map."""
    scale = problem.scale
    observed = problem.truth(page)[::scale, ::scale]
    starts = [max(side - _SIDE // scale, 0) // 2 for side in observed.shape[:2]]
    layout = Layout.of(observed, -1)
    window = tuple(slice(start, start + _SIDE // scale) for start in starts)
    for name, what in ("known", "mask"), ("noise", "noise map"):
        if np.ndim(plane := getattr(problem, name)) > 1:
            layout.like_planes(plane, what)  # refuses another size
            problem = replace(problem, **{name: plane[window]})
    rows, columns = (slice(start * scale, (start + _SIDE // scale) * scale) for start in starts)
    return page[rows, columns].copy(), problem
