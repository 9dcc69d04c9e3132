"""Storing each constant and computing each value of a trace once."""

import hashlib
from collections.abc import Hashable, Iterable

from vble_rt.autodiff.graph import Node, Value, nodes_behind


def merge_repeats(outputs: Iterable[Value]) -> None:
    """Make every node behind `outputs` read the first of each set of equal values."""
    first: dict[Value | None, Value | None] = {}
    constants: dict[Hashable, Value] = {}
    nodes: dict[Hashable, Node] = {}
    for node in nodes_behind(outputs):
        for value in node.inputs:
            if value and value.array is not None and value not in first:
                digest = hashlib.sha1(value.array.tobytes(), usedforsecurity=False).digest()
                first[value] = constants.setdefault(
                    (value.shape, value.element_type, digest), value
                )
        node.inputs = [first.get(value, value) for value in node.inputs]
        key = node.operator, tuple(node.inputs), repr(node.attributes), len(node.outputs)
        first.update(zip(node.outputs, nodes.setdefault(key, node).outputs, strict=True))
