"""Random detail that an image might have: mostly grey, along its edges, and as fine as its own."""

from collections.abc import Iterator
from math import cos, sin

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Floats
from vble_rt.uncertainty import grids

# Amplitude over that of a 1/f spectrum: a sum of Gaussians of this height and width in pixels.
_SPECTRUM = (0.4, 0.0), (1.3, 1.2), (1.5, 6.0), (2.0, 14.0)
_FINE = 3.0  # pixels; a Gaussian of this width separates fine detail from coarse
# Colour varies more slowly than brightness. What is coarser than a Gaussian of this width is
# correlated between channels by at most this much, however grey the image's detail is.
_COLOUR_WIDTH, MOST_CORRELATED = 12.0, 0.9
_FINE_COLOUR = 0.7  # of the image's own, since its errors are greyer than it is
_ORIENTATIONS, _FOCUS = 6, 4.0
_FAINT_EDGE = 0.1  # of the error: a slope that tells nothing of the orientation
_BORROWED_DETAIL, _MOST_DETAIL = 2.0, 1.0


def channel_correlation(image: Floats) -> float:
    """Of detail, with strong edges counting for less than their energy."""
    channels = len(image)
    if channels == 1 or not (axes := grids.spatial_axes(image)):
        return 0.0
    detail = np.diff(image, axis=axes[-1])
    detail /= (grids.local_mean((detail**2).mean(0, keepdims=True), 1) + grids.TINY) ** 0.25
    flat = detail.reshape(channels, -1)
    flat = flat / (np.linalg.norm(flat, axis=1, keepdims=True) + grids.TINY)
    between = np.sum(flat.sum(0) ** 2) - np.sum(flat**2)
    return float(np.clip(between / (channels**2 - channels), 0, 0.99))


class Texture:
    """Its differences between neighbours are of the order of 1."""

    def __init__(self, image: Floats, std: Floats, seen: Floats, correlation: float) -> None:
        """`seen` is one plane, which is 1 where the data bears on a value and 0 in holes."""
        self._axes, channels = grids.spatial_axes(image), len(image)
        sides = (2 * np.sin(np.pi / 2 * np.arange(side) / side) for side in image.shape[1:])
        squares = sum(np.meshgrid(*(side**2 for side in sides), indexing="ij", sparse=True))
        squares = np.asarray(squares, np.float32)  # of the DCT's frequencies
        amplitude = sum(height * np.exp(-squares * width**2 / 2) for height, width in _SPECTRUM)
        amplitude = np.where(squares, amplitude / np.sqrt(squares + grids.TINY), 0)
        broad = np.exp(-squares * _COLOUR_WIDTH**2 / 2)
        colour = (1 - min(correlation, MOST_CORRELATED)) ** 0.5 * broad
        colour += (1 - correlation) ** 0.5 * (1 - correlation * (1 - _FINE_COLOUR)) * (1 - broad)
        self._of_grey = amplitude * (1 + (channels - 1) * correlation) ** 0.5
        self._of_colour = amplitude * colour
        self._coarse = np.exp(-squares * _FINE**2 / 2)

        grey, size = image.mean(0, keepdims=True), std.mean(0, keepdims=True)
        down, right = (
            np.gradient(grey, axis=axis) if grey.shape[axis] > 1 else 0 * grey for axis in (-2, -1)
        )
        self._detail = _detail_in_holes(np.abs(down) + np.abs(right), size, seen)
        self._orientations = list(_orientations(down, right, size, seen))

    def drawn(self, white: Floats) -> tuple[Floats, Floats]:
        """Its coarse and its fine part, from white noise."""
        spectrum = fft.dctn(white, axes=self._axes, norm="ortho")
        grey = spectrum.mean(0, keepdims=True)
        spectrum = self._of_grey * grey + self._of_colour * (spectrum - grey)
        coarse, fine = (
            fft.idctn(share * spectrum, axes=self._axes, norm="ortho")
            for share in (self._coarse, 1 - self._coarse)
        )
        waves = fft.rfft2(fine.mean(0, keepdims=True))
        fine += sum(
            (gain - 1) * fft.irfft2(waves * wedge, fine.shape[-2:])
            for wedge, gain in self._orientations
        )
        return coarse, fine * self._detail


def _orientations(
    down: Floats, right: Floats, std: Floats, seen: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Wedges that divide up the frequencies, and each one's gain: high across the nearest edges."""
    # The structure tensor, in which an angle and its opposite are one.
    straight, slanted, energy = (
        grids.nearest_mean(np.asarray(planes), seen, 1)
        for planes in (
            right**2 - down**2,
            2 * right * down,
            right**2 + down**2 + (_FAINT_EDGE * std) ** 2,
        )
    )
    focus = _FOCUS / (energy + grids.TINY)
    angles = np.arange(_ORIENTATIONS) * (2 * np.pi / _ORIENTATIONS)
    powers = [np.exp(focus * (straight * cos(angle) + slanted * sin(angle))) for angle in angles]
    mean_power = np.mean(powers, 0)
    rows, columns = std.shape[-2:]
    directions = np.arctan2(fft.fftfreq(rows)[:, None], fft.rfftfreq(columns))
    nearest = np.round(directions * (_ORIENTATIONS / np.pi)) % _ORIENTATIONS
    for number, power in enumerate(powers):
        yield (nearest == number).astype(np.float32), np.sqrt(power / mean_power)


def _detail_in_holes(slope: Floats, std: Floats, seen: Floats) -> Floats:
    """A factor for fine detail, so that a hole in the sky is smooth and one in grass is not."""
    hole = np.exp(-grids.local_sum(seen, 1))
    wanted = _BORROWED_DETAIL * grids.nearest_mean(slope + std, seen, 0) / np.maximum(std, 1e-6)
    return np.asarray(1 + hole * (np.minimum(wanted, _MOST_DETAIL) - 1))
