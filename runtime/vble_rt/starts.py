"""The linear starts of a blurred image's tiles, made for a block of tiles at a time.

A blur is undone from much further away than tiles can afford to overlap. The linear start is cheap
enough to look that far, and what follows it only needs to look nearby.
"""

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.arrays import Floats, Size
from vble_rt.linear import linear_estimate
from vble_rt.operators import Operator
from vble_rt.problem import Problem
from vble_rt.tiles import Tile, blocks_of

# In output pixels. Holes take several times the memory.
_BLOCK, _BLOCK_WITH_HOLES = 2100, 1200
_REACHES_READ, _MOST_READ = 10, 256


def wide_starts(problem: Problem, tiles: list[Tile], operator: Operator) -> dict[Size, Floats]:
    """The scene of each tile, by its corner."""
    scale, starts = operator.scale, {}
    around = np.minimum(np.sum(operator.reach, 0) * _REACHES_READ, _MOST_READ) // scale
    for block in blocks_of(tiles, (_BLOCK if problem.known.all() else _BLOCK_WITH_HOLES) // scale):
        first, end = np.array(block[0].corner), np.add(block[-1].corner, block[-1].size)
        (top, left), (bottom, right) = np.maximum(first - around, 0), end + around
        wide = linear_estimate(problem.part(np.s_[:, top:bottom, left:right], operator))
        # Half precision is far finer than a start's errors.
        own = _cut(wide, first - (top, left), end - first, operator).astype(np.float16)
        del wide
        for tile in block:
            starts[tile.corner] = _cut(own, tile.corner - first, tile.size, operator)
    return starts


def _cut(scene: Floats, corner: ArrayLike, size: ArrayLike, operator: Operator) -> Floats:
    """The scene behind a window of the observation."""
    top, left = np.multiply(corner, operator.scale)
    rows, columns = operator.scene_size(size)
    return scene[:, top : top + rows, left : left + columns]
