"""The linear starts of a blurred image's tiles, made for a block of tiles at a time.

A blur is undone from much further away than tiles can afford to overlap. The linear start is cheap
enough to look that far, and what follows it only needs to look nearby.
"""

from contextlib import closing

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.base.arrays import Floats, Size
from vble_rt.base.workers import in_order
from vble_rt.forward.operators import Operator
from vble_rt.observation.local_range import has_bright_parts
from vble_rt.observation.observation import Observation
from vble_rt.start.wiener import linear_estimate
from vble_rt.tiling.tiles import Tile, blocks_of

# In output pixels. Holes and noise that varies take several times the memory.
_BLOCK, _SMALL_BLOCK = 2100, 1200
_REACHES_READ, _MOST_READ = 10, 256


def wide_starts(
    observation: Observation, tiles: list[Tile], operator: Operator, workers: int
) -> dict[Size, Floats]:
    """The scene of each tile, by its corner."""
    around = np.minimum(np.sum(operator.reach, 0) * _REACHES_READ, _MOST_READ) // operator.scale

    def start(block: list[Tile]) -> dict[Size, Floats]:
        first, end = np.array(block[0].corner), np.add(block[-1].corner, block[-1].size)
        low, high = first - around, end + around
        if not observation.operator.continuation:
            low, high = np.maximum(low, 0), np.minimum(high, observation.known.shape[1:])
        window = observation.part(tuple(low), tuple(high - low), operator)
        if has_bright_parts(window):  # their rings would reach every tile
            return {}
        window = window.for_start()  # which lets go of an estimated noise's many planes
        wide = linear_estimate(window)
        # Half precision is far finer than a start's errors.
        own = _cut(wide, first - low, end - first, operator).astype(np.float16)
        return {tile.corner: _cut(own, tile.corner - first, tile.size, operator) for tile in block}

    is_plain = not observation.noise.varies and observation.known.all()
    longest = (_BLOCK if is_plain else _SMALL_BLOCK) // operator.scale
    with closing(in_order(start, blocks_of(tiles, longest), workers)) as blocks:
        return {corner: scene for block in blocks for corner, scene in block.items()}


def _cut(scene: Floats, corner: ArrayLike, size: ArrayLike, operator: Operator) -> Floats:
    """The scene behind a window of the observation."""
    top, left = np.multiply(corner, operator.scale)
    rows, columns = operator.scene_size(size)
    return scene[:, top : top + rows, left : left + columns]
