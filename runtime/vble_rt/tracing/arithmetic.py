"""NumPy's elementwise functions and reductions, for graph values. Truth is 1 and falsehood 0."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from scipy import special

from vble_rt.autodiff.graph import Value, apply, constant, exp, log, reshape, sqrt, square
from vble_rt.autodiff.rules import indicator
from vble_rt.base.arrays import Array
from vble_rt.tracing.indexing import Axes, axes_of

# A real array, or the real and imaginary parts of a complex one.
Parts = tuple[Value, ...]

_BISECTIONS = 20


def _is(value: Value, number: float) -> bool:
    return value.array is not None and bool((value.array == number).all())


def _times(left: Value, right: Value) -> Value:
    return right if _is(left, 1) else left if _is(right, 1) else left * right


def _plus(left: Value, right: Value) -> Value:
    return right if _is(left, 0) else left if _is(right, 0) else left + right


def _power(base: Value, exponent: Value) -> Value:
    if _is(exponent, 2) or _is(exponent, 4):  # Pow is many times slower
        return square(base if _is(exponent, 2) else square(base))
    return sqrt(base) if _is(exponent, 0.5) else apply("Pow", base, exponent)


def where(condition: Value, chosen: Value, other: Value) -> Value:
    return apply("Where", apply("Cast", condition, to=onnx.TensorProto.BOOL), chosen, other)


def reduced(operator: str, value: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    axes = axes_of(value, axis)
    return apply(operator, value, axes, keepdims=int(keepdims)) if axes else value


def percentiles(values: Value, ranks: Any, weights: Value) -> Value:
    """For each rank, the least value with that share of the weight at or below it, by bisection."""
    values, weights = (reshape(one, (1, math.prod(one.shape))) for one in (values, weights))
    needed = reduced("ReduceSum", weights) * (np.array(ranks, np.float32)[:, None] / 100)
    high = reduced("ReduceMax", values, keepdims=True)
    step = high - reduced("ReduceMin", values, keepdims=True)
    for _ in range(_BISECTIONS):
        step = step * 0.5
        below = indicator("GreaterOrEqual", high - step, values) * weights
        is_enough = indicator("GreaterOrEqual", reduced("ReduceSum", below, 1, True), needed)
        high = high - step * is_enough
    return reshape(high, [len(ranks)])


def bincount(bins: Array, weights: Value, minlength: int = 0) -> Value:
    numbers = np.arange(max(minlength, bins.max() + 1), dtype=np.float32)[:, None]
    chosen = indicator("Equal", constant(bins.astype(np.float32)), constant(numbers))
    return reduced("ReduceSum", chosen * weights, 1)


def _operator(name: str) -> Callable[..., Value]:
    return functools.partial(apply, name)


def _comparison(name: str) -> Callable[..., Value]:
    return functools.partial(indicator, name)


REAL: dict[Any, Callable[..., Value]] = {
    np.add: _plus,
    np.subtract: lambda left, right: left if _is(right, 0) else left - right,
    np.multiply: _times,
    np.divide: lambda left, right: left if _is(right, 1) else left / right,
    np.power: _power,
    np.square: square,
    np.hypot: lambda left, right: sqrt(square(left) + square(right)),
    np.log2: lambda value: log(value) / math.log(2),
    np.log1p: lambda value: log(value + 1.0),
    np.exp2: lambda value: exp(value * math.log(2)),
    np.expm1: lambda value: exp(value) - 1.0,
    np.conjugate: lambda value: value,
    np.isfinite: lambda value: indicator("Less", apply("Abs", value), np.finfo("f").max.item()),
    np.not_equal: lambda left, right: 1.0 - indicator("Equal", left, right),
    **dict.fromkeys([np.bitwise_and, np.logical_and], _times),
    **dict.fromkeys([np.invert, np.logical_not], lambda value: 1.0 - value),
    **dict.fromkeys([np.maximum, np.bitwise_or, np.logical_or], _operator("Max")),
    **{
        getattr(np, name.lower()): _operator(name)
        for name in ("Abs", "Ceil", "Exp", "Floor", "Log", "Reciprocal", "Sign", "Sqrt", "Tanh")
    },
    np.minimum: _operator("Min"),
    np.negative: _operator("Neg"),
    np.rint: _operator("Round"),
    special.erf: _operator("Erf"),
    special.expit: _operator("Sigmoid"),
    np.equal: _comparison("Equal"),
    np.greater: _comparison("Greater"),
    np.greater_equal: _comparison("GreaterOrEqual"),
    np.less: _comparison("Less"),
    np.less_equal: lambda left, right: indicator("GreaterOrEqual", right, left),
}


def _complex_product(left: Parts, right: Parts) -> Parts:
    if len(left) == 1 or len(right) == 1:
        return tuple(one * other for one in left for other in right)
    (a, b), (c, d) = left, right
    return a * c - b * d, a * d + b * c


def _complex_quotient(left: Parts, right: Parts) -> Parts:
    if len(right) == 2:
        left = _complex_product(left, (right[0], -right[1]))
        right = (square(right[0]) + square(right[1]),)
    return tuple(part / right[0] for part in left)


def _by_parts(function: Callable[..., Value]) -> Callable[..., Parts]:
    return lambda *operands: tuple(
        map(function, *((*parts, constant(0.0))[:2] for parts in operands))
    )


COMPLEX: dict[Any, Callable[..., Parts]] = {
    **{name: _by_parts(REAL[name]) for name in (np.add, np.subtract, np.negative)},
    np.multiply: _complex_product,
    np.divide: _complex_quotient,
    np.conjugate: lambda parts: (parts[0], -parts[1]),
    np.absolute: lambda parts: (REAL[np.hypot](*parts),),
}
