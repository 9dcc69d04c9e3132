"""Whether two halves of an image ask for the same kernel."""

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Floats
from vble_rt.blind.evidence import refine
from vble_rt.blind.periodic import Grid, power, transfer
from vble_rt.blind.pyramid import Windows
from vble_rt.blind.sharp_edges import USUAL_COSTS, fit_to_edges
from vble_rt.blind.support import centred

_SMOOTHING = 0.01  # the weight of the scene's gradient in a plain Wiener filter


def disagreement(windows: Windows, kernel: Floats) -> float:
    """How far apart the halves' own kernels are, as a share of what `kernel` does to the scene.

    It is large if the blur varies over the frame, and also if the fit follows the scene's quirks.
    """
    start = np.pad(kernel, 2)
    first, second = (
        centred(refine(half, fit_to_edges(half, start, USUAL_COSTS), 10))
        for half in _halves(windows)
    )
    grid = Grid(windows, tuple(np.max([start.shape, first.shape, second.shape], 0)))
    blur = transfer(kernel, grid.size)
    scene = fft.rfft2(grid.filled) * blur.conj() / (power(blur) + _SMOOTHING * grid.laplacian)
    apart = fft.irfft2(
        scene * (transfer(first, grid.size) - transfer(second, grid.size)), grid.size
    )
    undone = fft.irfft2(scene, grid.size) - grid.filled
    return float(apart[grid.known].std() / undone[grid.known].std())


def _halves(windows: Windows) -> list[Windows]:
    count, rows, columns = windows.values.shape
    axis = 0 if count > 1 else 1 if rows > columns else 2
    halves = np.array_split(windows.values, 2, axis), np.array_split(windows.known, 2, axis)
    return [Windows(values, known, windows.noise) for values, known in zip(*halves, strict=True)]
