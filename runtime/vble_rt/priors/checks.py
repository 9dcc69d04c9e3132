"""A prior file may come from anyone, so it is checked before any of it runs."""

import math

import numpy as np
import onnx

from vble_rt.autodiff.fragment import StoredGraph
from vble_rt.autodiff.graph import OPSET, Value, nodes_behind, placeholder
from vble_rt.autodiff.lowering import LOWERINGS
from vble_rt.autodiff.rules import FORWARD_ONLY, RULES
from vble_rt.backends.int8 import INT8_MARK, ranges_of
from vble_rt.base.arrays import Size
from vble_rt.priors.estimator_interface import (
    ESTIMATOR_OUTPUTS,
    STRIDE,
    estimator_input_shapes,
    estimator_output_shapes,
)
from vble_rt.priors.head_inputs import PER_PASS, head_input_shapes
from vble_rt.priors.manifest import Manifest

# No tensor of a real model comes near this many values for each pixel, besides a fixed part.
_MOST_VALUES_PER_PIXEL, _MOST_FIXED_VALUES = 4096, 1 << 24
_SOURCES = {
    "InstanceNormalization": " (from GroupNorm or InstanceNorm)",
    "Shape": " (from code that reads a tensor's size, GroupNorm's included)",
}


def check_contents(model: onnx.ModelProto) -> None:
    graph = model.graph
    if any(map(onnx.external_data_helper.uses_external_data, graph.initializer)):
        raise ValueError("it keeps weights in other files")
    if graph.sparse_initializer or model.functions:
        raise ValueError("it holds sparse weights or functions of its own")
    if {item.domain: item.version for item in model.opset_import}.get("") != OPSET:
        raise ValueError(f"it is not at opset {OPSET}")
    for item in graph.initializer:
        if item.data_type not in (onnx.TensorProto.FLOAT, onnx.TensorProto.INT64):
            raise ValueError(f"its weight {item.name!r} is neither float32 nor int64")
    known = {*RULES, *FORWARD_ONLY, *LOWERINGS}
    for node in graph.node:
        if node.domain:
            raise ValueError(f"it uses the unknown operator domain {node.domain!r}")
        if node.op_type not in known:
            source = _SOURCES.get(node.op_type, "")
            raise ValueError(
                f"it uses the operator {node.op_type!r}{source}, which vble-rt cannot run"
            )
        if any(item.HasField("g") or item.HasField("t") for item in node.attribute):
            raise ValueError(f"its {node.op_type} node holds a subgraph or a tensor")
        for item in node.metadata_props:
            if item.key == INT8_MARK:
                ranges_of(item.value)


def check_agreement(graph: StoredGraph, manifest: Manifest) -> None:
    """Follow an image's shape through the graph, and compare what comes out with the manifest."""
    for name, weight in graph.weights.items():
        if not np.isfinite(weight.known).all():
            raise ValueError(f"its weight {name!r} is not finite")
    passes = sum(name.removeprefix("finished_").isdigit() for name in graph.outputs)
    if passes != manifest.head:
        raise ValueError(f"the manifest's head is {manifest.head}, and the graph's is {passes}")
    required = {"encoded", "decoded", *["finished_std"] * bool(passes)}
    if graph.outputs.intersection(ESTIMATOR_OUTPUTS):
        required.update(ESTIMATOR_OUTPUTS)
    if absent := required - graph.outputs:
        raise ValueError(f"its graph lacks {', '.join(sorted(absent))}")
    if manifest.rates and "rate" not in graph.read_inputs:
        raise ValueError("the manifest gives rates, and the graph has one rate")
    if not manifest.rates and not passes and "rate" in graph.read_inputs:
        raise ValueError("the graph reads a rate, and the manifest gives none")
    if graph.channels("image") != manifest.channels:
        raise ValueError(
            f"the manifest's channels are {manifest.channels}, and the graph's are "
            f"{graph.channels('image')}"
        )
    try:
        # Odd numbers, which a coarser grid than the manifest's cannot divide.
        for strides in (2, 3), (5, 4):
            _check_shapes(graph, manifest, strides)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ValueError(
            f"the graph does not work at the manifest's stride of {manifest.stride} ({error})"
        ) from None


def _check_shapes(graph: StoredGraph, manifest: Manifest, strides: Size) -> None:
    size = strides[0] * manifest.stride, strides[1] * manifest.stride
    shapes = head_input_shapes(manifest.channels, size)
    shapes |= dict.fromkeys(("image", "draft"), shapes["estimate"])
    shapes |= {f"{name}_{n + 1}": shapes[name] for name in PER_PASS for n in range(manifest.head)}
    estimator_size = strides[0] * STRIDE, strides[1] * STRIDE
    shapes |= {"rate": (), **estimator_input_shapes(estimator_size)}
    feeds = {name: placeholder(name, shape) for name, shape in shapes.items()}
    (encoded,) = graph.call(feeds, ["encoded"])
    feeds |= dict.fromkeys(("latent", "latent_mean"), encoded)
    names = sorted(graph.outputs)
    outputs: dict[str, Value] = dict(zip(names, graph.call(feeds, names), strict=True))

    for name, value in outputs.items():
        like_latent = name in ("prior_mean", "prior_scale", "latent_nats", "encoded_width")
        like_image = name == "decoded" or name.startswith("finished_")
        wanted = encoded.shape if like_latent else feeds["image"].shape
        wanted = estimator_output_shapes(estimator_size).get(name, wanted)
        if (like_latent or like_image or name in ESTIMATOR_OUTPUTS) and value.shape != wanted:
            raise ValueError(
                f"the graph does not work at the manifest's stride of {manifest.stride}: "
                f"{name} has the shape {value.shape} in place of {wanted}"
            )
    most = _MOST_FIXED_VALUES + _MOST_VALUES_PER_PIXEL * math.prod(size)
    for node in nodes_behind(outputs.values()):
        if any(math.prod(value.shape) > most for value in node.outputs):
            raise ValueError(f"its {node.operator} node makes a tensor far larger than the image")
