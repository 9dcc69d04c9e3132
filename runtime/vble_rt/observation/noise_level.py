"""Estimating the noise level from the image itself."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from vble_rt.base.arrays import Floats, Mask

_PATCH_SIDES = (6, 4, 3, 2)
_MOST_VALUES = 800_000
_PATCHES_PER_VALUE = 16


_SPECTRUM_SIDE = 16
_FEWEST_SPECTRA = 1024  # overlapping patches; a 48×48 image has this many
_BAND_EDGES = (1, 3.2, 4.5, 6.5, 9, 12, 23)  # in 32nds of a cycle per pixel
_FAINTEST_SMOOTHED = 3 / 255  # anything fainter is as likely to be texture


def estimate_noise(planes: Floats, known: Mask, faintest: float = _FAINTEST_SMOOTHED) -> float:
    """The noise's standard deviation in CHW `planes` of range 1; zero if too small to tell.

    For noise that demosaicing or JPEG has smoothed, this is the level of white noise that is as
    strong at middle frequencies. The thresholds lean towards leaving a textured image alone, and
    smoothed noise below `faintest` does not count.
    """
    white = white_level(planes, known)
    for usable in _unclipped(planes, known), known:
        patches = sample_patches(planes, usable, (_SPECTRUM_SIDE, _SPECTRUM_SIDE))
        if len(patches) >= min(_FEWEST_SPECTRA, _MOST_VALUES // patches.shape[1] // 3):
            break
    else:
        return white
    brightness, colour = _calm_spectra(patches, len(planes))
    if len(planes) == 1:
        return _grey_level(white, brightness, faintest)
    return _level(white, brightness, colour, faintest)


def _level(white: float, brightness: Floats, colour: Floats, faintest: float) -> float:
    """Texture gains power towards low frequencies and keeps to one colour. Noise does neither."""
    smoothed = min(1.3 * _plateau(colour[0], colour[2], 5), math.sqrt(brightness[2]))
    # JPEG leaves colour noise in the lowest band only.
    level = _middle_level(brightness)
    if brightness[0] < 6 * brightness[3] and colour[0] > 0.12 * level**2:
        smoothed = max(smoothed, level)
    return smoothed if smoothed > max(4 * white, faintest) else white


def _grey_level(white: float, brightness: Floats, faintest: float) -> float:
    """With no colours to tell them apart, fine texture is more easily taken for noise."""
    if brightness[0] < 2.4 * brightness[3]:
        smoothed = _middle_level(brightness)
        return smoothed if smoothed > max(1.3 * white, faintest) else white
    return min(white, _plateau(brightness[4], brightness[5], 2.2))


def _middle_level(brightness: Floats) -> float:
    is_flat = brightness[0] < 1.5 * brightness[1]
    return max(
        _plateau(brightness[1], brightness[3], 4), is_flat * 0.9 * brightness[1:4].mean() ** 0.5
    )


def _plateau(coarser: float, finer: float, fall: float) -> float:
    """The flat part of two bands' powers, if the rest drops `fall` times between them."""
    return math.sqrt(max(finer - max(coarser - finer, 0) / (fall - 1), 0))


def _calm_spectra(patches: Floats, channels: int) -> tuple[Floats, Floats]:
    """For each band, the calmest patches' power in brightness and in the weakest colour mix."""
    side = _SPECTRUM_SIDE
    spectra = fft.dctn(patches.reshape(-1, channels, side, side), axes=(1, 2, 3), norm="ortho")
    energy = np.square(spectra).sum(1)
    rows, columns = np.indices((side, side))
    bands = np.digitize(np.hypot(rows, columns), _BAND_EDGES) - 1
    bands[(rows * columns == 0) & (bands == 0)] = -1  # smooth shading
    covariances = np.zeros((side, side, channels, channels))
    # One half of the coefficients picks the patches and the other is measured, to avoid bias.
    for picking in (rows + columns) % 2 == 0, (rows + columns) % 2 == 1:
        order = np.argsort(energy[:, picking & (bands >= 0) & (bands < 5)].sum(1))
        calmest = spectra[order[: len(order) // 16]][..., ~picking]
        covariances[~picking] = np.einsum("pck,pdk->kcd", calmest, calmest) / len(calmest)
    banded = [covariances[bands == band] for band in range(len(_BAND_EDGES) - 1)]
    # The low bands are to show texture. In the rest, a median passes over a weave's few peaks.
    brightness = np.array(
        [(np.median if index > 1 else np.mean)(band[:, 0, 0]) for index, band in enumerate(banded)]
    )
    return brightness, np.linalg.eigvalsh([band.mean(0) for band in banded])[:, 0].clip(0)


def _unclipped(planes: Floats, known: Mask) -> Mask:
    # Clipping narrows the noise, and so would draw the search for calm patches to itself.
    return np.asarray(known & (planes > planes.min()) & (planes < planes.max()))


def white_level(planes: Floats, known: Mask) -> float:
    """Images fill few directions of patch space and white noise fills all, so the smallest
    eigenvalues of the patches' covariance are the noise's variance.
    """
    for candidate, is_known, shape in _arrangements(planes, _unclipped(planes, known), known):
        patches = sample_patches(candidate, is_known, shape)
        if len(patches) >= _PATCHES_PER_VALUE * patches.shape[1]:
            return _noise_floor(fine_detail_of_calm_patches(patches, (len(candidate), *shape)))
    return 0.0


def _arrangements(
    planes: Floats, unclipped: Mask, known: Mask
) -> Iterator[tuple[Floats, Mask, tuple[int, int]]]:
    """Ways to cut patches, best first. Sparse pixels are in the end closed up along their rows."""
    clearest = [unclipped.sum((1, 2)).argmax()]
    choices = (planes, unclipped), (planes[clearest], unclipped[clearest]), (planes, known)
    for (chosen, usable), side in itertools.product(choices, _PATCH_SIDES):
        yield chosen, usable, (side, side)
    for row in planes[:, known.all(0)][:, None], planes[known][None, None]:
        yield row, np.ones(row.shape, bool), (1, 4)


def sample_patches(planes: Floats, known: Mask, shape: tuple[int, int]) -> Floats:
    """Fully observed patches as rows, without the flat ones that clipping leaves."""
    length = len(planes) * shape[0] * shape[1]
    if planes.shape[1] < shape[0] or planes.shape[2] < shape[1]:
        return np.empty((0, length))
    windows = sliding_window_view(planes, (len(planes), *shape))[0]
    count = windows.shape[0] * windows.shape[1]
    chosen = np.random.default_rng(0).choice(count, min(count, _MOST_VALUES // length), False)
    rows, columns = np.unravel_index(chosen, windows.shape[:2])
    complete = sliding_window_view(known, windows.shape[2:])[0][rows, columns].all((1, 2, 3))
    patches = windows[rows[complete], columns[complete]]
    varied = (patches != patches[..., :1, :1]).any((2, 3)).all(1)
    return np.asarray(patches[varied].reshape(-1, length), np.float64)


def fine_detail_of_calm_patches(patches: Floats, shape: tuple[int, int, int]) -> Floats:
    """Patches are chosen by their coarse detail, whose noise is independent of what is kept."""
    channels, rows, columns = shape
    spectra = fft.dctn(patches.reshape(-1, *shape), axes=(2, 3), norm="ortho")
    order = np.argsort(np.hypot(*np.indices((rows, columns))), axis=None, kind="stable")
    spectra = spectra.reshape(len(patches), channels, -1)[..., order]
    coarse, fine = np.split(spectra[..., 1:], [rows * columns // 2], axis=-1)
    calmest = np.argsort(np.square(coarse).sum((1, 2)))
    count = max(len(patches) // 8, 2 * _PATCHES_PER_VALUE * fine[0].size, 64)
    return np.asarray(fine[calmest[:count]].reshape(-1, fine[0].size))


def _noise_floor(patches: Floats) -> float:
    variances = np.linalg.eigvalsh(patches.T @ patches / len(patches))
    # Pure noise spreads its eigenvalues evenly about their mean; signal pulls the mean above
    # the median. Drop the largest until it no longer does.
    while len(variances) > 2 and variances.mean() > np.median(variances) * 1.01:
        variances = variances[:-1]
    return float(np.sqrt(max(np.median(variances) if len(variances) > 2 else variances[0], 0)))
