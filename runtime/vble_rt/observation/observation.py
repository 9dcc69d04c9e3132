"""One whole observation, grey or RGB, from which the problem of each tile is cut."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Array, Floats, Mask, Size, thinned
from vble_rt.forward.noise import Noise, NoiseModel, ShotNoise, StatedNoise, typical_level
from vble_rt.forward.operators import Operator
from vble_rt.observation.estimated_noise import EstimatedNoise, Estimator
from vble_rt.observation.holes import fill_holes
from vble_rt.observation.levels import FAR, data_range, defects
from vble_rt.observation.noise_choice import noise_model
from vble_rt.observation.problem import Problem

_ROWS = 16


class Kept(NamedTuple):
    """Values far outside the range, which skip the prior and come back as they were."""

    places: tuple[Array, ...]
    values: Array
    std: Array
    """In the user's units, like the values."""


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

    @staticmethod
    def of(
        planes: Array,
        known: Mask,
        operator: Operator,
        noise: StatedNoise,
        estimator: Estimator,
        limits: tuple[float, float] | None = None,
    ) -> Observation:
        """`noise` and `limits`, the values that become 0 and 1, are in the units of `planes`."""
        stated = noise if isinstance(noise, float) else 0.0
        if isinstance(noise, np.ndarray):
            known = known & np.isfinite(noise)
            if not known.any((1, 2)).all():
                raise ValueError("the noise map is not finite at any known pixel")
            stated = typical_level(np.broadcast_to(noise, known.shape)[known])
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

        model = noise_model(noise, observed, known, operator, offset, span, estimator)
        places = np.nonzero(far & (not operator.filters))
        values = planes[places]
        std: Array = np.broadcast_to(
            noise if isinstance(noise, np.ndarray) else model.typical * span, far.shape
        )[places]
        if isinstance(model, ShotNoise):
            std = model.std((values.astype(np.float64) - offset) / span) * span
        kept = Kept(places, values, std)
        if not known.all():
            # Single precision serves unless it would lose a small signal on a large offset.
            kind = "f4" if abs(offset) < 8 * span else "f8"
            planes = np.asarray(observed, kind) * span + offset
        return Observation(planes, known, operator, model, offset, span, kept)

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
        return Problem(observed, known, operator, self.noise.in_window(observed, known, cut))

    def _run(self, start: int, length: int, side: int) -> slice | Array:
        if not (past := max(-start, start + length - side, 0)):
            return slice(start, start + length)
        assert self.operator.continuation
        return np.pad(np.arange(side), past, self.operator.continuation)[past + start :][:length]
