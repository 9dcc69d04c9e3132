"""VBLE on tiles of one shape: encode, step, decode."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vble_rt.autodiff.graph import placeholder, total
from vble_rt.autodiff.reverse import gradients
from vble_rt.backends import Feeds, Program
from vble_rt.base.arrays import Array, Floats, Mask, Size
from vble_rt.forward.operators import Operator
from vble_rt.observation.problem import Problem
from vble_rt.priors.manifest import TRAINING_WIDTHS
from vble_rt.variational.adam import MOMENTS
from vble_rt.variational.decoded_moments import Draft
from vble_rt.variational.method import SIDE, Method
from vble_rt.variational.programs import Programs, StepKey
from vble_rt.variational.settings import Settings

Rng = np.random.Generator

_START_WIDTH = 0.7  # in widths of the training noise


class Posterior(NamedTuple):
    """q(z): independent latent coefficients, CHW."""

    mean: Floats
    width: Floats
    rate: float
    method: Method


class TileSolver:
    """For one operator and one CHW shape of observation.

    The *frame* is what the user gets back, the *scene* adds the margins that the operator reads,
    and the *canvas* pads the scene to a size that the prior takes, `shift` pixels of it in front.
    """

    def __init__(
        self,
        programs: Programs,
        operator: Operator,
        shape: tuple[int, int, int],
        shift: Size = (0, 0),
    ) -> None:
        self.programs, self.operator = programs, operator
        self.manifest = programs.prior.manifest
        self._shape, self._channels, self._shift = shape, shape[0], shift
        self._scene_size = operator.scene_size(shape[1:])
        canvas_size = self.manifest.canvas_size(np.add(self._scene_size, shift))
        self._spare = np.subtract(canvas_size, self._scene_size) - shift
        # Values that are never known fill the canvas, so that sizes which share it share a step.
        self._filler = self._spare // operator.scale * (operator.boundary == "unknown")
        self._scene = placeholder("scene", (1, self._channels, *self._scene_size))
        self._observer = programs.backend.compile({"observed": operator(self._scene)})

    def fit(
        self,
        problems: Sequence[Problem],
        starts: Sequence[Floats],
        settings: Settings,
        rngs: Sequence[Rng],
    ) -> list[Posterior]:
        """Solve the problems as one batch, each from its own scene and random numbers."""
        method = settings.method
        state = self._start(starts, settings)
        shapes = tuple(state[prefix + "mean"].shape for prefix in method.prefixes)
        after = (self._spare - self._filler * self.operator.scale).tolist()
        key = StepKey(method, shapes, self.operator, self._channels, (self._shift, tuple(after)))
        noises = {
            prefix + "epsilon": zip(*(method.noises(shape[1:], rng) for rng in rngs), strict=True)
            for prefix, shape in zip(method.prefixes, shapes, strict=True)
            if method.name != "map-z"
        }

        def batch(planes: Iterator[Floats]) -> Floats:
            return np.pad(list(planes), [(0, 0), (0, 0), *((0, n) for n in self._filler)])

        floor = np.float32(settings.model_error**2)
        state |= self.programs.step(key).loop(
            state,
            {
                "observed": batch(one.observed for one in problems),
                "precision": batch(one.known / (one.noise.levels**2 + floor) for one in problems),
                "prior_weight": settings.prior_weight,
                "rate": settings.rate,
            },
            (
                {**scalars, **{name: np.stack(next(draws)) for name, draws in noises.items()}}
                for scalars in method.adam.schedule(settings.steps)
            ),
        )
        return [
            Posterior(mean, np.exp(log_width), settings.rate, method)
            for mean, log_width in zip(state["mean"], state["log_width"], strict=True)
        ]

    def decode(self, posterior: Posterior, epsilons: Floats) -> Floats:
        """The scenes at a batch of draws of the posterior."""
        latents = posterior.mean + posterior.width * epsilons
        canvases = self.programs.decoder.run({"latent": latents, "rate": posterior.rate})["canvas"]
        (top, left), (rows, columns) = self._shift, self._scene_size
        scenes = canvases[..., top : top + rows, left : left + columns]
        return scenes if scenes.shape[1] == self._channels else scenes.mean(1, keepdims=True)

    def moments(
        self, posterior: Posterior, draws: int, rng: Rng, batch: int = 1
    ) -> tuple[Floats, Floats]:
        """The mean and variance of decoded scenes."""
        noises = itertools.islice(posterior.method.noises(posterior.mean.shape, rng), draws)
        scenes = (
            scene
            for _ in range(0, draws, batch)
            for scene in self.decode(posterior, np.stack(list(itertools.islice(noises, batch))))
        )
        first = next(scenes)
        # Sums about the first draw, so that they stay small enough for float32.
        sums, squares = np.zeros_like(first), np.zeros_like(first)
        for scene in scenes:
            difference = scene - first
            sums += difference
            squares += difference**2
        return first + sums / draws, (squares / draws - (sums / draws) ** 2).clip(0)

    def draft(self, posterior: Posterior, problem: Problem, settings: Settings, rng: Rng) -> Draft:
        scene, variance = self.moments(posterior, settings.draws, rng, settings.batch)
        if settings.estimate == "mmse-z":
            (scene,) = self.decode(posterior, np.zeros((1, 1, 1, 1), np.float32))
        known = problem.known
        residual = self.residual(scene, problem.observed, known)
        unseen = self._unseen_in_full if known.all() else self._unseen_through(known)
        return Draft(
            scene, variance, unseen, residual, known, problem.noise.typical, posterior.rate
        )

    def observe(self, scene: Floats) -> Floats:
        """`A x`"""
        return np.asarray(self._observer.run({"scene": scene[None]})["observed"][0])

    def residual(self, scene: Floats, observed: Floats, known: Mask) -> Floats:
        return np.asarray((observed - self.observe(scene)) * known)

    def back_project(self, weights: Array) -> Floats:
        """`Aᵀ w`"""
        return np.asarray(self._adjoint.run({"weights": weights[None]})["scene"][0])

    @cached_property
    def _adjoint(self) -> Program:
        observed = self.operator(self._scene)
        weighted = total(observed * placeholder("weights", observed.shape))
        return self.programs.backend.compile({"scene": gradients(weighted, [self._scene])[0]})

    def _unseen_through(self, known: Mask) -> Floats:
        return (1 - self.back_project(known) * self.operator.scale**2).clip(0, 1)

    @cached_property
    def _unseen_in_full(self) -> Floats:
        return self._unseen_through(np.ones(self._shape, bool))

    def _start(self, scenes: Sequence[Floats], settings: Settings) -> dict[str, Floats]:
        padding = [(0, 0), (0, 0), *zip(self._shift, self._spare, strict=True)]
        canvas = np.pad(np.array(scenes, np.float32), padding, mode="symmetric")
        canvas = canvas.repeat(self.manifest.channels // self._channels, 1)
        encoded = self.programs.encoder.run({"canvas": canvas, "rate": settings.rate})
        usual = TRAINING_WIDTHS[self.manifest.family] * _START_WIDTH
        starts = {"": (encoded["mean"], encoded.get("width", usual))}
        if SIDE in settings.method.prefixes:
            feeds: Feeds = {"latent": encoded["mean"], "rate": settings.rate}
            starts[SIDE] = self.programs.hyperencoder.run(feeds)["side"], usual

        state: dict[str, Floats] = {}
        for prefix, (mean, width) in starts.items():
            zeros = np.zeros_like(mean)
            log_width = zeros + np.log(settings.start_width or width, dtype=np.float32)
            for name, values in (prefix + "mean", mean), (prefix + "log_width", log_width):
                state |= {name: values, **{f"{name}_{moment}": zeros for moment in MOMENTS}}
        return state
