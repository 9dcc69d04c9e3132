"""Searching for the kernel: many starts at half size, of which the likeliest are finished."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.blind.evidence import refine, surprise
from vble_rt.blind.pyramid import LEVEL_RATIO, Pyramid
from vble_rt.blind.shapes import likeliest_disk, shapes_like
from vble_rt.blind.sharp_edges import USUAL_COSTS, fit_to_edges
from vble_rt.blind.spectrum import Periodogram, segments_of
from vble_rt.blind.support import centred, pruned, zoomed

LONGEST = 129  # pixels
_LONGEST_SHARE = 0.3  # of the image's shorter side
_SMALLEST_LEVEL = 22  # pixels a side
_HEATS = 2  # the level at which the starts are compared
_WINDOWS, _LAST_WINDOWS = 2, 4
_MARGIN = 3
_SEGMENT = 128
_SEED = np.pad(np.outer([1, 4, 1], [1, 4, 1]) / 36, 2).astype(np.float32)
# A free kernel also fits the scene's quirks, which is worth about this many nats a pixel.
_OVERFIT = 0.01


class _Route(NamedTuple):
    """A way down the pyramid. A start on level L suits kernels of up to 5·√2ᴸ pixels."""

    level: int
    costs: tuple[float, float] = USUAL_COSTS
    refined_from: int = _HEATS
    """Coarser levels are fitted to edges alone."""


_FEW_EDGES, _MANY_EDGES = (2e-2, 2e-3), (2e-3, 5e-4)
_STARTS = (
    _Route(2),
    _Route(4),
    _Route(5, _FEW_EDGES),
    _Route(5, _MANY_EDGES, 3),
    _Route(6),
    _Route(6, (1e-2, 2e-3), 4),
    _Route(7, (1e-2, 1e-3), 3),
    _Route(8, refined_from=5),
    _Route(9, (1e-2, 1e-3), 4),
)


class Search:
    """Its stages come in order: `starts`, `finalist`, `polished`."""

    def __init__(self, pyramid: Pyramid) -> None:
        self.pyramid = pyramid
        self._longest = min(_LONGEST_SHARE * min(pyramid.shape), LONGEST)
        segments = segments_of(pyramid.brightness.values, pyramid.brightness.known, _SEGMENT)
        self._spectrum = Periodogram(segments) if len(segments) else None

    def starts(self, share: slice) -> list[Floats]:
        """Kernels on the level `_HEATS`, from a share of the routes."""
        coarsest = np.log(min(self.pyramid.shape) / _SMALLEST_LEVEL) / np.log(LEVEL_RATIO)
        routes = [route for route in _STARTS if route.level <= max(coarsest, _HEATS)]
        return [self._descend(_SEED, route, _HEATS) for route in routes[share]]

    def finalist(self, starts: list[Floats], count: int) -> Floats:
        """The likeliest of the disk and of `count` starts that are taken to full size."""
        best, *others = self._ranked(starts, _HEATS)
        variants = [
            # With room to find parts of the path that were missed.
            self._descend(self._on_level(best, 2, 5), _Route(_HEATS + 2, refined_from=4), _HEATS),
            # The spectrum cannot tell a kernel from its mirror image, so fits often mix the two.
            self._descend(self._on_level(best[::-1, ::-1], 1), _Route(_HEATS + 1), _HEATS),
            # Without the haze that a texture may have put on it.
            self._descend(
                self._on_level(pruned(best, 0.25), 0), _Route(_HEATS, _FEW_EDGES), _HEATS
            ),
        ]
        heats = self._ranked([best, *others[: count - 1], *variants], _HEATS)
        finals = [
            self._descend(self._on_level(kernel, -1), _Route(_HEATS - 1), 0)
            for kernel in heats[:count]
        ]
        return self._ranked(finals + self._disks, 0)[0]

    def polished(self, kernel: Floats) -> Floats:
        """The likeliest kernel near this one, free or of a simple shape, and centred."""
        # A kernel that is nearly right often comes out of a second descent wholly right.
        again = self._descend(self._on_level(kernel, _HEATS), _Route(_HEATS), 0)
        kernel = self._ranked([kernel, again], 0)[0]
        windows = self.pyramid.windows(0, _LAST_WINDOWS)
        kernel = centred(refine(windows, np.pad(centred(kernel), 2), 20))
        if not self._spectrum:
            return kernel
        candidates = [kernel, *self._disks, *shapes_like(kernel, self._spectrum)]
        scores = self._scores(candidates, 0)
        scores[0] += _OVERFIT
        return candidates[int(np.argmin(scores))]

    @cached_property
    def _disks(self) -> list[Floats]:
        return [likeliest_disk(self._spectrum, self._longest)] if self._spectrum else []

    def _descend(self, kernel: Floats, route: _Route, last: int) -> Floats:
        """From `kernel` on the route's level to one on the level `last`."""
        for level in range(route.level, last - 1, -1):
            windows = self.pyramid.windows(level, _WINDOWS)
            longest = self._longest / LEVEL_RATIO**level
            if level < route.level:
                kernel = zoomed(kernel, LEVEL_RATIO, _MARGIN, longest)
            kernel = fit_to_edges(windows, kernel, route.costs)
            if level <= route.refined_from:
                kernel = refine(windows, zoomed(kernel, 1, _MARGIN, longest), 8 if level else 12)
        return kernel

    def _on_level(self, kernel: Floats, coarser_by: int, margin: int = _MARGIN) -> Floats:
        return zoomed(kernel, LEVEL_RATIO**-coarser_by, margin, self._longest)

    def _scores(self, kernels: list[Floats], level: int) -> Floats:
        windows = self.pyramid.windows(level, _WINDOWS)
        room = tuple(np.max([kernel.shape for kernel in kernels], 0))
        return np.array([surprise(windows, kernel, room).mean for kernel in kernels])

    def _ranked(self, kernels: list[Floats], level: int) -> list[Floats]:
        return [kernels[index] for index in np.argsort(self._scores(kernels, level))]
