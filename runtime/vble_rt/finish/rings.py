"""Levelling the rings that undoing a filter leaves round points far brighter than the range.

A ring's dark part would be cut off at zero in a file of counts, which would add to a star's flux.
"""

import numpy as np

from vble_rt.base.arrays import Floats, is_traced, smooth
from vble_rt.observation.problem import Problem

_BRIGHT = 2.0  # on the 0-1 scale; a photograph seldom gets there
_BEYOND_REACH = 4  # pixels
_NEARBY = 8  # passes of smoothing, which keep noise out of the background
_ROUNDS = 60


def without_rings(scene: Floats, problem: Problem) -> Floats:
    """Near such points, what lies below the background is filled from the values beside it."""
    bright = scene > _BRIGHT
    if is_traced(scene) or not bright.any():  # a frozen file takes values within its range
        return scene
    from scipy import ndimage  # slow to import, and seldom needed

    operator = problem.operator
    side = 2 * (int(np.max(operator.reach)) + _BEYOND_REACH) + 1
    darkest = ndimage.minimum_filter(smooth(problem.observed, _NEARBY), (1, side, side))
    background = operator.spread(darkest)
    near = ndimage.maximum_filter(bright, (1, *[2 * side + 1] * 2))
    scene = scene.copy()
    for _ in range(_ROUNDS):
        lack = np.maximum(background - scene, 0) * near
        scene += lack - smooth(lack, 1)
    return scene
