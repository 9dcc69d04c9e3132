"""Reconstructing an image from the data of a user's own linear operator."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from vble_rt.base.arrays import Floats, unmasked
from vble_rt.base.layout import Layout, check_size
from vble_rt.forward.noise import typical_level
from vble_rt.observation.channels import group_channels
from vble_rt.reconstruction.admm import Admm
from vble_rt.reconstruction.least_squares import LeastSquares, likeliest_noise, roughness_of
from vble_rt.reconstruction.plug_and_play import Denoise, View, alternate
from vble_rt.reconstruction.solution import Solution
from vble_rt.reconstruction.user_operator import UserOperator
from vble_rt.uncertainty.error_model import ErrorModel, Evidence

_ROUNDS = {"fast": 8, "normal": 16, "best": 40}
_FIRST_LEVEL, _LAST_LEVEL = 0.18, 0.05  # of the range
_AVERAGED = 0.3  # the share of the rounds, at the end, whose mean is the result
_TYPICAL_ROUGHNESS = 0.4  # of an image's standard deviation
_ERROR_DRAWS, _POOLING = 4, 2.5  # pixels
_OF_DOUBT = 3.4  # set on photographs, so that 90% intervals hold


def layout_of(shape: Sequence[int]) -> Layout:
    sides = tuple(shape) if np.ndim(shape) == 1 else ()
    if len(sides) not in (2, 3) or not all(isinstance(n, Integral) and n > 0 for n in sides):
        raise ValueError(f"shape must be (H, W) or (H, W, C), not {shape!r}")
    check_size(int(sides[0]) * int(sides[1]), "the image")
    return Layout.of(np.broadcast_to(0, sides), -1)


def reconstruct(
    y: ArrayLike,
    operator: Any,
    layout: Layout,
    noise: ArrayLike | str,
    limits: tuple[float, float] | None,
    denoise: Denoise,
    effort: str,
    seed: int,
    progress: Callable[[float], object] | None,
) -> tuple[Solution, Floats]:
    """And the linear estimate that it started from."""
    stated = _posed(y, operator, layout, noise)
    flat, roughness = _first_guess(stated)
    if isinstance(noise, str):
        stated = replace(stated, noise=stated.noise + likeliest_noise(stated, roughness, flat))
    problem = stated.with_least_noise(roughness)
    start = problem.smoothest(roughness, flat)

    rounds = _ROUNDS[effort]
    black, span = _range(start, limits, roughness)
    levels = np.geomspace(_FIRST_LEVEL, _LAST_LEVEL, rounds).tolist()
    step, averaged = Admm(problem, start, black, span, levels), round(_AVERAGED * rounds)
    mean, doubt = np.zeros_like(start), np.zeros_like(start)
    views = [View(turn % 8) for turn in range(rounds)]
    for done, (_, std) in enumerate(alternate(step, denoise, views), 1):
        if done > rounds - averaged:
            mean += step.estimate / averaged
            doubt += std**2 / averaged
        if progress:
            progress(done / rounds)

    std = _std(problem, mean, doubt, span, np.random.default_rng([seed, 2]))
    forward, adjoint = problem.operator.forward, problem.operator.adjoint
    residual = np.where(np.isfinite(stated.noise), problem.data - forward(mean), np.nan)
    evidence = Evidence(forward, adjoint, stated.noise, residual)
    deviation = functools.partial(ErrorModel(mean, std, evidence).deviation, seed)
    typical = typical_level(stated.noise[np.isfinite(stated.noise)])
    return Solution(mean, std, deviation, typical, rounds, problem.misfit(mean)), start


def _posed(y: ArrayLike, operator: Any, layout: Layout, noise: ArrayLike | str) -> LeastSquares:
    """With "auto", the noise is left at 0."""
    data = np.asarray(unmasked(y) if isinstance(y, np.ma.MaskedArray) else y)
    if data.dtype.kind not in "buifc" or not data.size:
        raise ValueError(f"y must hold real or complex numbers, not {data.size} of {data.dtype}")
    levels = np.asarray(0.0 if isinstance(noise, str) and noise == "auto" else noise)
    if levels.dtype.kind not in "uif" or (levels < 0).any():
        raise ValueError(f'noise must be "auto" or standard deviations, not {noise!r}')
    try:
        levels = np.broadcast_to(levels.astype(np.float64), data.shape)
    except ValueError:
        raise ValueError(f"noise has shape {levels.shape} but y has {data.shape}") from None
    is_seen = np.isfinite(data) & np.isfinite(levels)
    if not is_seen.any():
        raise ValueError("no value of y is known: all are NaN, or have a noise that is not finite")
    checked = UserOperator(operator, layout, data)
    return LeastSquares(
        checked,
        checked.real(np.where(is_seen, data, 0)),
        checked.for_each_part(np.where(is_seen, levels, np.inf)),
    )


def _first_guess(problem: LeastSquares) -> tuple[Floats, float]:
    """The best even image, and the roughness that a photograph needs to explain the rest."""
    operator, is_seen = problem.operator, np.isfinite(problem.noise)
    white = np.random.default_rng(0).standard_normal(operator.shape)
    scene = sum(
        ndimage.gaussian_filter(white, (0, size, size)) * size for size in (0.7, 2, 6, 18)
    ) + np.zeros(operator.shape)
    scene = (scene - scene.mean()) / (scene.std() or 1)
    even, varied = (operator.forward(x)[is_seen] for x in (np.ones_like(scene), scene))
    data = problem.data[is_seen]
    # An operator that takes differences cannot see the level, which then stays at 0.
    level = np.vdot(even, data) / (np.vdot(even, even) + 1e-9 * np.vdot(varied, varied) or 1)
    spread = np.linalg.norm(data - level * even) / (np.linalg.norm(varied) or 1)
    roughness = _TYPICAL_ROUGHNESS * max(spread, 1e-6 * abs(level)) or 1e-6
    return np.full(operator.shape, level), float(roughness)


def _range(
    start: Floats, limits: tuple[float, float] | None, roughness: float
) -> tuple[Floats, Floats]:
    """Black and span, C×1×1. Colours share theirs, and other bands each have their own."""
    bounds = np.empty((2, len(start), 1, 1))
    for source, target in group_channels(start, np.ones(start.shape, bool), "auto", True, True):
        found = limits or np.percentile(start[source], [0.1, 99.9])
        bounds[:, target] = np.reshape(found, (2, 1, 1, 1))
    return bounds[0], np.maximum(bounds[1] - bounds[0], 1e-3 * roughness)


def _std(
    problem: LeastSquares, mean: Floats, doubt: Floats, span: Floats, rng: np.random.Generator
) -> Floats:
    """A Gaussian model tells how much the operator leaves open, and the prior's `doubt` where."""
    roughness = np.maximum(roughness_of(mean), 0.01 * span)
    draws = [problem.drawn_error(roughness, rng) for _ in range(_ERROR_DRAWS)]
    variance = ndimage.gaussian_filter(np.mean(np.square(draws), 0), (0, _POOLING, _POOLING))
    # The mean lacks the detail that the data does not show, so the truth is rougher than it is.
    hidden = np.mean([roughness_of(draw) ** 2 for draw in draws], 0) / roughness**2
    # Deep in a hole the mean is smooth, but that is no reason for trust.
    unseen = variance / (variance + roughness**2)
    doubt = (unseen * doubt.mean((1, 2), keepdims=True) + (1 - unseen) * doubt) * span**2
    factor = _OF_DOUBT * doubt / roughness**2 / (1 - hidden).clip(0.04) ** 0.75
    # Where the data hides nothing, the error is the noise's, whatever the prior thinks.
    return np.asarray(np.sqrt(variance * factor ** np.minimum(2 * hidden, 1)))
