"""Writing one input's outputs as its results arrive."""

import json
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array, unmasked
from vble_rt.cli import common
from vble_rt.cli.jobs import Job
from vble_rt.cli.pages import Piece
from vble_rt.cli.regions import Regions
from vble_rt.figure import draw_figure, sections
from vble_rt.files import Picture, PictureWriter, write_kernel
from vble_rt.files.picture import float_type
from vble_rt.result import Result


class Outputs:
    """Keeps no result, so that memory does not grow with a stack's pages."""

    def __init__(
        self,
        job: Job,
        staged: Mapping[Path, Path],
        picture: Picture,
        labels: Array | None,
        options: Namespace,
        is_volume: bool,
    ) -> None:
        self._job, self._staged, self._picture, self._options = job, staged, picture, options
        self._regions = None if labels is None else Regions(labels, picture, options.scale)
        like = picture
        if is_volume and picture.alpha is None:  # gathered light would overflow the integers
            zero = np.zeros((), float_type(picture.pages.dtype))
            like = replace(picture, pages=np.broadcast_to(zero, picture.pages.shape))
        likes = dict.fromkeys([job.image, *job.samples], like)
        if std := job.extras.get("std"):
            likes[std] = picture.for_std()
        grid = common.grid_from(options, options.scale)
        self._writers = {path: PictureWriter(staged[path], likes[path], grid) for path in likes}
        self._reports: list[dict[str, Any] | None] = []
        self._is_first = True

    def add(self, piece: Piece, result: Result) -> None:
        job = self._job
        image, std = piece.in_file_units(result.image), result.std
        if piece.raw and job.extras.keys() & {"std", "figure"}:
            std = piece.raw.developed_std(result.image, std)
        self._put(job.image, piece, image)
        for index, path in enumerate(job.samples):
            self._put(path, piece, piece.in_file_units(result.sample(index)))
        if "std" in job.extras:
            self._put(job.extras["std"], piece, std)
        if "figure" in job.extras and self._is_first:
            observed = piece.in_file_units(piece.observed)
            observed, image, std = self._panels(piece, observed, image, std)
            is_page = len(piece.indices) == 1
            kernels = result.kernel_planes if is_page else None
            with self._extra("figure") as file:
                draw_figure(observed, image, std, kernels, one_range=is_page).save(file)
        if "save_kernel" in job.extras and self._is_first:
            kernels = result.kernel_planes
            with self._extra("save_kernel") as file:
                write_kernel(file, np.ones((1, 1, 1)) if kernels is None else kernels)
        if "report" in job.extras:
            report = asdict(result.report)
            if piece.raw and (sensor := piece.raw.sensor):  # in counts
                report |= {"noise": sensor.read, "noise_gain": sensor.gain}
            if self._regions:
                report["regions"] = self._regions.measured(piece, result)
            self._reports.append(report)
        self._is_first = False

    def add_blank(self, piece: Piece) -> None:
        """Pages with nothing known stay empty, and have null for a report."""
        height, width, bands = self._picture.pages.shape[1:]
        shape = len(piece.indices), height * self._options.scale, width * self._options.scale, bands
        for path in self._writers:
            self._put(path, piece, np.full(shape, np.nan, float_type(piece.observed.dtype)))
        self._reports.append(None)

    def finish(self) -> None:
        if "report" in self._job.extras:
            content = self._reports if self._reports[1:] else self._reports[0]
            with self._extra("report") as file:
                file.write_text(json.dumps(content, indent=2) + "\n")

    def _panels(self, piece: Piece, observed: Array, image: Array, std: Array) -> list[Array]:
        """Each as H×W×C: a page, or two sections of a volume."""
        pages = [piece.pages_of(values) for values in (observed, image, std)]
        if not piece.indices[1:]:
            return [page for (page,) in pages]
        depth, width, _ = self._picture.voxel_size or (1, 1, 1)
        volumes = [np.moveaxis(values, -1, 0) for values in pages]
        aspect = float(np.clip(depth / width, 0.1, 20))
        return [sections(volume, volumes[1], aspect) for volume in volumes]

    @contextmanager
    def _extra(self, name: str) -> Iterator[Path]:
        path = self._job.extras[name]
        with common.writing(path):
            yield self._staged[path]

    def _put(self, path: Path, piece: Piece, values: Array) -> None:
        for index, page in zip(piece.indices, piece.pages_of(values), strict=True):
            if self._options.keep_missing:
                missing, scale = (
                    ~np.isfinite(unmasked(self._picture.page(index))),
                    self._options.scale,
                )
                page = np.where(missing.repeat(scale, 0).repeat(scale, 1), np.nan, page)
            with common.writing(path):
                self._writers[path].put(index, page)
