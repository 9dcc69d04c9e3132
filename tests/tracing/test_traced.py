"""Traced NumPy code, run as a graph, against the same code run by NumPy."""

import numpy as np
import pytest
from scipy import fft

from vble_rt.autodiff.graph import nodes_behind, placeholder
from vble_rt.backends import Backend
from vble_rt.base.arrays import percentiles, smooth
from vble_rt.tracing.merging import merge_repeats
from vble_rt.tracing.traced import Traced, tracing_transforms, value_of


def check(function, array):
    with tracing_transforms():
        traced = function(Traced(placeholder("x", array.shape)))
    merge_repeats(traced.parts)
    parts = dict(zip("ri", traced.parts, strict=False))
    found = Backend(threads=1).compile(parts).run({"x": array})
    expected = function(array.copy())
    assert traced.shape == np.shape(expected)
    close = 2e-5 * np.abs(expected).max()
    np.testing.assert_allclose(found["r"] + 1j * found.get("i", 0), expected, atol=close)


def written_through_windows(x):
    fine = np.zeros_like(x, shape=(3, 17, 25))
    earlier = fine[1]
    places = fine[:, 1::2, 2::3]
    places[:, :6, :7] = x
    for plane, gain in zip(fine, (1, 2, 3), strict=True):
        plane *= gain
    fine[..., ::-1][0, 4] = np.arange(25)
    return fine + earlier


def scattered(x):
    flat = np.zeros_like(x, shape=200)
    flat[np.arange(126)[::-1] * 7 % 200] = x.ravel()
    return flat


def summed_in_place(x):
    total, kept = np.ones(x.shape, np.float32), x.copy()
    total += x
    x -= 3
    return total * x + kept


FUNCTIONS = [
    written_through_windows,
    scattered,
    summed_in_place,
    lambda x: (2 - x) ** 2 / (1 + np.abs(x) ** 0.7) + 2**x - x**4 * np.ones((2, 1, 1, 1)),
    lambda x: np.where((x > 0) & ~(x >= 1) | (x <= -1), np.log2(np.hypot(x, 2)), x.clip(max=-0.5)),
    lambda x: x.mean((1, 2), keepdims=True) + x.sum(0) * x.max() - np.min(x, -1)[..., None],
    lambda x: x[1, None, ::-2, 1:-1] + x[-1, :3, 5:0:-1] + x[..., [3, 4, 4, 0, 1]][0, 0],
    lambda x: x.take(np.arange(40) * 3) + x.T.reshape(-1, 2)[:40, 1],
    lambda x: np.roll(np.flip(x, (0, 2)), (2, -3), (1, 2)).swapaxes(0, 1).repeat(2, -1),
    lambda x: np.stack([np.tile(x, (2, 1)), np.concatenate([x, np.eye(6, 7)[None] + 0 * x], 1)], 1),
    lambda x: np.moveaxis(np.eye(4, 6, dtype="f") @ x, 0, -1),
    lambda x: x[np.arange(126).reshape(3, 6, 7) % 5 > 1],
    lambda x: percentiles(x.ravel()[:101], [10, 50, 90]),
    lambda x: percentiles(x[0], [50], x[1] > percentiles(x[1].ravel()[1:], [50]) + 1e-3),
    lambda x: np.bincount(np.arange(126) % 4, x.ravel(), 6),
    lambda x: smooth(x, 2) + smooth(x, 8, "reflect"),
    *(
        lambda x, mode=mode: np.pad(x, [(0, 0), (2, 9), (3, 0)], mode)
        for mode in ("constant", "edge", "wrap", "symmetric")
    ),
    lambda x: ((x * 1j + 2) * np.exp(1j * np.arange(7)) / (x - 2j)).conj() - np.abs(x + 1j),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_trace_computes_what_numpy_does(function, rng):
    check(function, rng.standard_normal((3, 6, 7), np.float32))


@pytest.mark.parametrize("size", [(1, 2), (9, 12), (150, 135), (131, 144)])
def test_transforms_are_scipy_s(size, rng):
    planes = rng.standard_normal((2, *size), np.float32)
    gains = fft.fft2(rng.normal(size=size))[:, : size[1] // 2 + 1] * (1 + 0.3j)
    check(fft.rfft2, planes)
    check(lambda x: fft.irfft2(fft.rfft2(x) * gains, size), planes)
    check(lambda x: fft.ifft(fft.fft(x[0], 2 * size[0], 0), axis=1, overwrite_x=True), planes)


@pytest.mark.parametrize("function", [bool, float, np.asarray, np.median, np.sin])
def test_what_cannot_be_traced_fails_rather_than_guesses(function):
    with pytest.raises(TypeError):
        function(Traced(placeholder("x")))


def test_equal_constants_and_values_are_merged():
    x = Traced(placeholder("x", [3]))
    total = value_of(np.exp(x * np.arange(3)) + np.exp(x * np.arange(3)) + x * np.arange(1, 4))
    merge_repeats([total])
    assert [node.operator for node in nodes_behind([total])] == ["Mul", "Exp", "Add", "Mul", "Add"]
