"""Kernels of one or two parameters, which are more exact than a free kernel where they apply."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import optimize

from vble_rt.base.arrays import Floats
from vble_rt.blind.spectrum import Periodogram
from vble_rt.blind.support import covariance, spread
from vble_rt.forward.kernels import blur_kernel

_SMALLEST_RADIUS, _RADIUS_STEP = 1.2, 1.07


def likeliest_disk(spectrum: Periodogram, longest: float) -> Floats:
    """Defocus, whose radius the rings of zeros in the spectrum give away."""

    def surprise(radius: float) -> float:
        return spectrum.fit(_kernel("disk", radius)).surprise

    count = max(math.ceil(math.log(longest / 2 / _SMALLEST_RADIUS, _RADIUS_STEP)), 1)
    rough = min(_SMALLEST_RADIUS * _RADIUS_STEP ** np.arange(count), key=surprise)
    return _kernel("disk", min(rough * _RADIUS_STEP ** np.linspace(-0.6, 0.6, 7), key=surprise))


def shapes_like(kernel: Floats, spectrum: Periodogram) -> Iterator[Floats]:
    """A Gaussian if `kernel` is round, and straight motion if it is long and thin."""
    narrow, wide = spread(kernel)
    if narrow > 0.6 * wide > 0:
        for widening in 1.0, 1.15:
            yield _kernel("gaussian", widening * math.sqrt(narrow * wide))
    elif wide > 1 and narrow < 0.6 + 0.1 * wide:
        down, right = np.linalg.eigh(covariance(kernel))[1][:, 1]
        length = math.sqrt(12 * (wide**2 - narrow**2) + 1)
        start = np.array([length, math.degrees(math.atan2(-down, right))])
        # Each first move shifts the line's ends by about half a pixel.
        simplex = start + np.array([[0, 0], [1, 0], [0, 60 / length]])
        found = optimize.minimize(
            lambda line: spectrum.fit(_kernel("motion", *line)).surprise,
            start,
            method="Nelder-Mead",
            bounds=[(1, 1.5 * length), (None, None)],
            options={"initial_simplex": simplex, "maxfev": 25},
        )
        yield _kernel("motion", *found.x)


def _kernel(shape: str, *numbers: float) -> Floats:
    return blur_kernel(f"{shape}:{','.join(map(str, numbers))}").astype(np.float32)
