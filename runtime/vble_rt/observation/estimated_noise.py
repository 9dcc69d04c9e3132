"""Noise as a prior's estimator reads it from the observation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from vble_rt.backends import Program
from vble_rt.base.arrays import Floats, Mask, is_traced, thinned
from vble_rt.forward.noise import Noise, PlaneMap, typical_level
from vble_rt.forward.operators import Operator
from vble_rt.priors.estimator_interface import BANDS, COARSENESS, STRIDE

_FEWEST_UNCLIPPED = 0.1
_LEAST_GROWTH, _LEAST_CORRELATION = 4, 0.6  # of the variance with the signal, to be shot noise


@dataclass(frozen=True)
class EstimatedNoise:
    """A `NoiseModel`. All but the estimate itself is kept for blocks of `COARSENESS` pixels."""

    estimate: Floats
    """CHW: the noise in each value."""
    coarse: Floats
    """For each channel its level, for each the estimate's standard deviation, then the bands."""
    typical: float
    gain: float = 0.0
    """How much the variance grows with each unit of signal, if it clearly does."""
    varies = True

    @staticmethod
    def of(estimate: Floats, coarse: Floats, observed: Floats, known: Mask) -> EstimatedNoise:
        sites = np.s_[:, ::COARSENESS, ::COARSENESS]
        # Clipped areas have lost their noise, and say nothing of the rest.
        values = observed[sites]
        seen = known[sites] & (values > values.min()) & (values < values.max())
        seen = seen | (seen.mean() <= _FEWEST_UNCLIPPED)
        levels, gain = coarse[: len(observed)], 0.0
        if not is_traced(levels):  # the gain is only reported
            noise = estimate[sites].astype(np.float32)
            gain = _shot_gain(*(thinned(one[seen]) for one in (values - noise, noise, levels)))
        return EstimatedNoise(estimate, coarse, typical_level(levels, seen), gain)

    def mapped(self, change: PlaneMap) -> EstimatedNoise:
        return replace(self, estimate=change(self.estimate), coarse=change(self.coarse))

    def in_window(self, observed: Floats, known: Mask, cut: PlaneMap) -> Noise:
        channels, *size = self.estimate.shape
        rows, columns = (cut(np.broadcast_to(one, size)) for one in np.indices(size, sparse=True))
        planes = self.coarse[:, rows[:, 0] // COARSENESS][:, :, columns[0] // COARSENESS]
        levels, std, bands = planes[:channels], planes[channels:-BANDS], planes[-BANDS:]
        return Noise(levels, self.typical, cut(self.estimate).astype(np.float32), std, bands)


# From CHW values on the 0-1 scale, which of them are known, and the operator.
Estimator = Callable[[Floats, Mask, Operator], EstimatedNoise]


def estimate_in_one_piece(
    program: Program, observed: Floats, known: Mask, operator: Operator
) -> EstimatedNoise:
    """An `Estimator`, once `program` is given."""
    return EstimatedNoise.of(*run_estimator(program, observed, known, operator), observed, known)


def run_estimator(
    program: Program, observed: Floats, known: Mask, operator: Operator
) -> tuple[Floats, Floats]:
    """`EstimatedNoise.estimate` and `.coarse`, for one grey or RGB window."""
    channels, rows, columns = observed.shape
    padding = [(0, 0), *((0, max(-side % STRIDE, 2 * STRIDE - side)) for side in (rows, columns))]

    def shown(planes: Floats) -> Floats:
        return np.pad(planes, padding, "symmetric").repeat(3 // channels, 0)[None]

    def own(planes: Floats) -> Floats:
        return planes if channels == 3 else planes.mean(0, keepdims=True)

    missing, hints = (~known).astype(np.float32), _hints(operator)
    found = program.run({"observed": shown(observed), "missing": shown(missing), "hints": hints})
    levels, bands = found["noise_levels"][0, :3], found["noise_levels"][0, 3:]
    blocks = own(found["noise_std"][0]).reshape(
        channels, -1, COARSENESS, levels.shape[2], COARSENESS
    )
    std = np.sqrt((blocks**2).mean(2).mean(3))
    coarse = np.concatenate([own(levels), std, bands / levels.mean(0)])
    inside = np.s_[:, : -(-rows // COARSENESS), : -(-columns // COARSENESS)]
    return own(found["noise"][0, :, :rows, :columns]), coarse[inside]


def _hints(operator: Operator) -> Floats:
    # Resizing routines differ, so the usual reduction is a guess and its misfit is noise.
    is_resized = operator.scale > 1 and len(operator.filters[-1].array) > operator.scale
    blurred = 0.0
    if operator.blurs:  # less than 1 for a kernel that is nearly a single pixel
        blurred = min(2 * abs(1 - float(np.sum(operator.filters[0].array ** 2))), 1)
    return np.array([blurred, is_resized * (1 - blurred)], np.float32).reshape(1, -1, 1, 1)


def _shot_gain(signals: Floats, noise: Floats, levels: Floats) -> float:
    """The smooth levels tell whether the noise follows the signal, and the noise tells how fast."""
    if len(signals) < 2 or not (signals.std() and levels.std()):
        return 0.0
    quiet, loud = np.percentile(levels, [2, 98]) ** 2
    follows = np.corrcoef(signals, levels**2)[0, 1] > _LEAST_CORRELATION
    slope = np.mean((signals - signals.mean()) * noise**2) / signals.var()
    return max(float(slope), 0.0) if follows and loud > _LEAST_GROWTH * quiet else 0.0
