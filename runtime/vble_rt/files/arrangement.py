"""Between an array with named axes and pages × H × W × C."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.files.stacks import Pages


@dataclass(frozen=True)
class Arrangement:
    """Axes in tifffile's letters, such as TZCYX. All but Y, X and the bands count pages."""

    axes: str
    shape: tuple[int, ...]

    @property
    def band_axis(self) -> int | None:
        if "S" in self.axes:
            return self.axes.index("S")
        return len(self.axes) - 1 if self.axes[-1] in "CQ" else None

    @property
    def pages_shape(self) -> tuple[int, int, int, int]:
        height, width = (self.shape[self.axes.index(name)] for name in "YX")
        bands = 1 if self.band_axis is None else self.shape[self.band_axis]
        count = math.prod(size for _, size in self.stack_axes)
        return count, height, width, bands

    @property
    def stack_axes(self) -> list[tuple[str, int]]:
        """The name and size of each axis that counts pages, the slowest first."""
        return [(self.axes[a], self.shape[a]) for a in self._order[: -len(self._page_axes)]]

    @property
    def one_page(self) -> Arrangement | None:
        """The axes of a single page, if the array keeps each page in one piece."""
        first = len(self.stack_axes)
        if min(self._page_axes) < first:
            return None
        return Arrangement(self.axes[first:], self.shape[first:])

    def to_pages(self, array: Array) -> Array:
        return array.reshape(self.shape).transpose(self._order).reshape(self.pages_shape)

    def from_pages(self, pages: Array) -> Array:
        fitted = self.fitted_to(pages)
        sizes = [fitted.shape[axis] for axis in fitted._order]
        return pages.reshape(sizes).transpose(np.argsort(fitted._order))

    def parts(self, pages: Pages) -> Iterator[Array]:
        """`from_pages` in consecutive parts, which are single pages where the axes allow it."""
        if one := self.one_page:
            return (one.from_pages(page[None]) for page in pages)
        return iter([self.from_pages(np.asarray(pages))])

    def fitted_to(self, pages: Pages) -> Arrangement:
        """These axes for pages of another size, or without their alpha."""
        axes, shape, band = list(self.axes), list(self.shape), self.band_axis
        for axis, size in zip(self._page_axes, pages.shape[1:], strict=False):
            shape[axis] = size
        if band is not None and shape[band] == 1 < self.shape[band]:
            del axes[band], shape[band]
        return Arrangement("".join(axes), tuple(shape))

    @property
    def _page_axes(self) -> list[int]:
        bands = [] if self.band_axis is None else [self.band_axis]
        return [self.axes.index("Y"), self.axes.index("X"), *bands]

    @property
    def _order(self) -> list[int]:
        stack = [axis for axis in range(len(self.axes)) if axis not in self._page_axes]
        return stack + self._page_axes
