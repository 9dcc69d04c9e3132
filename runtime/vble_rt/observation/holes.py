"""A smooth first guess for missing pixels."""

from typing import cast

import numpy as np

from vble_rt.base.arrays import Floats, Mask


def fill_holes(planes: Floats, known: Mask) -> Floats:
    """CHW `planes` with each unknown value taken from ever coarser averages of known ones."""
    if known.all():
        return planes
    sums = np.where(known, planes, np.float32(0))
    return np.where(known, planes, _spread(sums, known.astype(np.float32)))


def _spread(sums: Floats, counts: Floats) -> Floats:
    means: Floats = sums / np.maximum(counts, 1)
    if counts.all() or max(sums.shape[1:]) == 1:
        return means
    coarse = _double(_spread(block_sums(sums), block_sums(counts)))
    return np.where(counts > 0, means, coarse[:, : sums.shape[1], : sums.shape[2]])


def block_sums(planes: Floats) -> Floats:
    """Over blocks of 2×2."""
    planes = np.pad(planes, [(0, 0), *((0, size % 2) for size in planes.shape[1:])])
    rows = planes[:, ::2] + planes[:, 1::2]
    return cast("Floats", rows[..., ::2] + rows[..., 1::2])


def _double(planes: Floats) -> Floats:
    blocks = np.pad(planes.repeat(2, 1).repeat(2, 2), [(0, 0), (1, 1), (1, 1)], mode="edge")
    rows = blocks[:, :-2] + 2 * blocks[:, 1:-1] + blocks[:, 2:]
    return cast("Floats", (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16)
