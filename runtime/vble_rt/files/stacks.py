"""Stacks whose pages stay on disk until they are needed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array


@dataclass(frozen=True)
class LazyPages:
    """Stands in for an array of pages × H × W × C, and loads one page at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[int], Array]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> Array:
        return self.load(range(len(self))[index])

    def __iter__(self) -> Iterator[Array]:
        return map(self.load, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = np.empty(self.shape, dtype or self.dtype)
        for index, page in enumerate(self):
            array[index] = page
        return array


Pages = Array | LazyPages


def viewed(pages: Pages, view: Callable[[Array], Array]) -> Pages:
    """`view(pages)`, for a function that slices or turns every page alike."""
    if not isinstance(pages, LazyPages):
        return view(pages)
    shape = view(np.broadcast_to(0, pages.shape)).shape
    return LazyPages(shape, pages.dtype, lambda index: view(pages.load(index)[None])[0])


class Spool:
    """A scratch file that takes `count` pages of one shape and type, in any order."""

    def __init__(self, path: Path, count: int, like: Array) -> None:
        self.path = path
        self.pages = LazyPages((count, *like.shape), like.dtype, self._load)
        path.touch()

    def put(self, index: int, page: Array) -> None:
        page = np.ascontiguousarray(page, self.pages.dtype)
        # Not mapped: mapped pages count as memory, and a full disk would be a crash.
        with self.path.open("r+b") as file:
            file.seek(index * page.nbytes)
            file.write(page.data)

    def _load(self, index: int) -> Array:
        shape, kind = self.pages.shape[1:], self.pages.dtype
        size = math.prod(shape)
        values = np.fromfile(self.path, kind, size, offset=index * size * kind.itemsize)
        return values.reshape(shape)
