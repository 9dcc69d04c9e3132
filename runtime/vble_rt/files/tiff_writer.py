"""Writing TIFF through tifffile."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from vble_rt.base.arrays import Array
from vble_rt.files import colour, exif, geotiff, microscopy
from vble_rt.files.arrangement import Arrangement
from vble_rt.files.grid import Grid
from vble_rt.files.picture import Picture, TiffStyle
from vble_rt.files.samples import byte_chunks
from vble_rt.files.stacks import LazyPages, Pages

_CLASSIC_BYTES = 2**32 - 2**25  # leaves room for the tags
_ORIENTATION, _COLORMAP = 274, 320


def check(path: Path, like: Picture, zoom: float) -> None:
    if colour.needs_png(like):
        raise ValueError("this format cannot state the input's colour space; use .png")


def write(path: Path, samples: Pages, like: Picture, grid: Grid) -> None:
    style, zoom = like.tiff or _plain_style(like), grid.zoom
    arrangement = (like.arrangement or _plain_arrangement(samples)).fitted_to(samples)
    if like.is_std and (hyperstack := _as_hyperstack(samples, arrangement, style)):
        samples, arrangement, style = hyperstack
    options = _storage(style, samples) | _description(
        style, arrangement, samples, like.is_std, grid
    )
    if like.resolution:
        resolution = like.resolution.zoomed(zoom)
        options |= {"resolution": (resolution.x, resolution.y), "resolutionunit": resolution.unit}
    tags: list[Any] = [(t, "s", 0, text, True) for t, text in exif.texts_in(like.exif).items()]
    tags += geotiff.tags(style.geo, grid, like.is_std)
    tags += microscopy.imagej_tags(style.imagej_extras, zoom, like.is_std)
    if style.orientation != 1:
        tags.append((_ORIENTATION, "H", 1, style.orientation, False))
    if style.photometric == PHOTOMETRIC.PALETTE:
        options["colormap"] = style.colormap
    elif style.colormap is not None:  # ImageJ's lookup table for deeper data
        tags.append((_COLORMAP, "H", style.colormap.size, style.colormap.ravel().tolist(), True))
    tifffile.imwrite(
        path,
        _data(samples, arrangement, style, options.get("tile")),
        shape=arrangement.shape,
        dtype=samples.dtype,
        ome=False,
        iccprofile=colour.profile_of(like),
        extratags=tags,
        **options,
    )


def _as_hyperstack(
    samples: Pages, arrangement: Arrangement, style: TiffStyle
) -> tuple[Pages, Arrangement, TiffStyle] | None:
    """Float RGB as three grey pages each, the only form in which ImageJ opens it."""
    stack = arrangement.stack_axes
    is_rgb = style.photometric == PHOTOMETRIC.RGB and samples.shape[-1] == 3
    # GDAL and OME's readers expect the bands as the input had them.
    if not is_rgb or style.geo or style.ome or samples.dtype != np.float32 or len(stack) > 2:
        return None
    count, height, width, _ = samples.shape
    names = "TZ" if len(stack) == 2 else "".join(name if name == "T" else "Z" for name, _ in stack)
    sizes = dict(zip(names, (size for _, size in stack), strict=True))
    page = lru_cache(1)(lambda index: samples[index])
    return (
        LazyPages(
            (3 * count, height, width, 1), samples.dtype, lambda n: page(n // 3)[..., n % 3, None]
        ),
        Arrangement(f"{names}CYX", (*sizes.values(), 3, height, width)),
        replace(
            style,
            photometric=PHOTOMETRIC.MINISBLACK,
            planar=False,
            tile=None,
            compression=COMPRESSION.NONE,
            imagej=microscopy.composite(style.imagej, sizes.get("T", 1), sizes.get("Z", 1)),
            imagej_extras={k: v for k, v in style.imagej_extras.items() if k != "Labels"},
        ),
    )


def _data(
    samples: Pages, arrangement: Arrangement, style: TiffStyle, tile: tuple[int, int] | None
) -> Array | Iterator[Array] | Iterator[bytes]:
    """What tifffile writes from: bytes, pages or tiles in turn, or else the whole array."""
    parts = arrangement.parts(samples)
    if style.compression == COMPRESSION.NONE:
        # Given an uncompressed array, tifffile copies it, and NumPy can miss a full disk.
        return (chunk for part in parts for chunk in byte_chunks(part))
    stored_bands = (3 if style.photometric == PHOTOMETRIC.RGB else 1) + len(style.extra_samples)
    if len(samples) == 1 or not arrangement.one_page or stored_bands != samples.shape[-1]:
        return arrangement.from_pages(np.asarray(samples))
    if tile is None:
        return parts
    return (
        plane[top : top + tile[0], left : left + tile[1]]
        for part in parts
        for plane in (part if style.planar and stored_bands > 1 else [part])
        for top in range(0, plane.shape[0], tile[0])
        for left in range(0, plane.shape[1], tile[1])
    )


def _plain_style(like: Picture) -> TiffStyle:
    bands = like.pages.shape[-1]
    alpha = () if like.alpha is None else (2,)
    if bands == 3 and like.colour is not False:
        return TiffStyle(PHOTOMETRIC.RGB, alpha)
    return TiffStyle(PHOTOMETRIC.MINISBLACK, (0,) * (bands - 1) + alpha)


def _plain_arrangement(samples: Pages) -> Arrangement:
    axes = "Q" * (len(samples) > 1) + "YX" + "S" * (samples.shape[-1] > 1)
    return Arrangement(axes, tuple(samples.shape["QYXS".index(name)] for name in axes))


def _storage(style: TiffStyle, samples: Pages) -> dict[str, Any]:
    kind = samples.dtype
    size = math.prod(samples.shape) * kind.itemsize
    options: dict[str, Any] = {"photometric": style.photometric}
    if style.extra_samples or style.photometric == PHOTOMETRIC.RGB:
        options["planarconfig"] = "separate" if style.planar else "contig"
        options["extrasamples"] = style.extra_samples or None
    if style.compression == COMPRESSION.NONE:
        return options | {"bigtiff": size > _CLASSIC_BYTES}
    if style.tile and style.tile[0] % 16 == style.tile[1] % 16 == 0:
        options["tile"] = style.tile
    return options | {
        "bigtiff": size > _CLASSIC_BYTES // 2,  # LZW makes noise larger
        "compression": style.compression,
        "predictor": style.predictor and (kind.kind == "f" or kind.itemsize <= 4),
        "buffersize": 2**23,  # compressed between two chances to interrupt
    }


def _description(
    style: TiffStyle, arrangement: Arrangement, samples: Pages, is_std: bool, grid: Grid
) -> dict[str, Any]:
    if style.ome:
        return {"metadata": None, "description": microscopy.ome_xml(style.ome, samples, grid.zoom)}
    if style.imagej:
        text = microscopy.imagej_description(style.imagej, grid, is_std)
        return {"metadata": None, "description": text}
    if style.shaped is None and len(samples) == 1:
        return {"metadata": None}
    own = {k: v for k, v in (style.shaped or {}).items() if k not in ("shape", "truncated")}
    if style.shaped is None or "axes" in own:
        own["axes"] = arrangement.axes
    return {"metadata": own}
