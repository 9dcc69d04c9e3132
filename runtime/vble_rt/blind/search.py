"""Searching for the kernel: many starts at half size, of which the likeliest are finished."""

from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.blind.evidence import refine, surprise
from vble_rt.blind.pyramid import LEVEL_RATIO, Pyramid
from vble_rt.blind.shapes import likeliest_disk, shapes_like
from vble_rt.blind.sharp_edges import fit_to_edges
from vble_rt.blind.spectrum import Periodogram
from vble_rt.blind.support import centred, pruned, zoomed

LONGEST = 129  # pixels
_LONGEST_SHARE = 0.3  # of the image's shorter side
_SMALLEST_LEVEL = 22  # pixels a side
_HEATS = 2  # the level at which the starts are compared
_FINALISTS = 2
_WINDOWS, _LAST_WINDOWS = 2, 4
_MARGIN = 3
_SEED = np.pad(np.outer([1, 4, 1], [1, 4, 1]) / 36, 2).astype(np.float32)
# A free kernel also fits the scene's quirks, which is worth about this many nats a pixel.
_OVERFIT = 0.01


class _Route(NamedTuple):
    """A way down the pyramid. A start on level L suits kernels of up to 5·√2ᴸ pixels."""

    level: int
    costs: tuple[float, float] = (4e-3, 1e-3)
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
    def __init__(self, pyramid: Pyramid) -> None:
        self._pyramid = pyramid
        self._longest = min(_LONGEST_SHARE * min(pyramid.shape), LONGEST)

    def kernel(self) -> Floats:
        """The likeliest one found, centred."""
        heats = self._heats()
        finals = [self._finished(kernel) for kernel in heats[:_FINALISTS]]
        best = self._ranked(finals, 0)[0]
        # A kernel that is nearly right often comes out of a second descent wholly right.
        again = self._descend(self._on_level(best, _HEATS), _Route(_HEATS), 0)
        best = self._ranked([best, again], 0)[0]
        windows = self._pyramid.windows(0, _LAST_WINDOWS)
        best = centred(refine(windows, np.pad(centred(best), 2), 20))

        brightness = self._pyramid.brightness
        if not (spectrum := Periodogram.of(brightness.values, brightness.known, 128)):
            return best
        shapes = [likeliest_disk(spectrum, self._longest), *shapes_like(best, spectrum)]
        scores = self._scores([best, *shapes], 0)
        scores[0] += _OVERFIT
        return [best, *shapes][int(np.argmin(scores))]

    def _heats(self) -> list[Floats]:
        """Kernels on the level `_HEATS`, the likeliest first."""
        coarsest = np.log(min(self._pyramid.shape) / _SMALLEST_LEVEL) / np.log(LEVEL_RATIO)
        routes = [route for route in _STARTS if route.level <= max(coarsest, _HEATS)]
        kernels = self._ranked([self._descend(_SEED, route, _HEATS) for route in routes], _HEATS)
        # The spectrum cannot tell a kernel from its mirror image, so fits often mix the two.
        best = kernels[0]
        variants = [
            self._descend(self._on_level(best, 2, 5), _Route(_HEATS + 2, refined_from=4), _HEATS),
            self._descend(self._on_level(best[::-1, ::-1], 1), _Route(_HEATS + 1), _HEATS),
            self._descend(
                self._on_level(pruned(best, 0.25), 0), _Route(_HEATS, _FEW_EDGES), _HEATS
            ),
        ]
        return self._ranked(kernels[:_FINALISTS] + variants, _HEATS)

    def _finished(self, kernel: Floats) -> Floats:
        return self._descend(self._on_level(kernel, -1), _Route(_HEATS - 1), 0)

    def _descend(self, kernel: Floats, route: _Route, last: int) -> Floats:
        """From `kernel` on the route's level to one on the level `last`."""
        for level in range(route.level, last - 1, -1):
            windows = self._pyramid.windows(level, _WINDOWS)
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
        windows = self._pyramid.windows(level, _WINDOWS)
        room = tuple(np.max([kernel.shape for kernel in kernels], 0))
        return np.array([surprise(windows, kernel, room).mean for kernel in kernels])

    def _ranked(self, kernels: list[Floats], level: int) -> list[Floats]:
        return [kernels[index] for index in np.argsort(self._scores(kernels, level))]
