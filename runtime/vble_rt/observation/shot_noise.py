"""Estimating how the noise grows with the signal."""

import numpy as np

from vble_rt.base.arrays import Floats, Mask
from vble_rt.forward.noise import ShotNoise
from vble_rt.observation.noise_level import fine_detail_of_calm_patches, sample_patches

_PATCH = (4, 4)
_BINS, _FEWEST_PATCHES, _AMPLE_PATCHES = 8, 150, 1500
# What it takes to find shot noise unasked. Texture, too, varies with brightness, but not in line.
_FEWEST_BINS, _LEAST_GROWTH, _MOST_MISFIT, _FAINTEST = 4, 4, 0.15, 2.5 / 255


def estimate_shot_noise(planes: Floats, known: Mask, expected: bool) -> ShotNoise | None:
    """A line through the noise's variance at each brightness, for CHW `planes` of range 1.

    None if the noise does not grow or, unless that is `expected`, does not do so clearly.
    """
    usable = known & (planes < planes.max())
    patches = np.concatenate(
        [sample_patches(p[None], u[None], _PATCH) for p, u in zip(planes, usable, strict=True)]
    )
    if not len(patches):
        return None
    means = patches.mean(1)
    # Evenly spaced in the noise's own size; a dark background would fill every quantile.
    roots = np.sqrt(means - means.min())
    bins = np.digitize(roots, np.linspace(0, np.quantile(roots, 0.995), _BINS + 1)[1:])
    filled = [bins == index for index in range(_BINS) if np.sum(bins == index) >= _FEWEST_PATCHES]
    if not filled:
        return None
    signals = np.array([means[members].mean() for members in filled])
    details = [fine_detail_of_calm_patches(patches[members], (1, *_PATCH)) for members in filled]
    variances = np.array([np.median(np.square(detail).mean(0)) for detail in details]) + 1e-12

    from scipy.optimize import nnls  # slow to import

    weights = np.minimum(np.sum(filled, 1) / _AMPLE_PATCHES, 1) ** 0.5

    # The brightest bins may hold nothing but sharp points, whose own detail is not noise.
    for count in range(len(filled), (3 if expected else _FEWEST_BINS) - 1, -1):
        rises, weight = signals[:count] - signals[0], weights[:count]
        terms = np.stack([rises, np.ones(count)], 1) * (weight / variances[:count])[:, None]
        (gain, darkest), misfit = nnls(terms, weight)
        if misfit / np.linalg.norm(weight) < _MOST_MISFIT:
            brightest = darkest + gain * rises[-1]
            is_clear = brightest > max(_LEAST_GROWTH * darkest, _FAINTEST**2)
            # Detail only adds variance. Bins below the line show that clipping made its slope.
            goes_on = (variances >= darkest + gain * (signals - signals[0]))[count:].all()
            if gain > 0 and (expected or (is_clear and goes_on)):
                return ShotNoise(
                    float(gain), float(darkest - gain * signals[0]), float(darkest) / 2
                )
            break
    return None
