"""An `xarray.DataArray`'s names and coordinates, carried over to its restoration."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array

_SPATIAL_NAMES = {"x", "y", "lat", "lon", "latitude", "longitude", "row", "col", "column"}
_STALE_ATTRIBUTES = ("_FillValue", "nodata", "missing_value")


@dataclass(frozen=True)
class Labels:
    """xarray is never imported here: whoever has a DataArray has done that."""

    like: Any
    """A DataArray of the input's labels that holds no values."""

    @staticmethod
    def of(y: object) -> Labels | None:
        if not _is_labelled(y):
            return None
        array: Any = y
        return Labels(array.copy(deep=False, data=np.broadcast_to(0, array.shape)))

    def channel_axis(self, given: int) -> int:
        """If the last axis is named as one of the image's own, the one that is not."""
        others = [
            n for n, dim in enumerate(self.like.dims) if str(dim).lower() not in _SPATIAL_NAMES
        ]
        return others[0] if given == -1 and len(others) == 1 else given

    def values(self, y: Any) -> Array:
        """Masked where they are the stated fill value."""
        values = np.asarray(y)
        fill = next((y.attrs[name] for name in _STALE_ATTRIBUTES if name in y.attrs), None)
        return values if fill is None else np.ma.masked_equal(values, fill, copy=False)  # type: ignore[no-untyped-call]

    def aligned(self, other: Any) -> Any:
        """A mask or noise map with its axes in the image's order, if it names them."""
        if not _is_labelled(other):
            return other
        return np.asarray(other.transpose(*self.like.dims, ..., missing_dims="ignore"))

    def attached(self, values: Array, is_decimated: bool) -> Any:
        """`values` on the input's grid or a finer one, perhaps with a first axis of samples."""
        like = self.like
        sizes = dict(zip(like.dims, values.shape[-like.ndim :], strict=True))
        scales = {
            dim: size // like.sizes[dim] for dim, size in sizes.items() if size != like.sizes[dim]
        }
        coordinates = {}
        for name, coordinate in like.coords.items():
            points = coordinate.to_numpy()
            for axis, dim in enumerate(coordinate.dims):
                if dim in scales:
                    points = _refined(points, axis, scales[dim], is_decimated)
            # rioxarray works the transform out again from the coordinates.
            kept = _without(coordinate.attrs, ("GeoTransform",) * bool(scales))
            coordinates[name] = (coordinate.dims, points, kept)
        dims = ("sample",) * (values.ndim - like.ndim) + like.dims
        attributes = _without(like.attrs, _STALE_ATTRIBUTES + ("transform", "res") * bool(scales))
        return type(like)(values, coordinates, dims, like.name, attributes)


def _is_labelled(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("xarray"), "DataArray", ()))


def _without(attributes: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in names}


def _refined(points: Array, axis: int, scale: int, is_decimated: bool) -> Array:
    """The positions of the smaller pixels' centres, continued in a line past both ends."""
    count = points.shape[axis]
    if points.dtype.kind not in "iufmM" or count < 2:
        return points.repeat(scale, axis)
    places = (np.arange(count * scale) - (0 if is_decimated else (scale - 1) / 2)) / scale
    before = np.floor(places).astype(int).clip(0, count - 2)
    points = np.moveaxis(points.astype(float) if points.dtype.kind in "iuf" else points, axis, -1)
    refined = points[..., before] + np.diff(points)[..., before] * (places - before)
    return np.moveaxis(refined, -1, axis)
