"""The linear start: the posterior mean under a Gaussian prior with a natural image's spectrum.

This is Wiener filtering, extended to reduction by folding aliased frequencies, and to holes and
unknown borders by solving for the unobserved values first. One method thus serves every operator.
Noise that varies is evened out beforehand.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats, Mask, Size, smooth
from vble_rt.forward.operators import Operator
from vble_rt.observation.problem import Problem
from vble_rt.start.conjugate_gradients import Field, Patience, complete, filtered, mix

# More power than a typical photograph has: VBLE removes noise faster than it restores detail.
_POWER, _FALL_OFF, _KNEE = 4e-3, 1.1, 1e-5
_OPPONENTS = fft.dct(np.eye(3, dtype=np.float32), norm="ortho", axis=0)
_GREY = np.ones((1, 1), np.float32)
_OPPONENT_POWERS, _GREY_POWERS = (1, 0.04, 0.01), (1 / 3,)
_NOISE_FLOOR = 3e-3
_NEARBY = 8  # passes of smoothing, over which a noise level is pooled
_GAP = 16  # output pixels over which the periodic grid bends from one edge to the other
_AT_EDGES = Patience(16, 4e-5), Patience(16, 4e-4), Patience(16, 8e-4)  # for each opponent colour
# Undoing a blur magnifies whatever error is left in the holes.
_IN_HOLES, _IN_BLURRED_HOLES = Patience(16, 1e-6), Patience(64, 1e-6)


def linear_estimate(problem: Problem) -> Floats:
    """The CHW scene, margins included."""
    model, known = _Model(problem.operator, problem.known.shape), problem.known
    level = problem.observed.mean((1, 2), keepdims=True)
    planes, noise = model.periodic(problem.observed - level), problem.noise.typical
    if problem.noise.varies:
        planes, noise = model.evened(planes, known, problem.noise.levels)
    del problem  # a large window's values may be a copy that only this call holds
    model.whiten(planes, known, noise)
    planes = model.coloured(planes)
    scene = model.back_projected(planes)
    scene += level
    return scene


class _Model:
    """For one operator and one CHW shape. Its planes are opponent colours on a periodic grid."""

    def __init__(self, operator: Operator, shape: tuple[int, ...]) -> None:
        self._operator, self._size = operator, (shape[1], shape[2])
        self._grid = operator.periodic_grid(self._size, _GAP)
        self._observed_power, self._back_projection = _spectra(operator, self._grid)
        self._colours = _OPPONENTS if shape[0] == 3 else _GREY
        self._strengths = _OPPONENT_POWERS if shape[0] == 3 else _GREY_POWERS

    def periodic(self, observed: Floats) -> Floats:
        return _close_period(mix(self._colours, observed), self._grid)

    def coloured(self, planes: Floats | list[Floats]) -> Floats:
        return mix(self._colours.T, planes)

    def evened(self, planes: Floats, known: Mask, levels: Floats) -> tuple[Floats, float]:
        """New planes and the quietest level of noise, whose Wiener filter then suits them all.

        Each value is filtered by the ratio of its own level's Wiener filter to that one.
        """
        weights, (rows, columns) = known.astype(np.float32), self._size
        variances = smooth(weights * levels**2, _NEARBY) / (smooth(weights, _NEARBY) + 1e-9)
        quietest = max(math.sqrt(variances.min(where=known, initial=1)), _NOISE_FLOOR)
        octaves = np.log2(np.maximum(variances / np.float32(quietest**2), 1)) / 2
        evened = np.zeros_like(weights)
        for octave in range(math.ceil(octaves.max()) + 1):
            calmed = [
                filtered(plane, self._power(n, quietest) / self._power(n, quietest * 2**octave))
                for n, plane in enumerate(planes)
            ]
            share = np.maximum(1 - np.abs(octaves - octave), 0)
            evened += share * self.coloured(calmed)[:, :rows, :columns]
        return self.periodic(evened), quietest

    def whiten(self, planes: Floats, known: Mask, noise: float) -> None:
        """In place, once what is not known has been moved to its likeliest."""
        (rows, columns), blurs, has_holes = self._size, self._operator.blurs, not known.all()
        # Without a blur to spread them, the values past the edges matter little.
        frame = self._size if blurs else self._grid
        fields: Iterable[Field] = (
            Field(self._power(colour, noise), self._grid, frame, has_holes)
            for colour in range(len(planes))
        )
        missing = np.ones((len(planes) if has_holes else 1, *self._grid), bool)
        missing[:, :rows, :columns] = has_holes and ~known
        if has_holes:  # a mask for each channel ties the colours together
            fields, patience = list(fields), _IN_BLURRED_HOLES if blurs else _IN_HOLES
            complete(planes, missing, self._colours, fields, patience)
        for colour, field in enumerate(fields):
            if not has_holes and frame != self._grid:
                complete(planes[colour, None], missing, _GREY, [field], _AT_EDGES[colour])
            planes[colour] = field.whiten(planes[colour]) * self._strengths[colour]

    def back_projected(self, planes: Floats) -> Floats:
        operator, scale = self._operator, self._operator.scale
        rows, columns = operator.scene_size(self._size)
        scene = np.empty((len(planes), rows, columns), np.float32)
        stuffed = np.zeros(np.multiply(self._grid, scale), np.float32)
        for target, plane in zip(scene, planes, strict=True):
            stuffed[::scale, ::scale] = plane
            periodic = filtered(stuffed, self._back_projection)
            target[:] = np.roll(periodic, operator.margins[0], (0, 1))[:rows, :columns]
        return scene

    def _power(self, colour: int, noise: float) -> Floats:
        floor = np.float32(noise**2 + _NOISE_FLOOR**2)
        return np.asarray(self._observed_power * self._strengths[colour] + floor)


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
