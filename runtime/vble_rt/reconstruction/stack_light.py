"""One channel of a stack as light: where its black lies, and how its noise grows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from vble_rt.base.arrays import Array, Floats, Mask, thinned
from vble_rt.forward.noise import Sensor, ShotNoise, StatedNoise, typical_level
from vble_rt.observation.shot_noise import estimate_shot_noise

Window = tuple[slice, ...]

_SURVEYED_PLANES, _SURVEYED_SIDE = 12, 768
_FAINTEST_NOISE = 5e-4  # of the range
_DEEPEST_BLACK = 8  # ranges below the darkest light; single precision holds no more


@dataclass(frozen=True)
class Light:
    """A value `v` here is `black + span · v` in the user's units, and is never truly below 0."""

    black: float
    span: float
    noise: ShotNoise | Array
    """A model on this scale, or a ZHW map in the user's units."""
    typical_noise: float

    @staticmethod
    def of(volume: Array, known: Mask, noise: StatedNoise, black: float | None) -> Light:
        survey = _surveyed(known)
        values, seen = volume[survey].astype(np.float64), known[survey]
        if not seen.any():
            values, seen = volume[known][None, None].astype(np.float64), known[known][None, None]
        low, high = np.percentile(thinned(values[seen]), [0.1, 99.9])
        span = float(high - low) or float(np.ptp(values[seen])) or float(abs(low)) or 1.0
        scaled = np.where(seen, (values - low) / span, 0).astype(np.float32)

        model = _noise_model(noise, scaled, seen, low, span)
        if black is None and isinstance(noise, Sensor):
            black = noise.black
        if black is None:
            black = low + span * _black(scaled, seen, model, -low / span)
        black = max(black, low - _DEEPEST_BLACK * span)

        typical = typical_level(model.std(scaled[seen]))
        if isinstance(noise, np.ndarray):
            return Light(black, span, noise[0], typical_level(noise[0][known]) / span)
        intercept = model.intercept + model.gain * (black - low) / span
        shifted = ShotNoise(model.gain, intercept, max(model.least, _FAINTEST_NOISE**2), black=0.0)
        return Light(black, span, shifted, typical)

    @property
    def gain(self) -> float:
        """In the user's units."""
        return self.noise.gain * self.span if isinstance(self.noise, ShotNoise) else 0.0

    def scaled(self, values: Array, known: Mask) -> Floats:
        light = np.zeros(values.shape, np.float32)
        for target, plane, is_known in zip(light, values, known, strict=True):
            target[is_known] = (plane[is_known].astype(np.float64) - self.black) / self.span
        return light

    def variance(self, window: Window, predicted: Floats) -> Floats:
        """Of the noise in a window of the stack, given the light there."""
        if isinstance(self.noise, np.ndarray):
            levels = np.nan_to_num(self.noise[window] / self.span, nan=1, posinf=1)
            return np.asarray(np.maximum(levels, _FAINTEST_NOISE) ** 2, np.float32)
        gain, intercept, least = np.array(
            [self.noise.gain, self.noise.intercept, self.noise.least], np.float32
        )
        return np.asarray(np.maximum(gain * predicted + intercept, least))


def _surveyed(known: Mask) -> Window:
    """The middle of some planes: enough to measure the range and the noise."""
    middle = (max(side - _SURVEYED_SIDE, 0) // 2 for side in known.shape[1:])
    at_most = max(_SURVEYED_PLANES, 2**20 // known[0].size)
    planes = slice(None, None, -(-len(known) // at_most))
    return planes, *(slice(start, start + _SURVEYED_SIDE) for start in middle)


def _noise_model(
    noise: StatedNoise, planes: Floats, known: Mask, low: float, span: float
) -> ShotNoise:
    """For `planes`, which are the user's values less `low`, over `span`."""
    if isinstance(noise, Sensor):
        return noise.shot_noise(low, span)
    if isinstance(noise, str) and (shot := estimate_shot_noise(planes, known)):
        return shot
    level = noise / span if isinstance(noise, float) else _even_noise(planes, known)
    return ShotNoise(0.0, level**2, level**2, black=0.0)


def _even_noise(planes: Floats, known: Mask) -> float:
    """From second differences along both axes, which a blurred specimen hardly has."""
    bends = np.diff(np.diff(np.where(known, planes, np.nan), 2, 1), 2, 2) / 6
    sizes = np.abs(bends[np.isfinite(bends)])
    return float(np.mean(sizes)) * math.sqrt(math.pi / 2) if sizes.size else 0.0


def _black(planes: Floats, known: Mask, noise: ShotNoise, zero: float) -> float:
    """Where shot noise would vanish, if that is between the user's `zero` and the darkest light."""
    window = (1, 5, 5)
    share = ndimage.uniform_filter(known.astype(np.float32), window)
    means = ndimage.uniform_filter(planes, window)[known] / share[known]
    vanishes = -noise.intercept / noise.gain if noise.gain else zero
    return min(max(vanishes, zero), float(np.percentile(thinned(means), 0.1)))
