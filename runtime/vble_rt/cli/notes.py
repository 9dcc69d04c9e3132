"""What the command tells its user about a result that deserves doubt."""

from argparse import Namespace
from collections.abc import Iterator

from vble_rt.forward.noise import SHOT_FORM
from vble_rt.result import Report

_SUSPECT_RESIDUAL = 1.5


def notes_on(reports: list[Report], options: Namespace) -> Iterator[str]:
    """`reports` are those of one file."""
    yield from dict.fromkeys(note for report in reports for note in report.notes)
    worst = max(reports, key=lambda report: report.residual)
    if worst.residual > _SUSPECT_RESIDUAL:
        yield (
            f"the result misses the input by {worst.residual:.1f} times the noise "
            f"({worst.noise:.3g}); check --noise and --blur, and mask any bad pixels"
        )
    if options.method == "map-z" and (options.std or options.samples or options.figure):
        yield "MAP-z fits no posterior, so its error bars and samples are not to be trusted"
    if options.noise == "poisson" and not all(report.noise_gain for report in reports):
        yield (
            "too little of the image is smooth and bright to measure shot noise, so one level was "
            f"used; give --noise {SHOT_FORM}"
        )
