"""Storing a large constant with few distinct values, such as a draw or a mask, in bytes."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_LEAST_SIZE, _MOST_VALUES = 4096, 256


def pack_constants(graph: onnx.GraphProto) -> None:
    """Each becomes a look-up in a table, which a runtime folds again when it loads the file."""
    stored_codes: dict[tuple[tuple[int, ...], bytes], str] = {}
    added, lookups = [], []
    for stored in graph.initializer:
        array = numpy_helper.to_array(stored)
        if array.dtype != np.float32 or array.size < _LEAST_SIZE:
            continue
        if len(np.unique(array.flat[:_LEAST_SIZE])) > _MOST_VALUES:
            continue
        values, firsts, places = np.unique(array, return_index=True, return_inverse=True)
        if len(values) > _MOST_VALUES:
            continue
        # Numbered as they first appear, so that a draw and its negative share their codes.
        order = np.argsort(firsts)
        codes = np.argsort(order).astype(np.uint8)[places].reshape(array.shape)
        name, key = stored.name, (codes.shape, codes.tobytes())
        if key not in stored_codes:
            stored_codes[key] = f"{name}_places"
            added.append(numpy_helper.from_array(codes, f"{name}_codes"))
            lookups.append(
                helper.make_node(
                    "Cast", [added[-1].name], [stored_codes[key]], to=TensorProto.INT32
                )
            )
        stored.CopyFrom(numpy_helper.from_array(values[order], f"{name}_table"))
        lookups.append(helper.make_node("Gather", [stored.name, stored_codes[key]], [name]))
    graph.initializer.extend(added)
    for lookup in reversed(lookups):
        graph.node.insert(0, lookup)
