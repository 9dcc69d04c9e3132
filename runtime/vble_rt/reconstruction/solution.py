"""What the solvers of this folder hand back."""

from collections.abc import Callable
from typing import NamedTuple

from vble_rt.base.arrays import Floats


class Solution(NamedTuple):
    """In the user's units, with the channels first. The figures are those of a `Report`."""

    mean: Floats
    std: Floats
    deviation: Callable[[int], Floats]
    """One sample less the mean, for its index."""
    noise: float
    iterations: int
    residual: float
    noise_gain: float = 0.0
