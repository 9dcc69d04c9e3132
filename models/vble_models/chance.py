"""Random numbers and fields that the simulations share."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from scipy import fft, ndimage

from vble_rt.base.arrays import Floats

Rng = np.random.Generator
_Option = TypeVar("_Option")


def log_uniform(low: float, high: float, rng: Rng) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def pick(weights: Mapping[_Option, float], rng: Rng) -> _Option:
    edges = np.cumsum(list(weights.values()))
    return list(weights)[int(np.searchsorted(edges, rng.random() * edges[-1]))]


def normal(shape: tuple[int, ...], rng: Rng) -> Floats:
    return rng.standard_normal(shape, np.float32)


def blurred(planes: Floats, sigma: float | tuple[float, float]) -> Floats:
    """A Gaussian filter on the last two axes."""
    return np.asarray(ndimage.gaussian_filter(planes, sigma, truncate=3, axes=(-2, -1)))


def frequencies(shape: tuple[int, ...]) -> Floats:
    """Cycles a pixel, for each value of an `rfft2`."""
    return np.asarray(np.hypot(fft.fftfreq(shape[-2])[:, None], fft.rfftfreq(shape[-1])), "f")


def coloured_field(shape: tuple[int, ...], gains: Floats, rng: Rng) -> Floats:
    """Normal values of unit variance, whose spectrum has the amplitudes `gains`."""
    field = fft.irfft2(fft.rfft2(normal(shape, rng)) * gains, shape[-2:])
    return np.asarray((field - field.mean()) / (field.std() + 1e-12))


def smooth_field(shape: tuple[int, ...], sigma: float, rng: Rng) -> Floats:
    """Features of about `sigma` pixels, with unit variance."""
    return coloured_field(shape, np.exp(-2 * (math.pi * sigma * frequencies(shape)) ** 2), rng)
