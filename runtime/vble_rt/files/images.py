"""Choosing the reader or writer for an image file."""

from pathlib import Path

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.files import npy, photos, tiff_reader, tiff_writer
from vble_rt.files.guards import reading
from vble_rt.files.picture import Picture

TIFF_SUFFIXES = (".tif", ".tiff")
ARRAY_SUFFIXES = (".npy", *TIFF_SUFFIXES)  # these hold any type, channel count and page count
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", *ARRAY_SUFFIXES)

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LONGEST_SIDES = {".webp": 16383, ".jpg": 65500, ".jpeg": 65500}


def images_in(folder: Path) -> list[Path]:
    found = sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
    )
    if not found:
        raise ValueError(f"{folder}: no images in this folder")
    return found


def read_picture(path: Path, channel_axis: int | None = None) -> Picture:
    with reading(path):
        if path.suffix.lower() == ".npy":
            return npy.read(path, channel_axis)
        with path.open("rb") as file:
            is_tiff = file.read(4) in _TIFF_SIGNATURES
        return tiff_reader.read(path) if is_tiff else photos.read(path)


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


def write_picture(path: Path, pages: Array, like: Picture, zoom: float = 1) -> None:
    """Write `pages` in `like`'s sample type; `.npy` gets them as they are, without alpha.

    `zoom` is output pixels per input pixel. The two grids share their top left corner.
    """
    suffix = path.suffix.lower()
    if suffix == ".npy":
        npy.write(path, like.as_saved(pages))
    elif suffix in TIFF_SUFFIXES:
        tiff_writer.write(path, pages, like, zoom)
    else:
        photos.write(path, pages, like, zoom)


def read_clean_picture(path: Path, channel_axis: int | None = None) -> Picture:
    """A file that is to serve as the truth, and so must be complete."""
    picture = read_picture(path, channel_axis)
    for page in map(picture.page, range(len(picture.pages))):
        if np.any(getattr(page, "mask", False)) or not np.isfinite(page).all():
            raise ValueError(f"{path}: a clean image must not have missing values")
    return picture
