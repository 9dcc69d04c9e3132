"""Pruning, resizing and centring an estimated kernel. Each result sums to 1."""

import math

import numpy as np
from scipy import ndimage

from vble_rt.base.arrays import Floats
from vble_rt.blind.periodic import fast_size, frequencies, newton_step, offsets, taps, transfer

_NEIGHBOURS = np.ones((3, 3), bool)
_SPECK = 0.03  # of the light


def pruned(kernel: Floats, faint: float) -> Floats:
    """Without specks, and without what lies apart and is below `faint` times the peak."""
    labels, _ = ndimage.label(kernel > faint * kernel.max(), _NEIGHBOURS)
    light = np.bincount(labels.ravel(), kernel.ravel())
    light[0] = 0
    is_kept = light >= min(_SPECK * light.sum(), light.max())
    return _normalised(kernel * ndimage.binary_dilation(is_kept[labels], _NEIGHBOURS))


def zoomed(kernel: Floats, zoom: float, margin: int, longest: float) -> Floats:
    """Interpolated, on a grid that holds its light and `margin` pixels for it to grow into."""
    if zoom < 1:
        kernel = ndimage.gaussian_filter(np.pad(kernel, 3), 0.4 * math.sqrt(zoom**-2 - 1))
        kernel = pruned(kernel, 0.05)
    axes = []
    for lit, centre in zip(np.nonzero(kernel), ndimage.center_of_mass(kernel), strict=True):
        radius = min(math.ceil(np.ptp(lit) / 2 * zoom) + margin, int(longest / 2) + 2)
        # Where the light does not all fit, the grid at least holds its centre.
        middle = np.clip(lit.min() + np.ptp(lit) / 2, *(centre + np.array([-1, 1]) * radius / zoom))
        axes.append(offsets(2 * radius + 1) / zoom + (round(middle) if zoom == 1 else middle))
    places = np.meshgrid(*axes, indexing="ij")
    return _normalised(ndimage.map_coordinates(kernel, places, order=1, mode="grid-constant"))


def centred(kernel: Floats, zoom: float = 1.0) -> Floats:
    """`zoom` times as large, with its centre of mass at the origin, so that it moves nothing.

    Interpolation would thicken it. This matches its spectrum instead, up to the old grid's limit.
    """
    centre = ndimage.center_of_mass(kernel)
    reach = [np.abs(lit - at).max() for lit, at in zip(np.nonzero(kernel), centre, strict=True)]
    shape = [2 * math.ceil((far + 1) * zoom) + 1 for far in reach]
    places = [offsets(side) / zoom + at for side, at in zip(shape, centre, strict=True)]
    start = ndimage.map_coordinates(
        kernel, np.meshgrid(*places, indexing="ij"), order=1, mode="grid-constant"
    )
    start = _normalised(start + 1e-12)
    size = fast_size(2 * np.array(shape))
    down, right = (zoom * along for along in frequencies(size))
    rows, columns = (np.arange(side) - at for side, at in zip(kernel.shape, centre, strict=True))
    # By einsum, since BLAS would leave threads spinning against the backend's.
    along_rows = np.einsum("fr,rc->fc", np.exp(-2j * np.pi * down * rows), kernel)
    wanted = np.einsum("fc,cg->fg", along_rows, np.exp(-2j * np.pi * np.outer(columns, right)))
    # An image has most of its power at low frequencies, so those must match best.
    weights = (np.maximum(abs(down), right) <= 0.5) / (0.003 + down**2 + right**2)
    slope = taps(weights * (transfer(start, size) - wanted), size, start.shape)
    fitted = newton_step(start, slope.astype(np.float32), weights, size, steps=150)
    return _trimmed(fitted * ndimage.binary_dilation(start > 1e-9) * (fitted > 1e-3 * fitted.max()))


def stretched(kernel: Floats, zoom: float) -> Floats:
    """A smooth kernel, `zoom` times as large about its origin."""
    places = [offsets(math.ceil(side * zoom) | 1) / zoom + side // 2 for side in kernel.shape]
    values = ndimage.map_coordinates(
        kernel, np.meshgrid(*places, indexing="ij"), mode="grid-constant"
    )
    return _normalised(values)


def diluted(kernel: Floats, share: float) -> Floats:
    """Only `share` of the light is blurred. Below a half there are no zeros left to ring at."""
    mixed = share * kernel
    mixed[kernel.shape[0] // 2, kernel.shape[1] // 2] += 1 - share
    return mixed


def spread(kernel: Floats) -> Floats:
    """The standard deviations of its light along its narrowest and its widest direction."""
    return np.asarray(np.sqrt(np.linalg.eigvalsh(covariance(kernel)).clip(0)))


def covariance(kernel: Floats) -> Floats:
    """Of the rows and columns of its light."""
    places = np.indices(kernel.shape).reshape(2, -1)
    return np.cov(places, aweights=kernel.ravel().clip(0), bias=True)


def _trimmed(kernel: Floats) -> Floats:
    """Without empty rows and columns, as far as the origin stays in the middle."""
    lit = np.nonzero(kernel)
    spare = [min(at.min(), side - 1 - at.max()) for at, side in zip(lit, kernel.shape, strict=True)]
    return _normalised(kernel[tuple(slice(n, -n or None) for n in spare)])


def _normalised(kernel: Floats) -> Floats:
    return np.asarray(kernel / kernel.sum(), np.float32)
