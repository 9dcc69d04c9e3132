"""Turning restored values into a file's samples, a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.files.picture import Picture, float_type

_CHUNK_VALUES = 2**18


def to_samples(pages: Array, like: Picture, zoom: float, planar: bool = False) -> Array:
    """`pages` in `like`'s type, with its alpha as a last channel. `planar` orders the memory."""
    kind = like.pages.dtype.newbyteorder("=")
    if kind.kind not in "iu":
        kind = float_type(kind)
        if pages.dtype == kind and like.alpha is None and like.nodata is None:
            return pages
    count, height, width, bands = pages.shape
    channels = bands + (like.alpha is not None)
    if planar:
        samples = np.moveaxis(np.empty((count, channels, height, width), kind), 1, -1)
    else:
        samples = np.empty((count, height, width, channels), kind)
    source_rows = _nearest(height, like.pages.shape[1], zoom)
    source_columns = _nearest(width, like.pages.shape[2], zoom)
    step = max(1, _CHUNK_VALUES // (width * bands))
    for index in range(count):
        for top in range(0, height, step):
            rows = slice(top, top + step)
            values = _convert(pages[index, rows], kind, like.nodata)
            if like.alpha is not None:
                alpha = like.alpha[index, source_rows[rows]][:, source_columns]
                samples[index, rows, :, bands:] = alpha
                if like.premultiplied and kind.kind != "f":
                    values = np.minimum(values, alpha)  # more would glow where it is transparent
            samples[index, rows, :, :bands] = values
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


def _nearest(new: int, old: int, zoom: float) -> Array:
    return np.asarray(np.minimum((np.arange(new) + 0.5) / zoom, old - 1), np.intp)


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
