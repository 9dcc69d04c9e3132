"""What a user can say of the noise: one level, a level for each band or pixel, or shot noise."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.base.arrays import Array, Floats
from vble_rt.base.layout import Layout

SHOT_FORM = "poisson:GAIN[,READ[,BLACK]]"
_FEWEST_PHOTONS = 0.2  # a pixel among dark neighbours is not thereby exact


class ShotNoise(NamedTuple):
    """Poisson-Gaussian noise, whose variance is `max(gain · signal + intercept, least)`."""

    gain: float
    intercept: float
    least: float

    def std(self, signal: Array) -> Floats:
        return np.asarray(np.sqrt(np.maximum(self.gain * signal + self.intercept, self.least)))


class Sensor(NamedTuple):
    """It adds `gain` to its `black` level for each photon, and then normal noise of `read`."""

    gain: float
    read: float = 0.0
    black: float = 0.0

    def shot_noise(self, offset: float, span: float) -> ShotNoise:
        """Of the values `(signal − offset) / span`."""
        gain, read, black = self.gain / span, self.read / span, (self.black - offset) / span
        return ShotNoise(gain, read**2 - gain * black, read**2 + _FEWEST_PHOTONS * gain**2)


# An array holds standard deviations that broadcast to CHW planes. A name asks for an estimate.
Noise = float | Array | Sensor | Literal["auto", "poisson"]


def parse_noise(noise: ArrayLike | str, layout: Layout) -> Noise:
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


def of_channels(noise: Noise, channels: slice) -> Noise:
    if isinstance(noise, np.ndarray) and len(noise) > 1:
        return _simplest(noise[channels])
    return noise


def _simplest(levels: Array) -> Noise:
    return float(levels.flat[0]) if levels.min() == levels.max() < math.inf else levels


def _from_spec(spec: str) -> Noise:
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
