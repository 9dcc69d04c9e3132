"""Covering an observation with overlapping tiles of one size, and blending their results."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Array, Floats, Size

Window = tuple[slice, slice, slice]

# Tiles start at multiples of this many output pixels, so that a latent's grid falls on the scene
# as it would in one piece.
_GRID = 8


class _Span(NamedTuple):
    """In the observation's pixels. It may reach past the image, where it has no weight."""

    number: int
    start: int
    stop: int
    weight: Floats


class Tile(NamedTuple):
    rows: _Span
    columns: _Span
    scale: int

    @property
    def corner(self) -> Size:
        return self.rows.start, self.columns.start

    @property
    def size(self) -> Size:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    @property
    def window(self) -> Window:
        """The tile's part of the output's CHW planes."""
        return self._from(np.maximum(self.corner, 0))

    @property
    def weight(self) -> Floats:
        """For `window`. The weights of all tiles add up to one."""
        return np.outer(self.rows.weight, self.columns.weight)

    def inside(self, planes: Floats) -> Floats:
        """The part of the tile's own CHW planes that falls in `window`."""
        return planes[self._from(np.maximum(np.negative(self.corner), 0))]

    def _from(self, corner: Array) -> Window:
        top, left = corner * self.scale
        rows, columns = len(self.rows.weight), len(self.columns.weight)
        return slice(None), slice(top, top + rows), slice(left, left + columns)


def plan_tiles(size: Size, scale: int, longest: int, margin: int, beyond: int = 0) -> list[Tile]:
    """Tiles of an observation of `size` and of what lies `beyond` its edges.

    `longest`, `margin` and `beyond` are in output pixels.
    """
    overlap = -(-2 * margin // scale)
    longest = max(longest // scale, 3 * overlap, 1)
    spans = (_spans(side, scale, longest, overlap, beyond) for side in size)
    return [Tile(rows, columns, scale) for rows, columns in itertools.product(*spans)]


def blocks_of(tiles: list[Tile], longest: int) -> list[list[Tile]]:
    """Rectangles of tiles, of about equal size, that each cover no more than about `longest`."""
    axes = []
    for spans in [tile.rows for tile in tiles], [tile.columns for tile in tiles]:
        starts = sorted({span.start for span in spans})
        runs = np.array_split(starts, -(-spans[-1].stop // longest))
        axes.append([run.tolist() for run in runs if run.size])
    at = {tile.corner: tile for tile in tiles}
    return [
        [at[corner] for corner in itertools.product(*runs)] for runs in itertools.product(*axes)
    ]


def _spans(inner: int, scale: int, longest: int, overlap: int, beyond: int) -> list[_Span]:
    grid = _GRID // math.gcd(_GRID, scale)
    outer = math.ceil(beyond / scale / grid) * grid
    side = inner + 2 * outer
    count = max(-(-(side - overlap) // (longest - overlap)), 1)
    length = -(-(side + (count - 1) * overlap) // count)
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
    spans = []
    for number, (start, place) in enumerate(zip(starts, places, strict=True)):
        first = start - outer
        weight = (taper / coverage[place])[max(-first, 0) * scale : max(inner - first, 0) * scale]
        spans.append(_Span(number, first, first + length, weight.astype(np.float32)))
    return spans
