"""The image's brightness at each size, and the windows of it that tell most about a blur."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import fft, ndimage

from vble_rt.base.arrays import Array, Floats, Mask, Size, thinned
from vble_rt.forward.response import Srgb
from vble_rt.observation.holes import fill_holes

LEVEL_RATIO = 2**0.5
WINDOW = 256  # pixels a side
_MOST_CLIPPED = 0.15  # of the pixels; more are a flat background, such as paper
_BLOCK = 4  # pixels that are averaged before edges are looked for
# What no kernel explains, as a share of the range: a real blur is never quite a convolution.
_MODEL_ERROR, _COARSE_MODEL_ERROR = 0.004, 0.006


class Windows(NamedTuple):
    """Parts of one image, N×H×W, on a scale where its range is 1."""

    values: Floats
    known: Mask
    noise: float


def contrast(planes: Floats) -> float:
    """The RMS difference between neighbours."""
    return float(np.mean([np.diff(planes, axis=axis).std() for axis in (-2, -1)]))


def usual_range(values: Array) -> tuple[float, float]:
    """Without the rare values, or the extremes, which may be no-data marks of any size."""
    sample = thinned(values)
    inner = sample[(sample > sample.min()) & (sample < sample.max())]
    low, high = np.percentile(inner, [0.5, 99.5]) if len(inner) else (0, 0)
    return (float(low), float(high)) if low < high else (float(sample.min()), float(sample.max()))


class Pyramid:
    """Level 0 is the image, and each level is `LEVEL_RATIO` times smaller than the one before."""

    def __init__(self, planes: Array, known: Mask, curve: Srgb | None = None) -> None:
        """With a `curve`, it holds the light that the CHW planes encode."""
        seen = known.all(0)
        # One channel at a time, to spare memory; float64 keeps a small signal on a large offset.
        brightness = np.zeros(seen.shape)
        clipped = np.zeros(seen.shape, bool)
        for plane in planes:
            values = np.where(seen, plane, 0)
            clipped |= values == values.max()
            brightness += curve.to_light(values.astype(np.float32)) if curve else values
        low, high = usual_range(brightness[seen])
        self.is_flat = low == high
        self.shape: Size = seen.shape
        brightness -= low
        brightness /= (high - low) or 1
        # Values far outside the range, such as stars or no-data marks, would drown all edges.
        seen &= (brightness > -1) & (brightness < 2)
        scaled = brightness.clip(-1, 2, out=brightness).astype(np.float32)
        self._image = fill_holes(scaled[None], seen[None])[0]
        self._unmasked = seen
        self._seen = seen & ~clipped if clipped.mean() < _MOST_CLIPPED else seen
        self._windows: dict[tuple[int, int], Windows] = {}
        self._noise = _finest_noise(self._cut(0, 2, 0.0).values)

    @property
    def brightness(self) -> Windows:
        """The whole image."""
        return Windows(self._image[None], self._unmasked[None], self._noise)

    def windows(self, level: int, count: int) -> Windows:
        """The `count` windows with the strongest edges, or the whole image if that is no larger."""
        if (level, count) not in self._windows:
            floor = _COARSE_MODEL_ERROR if level else _MODEL_ERROR
            noise = float(np.hypot(self._noise / LEVEL_RATIO**level, floor))
            self._windows[level, count] = self._cut(level, count, noise)
        return self._windows[level, count]

    def _cut(self, level: int, count: int, noise: float) -> Windows:
        image = _reduced(self._image, LEVEL_RATIO**level)
        seen = np.broadcast_to(True, image.shape)
        if not self._seen.all():
            seen = _reduced(self._seen.astype(np.float32), LEVEL_RATIO**level) > 0.5
        if image.size <= 1.25 * count * WINDOW**2:
            return Windows(image[None], seen[None], noise)
        places = _strongest_edges(image, seen, count)
        values, known = (np.stack([whole[at] for at in places]) for whole in (image, seen))
        return Windows(values, known, noise)


def _reduced(image: Floats, factor: float) -> Floats:
    if factor == 1:
        return image
    sides = image.shape[::-1]
    width, height = (max(int(side / factor), 1) for side in sides)
    box = (0, 0, min(width * factor, sides[0]), min(height * factor, sides[1]))
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC, box))


def _strongest_edges(image: Floats, seen: Mask, count: int) -> list[tuple[slice, slice]]:
    """Windows with edges in every direction, since an edge says nothing of blur along it."""
    blocks = np.asarray(Image.fromarray(image).reduce(_BLOCK))
    down, right = np.gradient(blocks) * seen[::_BLOCK, ::_BLOCK]
    size = np.minimum(image.shape, WINDOW)
    reach = size // _BLOCK
    # The structure tensor of the window at each corner.
    last = (np.array(image.shape) - size) // _BLOCK
    inside = tuple(slice(r // 2, r // 2 + n + 1) for r, n in zip(reach, last, strict=True))
    vertical, horizontal, mixed = (
        ndimage.uniform_filter(product, reach)[inside]
        for product in (down**2, right**2, down * right)
    )
    strength = np.maximum(vertical * horizontal - mixed**2, 1e-30)
    rows, columns = np.indices(strength.shape, sparse=True)
    places = []
    for _ in range(count):
        row, column = np.unravel_index(strength.argmax(), strength.shape)
        top, left = int(row) * _BLOCK, int(column) * _BLOCK
        places.append(np.s_[top : top + size[0], left : left + size[1]])
        shared = (1 - abs(rows - row) / reach[0]).clip(0) * (
            1 - abs(columns - column) / reach[1]
        ).clip(0)
        strength = strength * (1 - shared) ** 8
    return places


def _finest_noise(windows: Floats) -> float:
    """From the finest frequencies, where a blurred image has little else."""
    _, rows, columns = windows.shape
    taper = np.outer(np.hanning(rows + 2)[1:-1], np.hanning(columns + 2)[1:-1])
    power = np.abs(fft.rfft2((windows - windows.mean()) * taper)) ** 2 / np.sum(taper**2)
    is_fine = np.hypot(fft.fftfreq(rows)[:, None], fft.rfftfreq(columns)) > 0.45
    return float(np.sqrt(np.median(power[:, is_fine]) / np.log(2)))
