"""VBLE on tiles of one shape: encode, step, decode."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vble_rt.backends import Feeds
from vble_rt.base.arrays import Floats, Mask, Size
from vble_rt.forward.operators import Operator
from vble_rt.observation.problem import Problem
from vble_rt.priors.manifest import TRAINING_WIDTHS
from vble_rt.variational.adam import MOMENTS
from vble_rt.variational.canvas import Canvas
from vble_rt.variational.decoded_moments import Draft, moments
from vble_rt.variational.method import SIDE, Method
from vble_rt.variational.observer import Observer
from vble_rt.variational.programs import Programs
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
    """For one operator and one CHW shape of observation, `shift` pixels into its canvas."""

    def __init__(
        self,
        programs: Programs,
        operator: Operator,
        shape: tuple[int, int, int],
        shift: Size = (0, 0),
    ) -> None:
        self.programs, self.operator = programs, operator
        self.manifest = programs.prior.manifest
        self.canvas = Canvas(self.manifest, operator, shape, shift)
        self._observer = Observer(programs, operator, shape, self.canvas.view)
        self.observe, self.back_project = self._observer.observe, self._observer.back_project

    def fit(
        self,
        problems: Sequence[Problem],
        starts: Sequence[Floats],
        settings: Settings,
        rngs: Sequence[Rng],
    ) -> list[Posterior]:
        """Solve the problems as one batch, each from its own scene and random numbers."""
        state = self._start(starts, settings)
        if settings.steps:
            state |= self._stepped(state, problems, settings, rngs)
        return [
            Posterior(mean, np.exp(log_width), settings.rate, settings.method)
            for mean, log_width in zip(state["mean"], state["log_width"], strict=True)
        ]

    def _stepped(
        self,
        state: dict[str, Floats],
        problems: Sequence[Problem],
        settings: Settings,
        rngs: Sequence[Rng],
    ) -> dict[str, Floats]:
        method = settings.method
        shapes = tuple(state[prefix + "mean"].shape for prefix in method.prefixes)
        noises = {
            prefix + "epsilon": zip(*(method.noises(shape[1:], rng) for rng in rngs), strict=True)
            for prefix, shape in zip(method.prefixes, shapes, strict=True)
            if method.name != "map-z"
        }
        likelihood = problems[0].likelihood
        kind: type = type(likelihood)
        planes = [
            one.likelihood.planes(one.observed, one.known, one.noise.levels, settings.model_error)
            for one in problems
        ]
        return self.programs.step(method, shapes, self.canvas.view, kind).loop(
            state,
            {
                **{name: self.canvas.padded(one[name] for one in planes) for name in planes[0]},
                **likelihood.scalars,
                "prior_weight": settings.prior_weight,
                "rate": settings.rate,
                **self.operator.feeds,
            },
            (
                {**scalars, **{name: np.stack(next(draws)) for name, draws in noises.items()}}
                for scalars in method.adam.schedule(settings.steps)
            ),
        )

    def decode(self, posterior: Posterior, epsilons: Floats) -> Floats:
        """The scenes at a batch of draws of the posterior."""
        latents = posterior.mean + posterior.width * epsilons
        decoded = self.programs.decoder.run({"latent": latents, "rate": posterior.rate})
        return self.canvas.scenes(decoded["canvas"])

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
        return moments(scenes)

    def draft(self, posterior: Posterior, problem: Problem, settings: Settings, rng: Rng) -> Draft:
        scene, variance = self.moments(posterior, settings.draws, rng, settings.batch)
        if settings.estimate == "mmse-z":
            (scene,) = self.decode(posterior, np.zeros((1, 1, 1, 1), np.float32))
        known = problem.known
        residual = self.residual(scene, problem.observed, known)
        unseen = self._observer.unseen(known)
        return Draft(scene, variance, unseen, residual, posterior.rate)

    def residual(self, scene: Floats, observed: Floats, known: Mask) -> Floats:
        return (observed - self.observe(scene)) * known

    def _start(self, scenes: Sequence[Floats], settings: Settings) -> dict[str, Floats]:
        canvas = self.canvas.around(scenes)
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
