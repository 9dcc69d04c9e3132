"""Fitting a kernel to a cartoon of the scene, which keeps only its strong edges, made sharp.

The cartoon has the fewest non-zero gradients that explain the image (an L0 prior). It is crude,
but it leads away from "no blur" and finds the kernel's outline from a poor start.
"""

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats
from vble_rt.blind.periodic import (
    Grid,
    gradient,
    gradient_adjoint,
    newton_step,
    power,
    taps,
    transfer,
)
from vble_rt.blind.pyramid import Windows
from vble_rt.blind.support import pruned

USUAL_COSTS = (4e-3, 1e-3)
_ROUNDS = 5
_RIDGE = 0.02  # of the mean curvature
_FAINT = 0.05  # of the peak
_STIFFEST = 10


def fit_to_edges(windows: Windows, kernel: Floats, costs: tuple[float, float]) -> Floats:
    """`costs` is the squared error that one edge pixel is worth, in the first and last round."""
    grid = Grid(windows, kernel.shape)
    observed = fft.rfft2(grid.filled)
    is_seen = grid.known & np.roll(grid.known, -1, 1) & np.roll(grid.known, -1, 2)
    for cost in np.geomspace(*costs, _ROUNDS).tolist():
        blur = transfer(kernel, grid.size)
        cartoon = _cartoon(grid, observed, blur, cost)
        observed = fft.rfft2(grid.completed(blur * cartoon))
        edges = gradient(fft.irfft2(cartoon, grid.size)) * is_seen
        curvature = power(fft.rfft2(edges)).sum((0, 1))
        curvature += _RIDGE * curvature.mean()
        overlap = (fft.rfft2(gradient_adjoint(edges)).conj() * observed).sum(0)
        slope = taps(curvature * blur - overlap, grid.size, kernel.shape)
        kernel = newton_step(kernel, slope, curvature, grid.size)
        kernel = pruned(kernel * (kernel > _FAINT * kernel.max()), 0)
    return kernel


def _cartoon(grid: Grid, observed: Array, blur: Array, cost: float) -> Array:
    """The spectrum of the least `‖k ∗ x − y‖² + cost · ‖∇x‖₀`, by half-quadratic splitting."""
    pulled, passed = blur.conj() * observed, power(blur)
    stiffness = 2 * cost
    cartoon = pulled * (1 / (passed + stiffness * grid.laplacian))
    while stiffness < _STIFFEST:
        edges = gradient(fft.irfft2(cartoon, grid.size))
        edges *= edges[0] ** 2 + edges[1] ** 2 > cost / stiffness
        cartoon = pulled + stiffness * fft.rfft2(gradient_adjoint(edges))
        cartoon *= 1 / (passed + stiffness * grid.laplacian)
        stiffness *= 2
    return np.asarray(cartoon)
