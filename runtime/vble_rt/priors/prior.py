"""A prior file, and its parts as functions of graph values."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

from vble_rt.autodiff.fragment import StoredGraph
from vble_rt.autodiff.graph import Value, constant
from vble_rt.base.atomic import atomic_path
from vble_rt.priors.checks import check_agreement, check_contents
from vble_rt.priors.checksum import check_seal, sealed
from vble_rt.priors.estimator_interface import ESTIMATOR_OUTPUTS
from vble_rt.priors.head_inputs import PER_PASS
from vble_rt.priors.manifest import METADATA_KEY, Calibration, Manifest

DEFAULT_PRIOR = Path(__file__).with_name("default.onnx")


class RateTerms(NamedTuple):
    """p(z), given side information that costs `side_nats`.

    It is normal with `mean` and `scale`, unless the prior gives `−log p(z)` as `latent_nats`.
    """

    mean: Value
    scale: Value
    side_nats: Value
    latent_nats: Value | None


class Prior:
    def __init__(
        self, model: onnx.ModelProto, manifest: Manifest, is_bundled: bool = False
    ) -> None:
        self.manifest, self._model = manifest, model
        check_contents(model)
        self.graph = StoredGraph(model.graph)
        if not is_bundled:  # it was checked when it was made, and its checksum has just held
            check_agreement(self.graph, self.manifest)

    @staticmethod
    def load(path: str | os.PathLike[str] | None = None) -> Prior:
        is_bundled, path = path is None, DEFAULT_PRIOR if path is None else Path(path)
        try:
            return Prior(*_parsed(path.read_bytes()), is_bundled)
        except DecodeError:
            raise ValueError(
                f"{path}: not a prior: it is not an ONNX file, or is cut short"
            ) from None
        except ValueError as error:
            raise ValueError(f"{path}: not a usable prior: {error}") from None
        except (LookupError, TypeError, AttributeError, AssertionError, ArithmeticError) as error:
            raise ValueError(f"{path}: not a usable prior: it is damaged ({error!r})") from None

    def __getstate__(self) -> tuple[onnx.ModelProto, Manifest]:
        return self._model, self.manifest

    def __setstate__(self, state: tuple[onnx.ModelProto, Manifest]) -> None:
        self._model, self.manifest = state
        self.graph = StoredGraph(self._model.graph)

    def save(self, path: str | os.PathLike[str]) -> None:
        contents = sealed(copy.deepcopy(self._model), self.manifest.to_json())
        with atomic_path(Path(path)) as temporary:
            temporary.write_bytes(contents)

    def recalibrated(self, calibration: Calibration) -> Prior:
        prior = Prior.__new__(Prior)  # copy.copy would read the weights again
        vars(prior).update(vars(self), manifest=replace(self.manifest, calibration=calibration))
        return prior

    def marked(self, key: str, marks: Mapping[str, str]) -> Prior:
        """With metadata on the convolutions whose weights have these names."""
        model = copy.deepcopy(self._model)
        for node in model.graph.node:
            if node.op_type == "Conv" and node.input[1] in marks:
                node.metadata_props.add(key=key, value=marks[node.input[1]])
        return Prior(model, self.manifest)

    def encode(self, image: Value, rate: Value) -> dict[str, Value]:
        """The latent's `mean` and, from a VAE, its `width`."""
        names = {"mean": "encoded", "width": "encoded_width"}
        return self._call({"image": image, "rate": rate}, names)

    def encode_side(self, latent_mean: Value, rate: Value) -> Value:
        return self.graph.call({"latent_mean": latent_mean, "rate": rate}, ["side"])[0]

    def decode(self, latent: Value, rate: Value) -> Value:
        return self.graph.call({"latent": latent, "rate": rate}, ["decoded"])[0]

    def rate_terms(
        self, latent: Value, latent_mean: Value, rate: Value, side: Value | None = None
    ) -> RateTerms:
        """A context model sees the draw `latent`.

        A hyperencoder sees `latent_mean`, unless `side` stands in for its output.
        """
        feeds = {"latent": latent, "latent_mean": latent_mean, "rate": rate}
        names = {"mean": "prior_mean", "scale": "prior_scale"}
        names |= {name: name for name in ("side_nats", "latent_nats")}
        found = self._call(feeds | ({"side": side} if side else {}), names)
        usual = RateTerms(constant(0.0), constant(1.0), constant(0.0), None)
        return usual._replace(**found)

    def head_pass(self, index: int, feeds: Mapping[str, Value]) -> dict[str, Value]:
        """`finished`, with the next pass's memory as `remembered` or, after the last, `std`."""
        stored_names = {
            "estimate": f"finished_{index}" if index else "draft",
            "memory": f"memory_{index}",
            **{name: f"{name}_{index + 1}" for name in PER_PASS},
        }
        wanted = {"finished": f"finished_{index + 1}"}
        is_last = index + 1 == self.manifest.head
        wanted |= {"std": "finished_std"} if is_last else {"remembered": f"memory_{index + 1}"}
        renamed = {stored_names.get(name, name): value for name, value in feeds.items()}
        renamed["rate"] = feeds["local_rate"]  # its name in format 1
        return dict(zip(wanted, self.graph.call(renamed, list(wanted.values())), strict=True))

    @property
    def has_estimator(self) -> bool:
        return ESTIMATOR_OUTPUTS[0] in self.graph.outputs

    def estimate_noise(self, feeds: Mapping[str, Value]) -> dict[str, Value]:
        """As `estimator_interface` describes. The bundled estimator serves a prior with none."""
        owner = self if self.has_estimator else Prior.load()
        return dict(zip(ESTIMATOR_OUTPUTS, owner.graph.call(feeds, ESTIMATOR_OUTPUTS), strict=True))

    def _call(self, feeds: Mapping[str, Value], names: Mapping[str, str]) -> dict[str, Value]:
        """Those of the outputs `names` that the graph has."""
        present = {key: name for key, name in names.items() if name in self.graph.outputs}
        return dict(zip(present, self.graph.call(feeds, list(present.values())), strict=True))


def _parsed(contents: bytes) -> tuple[onnx.ModelProto, Manifest]:
    model = onnx.load_model_from_string(contents)
    metadata = {item.key: item.value for item in model.metadata_props}
    if METADATA_KEY not in metadata:
        raise ValueError("it has no vble-rt manifest; make a prior with `vble-rt export`")
    manifest = Manifest.from_json(metadata[METADATA_KEY])
    check_seal(model, contents)
    return model, manifest
