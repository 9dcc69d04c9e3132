"""PSNR and SSIM of H×W×C images on a 0-255 scale."""

import numpy as np
from scipy import ndimage

from vble_rt.base.arrays import Floats

_PEAK = 255
# The constants of Wang, Bovik, Sheikh and Simoncelli (2004).
_SIGMA, _RADIUS = 1.5, 5
_MEAN_FLOOR, _VARIANCE_FLOOR = (0.01 * _PEAK) ** 2, (0.03 * _PEAK) ** 2


def psnr(truth: Floats, image: Floats) -> float:
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(_PEAK**2 / np.mean((image - truth) ** 2)))


def ssim(truth: Floats, image: Floats) -> float:
    """The mean over channels and over whole Gaussian windows. NaN if no window fits."""
    if min(truth.shape[:2]) <= 2 * _RADIUS:
        return np.nan

    def local_mean(values: Floats) -> Floats:
        means = ndimage.gaussian_filter(values, _SIGMA, radius=_RADIUS, axes=(0, 1))
        return np.asarray(means[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS])

    first, second = local_mean(truth), local_mean(image)
    product, squares = first * second, first**2 + second**2
    covariance = local_mean(truth * image) - product
    variances = local_mean(truth**2 + image**2) - squares
    brightness = (2 * product + _MEAN_FLOOR) / (squares + _MEAN_FLOOR)
    structure = (2 * covariance + _VARIANCE_FLOOR) / (variances + _VARIANCE_FLOOR)
    return float(np.mean(brightness * structure))
