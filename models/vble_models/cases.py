"""The head's training set: an endless series of random problems, each solved by VBLE."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vble_models import degradations, scenes, sensors
from vble_models.captures import random_range, random_subject
from vble_models.chance import Rng, log_uniform, normal, pick
from vble_rt.backends import Backend
from vble_rt.base.arrays import Floats
from vble_rt.forward.noise import Sensor, StatedNoise
from vble_rt.forward.operators import Operator
from vble_rt.observation.estimated_noise import estimate_in_one_piece
from vble_rt.observation.holes import fill_holes
from vble_rt.observation.noise_choice import noise_model
from vble_rt.observation.problem import Problem
from vble_rt.priors.prior import Prior
from vble_rt.start.wiener import linear_estimate
from vble_rt.variational.decoded_moments import Draft
from vble_rt.variational.programs import Programs
from vble_rt.variational.settings import Request, Settings
from vble_rt.variational.solver import TileSolver

SIDE = 96

_STEPS_AND_DRAWS = {(0, 2): 14, (2, 2): 2, (4, 2): 3, (8, 4): 1}
# How the noise is known: given as one level, given and uneven, or estimated.
_DIRECT_NOISE = {"white": 28, "uneven": 15, "estimated": 57}
_OTHER_NOISE = {"white": 73, "uneven": 7, "estimated": 20}
_GREY_SHARE = 0.22
_NEW_CASES_A_STEP, _WINDOW = 2, 600
_VIEWS_KEPT = 160


class Case(NamedTuple):
    problem: Problem
    draft: Draft
    truth: Floats
    """The whole scene, margins included."""
    weights: Floats
    """How much each value of the scene counts."""


class Cases:
    """Case `n` depends on the seed and `n` alone, so a run resumes without any being stored."""

    def __init__(self, prior: Prior, images: scenes.Images, seed: int, threads: int | None) -> None:
        self._programs = Programs(prior, Backend(threads=threads), _VIEWS_KEPT)
        self._images, self._seed = images, seed
        self._solved = functools.lru_cache(2 * _WINDOW)(self._solve)

    def batch(self, step: int, count: int, rng: Rng) -> list[Case]:
        """From a window that slides along the series, so that each case serves a few times."""
        numbers = step * _NEW_CASES_A_STEP + rng.integers(_WINDOW, size=count)
        return [self._solved(number) for number in numbers.tolist()]

    def _solve(self, number: int) -> Case:
        return solved_case(
            self._programs, self._images, np.random.default_rng([self._seed, 1, number])
        )


def solved_case(programs: Programs, images: scenes.Images, rng: Rng) -> Case:
    kernel, scale, boundary = degradations.random_operator(rng)
    is_direct = kernel is None and scale == 1
    is_masked = rng.random() < (0.28 if is_direct else 0.05)
    kind = pick(_DIRECT_NOISE if is_direct and not is_masked else _OTHER_NOISE, rng)
    operator = Operator.of(kernel, scale, "unknown" if kind == "estimated" else boundary)
    rows, columns = ((SIDE - np.sum(operator.margins, 0)) // scale).tolist()
    height, width = operator.scene_size((rows, columns))
    truth, sensor = random_subject(images, SIDE, rng)
    if rng.random() < (0.85 if kind != "estimated" else 0 if is_direct else 0.5):
        draw = scenes.printed_page if rng.random() < 0.06 else scenes.stored_photograph
        truth = draw(images, SIDE, rng)
        truth = truth.mean(0, keepdims=True) if rng.random() < _GREY_SHARE else truth
    truth = np.ascontiguousarray(truth[:, :height, :width])
    shape = len(truth), rows, columns
    known = degradations.random_mask(shape, rng) if is_masked else np.ones(shape, bool)
    solver = TileSolver(programs, operator, shape)

    stated: StatedNoise = "auto"
    if kind == "estimated":
        exact = degradations.mismatched(truth, kernel, operator, rng)
        exact = solver.observe(truth) if exact is None else exact
        if (not is_direct or is_masked) and truth.max() <= 1 and rng.random() < 0.5:
            sensor = sensors.faint if kernel is not None else sensors.clean
        observed = sensor(exact, rng)
    else:
        exact, level = solver.observe(truth), _white_level(operator, is_masked, rng)
        observed, stated = (_with_white_noise if kind == "white" else _with_uneven_noise)(
            exact, level, rng
        )

    offset, span = random_range(observed, rng)
    scaled = fill_holes(((observed - offset) / span).astype(np.float32), known)
    estimator = functools.partial(estimate_in_one_piece, programs.estimator)
    model = noise_model(stated, scaled, known, operator, float(offset), float(span), estimator)
    problem = Problem(scaled, known, operator, model.in_window(scaled, known, lambda whole: whole))
    steps, draws = pick(_STEPS_AND_DRAWS, rng)
    settings = Settings.choose(problem, solver.manifest, Request(steps=steps))
    (posterior,) = solver.fit([problem], [linear_estimate(problem)], settings, [rng])
    draft = solver.draft(posterior, problem, replace(settings, draws=draws), rng)
    is_exact = is_direct and not problem.noise.typical
    weights = (~known if is_exact else 1) / np.maximum(truth, 1)  # or a star would drown its sky
    return Case(problem, draft, (truth - offset) / span, weights.astype(np.float32))


def _white_level(operator: Operator, is_masked: bool, rng: Rng) -> float:
    if operator.scale > 1 or (is_masked and not operator.filters):
        return log_uniform(1, 25, rng) * (rng.random() < 0.35) / 255
    if operator.filters:
        return log_uniform(*((1.5, 14) if rng.random() < 0.85 else (0.3, 30)), rng) / 255
    return (rng.uniform(3, 50) if rng.random() < 0.55 else log_uniform(0.7, 30, rng)) / 255


def _with_white_noise(exact: Floats, level: float, rng: Rng) -> tuple[Floats, float]:
    observed = exact + normal(exact.shape, rng) * np.float32(level)
    if exact.max() < 1.2 and rng.random() < 0.4:
        observed = sensors.rounded(observed)
    # A level that a user gives is often a little off.
    return observed, level * (log_uniform(0.9, 1.12, rng) if rng.random() < 0.15 else 1)


def _with_uneven_noise(exact: Floats, level: float, rng: Rng) -> tuple[Floats, Floats | Sensor]:
    level = max(level, 2 / 255)
    if rng.random() < 0.5:
        gain = (level * log_uniform(1, 4, rng)) ** 2
        sensor = Sensor(gain, gain * log_uniform(0.1, 4, rng))
        counts = rng.poisson(exact.clip(0) / gain)
        return gain * counts + normal(exact.shape, rng) * sensor.read, sensor
    levels = degradations.random_noise_map(exact.shape, rng) * np.float32(level)
    return exact + normal(exact.shape, rng) * levels, levels
