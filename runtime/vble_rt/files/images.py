"""Choosing the reader or writer for an image file."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.files import npy, photos, tiff_reader, tiff_writer
from vble_rt.files.grid import Grid
from vble_rt.files.guards import reading
from vble_rt.files.picture import Picture
from vble_rt.files.samples import to_samples
from vble_rt.files.stacks import Pages, Spool

TIFF_SUFFIXES = (".tif", ".tiff")
ARRAY_SUFFIXES = (".npy", *TIFF_SUFFIXES)  # these hold any type, channel count and page count
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", *ARRAY_SUFFIXES)

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LONGEST_SIDES = {".webp": 16383, ".jpg": 65500, ".jpeg": 65500}


def images_in(folder: Path) -> list[Path]:
    found = sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    )
    if not found:
        raise ValueError(f"{folder}: no images in this folder")
    return found


@contextmanager
def open_picture(path: Path, channel_axis: int | None = None) -> Iterator[Picture]:
    """Inside the block, a stack's pages are read from the file as they are asked for."""
    with ExitStack() as kept_open:
        with reading(path):
            with path.open("rb") as file:
                is_tiff = file.read(4) in _TIFF_SIGNATURES
            if path.suffix.lower() == ".npy":
                picture = npy.read(path, channel_axis)
            else:
                picture = tiff_reader.read(path, kept_open) if is_tiff else photos.read(path)
        yield picture


def read_picture(path: Path, channel_axis: int | None = None) -> Picture:
    """With all its pages in memory."""
    with open_picture(path, channel_axis) as picture:
        alpha = None if picture.alpha is None else np.asarray(picture.alpha)
        return replace(picture, pages=np.asarray(picture.pages), alpha=alpha)


def check_writable(path: Path, picture: Picture, zoom: float = 1) -> None:
    """Refuse a format that would lose pages, channels, transparency or the data's range."""
    suffix, kind = path.suffix.lower(), picture.pages.dtype
    if suffix not in SUFFIXES:
        raise ValueError(f"{path}: unknown format; use one of {', '.join(SUFFIXES)}")
    if suffix in ARRAY_SUFFIXES:
        return
    if len(picture.pages) > 1 or picture.pages.shape[-1] not in (1, 3):
        raise ValueError(f"{path}: this format cannot hold these pages or channels; use .tif")
    if kind != np.uint8 and not (kind == np.uint16 and suffix == ".png"):
        raise ValueError(f"{path}: this format cannot hold {kind} values; use .tif or .npy")
    if picture.premultiplied:
        raise ValueError(f"{path}: this format cannot hold premultiplied alpha; use .tif")
    if picture.alpha is not None and suffix not in (".png", ".webp"):
        raise ValueError(f"{path}: this format cannot hold transparency; use .png")
    if (longest := _LONGEST_SIDES.get(suffix)) and max(picture.pages.shape[1:3]) * zoom > longest:
        raise ValueError(f"{path}: this format cannot hold a side over {longest} pixels; use .png")


class PictureWriter:
    """Takes values for each of `like`'s pages, in any order, and writes the file after the last.

    They get `like`'s sample type and alpha, except in `.npy`. Until the last has come, a stack's
    pages wait in a scratch file beside `path`.
    """

    def __init__(self, path: Path, like: Picture, grid: Grid) -> None:
        self._path, self._like, self._grid = path, like, grid
        self._suffix = path.suffix.lower()
        self._awaited = len(like.pages)
        self._spool: Spool | None = None

    def put(self, index: int, page: Array) -> None:
        if self._suffix != ".npy":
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
        is_tiff = self._suffix in TIFF_SUFFIXES
        module = npy if self._suffix == ".npy" else tiff_writer if is_tiff else photos
        module.write(self._path, samples, self._like, self._grid)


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
