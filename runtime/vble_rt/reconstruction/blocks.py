"""Covering a stack with overlapping blocks that fit in memory."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.reconstruction.volume_blur import grid_for
from vble_rt.tiling.tiles import plan_tiles

LARGEST_GRID = 28_000_000  # voxels; solving a block takes about 45 bytes for each
# Each block finds for itself the light that enters from past its faces, so a small margin will do.
_MARGIN = 12


class Block(NamedTuple):
    window: tuple[slice, ...]
    tapers: tuple[Floats, ...]
    """Along each axis."""

    @property
    def weight(self) -> Floats:
        """The weights of all blocks add up to one."""
        return np.asarray(np.einsum("z,i,j->zij", *self.tapers))


def plan_blocks(shape: tuple[int, ...], psf_shape: tuple[int, ...]) -> list[Block]:
    longest = list(shape)
    while True:
        axes = [
            [tile.rows for tile in plan_tiles((side, 1), 1, most, _MARGIN)]
            for side, most in zip(shape, longest, strict=True)
        ]
        sides = tuple(len(spans[0].weight) for spans in axes)
        if math.prod(grid_for(sides, psf_shape)) <= LARGEST_GRID or max(longest) <= 6 * _MARGIN:
            break
        longest[np.argmax(longest)] = int(0.9 * max(longest))
    return [
        Block(tuple(slice(s.start, s.stop) for s in spans), tuple(s.weight for s in spans))
        for spans in itertools.product(*axes)
    ]
