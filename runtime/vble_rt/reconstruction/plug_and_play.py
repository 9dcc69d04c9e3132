"""Alternating between the data and the prior, which acts as a denoiser of planes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.finish.head import Turn

Denoise = Callable[[Floats, float], tuple[Floats, Floats]]
"""From CHW planes of range 0 to 1 and the size of their noise, to a mean and its std."""

_SHEET_PIXELS = 512 * 512


class DataStep(Protocol):
    """All that the loop knows of an operator and its data."""

    def propose(self) -> tuple[Floats, float]:
        """An estimate that fits the data, CHW or CZHW, and the size of its errors."""

    def accept(self, denoised: Floats) -> None:
        """Go on from the prior's answer to the last proposal."""


class View(NamedTuple):
    """How the prior sees an estimate. It errs differently in each view, so errors partly cancel."""

    turn: int = 0
    across: int = 0
    """The axis of a volume along which it is cut into planes."""


def alternate(
    step: DataStep, denoise: Denoise, views: Sequence[View]
) -> Iterator[tuple[Floats, Floats]]:
    """One round for each view. Yields the denoised estimate and the std that the prior gave it."""
    for view in views:
        estimate, level = step.propose()
        mean, std = _denoised(estimate, level, view, denoise)
        step.accept(mean)
        yield mean, std


def _denoised(estimate: Floats, level: float, view: View, denoise: Denoise) -> Floats:
    """The mean and the std, on a new first axis."""

    def planes_of(array: Floats) -> Floats:
        """A view, C×planes×H×W."""
        planes = array[:, None] if array.ndim == 3 else np.moveaxis(array, 1 + view.across, 1)
        return np.asarray(Turn(view.turn).apply(planes))

    found = np.empty((2, *estimate.shape), np.float32)
    planes = planes_of(estimate)
    channels, count, rows, columns = planes.shape
    # Small planes share one call. Neighbours are alike, so mirroring every other one joins them.
    at_once = max(_SHEET_PIXELS // (rows * columns), 1)
    for first in range(0, count, at_once):
        chosen = np.s_[:, first : first + at_once]
        sheet = _mirrored_in_turn(planes[chosen]).reshape(channels, -1, columns)
        for target, answer in zip(found, denoise(sheet, level), strict=True):
            planes_of(target)[chosen] = _mirrored_in_turn(
                answer.reshape(channels, -1, rows, columns)
            )
    return found


def _mirrored_in_turn(planes: Floats) -> Floats:
    mirrored = planes.astype(np.float32)
    mirrored[:, 1::2] = planes[:, 1::2, ::-1]
    return mirrored
