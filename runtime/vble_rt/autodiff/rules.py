"""One gradient rule per ONNX operator.

A rule takes a node, the gradient of its output and the index of an input, and returns that
input's gradient.
"""

import math
from collections.abc import Callable

import numpy as np
import onnx

from vble_rt.autodiff.convolution import conv_gradient, conv_transpose_gradient
from vble_rt.autodiff.graph import (
    Node,
    Value,
    apply,
    connect,
    constant,
    exp,
    pad,
    pad_axis,
    reshape,
    square,
)

Rule = Callable[[Node, Value, int], Value]

# On a Max node, this metadata key asks for the gradient of CompressAI's LowerBound.
LOWER_BOUND_MARK = "vble_rt.lower_bound"

# Operators that every backend runs, and that may stand where no gradient passes.
FORWARD_ONLY = (
    *("AveragePool", "Cast", "Equal", "Expand", "Greater", "GreaterOrEqual", "Less", "MaxPool"),
    "Sign",
)


def lower_bound(value: Value, bound: float) -> Value:
    """Max, through which a gradient passes if it leads back above the bound."""
    return connect(Node("Max", [value, constant(bound)], {}, {LOWER_BOUND_MARK: ""}), 1)[0]


def _unary(slope: Callable[[Value, Value], Value]) -> Rule:
    """A rule from the derivative, given as a function of the input and the output."""
    return lambda node, gradient, _: gradient * slope(node.input(0), node.outputs[0])


def indicator(comparison: str, left: Value, right: Value | float) -> Value:
    return apply("Cast", apply(comparison, left, right), to=onnx.TensorProto.FLOAT)


def _step(value: Value) -> Value:
    # One where `value` is positive. Unlike a comparison, this stays in the CPU's blocked layout.
    # OpenVINO would read a beta of zero as the default, 0.5.
    return apply("HardSigmoid", value, alpha=1e30, beta=-1.0)


def _multiply(node: Node, gradient: Value, index: int) -> Value:
    return gradient * node.input(1 - index)


def _divide(node: Node, gradient: Value, index: int) -> Value:
    share = gradient / node.input(1)
    return share if index == 0 else -share * node.outputs[0]


def _power(node: Node, gradient: Value, _: int) -> Value:
    base, exponent = node.input(0), np.asarray(node.input(1).known, np.float32)
    lowered = base if np.all(exponent == 2) else apply("Pow", base, exponent - 1)
    return apply("Mul", gradient, exponent) * lowered


def _leaky_relu(node: Node, gradient: Value, _: int) -> Value:
    leak: float = node.attributes.get("alpha", 0.01)
    return gradient * (_step(node.input(0)) * (1.0 - leak) + leak)


def _hard_sigmoid(node: Node, gradient: Value, _: int) -> Value:
    output, slope = node.outputs[0], float(node.attributes.get("alpha", 0.2))
    return gradient * _step(output * (1.0 - output)) * slope


def _where(node: Node, gradient: Value, index: int) -> Value:
    chosen = apply("Cast", node.input(0), to=onnx.TensorProto.FLOAT)
    return gradient * (chosen if index == 1 else 1.0 - chosen)


def _maximum(node: Node, gradient: Value, index: int) -> Value:
    passes = indicator("GreaterOrEqual", node.input(index), node.outputs[0])
    if LOWER_BOUND_MARK in node.marks:
        passes = apply("Max", passes, indicator("Less", gradient, 0.0))
    return gradient * passes


def _reduce_sum(node: Node, gradient: Value, _: int) -> Value:
    shape = node.input(0).shape
    summed = {axis % len(shape) for axis in node.setting(1) or range(len(shape))}
    return reshape(gradient, [1 if axis in summed else size for axis, size in enumerate(shape)])


def _reduce_mean(node: Node, gradient: Value, index: int) -> Value:
    fraction = math.prod(node.outputs[0].shape) / math.prod(node.input(0).shape)
    return _reduce_sum(node, gradient, index) * fraction


def _concat(node: Node, gradient: Value, index: int) -> Value:
    axis = node.attributes["axis"]
    start = sum(node.input(earlier).shape[axis] for earlier in range(index))
    return apply("Slice", gradient, [start], [start + node.input(index).shape[axis]], [axis])


def _slice(node: Node, gradient: Value, _: int) -> Value:
    shape = node.input(0).shape
    starts, ends = node.setting(1), node.setting(2)
    axes, steps = node.setting(3, range(len(starts))), node.setting(4, [1] * len(starts))
    before, after = [0] * len(shape), [0] * len(shape)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        if abs(step) != 1:
            raise ValueError("a Slice with a step other than 1 or -1 has no gradient rule")
        taken = range(shape[axis])[start:end:step]
        if step < 0:
            gradient = apply("Slice", gradient, [-1], [-len(taken) - 1], [axis], [-1])
        before[axis], after[axis] = min(taken), shape[axis] - 1 - max(taken)
    return pad(gradient, before, after)


def _pad(node: Node, gradient: Value, _: int) -> Value:
    mode, pads = node.attributes.get("mode", b"constant"), node.setting(1)
    if node.setting(3) or (mode != b"constant" and min(pads) < 0):
        raise ValueError("a Pad that names its axes, or mirrors and crops, has no gradient rule")
    if mode == b"constant":
        return apply("Pad", gradient, [-amount for amount in pads])
    # Each added sample hands its gradient back to the one that it copies.
    shape = node.input(0).shape
    for axis, size in enumerate(shape):
        before, after = pads[axis], pads[axis + len(shape)]
        sources = np.pad(np.arange(size), (before, after), mode.decode()).tolist()
        folded = pad_axis(gradient, axis, -before, -after)
        for place in (*range(before), *range(before + size, len(sources))):
            copy, source = apply("Slice", gradient, [place], [place + 1], [axis]), sources[place]
            folded += pad_axis(copy, axis, source, size - 1 - source)
        gradient = folded
    return gradient


def _transpose(node: Node, gradient: Value, _: int) -> Value:
    order = node.attributes.get("perm", range(len(gradient.shape))[::-1])
    return apply("Transpose", gradient, perm=np.argsort(order).tolist())


def _depth_to_space(node: Node, gradient: Value, _: int) -> Value:
    if node.attributes.get("mode") == b"CRD":
        # SpaceToDepth knows only the other channel order; with one channel the two agree.
        gradient = reshape(gradient, (-1, 1, *gradient.shape[2:]))
    folded = apply("SpaceToDepth", gradient, blocksize=node.attributes["blocksize"])
    return reshape(folded, node.input(0).shape)


def _space_to_depth(node: Node, gradient: Value, _: int) -> Value:
    return apply("DepthToSpace", gradient, blocksize=node.attributes["blocksize"])


def _reshape(node: Node, gradient: Value, _: int) -> Value:
    return reshape(gradient, node.input(0).shape)


def _unchanged(_node: Node, gradient: Value, _index: int) -> Value:
    return gradient


ELEMENTWISE: dict[str, Rule] = {
    "Identity": _unchanged,
    "Add": _unchanged,
    "Sub": lambda _, gradient, index: -gradient if index else gradient,
    "Neg": lambda _node, gradient, _: -gradient,
    "Mul": _multiply,
    "Div": _divide,
    "Pow": _power,
    "Max": _maximum,
    "Min": lambda node, gradient, index: (
        gradient * indicator("Equal", node.input(index), node.outputs[0])
    ),
    "Where": _where,
    "HardSigmoid": _hard_sigmoid,
    "LeakyRelu": _leaky_relu,
    "Log": lambda node, gradient, _: gradient / node.input(0),
    "Sqrt": lambda node, gradient, _: gradient * 0.5 / node.outputs[0],
    "Reciprocal": _unary(lambda _, y: -square(y)),
    "Exp": _unary(lambda _, y: y),
    "Abs": _unary(lambda x, _: apply("Sign", x)),
    "Relu": _unary(lambda _, y: _step(y)),
    "Clip": _unary(lambda x, y: indicator("Equal", x, y)),
    # On (0, 1) this HardSigmoid is 1 − y, without the Sub that would leave the blocked layout.
    "Sigmoid": _unary(lambda _, y: y * apply("HardSigmoid", y, alpha=-1.0, beta=1.0)),
    "Tanh": _unary(lambda _, y: 1.0 - square(y)),
    "Softplus": _unary(lambda x, _: apply("Sigmoid", x)),
    "Erf": _unary(lambda x, _: exp(-square(x)) * (2 / math.sqrt(math.pi))),
}

RULES: dict[str, Rule] = {
    **ELEMENTWISE,
    "Conv": conv_gradient,
    "ConvTranspose": conv_transpose_gradient,
    "ReduceSum": _reduce_sum,
    "ReduceMean": _reduce_mean,
    "Concat": _concat,
    "Split": _unchanged,  # the walk has already joined the outputs' gradients
    "Slice": _slice,
    "Pad": _pad,
    "Transpose": _transpose,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "Reshape": _reshape,
    "Squeeze": _reshape,
    "Unsqueeze": _reshape,
}
