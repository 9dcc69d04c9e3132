"""ONNX graphs with fixed shapes, written as ordinary arithmetic on `Value`s."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

OPSET = 18
IR_VERSION = 10

_serial = itertools.count()

_Type = tuple[tuple[int, ...], int]  # a shape and an element type
_inferred_types: dict[Hashable, list[_Type]] = {}
_MOST_SIGNATURES, _LONGEST_SETTING = 8192, 1024


@dataclass(eq=False)
class Value:
    """A tensor: the output of `node`, the constant `array`, or else a graph input."""

    shape: tuple[int, ...]
    element_type: int = onnx.TensorProto.FLOAT
    node: Node | None = field(default=None, repr=False)
    array: NDArray[Any] | None = field(default=None, repr=False)
    name: str = field(default_factory=lambda: f"_{next(_serial)}")

    @property
    def known(self) -> NDArray[Any]:
        """The contents of a value that has to be a constant."""
        if self.array is None:
            raise ValueError("a weight, shape or index is computed in the graph, not stored")
        return self.array

    @property
    def is_integer(self) -> bool:
        return self.element_type == onnx.TensorProto.INT64

    def __add__(self, other: Operand) -> Value:
        return apply("Add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return apply("Sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return apply("Sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return apply("Mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return apply("Div", self, other)

    def __neg__(self) -> Value:
        return apply("Neg", self)

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Value | float | Sequence[int] | NDArray[Any]


@dataclass(eq=False)
class Node:
    """One operator applied. An omitted optional input is None."""

    operator: str
    inputs: list[Value | None]
    attributes: dict[str, Any]
    marks: Mapping[str, str] = field(default_factory=dict)
    """The metadata of a stored node."""
    outputs: list[Value] = field(default_factory=list)
    serial: int = field(default_factory=lambda: next(_serial))

    def input(self, index: int) -> Value:
        value = self.inputs[index]
        assert value is not None
        return value

    def setting(self, index: int, default: Iterable[int] = ()) -> list[int]:
        """An optional constant input that holds integers, such as axes."""
        value = self.inputs[index] if index < len(self.inputs) else None
        return list(default) if value is None else [int(item) for item in value.known.flat]

    def to_proto(self) -> onnx.NodeProto:
        return helper.make_node(
            self.operator,
            [value.name if value else "" for value in self.inputs],
            [value.name for value in self.outputs],
            **self.attributes,
        )


def placeholder(name: str, shape: Sequence[int] = ()) -> Value:
    return Value(tuple(shape), name=name)


def constant(contents: ArrayLike) -> Value:
    """Real numbers become float32; integers stay int64, for shapes and axes."""
    array = np.asarray(contents)
    array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
    return Value(array.shape, helper.np_dtype_to_tensor_dtype(array.dtype), array=array)


def apply(operator: str, *inputs: Operand, **attributes: Any) -> Value:
    """The single output of an ONNX operator."""
    values = [item if isinstance(item, Value) else constant(item) for item in inputs]
    return connect(Node(operator, list(values), attributes), 1)[0]


def connect(node: Node, output_count: int) -> list[Value]:
    """Give `node` its outputs, with the shapes that ONNX infers."""
    node.outputs = [Value((), node=node) for _ in range(output_count)]
    # Inference is most of the time that a graph takes to build, and most nodes repeat another.
    signature = node.operator, repr(node.attributes), output_count, *map(_signature, node.inputs)
    if (types := _inferred_types.get(signature)) is None:
        if len(_inferred_types) > _MOST_SIGNATURES:
            _inferred_types.clear()
        types = _inferred_types[signature] = _infer_types(node)
    for output, (shape, element_type) in zip(node.outputs, types, strict=True):
        output.shape, output.element_type = shape, element_type
    return node.outputs


def _signature(value: Value | None) -> Hashable:
    return value and (value.shape, value.element_type, _is_setting(value) and value.known.tobytes())


def _is_setting(value: Value) -> bool:
    """Whether it is a constant that may hold axes or sizes, on which a shape can depend."""
    return (
        value.array is not None and value.array.ndim <= 1 and value.array.size <= _LONGEST_SETTING
    )


def _infer_types(node: Node) -> list[_Type]:
    inputs = [value for value in node.inputs if value]
    inferred = onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.operator, OPSET),
        node.to_proto(),
        {v.name: helper.make_tensor_type_proto(v.element_type, v.shape) for v in inputs},
        {v.name: numpy_helper.from_array(v.known) for v in inputs if _is_setting(v)},
    )
    tensors = [inferred[output.name].tensor_type for output in node.outputs]
    for tensor in tensors:
        if not tensor.HasField("shape") or not all(
            axis.HasField("dim_value") for axis in tensor.shape.dim
        ):
            raise ValueError(f"the shape of a {node.operator} node's output is not fixed")
    return [(tuple(axis.dim_value for axis in one.shape.dim), one.elem_type) for one in tensors]


def nodes_behind(values: Iterable[Value]) -> list[Node]:
    """Every node that `values` depend on, each after the nodes that feed it."""
    found: set[Node] = set()
    pending = list(values)
    while pending:
        node = pending.pop().node
        if node and node not in found:
            found.add(node)
            pending.extend(value for value in node.inputs if value)
    return sorted(found, key=lambda node: node.serial)


def placeholders_behind(values: Iterable[Value]) -> list[Value]:
    values = list(values)
    read = [value for node in nodes_behind(values) for value in node.inputs if value]
    return list(dict.fromkeys(v for v in (*read, *values) if not v.node and v.array is None))


def to_model(outputs: Mapping[str, Value], any_size: bool = False) -> onnx.ModelProto:
    """The model that computes `outputs` from the placeholders they depend on.

    `any_size` leaves open the batch and the sides of NCHW inputs, which no node may depend on.
    """
    named = [apply("Identity", value) for value in outputs.values()]
    for name, value in zip(outputs, named, strict=True):
        value.name = name
    nodes = nodes_behind(named)
    leaves = {v.name: v for node in nodes for v in node.inputs if v and not v.node}.values()

    def describe(value: Value) -> onnx.ValueInfoProto:
        shape: list[int | str] = list(value.shape)
        if any_size and len(shape) == 4 and shape[2:] != [1, 1]:
            shape = ["batch", shape[1], f"rows_{shape[2]}", f"columns_{shape[3]}"]
        return helper.make_tensor_value_info(value.name, value.element_type, shape)

    graph = helper.make_graph(
        [node.to_proto() for node in nodes],
        "vble",
        [describe(value) for value in leaves if value.array is None],
        [describe(value) for value in named],
        [numpy_helper.from_array(v.array, v.name) for v in leaves if v.array is not None],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def exp(value: Value) -> Value:
    return apply("Exp", value)


def log(value: Value) -> Value:
    return apply("Log", value)


def sqrt(value: Value) -> Value:
    return apply("Sqrt", value)


def square(value: Value) -> Value:
    return value * value


def total(value: Value) -> Value:
    return apply("ReduceSum", value, keepdims=0)


def reshape(value: Value, shape: Sequence[int]) -> Value:
    if value.shape == tuple(shape):
        return value
    return apply("Reshape", value, np.array(shape, np.int64))


def pad(value: Value, before: Sequence[int], after: Sequence[int]) -> Value:
    """Pad the last axes with zeros. A negative amount crops."""
    if not any(before) and not any(after):
        return value
    untouched = [0] * (len(value.shape) - len(before))
    return apply("Pad", value, [*untouched, *before, *untouched, *after])


def pad_axis(value: Value, axis: int, before: int, after: int) -> Value:
    later = [0] * (len(value.shape) - 1 - axis % len(value.shape))
    return pad(value, [before, *later], [after, *later])
