"""Fourier transforms as matrix products, since few runtimes have ONNX's DFT and it is slow.

A length `n = a · b` takes a product of size `a` and then one of size `b` (Cooley and Tukey, 1965),
so the work and the stored matrices grow as `√n`.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from vble_rt.autodiff.graph import Value, apply, constant, pad_axis, reshape
from vble_rt.base.arrays import Array
from vble_rt.tracing.arithmetic import Parts
from vble_rt.tracing.indexing import concatenate, sliced, swapaxes

_LONGEST_IN_ONE_PRODUCT = 128


def fft(parts: Parts, n: int | None = None, axis: int = -1) -> Parts:
    n = n or parts[0].shape[axis]
    return _transform(parts, n, axis, n)


def ifft(parts: Parts, n: int | None = None, axis: int = -1) -> Parts:
    n = n or parts[0].shape[axis]
    return _transform(parts, n, axis, n, inverse=True)


def rfft(parts: Parts, n: int | None = None, axis: int = -1) -> Parts:
    n = n or parts[0].shape[axis]
    return _transform(parts, n, axis, n // 2 + 1)


def irfft(parts: Parts, n: int | None = None, axis: int = -1) -> Parts:
    shape = parts[0].shape
    n = n or 2 * (shape[axis] - 1)
    # Each frequency stands for its mirror image too, unless it is its own.
    frequencies = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))
    counts = np.float32(1) + np.sign(frequencies) * np.sign(n - 2 * frequencies)
    parts = tuple(part * counts.astype(np.float32) for part in parts)
    return _transform(parts, n, axis, n, inverse=True, is_real=True)


def rfft2(parts: Parts, s: Sequence[int] | None = None) -> Parts:
    rows, columns = s or (None, None)
    return fft(rfft(parts, columns), rows, -2)


def irfft2(parts: Parts, s: Sequence[int] | None = None) -> Parts:
    rows, columns = s or (None, None)
    return irfft(ifft(parts, rows, -2), columns)


TRANSFORMS: dict[str, Callable[..., Parts]] = {
    function.__name__: function for function in (fft, ifft, rfft, irfft, rfft2, irfft2)
}


def _transform(
    parts: Parts, n: int, axis: int, wanted: int, inverse: bool = False, is_real: bool = False
) -> Parts:
    """The first `wanted` values of a transform of length `n`; if `is_real`, their real part."""
    shape = parts[0].shape
    axis %= len(shape)
    if axis == len(shape) - 1 and axis:  # a product wants long rows
        turned = tuple(swapaxes(part, -1, -2) for part in parts)
        found = _transform(turned, n, -2, wanted, inverse, is_real)
        return tuple(swapaxes(part, -1, -2) for part in found)

    batch, given, width = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    a = max(factor for factor in range(1, math.isqrt(n) + 1) if n % factor == 0)
    a = a if n > _LONGEST_IN_ONE_PRODUCT else 1
    b, kinds = n // a, 1 if is_real else 2
    # Inputs that are zero and outputs that are not wanted are left out of the products.
    length = min(given, n) if a == 1 else -(-min(given, n) // b) * b
    height = -(-wanted // a)
    planes = [pad_axis(reshape(p, (batch, given, width)), 1, 0, length - given) for p in parts]
    values = concatenate(planes, 1)
    first, second = _matrices(a, b, length, height, len(parts), kinds, inverse)
    if first:
        values = apply("MatMul", first, reshape(values, (batch, -1, b * width)))
        values = reshape(values, (batch, a, 2 * b, width))
    values = apply("MatMul", second, values)
    if first:
        values = swapaxes(values, 1, 2)
    values = reshape(values, (batch, kinds * height * a, width))
    return tuple(
        reshape(
            sliced(values, {1: range(start, start + wanted)}),
            (*shape[:axis], wanted, *shape[axis + 1 :]),
        )
        for start in range(0, kinds * height * a, height * a)
    )


@functools.lru_cache(64)
def _matrices(
    a: int, b: int, length: int, height: int, parts: int, kinds: int, inverse: bool
) -> tuple[Value | None, Value]:
    """For the input `b · i + j` and the output `k + a · m`: the sum over `i`, then over `j`."""
    turn, gain = (2j * np.pi, 1 / (a * b)) if inverse else (-2j * np.pi, 1)
    k, m, j = np.ogrid[:a, :height, : min(b, length)]
    second = gain * np.exp(turn * j * (k + a * m) / (a * b))
    if a == 1:
        return None, constant(_as_real(second[0], kinds, parts))
    first = np.exp(turn * k * np.arange(length // b) / a)
    return constant(_as_real(first, 2, parts).reshape(2 * a, -1)), constant(
        _as_real(second, kinds, 2)
    )


def _as_real(matrix: Array, outputs: int, inputs: int) -> Array:
    """The same map, on vectors that hold the real part and then, if they have two, the other."""
    blocks = [[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]
    return np.block([row[:inputs] for row in blocks[:outputs]])
