"""One whole observation, grey or RGB, from which the problem of each tile is cut."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Array, Floats, Mask, Size, thinned
from vble_rt.forward.likelihoods.camera import Clipped, ThroughSrgb
from vble_rt.forward.likelihoods.gaussian import Likelihood
from vble_rt.forward.noise import Noise, NoiseModel, ShotNoise, StatedNoise, typical_level
from vble_rt.forward.operators import Operator
from vble_rt.forward.response import Srgb
from vble_rt.observation.estimated_noise import EstimatedNoise, Estimator
from vble_rt.observation.highlights import ceiling_of
from vble_rt.observation.holes import fill_holes
from vble_rt.observation.levels import FAR, data_range, outliers
from vble_rt.observation.noise_choice import noise_model
from vble_rt.observation.problem import Problem

_ROWS = 16
_ROUNDING = 1e-6  # of single precision


class Kept(NamedTuple):
    """Values that would swamp their neighbours. They skip the prior and come back as they were."""

    places: tuple[Array, ...]
    values: Array
    std: Array
    """In the user's units, like the values."""
    scale: int
    channels: int

    def write(self, image: Floats, std: Floats) -> None:
        """Into the CHW output."""
        sources, rows, columns = self.places
        copies = sources if self.channels == len(image) else slice(None)
        for down, right in np.ndindex(self.scale, self.scale):
            places = copies, rows * self.scale + down, columns * self.scale + right
            image[places], std[places] = self.values, self.std


@dataclass(frozen=True)
class Observation:
    values: Array
    """CHW in the user's units: their own array, or a copy with a first guess in its holes."""
    known: Mask
    operator: Operator
    noise: NoiseModel
    """On the 0-1 scale."""
    offset: float = 0.0
    span: float = 1.0
    """A value `v` on the 0-1 scale is `offset + span · v` in the user's units."""
    kept: Kept | None = None
    shot: ShotNoise | None = None
    """The noise, if it is that of counted photons."""
    curve: Srgb | None = None
    """Between the blurred light and the values; on the 0-1 scale, as is `ceiling`."""
    ceiling: float | None = None
    """Where the values were clipped, if that matters."""

    @staticmethod
    def of(
        planes: Array,
        known: Mask,
        operator: Operator,
        noise: StatedNoise,
        estimator: Estimator,
        limits: tuple[float, float] | None = None,
        curve: Srgb | None = None,
    ) -> Observation:
        """`limits` are the values that become 0 and 1. All is in the units of `planes`."""
        stated = noise if isinstance(noise, float) else 0.0
        if isinstance(noise, np.ndarray):
            known = known & np.isfinite(noise)
            if not known.any((1, 2)).all():
                raise ValueError("the noise map is not finite at any known pixel")
            stated = typical_level(np.broadcast_to(noise, known.shape)[known])
        if limits:
            _check_limits(limits, planes[known])
        low, high = limits or data_range(planes, known, stated)
        scaled = _centred(planes, known, low, high)
        is_kept = None
        if max(scaled.max(), -scaled.min()) > FAR:
            unfit, is_kept, darkest = outliers(scaled, operator)
            known = known & ~unfit
            low = min(low, (low + high) / 2 + darkest * (high - low))
            scaled = _centred(planes, known, low, high)
        observed, span = fill_holes(scaled, known), high - low
        observed += 0.5

        model = noise_model(noise, observed, known, operator, low, span, estimator)
        shot = model if isinstance(model, ShotNoise) else None
        kept = None
        if is_kept is not None:
            places = np.nonzero(is_kept)
            level = noise if isinstance(noise, np.ndarray) else model.typical * span
            std = np.broadcast_to(level, planes.shape)[places]
            if shot:
                std = shot.std((planes[places].astype(np.float64) - low) / span) * span
            kept = Kept(places, planes[places], std, operator.scale, len(planes))
        ceiling = ceiling_of(planes, known) if operator.blurs else None
        if not known.all():
            # Single precision serves unless it would lose a small signal on a large offset.
            kind = "f4" if abs(low) < 8 * span else "f8"
            planes = np.asarray(observed, kind) * span + low
        curve = curve and Srgb(*((value - low) / span for value in curve))
        ceiling = None if ceiling is None else (ceiling - low) / span
        return Observation(planes, known, operator, model, low, span, kept, shot, curve, ceiling)

    @property
    def is_exact(self) -> bool:
        """Whether the known values are the scene's own."""
        return not (self.operator.filters or self.noise.typical or self.noise.varies)

    def undecimated(self) -> Observation:
        """Decimation with no blur as what it is: a regular mask on the output's grid."""
        scale = self.operator.scale

        def enlarged(planes: Array) -> Array:
            return planes.repeat(scale, -2).repeat(scale, -1)

        values = enlarged(self.values)
        known = np.zeros(values.shape, bool)
        known[:, ::scale, ::scale] = self.known
        noise = self.noise
        noise = noise.mapped(enlarged) if isinstance(noise, Noise | EstimatedNoise) else noise
        return replace(self, values=values, known=known, operator=Operator.of(), noise=noise)

    def whole(self) -> Problem:
        _, rows, columns = self.known.shape
        return self.part((0, 0), (rows, columns), self.operator)

    def part(self, corner: Size, size: Size, operator: Operator) -> Problem:
        """A window, which may reach past the edges if the operator has a `continuation`."""
        rows, columns = map(self._run, corner, size, self.known.shape[1:])

        def cut(planes: Array) -> Array:
            return planes[..., rows, :][..., columns]

        scaled = (cut(self.values).astype(np.float64) - self.offset) / self.span
        observed: Floats = scaled.astype(np.float32, order="C")
        known = cut(self.known)
        noise = self.noise.in_window(observed, known, cut)
        return Problem(observed, known, operator, noise, self._likelihood(observed, known))

    def _likelihood(self, observed: Floats, known: Mask) -> Likelihood:
        if self.ceiling is None and not self.curve:
            return self.noise.likelihood if isinstance(self.noise, ShotNoise) else Likelihood()
        is_clipped = np.zeros(known.shape, bool)
        if self.ceiling:
            is_clipped = known & (observed >= self.ceiling * (1 - _ROUNDING))
        if self.curve:
            return ThroughSrgb(observed, is_clipped, self.curve)
        return Clipped(observed, is_clipped)

    def _run(self, start: int, length: int, side: int) -> slice | Array:
        if not (past := max(-start, start + length - side, 0)):
            return slice(start, start + length)
        assert self.operator.continuation
        return np.pad(np.arange(side), past, self.operator.continuation)[past + start :][:length]


def _check_limits(limits: tuple[float, float], values: Array) -> None:
    if abs((typical := np.median(thinned(values))) - sum(limits) / 2) > limits[1] - limits[0]:
        raise ValueError(
            f"the data range {limits[0]:g} to {limits[1]:g} must be in the image's own "
            f"units, where a typical value is {typical:g}"
        )


def _centred(planes: Array, known: Mask, low: float, high: float) -> Floats:
    """In ranges from the middle of the range, and zero where not known."""
    middle, scaled = (low + high) / 2, np.empty(planes.shape, np.float32)
    for top in range(0, planes.shape[1], _ROWS):  # so that double precision stays in the cache
        rows = np.s_[:, top : top + _ROWS]
        values = np.where(known[rows], planes[rows].astype(np.float64), middle)
        scaled[rows] = ((values - middle) / (high - low)).clip(-1e30, 1e30)
    return scaled
