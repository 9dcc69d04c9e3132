"""Restoring photon counts: coarser where they are few, and without loss or gain of light.

The networks take single photons for points of light. The sum of a block of counts is a count too,
so such areas are restored from blocks that hold enough of them. The detail that this gives up, and
the blur that it leaves, lie far below the noise.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage

from vble_rt.base.arrays import Floats, smooth
from vble_rt.forward.noise import Noise, ShotNoise
from vble_rt.forward.operators import Operator
from vble_rt.observation.holes import block_sums, fill_holes
from vble_rt.observation.problem import Problem
from vble_rt.observation.richardson_lucy import Linear

Estimate = tuple[Floats, Floats]  # a CHW mean and variance

_TOO_FEW, _ENOUGH = 1.0, 8.0  # photons in a value, between which the finer estimate takes over
_LEAST_RANGE = 6.0  # that the networks are shown, in standard deviations of the noise
_ROOT_NOISE = 0.9  # under 1, as it is for a few photons
_MOST_SHOWN = 16 * _ENOUGH
_LEAST_SHARE = 0.03  # of the area, to be worth a coarser estimate
_SMALLEST_SIDE, _MOST_HALVINGS = 10, 4
_LOST_DETAIL = 0.08  # by each halving, as a share of the light
_HIDDEN = 4  # the lost variance behind a blur or a reduction, over what shows through it
_SURPRISING = (22.0, 32.0)  # deviances of a count, between which it becomes a point of light
_BALANCED_SIDE = 65  # pixels over which the light is made to match


def with_few_photons(
    estimate: Estimate, problem: Problem, shot: ShotNoise, restore: Callable[[Problem], Estimate]
) -> Estimate:
    """`estimate` of the problem's scene, replaced where photons are few."""

    def refined(fine: Estimate, means: Floats, sizes: Floats, operator: Operator) -> Estimate:
        """`means` are of blocks, in each of which `sizes` values are known."""
        size = float(sizes[sizes > 0].mean())
        photons = size * shot.photons(ndimage.uniform_filter(means, (1, 7, 7))).mean(0)
        is_last = min(means.shape[1:]) < 2 * _SMALLEST_SIDE or size > 4**_MOST_HALVINGS / 2
        if is_last or np.mean(photons < (_TOO_FEW * _ENOUGH) ** 0.5) < _LEAST_SHARE:
            return fine
        # Small grids of blocks are cheap enough to be laid in two ways, whose errors differ.
        shifts = (0, 1) if size > 2 else (0,)
        rough, variance = np.mean(
            [coarser(means, sizes, shift, len(shifts) - 1) for shift in shifts], 0
        )
        # A bright neighbour would bleed into a block.
        nearby = ndimage.maximum_filter(size * shot.photons(rough).mean(0, keepdims=True), 5)
        share = smooth(_ramp(np.log(nearby + 1e-9), *np.log([_TOO_FEW, _ENOUGH])), 2)
        share = operator.spread(np.maximum(share, _standing_out(means, rough, sizes, shot)))
        lost = _lost_variance(means, rough, sizes, shot)
        variance = operator.spread(variance + lost * (_HIDDEN if operator.filters else 1))
        mean = np.pad(
            _enlarged(rough, operator.scale), [(0, 0), *np.transpose(operator.margins)], "edge"
        )
        return mean + share * (fine[0] - mean), variance + share * (fine[1] - variance)

    def coarser(means: Floats, sizes: Floats, shift: int, most_shift: int) -> Estimate:
        """On the grid of `means`, from blocks of 2×2 of them."""
        padding = [(0, 0), *[(shift, most_shift - shift)] * 2]
        sums, sizes = (block_sums(np.pad(planes, padding)) for planes in (means * sizes, sizes))
        blocks = fill_holes(sums / np.maximum(sizes, 1), sizes > 0)
        found = refined(_denoised(blocks, sizes, shot, restore), blocks, sizes, Operator.of())
        inside = np.s_[:, shift : shift + means.shape[1], shift : shift + means.shape[2]]
        return _enlarged(found[0], 2)[inside], _enlarged(found[1], 2, order=1)[inside]

    return refined(estimate, problem.observed, problem.known.astype(np.float32), problem.operator)


def with_light_conserved(
    scene: Floats, problem: Problem, shot: ShotNoise, linear: Linear
) -> Floats:
    """With no less light than a value can hold, and in each area as much as was counted."""
    least = min(shot.black, float(problem.observed.min()))
    light, counted = np.maximum(scene - least, 0), (problem.observed - least) * problem.known
    spare = 1e-4 * shot.gain  # so that an area with no light stays as it is
    for summed in _widely, lambda planes: planes.mean((1, 2), keepdims=True):
        # Light beyond the range is balanced already, and must not take up the sky's errors.
        weights = np.minimum(light, 1)
        lack = summed(counted - linear.observe(light) * problem.known)
        share = lack / (summed(linear.observe(weights) * problem.known).clip(0) + spare)
        light += weights * problem.operator.spread(
            np.broadcast_to(share.clip(-1, 3), counted.shape)
        )
    light += least
    return light


def _widely(planes: Floats) -> Floats:
    for _ in range(2):
        planes = ndimage.uniform_filter(planes, (1, _BALANCED_SIDE, _BALANCED_SIDE))
    return planes


def _ramp(values: Floats, low: float, high: float) -> Floats:
    return np.asarray(((values - low) / (high - low)).clip(0, 1), np.float32)


def _standing_out(means: Floats, rough: Floats, sizes: Floats, shot: ShotNoise) -> Floats:
    """1 round values that hold more photons than the `rough` estimate can explain."""
    counted, expected = (
        np.maximum(sizes * (shot.gain * values + shot.intercept) / shot.gain**2, 0.002)
        for values in (np.maximum(means, rough), rough)
    )
    deviance = 2 * (counted * np.log(counted / expected) - counted + expected)
    share = _ramp(deviance.max(0, keepdims=True), *_SURPRISING)
    return smooth(ndimage.maximum_filter(share, (1, 3, 3)), 1)


def _lost_variance(means: Floats, rough: Floats, sizes: Floats, shot: ShotNoise) -> Floats:
    """Of the detail that `rough` lacks: the usual share, and what clearly exceeds the noise."""
    noise = np.maximum(shot.gain * rough + shot.intercept, 0) / np.maximum(sizes, 1)
    light = rough - shot.black
    # Points of light take the finer estimate, and say nothing of the texture between them.
    squares = np.minimum((means - rough) ** 2, 16 * noise + (4 * shot.gain / sizes.max()) ** 2)
    unexplained = _widely((squares - noise) * (sizes > 0)) / (_widely(light**2) + 1e-12)
    return np.asarray(light**2 * (_LOST_DETAIL**2 + unexplained.clip(0, 1)), np.float32)


def _denoised(
    means: Floats, sizes: Floats, shot: ShotNoise, restore: Callable[[Problem], Estimate]
) -> Estimate:
    size, known = float(sizes[sizes > 0].mean()), sizes > 0
    # Brighter areas take the finer estimate, and would only widen the range.
    means = np.minimum(means, shot.black + shot.light_of(_MOST_SHOWN / size))
    # Anscombe's square root gives every count about the same noise.
    per_unit, dark = size / shot.gain, size * shot.intercept / shot.gain**2
    roots = 2 * np.sqrt(np.maximum(per_unit * means + dark, 0) + 3 / 8)
    low, high = np.percentile(roots, [0.1, 99.9]).tolist()
    spare = max(_LEAST_RANGE - (high - low), 0) / 2
    low, span = low - spare, high - low + 2 * spare
    noise = Noise.even(_ROOT_NOISE / span)
    if sizes[known].min() < size / 2:  # blocks at an edge or among holes
        noise = noise.scaled(np.sqrt(size / np.maximum(sizes, 1)))
    mean, variance = restore(Problem((roots - low) / span, known, Operator.of(), noise))
    half = np.maximum(low + span * mean, 2 * np.sqrt(3 / 8)) / 2
    # The inverse of the root's mean, which is lower than the mean's root (Mäkitalo and Foi, 2013).
    counts = half**2 - 1 / 8 + (1.5**0.5 / 8 - 11 / 32 / half + 5 * 1.5**0.5 / 64 / half**2) / half
    return (counts - dark) / per_unit, variance * (span * half / per_unit) ** 2


def _enlarged(planes: Floats, factor: int, order: int = 3) -> Floats:
    if factor == 1:
        return planes
    zoom = partial(ndimage.zoom, zoom=factor, order=order, mode="reflect", grid_mode=True)
    # Held between the nearest values, or it would ring beside a bright area.
    low, high = (
        extreme(planes, (1, 3, 3)).repeat(factor, 1).repeat(factor, 2)
        for extreme in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    return np.asarray(np.stack([zoom(plane) for plane in planes]).clip(low, high))
