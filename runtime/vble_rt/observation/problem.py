"""One observation, grey or RGB, on the 0-1 scale that priors work on."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Array, Floats, Mask, Size, smooth, thinned
from vble_rt.forward.noise import Noise, Sensor, ShotNoise
from vble_rt.forward.operators import Operator
from vble_rt.observation.blurred_noise import estimate_blurred_noise
from vble_rt.observation.holes import fill_holes
from vble_rt.observation.levels import FAR, data_range, defects
from vble_rt.observation.noise_level import estimate_noise
from vble_rt.observation.shot_noise import estimate_shot_noise

# Whole numbers whose noise is below both, in counts and in ranges, have nothing to remove.
_ROUNDING, _FAINT = 0.8, 0.01
_ROWS = 16
_OWN_SHARE = (6 / 16) ** 2  # of a value, after two passes of smoothing


class Kept(NamedTuple):
    """Values far outside the range, which skip the prior and come back as they were."""

    places: tuple[Array, ...]
    values: Array
    std: Array
    """In the user's units, like the values."""


@dataclass(frozen=True)
class Problem:
    observed: Floats
    """CHW, with a first guess where not known."""
    known: Mask
    operator: Operator
    noise: float
    """The typical standard deviation."""
    variation: Floats | ShotNoise | None = None
    """The noise of each value, where they differ."""
    offset: float = 0.0
    span: float = 1.0
    """A value `v` here is `offset + span · v` in the user's units."""
    kept: Kept | None = None
    rounding: float = 0.0
    """The error of whole numbers that count as exact, which the error bars still have to hold."""
    source: Array | None = None
    """The user's values. If set, `observed` is only a shape, and `part` scales what it needs."""

    @staticmethod
    def of(
        planes: Array,
        known: Mask,
        operator: Operator,
        noise: Noise,
        limits: tuple[float, float] | None = None,
    ) -> Problem:
        """`noise` and `limits`, the values that become 0 and 1, are in the units of `planes`."""
        stated = noise if isinstance(noise, float) else 0.0
        if isinstance(noise, np.ndarray):
            known = known & np.isfinite(noise)
            if not known.any((1, 2)).all():
                raise ValueError("the noise map is not finite at any known pixel")
            stated = _typical(thinned(np.broadcast_to(noise, known.shape)[known]))
        if limits:
            middle, span = sum(limits) / 2, limits[1] - limits[0]
            if abs((typical := np.median(thinned(planes[known]))) - middle) > span:
                raise ValueError(
                    f"the data range {limits[0]:g} to {limits[1]:g} must be in the image's own "
                    f"units, where a typical value is {typical:g}"
                )
        else:
            middle, span = data_range(planes[known], stated)
        scaled = np.empty(planes.shape, np.float32)
        for top in range(0, planes.shape[1], _ROWS):  # so that double precision stays in the cache
            rows = np.s_[:, top : top + _ROWS]
            values = np.where(known[rows], planes[rows].astype(np.float64), middle)
            scaled[rows] = ((values - middle) / span).clip(-1e30, 1e30)

        far = (scaled > FAR) | (scaled < -FAR)
        if far.any():
            set_aside = defects(scaled, far, operator) if operator.filters else far
            known = known & ~set_aside
            scaled[set_aside] = 0
            # What is still far is real light that has to be restored, so the range makes room.
            widening = float(max(scaled.max() / FAR, -scaled.min() / FAR, 1.0))
            scaled /= widening
            span *= widening
        observed = fill_holes(scaled, known)
        observed += 0.5
        offset = middle - span / 2

        if isinstance(noise, str):
            faintest = min(_ROUNDING / span, _FAINT) if planes.dtype.kind in "iu" else 0
            level = _estimated(observed, known, operator, faintest)
            variation: Floats | ShotNoise | None = estimate_shot_noise(
                observed, known, noise == "poisson"
            )
        else:
            level, variation = stated / span, _rescaled(noise, offset, span)
        if isinstance(variation, ShotNoise):
            level = _typical(variation.std(thinned(observed[known])))

        places = np.nonzero(far & (not operator.filters))
        values = planes[places]
        std: Array = np.broadcast_to(
            noise if isinstance(noise, np.ndarray) else level * span, far.shape
        )[places]
        if isinstance(variation, ShotNoise):
            std = variation.std((values.astype(np.float64) - offset) / span) * span
        kept = Kept(places, values, std)
        is_rounded = isinstance(noise, str) and planes.dtype.kind in "iu" and not level
        rounding = is_rounded / math.sqrt(12) / span
        return Problem(observed, known, operator, level, variation, offset, span, kept, rounding)

    def without_copy(self, planes: Array) -> Problem:
        """Lighter by a copy of the image, where `observed` is just `planes` rescaled."""
        if planes.shape != self.observed.shape or not self.known.all():
            return self
        return replace(self, observed=np.broadcast_to(np.float32(0), planes.shape), source=planes)

    @property
    def is_exact(self) -> bool:
        """Whether the known values are the scene's own."""
        return not (self.operator.filters or self.noise) and self.variation is None

    def undecimated(self) -> Problem:
        """Decimation with no blur as what it is: a regular mask on the output's grid."""
        scale, variation = self.operator.scale, self.variation
        observed = self.observed.repeat(scale, 1).repeat(scale, 2)
        known = np.zeros(observed.shape, bool)
        known[:, ::scale, ::scale] = self.known
        if isinstance(variation, np.ndarray):
            levels = np.broadcast_to(variation, self.known.shape)
            variation = levels.repeat(scale, 1).repeat(scale, 2)
        return replace(
            self, observed=observed, known=known, operator=Operator.of(), variation=variation
        )

    def part(self, corner: Size, size: Size, operator: Operator) -> Problem:
        """A window, which may reach past the edges if the operator has a `continuation`."""
        rows, columns = map(self._run, corner, size, self.known.shape[1:])

        def cut(planes: Array) -> Array:
            return np.broadcast_to(planes, self.known.shape)[:, rows][:, :, columns]

        variation = self.variation
        if isinstance(variation, np.ndarray):
            variation = cut(variation)
        observed, known = cut(self.observed), cut(self.known)
        if self.source is not None:
            observed = (cut(self.source).astype(np.float64) - self.offset) / self.span
            observed = observed.astype(np.float32, order="C")
        part = replace(self, observed=observed, known=known, source=None)
        return replace(part, operator=operator, variation=variation)

    def _run(self, start: int, length: int, side: int) -> slice | Array:
        if not (past := max(-start, start + length - side, 0)):
            return slice(start, start + length)
        assert self.operator.continuation
        return np.pad(np.arange(side), past, self.operator.continuation)[past + start :][:length]

    @cached_property
    def noise_levels(self) -> Floats:
        """Each value's standard deviation, in a shape that broadcasts to CHW."""
        if isinstance(self.variation, ShotNoise):
            # A weight that followed a pixel's own value would favour the dark ones, and lose flux.
            nearby = smooth(self.observed, 2, "reflect")
            signal = (nearby - _OWN_SHARE * self.observed) / (1 - _OWN_SHARE)
            return self.variation.std(signal).astype(np.float32)
        return np.asarray(self.noise if self.variation is None else self.variation, np.float32)


def _typical(levels: Floats) -> float:
    """Between the quiet and the noisy parts, so that one rate suits both."""
    return float(np.mean(np.percentile(levels, [10, 50, 90]) ** 0.25) ** 4)


def _estimated(observed: Floats, known: Mask, operator: Operator, faintest: float) -> float:
    if operator.blurs:
        return estimate_blurred_noise(observed, known)
    level = estimate_noise(observed, known)
    return level if level >= faintest else 0.0


def _rescaled(
    noise: float | Array | Sensor, offset: float, span: float
) -> Floats | ShotNoise | None:
    if isinstance(noise, np.ndarray):
        levels = np.minimum(np.nan_to_num(noise, nan=np.inf), FAR * span) / span
        return np.asarray(levels, np.float32)
    return noise.shot_noise(offset, span) if isinstance(noise, Sensor) else None
