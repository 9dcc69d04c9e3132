"""Turning restored values into a file's samples, a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from vble_rt.base.arrays import Array
from vble_rt.files.grid import Grid
from vble_rt.files.picture import Picture, float_type

_CHUNK_VALUES = 2**18


def to_samples(page: Array, like: Picture, index: int, grid: Grid) -> Array:
    """H×W×C values in `like`'s type, with the alpha of its page `index` as a last channel."""
    kind = like.pages.dtype.newbyteorder("=")
    if kind.kind not in "iu":
        kind = float_type(kind)
        if page.dtype == kind and like.alpha is None and like.nodata is None:
            return page
    height, width, bands = page.shape
    channels = bands + (like.alpha is not None)
    if like.tiff and like.tiff.planar:
        samples = np.moveaxis(np.empty((channels, height, width), kind), 0, -1)
    else:
        samples = np.empty((height, width, channels), kind)
    if like.alpha is not None:
        samples[..., bands] = _resized(like.alpha[index][..., 0], height, width, grid)
    step = max(1, _CHUNK_VALUES // (width * bands))
    for top in range(0, height, step):
        rows = slice(top, top + step)
        values = _convert(page[rows], kind, like.nodata)
        if like.premultiplied:  # more colour than alpha would glow where it is transparent
            alpha = samples[rows, :, bands:]
            values = values * (alpha > 0) if kind.kind == "f" else np.minimum(values, alpha)
        samples[rows, :, :bands] = values
    return samples


def byte_chunks(array: Array) -> Iterator[bytes]:
    """The bytes of `array` in C order, without a contiguous copy of it."""
    if array.size <= _CHUNK_VALUES:
        yield array.tobytes()
    elif step := _CHUNK_VALUES // array[0].size:
        for start in range(0, len(array), step):
            yield np.ascontiguousarray(array[start : start + step]).tobytes()
    else:
        for part in array:
            yield from byte_chunks(part)


def _resized(alpha: Array, height: int, width: int, grid: Grid) -> Array:
    """Enlarged bicubically, or reduced by picking the nearest pixels."""
    if grid.zoom <= 1:
        rows, columns = (grid.to_input(np.arange(n) + 0.5).astype(int) for n in (height, width))
        return alpha.take(rows, 0).take(columns, 1)
    # Padded, because a decimated grid reaches past the input's last pixel.
    padded = Image.fromarray(np.pad(alpha.astype(np.float32), 1, "edge"))
    left, top, right, bottom = (grid.to_input(float(edge)) + 1 for edge in (0, 0, width, height))
    enlarged = padded.resize((width, height), Image.Resampling.BICUBIC, (left, top, right, bottom))
    return _convert(np.asarray(enlarged).clip(alpha.min(), alpha.max()), alpha.dtype, None)


def _convert(values: Array, kind: np.dtype[Any], nodata: float | None) -> Array:
    missing = np.isnan(values)
    if kind.kind == "f":
        samples = values.astype(kind)
        if nodata is not None:
            hole = kind.type(nodata)
            samples[samples == hole] = np.nextafter(hole, kind.type(0 if nodata else 1))
            samples[missing] = hole
        return samples
    limits = np.iinfo(kind)
    # The largest 64-bit integers round up as floats, and would wrap around.
    highest = limits.max if kind.itemsize < 8 else np.nextafter(float(limits.max), 0)
    rounded = np.rint(values, dtype=np.result_type(kind, values.dtype, np.float32))
    rounded[missing] = 0
    samples = rounded.clip(limits.min, highest, out=rounded).astype(kind)
    if nodata is not None:
        above = nodata + 1 if nodata < limits.max else nodata - 1
        below = nodata - 1 if nodata > limits.min else nodata + 1
        taken = samples == nodata
        samples[taken] = np.where(values[taken] < nodata, below, above)
        samples[missing] = nodata
    return samples
