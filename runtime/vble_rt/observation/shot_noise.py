"""Estimating how the noise grows with the signal."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from vble_rt.base.arrays import Floats, Mask
from vble_rt.forward.noise import Sensor, ShotNoise

_PATCH = (4, 4)
_BINS, _FEWEST_PATCHES, _AMPLE_PATCHES = 8, 150, 1500
_FEWEST_BINS, _MOST_MISFIT = 3, 0.15
_MOST_VALUES, _PATCHES_PER_VALUE = 800_000, 16
_LEAST_BLACK = 0.05  # the share of values with no photon, as at three photons a pixel
_COUNT_BINS = (2, 8, 32, 128, 512)  # of two neighbours together
_FEWEST_PAIRS, _DISPERSION_ERROR, _MOST_DISPERSION = 12, 0.1, 1.4


def estimate_shot_noise(planes: Floats, known: Mask) -> ShotNoise | None:
    """A line through the noise's variance at each brightness, for CHW `planes` of range 1.

    None if the noise does not grow in line with the signal.
    """
    usable = known & (planes < planes.max())
    patches = np.concatenate(
        [_sample_patches(p[None], u[None], _PATCH) for p, u in zip(planes, usable, strict=True)]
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
    details = [_fine_detail_of_calm_patches(patches[members], (1, *_PATCH)) for members in filled]
    variances = np.array([np.median(np.square(detail).mean(0)) for detail in details]) + 1e-12

    from scipy.optimize import nnls  # slow to import

    weights = np.minimum(np.sum(filled, 1) / _AMPLE_PATCHES, 1) ** 0.5

    # The brightest bins may hold nothing but sharp points, whose own detail is not noise.
    for count in range(len(filled), _FEWEST_BINS - 1, -1):
        rises, weight = signals[:count] - signals[0], weights[:count]
        terms = np.stack([rises, np.ones(count)], 1) * (weight / variances[:count])[:, None]
        (gain, darkest), misfit = nnls(terms, weight)
        if misfit / np.linalg.norm(weight) < _MOST_MISFIT:
            if gain > 0:
                intercept = float(darkest - gain * signals[0])
                return ShotNoise(float(gain), intercept, float(darkest) / 2, -intercept / gain)
            break
    return None


def _sample_patches(planes: Floats, known: Mask, shape: tuple[int, int]) -> Floats:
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


def _fine_detail_of_calm_patches(patches: Floats, shape: tuple[int, int, int]) -> Floats:
    """Patches are chosen by their coarse detail, whose noise is independent of what is kept."""
    channels, rows, columns = shape
    spectra = fft.dctn(patches.reshape(-1, *shape), axes=(2, 3), norm="ortho")
    order = np.argsort(np.hypot(*np.indices((rows, columns))), axis=None, kind="stable")
    spectra = spectra.reshape(len(patches), channels, -1)[..., order]
    coarse, fine = np.split(spectra[..., 1:], [rows * columns // 2], axis=-1)
    calmest = np.argsort(np.square(coarse).sum((1, 2)))
    count = max(len(patches) // 8, 2 * _PATCHES_PER_VALUE * fine[0].size, 64)
    return np.asarray(fine[calmest[:count]].reshape(-1, fine[0].size))


def counted_photons(planes: Floats, known: Mask) -> Sensor | None:
    """The sensor, if CHW `planes` are few photons with no other noise.

    Such values are whole steps above a black that many of them have. Two neighbours then share
    their photons as by tossing coins, so their squared difference is their sum, on average.
    """
    rows = np.s_[:, :: planes.size // _MOST_VALUES + 1]
    values, is_known = planes[rows], known[rows]
    seen = values[is_known]
    if not seen.size or not _LEAST_BLACK <= np.mean(seen == (black := seen.min())) < 1:
        return None
    gain = seen[seen > black].min() - black
    counts = (values - black) / gain
    few = counts[is_known & (counts < _COUNT_BINS[-1])]
    if np.abs(few - np.rint(few)).max() > 0.05:
        return None
    both = is_known[..., 1:] & is_known[..., :-1]
    sums = np.rint(counts[..., 1:] + counts[..., :-1])[both]
    ratios = np.diff(counts)[both] ** 2 / np.maximum(sums, 1)
    bins = np.digitize(sums, _COUNT_BINS)
    darkest, *brighter = (ratios[bins == index] for index in range(1, len(_COUNT_BINS)))
    if len(darkest) < _FEWEST_PAIRS or not (few > 1.5).any():
        return None
    # Edges add to the differences, so it is mostly too little of them that tells against it.
    error = _DISPERSION_ERROR + 2 / len(darkest) ** 0.5
    fits = 1 - error < darkest.mean() < _MOST_DISPERSION + error
    goes_on = all(len(one) < 8 * _FEWEST_PAIRS or one.mean() > 0.7 for one in brighter)
    return Sensor(float(gain), 0.0, float(black)) if fits and goes_on else None
