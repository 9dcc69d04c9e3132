"""`vble-rt restore`"""

import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from vble_rt.base.arrays import Array, unmasked
from vble_rt.base.atomic import atomic_paths, remove_leftovers
from vble_rt.cli import common
from vble_rt.cli.jobs import Job, has_several_inputs, plan_jobs
from vble_rt.cli.ledger import Ledger, digest
from vble_rt.cli.main import complain
from vble_rt.cli.pages import for_page
from vble_rt.figure import draw_figure
from vble_rt.files import Picture, check_writable, read_picture, write_picture
from vble_rt.forward.noise import SHOT_FORM
from vble_rt.result import Report, Result

_SUSPECT_RESIDUAL = 1.5
_SETTINGS = ("scale", "reduction", "boundary", "channel_axis", "bands", "keep_missing")


def run(options: Namespace) -> int:
    jobs, several = plan_jobs(options), has_several_inputs(options)
    outputs = [path for job in jobs for path in job.outputs]
    common.check_outputs(outputs, (job.source for job in jobs), options, may_exist=several)
    problem = {
        "blur": common.blur_from(options),
        "known": common.known_from(options),
        "noise": common.noise_from(options),
    }
    restorer = common.restorer_from(options)
    ledger = Ledger(options.output) if several else None
    shared_recipe = _recipe(options) if several else b""
    remove_leftovers(outputs)

    def restore(job: Job, advance: Callable[[float], object]) -> bool:
        """False if the job was finished already."""
        recipe = digest(shared_recipe, job.source) if ledger else ""
        if ledger and not options.force:
            absent = [path for path in job.outputs if not ledger.holds(path, recipe)]
            if not absent:
                return False
            if foreign := next(filter(Path.exists, absent), None):
                raise FileExistsError(
                    f"{foreign}: it exists, and is not this input's result with these settings; "
                    "--force replaces it"
                )
        picture = read_picture(job.source, options.channel_axis)
        check_writable(job.image, picture, options.scale)
        results: list[Result] = []
        for index in range(len(picture.pages)):
            with common.naming(job.source):
                result = restorer.restore(
                    picture.page(index),
                    **for_page(problem, picture, index),
                    scale=options.scale,
                    reduction=options.reduction,
                    boundary=options.boundary,
                    colour=not options.bands and picture.colour,
                    sampling=bool(job.samples),
                    progress=lambda done: advance((len(results) + done) / len(picture.pages)),
                    **common.solver_settings(options),
                )
            results.append(result)
        with atomic_paths(job.outputs) as staged:
            _write(job, staged, picture, results, options)
            if ledger:
                ledger.record(staged, recipe)
        for note in _notes([result.report for result in results], options):
            complain(f"{job.source}: note: {note}")
        return True

    def advance(index: int, done: float) -> None:
        bar.update(index + done - bar.n)

    failed = skipped = 0
    with common.progress_bar(len(jobs), bar_format="{l_bar}{bar}| {remaining} left") as bar:
        for index, job in enumerate(jobs):
            try:
                if not restore(job, partial(advance, index - skipped)):
                    # Counted as done at once, it would spoil the estimate of the time left.
                    skipped, bar.total = skipped + 1, bar.total - 1
            except (ValueError, OSError, MemoryError) as error:
                bar.clear()
                complain(
                    f"{job.source}: out of memory" if isinstance(error, MemoryError) else error
                )
                failed += 1
    if skipped:
        print(f"Skipped {skipped} of {len(jobs)}, finished earlier; --force restores them again")
    if failed and several:
        complain(f"{failed} of {len(jobs)} files failed")
    return 1 if failed else 0


def _notes(reports: list[Report], options: Namespace) -> Iterator[str]:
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


def _recipe(options: Namespace) -> bytes:
    """Everything but the input that a result depends on."""
    settings = {name: vars(options)[name] for name in _SETTINGS} | common.solver_settings(options)
    named = common.named_files(options)
    for name in common.FILE_OPTIONS:
        settings[name] = digest(named[name]) if name in named else vars(options).get(name)
    return json.dumps([version("vble-rt"), settings]).encode()


def _write(
    job: Job, staged: dict[Path, Path], picture: Picture, results: list[Result], options: Namespace
) -> None:
    @contextmanager
    def file(path: Path) -> Iterator[Path]:
        try:
            yield staged[path]
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error

    def emptied(page: Array, index: int) -> Array:
        missing = ~np.isfinite(unmasked(picture.page(index)))
        return np.where(missing.repeat(options.scale, 0).repeat(options.scale, 1), np.nan, page)

    def write(path: Path, pages: list[Array], like: Picture) -> None:
        if options.keep_missing:
            pages = [emptied(page, index) for index, page in enumerate(pages)]
        with file(path) as temporary:
            stacked = np.stack(pages) if len(pages) > 1 else pages[0][None]
            write_picture(temporary, stacked, like, options.scale)

    write(job.image, [result.image for result in results], picture)
    for index, path in enumerate(job.samples):
        write(path, [result.sample(index) for result in results], picture)
    if job.std:
        write(job.std, [result.std for result in results], picture.for_std())
    if job.figure:
        with file(job.figure) as temporary:
            draw_figure(picture.page(0), results[0].image, results[0].std).save(temporary)
    if job.report:
        reports = [asdict(result.report) for result in results]
        with file(job.report) as temporary:
            temporary.write_text(
                json.dumps(reports if reports[1:] else reports[0], indent=2) + "\n"
            )
