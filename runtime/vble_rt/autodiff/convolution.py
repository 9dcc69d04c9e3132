"""Gradients of 2-D convolutions with respect to their input, not their weights."""

from typing import Any

import numpy as np

from vble_rt.autodiff.graph import Node, Value, apply, constant


def conv_gradient(node: Node, gradient: Value, index: int) -> Value:
    layout = _layout(node, index)
    weight = node.input(1)
    reach = (np.array(weight.shape[2:]) - 1) * layout["dilations"]
    pads = np.reshape(layout["pads"], (2, 2))
    if layout["strides"] == [1, 1] and (pads <= reach).all():
        # ConvTranspose would do, but misses ONNX Runtime's fast CPU kernels.
        layout["pads"] = (reach - pads).ravel().tolist()
        return apply("Conv", gradient, _flipped(weight, layout["group"]), **layout)
    unread = (np.array(node.input(0).shape[2:]) + pads.sum(0) - reach - 1) % layout["strides"]
    return apply("ConvTranspose", gradient, node.input(1), output_padding=unread.tolist(), **layout)


def conv_transpose_gradient(node: Node, gradient: Value, index: int) -> Value:
    return apply("Conv", gradient, node.input(1), **_layout(node, index))


def _flipped(weight: Value, groups: int) -> Value:
    """With the taps reversed, and each group's inputs and outputs swapped."""
    if weight.array is None and groups == 1:  # a kernel that is an input
        ends = [-side - 1 for side in weight.shape[2:]]
        swapped = apply("Transpose", weight, perm=[1, 0, 2, 3])
        return apply("Slice", swapped, [-1, -1], ends, [2, 3], [-1, -1])
    grouped = weight.known.reshape(groups, -1, *weight.shape[1:])
    flipped = grouped.swapaxes(1, 2)[..., ::-1, ::-1]
    return constant(flipped.reshape(-1, grouped.shape[1], *weight.shape[2:]))


def _layout(node: Node, index: int) -> dict[str, Any]:
    explicit = node.attributes.get("auto_pad", b"NOTSET") == b"NOTSET"
    if index or len(node.input(0).shape) != 4 or not explicit or "output_shape" in node.attributes:
        raise ValueError(
            f"{node.operator} has a gradient rule only in 2-D, with stored weights and pads"
        )
    defaults = {"strides": [1, 1], "dilations": [1, 1], "pads": [0, 0, 0, 0], "group": 1}
    return {name: node.attributes.get(name, default) for name, default in defaults.items()}
