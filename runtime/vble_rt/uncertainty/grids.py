"""Differences and coarser grids, for arrays with channels first and any number of other axes."""

import numpy as np

from vble_rt.base.arrays import Floats

TINY = np.float32(1e-30)
_FURTHER_LEVELS = 6


def spatial_axes(planes: Floats) -> list[int]:
    """Those along which a value has a neighbour."""
    return [axis for axis in range(1, planes.ndim) if planes.shape[axis] > 1]


def ends(planes: Floats, axis: int) -> tuple[Floats, Floats]:
    """Views of the two ends of every link between neighbours along `axis`."""
    before = (slice(None),) * axis
    return planes[(*before, slice(-1))], planes[(*before, slice(1, None))]


def add_flow(planes: Floats, flow: Floats, axis: int) -> None:
    """Add, in place, the adjoint of `np.diff` applied to `flow`."""
    first, second = ends(planes, axis)
    first -= flow
    second += flow


def refined(coarse: Floats, shape: tuple[int, ...]) -> Floats:
    """Linear interpolation to the grid that is twice as fine."""
    for axis in range(coarse.ndim - 1, 0, -1):
        side = shape[axis]
        fine = np.empty((*coarse.shape[:axis], side, *coarse.shape[axis + 1 :]), coarse.dtype)
        source, target = coarse.swapaxes(0, axis), fine.swapaxes(0, axis)
        target[::2] = source[: (side + 1) // 2]
        target[1::2] = (source[:-1] + source[1:]) * 0.5
        coarse = fine
    return coarse


def coarsened(fine: Floats) -> Floats:
    """The adjoint of `refined`. It keeps the sum."""
    for axis in range(1, fine.ndim):
        source = fine.swapaxes(0, axis)
        shape = (*fine.shape[:axis], len(source) // 2 + 1, *fine.shape[axis + 1 :])
        fine = np.zeros(shape, fine.dtype)
        target, halves = fine.swapaxes(0, axis), source[1::2] * 0.5
        target[: (len(source) + 1) // 2] = source[::2]
        target[:-1] += halves
        target[1:] += halves
    return fine


def pyramid(planes: Floats, coarsest: int) -> list[Floats]:
    """`planes`, which are level 0, and their sums on each coarser level."""
    levels = [planes]
    for _ in range(coarsest):
        levels.append(coarsened(levels[-1]))
    return levels


def expanded(coarse: Floats, shape: tuple[int, ...], level: int) -> Floats:
    """Planes of a pyramid's `level`, interpolated to the `shape` of its level 0."""
    if not level:
        return coarse
    return refined(expanded(coarse, tuple(side // 2 + 1 for side in shape), level - 1), shape)


def collapsed(levels: list[Floats]) -> Floats:
    """The sum of a pyramid's levels, each interpolated to the finest."""
    total = levels[-1]
    for level in levels[-2::-1]:
        total = refined(total, level.shape)
        total += level
    return total


def local_sum(planes: Floats, level: int) -> Floats:
    """Over about `2**level` values along each axis, with soft edges."""
    return expanded(pyramid(planes, level)[-1], planes.shape, level)


def local_mean(planes: Floats, level: int, weights: Floats | None = None) -> Floats:
    weights = np.ones_like(planes[:1]) if weights is None else weights
    return local_sum(planes * weights, level) / (local_sum(weights, level) + TINY)


def nearest_mean(planes: Floats, weights: Floats, finest: int) -> Floats:
    """As `local_mean` on the level `finest`, but reaching further where nothing near has weight."""

    def gathered(values: Floats) -> Floats:
        levels = pyramid(values, finest + _FURTHER_LEVELS)[finest:]
        faded = [level / 2 ** ((values.ndim + 1) * n) for n, level in enumerate(levels)]
        return expanded(collapsed(faded), values.shape, finest)

    return gathered(planes * weights) / (gathered(weights) + TINY)
