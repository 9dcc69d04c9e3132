"""Random detail that an image might have: mostly grey, along its edges, and as fine as its own."""

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Floats
from vble_rt.uncertainty import grids

# Amplitude over that of a 1/f spectrum: a sum of Gaussians of this height and width in pixels.
_SPECTRUM = (0.75, 0.0), (1.0, 1.0), (1.0, 6.0)
_FINE = 3.0  # pixels; a Gaussian of this width separates fine detail from coarse
# Colour varies more slowly than brightness: a nearly grey image has this share of it in what is
# finer than a Gaussian of this width.
_FINE_COLOUR, _COLOUR_WIDTH = 0.5, 12.0
_MOST_CORRELATED = 0.92
_MOST_ORIENTED, _FAINT_EDGE = 0.85, 0.1
_BORROWED_DETAIL, _MOST_DETAIL = 3.0, 2.0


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
    return float(np.clip(between / (channels**2 - channels), 0, _MOST_CORRELATED))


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
        lost = correlation * (1 - _FINE_COLOUR) * -np.expm1(-squares * _COLOUR_WIDTH**2 / 2)
        self._of_grey = amplitude * (1 + (channels - 1) * correlation) ** 0.5
        self._of_colour = amplitude * (1 - correlation) ** 0.5 * (1 - lost)
        self._coarse = np.exp(-squares * _FINE**2 / 2)

        size = std.mean(0, keepdims=True)
        slopes = self._slopes(image.mean(0, keepdims=True))
        self._detail = _detail_in_holes(sum(map(np.abs, slopes), 0 * size), size, seen)
        # The structure tensor, which projects a slope on the normal of the nearest edge.
        tensor = [[grids.local_mean(one * other, 1) for other in slopes] for one in slopes]
        trace = sum((row[index] for index, row in enumerate(tensor)), 0 * size)
        share = _MOST_ORIENTED / (trace + (_FAINT_EDGE * size) ** 2 + grids.TINY)
        self._isotropic = 1 - share * trace
        self._oriented = [[len(slopes) * share * entry for entry in row] for row in tensor]

    def drawn(self, white: Floats) -> tuple[Floats, dict[int, Floats]]:
        """From white noise: the fine detail alone, and the whole's differences along each axis."""
        spectrum = fft.dctn(white, axes=self._axes, norm="ortho")
        grey = spectrum.mean(0, keepdims=True)
        spectrum = self._of_grey * grey + self._of_colour * (spectrum - grey)
        coarse, fine = (
            fft.idctn(share * spectrum, axes=self._axes, norm="ortho")
            for share in (self._coarse, 1 - self._coarse)
        )
        fine *= self._detail
        slopes, differences = self._slopes(fine), {}
        for axis, row in zip(self._axes, self._oriented, strict=True):
            across = sum(
                (entry * slope for entry, slope in zip(row, slopes, strict=True)), 0 * fine
            )
            differences[axis] = (
                np.diff(coarse, axis=axis)
                + np.diff(fine, axis=axis) * grids.ends(self._isotropic, axis)[0]
                + np.add(*grids.ends(across, axis)) / 2
            )
        return fine, differences

    def _slopes(self, planes: Floats) -> list[Floats]:
        return [np.gradient(planes, axis=axis) for axis in self._axes]


def _detail_in_holes(slope: Floats, std: Floats, seen: Floats) -> Floats:
    """A factor for fine detail, so that a hole in the sky is smooth and one in grass is not."""
    hole = np.exp(-grids.local_sum(seen, 1))
    wanted = _BORROWED_DETAIL * grids.nearest_mean(slope + std, seen, 0) / np.maximum(std, 1e-6)
    return np.asarray(1 + hole * (np.minimum(wanted, _MOST_DETAIL) - 1))
