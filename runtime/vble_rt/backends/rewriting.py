"""Rewriting a graph into the forms that suit each of ONNX Runtime's providers."""

import itertools
from collections.abc import Callable, Mapping

import numpy as np

from vble_rt.autodiff.graph import Node, Value, apply, connect, nodes_behind, pad_axis

# The outputs that stand in for a node's, or None to keep it.
_Rule = Callable[[Node], list[Value] | None]

_BLOCK = 16  # channels
_MOST_EVEN_PARTS = 32


def for_cpu(outputs: Mapping[str, Value]) -> dict[str, Value]:
    return rewritten(outputs, {"ConvTranspose": _sub_pixel, "DepthToSpace": _transposes})


def for_capture(outputs: Mapping[str, Value]) -> dict[str, Value]:
    """Without the nodes that a CUDA graph cannot replay.

    With uneven or many parts, CUDA's Concat and Split upload a table from host memory that is
    freed before the replay (onnxruntime#32121).
    """
    return rewritten(outputs, {"Concat": _padded_sum, "Split": _slices})


def rewritten(outputs: Mapping[str, Value], rules: Mapping[str, _Rule]) -> dict[str, Value]:
    replaced: dict[Value | None, Value | None] = {}
    for node in nodes_behind(outputs.values()):
        inputs = [replaced.get(value, value) for value in node.inputs]
        copy = Node(node.operator, inputs, node.attributes, node.marks, node.outputs)
        values = rules[node.operator](copy) if node.operator in rules else None
        if values or inputs != node.inputs:
            values = values or connect(copy, len(node.outputs))
            replaced.update(zip(node.outputs, values, strict=True))
    return {name: replaced.get(value) or value for name, value in outputs.items()}


def _uneven_edges(node: Node, parts: list[Value]) -> list[int]:
    sizes = [part.shape[node.attributes.get("axis", 0)] for part in parts]
    is_even = len(set(sizes)) == 1 and len(sizes) <= _MOST_EVEN_PARTS
    return [] if is_even else np.cumsum([0, *sizes]).tolist()


def _padded_sum(node: Node) -> list[Value] | None:
    parts = [part for part in node.inputs if part]
    if not (edges := _uneven_edges(node, parts)):
        return None
    first, *rest = (
        pad_axis(part, node.attributes["axis"], start, edges[-1] - end)
        for part, start, end in zip(parts, edges, edges[1:], strict=False)
    )
    return [sum(rest, first)]


def _slices(node: Node) -> list[Value] | None:
    edges, axis = _uneven_edges(node, node.outputs), node.attributes.get("axis", 0)
    return [
        apply("Slice", node.input(0), [start], [end], [axis])
        for start, end in itertools.pairwise(edges)
    ] or None


def _sub_pixel(node: Node) -> list[Value] | None:
    """A transposed convolution as one Conv for each phase of the output, and a shuffle.

    Only Conv has kernels for the blocked layout.
    """
    if not (stride := _whole_enlargement(node)):
        return None
    weight = node.input(1).known.swapaxes(0, 1)
    size, first_pad = weight.shape[2], node.attributes.get("pads", [0])[0]
    # The output `stride · i + phase` reads the input `i + offset` through `taps[phase, offset]`.
    offsets = np.arange(-size, size + 1)
    taps = np.arange(stride)[:, None] + first_pad - stride * offsets
    exists = (taps >= 0) & (taps < size)
    used = exists | (offsets == 0)
    joined = len(weight) < _BLOCK  # alone, each phase would be padded to a whole block
    if joined:
        used[:] = used.any(0)
    taps, weight = np.where(exists, taps, size), np.pad(weight, [(0, 0), (0, 0), (0, 1), (0, 1)])

    filters, pads = [], []
    for row, column in np.ndindex(stride, stride):
        filters.append(weight[:, :, taps[row, used[row]]][..., taps[column, used[column]]])
        rows, columns = offsets[used[row]].tolist(), offsets[used[column]].tolist()
        pads.append([-rows[0], -columns[0], rows[-1], columns[-1]])
    bias = [value.known for value in node.inputs[2:] if value]
    if joined:
        filters, bias = [np.concatenate(filters)], [np.tile(one, stride**2) for one in bias]
    phases = [
        apply("Conv", node.input(0), one, *bias, pads=margin)
        for one, margin in zip(filters, pads, strict=False)
    ]
    return [apply("DepthToSpace", apply("Concat", *phases, axis=1), blocksize=stride)]


def _transposes(node: Node) -> list[Value] | None:
    """A pixel shuffle as two moves of one axis, which take under half of DepthToSpace's time."""
    block, channels = node.attributes["blocksize"], node.outputs[0].shape[1]
    if node.attributes.get("mode") != b"CRD" and channels > 1:
        return None
    # Sides are given as 0, "unchanged", so that the graph still takes any size.
    phases = apply("Reshape", node.input(0), [-1, block, 0, 0])
    rows = apply("Reshape", apply("Transpose", phases, perm=[0, 2, 3, 1]), [0, 0, -1])
    phases = apply("Reshape", apply("Unsqueeze", rows, [0]), [-1, block, 0, 0])
    planes = apply("Reshape", apply("Transpose", phases, perm=[0, 2, 1, 3]), [0, 1, -1, 0])
    return [apply("Reshape", planes, [-1, channels, 0, 0])]


def _whole_enlargement(node: Node) -> int | None:
    """The stride of a plain, square transposed convolution that multiplies any size by it."""
    settings, shape = node.attributes, node.input(1).shape
    stride: int = settings.get("strides", [1])[0]
    pads, extra = settings.get("pads", [0]), settings.get("output_padding", [0])
    is_plain = (
        all(value is None or value.array is not None for value in node.inputs[1:])
        and settings.get("group", 1) == 1
        and settings.get("strides") == [stride] * 2
        and settings.get("dilations", [1, 1]) == [1, 1]
        and settings.get("auto_pad", b"NOTSET") == b"NOTSET"
        and "output_shape" not in settings
        and shape[2] == shape[3] >= stride > 1
        and len(set(pads)) == len(set(extra)) == 1
        and shape[2] - 2 * pads[0] + extra[0] == stride
    )
    return stride if is_plain else None
