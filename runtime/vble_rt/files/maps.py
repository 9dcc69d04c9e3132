"""Kernels and noise maps, from arrays, text or images."""

from pathlib import Path

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.files.guards import reading
from vble_rt.files.images import read_picture, write_picture
from vble_rt.files.npy import read_array
from vble_rt.files.picture import Picture
from vble_rt.files.tables import TEXT_SUFFIXES, read_table

_LOSSY_TINT = 0.04  # of the peak: what compression may add to one channel of a grey image


def read_kernel(path: Path) -> Array:
    """H×W, or C×H×W if an image's channels or pages differ. An array keeps its own shape."""
    if (numbers := read_numbers(path)) is not None:
        return numbers
    return _distinct_bands(path).astype(float)


def write_kernel(path: Path, kernels: Array) -> None:
    """C×H×W `kernels` as pages. A PNG has 16 bits, with the peak white."""
    pages = kernels[..., None].astype(np.float32)
    kind = np.uint16 if path.suffix.lower() == ".png" else np.float32
    like = Picture(np.zeros(pages.shape, kind), channel_axis=None)
    write_picture(path, pages * (65535 / pages.max() if kind is np.uint16 else 1), like)


def read_levels(path: Path) -> Array:
    """A noise map's values as stored: H×W, or H×W×C if its channels or pages differ."""
    if (numbers := read_numbers(path)) is None:
        bands = _distinct_bands(path)
        return bands if bands.ndim == 2 else np.moveaxis(bands, 0, -1)
    if numbers.ndim not in (2, 3):
        raise ValueError(f"{path}: a noise map has 2 or 3 axes, not shape {numbers.shape}")
    return numbers


def read_numbers(path: Path) -> Array | None:
    """None if the file is an image."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", *TEXT_SUFFIXES):
        return None
    with reading(path):
        return read_array(path) if suffix == ".npy" else read_table(path)


def _distinct_bands(path: Path) -> Array:
    picture = read_picture(path)
    pages = np.asarray(picture.pages)
    tolerance = _LOSSY_TINT * pages.max() if picture.is_lossy else 0
    if tolerance and np.ptp(pages, axis=-1).max() <= tolerance:
        pages = pages.mean(-1, keepdims=True)
    if (pages == pages[..., :1]).all():
        pages = pages[..., :1]
    if (pages == pages[:1]).all():
        pages = pages[:1]
    if len(pages) > 1 and pages.shape[-1] > 1:
        raise ValueError(f"{path}: both its pages and its channels differ; keep one or the other")
    bands = np.moveaxis(pages, -1, 0).reshape(-1, *pages.shape[1:3])
    return bands if len(bands) > 1 else bands[0]
