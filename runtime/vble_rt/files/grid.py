"""Where an output's pixels lie on its input's."""

from dataclasses import dataclass
from typing import TypeVar

from vble_rt.base.arrays import Array

Position = TypeVar("Position", float, Array)


@dataclass(frozen=True)
class Grid:
    """Positions are in pixels from the top left corner, so the first pixel's centre is at 0.5."""

    zoom: float = 1
    """Output pixels for each input pixel."""
    decimated: bool = False
    """Whether the two grids share their first pixel's centre, and not its corner."""

    @property
    def offset(self) -> float:
        return (1 - self.zoom) / 2 if self.decimated else 0

    def to_output(self, position: Position) -> Position:
        return position * self.zoom + self.offset

    def to_input(self, position: Position) -> Position:
        return (position - self.offset) / self.zoom
