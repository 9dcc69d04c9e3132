"""Tracing a model's forward functions into one ONNX file."""

import copy
import logging
import os
import warnings
from dataclasses import replace

import onnx
import torch
from skimage import data
from torch import nn
from torch.export import Dim

from vble_export.interface import AllParts, Autoencoder, FinishingHead
from vble_export.verification import check_runs, example_inputs, verify
from vble_rt.autodiff.graph import IR_VERSION, OPSET
from vble_rt.priors.prior import Prior

_WORST_ERROR = 0.25
_OPEN_AXES = {"rate": (), "traits": (0,), "hints": (0,)}


def export_prior(
    model: Autoencoder,
    path: str | os.PathLike[str] | None = None,
    traceable: Autoencoder | None = None,
    head: FinishingHead | None = None,
    estimator: nn.Module | None = None,
) -> Prior:
    """`model` as a prior, written to `path` if given. A prior that does not match is not written.

    `traceable` is traced in place of a model that the exporter cannot follow.
    """
    source = _for_inference(AllParts(model, head, estimator))
    check_runs(source)
    exported = _trace(_for_inference(AllParts(traceable, head, estimator)) if traceable else source)
    try:
        prior = Prior(exported, replace(model.manifest, head=source.head_passes))
    except ValueError as error:
        raise ValueError(f"the model cannot be a prior: {error}") from None
    verify(prior, source)
    if not model.manifest.rates:
        usual = model.manifest.calibration
        floor = max(_reconstruction_error(source), usual.model_error)
        prior = prior.recalibrated(replace(usual, model_error=floor))
    if path is not None:
        prior.save(path)
    return prior


def _reconstruction_error(parts: AllParts) -> float:
    """On a typical photograph. A model with one rate cannot get any closer to its data."""
    manifest = parts.model.manifest
    rows, columns = manifest.canvas_size((256, 256))
    photograph = torch.tensor(
        data.astronaut()[:rows, 256 - columns // 2 :][:, :columns] / 255
    ).float()
    image = photograph.permute(2, 0, 1)[None]
    image = image if manifest.channels == 3 else image.mean(1, keepdim=True)
    rate = torch.ones(())
    decoded = parts.model.decode(parts.encode(image, rate)["encoded"], rate)
    return round(min((decoded - image).square().mean().sqrt().item(), _WORST_ERROR), 5)


def _for_inference(parts: AllParts) -> AllParts:
    return copy.deepcopy(parts).cpu().float().eval().requires_grad_(False)


def _trace(parts: AllParts) -> onnx.ModelProto:
    inputs = example_inputs(parts, 3, (3, 4))
    shapes = {name: dict.fromkeys(_OPEN_AXES.get(name, (0, 2, 3)), Dim.DYNAMIC) for name in inputs}
    # The exporter's remarks are about its own internals; `verify` judges the result.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            parts,
            kwargs={"inputs": inputs},
            input_names=list(inputs),
            output_names=list(parts(inputs)),
            dynamic_shapes={"inputs": shapes},
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    model.ir_version = IR_VERSION
    _strip_provenance(model.graph)
    return model


def _strip_provenance(graph: onnx.GraphProto) -> None:
    """Drop the exporter's notes, which hold stack traces with the author's paths."""
    del graph.value_info[:]
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        marks = [note for note in item.metadata_props if note.key.startswith("vble_rt.")]
        item.ClearField("metadata_props")
        item.metadata_props.extend(marks)
