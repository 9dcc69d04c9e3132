"""Sums over regions, with standard deviations from posterior samples."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array, Floats

DRAWS = 32
"""They give a standard deviation to within 1 / √(2 · 32), which is an eighth."""

_MOST_KEPT = 1 << 27  # values of two bytes each
_WIDEST = 1000  # standard deviations; well within half precision


class RegionSums:
    """Keeps the draws, if they are small enough, so that further regions cost next to nothing."""

    def __init__(self, image: Floats, std: Floats, deviation: Callable[[int], Floats]) -> None:
        """The arrays have their channels first, like the sample less the mean from `deviation`."""
        self._image, self._std, self._deviation = image, std, deviation
        self._kept: dict[int, Floats] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    def over(self, region: Array, draws: int) -> tuple[Floats, Floats]:
        """Channels last. `region` has one plane or all, and is as for `Result.sum_over`."""
        if region.dtype.kind not in "biuf" or not np.isfinite(region).all():
            raise ValueError("a region must hold booleans, whole-number labels or finite weights")
        is_labels = region.dtype.kind in "iu"
        if is_labels and region.min() < 0:
            raise ValueError("labels must not be negative; 0 marks what belongs to no region")
        channels, region = len(self._image), np.broadcast_to(region, self._image.shape)
        places = np.nonzero(region)
        bins, weights, shape = places[0], region[places].astype(np.float64), [channels]
        if is_labels:
            labels, numbers = np.unique(region[places], return_inverse=True)
            bins, weights = numbers * channels + bins, np.ones_like(weights)
            shape = [len(labels), channels]

        def summed(values: Array) -> Floats:
            return np.bincount(bins, values, np.prod(shape)).reshape(shape).astype(np.float64)

        std = weights * self._std[places]
        variance, squares = np.zeros(shape), np.zeros(len(std))
        for index in range(draws):
            errors = std * self._scores(index)[places]
            variance += summed(errors) ** 2 / draws
            squares += errors**2 / draws
        # One value's variance is known exactly. So the draws' own is corrected wholly for a single
        # value, and less as a region grows and it is the correlations that count.
        drawn, known = summed(squares), summed(std**2)
        ratio = np.divide(known, drawn, out=np.ones(shape), where=drawn > 0)
        variance *= ratio ** (np.maximum(summed((std != 0) * 1.0), 1) ** -0.5)
        return summed(weights * self._image[places]), np.sqrt(variance)

    def _scores(self, index: int) -> Floats:
        """A draw in units of each value's standard deviation."""
        if index in self._kept:
            return self._kept[index]
        scores = self._deviation(index) / np.where(self._std > 0, self._std, np.inf)
        halves: Floats = scores.clip(-_WIDEST, _WIDEST).astype(np.float16)
        if (index + 1) * halves.size <= _MOST_KEPT:
            self._kept[index] = halves
        return halves
