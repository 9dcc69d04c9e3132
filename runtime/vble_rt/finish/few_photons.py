"""Restoring photon counts: coarser where they are few, and without loss or gain of light.

The networks take single photons for points of light. The sum of a block of counts is a count too,
so such areas are restored from blocks that hold enough of them. The detail that this gives up, and
the blur that it leaves, lie far below the noise.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from vble_rt.base.arrays import Floats, smooth
from vble_rt.forward.noise import ShotNoise
from vble_rt.forward.operators import Operator
from vble_rt.observation.holes import block_sums, fill_holes
from vble_rt.observation.problem import Problem
from vble_rt.observation.richardson_lucy import Linear

Estimate = tuple[Floats, Floats]  # a CHW mean and variance

_TOO_FEW, _ENOUGH = 1.5, 8.0  # photons in a value, between which the finer estimate takes over
_MOST_SHOWN = 16 * _ENOUGH
_LEAST_SHARE = 0.03  # of the area, to be worth a coarser estimate
_SMALLEST_SIDE, _MOST_HALVINGS = 8, 4
_LOST_DETAIL = 0.25  # as a share of the noise in a block
_BALANCED_SIDE = 49  # pixels over which the light is made to match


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
        sums, block_sizes = block_sums(means * sizes), block_sums(sizes)
        blocks = fill_holes(sums / np.maximum(block_sizes, 1), block_sizes > 0)
        coarse = _denoised(blocks, block_sizes, shot, restore)
        mean, variance = refined(coarse, blocks, block_sizes, Operator.of())
        variance = variance + _LOST_DETAIL**2 * shot.std(mean) ** 2 / (4 * size)
        # A bright neighbour would bleed into a block.
        nearby = ndimage.maximum_filter(size * shot.photons(mean).mean(0, keepdims=True), 3)
        share = np.log(nearby.clip(_TOO_FEW, _ENOUGH) / _TOO_FEW) / np.log(_ENOUGH / _TOO_FEW)
        share, mean, variance = (
            _enlarged(planes, order, means.shape, operator)
            for planes, order in ((share, 1), (mean, 3), (variance, 1))
        )
        return mean + share * (fine[0] - mean), variance + share * (fine[1] - variance)

    return refined(estimate, problem.observed, problem.known.astype(np.float32), problem.operator)


def with_light_conserved(
    scene: Floats, problem: Problem, shot: ShotNoise, linear: Linear
) -> Floats:
    """With no less light than a value can hold, and in each area as much as was counted."""

    def nearby(planes: Floats) -> Floats:
        for _ in range(2):
            planes = ndimage.uniform_filter(planes, (1, _BALANCED_SIDE, _BALANCED_SIDE))
        return planes

    least = min(shot.black, float(problem.observed.min()))
    light, counted = np.maximum(scene - least, 0), (problem.observed - least) * problem.known
    spare = 1e-4 * shot.gain  # so that an area with no light keeps a ratio of 1
    for summed in nearby, lambda planes: planes.mean((1, 2), keepdims=True):
        predicted = linear.observe(light) * problem.known
        ratio = ((summed(counted) + spare) / (summed(predicted).clip(0) + spare)).clip(0, 4)
        light *= problem.operator.spread(np.broadcast_to(ratio, counted.shape))
    light += least
    return light


def _denoised(
    means: Floats, sizes: Floats, shot: ShotNoise, restore: Callable[[Problem], Estimate]
) -> Estimate:
    size, known = float(sizes[sizes > 0].mean()), sizes > 0
    # Brighter areas take the finer estimate, and would only widen the range.
    means = np.minimum(means, shot.black + shot.light_of(_MOST_SHOWN / size))
    low, high = np.percentile(means, [0.1, 99.9]).tolist()
    span = max(high - low, 4 * float(shot.std(np.asarray(high))) / size**0.5)
    observed = (means - low) / np.float32(span)
    in_blocks = shot.of_means(size, low, span).typical_of(observed[known])
    noise = in_blocks.in_window(observed, known, lambda planes: planes)
    noise = noise.scaled(np.sqrt(size / smooth(np.maximum(sizes, 1), 1)))
    mean, variance = restore(Problem(observed, known, Operator.of(), noise, in_blocks.likelihood))
    return low + span * mean, span**2 * variance


def _enlarged(blocks: Floats, order: int, shape: tuple[int, ...], operator: Operator) -> Floats:
    """Interpolated from blocks of 2×2 in an observation of `shape` to the operator's scene."""
    scale = operator.scale
    fine = np.stack(
        [
            ndimage.zoom(one, 2 * scale, order=order, mode="reflect", grid_mode=True)
            for one in blocks
        ]
    )
    frame = fine[:, : shape[1] * scale, : shape[2] * scale]
    return np.pad(frame, [(0, 0), *np.transpose(operator.margins)], mode="edge")
