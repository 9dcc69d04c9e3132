"""An array whose values are not known yet. NumPy's functions on it build a graph.

Code can be traced if it neither branches on such values nor makes plain numbers or arrays of them.
Everything is float32, or a pair of float32 for a complex array.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import fft

from vble_rt.autodiff.graph import Value, apply, constant, reshape
from vble_rt.tracing import arithmetic, indexing
from vble_rt.tracing.arithmetic import Parts
from vble_rt.tracing.fourier import TRANSFORMS
from vble_rt.tracing.indexing import broadcast_to, stand_in, stored


class Traced(NDArrayOperatorsMixin):
    def __init__(self, *parts: Value, window_of: tuple[Traced, Any] | None = None) -> None:
        """As in NumPy, a slice is a window of its array: each sees what is written to the other."""
        self._parts, self._window_of = parts, window_of
        self._cut_from = window_of[0].parts if window_of else None

    @property
    def parts(self) -> Parts:
        if self._window_of and (whole := self._window_of[0].parts) is not self._cut_from:
            self._parts = tuple(indexing.get(part, self._window_of[1]) for part in whole)
            self._cut_from = whole
        return self._parts

    @property
    def shape(self) -> tuple[int, ...]:
        return self._parts[0].shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if len(self._parts) == 1 else np.complex64)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Traced:
        is_window = not any(np.ndim(one) for one in (key if isinstance(key, tuple) else (key,)))
        parts = (indexing.get(part, key) for part in self.parts)
        return Traced(*parts, window_of=(self, key) if is_window else None)

    def __setitem__(self, key: Any, new: Any) -> None:
        pairs = zip(self.parts, (*_compact(new), constant(0.0)), strict=False)
        self._parts = tuple(indexing.put(part, key, value) for part, value in pairs)
        if self._window_of:
            whole, place = self._window_of
            whole[place] = Traced(*self._parts)
            self._cut_from = whole.parts

    def __getattr__(self, name: str) -> Any:
        """An array's methods and properties are NumPy's functions of the same names."""
        if name in ("ndim", "size", "real", "imag", "T"):
            return getattr(np, name.replace("T", "transpose"))(self)
        if name.startswith("_") or not hasattr(np.ndarray, name) or not hasattr(np, name):
            raise AttributeError(f"{name} cannot be traced")
        return functools.partial(getattr(np, name), self)

    def astype(self, *_: Any, **__: Any) -> Traced:
        return Traced(*self.parts)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return _clip(self, min, max)

    def percentiles(self, ranks: Sequence[float], where: Any) -> Traced:
        weights = value_of(np.broadcast_to(1.0 if where is None else where, self.shape))
        return Traced(arithmetic.percentiles(value_of(self), ranks, weights))

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, np.ravel(shape).tolist())

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, np.ravel(axes).tolist() or None)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("the values of a traced array are not known yet")

    __bool__ = __float__ = __array__

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        target, _ = options.pop("out", [None])[0], options.pop("dtype", None)
        if ufunc is np.matmul:
            return Traced(apply("MatMul", *map(value_of, operands)))
        parts = [_compact(operand) for operand in operands]
        is_complex = any(len(one) == 2 for one in parts)
        rule = (arithmetic.COMPLEX if is_complex else arithmetic.REAL).get(ufunc)
        if method != "__call__" or options or not rule:
            return NotImplemented
        found: Any = rule(*parts) if is_complex else [rule(*(one[0] for one in parts))]
        result = _broadcast(found, operands)
        if not isinstance(target, Traced):  # `plain += traced` binds the name to the result
            return result
        target[...] = result
        return target

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        rule = _FUNCTIONS.get(function)
        return rule(*arguments, **options) if rule else NotImplemented


def value_of(array: Any) -> Value:
    """The graph value of a real array, traced or plain."""
    (value,) = _whole(array)
    return value


def tracing_transforms() -> contextlib.AbstractContextManager[None]:
    """Within this, in this thread, `scipy.fft` takes traced arrays too."""
    context: contextlib.AbstractContextManager[None] = fft.set_backend(_TransformBackend)
    return context


class _TransformBackend:
    __ua_domain__ = "numpy.scipy.fft"

    @staticmethod
    def __ua_function__(function: Any, arguments: Any, options: dict[str, Any]) -> Any:
        if not isinstance(arguments[0], Traced):
            return NotImplemented
        options = {name: one for name, one in options.items() if name != "overwrite_x"}
        return Traced(*TRANSFORMS[function.__name__](arguments[0].parts, *arguments[1:], **options))


def _compact(array: Any) -> Parts:
    """Parts that broadcast to `array`."""
    if isinstance(array, Traced):
        return array.parts
    is_complex = np.iscomplexobj(array)
    return (stored(np.real(array)), stored(np.imag(array))) if is_complex else (stored(array),)


def _whole(array: Any) -> Parts:
    return tuple(broadcast_to(part, np.shape(array)) for part in _compact(array))


def _broadcast(parts: Sequence[Value], operands: Sequence[Any]) -> Traced:
    shape = np.broadcast_shapes(*map(np.shape, operands))
    return Traced(*(broadcast_to(part, shape) for part in parts))


def _on_each_part(function: Callable[..., Value]) -> Callable[..., Traced]:
    return lambda array, *arguments, **options: Traced(
        *(function(part, *arguments, **options) for part in array.parts)
    )


def _reshaping(function: Callable[..., Any]) -> Callable[..., Traced]:
    return _on_each_part(
        lambda value, *arguments, **options: reshape(
            value, function(stand_in(value.shape), *arguments, **options).shape
        )
    )


def _concatenate(arrays: Sequence[Any], axis: int = 0, dtype: Any = None) -> Traced:
    parts = zip(*map(_whole, arrays), strict=True)
    return Traced(*(indexing.concatenate(values, axis) for values in parts))


def _stack(arrays: Sequence[Any], axis: int = 0, dtype: Any = None) -> Traced:
    return _concatenate([np.expand_dims(array, axis) for array in arrays], axis)


def _where(*operands: Any) -> Traced:
    return _broadcast([arithmetic.where(*(_compact(one)[0] for one in operands))], operands)


def _clip(array: Any, min: Any = None, max: Any = None) -> Any:
    array = array if min is None else np.maximum(array, min)
    return array if max is None else np.minimum(array, max)


def _filled(number: float, array: Traced, dtype: Any = None, shape: Any = None) -> Traced:
    shape = array.shape if shape is None else np.ravel(shape).tolist()
    return Traced(broadcast_to(constant(number), shape))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.shape: lambda array: array.shape,
    np.ndim: lambda array: len(array.shape),
    np.size: lambda array: math.prod(array.shape),
    np.real: lambda array: Traced(array.parts[0]),
    np.imag: lambda array: Traced(array.parts[1]),
    np.copy: Traced.astype,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.where: _where,
    np.clip: _clip,
    np.full_like: lambda array, number: _filled(float(number), array),
    np.zeros_like: functools.partial(_filled, 0.0),
    np.ones_like: functools.partial(_filled, 1.0),
    np.bincount: lambda bins, weights, *length: Traced(
        arithmetic.bincount(bins, value_of(weights), *length)
    ),
    np.pad: _on_each_part(indexing.padded),
    **{one: _reshaping(one) for one in (np.expand_dims, np.ravel, np.reshape, np.squeeze)},
    **{
        getattr(np, name): _on_each_part(getattr(indexing, name))
        for name in (
            *("broadcast_to", "flip", "moveaxis", "repeat", "roll", "swapaxes", "take", "tile"),
            "transpose",
        )
    },
    **{
        getattr(np, alias): _on_each_part(functools.partial(arithmetic.reduced, f"Reduce{name}"))
        for name, aliases in {
            "Sum": "sum",
            "Mean": "mean",
            "Max": "max amax any",
            "Min": "min amin all",
        }.items()
        for alias in aliases.split()
    },
}
