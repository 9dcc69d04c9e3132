"""What a restoration returns."""

from __future__ import annotations

import io
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from vble_rt.base.arrays import Array, Floats
from vble_rt.base.layout import Layout
from vble_rt.figure import draw_figure, sections
from vble_rt.uncertainty.sums import DRAWS, RegionSums

MAX_SAMPLE_VALUES = 4_000_000_000


def _check_sample_count(count: int, values_each: int) -> None:
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"the number of samples must be a whole number above 0, not {count!r}")
    if count * values_each > MAX_SAMPLE_VALUES:
        raise ValueError(
            f"{count} samples are too many; the limit at this size is "
            f"{MAX_SAMPLE_VALUES // values_each}"
        )


@dataclass(frozen=True)
class Report:
    """With independent bands, the figures are means over the bands."""

    noise: float
    """The standard deviation given or estimated, in the input's units; if it varies, typical."""
    rate: float
    """0 for a volume or a user's operator, where it changes from round to round."""
    steps: int
    device: str
    backend: str
    seconds: float
    residual: float
    """The RMS of `A x − y` over the noise that the fit assumed. Above 1.5, suspect the model."""
    noise_gain: float
    """For shot noise, how much the variance grows with each unit of signal; otherwise 0."""
    notes: tuple[str, ...] = ()
    """What the user should know of this restoration, such as changes made to a measured PSF."""


@dataclass(frozen=True, eq=False)
class Result:
    """The posterior mean and standard deviation, in the input's layout and units."""

    image: Floats = field(repr=False)
    std: Floats = field(repr=False)
    report: Report
    _deviation: Callable[[int], Floats] = field(repr=False)
    """CHW, for a sample's index."""
    _layout: Layout = field(repr=False)
    _thumbnail: Array = field(repr=False)
    """Of the input, H×W×C."""
    kernel: Floats | None = field(default=None, repr=False)
    """The kernel used, which `blur` takes back. Several lie along the image's channel axis."""
    _labelled: Callable[[Array], Floats] = field(default=np.asarray, repr=False)
    """Gives an array the coordinates of an input that was a DataArray."""

    def interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """Per value, the bounds that hold the truth with probability `level`."""
        if not 0 < level < 1:
            raise ValueError(f"the interval's level must lie between 0 and 1, not {level!r}")
        reach = NormalDist().inv_cdf(0.5 + level / 2) * self.std
        return self.image - reach, self.image + reach

    def samples(self, count: int) -> Floats:
        """Posterior samples on a new first axis. A larger `count` extends the same series."""
        _check_sample_count(count, self.image.size)
        samples = np.empty((count, *self.image.shape), self.image.dtype)
        for index in range(count):
            samples[index] = self.sample(index)
        return self._labelled(samples)

    def sample(self, index: int) -> Floats:
        """`samples(index + 1)[index]`, without the memory for the others."""
        return self._labelled(
            np.asarray(self.image) + self._layout.from_planes(self._deviation(index))
        )

    def sum_over(self, region: ArrayLike, samples: int = DRAWS) -> tuple[Floats, Floats]:
        """The sum of `image` over a region and its standard deviation, for each channel.

        `region` has the image's shape, with or without the channels. It is a boolean mask, or
        floats that weigh each value, or whole-number labels: then the sums have a first axis, for
        the labels above 0 that occur, in rising order. The first call draws `samples` samples.
        """
        _check_sample_count(samples, 1)
        layout = replace(self._layout, shape=self.image.shape)  # which `scale` has enlarged
        sums = self._sums.over(layout.like_planes(np.asarray(region), "region"), samples)
        value, std = (each.T[0] if layout.channel_axis is None else each for each in sums)
        return value, std

    @cached_property
    def _sums(self) -> RegionSums:
        image, std = (self._layout.to_planes(values) for values in (self.image, self.std))
        return RegionSums(image, std, self._deviation)

    @property
    def kernel_planes(self) -> Floats | None:
        """`kernel` as C×H×W, or the planes of a volume's PSFs."""
        if self.kernel is None:
            return None
        if self.kernel.ndim == 2 or self._is_volume:
            return self.kernel.reshape(-1, *self.kernel.shape[-2:])
        return self._layout.to_planes(self.kernel)

    @property
    def _is_volume(self) -> bool:
        return self._layout.to_planes(self.image).ndim == 4

    def figure(self) -> Image.Image:
        """The input with its kernel, the image and the standard deviation side by side."""
        image, std = (self._layout.to_planes(values) for values in (self.image, self.std))
        if self._is_volume:
            shown = sections(image, image), sections(std, image)
            return draw_figure(self._thumbnail, *shown, one_range=False)
        image, std = np.moveaxis(image, 0, -1), np.moveaxis(std, 0, -1)
        return draw_figure(self._thumbnail, image, std, self.kernel_planes)

    def _repr_png_(self) -> bytes:
        """How a notebook shows a result."""
        encoded = io.BytesIO()
        self.figure().save(encoded, "PNG")
        return encoded.getvalue()
