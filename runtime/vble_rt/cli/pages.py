"""Cutting a file into the pieces that are restored in turn, each with its part of the problem."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.base.layout import Layout
from vble_rt.files import Picture
from vble_rt.files.picture import Camera
from vble_rt.observation.camera_raw import RawProblem


@dataclass(frozen=True)
class Piece:
    """What one call of `Restorer.restore` takes."""

    indices: list[int]
    """Of the file's pages."""
    observed: Array
    arguments: dict[str, Any]
    """Those that depend on the file."""
    raw: RawProblem | None = None

    @property
    def is_blank(self) -> bool:
        return not np.any(
            np.isfinite(np.asarray(self.observed)) & ~getattr(self.observed, "mask", np.False_)
        )

    def in_file_units(self, values: Array) -> Array:
        return self.raw.developed(values) if self.raw else values

    def pages_of(self, restored: Array) -> Array:
        """An array in the layout of `observed`, as pages × H × W × C."""
        return restored.reshape(len(self.indices), *restored.shape[-3:])


def pieces_of(picture: Picture, problem: dict[str, Any]) -> Iterator[Piece]:
    """`problem` holds the command's `blur`, `known`, `noise` and `colour`."""
    if picture.camera:
        yield _raw_piece(picture, picture.camera, for_page(problem, picture, 0))
        return
    colour = problem["colour"] and picture.colour
    for index in range(len(picture.pages)):
        arguments = for_page(problem, picture, index) | {"colour": colour}
        yield Piece([index], picture.observed(index), arguments)


def _raw_piece(picture: Picture, camera: Camera, problem: dict[str, Any]) -> Piece:
    has_kernel = isinstance(problem["blur"], list | np.ndarray)
    raw = RawProblem.of(picture.pages[0][..., 0], camera, problem["noise"], has_kernel)
    layout = Layout.of(raw.observed, -1)
    given = layout.known_planes(layout.to_planes(raw.observed), problem["known"])
    known = raw.known & layout.from_planes(given)
    own = {"known": known, "noise": raw.noise, "response": "linear"}
    return Piece([0], raw.observed, problem | own, raw)


def for_page(problem: dict[str, Any], picture: Picture, index: int) -> dict[str, Any]:
    """Where pages are grey, a kernel, mask or level "for each band" may be for each page."""

    def share(bands: Any) -> Any:
        if picture.pages.shape[-1] > 1 or len(bands) == 1:
            return bands
        if len(bands) == len(picture.pages):
            return bands[index : index + 1]
        channel, channels = channel_of(picture, index)
        return bands[channel : channel + 1] if len(bands) == channels else bands

    def fitted(item: Any) -> Any:
        if isinstance(item, list) or np.ndim(item) == 1:
            return share(item)
        if np.ndim(item) != 3:
            return item
        # A file of several maps has them on either end.
        is_last = item.shape[:2] == picture.pages.shape[1:3]
        return np.moveaxis(share(np.moveaxis(item, -1, 0) if is_last else item), 0, -1)

    return {name: fitted(item) for name, item in problem.items()}


def channel_of(picture: Picture, index: int) -> tuple[int, int]:
    """Which of a hyperstack's channels a page is, and how many there are."""
    names, counts = [n for n, _ in picture.stack_axes], [c for _, c in picture.stack_axes]
    if "C" not in names:
        return 0, 1
    place = names.index("C")
    return int(np.unravel_index(index, counts)[place]), counts[place]
