"""Showing the networks every region at a contrast that they were trained on.

The scene is written as `excess + gain · shown`. A smooth `gain` turns bright areas down, and the
`excess` holds what still stands out: stars, lamps and the rims of bright areas. Both come from a
pilot estimate. The networks then restore `shown`, which looks like a photograph.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from vble_rt.base.arrays import Floats, is_traced, number, smooth
from vble_rt.forward.likelihoods.camera import ThroughSrgb
from vble_rt.forward.operators import Operator
from vble_rt.forward.response import Srgb
from vble_rt.observation.problem import Problem
from vble_rt.observation.richardson_lucy import MOST_TRACED_ITERATIONS, Linear, richardson_lucy

BRIGHT = 2.5  # on the 0-1 scale; a photograph seldom gets there
SHOWN = (-0.5, 1.5)
_GAIN_SIGMA, _STEEPEST = 3.0, 4.0  # pixels; the gain for each range of brightness
_BRIGHT_ITERATIONS = 60
_QUIET, _FEWEST_ITERATIONS = 1.8 / 255, 5
_DAMPING = 3.0  # in standard deviations of the noise
_CLIPPED_SHARE = 0.45  # of the values round one
_DEPTH = 2.0
_TRIAL_ITERATIONS, _TRIAL_DEPTH, _CLEARLY_BETTER = 20, 0.3, 1.5
_TRIAL_ERROR = 0.01  # in ranges; a short trial leaves this misfit even with no noise
_BEYOND_REACH = 2  # pixels
_BALANCE_SIGMA, _BALANCE_ROUNDS = 3.0, 3
_NEARBY = 8  # passes of smoothing
_SPILL_ERROR, _MOST_ERROR = 0.02, 0.05  # a share of the excess's light; in ranges
_UNRESOLVED = 0.4  # the pilot's error, as a share of the excess's finest detail


class _Layers(NamedTuple):
    """On the scene's grid."""

    pilot: Floats
    excess: Floats
    gain: Floats
    excess_variance: Floats
    background: Floats
    """The darkest level in each neighbourhood."""


@dataclass(frozen=True)
class LocalRange:
    whole: Problem
    problem: Problem
    """Whose scene is `shown`."""
    layers: _Layers | None = None
    """None where the scene is shown as it is."""

    @staticmethod
    def of(problem: Problem, linear: Linear, is_bright: bool = False) -> LocalRange:
        """`is_bright` tells that the scene is, though its observation may not be."""
        if problem.is_clipped.any() and not _is_overexposed(problem, linear):
            problem = problem.unclipped()
        if is_bright or has_bright_parts(problem):
            return _compressed(problem, linear)
        if isinstance(problem.likelihood, ThroughSrgb):
            black = np.full_like(problem.observed, problem.likelihood.curve.black)
            pilot = _pilot(problem, linear, black, _curve_iterations(problem))
            return LocalRange(problem, problem.linearised(pilot, linear))
        return LocalRange(problem, problem)

    @property
    def ranges(self) -> Floats | float:
        """Round each observed value, how many times the usual range the values span."""
        if not self.layers:
            return 1.0
        from scipy import ndimage

        side = _side(self.whole.operator)
        return np.asarray(ndimage.maximum_filter(self.whole.observed, (1, side, side)).clip(1))

    def lifted(self, shown: Floats, variance: Floats, linear: Linear) -> tuple[Floats, Floats]:
        """The scene and its variance, from those of `problem`."""
        if isinstance(self.whole.likelihood, ThroughSrgb):
            variance = variance * _shadow_doubt(shown, self.whole.likelihood.curve)
        if not self.layers:
            return shown, variance
        from scipy import ndimage

        pilot, excess, gain, excess_variance, background = self.layers
        scene, operator = excess + gain * shown, self.whole.operator
        variance = gain**2 * variance + excess_variance
        if operator.filters:
            # A sharpened point gets a dark moat. Filling it in adds light, which is then balanced.
            side = 2 * (int(np.max(operator.reach)) + _BEYOND_REACH) + 1
            near = ndimage.maximum_filter(excess.max(0, keepdims=True) > 0, (1, side, side))
            scene += smooth(near.astype(np.float32), 2) * np.maximum(background - scene, 0)
            # The networks know few points, which may be as sharp as the pilot has them.
            height = np.maximum(scene - background, 0) + self.whole.noise.typical + 1e-3
            pointedness = (2 * (scene - smooth(scene, 2 * _NEARBY)) / height).clip(0, 1) ** 2
            variance += (pointedness * (pilot - scene)) ** 2
        return _balanced(scene, background, self.whole, linear), variance


def _curve_iterations(problem: Problem) -> float:
    """Fewer with more noise, which the pilot would fit."""
    quietness = _QUIET / np.maximum(problem.noise.typical, _QUIET)
    return number(np.maximum(MOST_TRACED_ITERATIONS * quietness**0.65 - 0.5, _FEWEST_ITERATIONS))


def _shadow_doubt(scene: Floats, curve: Srgb) -> Floats:
    """How much larger the variance is than the head, which knows no curve, says.

    A shadow beside a highlight adds little light to their blur, so less is known of it.
    """
    around = curve.to_stored(smooth(curve.to_light(scene), _NEARBY))
    toe = 0.1 * (curve.white - curve.black)
    here, there = (np.maximum(values - curve.black, 0) + toe for values in (scene, around))
    return cast("Floats", np.maximum(there / here, 1))


def has_bright_parts(problem: Problem) -> bool:
    """Whether there is light far beyond the range, or may be behind clipped values."""
    if is_traced(problem.observed):  # a frozen file takes values within its range
        return False
    observed = problem.observed
    return _has_clipped_areas(problem) or max(observed.max(), 1 - observed.min()) > BRIGHT


def _has_clipped_areas(problem: Problem) -> bool:
    """Noise alone clips scattered values."""
    clipped = problem.is_clipped
    return bool(clipped.any() and smooth(clipped.astype(np.float32), 1).max() > _CLIPPED_SHARE)


def _is_overexposed(problem: Problem, linear: Linear) -> bool:
    """Whether the light round the clipped areas calls for a scene brighter than they show.

    If not, they are white paper or were white before the blur, and their value is worth keeping.
    """
    if not _has_clipped_areas(problem):
        return False
    darkest = _darkest(problem, _side(problem.operator))
    darkest -= np.maximum(problem.observed.max() - darkest, 0) * _TRIAL_DEPTH
    near = linear.observe(linear.back_project(problem.is_clipped)) > 1e-3
    bounded, free = (
        problem.residual(
            problem.predicted(_pilot(problem, linear, darkest, _TRIAL_ITERATIONS, most), linear)
        )[near & problem.known]
        for most in (float(problem.observed.max()), np.inf)
    )
    floor = max(np.mean(problem.noise.levels**2), _TRIAL_ERROR**2)
    return bool(np.mean(bounded**2) + floor > _CLEARLY_BETTER * (np.mean(free**2) + floor))


def local_gain(scene: Floats, operator: Operator | None = None) -> Floats:
    """One plane that is 1 within the range, and follows the brightness smoothly beyond it."""
    from scipy import ndimage

    brightness = np.maximum(scene.max(0, keepdims=True), 1)
    sigma = _GAIN_SIGMA * (operator.scale if operator else 1)
    gain: Floats = np.exp(ndimage.gaussian_filter(np.log(brightness), (0, sigma, sigma)))
    if operator and operator.filters:  # only a smooth gain commutes with them
        return gain
    # It magnifies the networks' errors too, so it is kept out of the dark beside an edge.
    return np.asarray(np.minimum(gain, 1 + _STEEPEST * (brightness - 1)))


def _side(operator: Operator) -> int:
    """Of a neighbourhood of observed values that holds a point's image and some background."""
    return 4 * int(np.max(operator.reach)) // operator.scale + 9


def _darkest(problem: Problem, side: int) -> Floats:
    """About the least that the scene may be, within `side` of each observed value."""
    from scipy import ndimage  # slow to import, and seldom needed

    window, calm = (1, side, side), smooth(problem.observed.clip(-0.1, 1), _NEARBY)
    least = ndimage.uniform_filter(ndimage.minimum_filter(calm, window), window)
    # Dark detail is deeper than its blur shows. A sky has none, so it is its own floor.
    usual = ndimage.uniform_filter(np.minimum(calm, np.median(calm)), window)
    # Beside far brighter areas, only a high floor keeps the pilot from ringing.
    depth = _DEPTH * (problem.observed.max() < BRIGHT)
    darkest: Floats = least - depth * np.maximum(usual - least - problem.noise.typical / 2, 0)
    if isinstance(problem.likelihood, ThroughSrgb):
        darkest = np.maximum(darkest, problem.likelihood.curve.black)
    return darkest


def _compressed(problem: Problem, linear: Linear) -> LocalRange:
    operator = problem.operator
    darkest = _darkest(problem, _side(operator))
    pilot = problem.observed
    if operator.filters:
        pilot = _pilot(problem, linear, darkest, _BRIGHT_ITERATIONS)
    # Nothing is to be seen behind clipped values, so they need no turning down.
    brightest = problem.observed.max() if problem.is_clipped.any() else np.inf
    gain = local_gain(np.minimum(pilot, brightest), operator)
    shown = (pilot / gain).clip(*SHOWN)
    excess = gain * (pilot / gain - shown)

    # The networks cannot clean what they were not shown.
    levels = operator.spread(np.broadcast_to(problem.noise.levels, problem.known.shape))
    excess_variance = (excess != 0) * levels**2
    if operator.filters:
        excess_variance += smooth((_UNRESOLVED * (excess - smooth(excess, 1))) ** 2, 1)
    layers = _Layers(pilot, excess, gain, excess_variance, operator.spread(darkest))
    return LocalRange(problem, _problem_of(shown, layers, problem, linear), layers)


def _problem_of(shown: Floats, layers: _Layers, whole: Problem, linear: Linear) -> Problem:
    """What the pilot's `shown` gives, plus what the pilot leaves unexplained at the same gain."""
    turned_up = layers.gain * shown
    predicted = whole.predicted(layers.excess + turned_up, linear)
    gain = np.maximum(linear.observe(np.broadcast_to(layers.gain, shown.shape)), 1)
    unexplained, added = whole.residual(predicted), np.zeros_like(predicted)
    residual, noise = unexplained * whole.known, whole.noise
    # Near the excess, its noise and the pilot's errors would swamp what is shown.
    spill = np.abs(predicted - whole.predicted(turned_up, linear))
    if whole.operator.filters:
        spill = smooth(spill, 2)
        added = np.minimum(_SPILL_ERROR * spill / gain, _MOST_ERROR) ** 2
    errors = np.minimum(np.maximum(smooth(residual**2, 2), noise.levels**2), spill**2)
    gain = np.sqrt(gain**2 + errors / _MOST_ERROR**2)
    if noise.estimate is not None:  # the pilot has taken up the noise there
        share = noise.levels**2 / (noise.levels**2 + (_SPILL_ERROR * spill) ** 2 + 1e-20)
        noise = replace(noise, estimate=noise.estimate * share)
    noise = noise.scaled(1 / gain)
    noise = replace(noise, levels=np.sqrt(noise.levels**2 + added))
    observed = whole.predicted(shown, linear) + residual / gain
    likelihood = whole.likelihood.rescaled(predicted + unexplained, observed, gain, added)
    problem = Problem(observed, whole.known, whole.operator, noise, likelihood)
    return problem.linearised(shown, linear)


def _pilot(
    problem: Problem, linear: Linear, darkest: Floats, iterations: float, brightest: float = np.inf
) -> Floats:
    """A scene that is nowhere below `darkest`."""
    likelihood, observed = problem.likelihood, problem.observed
    background, levels = likelihood.to_light(darkest), np.maximum(problem.noise.levels, 1e-3)
    damping = likelihood.to_light(darkest + _DAMPING * levels) - background
    light = likelihood.to_light(observed)
    most = likelihood.to_light(np.asarray(brightest)).item() if brightest < np.inf else np.inf
    return likelihood.to_stored(
        richardson_lucy(
            light, problem.known, problem.is_clipped, linear, background, damping, iterations, most
        )
    )


def _balanced(scene: Floats, background: Floats, problem: Problem, linear: Linear) -> Floats:
    """With what stands above the background scaled to hold the light that was observed there."""
    from scipy import ndimage

    def nearby(planes: Floats) -> Floats:
        sigmas = 0, _BALANCE_SIGMA, _BALANCE_SIGMA
        return np.asarray(ndimage.gaussian_filter(planes * problem.known, sigmas))

    for _ in range(_BALANCE_ROUNDS):
        light = np.maximum(scene - background, 0)
        lack = nearby(problem.residual(problem.predicted(scene, linear)))
        ratio = lack / (nearby(np.abs(linear.observe(light))) + problem.noise.typical / 2 + 1e-3)
        scene = scene + light * linear.back_project(ratio.clip(-0.5, 1)) * problem.operator.scale**2
    return scene
