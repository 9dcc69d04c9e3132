"""The linear start: the posterior mean under a Gaussian prior with a natural image's spectrum.

This is Wiener filtering, extended to reduction by folding aliased frequencies, and to holes and
unknown borders by solving for the unobserved values first. One method thus serves every operator.
"""

import numpy as np
from scipy import fft

from vble_rt.arrays import Array, Floats, Size
from vble_rt.completion import Field, complete, filtered, mix
from vble_rt.operators import Operator
from vble_rt.problem import Problem

# More power than a typical photograph has: VBLE removes noise faster than it restores detail.
_POWER, _FALL_OFF, _KNEE = 4e-3, 1.1, 1e-5
_OPPONENTS = fft.dct(np.eye(3, dtype=np.float32), norm="ortho", axis=0)
_GREY = np.ones((1, 1), np.float32)
_OPPONENT_POWERS, _GREY_POWERS = (1, 0.04, 0.01), (1 / 3,)
_NOISE_FLOOR = 3e-3
_GAP = 16  # output pixels over which the periodic grid bends from one edge to the other
# See `complete`. What is left to gain in holes is much underestimated.
_EDGE_TOLERANCES, _HOLE_TOLERANCE = (4e-5, 4e-4, 8e-4), 1e-6


def linear_estimate(problem: Problem) -> Floats:
    """The CHW scene, margins included."""
    operator, observed, known = problem.operator, problem.observed, problem.known
    (channels, rows, columns), scale = observed.shape, operator.scale
    grid = _periodic_grid(operator, (rows, columns))
    observed_power, back_projection = _spectra(operator, grid)
    colours, strengths = (_OPPONENTS, _OPPONENT_POWERS) if channels == 3 else (_GREY, _GREY_POWERS)
    floor = np.float32(problem.noise**2 + _NOISE_FLOOR**2)
    # Without a blur to spread them, the values past the edges matter little.
    frame = (rows, columns) if operator.blurs else grid
    has_holes = not known.all()

    def field(colour: int) -> Field:
        return Field(observed_power * strengths[colour] + floor, grid, frame, has_holes)

    level = observed.mean((1, 2), keepdims=True)
    planes = _close_period(mix(colours, observed - level), grid)
    del problem, observed  # a large window's values may be a copy that only this call holds
    missing = np.ones((channels if has_holes else 1, *grid), bool)
    missing[:, :rows, :columns] = has_holes and ~known
    if has_holes:  # a mask for each channel ties the colours together
        complete(planes, missing, colours, list(map(field, range(channels))), _HOLE_TOLERANCE)

    def solve(colour: int) -> Floats:
        own = field(colour)
        if not has_holes and frame != grid:
            complete(planes[colour, None], missing, _GREY, [own], _EDGE_TOLERANCES[colour])
        return own.whiten(planes[colour]) * strengths[colour]

    for colour in range(channels):
        planes[colour] = solve(colour)
    planes = mix(colours.T, planes)

    scene = np.empty((channels, *operator.scene_size((rows, columns))), np.float32)
    stuffed = np.zeros(np.multiply(grid, scale), np.float32)
    for target, weights in zip(scene, planes, strict=True):
        stuffed[::scale, ::scale] = weights
        periodic = np.roll(filtered(stuffed, back_projection), operator.margins[0], (0, 1))
        target[:] = periodic[: len(target), : target.shape[1]]
    scene += level
    return scene


def _periodic_grid(operator: Operator, size: Size) -> Size:
    if operator.boundary == "wrap":
        return size
    gaps = -(-(np.sum(operator.reach, 0) + _GAP) // operator.scale)
    rows, columns = (fft.next_fast_len(int(side), real=True) for side in size + gaps)
    return rows, columns


def _spectra(operator: Operator, grid: Size) -> tuple[Floats, Array]:
    """`A P Aᵀ` on the observation's grid and `P Aᵀ` on the scene's, for the covariance `P`."""
    scale = operator.scale
    rows, columns = (fft.fftfreq(side * scale).astype(np.float32) for side in grid)
    power = _POWER / (rows[:, None] ** 2 + columns**2 + _KNEE) ** _FALL_OFF
    transfer = operator.transfer(power.shape)
    aliases = (power * np.abs(transfer) ** 2).reshape(scale, grid[0], scale, grid[1])
    half = np.s_[:, : len(columns) // 2 + 1]
    return aliases[..., : grid[1] // 2 + 1].mean((0, 2)), power[half] * transfer[half].conj()


def _close_period(planes: Floats, size: Size) -> Floats:
    """Extend to `size` with ramps from each last sample back to the first."""
    for axis, side in zip((1, 2), size, strict=True):
        ramp = np.linspace(0, 1, side - planes.shape[axis] + 2, dtype=np.float32)[1:-1]
        ramp = ramp[:, None] if axis == 1 else ramp
        first, last = planes.take([0], axis), planes.take([-1], axis)
        planes = np.concatenate([planes, last + (first - last) * ramp], axis)
    return planes
