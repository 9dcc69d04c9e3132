"""PNG, JPEG, WebP and BMP: through Pillow, and libpng where Pillow would drop bits."""

import io
import struct
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from vble_rt.base.arrays import Array
from vble_rt.base.layout import MAX_PIXELS, check_size
from vble_rt.files import exif
from vble_rt.files.grid import Grid
from vble_rt.files.guards import check_claim
from vble_rt.files.picture import Picture, Resolution, split_alpha
from vble_rt.files.stacks import Pages

# The lossless formats use their quickest settings: a codec's call cannot be interrupted.
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 1},
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True, "method": 0, "quality": 0},
    "BMP": {},
}
_HIGHEST_DPI = {"PNG": 5e7, "BMP": 5e7, "JPEG": 65535, "WEBP": 0}
_UNITS_PER_INCH = {2: 1, 3: 2.54}
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_HEADER_END = 33
_ROWS = 64
_PILLOW_LIMIT = threading.Lock()


def read(path: Path) -> Picture:
    is_deep = _png_depth(path) == 16
    with opened(path) as image:
        # A phone's JPEG may carry a depth or gain map as a second frame.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        profile = image.info.get("icc_profile") if image.mode != "CMYK" else None
        if not is_deep:
            # An animated PNG may start with a still that is no part of the animation.
            pixels = frames_as_shown(image, range(bool(image.info.get("default_image")), count))
            tags = image.getexif()
        elif count > 1:
            raise ValueError("a 16-bit animation is not supported; save it as a TIFF stack")
        else:
            data = path.read_bytes()
            # Pillow decodes all the pixels to look for EXIF after them.
            has_exif = b"eXIf" in data or b"Raw profile type exif" in data
            tags = image.getexif() if has_exif else Image.Exif()
            pixels = np.atleast_3d(imagecodecs.png_decode(data))[None]
        resolution = _resolution(image) or exif.resolution_in(tags)
        orientation = tags.get(ExifTags.Base.Orientation, 1)
        kept_tags = exif.upright_tags(tags)
    if resolution and exif.transposes(orientation):
        resolution = resolution.transposed()
    pages, alpha = split_alpha(exif.upright(pixels, orientation), pixels.shape[-1] in (2, 4))
    return Picture(
        pages,
        alpha,
        channel_axis=-1 if pages.shape[-1] > 1 else None,
        icc_profile=profile or None,
        exif=kept_tags,
        resolution=resolution,
    )


def write(path: Path, samples: Pages, like: Picture, grid: Grid) -> None:
    name = Image.registered_extensions()[path.suffix.lower()]
    pixels = samples[0]
    if like.white_is_zero:
        np.invert(pixels[..., 0], out=pixels[..., 0])
    options = _SAVE_OPTIONS[name] | _metadata(name, pixels, like, grid.zoom)
    parts: list[bytes | memoryview]
    if pixels.dtype == np.uint16:
        # libpng writes no metadata, so it gets the chunks that Pillow writes for one pixel.
        stub = bytes(_encode(Image.new("L", (1, 1)), name, options))
        chunks = stub[_PNG_HEADER_END : stub.rindex(b"IDAT") - 4]
        png = imagecodecs.PNG
        data = memoryview(
            imagecodecs.png_encode(pixels, 1, strategy=png.STRATEGY.RLE, filter=png.FILTER.SUB)
        )
        parts = [data[:_PNG_HEADER_END], chunks, data[_PNG_HEADER_END:]]
    else:
        image = Image.fromarray(pixels if pixels.shape[-1] > 1 else pixels[..., 0])
        parts = [_encode(image, name, options)]
    with path.open("wb") as file:
        file.writelines(parts)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The file in Pillow, whose global limit on size is ours meanwhile."""
    with _PILLOW_LIMIT, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        usual = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this
        try:
            with Image.open(path) as image:
                yield image
        except UnidentifiedImageError:
            raise ValueError("it is empty or not an image") from None
        except Image.DecompressionBombError:
            raise ValueError(f"it is over the limit of {MAX_PIXELS / 1e6:.0f} megapixels") from None
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def frames_as_shown(image: Image.Image, frames: Sequence[int]) -> Array:
    """Frames × H × W × C in grey or RGB, with alpha if the first frame has transparency."""
    mode = image.mode
    if not mode.startswith(("I", "F")):
        mode = ("L" if mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    pixel = np.asarray(Image.new(mode, (1, 1)))
    check_claim(len(frames), image.height, image.width, pixel.size, pixel.itemsize)
    image.seek(frames[0])
    image.load()  # which turns a TIFF upright
    width, height = image.size
    pixels = np.empty((len(frames), height, width, pixel.size), pixel.dtype.newbyteorder("="))
    for page, frame in zip(pixels, frames, strict=True):
        image.seek(frame)
        image.load()
        if image.size != (width, height):
            raise ValueError("its pages differ in size; save them as separate files")
        for top in range(0, height, _ROWS):  # all at once, Pillow makes three copies
            band = image.crop((0, top, width, min(top + _ROWS, height))).convert(mode)
            page[top : top + _ROWS] = np.atleast_3d(np.asarray(band))
    return pixels


def _png_depth(path: Path) -> int | None:
    with path.open("rb") as file:
        header = file.read(_PNG_HEADER_END)
    if len(header) < _PNG_HEADER_END or not header.startswith(_PNG_SIGNATURE):
        return None
    width, height, depth = struct.unpack_from(">IIB", header, 16)
    check_size(width * height, "it")  # Pillow allocates an animation's canvas before it checks
    return int(depth)


def _resolution(image: Image.Image) -> Resolution | None:
    if image.format in ("JPEG", "MPO"):  # where Pillow's "dpi" may be a made-up 72
        (x, y), unit = image.info.get("jfif_density", (0, 0)), image.info.get("jfif_unit", 0) + 1
    else:
        (x, y), unit = image.info.get("dpi", (0, 0)), 2
    return Resolution(x, y, unit) if x > 0 and y > 0 and unit in _UNITS_PER_INCH else None


def _metadata(name: str, pixels: Array, like: Picture, zoom: float) -> dict[str, Any]:
    options: dict[str, Any] = {"icc_profile": like.icc_profile}
    resolution = None
    if like.resolution and like.resolution.unit in _UNITS_PER_INCH:
        resolution = like.resolution.zoomed(zoom)
        dpi = resolution.zoomed(_UNITS_PER_INCH[resolution.unit])
        if max(dpi.x, dpi.y) <= _HIGHEST_DPI[name]:
            options["dpi"], resolution = (dpi.x, dpi.y), None  # otherwise EXIF holds it
    options["exif"] = exif.resized(like.exif, pixels.shape[0], pixels.shape[1], zoom, resolution)
    return {key: value for key, value in options.items() if value}


def _encode(image: Image.Image, name: str, options: dict[str, Any]) -> memoryview:
    # In memory, because Pillow's own writes to a file can stop short on a full disk unnoticed.
    buffer = io.BytesIO()
    image.save(buffer, name, **options)
    return buffer.getbuffer()
