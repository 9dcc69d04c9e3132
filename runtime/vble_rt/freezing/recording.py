"""Tracing the stages of `restore` from an observation whose values are not known yet."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from vble_rt.autodiff.graph import Value, placeholder
from vble_rt.base.arrays import Floats
from vble_rt.forward.noise import ShotNoise, of_channels
from vble_rt.forward.response import Srgb
from vble_rt.observation.capture import Capture
from vble_rt.observation.holes import fill_holes
from vble_rt.observation.noise_choice import noise_model
from vble_rt.observation.observation import Observation
from vble_rt.priors.manifest import Manifest
from vble_rt.tiling.noise_survey import survey_noise
from vble_rt.tiling.schedule import estimate_tiles, tiles_of
from vble_rt.tiling.solver_cache import SolverCache
from vble_rt.tracing.inlining import InliningBackend
from vble_rt.tracing.merging import merge_repeats
from vble_rt.tracing.traced import Traced, tracing_transforms, value_of
from vble_rt.variational.settings import Request, Settings

INPUT = "observed"


class _InliningSolvers(SolverCache):
    def __init__(self, solvers: SolverCache) -> None:
        self.prior = solvers.prior
        self.backend = InliningBackend(threads=1, int8=solvers.backend.int8)
        self.clear()


def record(
    capture: Capture,
    groups: list[slice],
    solvers: SolverCache,
    manifest: Manifest,
    request: Request,
    seed: int,
) -> dict[str, Value]:
    """`image` and `std`, from an input that takes the place of `capture`'s own values."""
    planes: Any = Traced(placeholder(INPUT, (1, *capture.planes.shape)))[0]
    inlining = _InliningSolvers(solvers)
    images, stds = [], []
    with tracing_transforms():
        for index, bands in enumerate(groups):
            observation = _observation(capture, planes[bands], bands, inlining)
            settings = Settings.choose(observation, manifest, request)
            tiles = tiles_of(observation, manifest, longest=max(capture.output_shape))
            rng = np.random.default_rng((seed, 3, index))
            (estimate,) = estimate_tiles(observation, tiles, settings, inlining, rng)
            images.append(estimate.image * observation.span + observation.offset)
            stds.append(np.sqrt(estimate.variance) * observation.span)
    outputs = {
        name: value_of(np.concatenate(bands)[None])
        for name, bands in {"image": images, "std": stds}.items()
    }
    merge_repeats(outputs.values())
    return outputs


def _observation(
    capture: Capture, planes: Floats, bands: slice, solvers: SolverCache
) -> Observation:
    """As `Capture.observation`, less what must look at the values: outliers and clipping."""
    assert capture.limits
    offset, span = capture.limits[0], capture.limits[1] - capture.limits[0]
    operator = capture.operators[(bands.start or 0) % len(capture.operators)]
    known, stated = capture.known[bands], of_channels(capture.noise, bands)
    if isinstance(stated, np.ndarray):
        known = known & np.isfinite(stated)
    planes = fill_holes(planes, known)
    estimator = functools.partial(survey_noise, solvers)
    noise = noise_model(stated, (planes - offset) / span, known, operator, offset, span, estimator)
    curve = capture.curve and Srgb(0.0, 1.0)
    shot = noise if isinstance(noise, ShotNoise) else None
    whole = Observation(planes, known, operator, noise, offset, span, shot=shot, curve=curve)
    return whole.undecimated() if capture.is_decimated and not operator.blurs else whole
