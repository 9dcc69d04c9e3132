"""Estimating the noise of a blurred image.

Deblurring amplifies whatever noise it is not told of, JPEG's errors included, and a blurred image
has no fine texture to lose. So this estimate leans high where `estimate_noise` leans low.
"""

import math

import numpy as np

from vble_rt.base.arrays import Floats, Mask
from vble_rt.observation.noise_level import estimate_noise, white_level

_MOST_VALUES = 800_000
_ERROR_PER_STEP = 0.8  # JPEG errs most at its blocks' edges


def estimate_blurred_noise(planes: Floats, known: Mask) -> float:
    level = estimate_noise(planes, known, faintest=0)
    brightness, seen = planes.sum(0, keepdims=True) / len(planes) ** 0.5, known.all(0)[None]
    if seen.any():
        # JPEG takes the fine noise out of the colours, and at high quality leaves it here.
        fine = white_level(brightness, seen)
        level = fine if fine > (1 if len(planes) == 1 else 2) * level else level
    return max(level, _ERROR_PER_STEP * _block_steps(brightness[0], seen[0]))


def _block_steps(plane: Floats, known: Mask) -> float:
    """The size of the steps that JPEG leaves on every eighth row and column, or zero."""
    variances = []
    for lines, is_known in (plane, known), (plane.T, known.T):
        some = np.s_[:: lines.size // _MOST_VALUES | 1]
        # A third difference is blind to blurred edges, and is twice a step at its middle.
        jumps = np.nan_to_num(np.diff(np.where(is_known[some], lines[some], np.nan), 3)) ** 2
        periods = jumps.shape[1] // 8
        if periods < 3:
            return 0.0
        # The median over the grid's lines passes over a real edge that happens to lie on one.
        phases = np.median(jumps.mean(0)[: 8 * periods].reshape(periods, 8), 0)
        usual = np.median(phases)
        variances.append((phases.max() - usual) / 4 if phases.max() > 1.5 * usual else 0.0)
    return math.sqrt(min(variances))
