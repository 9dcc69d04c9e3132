"""Finding the value at which a sensor or a file clipped."""

import numpy as np

from vble_rt.base.arrays import Array, Mask

_FEWEST_CLIPPED, _PILE = 6, 3


def ceiling_of(planes: Array, known: Mask) -> float | None:
    """The largest value, if far more values have it than lie just below it."""
    values = planes if known.all() else planes[known]
    largest = values.max()
    at_largest = np.count_nonzero(values == largest)
    if not _FEWEST_CLIPPED <= at_largest < values.size:
        return None
    second = values.max(where=values < largest, initial=values.min())
    return float(largest) if at_largest > _PILE * np.count_nonzero(values == second) else None
