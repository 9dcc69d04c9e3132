"""Convolutions in integers against the same in float32."""

import json

import numpy as np
import pytest

from measures import psnr, relative_error
from vble_rt import Restorer
from vble_rt.autodiff.graph import Node, apply, connect, constant, nodes_behind, placeholder
from vble_rt.backends import Backend, int8

needs_int8 = pytest.mark.skipif(not int8.is_exact_here(), reason="int8 overflows on this CPU")


@needs_int8
def test_a_residual_block_stays_in_integers_and_agrees_with_floats(rng):
    def conv(planes, outputs, side, ranges):
        weight = rng.normal(0, 1 / side / 32**0.5, (outputs, 32, side, side))
        inputs = [planes, constant(weight), constant(rng.normal(0, 0.3, outputs))]
        marks = {int8.INT8_MARK: json.dumps(ranges)}
        return connect(Node("Conv", inputs, {"pads": [side // 2] * 4}, marks), 1)[0]

    hidden = apply("Relu", conv(placeholder("x", (1, 32, 9, 7)), 32, 3, [-4, 4, 0, 4]))
    graph = {"y": apply("DepthToSpace", conv(hidden, 64, 1, [0, 4, -4, 4]), blocksize=2)}
    assert [node.operator for node in nodes_behind(int8.in_int8(graph).values())] == [
        *("QuantizeLinear", "QLinearConv", "QLinearConv", "DepthToSpace", "DequantizeLinear")
    ]
    feeds = {"x": rng.normal(size=(1, 32, 9, 7))}
    found, expected = (Backend(int8=on).compile(graph).run(feeds)["y"] for on in (True, False))
    assert 1e-4 < relative_error(found, expected) < 0.03


@needs_int8
@pytest.mark.parametrize("noise", [12, "auto"])
def test_the_bundled_prior_loses_little(photo, rng, noise):
    y = photo + rng.normal(0, 12, photo.shape)
    whole, real = (
        Restorer(device="cpu", precision=p).restore(y, noise=noise) for p in ("auto", "float32")
    )
    assert not np.array_equal(whole.image, real.image)
    assert psnr(photo, whole.image) > psnr(photo, real.image) - 0.1
    assert relative_error(whole.std, real.std) < 0.06


def test_a_cpu_that_would_overflow_gets_float32(monkeypatch):
    monkeypatch.setattr("vble_rt.backends.choice.is_exact_here", lambda: False)
    assert Restorer(device="cpu").precision == "float32"
    with pytest.raises(OSError, match="int8 needs"):
        Restorer(device="cpu", precision="int8")
    with pytest.raises(ValueError, match="precision must be"):
        Restorer(precision="half")


@pytest.mark.parametrize("mark", ["[0, 1]", "[0, 0, 0, 1]", "[1, 2, 0, 1]", "[0, NaN, 0, 1]"])
def test_ranges_that_make_no_grid_are_refused(mark):
    with pytest.raises(ValueError, match="int8 ranges"):
        int8.ranges_of(mark)
