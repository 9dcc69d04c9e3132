"""A pilot estimate by Richardson-Lucy, accelerated as by Biggs and Andrews (1997).

A linear filter rings in proportion to the brightest thing within its reach. This one errs in
proportion to each value's own light, never goes below the background, and keeps the flux.
"""

import math
from typing import Protocol

import numpy as np

from vble_rt.base.arrays import Array, Floats, Mask, is_traced, number, smooth
from vble_rt.base.workers import stop_if_unwanted
from vble_rt.forward.operators import Operator

MOST_TRACED_ITERATIONS = 25

_FACTORS = (0.1, 10.0)  # of one iteration; negative taps could take it anywhere
_LEAST_SEEN = 0.3  # margins that few values read would fit those values' noise
_SPECTRUM_GRID = (32, 32)
_MOST_MOMENTUM = 0.96
_TINY = np.float32(1e-7)  # keeps the products clear of denormal numbers


class Linear(Protocol):
    """An operator and its adjoint, on CHW arrays."""

    @property
    def operator(self) -> Operator: ...

    def observe(self, scene: Floats) -> Floats: ...

    def back_project(self, weights: Array) -> Floats: ...


def richardson_lucy(
    light: Floats,
    known: Mask,
    is_clipped: Mask,
    linear: Linear,
    background: Floats,
    damping: Floats,
    iterations: float,
    brightest: float = np.inf,
) -> Floats:
    """The scene behind `light`, which is only a lower bound where it `is_clipped`.

    The scene stays below `brightest` and above `background`, which is on the observation's grid.
    A misfit is weighed against the light above that plus `damping`, so that noise in the dark is
    left alone.
    """
    floor = linear.operator.spread(background)
    above = light - linear.observe(floor)
    weights = known.astype(np.float32)
    seen = linear.back_project(weights)
    seen = np.maximum(seen, _LEAST_SEEN * seen.max())
    if any(stage.array.min() < 0 for stage in linear.operator.filters):
        # Negative lobes carry a bright neighbour's errors where little light is predicted.
        damping = damping + smooth(np.abs(above), 2)
        # A kernel that sharpens needs shorter steps.
        seen *= max(float(np.abs(linear.operator.transfer(_SPECTRUM_GRID)).max()), 1) ** 2
    scene = linear.operator.spread(np.maximum(above, 0) + damping)
    if (scale := linear.operator.scale) > 1:  # the edges of enlarged pixels would stay to the end
        scene = smooth(scene, scale**2 // 2)
    room = brightest - floor
    guess, last_change = scene, np.zeros_like(scene)
    # A graph cannot stop by what it is shown, so it runs on and keeps the scene that it wanted.
    wanted = scene
    for done in range(MOST_TRACED_ITERATIONS if is_traced(iterations) else math.ceil(iterations)):
        stop_if_unwanted()
        predicted = linear.observe(guess)
        misfit = (above - predicted) * weights
        misfit = np.where(is_clipped, np.maximum(misfit, 0), misfit)
        misfit /= np.maximum(predicted, 0) + damping
        factor = (1 + linear.back_project(misfit) / seen).clip(*_FACTORS)
        previous, scene = scene, np.maximum(np.minimum(guess * factor, room), _TINY)
        change = (factor - 1) * np.sqrt(guess)
        agreement = (change * last_change).sum() / ((last_change**2).sum() + _TINY)
        momentum, last_change = number(np.clip(agreement, 0, _MOST_MOMENTUM)), change
        guess = scene * (scene / previous).clip(*_FACTORS) ** momentum
        wanted = np.where(iterations > done, scene, wanted) if is_traced(iterations) else scene
    return floor + wanted
