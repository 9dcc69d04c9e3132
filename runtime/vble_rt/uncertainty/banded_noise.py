"""Noise with the spectrum that a prior's estimator has read."""

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Floats
from vble_rt.priors.estimator_interface import BAND_EDGES


def banded(bands: Floats, white: Floats) -> Floats:
    """CHW white noise, with each band of frequency and colour scaled as `Noise.bands` says."""
    _, rows, columns = white.shape
    frequency = np.hypot(np.arange(rows)[:, None] / rows, np.arange(columns) / columns) / 2
    # What is coarser than the first band is taken to be as strong as that.
    numbers = np.digitize(frequency, BAND_EDGES[1:-1])
    spectrum, noise = fft.dctn(white, axes=(1, 2)), np.zeros_like(white)
    for number, (of_brightness, of_colour) in enumerate(zip(*np.split(bands, 2), strict=True)):
        part = fft.idctn(spectrum * (numbers == number), axes=(1, 2))
        grey = part.mean(0)
        noise += of_brightness * grey + of_colour * (part - grey)
    return noise
