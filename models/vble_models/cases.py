"""The head's training set: random problems solved by VBLE, kept as files so that a run resumes."""

import hashlib
import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from torch import nn

from vble_models.crops import draw_batch
from vble_models.degradations import Rng, log_uniform, random_observation, random_operator, strokes
from vble_rt.backends import Backend
from vble_rt.base.arrays import Array, Floats
from vble_rt.base.atomic import atomic_path
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.holes import fill_holes
from vble_rt.observation.observation import Observation
from vble_rt.observation.problem import Problem
from vble_rt.priors.prior import Prior
from vble_rt.start.wiener import linear_estimate
from vble_rt.variational.decoded_moments import Draft
from vble_rt.variational.programs import Programs
from vble_rt.variational.settings import Request, Settings
from vble_rt.variational.solver import TileSolver

SIDE = 96
GROUP = 6  # cases that share an operator, and so a compiled solver

_STEPS_AND_DRAWS = ((2, 2), (4, 2), (4, 2), (6, 2), (8, 4), (8, 4), (12, 4))
_GREY_SHARE = 0.18
_USES_OF_A_CASE, _MOST_CASES = 16, 24_000


class Case(NamedTuple):
    operator: Operator
    draft: Draft
    truth: Floats
    """The whole scene, margins included."""


class CaseFolder:
    """The cases for `samples` draws, in a folder beside `checkpoint`."""

    def __init__(self, checkpoint: Path, model: nn.Module, seed: int, samples: int) -> None:
        # Named after the weights, so that another autoencoder's cases are never taken up.
        digest = hashlib.sha256()
        for weight in model.parameters():
            digest.update(weight.detach().cpu().numpy().tobytes())
        self._folder = checkpoint.with_name(f"{checkpoint.name}.cases-{digest.hexdigest()[:12]}")
        self._seed = seed
        count = math.ceil(min(samples / _USES_OF_A_CASE, _MOST_CASES) / GROUP) * GROUP
        self.paths = [self._folder / f"{index}.npz" for index in range(count)]

    def fill(
        self, prior: Prior, images: Sequence[Image.Image], threads: int | None
    ) -> Iterator[int]:
        """Solve the cases that are not there yet, yielding the index of every case."""
        programs = Programs(prior, Backend(threads=threads))
        for first in range(0, len(self.paths), GROUP):
            paths = self.paths[first : first + GROUP]
            if not all(path.exists() for path in paths):
                rng = np.random.default_rng([self._seed, 1, first // GROUP])
                solved = simulate_group(programs, images, rng)
                for path, arrays in zip(paths, solved, strict=True):
                    write_case(path, arrays)
            yield from range(first, first + GROUP)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def simulate_group(
    programs: Programs, images: Sequence[Image.Image], rng: Rng
) -> Iterator[dict[str, Array]]:
    """`GROUP` cases, in the form that `write_case` takes."""
    kernel, scale, boundary = random_operator(rng)
    operator = Operator.of(kernel, scale, boundary)
    channels = 1 if rng.random() < _GREY_SHARE else 3
    rows, columns = ((SIDE - np.sum(operator.margins, 0)) // scale).tolist()
    solver = TileSolver(programs, operator, (channels, rows, columns))
    height, width = operator.scene_size((rows, columns))
    for _ in range(GROUP):
        truth = _clean_scene(images, channels, rng)[:, :height, :width]
        observed, known, noise = random_observation(solver.observe(truth), operator, rng)

        # A crop is mostly part of a larger picture, whose range is wider than its own.
        alone = Observation.of(observed, known, operator, float(noise))
        widening = min(rng.uniform(0, 3), 1)
        low = min(alone.offset, alone.offset * (1 - widening))
        high = alone.offset + alone.span
        span = max(high, high + (1 - high) * widening, low + 0.1) - low
        scaled = fill_holes(((observed - low) / span).astype(np.float32), known)
        problem = Problem(scaled, known, operator, Noise.even(noise / span))

        steps, draws = _STEPS_AND_DRAWS[rng.integers(len(_STEPS_AND_DRAWS))]
        settings = Settings.choose(problem, solver.manifest, Request(steps=steps))
        (posterior,) = solver.fit([problem], [linear_estimate(problem)], settings, [rng])
        draft = solver.draft(posterior, problem, replace(settings, draws=draws), rng)
        planes = {
            "scene": draft.scene - 0.5,
            "std": draft.std,
            "unseen": draft.unseen,
            "residual": draft.residual,
            "error": (truth - low) / span - draft.scene,
        }
        yield {
            **{name: plane.astype(np.float16) for name, plane in planes.items()},
            "known": known,
            "kernel": kernel,
            "boundary": np.array(boundary),
            "numbers": np.array([scale, draft.noise, draft.rate]),
        }


def write_case(path: Path, arrays: dict[str, Array]) -> None:
    with atomic_path(path) as temporary:
        np.savez(temporary, **arrays)


def read_case(path: Path) -> Case:
    with np.load(path) as stored:
        scene, std, unseen, residual, error = (
            stored[name].astype(np.float32)
            for name in ("scene", "std", "unseen", "residual", "error")
        )
        scale, noise, rate = stored["numbers"].tolist()
        operator = Operator.of(stored["kernel"], int(scale), str(stored["boundary"]))
        draft = Draft(scene + 0.5, std**2, unseen, residual, stored["known"], noise, rate)
    return Case(operator, draft, draft.scene + error)


def _clean_scene(images: Sequence[Image.Image], channels: int, rng: Rng) -> Floats:
    """A crop, now and then with what photographs lack: print, or stars on a dark field."""
    scene: Floats = draw_batch(images, 1, SIDE, rng)[0].numpy()
    colour = rng.random((3, 1, 1), np.float32)
    if (kind := rng.random()) < 0.015:
        ink = strokes((SIDE, SIDE), rng)
        paper = scene if rng.random() < 0.5 else scene.mean((1, 2), keepdims=True)
        scene = paper * (1 - ink) + ink * colour**3
    elif kind < 0.04:
        stars = rng.random((SIDE, SIDE)) ** 3 * (
            rng.random((SIDE, SIDE)) < log_uniform(5e-4, 1e-2, rng)
        )
        stars = ndimage.gaussian_filter(stars, rng.uniform(0.3, 2))
        stars = stars / (stars.max() or 1) * (0.5 + colour / 2)
        scene = (scene * rng.uniform(0, 0.3) + stars).astype(np.float32)
    return scene if channels == 3 else np.asarray(scene.mean(0, keepdims=True))
