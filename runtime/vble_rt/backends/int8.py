"""Convolutions in 8-bit integers, where a prior gives their ranges.

Only the convolutions are quantised. The sums between them stay in float32, so rounding errors do
not build up along a residual network, and this needs no special training.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper

from vble_rt.autodiff.graph import Node, Value, apply, placeholder, to_model
from vble_rt.backends.rewriting import rewritten

INT8_MARK = "vble_rt.int8"
"""On a Conv node: the least and greatest value of its input, then of its output, as JSON."""

# With weights no larger, a pair of products fits in 16 bits, and so overflows on no CPU.
_PORTABLE_WEIGHT = 64


def in_int8(outputs: Mapping[str, Value], largest_weight: int = 127) -> dict[str, Value]:
    """The same graph, in standard operators."""
    conv = functools.partial(_conv, largest_weight=largest_weight)
    return rewritten(outputs, {"Conv": conv, "Relu": _relu, "DepthToSpace": _shuffle})


def in_portable_int8(outputs: Mapping[str, Value]) -> dict[str, Value]:
    """As `in_int8`, for a file that may go to any CPU and any runtime."""
    return rewritten(in_int8(outputs, _PORTABLE_WEIGHT), {"QLinearConv": _unfused})


def ranges_of(mark: str) -> list[float]:
    ranges = [float(limit) for limit in json.loads(mark)]
    if len(ranges) != 4 or not all(
        -1e9 < low <= 0 < high < 1e9 for low, high in (ranges[:2], ranges[2:])
    ):
        raise ValueError(f"its int8 ranges cannot be {mark!r}")
    return ranges


@functools.cache
def is_exact_here() -> bool:
    """False on an x86 CPU without VNNI, where pairs of products overflow 16 bits."""
    from vble_rt.backends.onnx_sessions import cpu_session

    ones, taps = np.ones((1, 64, 4, 4), np.float32), 64 * 3 * 3
    inputs = [placeholder("x", ones.shape), _stored(np.ones((64, 64, 3, 3), np.float32))]
    (sums,) = _conv(Node("Conv", [*inputs], {}, {INT8_MARK: json.dumps([0, 1, 0, taps])})) or []
    (found,) = cpu_session(to_model({"y": sums}).SerializeToString(), 1).run(None, {"x": ones})
    return bool(np.allclose(found, taps, rtol=0.01))


def _conv(node: Node, largest_weight: int = 127) -> list[Value] | None:
    if INT8_MARK not in node.marks:
        return None
    ranges = ranges_of(node.marks[INT8_MARK])
    if not (source := _integers_behind(node.input(0))):
        grid = _grid(*ranges[:2])
        source = [apply("QuantizeLinear", node.input(0), *grid), *grid]
    weight = node.input(1).known
    # The fast kernels need signed weights with a zero point of 0, and unsigned activations.
    steps = (np.maximum(np.abs(weight).max((1, 2, 3)), 1e-6) / largest_weight).astype(np.float32)
    whole = np.rint(weight / steps[:, None, None, None]).astype(np.int8)
    weights = [_stored(one) for one in (whole, steps, np.zeros(len(steps), np.int8))]
    biases = [
        _stored(
            np.rint(bias.known / steps / source[1].known).clip(-(2**30), 2**30).astype(np.int32)
        )
        for bias in node.inputs[2:]
        if bias
    ]
    grid = _grid(*ranges[2:])
    result = apply("QLinearConv", *source, *weights, *grid, *biases, **node.attributes)
    return [apply("DequantizeLinear", result, *grid)]


def _unfused(node: Node) -> list[Value]:
    """A float Conv between quantisers, which each runtime fuses in its own way."""
    source, (weight, steps, zeros), grid = (
        [node.input(n) for n in places] for places in (range(3), range(3, 6), range(6, 8))
    )
    operands = [
        apply("DequantizeLinear", *source),
        apply("DequantizeLinear", weight, steps, zeros, axis=0),
        *(
            apply("DequantizeLinear", bias, steps.known * source[1].known, axis=0)
            for bias in node.inputs[8:]
            if bias
        ),
    ]
    return [apply("QuantizeLinear", apply("Conv", *operands, **node.attributes), *grid)]


def _relu(node: Node) -> list[Value] | None:
    """A grid that starts at zero has done its work."""
    source = _integers_behind(node.input(0))
    return [node.input(0)] if source and not source[2].known else None


def _shuffle(node: Node) -> list[Value] | None:
    """Bytes move faster than floats."""
    if not (source := _integers_behind(node.input(0))):
        return None
    moved = apply("DepthToSpace", source[0], **node.attributes)
    return [apply("DequantizeLinear", moved, *source[1:])]


def _integers_behind(value: Value) -> Sequence[Value]:
    """The integers, step and zero point, if `value` has just come from them."""
    node = value.node
    return [node.input(n) for n in range(3)] if node and node.operator == "DequantizeLinear" else ()


def _grid(low: float, high: float) -> list[Value]:
    step = (high - low) / 255
    return [_stored(np.float32(step)), _stored(np.uint8(round(-low / step)))]


def _stored(contents: Any) -> Value:
    array = np.asarray(contents)
    return Value(array.shape, helper.np_dtype_to_tensor_dtype(array.dtype), array=array)
