"""Telling whether a photograph was blurred as light or as stored values.

A few windows with strong edges are deblurred both ways, under a prior that wants flat areas and
sharp steps (half-quadratic splitting, by FFT). The wrong way can only explain an edge with ringing
or overshoot, which that prior forbids, so it is left with the larger misfit.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats, Mask, thinned
from vble_rt.forward.noise import Sensor
from vble_rt.forward.operators import Operator
from vble_rt.forward.response import RESPONSES, Srgb
from vble_rt.observation.capture import Capture

_UNIT = Srgb(0.0, 1.0)
_WHITES = (1.0, 255.0, 65535.0)
_OVERSHOOT = 1.25  # of white, by noise that was not clipped
_SIDE, _SMALLEST, _MOST_PLACES = 80, 24, 12  # of a window; windows along an axis
_WINDOWS = 3
_STEPS = np.geomspace(0.15, 0.015, 8).tolist()  # the least that counts as an edge, round by round
_MOST_ABSOLUTE_SUM = 1.2
_FLATNESS, _BRIGHTEST = 8.0, 2.0
# The lead that noise alone can give, in the logarithm of the misfit: the least, and its growth.
_CHANCE_LEAD, _CHANCE_PER_NOISE = 0.005, 0.005 * 255


def with_response(capture: Capture, response: str) -> Capture:
    """With its `curve` set as `response` asks, which matters only under a blur or a reduction."""
    is_filtered = any(operator.filters for operator in capture.operators)
    *others, curve = possible_curves(capture, response, is_filtered)
    if not others:
        return replace(capture, curve=curve)
    if not curve or srgb_lead(capture, curve) <= 0:
        return capture
    note = "the blur was undone in linear light, since the image fits the sRGB curve"
    return replace(capture, curve=curve, notes=(*capture.notes, note))


def possible_curves(capture: Capture, response: str, is_filtered: bool = True) -> list[Srgb | None]:
    """One, or two for the data to choose between. None is the linear response, and comes first."""
    if response not in RESPONSES:
        raise ValueError(f"response must be one of {', '.join(RESPONSES)}, not {response!r}")
    if response == "linear" or not is_filtered:
        return [None]
    is_photograph = capture.planes.dtype == np.uint8 or len(capture.planes) == 3
    # A known boundary is a simulation's, and counted photons are linear.
    is_photograph &= capture.boundary == "unknown" and not isinstance(capture.noise, Sensor)
    if response == "auto" and (not is_photograph or capture.scale > 1):
        return [None]
    curve = _curve(capture)
    if response == "auto":
        return [None, curve] if curve and _holds(curve, capture) else [None]
    if not curve:
        raise ValueError(
            'response "srgb" needs values from 0 to 1, 255 or 65535, or else a data range'
        )
    return [curve]


def srgb_lead(capture: Capture, curve: Srgb) -> float:
    """How much better, beyond chance, a blur of light fits than a blur of the stored values."""
    misfits, noise = np.full(2, 1e-9), 0.0
    for channel, values, known in _windows(capture, curve):
        operator = capture.operators[channel % len(capture.operators)]
        # A kernel that sharpens was applied to stored values.
        if operator.blurs and np.abs(operator.filters[0].array).sum() < _MOST_ABSOLUTE_SUM:
            misfits += _misfits(values, known, operator)
            noise = max(noise, _noise_of(values))
        if misfits[0] < misfits[1]:  # weaker edges seldom overturn this
            break
    return float(np.log(misfits[0] / misfits[1])) - _CHANCE_LEAD - _CHANCE_PER_NOISE * noise


def _holds(curve: Srgb, capture: Capture) -> bool:
    """Whether the values lie between black and white, as a photograph's do."""
    planes, slack = capture.planes, 1e-3 * (curve.white - curve.black)
    is_outside = (planes < curve.black - slack) | (planes > curve.white + slack)
    return not (is_outside & capture.known).any()


def _noise_of(values: Floats) -> float:
    finest = np.abs(np.diff(np.diff(values, 2, 0), 2, 1))  # six times the noise, and little else
    return max(float(np.median(finest)) / 6 / 0.675, 1 / 255)


def _curve(capture: Capture) -> Srgb | None:
    planes = capture.planes
    if capture.limits:
        return Srgb(*capture.limits)
    if planes.dtype.kind == "u" and planes.itemsize <= 2:
        return Srgb(0.0, float(np.iinfo(planes.dtype).max))
    low, high = np.percentile(thinned(planes[capture.known]), [1, 99])
    white = next((white for white in _WHITES if high <= white * _OVERSHOOT), None)
    return Srgb(0.0, white) if white and low > white * (1 - _OVERSHOOT) else None


def _windows(capture: Capture, curve: Srgb) -> Iterator[tuple[int, Floats, Mask]]:
    """Those with the strongest edges: their channel, values from 0 to 1, and which are usable."""
    channels, *size = capture.planes.shape
    reach = max(int(np.max(operator.reach)) for operator in capture.operators)
    sides = np.minimum(size, max(_SIDE, 5 * reach))
    if min(sides) < _SMALLEST:
        return
    rows, columns = (
        np.linspace(0, whole - side, min(-(-whole // side), _MOST_PLACES)).astype(int)
        for whole, side in zip(size, sides, strict=True)
    )

    def window(place: tuple[int, int, int], step: int = 1) -> tuple[Floats, Mask]:
        channel, top, left = place
        cut = np.s_[channel, top : top + sides[0] : step, left : left + sides[1] : step]
        known = capture.known[cut]
        stored = np.where(known, capture.planes[cut], curve.black).astype(np.float32)
        values = (stored - curve.black) / (curve.white - curve.black)
        return values.clip(0, 1), known & (values > 0) & (values < 1)

    def contrast(place: tuple[int, int, int]) -> float:
        values, usable = window(place, 4)
        logarithm = np.where(usable, np.log(values + 0.1), np.nan)
        steps = sum(np.nansum(np.diff(logarithm, axis=axis) ** 2) for axis in (0, 1))
        return float(steps * usable.mean() ** 8)  # what lies behind clipped values is unknown

    places = [(n, top, left) for n in range(channels) for top in rows for left in columns]
    for place in sorted(places, key=contrast, reverse=True)[:_WINDOWS]:
        yield place[0], *window(place)


def _misfits(values: Floats, usable: Mask, operator: Operator) -> tuple[float, float]:
    """The squared error left by a blur of the stored values, and by one of light."""
    grid = replace(operator, boundary="unknown").periodic_grid(values.shape, 4)
    padding = [(spare // 2, spare - spare // 2) for spare in np.subtract(grid, values.shape)]
    observed, weights = np.pad(values, padding, "symmetric"), np.pad(usable, padding)
    transfer = operator.transfer(grid)[:, : grid[1] // 2 + 1]
    waves = np.sin(np.pi * fft.fftfreq(grid[0]))[:, None], np.sin(np.pi * fft.rfftfreq(grid[1]))
    roughness = (4 * (waves[0] ** 2 + waves[1] ** 2)).astype(np.float32)
    noise = _noise_of(values)

    def blurred(spectrum: Array) -> Floats:
        return np.asarray(fft.irfft2(spectrum * transfer, grid))

    def misfit(is_light: bool) -> float:
        def residual() -> Floats:
            if not is_light:
                return weights * (observed - blurred(spectrum))
            return weights * (observed - _UNIT.to_stored(blurred(fft.rfft2(_UNIT.to_light(scene)))))

        scene, spectrum = observed, fft.rfft2(observed)
        for step in _STEPS:
            slopes = np.stack([np.roll(scene, -1, axis) - scene for axis in (0, 1)])
            squares = (slopes**2).sum(0)
            slopes *= squares / (squares + step**2)
            edges = np.roll(slopes[0], 1, 0) + np.roll(slopes[1], 1, 1) - slopes.sum(0)
            weight = _FLATNESS * (noise / step) ** 2
            data = transfer.conj() * (spectrum * transfer + fft.rfft2(residual()))
            spectrum = (data + weight * fft.rfft2(edges)) / (
                np.abs(transfer) ** 2 + weight * roughness
            )
            scene = fft.irfft2(spectrum, grid)
            if is_light and scene.max() > _BRIGHTEST:  # the curve steepens, so it could run away
                spectrum = fft.rfft2(scene := np.minimum(scene, _BRIGHTEST))
        return float((residual() ** 2).sum())

    return misfit(False), misfit(True)
