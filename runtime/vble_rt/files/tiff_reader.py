"""Reading TIFF through tifffile. `Any` stands for its pages and series, whose types vary."""

import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from vble_rt.base.arrays import Array
from vble_rt.files import exif, geotiff, microscopy, photo_reader
from vble_rt.files.arrangement import Arrangement
from vble_rt.files.guards import Source, check_claim, reading
from vble_rt.files.picture import Picture, Resolution, TiffStyle, split_alpha
from vble_rt.files.stacks import LazyPages, Pages, viewed
from vble_rt.files.tiff_damage import check_whole, log_checked

_KEPT_COMPRESSIONS = (
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.PACKBITS,
    COMPRESSION.ZSTD,
)
_NARROWEST_PAGE = 16


def read(source: Source) -> Picture:
    path = source.path
    with log_checked():
        tiff = source.kept_open.enter_context(tifffile.TiffFile(path))
        series = _image_series(tiff)
        page = series[0].keyframe
        arrangement = _arrangement(series)
        check_claim(*arrangement.pages_shape, series[0].dtype.itemsize)
        if page.is_tiled:  # a tile is decoded whole, however small the image
            tile = page.tiledepth, page.tilelength, page.tilewidth, page.shaped[-1]
            check_claim(*tile, page.dtype.itemsize)
        check_whole(tiff)
        style = _style(tiff, series[0])
        orientation = int(page.tags.valueof("Orientation", 1))
        if _holds_values(page, style):
            pixels = _pages(path, series, arrangement)
            if style.geo or style.imagej or style.ome:  # their readers ignore the tag
                style, orientation = replace(style, orientation=orientation), 1
            pixels = viewed(pixels, lambda pages: exif.upright(pages, orientation))
        else:
            pixels, arrangement, style = _as_shown(source, series, style)
        has_alpha = style.extra_samples[-1:] in ((1,), (2,)) and "S" in arrangement.axes
        pages, alpha = split_alpha(pixels, has_alpha)
        if alpha is None and (alpha := _mask_as_alpha(tiff, pages, orientation)) is not None:
            style = replace(style, extra_samples=(*style.extra_samples, 2))
            if "S" not in arrangement.axes:
                arrangement = Arrangement(arrangement.axes + "S", (*arrangement.shape, 2))
                style = replace(style, planar=False)
        resolution = _resolution(page, style)
        if resolution and exif.transposes(orientation):
            resolution = resolution.transposed()
        texts = {int(tag): page.tags.valueof(tag) for tag in exif.TEXT_TAGS}
        is_converted = page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB)
        return Picture(
            pages,
            alpha,
            colour="auto" if style.photometric == PHOTOMETRIC.RGB else False,
            channel_axis=None if pages.shape[-1] == 1 else 0 if style.planar else -1,
            arrangement=arrangement,
            nodata=geotiff.nodata(style.geo, pages.dtype),
            icc_profile=None if is_converted else page.iccprofile,
            exif=exif.from_texts({t: v.encode() for t, v in texts.items() if isinstance(v, str)}),
            resolution=resolution,
            voxel_size=microscopy.voxel_size(style, resolution),
            tiff=style,
            other_files=_other_files(tiff, series[0]),
            is_lossy=page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG),
        )


def _image_series(tiff: tifffile.TiffFile) -> list[Any]:
    """The runs of full-size pages; thumbnails, overviews and masks are not images."""
    if tiff.is_dng:
        raise ValueError("it is camera raw; give it the suffix .dng")
    claims = microscopy.ome_sizes(tiff.ome_metadata) if tiff.ome_metadata else []
    if len(claims) > 1:
        raise ValueError(f"it holds {len(claims)} OME series; save each as a file of its own")
    for planes, height, width in claims:  # tifffile lists every plane that the XML claims
        check_claim(planes, height, width, 1, 1)
    series = [s for s in tiff.series if not s.keyframe.is_mask]
    series = [s for s in series if not s.keyframe.is_reduced] or series[:1]
    if not series:
        raise ValueError("it holds no image")
    first = series[0]
    if first.kind == "ome" and any(page is None for page in first):  # they would read as zeros
        raise ValueError("some of its OME planes, or the files that hold them, are missing")
    if any((s.shape, s.dtype) != (first.shape, first.dtype) for s in series):
        raise ValueError("its pages differ in size or type; save them as separate files")
    return series


def _other_files(tiff: tifffile.TiffFile, series: Any) -> tuple[Path, ...]:
    files = {page.parent for page in series} - {tiff} if series.kind == "ome" else set()
    return tuple(Path(file.filehandle.path) for file in files)


def _arrangement(series: list[Any]) -> Arrangement:
    first, page = series[0], series[0].keyframe
    axes, shape = first.axes, tuple(first.shape)
    if "Y" not in axes or "X" not in axes:
        axes, shape = "Q" + page.axes, (math.prod(shape) // page.size, *page.shape)
    elif first.kind == "shaped" and axes == "QYX" and _is_sliver(shape):
        axes = "YXQ"  # tifffile stores an H×W×C array of bands as H pages that are C pixels wide
    if len(series) > 1:
        axes, shape = "Q" + axes, (len(series), *shape)
    return Arrangement(axes, shape)


def _is_sliver(shape: tuple[int, ...]) -> bool:
    return shape[2] <= min(_NARROWEST_PAGE, shape[0] // 4, shape[1] // 4)


def _pages(path: Path, series: list[Any], arrangement: Arrangement) -> Pages:
    """Left in the file, if it holds a stack in which each page can be read alone."""
    first, shape, one = series[0], arrangement.pages_shape, arrangement.one_page
    size, run = math.prod(shape[1:]), shape[0] // len(series)
    is_stored_by_page = first.dataoffset is not None or first.keyframe.size == size
    if shape[0] == 1 or one is None or not is_stored_by_page:
        parts = [part.asarray() for part in series]
        return arrangement.to_pages(np.stack(parts) if parts[1:] else parts[0])

    def load(index: int) -> Array:
        with reading(path), log_checked():
            values = _stored_page(series[index // run], index % run, size)
            page: Array = one.to_pages(values)[0]
            return page

    return LazyPages(shape, first.dtype, load)


def _stored_page(series: Any, index: int, size: int) -> Any:
    tiff = series.parent
    if series.dataoffset is not None:  # a large ImageJ stack lists only its first page
        tiff.filehandle.seek(series.dataoffset + index * size * series.dtype.itemsize)
        return tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, size)
    page = series[index]
    with ExitStack() as other_file:
        if page.parent.filehandle.closed:  # another file of an OME set
            page.parent.filehandle.open()
            other_file.callback(page.parent.filehandle.close)
        return page.asarray()


def _style(tiff: tifffile.TiffFile, series: Any) -> TiffStyle:
    page = series.keyframe
    is_rgb = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    extras = page.samplesperpixel - (3 if is_rgb else 1)
    is_kept = page.compression in _KEPT_COMPRESSIONS
    shaped = tiff.shaped_metadata if series.kind == "shaped" else None
    is_imagej = series.kind == "imagej"
    return TiffStyle(
        photometric=PHOTOMETRIC.RGB if is_rgb else page.photometric,
        extra_samples=(*page.extrasamples, *[0] * extras)[:extras],
        planar=page.planarconfig == 2 and page.samplesperpixel > 1,
        compression=page.compression if is_kept else COMPRESSION.ADOBE_DEFLATE,
        predictor=page.predictor != 1,
        tile=(page.tilelength, page.tilewidth) if page.is_tiled else None,
        colormap=page.colormap,
        shaped=shaped[0] if shaped else None,
        imagej=page.imagej_description if is_imagej else None,
        imagej_extras=page.tags.valueof("IJMetadata", {}) if is_imagej else {},
        ome=tiff.ome_metadata if series.kind == "ome" else None,
        geo={tag: page.tags[tag].value for tag in geotiff.TAGS if tag in page.tags},
    )


def _holds_values(page: Any, style: TiffStyle) -> bool:
    """Whether tifffile's samples are grey levels or RGB, with no colour model to apply."""
    if page.bitspersample < 8:
        return False
    if page.photometric == PHOTOMETRIC.YCBCR:  # the JPEG decoder gives RGB
        return page.compression == COMPRESSION.JPEG and not style.planar
    if page.photometric == PHOTOMETRIC.PALETTE:
        return bool(style.imagej or style.ome) and microscopy.is_lookup_table(page.colormap)
    return page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)


def _as_shown(
    source: Source, series: list[Any], style: TiffStyle
) -> tuple[Pages, Arrangement, TiffStyle]:
    """Bilevel, palette, CMYK and Lab pages, converted by Pillow."""
    page = series[0].keyframe
    if page.bitspersample > 8:
        raise ValueError("deep colour must be RGB or grey; save it so")
    if page.photometric == PHOTOMETRIC.PALETTE and geotiff.NODATA in style.geo:
        raise ValueError("its nodata value is a palette index; save it as RGB or grey")
    if page.bitspersample == 1 and style.photometric == PHOTOMETRIC.MINISWHITE and style.shaped:
        raise ValueError("it is a boolean array whose True shows as black; save it as uint8")
    image, frames = photo_reader.opened(source, "TIFF"), [p.index for part in series for p in part]
    pixels = photo_reader.frames_as_shown(source.path, image, frames)
    stored, channels = _arrangement(series), pixels.shape[-1]
    stack = [pair for pair in zip(stored.axes, stored.shape, strict=True) if pair[0] not in "YXS"]
    sizes = [*stack, *zip("YXS" if channels > 1 else "YX", pixels.shape[1:], strict=False)]
    style = replace(
        style,
        photometric=PHOTOMETRIC.RGB if channels > 2 else PHOTOMETRIC.MINISBLACK,
        extra_samples=(2,) if channels in (2, 4) else (),
        planar=False,
        colormap=None,
        ome=None,
    )
    axes, shape = zip(*sizes, strict=True)
    return pixels, Arrangement("".join(axes), shape), style


def _mask_as_alpha(tiff: tifffile.TiffFile, pages: Pages, orientation: int) -> Array | None:
    """A transparency mask on a page of its own, as GDAL writes beside JPEG data."""
    masks = [s for s in tiff.series if s.keyframe.is_mask and not s.keyframe.is_reduced]
    if not masks:
        return None
    if pages.dtype.kind != "u" or len(pages) > 1 or masks[0].size != math.prod(pages.shape[:3]):
        raise ValueError("its internal mask is not supported; give it a nodata value instead")
    opaque = exif.upright(masks[0].asarray()[None, ..., None] != 0, orientation)
    return np.asarray(opaque * pages.dtype.type(np.iinfo(pages.dtype).max), pages.dtype)


def _resolution(page: Any, style: TiffStyle) -> Resolution | None:
    fractions = [page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution")]
    if not all(isinstance(fraction, tuple) and all(fraction) for fraction in fractions):
        return None
    x, y = (fraction[0] / fraction[1] for fraction in fractions)
    unit = int(page.tags.valueof("ResolutionUnit", 2))
    if unit not in tuple(tifffile.RESUNIT) or min(x, y) <= 0:
        return None
    # Writers put 1 per no unit where the size is unknown, but ImageJ names its unit elsewhere.
    if (x, y, unit) == (1, 1, 1) and "\nunit=" not in (style.imagej or ""):
        return None
    return Resolution(x, y, unit)
