"""The values that the networks see as black and white, and the values far outside that range."""

import numpy as np

from vble_rt.base.arrays import Array, Floats, Mask, thinned
from vble_rt.forward.operators import Operator

FAR = 4.0  # in ranges, from the middle of the range

_LEVELS_OF_A_PICTURE = 16
_ENOUGH_FOR_A_STEP, _FINEST_STEP = 20_000, 1e-7  # values; in ranges, as in single precision
_APART = 32  # times as far below the middle as any other value
_BLOCK, _MOST_BLOCKS = 16, 4096
_DARK_SHARE = 0.15  # of the blocks
_LEAST_SHARE, _ROUNDING = 0.1, 1e-6  # of a block's spread; of its values, in single precision
# In contrasts of a dark block. A photograph's range is less than the first.
_WIDEST_RANGE, _NEAR_THE_DARK, _NARROWEST_RANGE = 48, 16, 6
_OF_THE_BULK = 2.5  # a block's contrast, over the range of the middle 70% of its values
_NOISE_CONTRAST = 6  # a block of noise alone spans about this many standard deviations


def data_range(planes: Array, known: Mask, noise: float) -> tuple[float, float]:
    """Black and white. They follow the values, so that type, gain and offset do not matter.

    If the networks' errors at the whole range would swamp the dark parts, it is the range of those,
    and `local_range` brings the rest into it.
    """
    values = planes[known]
    sample = thinned(values)
    # The extremes may be no-data marks or saturated areas, of any size.
    inner = sample[(sample > sample.min()) & (sample < sample.max())]
    if 2 * len(inner) > len(sample) and len(np.unique(inner[::16])) > _LEVELS_OF_A_PICTURE:
        sample = inner
    low, high = np.percentile(sample, [0.1, 99.9]).tolist()
    if low == high:
        low, high = float(values.min()), float(values.max())
    # Rounded values, or counts, hold no contrast finer than their step.
    steps = np.diff(np.unique(sample[:: len(sample) // _ENOUGH_FOR_A_STEP + 1]))
    step = steps.min() if steps.size and steps.min() > _FINEST_STEP * (high - low) else 0.0
    least_contrast = _NOISE_CONTRAST * max(noise, float(step))
    if high - low > _WIDEST_RANGE * least_contrast:
        low, high = _dark_range(planes, known, least_contrast, high - low) or (low, high)
    spare = (max(high - low, 4 * noise) or 1e-9 * (abs(low) or 1.0)) - (high - low)
    return low - spare / 2, high + spare / 2


def _dark_range(
    planes: Array, known: Mask, least_contrast: float, span: float
) -> tuple[float, float] | None:
    """The range of the dark parts, if `span` is too wide for them."""
    channels, rows, columns = planes.shape
    if min(rows, columns) < 2 * _BLOCK:
        return None
    step = int(np.sqrt(rows * columns / _MOST_BLOCKS) / _BLOCK + 1) * _BLOCK

    def blocks(array: Array) -> Array:
        windows = np.lib.stride_tricks.sliding_window_view(array, (channels, _BLOCK, _BLOCK))
        return windows[0, ::step, ::step].reshape(-1, channels * _BLOCK**2)

    values, seen = blocks(planes).astype(np.float64), blocks(known)
    values = np.sort(np.where(seen, values, np.finfo(np.float32).max), 1)
    counts = seen.sum(1)
    lows, lower, middles, upper, highs = (
        values[np.arange(len(values)), ((counts - 1) * share).astype(int)]
        for share in (0, 0.15, 0.5, 0.85, 1)
    )
    varied = (counts >= _BLOCK) & (highs > lows)
    if not least_contrast:
        # With no noise, there is nothing to restore in a constant block or the tail of a spot.
        spread = middles - lower
        is_even = spread > _LEAST_SHARE * np.maximum(middles - lows, upper - middles)
        is_even &= spread > _ROUNDING * np.abs(middles)
        if is_even[middles <= np.quantile(middles, _DARK_SHARE)].mean() < 0.5:
            return None
    if not varied.any():
        return None
    # A star in a block is not its contrast.
    contrasts = _OF_THE_BULK * (upper[varied] - lower[varied])
    lows, middles, highs = lows[varied], middles[varied], highs[varied]
    dark = middles <= np.quantile(middles, _DARK_SHARE)
    contrast = max(float(np.median(contrasts[dark])), least_contrast)
    if span <= _WIDEST_RANGE * contrast:
        return None
    low = float(np.median(lows[dark]))
    near = highs[highs <= low + _NEAR_THE_DARK * contrast]
    high = max(
        float(np.quantile(near, 0.9)) if near.size else low, low + _NARROWEST_RANGE * contrast
    )
    return low, high


def outliers(centred: Floats, operator: Operator) -> tuple[Mask, Mask, float]:
    """For values in ranges from the middle: those that take no part in the fit, those of them that
    come back as they were, and how far down the range has to reach for the rest.
    """
    far = np.abs(centred) > FAR
    lone = _lone_points(centred, far, operator)
    lowest = centred == centred.min()
    darkest = float(centred.min(where=~(lone | lowest), initial=0))
    # One value far below everything else, with no slope towards it, is a mark or a hard shadow.
    apart = lowest & (centred < _APART * min(darkest, -0.5))
    if not apart.any():
        darkest = float(centred.min(where=~lone, initial=0))
    # Resizing undershoots beside bright areas, and with no filter nothing can ring.
    is_undershoot = operator.scale > 1 and centred.max() > -2 * darkest
    widens = darkest < -FAR and operator.filters and not is_undershoot
    return lone | apart, apart | (lone & (not operator.filters)), darkest if widens else 0.0


def _lone_points(centred: Floats, far: Mask, operator: Operator) -> Mask:
    """The `far` values that are sharper than the operator allows, such as hot pixels."""
    sharpest = 1.0
    if operator.blurs:
        second, first = np.sort(operator.filters[0].array, None)[-2:]
        sharpest = second / first / operator.scale
    elif operator.filters:
        return np.zeros_like(far)
    channels, rows, columns = np.nonzero(far)
    size = np.pad(np.abs(centred), [(0, 0), (1, 1), (1, 1)])
    around = [(row, column) for row, column in np.ndindex(3, 3) if (row, column) != (1, 1)]
    brightest = np.max([size[channels, rows + r, columns + c] for r, c in around], 0)
    found = np.zeros_like(far)
    found[far] = brightest < 0.25 * sharpest * np.abs(centred[far])
    return found
