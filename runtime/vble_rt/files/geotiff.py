"""GeoTIFF's tags, moved to a finer or coarser grid."""

import math
from typing import Any
from xml.etree import ElementTree

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.files.grid import Grid

NODATA = 42113
_SCALE, _TIEPOINTS, _TRANSFORM, _RPC = 33550, 33922, 34264, 50844
_KEYS, _KEY_DOUBLES, _KEY_TEXTS, _METADATA = 34735, 34736, 34737, 42112
TAGS = {
    **dict.fromkeys((_SCALE, _TIEPOINTS, _TRANSFORM, _RPC, _KEY_DOUBLES), "d"),
    **dict.fromkeys((_KEY_TEXTS, _METADATA, NODATA), "s"),
    _KEYS: "H",
}
"""Each tag's type, as `struct` spells it."""

_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2


def nodata(geo: dict[int, Any], kind: np.dtype[Any]) -> float | None:
    """The value as samples of this type hold it; None if they cannot."""
    if not geo.get(NODATA):
        return None
    value = float(geo[NODATA].replace(",", "."))
    if kind.kind == "f":
        largest = float(np.finfo(kind).max)
        if math.isclose(abs(value), largest, rel_tol=1e-7):  # often written with too few digits
            return math.copysign(largest, value)
        return None if largest < abs(value) < math.inf else float(kind.type(value))
    limits = np.iinfo(kind)
    return int(value) if value.is_integer() and limits.min <= value <= limits.max else None


def tags(geo: dict[int, Any], grid: Grid, is_std: bool) -> list[tuple[int, str, int, Any, bool]]:
    """In the form of tifffile's `extratags`."""
    numbers = {tag: np.array(geo[tag], TAGS[tag]).ravel() for tag in geo if TAGS[tag] != "s"}
    texts = {tag: geo[tag] for tag in geo if TAGS[tag] == "s"}
    if grid.zoom != 1:
        _move(numbers, grid)
    if _METADATA in texts:
        texts[_METADATA] = _fresh_metadata(texts[_METADATA], is_std)
    if is_std:
        texts.pop(NODATA, None)
    return [
        *((tag, TAGS[tag], values.size, values.tolist(), True) for tag, values in numbers.items()),
        *((tag, "s", 0, _bytes(text), True) for tag, text in texts.items()),
    ]


def _move(numbers: dict[int, Array], grid: Grid) -> None:
    zoom = grid.zoom
    keys = numbers.get(_KEYS, np.zeros(0))
    entries = keys[4 : len(keys) // 4 * 4].reshape(-1, 4).tolist()
    # Raster coordinates count from the first pixel's corner, or for points from its centre.
    origin = 0.5 if [_RASTER_TYPE, 0, 1, _PIXEL_IS_POINT] in entries else 0
    shift = grid.to_input(origin) - origin  # old coordinate = new / zoom + shift
    if _TIEPOINTS in numbers:
        points = numbers[_TIEPOINTS].reshape(-1, 6)
        if len(points) == 1 and _SCALE in numbers:
            # Many readers assume that a lone tiepoint is at (0, 0), so it stays on its pixel.
            moved = points[0, :2] / zoom + shift - points[0, :2]
            points[0, 3:5] += moved * numbers[_SCALE][:2] * (1, -1)
        else:
            points[:, :2] = (points[:, :2] - shift) * zoom
    if _SCALE in numbers:
        numbers[_SCALE][:2] /= zoom
    if _TRANSFORM in numbers:
        matrix = numbers[_TRANSFORM].reshape(4, 4)
        matrix[:, 3] += shift * (matrix[:, 0] + matrix[:, 1])
        matrix[:, :2] /= zoom
    if _RPC in numbers:  # the offsets and scales of line and sample, which count from centres
        numbers[_RPC][2:4] = grid.to_output(numbers[_RPC][2:4] + 0.5) - 0.5
        numbers[_RPC][7:9] *= zoom


def _fresh_metadata(xml: str | bytes, is_std: bool) -> str:
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError:  # GDAL ignores it too
        return "<GDALMetadata/>"
    for item in list(root):
        name = item.get("name", "")
        # A band's scale applies to its standard deviation, but its offset does not.
        describes_values = name in ("OFFSET", "NODATA_VALUES", "COLORINTERP")
        if name.startswith("STATISTICS_") or (is_std and describes_values):
            root.remove(item)
    return ElementTree.tostring(root, "unicode")


def _bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text
