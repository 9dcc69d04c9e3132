"""Covering an observation with overlapping tiles of one size, and blending their results."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from vble_rt.arrays import Floats, Size

Window = tuple[slice, slice, slice]

# Tiles start at multiples of this many output pixels, so that a latent's grid falls on the scene
# as it would in one piece.
_GRID = 8


class _Span(NamedTuple):
    number: int
    start: int
    stop: int
    weight: Floats


class Tile(NamedTuple):
    rows: _Span
    columns: _Span

    @property
    def corner(self) -> Size:
        return self.rows.start, self.columns.start

    @property
    def size(self) -> Size:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    def window(self, scale: int = 1) -> Window:
        """The tile's part of CHW planes that are `scale` times larger than the observation."""
        rows, columns = (slice(span.start * scale, span.stop * scale) for span in self)
        return slice(None), rows, columns

    @property
    def weight(self) -> Floats:
        """On the output's grid. The weights of all tiles add up to one."""
        return np.outer(self.rows.weight, self.columns.weight)


def plan_tiles(size: Size, scale: int, longest: int, margin: int) -> list[Tile]:
    """Tiles of an observation of `size`. `longest` and `margin` are in output pixels."""
    overlap = -(-2 * margin // scale)
    longest = max(longest // scale, 3 * overlap, 1)
    spans = (_spans(side, scale, longest, overlap) for side in size)
    return [Tile(*pair) for pair in itertools.product(*spans)]


def blocks_of(tiles: list[Tile], longest: int) -> list[list[Tile]]:
    """Rectangles of tiles, of about equal size, that each cover no more than about `longest`."""
    axes = []
    for spans in zip(*tiles, strict=True):
        starts = sorted({span.start for span in spans})
        runs = np.array_split(starts, -(-spans[-1].stop // longest))
        axes.append([run.tolist() for run in runs if run.size])
    at = {tile.corner: tile for tile in tiles}
    return [
        [at[corner] for corner in itertools.product(*runs)] for runs in itertools.product(*axes)
    ]


def _spans(side: int, scale: int, longest: int, overlap: int) -> list[_Span]:
    count = max(-(-(side - overlap) // (longest - overlap)), 1)
    length = -(-(side + (count - 1) * overlap) // count)
    grid = _GRID // math.gcd(_GRID, scale)
    length += (side - length) % grid
    while count > 1 and math.ceil((side - length) / grid / (count - 1)) * grid > length - overlap:
        length += grid
    starts = np.unique(
        np.linspace(0, (side - length) // grid, count).round().astype(int) * grid
    ).tolist()
    from_edge = np.minimum(np.arange(length * scale), np.arange(length * scale)[::-1]) + 0.5
    # Cubed, so that the pixels nearest a cut count for next to nothing.
    taper = np.minimum(from_edge / max(overlap * scale, 1), 1) ** 3
    places = [slice(start * scale, (start + length) * scale) for start in starts]
    coverage = np.zeros(side * scale)
    for place in places:
        coverage[place] += taper
    return [
        _Span(number, start, start + length, (taper / coverage[place]).astype(np.float32))
        for number, (start, place) in enumerate(zip(starts, places, strict=True))
    ]
