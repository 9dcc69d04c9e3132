"""A file's pixels, and what it takes to write others back alike."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.files.arrangement import Arrangement
from vble_rt.files.stacks import Pages, viewed


@dataclass(frozen=True)
class Resolution:
    """Pixels per unit. The unit is TIFF's code: 1 for none, 2 for inches, 3 for centimetres."""

    x: float
    y: float
    unit: int = 2

    def zoomed(self, zoom: float) -> Resolution:
        return Resolution(self.x * zoom, self.y * zoom, self.unit)

    def transposed(self) -> Resolution:
        return Resolution(self.y, self.x, self.unit)


@dataclass(frozen=True)
class TiffStyle:
    """How a TIFF stores and describes its pixels. The codes are TIFF's own."""

    photometric: int
    extra_samples: tuple[int, ...]
    planar: bool = False
    compression: int = 1
    predictor: bool = False
    tile: tuple[int, int] | None = None
    colormap: Array | None = None
    orientation: int = 1
    """A tag that was not applied to the pixels."""
    shaped: dict[str, Any] | None = None
    """tifffile's own description of an array."""
    imagej: str | None = None
    imagej_extras: dict[str, Any] = field(default_factory=dict)
    ome: str | None = None
    geo: dict[int, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class FitsStyle:
    header: Any
    """astropy's."""
    source: Path
    before: tuple[int, int]
    after: tuple[int, int]
    """The bytes of the file's other parts."""


@dataclass(frozen=True)
class Camera:
    """How to take raw counts, which a picture's three channels then all hold."""

    colours: Array
    """H×W: the channel that each pixel measured."""
    period: int
    """Of the mosaic, in pixels."""
    black: float
    white: float
    balance: Array
    """The gains of red, green and blue that make white; the least is 1."""
    to_srgb: Array
    """3×3, from balanced values to linear sRGB."""


@dataclass(frozen=True)
class Picture:
    pages: Pages
    """Pages × H × W × C."""
    alpha: Pages | None = None
    """Pages × H × W × 1."""
    colour: bool | str = "auto"
    channel_axis: int | None = -1
    """Where the file's array keeps a page's channels; None if it has no such axis."""
    arrangement: Arrangement | None = None
    """Named axes, in TIFF and FITS."""
    nodata: float | None = None
    icc_profile: bytes | None = None
    colour_chunks: dict[bytes, bytes] = field(default_factory=dict)
    """Gamma and colour space, as PNG states them."""
    exif: bytes | None = None
    resolution: Resolution | None = None
    voxel_size: tuple[float, float, float] | None = None
    """Along Z, Y and X in microns, or in one unnamed unit, if the file states it."""
    tiff: TiffStyle | None = None
    fits: FitsStyle | None = None
    camera: Camera | None = None
    other_files: tuple[Path, ...] = ()
    """Those of an OME set that hold more of its pages."""
    is_lossy: bool = False
    is_std: bool = False
    notes: tuple[str, ...] = ()
    """What the user should know of how it was read."""

    @property
    def premultiplied(self) -> bool:
        return self.alpha is not None and bool(self.tiff and self.tiff.extra_samples[-1] == 1)

    @property
    def white_is_zero(self) -> bool:
        return self.tiff is not None and self.tiff.photometric == 0

    @property
    def is_photograph(self) -> bool:
        """Whether the values may be encoded for display: they have 8 bits or a colour profile."""
        return self.pages.dtype == np.uint8 or bool(self.icc_profile or self.colour_chunks)

    @property
    def stack_axes(self) -> list[tuple[str, int]]:
        """The name and size of each axis that counts pages. Q is an axis of unknown meaning."""
        return self.arrangement.stack_axes if self.arrangement else [("Q", len(self.pages))]

    def volumes(self) -> list[list[int]]:
        """The pages of each Z stack. With no Z axis, an axis of unknown meaning stands in."""
        names, sizes = "".join(n for n, _ in self.stack_axes), [s for _, s in self.stack_axes]
        indices = np.arange(len(self.pages)).reshape(sizes)
        depth = next((names.rindex(name) for name in "ZQI" if name in names), None)
        runs = indices[..., None] if depth is None else np.moveaxis(indices, depth, -1)
        return [run.tolist() for run in runs.reshape(-1, runs.shape[-1])]

    def page(self, index: int) -> Array:
        """H×W×C. If the file has a nodata value, a masked array that hides it."""
        page: Array = self.pages[index]
        if self.nodata is None:
            return page
        missing = np.isnan(page) if math.isnan(self.nodata) else page == self.nodata
        masked: Array = page.view(np.ma.MaskedArray)
        masked.mask = missing  # type: ignore[attr-defined]
        return masked

    def observed(self, index: int) -> Array:
        """`page`, with the colour under transparent pixels hidden too, as it is not data."""
        page = self.page(index)
        if self.alpha is None:
            return page
        transparent = self.alpha[index] == 0
        # Some programs leave an alpha channel that they do not use at 0.
        if transparent.all() or not transparent.any():
            return page
        masked: Array = page.view(np.ma.MaskedArray)
        masked.mask = getattr(page, "mask", False) | transparent.repeat(page.shape[-1], -1)  # type: ignore[attr-defined]
        return masked

    def for_std(self) -> Picture:
        """A `like` for standard deviations: the same grid, and nothing that describes values."""
        tiff = self.tiff
        if tiff is not None:
            tiff = replace(
                tiff,
                photometric=2 if tiff.photometric == 2 else 1,
                extra_samples=(0,) * (len(tiff.extra_samples) - (self.alpha is not None)),
                colormap=None,
            )
        zero = np.zeros((), float_type(self.pages.dtype))
        return replace(
            self,
            pages=np.broadcast_to(zero, self.pages.shape),
            alpha=None,
            nodata=None,
            icc_profile=None,
            colour_chunks={},
            exif=None,
            tiff=tiff,
            is_std=True,
        )

    @property
    def array_axes(self) -> Arrangement:
        """The layout of the file's own array."""
        if self.arrangement is not None:
            return self.arrangement
        axes = list("YX")
        if self.channel_axis is not None:
            axes.insert(self.channel_axis % 3, "S")
        names = "Q" * (len(self.pages) > 1) + "".join(axes)
        return Arrangement(names, tuple(self.pages.shape["QYXS".index(name)] for name in names))


def float_type(kind: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float64 if kind.kind == "f" and kind.itemsize >= 8 else np.float32)


def split_alpha(pixels: Pages, has_alpha: bool) -> tuple[Pages, Pages | None]:
    if not has_alpha:
        return pixels, None
    return viewed(pixels, lambda p: p[..., :-1]), viewed(pixels, lambda p: p[..., -1:])
