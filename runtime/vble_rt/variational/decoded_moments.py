"""What VBLE leaves for a finishing head."""

from dataclasses import dataclass

import numpy as np

from vble_rt.base.arrays import Array, Floats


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
    known: Array
    """True where `y` is known, or a weight from 0 to 1."""
    noise: float
    rate: float

    @property
    def std(self) -> Floats:
        """Of the decoded draws; one plane, pooled over the channels."""
        return np.asarray(np.sqrt(self.variance.mean(0, keepdims=True)))
