"""What can be frozen, and writing a file once it has given `restore`'s result."""

import importlib.metadata
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from vble_rt.autodiff.graph import to_model
from vble_rt.backends import Backend, DeviceError
from vble_rt.backends.backend import installed_libraries
from vble_rt.backends.choice import INSTALL
from vble_rt.base.arrays import Floats
from vble_rt.base.atomic import atomic_path
from vble_rt.forward.noise import SHOT_FORM
from vble_rt.freezing.packing import pack_constants
from vble_rt.freezing.recording import INPUT, record
from vble_rt.freezing.simulated_frame import simulated_frame
from vble_rt.observation.capture import Capture
from vble_rt.observation.response_choice import with_response
from vble_rt.priors.manifest import Manifest
from vble_rt.result import Result
from vble_rt.tiling.solver_cache import SolverCache
from vble_rt.variational.settings import Request

METADATA_KEY = "vble_rt.frozen"
# A frozen file solves a frame in one piece, and holds every step.
MOST_PIXELS, MOST_CHANNELS, MOST_STEPS = 2048 * 2048, 16, 200
ONE_PIECE = MOST_PIXELS  # as a tile's longest side
_MOST_BYTES = 2_000_000_000
# The RMS difference allowed, as a share of the error bars plus a share of the range. In int8 the
# file's weights are coarser, and any change of rounding grows to a whole step of some layer.
_TOLERANCES, _INT8_TOLERANCES = (0.1, 0.02 / 255), (0.2, 0.8 / 255)

_PROBLEM = ("blur", "scale", "boundary", "reduction", "known", "noise", "data_range")


def freeze(
    path: str | os.PathLike[str],
    shape: Sequence[int],
    arguments: Mapping[str, Any],
    solvers: SolverCache,
    manifest: Manifest,
    restore: Callable[..., Result],
) -> None:
    """`arguments` are for `restore`, which solves a frame in one piece."""
    if "onnxruntime" not in installed_libraries():
        raise DeviceError(f"a frozen file is checked in ONNX Runtime: {INSTALL['onnxruntime']}")
    request = Request(arguments["effort"], arguments["steps"], arguments["finish"])
    _check_known_in_advance(arguments)
    blank = _blank_frame(shape, arguments["scale"])
    capture = Capture.of(blank, -1, **{name: arguments[name] for name in _PROBLEM})
    capture = with_response(capture, arguments["response"])
    frame = simulated_frame(capture, np.random.default_rng(0))
    capture = replace(capture, planes=frame)
    groups = capture.groups(arguments["colour"], prior_is_rgb=manifest.channels == 3)
    bands = [group.source for group in groups]
    model = to_model(record(capture, bands, solvers, manifest, request, arguments["seed"]))
    stored = _serialised(model, {"prior": manifest.name, "data_range": capture.limits})
    del model

    expected = restore(capture.layout.from_planes(frame), **arguments, sampling=False)
    _check_result(stored, capture, expected, solvers.backend)
    with atomic_path(Path(path)) as temporary:
        temporary.write_bytes(stored)


def _check_known_in_advance(arguments: Mapping[str, Any]) -> None:
    for name, estimated, remedy in [
        ("blur", "auto", "restore one frame with it, and freeze with that result's kernel"),
        ("response", "auto", 'give "linear", or "srgb" for what a camera has encoded'),
        ("noise", "poisson", f'give {SHOT_FORM}, or "auto"'),
    ]:
        if isinstance(arguments[name], str) and arguments[name] == estimated:
            raise ValueError(f'{name} "{estimated}" cannot be frozen: {remedy}')
    if arguments["data_range"] is None:
        raise ValueError("a frozen file needs a data_range: its black and its white")
    if (arguments["steps"] or 0) > MOST_STEPS:
        raise ValueError(f"a frozen file holds at most {MOST_STEPS} steps")


def _blank_frame(shape: Sequence[int], scale: int) -> Floats:
    sides = list(shape) if isinstance(shape, Sequence | np.ndarray) else []
    if len(sides) not in (2, 3) or not all(isinstance(n, Integral) and n > 0 for n in sides):
        raise ValueError(f"shape must be (rows, columns[, channels]), not {shape!r}")
    if math.prod(sides[2:]) > MOST_CHANNELS:
        raise ValueError(
            f"a frozen file takes at most {MOST_CHANNELS} channels, which come last in shape, "
            f"not {sides[2]}"
        )
    if isinstance(scale, Integral) and sides[0] * sides[1] * int(scale) ** 2 > MOST_PIXELS:
        raise ValueError(
            f"a frozen file gives at most {MOST_PIXELS:,} pixels, since it solves a frame in one "
            "piece; freeze a tile's shape, or use restore"
        )
    return np.broadcast_to(np.float32(0), sides)


def _serialised(model: onnx.ModelProto, description: Mapping[str, Any]) -> bytes:
    model.producer_name, model.producer_version = "vble-rt", importlib.metadata.version("vble-rt")
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(description)})
    pack_constants(model.graph)
    if sum(len(weight.raw_data) for weight in model.graph.initializer) > _MOST_BYTES:
        raise ValueError("the frozen file would pass ONNX's 2 GB; take a smaller shape or effort")
    stored: bytes = model.SerializeToString()
    onnx.checker.check_model(stored)
    return stored


def _check_result(stored: bytes, capture: Capture, expected: Result, backend: Backend) -> None:
    from vble_rt.backends.onnx_sessions import cpu_session

    assert capture.limits
    found = cpu_session(stored, backend.threads).run(None, {INPUT: capture.planes[None]})
    of_std, of_range = _INT8_TOLERANCES if backend.int8 else _TOLERANCES
    allowed = of_std * _rms(expected.std) + of_range * np.ptp(capture.limits)
    for name, (planes,) in zip(("image", "std"), found, strict=True):
        difference = _rms(capture.layout.from_planes(planes) - getattr(expected, name))
        if not difference <= allowed:
            raise ValueError(
                f"the frozen {name} differs from restore's by {difference:.3g} RMS, where "
                f"{allowed:.3g} is allowed, so nothing was written; restore treats few photons "
                "and very bright light in ways that cannot be frozen"
            )


def _rms(values: Floats) -> float:
    return math.sqrt(np.mean(np.square(values, dtype=np.float64)))
