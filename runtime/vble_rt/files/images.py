"""Choosing the reader or writer for an image file."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.files import formats, photo_reader
from vble_rt.files.formats import FITS, FORMATS, NPY, TIFF
from vble_rt.files.grid import Grid
from vble_rt.files.guards import Source, reading
from vble_rt.files.picture import Picture
from vble_rt.files.samples import to_samples
from vble_rt.files.stacks import Pages, Spool

SUFFIXES = tuple(suffix for format in FORMATS if format.writer for suffix in format.suffixes)
"""Of the formats that can be written."""
ARRAY_SUFFIXES = (*NPY.suffixes, *TIFF.suffixes, *FITS.suffixes)
"""These hold any type, channel count and page count."""


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images and the other files, without those that are hidden."""
    files = sorted(p for p in folder.iterdir() if not (p.name.startswith(".") or p.is_dir()))
    others = [path for path in files if not formats.named_format(path)]
    if len(others) == len(files):
        example = f"; {others[0].name} is not of a supported format" if others else ""
        raise ValueError(f"{folder}: no images in this folder{example}")
    return [path for path in files if formats.named_format(path)], others


def images_in(folder: Path) -> list[Path]:
    return files_in(folder)[0]


def name_parts(source: Path) -> tuple[str, str]:
    """An input's stem, and the suffix that its output takes unless another is asked for."""
    file, part = formats.split_part(source)
    format, cut = formats.named_format(file), len(file.name) - len(formats.suffix_of(file))
    stem = file.name[:cut] + (f"-{part}" if part else "")
    if format is None:
        return file.name, ".tif"
    if format.reader == "photo_reader" and photo_reader.outgrows_format(file):
        return stem, ".tif"
    return stem, file.name[cut:] if format.writer else format.stand_in


@contextmanager
def open_picture(path: Path, channel_axis: int | None = None) -> Iterator[Picture]:
    """Inside the block, a stack's pages are read from the file as they are asked for."""
    path, part = formats.split_part(path)
    with ExitStack() as kept_open:
        with reading(path):
            format = formats.identified_format(path)
            source = Source(path, format, part, channel_axis, kept_open)
            picture: Picture = format.module(format.reader).read(source)
        yield picture


def read_picture(path: Path, channel_axis: int | None = None) -> Picture:
    """With all its pages in memory."""
    with open_picture(path, channel_axis) as picture:
        refuse_raw(path, picture)
        alpha = None if picture.alpha is None else np.asarray(picture.alpha)
        return replace(picture, pages=np.asarray(picture.pages), alpha=alpha)


def reading_notes(path: Path) -> tuple[str, ...]:
    """`Picture.notes`, for a kernel, mask or map. Of those, only FITS has any."""
    if formats.named_format(path) not in (FITS, formats.PACKED_FITS):
        return ()
    with open_picture(path) as picture:
        return picture.notes


def refuse_raw(path: Path, picture: Picture) -> None:
    if picture.camera:
        raise ValueError(f"{path}: camera raw can only be restored; do that first")


def check_writable(path: Path, picture: Picture, zoom: float = 1) -> None:
    """Refuse a format that would lose pages, channels, transparency or the data's range."""
    try:
        if check := getattr(_writer(path), "check", None):
            check(path, picture, zoom)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _writer(path: Path) -> ModuleType:
    format = formats.named_format(path)
    if not (format and format.writer and formats.split_part(path)[1] is None):
        usual = ", ".join(format.suffixes[0] for format in FORMATS if format.writer)
        raise ValueError(f"this format cannot be written; use one of {usual}")
    return format.module(format.writer)


class PictureWriter:
    """Takes values for each of `like`'s pages, in any order, and writes the file after the last.

    They get `like`'s sample type and alpha, except in `.npy`. Until the last has come, a stack's
    pages wait in a scratch file beside `path`.
    """

    def __init__(self, path: Path, like: Picture, grid: Grid) -> None:
        self._path, self._like, self._grid = path, like, grid
        self._awaited = len(like.pages)
        self._spool: Spool | None = None

    def put(self, index: int, page: Array) -> None:
        if formats.named_format(self._path) != NPY:
            page = to_samples(page, self._like, index, self._grid)
        if len(self._like.pages) == 1:
            self._write(page[None])
            return
        if self._spool is None:
            scratch = self._path.with_name(f".pages-{secrets.token_hex(6)}")
            self._spool = Spool(scratch, len(self._like.pages), page)
        self._spool.put(index, page)
        self._awaited -= 1
        if not self._awaited:
            self._write(self._spool.pages)
            self._spool.path.unlink()

    def _write(self, samples: Pages) -> None:
        _writer(self._path).write(self._path, samples, self._like, self._grid)


def write_picture(path: Path, pages: Pages, like: Picture, zoom: float = 1) -> None:
    """All pages at once. `zoom` is output pixels for each input pixel."""
    writer = PictureWriter(path, like, Grid(zoom))
    for index, page in enumerate(pages):
        writer.put(index, page)


def read_clean_picture(path: Path, channel_axis: int | None = None) -> Picture:
    """A file that is to serve as the truth, and so must be complete."""
    picture = read_picture(path, channel_axis)
    for page in map(picture.page, range(len(picture.pages))):
        if np.any(getattr(page, "mask", False)) or not np.isfinite(page).all():
            raise ValueError(f"{path}: a clean image must not have missing values")
    return picture
