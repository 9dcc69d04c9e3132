"""What VBLE leaves for a finishing head."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vble_rt.base.arrays import Floats


@dataclass(frozen=True)
class Draft:
    """CHW, on the problem's 0-1 scale."""

    scene: Floats
    """The mean of the decoded draws."""
    variance: Floats
    unseen: Floats
    """For each value of the scene, the share of its light that reaches no known pixel."""
    residual: Floats
    """`y − A · scene`, and zero where `y` is not known."""
    rate: float

    @property
    def std(self) -> Floats:
        """Of the decoded draws; one plane, pooled over the channels."""
        pooled: Floats = np.sqrt(self.variance.mean(0, keepdims=True))
        return pooled


def moments(scenes: Iterator[Floats]) -> tuple[Floats, Floats]:
    """The mean and variance."""
    first, count = next(scenes), 1
    # Sums about the first draw, so that they stay small enough for float32.
    sums, squares = np.zeros_like(first), np.zeros_like(first)
    for scene in scenes:
        difference = scene - first
        sums += difference
        squares += difference**2
        count += 1
    return first + sums / count, (squares / count - (sums / count) ** 2).clip(0)
