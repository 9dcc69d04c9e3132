"""Calling part of a stored ONNX graph as a function of `Value`s."""

from collections.abc import Mapping, Sequence

import onnx
from onnx import helper, numpy_helper

from vble_rt.autodiff.graph import Node, Value, connect, constant
from vble_rt.autodiff.lowering import LOWERINGS


class StoredGraph:
    """A graph with dynamic shapes, from which fragments are cut at fixed ones."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.inputs = {item.name for item in graph.input}
        self.outputs = {item.name for item in graph.output}
        self.weights = {
            item.name: constant(numpy_helper.to_array(item)) for item in graph.initializer
        }
        self._nodes = list(graph.node)
        self.read_inputs = self.inputs & {name for node in self._nodes for name in node.input}
        self._declared = {item.name: item.type.tensor_type.shape.dim for item in graph.input}

    def channels(self, name: str) -> int | None:
        """What an NCHW input is declared to have."""
        axes = self._declared.get(name, ())
        return int(axes[1].dim_value) if len(axes) == 4 else None

    def call(self, feeds: Mapping[str, Value], wanted: Sequence[str]) -> list[Value]:
        """The `wanted` tensors, computed from `feeds` alone."""
        values = {**self.weights, **feeds}
        for proto in self._nodes_between(feeds, wanted):
            node = Node(
                proto.op_type,
                [values[name] if name else None for name in proto.input],
                {item.name: helper.get_attribute_value(item) for item in proto.attribute},
                {item.key: item.value for item in proto.metadata_props},
            )
            lower = LOWERINGS.get(node.operator)
            outputs = [lower(node)] if lower else connect(node, len(proto.output))
            values.update(zip(proto.output, outputs, strict=True))
        return [values[name] for name in wanted]

    def _nodes_between(
        self, feeds: Mapping[str, Value], wanted: Sequence[str]
    ) -> list[onnx.NodeProto]:
        needed = set(wanted) - set(feeds)
        nodes = []
        for proto in reversed(self._nodes):
            if needed.intersection(proto.output):
                nodes.append(proto)
                needed.update(name for name in proto.input if name and name not in feeds)
        if unfed := needed & self.inputs:
            raise ValueError(f"{', '.join(wanted)} must not depend on {', '.join(sorted(unfed))}")
        return nodes[::-1]
