"""The range of the data, and the values that lie far outside it.

A prior errs in proportion to what it is given, so one value a hundred ranges away would swamp
its neighbours.
"""

import numpy as np

from vble_rt.base.arrays import Array, Floats, Mask, thinned
from vble_rt.forward.operators import Operator

FAR = 4.0  # in ranges, from the middle of the range

_LEVELS_OF_A_PICTURE = 16


def data_range(values: Array, noise: float) -> tuple[float, float]:
    """Middle and span. They follow the values, so that type, gain and offset do not matter."""
    sample = thinned(values)
    # The extremes may be no-data marks or saturated areas, of any size.
    inner = sample[(sample > sample.min()) & (sample < sample.max())]
    if 2 * len(inner) > len(sample) and len(np.unique(inner[::16])) > _LEVELS_OF_A_PICTURE:
        sample = inner
    low, high = np.percentile(sample, [0.1, 99.9])
    if low == high:
        low, high = float(values.min()), float(values.max())
    return float(low + high) / 2, float(max(high - low, 4 * noise) or 1e-9 * (abs(low) or 1.0))


def defects(centred: Floats, far: Mask, operator: Operator) -> Mask:
    """The `far` values that are not light: no-data marks, and points sharper than the blur."""
    found = np.asarray(far & (centred == centred.min()) & (centred < 0))
    if operator.blurs:
        second, first = np.sort(operator.filters[0].array, None)[-2:]
        channels, rows, columns = np.nonzero(far)
        size = np.pad(np.abs(centred), [(0, 0), (1, 1), (1, 1)])
        around = [(row, column) for row, column in np.ndindex(3, 3) if (row, column) != (1, 1)]
        brightest = np.max([size[channels, rows + r, columns + c] for r, c in around], 0)
        found[far] |= brightest < 0.25 * second / first / operator.scale * np.abs(centred[far])
    return found
