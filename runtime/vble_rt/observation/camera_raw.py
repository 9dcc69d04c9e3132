"""A camera's raw counts as a problem, and its solution as an sRGB picture.

Each pixel measured one colour, so the other two are missing values. The prior expects a
photograph, so the counts are white-balanced and their square root is restored (the generalised
Anscombe transform), which also makes shot noise even. A blur acts on light and not on its root,
so blurred counts stay linear.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.base.arrays import Array, Floats, Mask, thinned
from vble_rt.base.layout import Layout
from vble_rt.files.picture import Camera
from vble_rt.forward.noise import Sensor, parse_noise
from vble_rt.observation.shot_noise import estimate_shot_noise

_WHITE = 65535
_ROWS = 64
_LEAST_GAIN = 0.01  # in counts; rounding alone is more noise than this gives
_CORRELATION = 0.5  # between the channels' errors at one pixel


@dataclass(frozen=True)
class RawProblem:
    camera: Camera
    observed: Floats
    """H×W×3. Only the values in `known` mean anything."""
    known: Mask
    noise: Array | str
    """Of `observed`."""
    sensor: Sensor | None
    """Given or estimated, if the noise is shot noise."""
    is_root: bool

    @staticmethod
    def of(counts: Array, camera: Camera, noise: ArrayLike | str, is_blurred: bool) -> RawProblem:
        """`counts` is H×W, and `noise` is in counts too."""
        shape = (*counts.shape, 3)
        known = camera.colours[..., None] == np.arange(3)
        gains = camera.balance.astype(np.float32)[camera.colours]
        # Where one colour is saturated the others must stop too, or highlights turn pink.
        signal = np.minimum(counts - np.float32(camera.black), _span(camera) / gains)
        stated = parse_noise(noise, Layout(shape, -1))
        if isinstance(stated, str):
            stated = _estimated_sensor(counts, camera)
        sensor = stated if isinstance(stated, Sensor) else None
        levels: Array | str
        if sensor is None:
            values, levels = signal * gains, np.asarray(noise)
            levels = (levels[..., None] if levels.ndim == 2 else levels) * camera.balance
        elif is_blurred:
            typical = float(gains.mean())
            values, levels = (
                signal * gains,
                f"poisson:{sensor.gain * typical},{sensor.read * typical}",
            )
        else:
            values = np.sqrt(gains * np.maximum(signal + _pedestal(sensor), 0))
            levels = np.sqrt(camera.balance * sensor.gain) / 2
        observed = np.broadcast_to(values[..., None], shape)
        return RawProblem(camera, observed, known, levels, sensor, bool(sensor) and not is_blurred)

    def developed(self, restored: Floats) -> Floats:
        """sRGB on a 16-bit scale, not clipped."""
        return _by_rows(lambda rows: _encoded(self._linear(rows) @ self._matrix.T), restored)

    def developed_std(self, restored: Floats, std: Floats) -> Floats:
        return _by_rows(self._std_of_rows, restored, std)

    def _std_of_rows(self, restored: Floats, std: Floats) -> Floats:
        spread = 2 * np.abs(restored) * std if self.is_root else std
        together, apart = spread @ self._matrix.T, spread**2 @ self._matrix.T**2
        reach = np.sqrt(_CORRELATION * together**2 + (1 - _CORRELATION) * apart)
        middle = self._linear(restored) @ self._matrix.T
        return (_encoded(middle + reach) - _encoded(middle - reach)) / 2

    @property
    def _matrix(self) -> Floats:
        return np.asarray(self.camera.to_srgb / _span(self.camera), np.float32)

    def _linear(self, restored: Floats) -> Floats:
        if not (self.sensor and self.is_root):
            return restored
        # The mean of a root, squared, falls short of the mean by the root's variance.
        offset = self.camera.balance * (_pedestal(self.sensor) - self.sensor.gain / 4)
        return np.asarray(restored * np.abs(restored) - offset.astype(np.float32))


def _by_rows(function: Callable[..., Floats], *images: Floats) -> Floats:
    """A few rows at a time, as a full frame's intermediate values would take gigabytes."""
    whole = np.empty(images[0].shape, np.float32)
    for top in range(0, len(whole), _ROWS):
        whole[top : top + _ROWS] = function(*(image[top : top + _ROWS] for image in images))
    return whole


def _span(camera: Camera) -> float:
    return camera.white - camera.black


def _pedestal(sensor: Sensor) -> float:
    return sensor.read**2 / sensor.gain + 3 / 8 * sensor.gain


def _encoded(linear: Floats) -> Floats:
    """sRGB's curve, continued straight below black."""
    curved = 1.055 * np.maximum(linear, 0) ** (1 / 2.4) - 0.055
    return np.asarray(_WHITE * np.where(linear > 0.0031308, curved, 12.92 * linear))


def _estimated_sensor(counts: Array, camera: Camera) -> Sensor:
    """From the planes of pixels that share a filter, which all have one gain and read noise."""
    step, span = camera.period, _span(camera)
    rows, columns = (side // step for side in counts.shape)
    cells = counts[: rows * step, : columns * step].reshape(rows, step, columns, step)
    planes = cells.transpose(1, 3, 0, 2).reshape(-1, rows, columns) - np.float32(camera.black)
    # Only read noise takes a count below black.
    read = float(np.sqrt(np.mean(np.square(planes[planes < 0])))) if planes.min() < 0 else 0.0
    if shot := estimate_shot_noise(planes / span, planes < span):
        gain = max(shot.gain * span, _LEAST_GAIN)
        return Sensor(gain, max(max(shot.intercept, 0) ** 0.5 * span, read))
    # Too even or too small a picture for a line: the rest of its noise is taken for shot noise.
    details = np.abs(np.diff(np.diff(planes, axis=1), axis=2)) / 2
    level = float(np.median(thinned(details.ravel()))) / NormalDist().inv_cdf(0.75)
    signal = max(float(np.median(thinned(planes.ravel()))), level, 1)
    return Sensor(max((level**2 - read**2) / signal, _LEAST_GAIN), read)
