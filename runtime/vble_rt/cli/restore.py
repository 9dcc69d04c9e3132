"""`vble-rt restore`"""

import json
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

from vble_rt.base.atomic import atomic_paths, destination
from vble_rt.cli import common
from vble_rt.cli.jobs import Job, has_several_inputs, list_inputs, plan_jobs
from vble_rt.cli.ledger import Ledger, digest
from vble_rt.cli.main import complain
from vble_rt.cli.notes import notes_on
from vble_rt.cli.outputs import Outputs
from vble_rt.cli.pages import Piece, pieces_of
from vble_rt.cli.regions import labels_from
from vble_rt.cli.volumes import Psfs, volumes_of
from vble_rt.files import Picture, check_writable, open_picture, reading_notes
from vble_rt.result import Report

_PASSED_ON = ("scale", "reduction", "boundary")
"""Options that `Restorer.restore` takes as they are, beside the solver's."""
_OTHER_SETTINGS = ("channel_axis", "bands", "planes", "keep_missing", "precision")
"""The other options, files apart, that a result depends on."""

_MOST_NAMED = 3

Progress = Callable[[float], object]


def run(options: Namespace) -> int:
    sources, others = list_inputs(options)
    jobs, several = plan_jobs(sources, options), has_several_inputs(options)
    outputs = [path for job in jobs for path in job.outputs]
    common.check_outputs(outputs, sources, options, may_exist=several)
    runner = _Runner(options, Ledger(Path(options.output)) if several else None)

    def advance(index: int, done: float) -> None:
        bar.update(index + done - bar.n)

    failed = skipped = 0
    with common.progress_bar(len(jobs), 0, bar_format="{l_bar}{bar}| {remaining} left") as bar:
        for index, job in enumerate(jobs):
            try:
                if not runner.run(job, partial(advance, index - skipped)):
                    # Counted as done at once, it would spoil the estimate of the time left.
                    skipped, bar.total = skipped + 1, bar.total - 1
            except (ValueError, OSError, MemoryError) as error:
                complain(
                    f"{job.source}: out of memory" if isinstance(error, MemoryError) else error
                )
                failed += 1
    if skipped:
        print(f"Skipped {skipped} of {len(jobs)}, finished earlier; --force restores them again")
    if others:
        names = ", ".join(path.name for path in others[:_MOST_NAMED]) + ", …" * bool(
            others[_MOST_NAMED:]
        )
        print(f"Passed over {len(others)} of no supported format: {names}")
    if failed and several:
        complain(f"{failed} of {len(jobs)} files failed")
    return 1 if failed else 0


class _Runner:
    """Restores one file after another with the command's problem and settings."""

    def __init__(self, options: Namespace, ledger: Ledger | None) -> None:
        self._options, self._ledger = options, ledger
        self._psfs = Psfs.of(options)
        self._problem = {
            "blur": None if self._psfs else common.blur_from(options),
            "known": common.known_from(options),
            "noise": common.noise_from(options),
            "colour": not options.bands,
        }
        for path in common.named_files(options).values():
            for note in reading_notes(path):
                complain(f"{path}: note: {note}")
        self._settings = {name: vars(options)[name] for name in _PASSED_ON}
        self._settings |= common.solver_settings(options)
        self._labels = labels_from(options)
        self._restorer = common.restorer_from(options)
        self._shared_recipe = _recipe(options) if ledger else b""

    def run(self, job: Job, progress: Progress) -> bool:
        """False if the job was finished already."""
        options = self._options
        recipe = digest(self._shared_recipe, job.source) if self._ledger else ""
        replaceable = job.outputs if options.force else self._finished(job, recipe)
        if not options.force and replaceable == job.outputs:
            return False
        opened = self._psfs.opened if self._psfs else open_picture
        with opened(job.source, options.channel_axis) as picture:
            check_writable(job.image, picture, options.scale)
            if picture.other_files:
                common.check_outputs(job.outputs, picture.other_files, options, may_exist=True)
            with atomic_paths(job.outputs, replaceable) as staged, common.naming(job.source):
                pieces, notes = self._pieces(picture)
                is_volume = bool(self._psfs and self._psfs.apply_to(picture))
                outputs = Outputs(job, staged, picture, self._labels, options, is_volume)
                reports = self._restore(pieces, len(picture.pages), outputs, progress)
                if self._ledger:
                    self._ledger.record(staged, recipe)
        for note in (*picture.notes, *notes, *notes_on(reports, options)):
            complain(f"{job.source}: note: {note}")
        return True

    def _finished(self, job: Job, recipe: str) -> list[Path]:
        """The outputs that an earlier run made just as this one would. Any other is refused."""
        finished = [p for p in job.outputs if self._ledger and self._ledger.holds(p, recipe)]
        for path in job.outputs:
            if path not in finished and os.path.lexists(destination(path)):
                raise FileExistsError(
                    f"{path}: it exists, and is not this input's result with these settings; "
                    "--force replaces it"
                )
        return finished

    def _pieces(self, picture: Picture) -> tuple[Iterator[Piece], list[str]]:
        """And notes on how the file was cut."""
        if not self._psfs:
            return pieces_of(picture, self._problem), []
        if not self._psfs.apply_to(picture):
            return pieces_of(picture, self._problem | {"blur": common.blur_from(self._options)}), []
        psfs, notes = self._psfs.fitted_to(picture)
        return volumes_of(picture, self._problem, psfs), notes

    def _restore(
        self, pieces: Iterator[Piece], pages: int, outputs: Outputs, progress: Progress
    ) -> list[Report]:
        reports, done = [], 0.0
        for piece in pieces:
            share = len(piece.indices) / pages
            if piece.is_blank:  # as planes at the ends of a data cube often are
                outputs.add_blank(piece)
            else:
                result = self._restorer.restore(
                    piece.observed,
                    **self._settings | piece.arguments,
                    sampling=bool(self._options.samples or self._options.regions),
                    progress=partial(_part, progress, done, share),
                )
                outputs.add(piece, result)
                reports.append(result.report)
                del result  # or two would be in memory at once
            done += share
        if not reports:
            raise ValueError("no pixel is known: all are NaN or nodata")
        outputs.finish()
        return reports


def _part(progress: Progress, start: float, share: float, done: float) -> None:
    progress(start + share * done)


def _recipe(options: Namespace) -> bytes:
    """Everything but the input that a result depends on."""
    settings = {name: vars(options)[name] for name in (*_PASSED_ON, *_OTHER_SETTINGS)}
    settings |= common.solver_settings(options)
    named = common.named_files(options)
    for name in common.FILE_OPTIONS:
        settings[name] = digest(named[name]) if name in named else vars(options).get(name)
    return json.dumps([version("vble-rt"), settings]).encode()
