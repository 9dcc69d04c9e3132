"""The linear start: the posterior mean under a Gaussian prior with a natural image's spectrum.

This is Wiener filtering, extended to reduction by folding aliased frequencies, and to holes and
unknown borders by solving for the unobserved values first. One method thus serves every operator.
Noise that varies is evened out beforehand.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats, Mask, Size, is_traced, single, smooth
from vble_rt.forward.operators import Operator
from vble_rt.observation.problem import Problem
from vble_rt.start.completion import (
    Field,
    completed_in_holes,
    completed_past_edges,
    filtered,
    mix,
    plane_of,
)
from vble_rt.start.conjugate_gradients import Patience
from vble_rt.start.edge_preconditioner import Strips, strip_predictors

# More power than a typical photograph has: VBLE removes noise faster than it restores detail.
_POWER, _FALL_OFF, _KNEE = 4e-3, 1.1, 1e-5
_OPPONENTS = fft.dct(np.eye(3, dtype=np.float32), norm="ortho", axis=0)
_GREY = np.ones((1, 1), np.float32)
_OPPONENT_POWERS, _GREY_POWERS = (1, 0.04, 0.01), (1 / 3,)
_NOISE_FLOOR = 3e-3
_NEARBY = 8  # passes of smoothing, over which a noise level is pooled
_GAP = 16  # output pixels over which the periodic grid bends from one edge to the other
_AT_EDGES = Patience(13, 4e-5), Patience(4, 4e-4), Patience(3, 8e-4)  # for each opponent colour
# Undoing a blur magnifies whatever error is left in the holes.
_IN_HOLES, _IN_BLURRED_HOLES = Patience(16, 1e-6), Patience(64, 1e-6)
_IN_SMALL_HOLES, _SMALL_HOLE = 5, 4  # iterations; pixels

# A graph cannot look at the noise before it is built, so it provides for this many octaves.
_TRACED_OCTAVES = 5
_MOST_PIXELS_KEPT = 1 << 20  # of a model that is kept for the next frame


def linear_estimate(problem: Problem) -> Floats:
    """The CHW scene, margins included."""
    problem = problem.for_start()
    operator, known = problem.operator, problem.known
    is_small = known[0].size * operator.scale**2 <= _MOST_PIXELS_KEPT
    model = (_kept_model if is_small else _Model)(operator, known.shape)
    level = problem.observed.mean((1, 2), keepdims=True)
    planes, noise = model.periodic(problem.observed - level), problem.noise.typical
    if problem.noise.varies:
        planes, noise = model.evened(planes, known, problem.noise.levels)
    del problem  # a large window's values may be a copy that only this call holds
    scene = np.zeros_like(planes, shape=(len(planes), *operator.scene_size(known.shape[1:])))
    for colour, (plane, field) in enumerate(model.completed(planes, known, noise)):
        scene[colour] = model.back_projected(plane, field, colour)
    del planes, plane, field
    scene = model.coloured(scene)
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
        self._predictors: dict[tuple[int, float], tuple[Array, Array]] = {}

    def periodic(self, observed: Floats) -> Floats:
        return _close_period(mix(self._colours, observed), self._grid)

    def coloured(self, planes: Floats | list[Floats]) -> Floats:
        return mix(self._colours.T, planes)

    def evened(self, planes: Floats, known: Mask, levels: Floats) -> tuple[Floats, float]:
        """New planes and the quietest level of noise, whose Wiener filter then suits them all.

        Each value is filtered by the ratio of its own level's Wiener filter to that one.
        """
        (rows, columns), variances = self._size, _pooled(levels**2, known)
        least = np.maximum(np.where(known, variances, np.float32(1)).min(), _NOISE_FLOOR**2)
        quietest, octaves = np.sqrt(least), np.log2(np.maximum(variances / single(least), 1)) / 2
        highest = _TRACED_OCTAVES if is_traced(octaves) else math.ceil(octaves.max())
        octaves = np.minimum(octaves, highest)
        evened = self.coloured(planes[:, :rows, :columns]) * np.maximum(1 - octaves, 0)
        spectra = [fft.rfft2(plane) * self._power(n, quietest) for n, plane in enumerate(planes)]
        for octave in range(1, highest + 1):
            calmed = [
                plane_of(
                    one * (1 / self._power(n, quietest * 2**octave)), self._grid[1], self._size
                )
                for n, one in enumerate(spectra)
            ]
            evened += self.coloured(calmed) * np.maximum(1 - np.abs(octaves - octave), 0)
        return self.periodic(evened), quietest

    def completed(
        self, planes: Floats, known: Mask, noise: float
    ) -> Iterator[tuple[Floats, Field]]:
        """Each plane, with what is not known moved to its likeliest, and its Gaussian."""
        fields = (
            Field(1 / self._power(colour, noise), self._strips(colour, noise))
            for colour in range(len(planes))
        )
        if known.all():
            for plane, field, patience in zip(planes, fields, _AT_EDGES, strict=False):
                if field.strips:
                    plane = completed_past_edges(plane, field, field.strips, patience)
                yield plane, field
            return
        # A mask for each channel ties the colours together.
        missing, together = np.ones(planes.shape, bool), list(fields)
        missing[:, : self._size[0], : self._size[1]] = ~known
        patience = _IN_BLURRED_HOLES if self._operator.blurs else _patience_in_holes(known)
        planes = completed_in_holes(planes, missing, self._colours, together, patience)
        yield from zip(planes, together, strict=True)

    def back_projected(self, plane: Floats, field: Field, colour: int) -> Floats:
        """`P Aᵀ (A P Aᵀ + σ²)⁻¹ y` for one complete plane."""
        scale, (rows, columns) = self._operator.scale, self._grid
        gains = field.whitening * self._strengths[colour]
        if scale == 1:
            spectrum = fft.rfft2(plane)
            spectrum *= gains
        else:
            # Zeros between the rows would only repeat the spectrum.
            stuffed = np.zeros_like(plane, shape=(rows, columns * scale))
            stuffed[:, ::scale] = filtered(plane, gains)
            spectrum = np.tile(fft.rfft2(stuffed), (scale, 1))
        spectrum *= self._back_projection
        size = self._operator.scene_size(self._size)
        return plane_of(spectrum, columns * scale, size)

    def _power(self, colour: int, noise: float) -> Floats:
        return self._observed_power * self._strengths[colour] + single(noise**2 + _NOISE_FLOOR**2)

    def _strips(self, colour: int, noise: float) -> Strips | None:
        """A preconditioner need not be exact, so a few levels of noise serve for all."""
        # Without a blur to spread them, the values past the edges matter little.
        if not self._operator.blurs or self._grid == self._size:
            return None
        octave = np.log2(noise**2 / _NOISE_FLOOR**2 + 1) / 2
        predictors: Any
        if is_traced(octave):
            nearest = np.rint(np.minimum(octave, _TRACED_OCTAVES))
            choices = [self._predictors_at(colour, n) for n in range(_TRACED_OCTAVES + 1)]
            predictors = [
                sum((nearest == n) * choice for n, choice in enumerate(of_strip))
                for of_strip in zip(*choices, strict=True)
            ]
        else:
            predictors = self._predictors_at(colour, round(octave * 2) / 2)
        return Strips(self._grid, self._size, predictors)

    def _predictors_at(self, colour: int, octave: float) -> tuple[Array, Array]:
        if (colour, octave) not in self._predictors:
            gains = 1 / self._power(colour, _NOISE_FLOOR * math.sqrt(4**octave - 1))
            self._predictors[colour, octave] = strip_predictors(gains, self._grid, self._size)
        return self._predictors[colour, octave]


_kept_model = functools.lru_cache(3)(_Model)


def _patience_in_holes(known: Mask) -> Patience:
    """Scattered holes settle in a few iterations. Wide ones, and a mosaic of colours, take more."""
    if (known != known[0]).any():
        return _IN_HOLES
    missing = np.pad(~known[0], [(0, -side % _SMALL_HOLE) for side in known.shape[1:]], "edge")
    blocks = missing.reshape(-1, _SMALL_HOLE, missing.shape[1] // _SMALL_HOLE, _SMALL_HOLE)
    wide_share = blocks.all(1).all(2).mean() / missing.mean()
    most = _IN_HOLES.iterations
    return _IN_HOLES._replace(iterations=min(round(_IN_SMALL_HOLES + most * wide_share), most))


def _pooled(variances: Floats, known: Mask) -> Floats:
    """The mean over the known values nearby."""
    if known.all():
        return smooth(np.broadcast_to(variances, (len(variances), *known.shape[1:])), _NEARBY)
    weights = known.astype(np.float32)
    return smooth(weights * variances, _NEARBY) / (smooth(weights, _NEARBY) + 1e-9)


def _spectra(operator: Operator, grid: Size) -> tuple[Floats, Array]:
    """For the covariance `P`: `A P Aᵀ` on the observation's grid and `P Aᵀ` on the scene's.

    The second also moves the frame in by the scene's margins.
    """
    scale = operator.scale
    rows, columns = (fft.fftfreq(side * scale).astype(np.float32) for side in grid)
    power = _POWER / (rows[:, None] ** 2 + columns**2 + _KNEE) ** _FALL_OFF
    transfer = operator.transfer(power.shape)
    aliases = (power * np.abs(transfer) ** 2).reshape(scale, grid[0], scale, grid[1])
    half = np.s_[: len(columns) // 2 + 1]
    back_projection = power[:, half] * transfer[:, half].conj()
    for frequencies, margin in zip(
        (rows[:, None], columns[half]), operator.margins[0], strict=True
    ):
        back_projection *= np.exp(-2j * np.pi * margin * frequencies).astype(np.complex64)
    return aliases[..., : grid[1] // 2 + 1].mean((0, 2)), back_projection


def _close_period(planes: Floats, size: Size) -> Floats:
    """Extend to `size` with ramps from each last sample back to the first."""
    for axis, side in zip((1, 2), size, strict=True):
        ramp = np.linspace(0, 1, side - planes.shape[axis] + 2, dtype=np.float32)[1:-1]
        ramp = ramp[:, None] if axis == 1 else ramp
        first, last = planes.take([0], axis), planes.take([-1], axis)
        planes = np.concatenate([planes, last + (first - last) * ramp], axis)
    return planes
