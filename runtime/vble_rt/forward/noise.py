"""Noise: its one description, the models that give it, and what a user can say of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.base.arrays import Array, Floats, Mask, number, percentiles, single, smooth, thinned
from vble_rt.base.layout import Layout
from vble_rt.forward.likelihoods.poisson import Poisson

SHOT_FORM = "poisson:GAIN[,READ[,BLACK]]"
_FEWEST_PHOTONS = 0.2  # a pixel among dark neighbours is not thereby exact
_MOST_DEVIATIONS = 5.0
_OWN_SHARE = (6 / 16) ** 2  # of a value, after two passes of smoothing

PlaneMap = Callable[[Array], Array]


class NoiseModel(Protocol):
    """The noise of a whole observation, which need not be held in memory all at once."""

    @property
    def typical(self) -> float:
        """The one standard deviation that the settings follow."""

    @property
    def varies(self) -> bool: ...

    def in_window(self, observed: Floats, known: Mask, cut: PlaneMap) -> Noise:
        """Of the CHW values `observed`. `cut` takes their window from any whole planes."""


@dataclass(frozen=True)
class Noise:
    """Gaussian noise, or the Gaussian that stands in for another kind."""

    levels: Floats
    """Each value's standard deviation, in a shape that broadcasts to CHW."""
    typical: float
    estimate: Floats | None = None
    """Where an estimator has read it: the noise in each value."""
    estimate_std: Floats | None = None
    bands: Floats | None = None
    """The level in each of the estimator's bands of frequency and colour, over `levels`."""

    @staticmethod
    def even(level: float) -> Noise:
        return Noise(single(level), level)

    @property
    def varies(self) -> bool:
        return self.levels.size > 1

    def in_window(self, observed: Floats, known: Mask, cut: PlaneMap) -> Noise:
        return self.mapped(cut)

    def scaled(self, factor: Floats) -> Noise:
        """Of the values times `factor`, which leaves the typical ones as they are."""
        estimate, std = (a if a is None else a * factor for a in (self.estimate, self.estimate_std))
        return replace(self, levels=self.levels * factor, estimate=estimate, estimate_std=std)

    def mapped(self, change: PlaneMap) -> Noise:
        """With `change` applied to every field that differs from pixel to pixel."""
        held: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        maps = [name for name, planes in held.items() if math.prod(np.shape(planes)[-2:]) > 1]
        held.update((name, change(held[name])) for name in maps)
        return Noise(**held)


@dataclass(frozen=True)
class ShotNoise:
    """Poisson-Gaussian noise, whose variance is `max(gain · signal + intercept, least)`."""

    gain: float
    intercept: float
    least: float
    black: float
    """The value of no light."""
    typical: float = 0.0
    varies = True

    def std(self, signal: Array) -> Floats:
        return cast("Floats", np.sqrt(np.maximum(self.gain * signal + self.intercept, self.least)))

    @property
    def likelihood(self) -> Poisson:
        return Poisson(self.gain, self.intercept)

    def photons(self, signal: Floats) -> Floats:
        """As many as would have the same ratio of signal to noise with no other noise."""
        light = np.abs(signal - self.black)
        return np.asarray(light**2 / (self.gain * light + self._dark_variance))

    def light_of(self, photons: float) -> float:
        """The inverse of `photons`, above black."""
        half = self.gain * photons / 2
        return half + math.sqrt(half**2 + photons * self._dark_variance)

    @property
    def _dark_variance(self) -> float:
        return max(self.gain * self.black + self.intercept, (1e-3 * self.gain) ** 2)

    def of_means(self, count: float, offset: float, span: float) -> ShotNoise:
        """Of `(mean − offset) / span`, for means of `count` values."""
        read = math.sqrt(self._dark_variance / count)
        return Sensor(self.gain / count, read, self.black).shot_noise(offset, span)

    def typical_of(self, values: Array) -> ShotNoise:
        return replace(self, typical=typical_level(self.std(thinned(values))))

    def in_window(self, observed: Floats, known: Mask, cut: PlaneMap) -> Noise:
        # A weight that followed a pixel's own value would favour the dark ones, and lose flux.
        nearby = smooth(observed, 2, "reflect")
        signal = (nearby - _OWN_SHARE * observed) / (1 - _OWN_SHARE)
        # At a sharp edge or a point, the neighbours are ruled out by the value itself.
        leeway = _MOST_DEVIATIONS * self.std(observed) + _MOST_DEVIATIONS**2 / 2 * self.gain
        signal = np.minimum(np.maximum(signal, observed - leeway), observed + leeway)
        return Noise(self.std(signal).astype(np.float32), self.typical)


def typical_level(levels: Array, where: Mask | None = None) -> float:
    """Between the quiet and the noisy parts, so that one rate suits both."""
    return number(np.mean(percentiles(levels, [10, 50, 90], where) ** 0.25) ** 4)


class Sensor(NamedTuple):
    """It adds `gain` to its `black` level for each photon, and then normal noise of `read`."""

    gain: float
    read: float = 0.0
    black: float = 0.0

    def shot_noise(self, offset: float, span: float) -> ShotNoise:
        """Of the values `(signal − offset) / span`."""
        gain, read, black = self.gain / span, self.read / span, (self.black - offset) / span
        least = read**2 + _FEWEST_PHOTONS * gain**2
        return ShotNoise(gain, read**2 - gain * black, least, black)


# An array holds standard deviations that broadcast to CHW planes. A name asks for an estimate.
StatedNoise = float | Array | Sensor | Literal["auto", "poisson"]


def parse_noise(noise: ArrayLike | str, layout: Layout) -> StatedNoise:
    if isinstance(noise, str):
        return _from_spec(noise)
    levels = np.asarray(noise)
    if levels.dtype.kind not in "uif":
        raise ValueError(f'noise must be "auto" or standard deviations, not {noise!r}')
    if levels.ndim > 1:
        # NaN and infinity mark pixels that tell nothing.
        levels, is_sound = layout.like_planes(levels, "noise map"), not (levels < 0).any()
    else:
        is_sound = bool(((levels >= 0) & (levels < math.inf)).all())
        if levels.size not in (1, layout.channels):
            raise ValueError(f"noise has {levels.size} levels for {layout.channels} channels")
        levels = levels.reshape(-1, 1, 1)
    if not is_sound:
        worst = levels[~(levels >= 0) | np.isinf(levels)].min()
        raise ValueError(f'noise must be "auto" or a standard deviation of 0 or more, not {worst}')
    return _simplest(levels)


def of_channels(noise: StatedNoise, channels: slice) -> StatedNoise:
    if isinstance(noise, np.ndarray) and len(noise) > 1:
        return _simplest(noise[channels])
    return noise


def _simplest(levels: Array) -> StatedNoise:
    return float(levels.flat[0]) if levels.min() == levels.max() < math.inf else levels


def _from_spec(spec: str) -> StatedNoise:
    if spec in ("auto", "poisson"):
        return "auto" if spec == "auto" else "poisson"
    try:
        numbers = [float(number) for number in spec.split("poisson:")[1].split(",")]
    except (IndexError, ValueError):
        numbers = []
    is_sound = 0 < len(numbers) <= 3 and all(map(math.isfinite, numbers))
    if not (is_sound and spec.startswith("poisson") and numbers[0] > 0 <= min(numbers[:2])):
        raise ValueError(
            f'noise must be a standard deviation, "auto", "poisson" or {SHOT_FORM} with a GAIN '
            f"above 0, not {spec!r}"
        )
    return Sensor(*numbers)
