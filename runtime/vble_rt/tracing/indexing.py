"""NumPy's ways of picking and arranging values, for graph values."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vble_rt.autodiff.graph import Value, apply, constant, pad, pad_axis, reshape
from vble_rt.base.arrays import Array

Axes = int | Sequence[int] | None

_MOST_SLICES = 8  # beyond which one Gather is quicker


def axes_of(value: Value, axes: Axes) -> list[int]:
    rank = len(value.shape)
    return list(range(rank)) if axes is None else [int(axis) % rank for axis in np.ravel(axes)]


def stand_in(shape: Sequence[int]) -> Array:
    """An array that takes no memory, on which NumPy works out shapes."""
    return np.broadcast_to(np.float32(0), shape)


def stored(array: Any) -> Value:
    """A constant that holds only one value along each axis over which `array` does not change."""
    array = np.asarray(array, np.float32)
    for axis in range(array.ndim):
        first, second = (array[(slice(None),) * axis + (slice(n, n + 1),)] for n in (0, 1))
        if second.size and (first == second).all() and (array == first).all():
            array = first
    return constant(np.array(array))  # a copy, as the caller may go on to change its own


def broadcast_to(value: Value, shape: Sequence[int]) -> Value:
    if value.shape == tuple(shape):
        return value
    if math.prod(value.shape) == math.prod(shape):
        return reshape(value, shape)
    return apply("Expand", value, np.array(shape, np.int64))


def transpose(value: Value, axes: Sequence[int] | None = None) -> Value:
    order = axes_of(value, axes) if axes is not None else axes_of(value, None)[::-1]
    return value if order == sorted(order) else apply("Transpose", value, perm=order)


def swapaxes(value: Value, first: int, second: int) -> Value:
    order = axes_of(value, None)
    order[first], order[second] = order[second], order[first]
    return transpose(value, order)


def moveaxis(value: Value, source: int, destination: int) -> Value:
    order = axes_of(value, None)
    order.insert(destination % len(value.shape), order.pop(source))
    return transpose(value, order)


def concatenate(values: Sequence[Value], axis: int = 0) -> Value:
    values = [value for value in values if value.shape[axis]]
    return apply("Concat", *values, axis=axis) if len(values) > 1 else values[0]


def sliced(value: Value, places: dict[int, range]) -> Value:
    """The values at `places` along some axes."""
    cuts = [
        # ONNX counts a negative end from the back, so "before the first" has to be far below.
        (run.start, run.stop if run.stop >= 0 else -value.shape[axis] - 1, axis, run.step)
        for axis, run in places.items()
        if run != range(value.shape[axis])
    ]
    return apply("Slice", value, *np.transpose(cuts)) if cuts else value


def take(value: Value, indices: Any, axis: int | None = None) -> Value:
    if axis is None:
        value, axis = reshape(value, [math.prod(value.shape)]), 0
    places = np.arange(value.shape[axis])[np.asarray(indices)]
    runs = list(itertools.islice(_runs(places), _MOST_SLICES + 1)) if places.ndim == 1 else []
    if 0 < len(runs) <= _MOST_SLICES:
        return concatenate([sliced(value, {axis: run}) for run in runs], axis)
    return apply("Gather", value, places, axis=axis)


def _runs(places: Array) -> Any:
    """`places` as ranges that rise or fall by one."""
    while len(places):
        step = -1 if len(places) > 1 and places[1] < places[0] else 1
        breaks = np.flatnonzero(np.diff(places) != step)
        length = breaks[0] + 1 if breaks.size else len(places)
        yield range(places[0], places[length - 1] + step, step)
        places = places[length:]


def flip(value: Value, axis: Axes = None) -> Value:
    return sliced(value, {one: range(value.shape[one])[::-1] for one in axes_of(value, axis)})


def roll(value: Value, shift: int | Sequence[int], axis: int | Sequence[int]) -> Value:
    for amount, one in np.broadcast(shift, axis):
        value = take(value, np.roll(np.arange(value.shape[one]), amount), int(one))
    return value


def repeat(value: Value, repeats: int, axis: int) -> Value:
    before, side, after = _around(value, axis)
    copies = broadcast_to(
        reshape(value, [*before, side, 1, *after]), [*before, side, repeats, *after]
    )
    return reshape(copies, [*before, side * repeats, *after]) if repeats > 1 else value


def tile(value: Value, reps: int | Sequence[int]) -> Value:
    for axis, count in enumerate(np.ravel(reps)[::-1], 1):
        value = concatenate([value] * count, -axis)
    return value


def padded(value: Value, pad_width: Any, mode: Any = "constant") -> Value:
    widths = np.broadcast_to(pad_width, (len(value.shape), 2))
    if mode == "constant":
        return pad(value, *widths.T.tolist())
    if mode == "edge":
        return apply("Pad", value, widths.T.ravel(), mode="edge") if widths.any() else value
    for axis, width in enumerate(widths):
        value = take(value, np.pad(np.arange(value.shape[axis]), width, mode), axis)
    return value


def get(value: Value, key: Any) -> Value:
    """`value[key]`, for slices, numbers and at most one array of indices, or for a mask."""
    if isinstance(key, np.ndarray) and key.dtype == bool and key.shape == value.shape:
        return take(value, np.flatnonzero(key))
    shape, keys = stand_in(value.shape)[key].shape, _by_axis(value, key)
    value = sliced(value, {axis: one for axis, one in keys.items() if isinstance(one, range)})
    for axis, one in keys.items():
        if not isinstance(one, range):
            value = take(value, one, axis)
    return reshape(value, shape)


def put(value: Value, key: Any, new: Value) -> Value:
    """`value` after `value[key] = new`."""
    keys = _by_axis(value, key)
    new = broadcast_to(new, stand_in(value.shape)[key].shape)
    return _put(value, list(keys.items()), reshape(new, [len(one) for one in keys.values()]))


def _put(value: Value, keys: list[tuple[int, range | Array]], new: Value) -> Value:
    if not keys:
        return new
    (axis, places), (before, side, after) = keys[0], _around(value, keys[0][0])
    if not isinstance(places, range):
        if len(value.shape) > 1:
            raise TypeError("only a flat array can be traced through an assignment by indices")
        return apply("ScatterElements", value, places, new)
    if not places:
        return value
    new = _put(sliced(value, {axis: places}), keys[1:], new)
    if places.step < 0:
        new, places = flip(new, axis), places[::-1]
    if places.step == 1:
        ends = (sliced(value, {axis: run}) for run in (range(places[0]), range(places.stop, side)))
        return concatenate([next(ends), new, next(ends)], axis)
    length = len(places) * places.step
    spaced = pad_axis(reshape(new, [*before, len(places), 1, *after]), axis + 1, 0, places.step - 1)
    spaced = reshape(spaced, [*before, length, *after])
    kept = np.float32(~np.isin(range(side), places)).reshape(-1, *[1] * len(after))
    return value * kept + pad_axis(spaced, axis, places[0], side - places[0] - length)


def _by_axis(value: Value, key: Any) -> dict[int, range | Array]:
    keys = [one for one in (key if isinstance(key, tuple) else (key,)) if one is not None]
    gap = next((index for index, one in enumerate(keys) if one is ...), len(keys))
    keys[gap : gap + 1] = [slice(None)] * (len(value.shape) - len(keys) + (gap < len(keys)))
    found: dict[int, range | Array] = {}
    for axis, (side, one) in enumerate(zip(value.shape, keys, strict=True)):
        if isinstance(one, slice):
            found[axis] = range(side)[one]
        elif np.ndim(one):
            found[axis] = np.arange(side)[one]
        else:
            found[axis] = range(side)[one:][:1]
    if any(np.ndim(one) for one in keys) and sum(not isinstance(one, slice) for one in keys) > 1:
        raise TypeError("an array of indices can be traced only among slices")
    return found


def _around(value: Value, axis: int) -> tuple[tuple[int, ...], int, tuple[int, ...]]:
    axis %= len(value.shape)
    return value.shape[:axis], value.shape[axis], value.shape[axis + 1 :]
