"""Preconditioned conjugate gradients. Unlike SciPy's, they can be traced into a frozen file."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats, is_traced

Linear = Callable[[Floats], Floats]

_TINY = 1e-30  # so that a flat image gives no 0 / 0


class Patience(NamedTuple):
    iterations: int
    tolerance: float
    """About twice the nats left to gain, for each unknown."""


def solve(matrix: Linear, right: Floats, precondition: Linear, patience: Patience) -> Floats:
    """`x` such that `matrix(x) = right`."""
    found, direction, residual = np.zeros_like(right), np.zeros_like(right), right
    previous, enough = 1.0, patience.tolerance * right.size
    for _ in range(patience.iterations):
        improved = precondition(residual)
        remaining = (residual * improved).sum()
        goes_on = remaining > enough
        if not is_traced(goes_on) and not goes_on:  # a graph takes steps of no length instead
            break
        direction = improved + direction * (remaining / (previous + _TINY))
        change = matrix(direction)
        length = remaining * goes_on / ((direction * change).sum() + _TINY)
        found, residual = found + length * direction, residual - length * change
        previous = remaining
    return found
