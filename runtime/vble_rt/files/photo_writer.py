"""Writing PNG, JPEG, WebP and BMP: through Pillow, and libpng for 16 bits."""

import io
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from vble_rt.base.arrays import Array
from vble_rt.files import colour, exif, formats
from vble_rt.files.grid import Grid
from vble_rt.files.photo_reader import PNG_HEADER_END, UNITS_PER_INCH
from vble_rt.files.picture import Picture
from vble_rt.files.stacks import Pages

# The lossless formats use their quickest settings: a codec's call cannot be interrupted.
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 1},
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True, "method": 0, "quality": 0},
    "BMP": {},
}
_LONGEST_SIDES = {"WEBP": 16383, "JPEG": 65500}
_HIGHEST_DPI = {"PNG": 5e7, "BMP": 5e7, "JPEG": 65535, "WEBP": 0}


def check(path: Path, like: Picture, zoom: float) -> None:
    name, kind = _format_name(path), like.pages.dtype
    if len(like.pages) > 1 or like.pages.shape[-1] not in (1, 3):
        raise ValueError("this format cannot hold these pages or channels; use .tif")
    if kind != np.uint8 and not (kind == np.uint16 and name == "PNG"):
        other = ".png" if kind == np.uint16 else ".npy"
        raise ValueError(f"this format cannot hold {kind.name} values; use .tif or {other}")
    if like.premultiplied:
        raise ValueError("this format cannot hold premultiplied alpha; use .tif")
    if like.alpha is not None and name not in ("PNG", "WEBP"):
        raise ValueError("this format cannot hold transparency; use .png")
    if name != "PNG" and colour.needs_png(like):
        raise ValueError("this format cannot state the input's colour space; use .png")
    if (longest := _LONGEST_SIDES.get(name)) and max(like.pages.shape[1:3]) * zoom > longest:
        raise ValueError(f"this format cannot hold a side over {longest} pixels; use .png")


def write(path: Path, samples: Pages, like: Picture, grid: Grid) -> None:
    name = _format_name(path)
    pixels = samples[0]
    if like.white_is_zero:
        np.invert(pixels[..., 0], out=pixels[..., 0])
    options = _SAVE_OPTIONS[name] | _metadata(name, pixels, like, grid.zoom)
    chunks = colour.encode_chunks(like.colour_chunks) if name == "PNG" else b""
    if pixels.dtype == np.uint16:
        # libpng writes no metadata, so it gets the chunks that Pillow writes for one pixel.
        stub = bytes(_encode(Image.new("L", (1, 1)), name, options))
        chunks += stub[PNG_HEADER_END : stub.rindex(b"IDAT") - 4]
        png = imagecodecs.PNG
        data = memoryview(
            imagecodecs.png_encode(pixels, 1, strategy=png.STRATEGY.RLE, filter=png.FILTER.SUB)
        )
    else:
        image = Image.fromarray(pixels if pixels.shape[-1] > 1 else pixels[..., 0])
        data = _encode(image, name, options)
    with path.open("wb") as file:
        file.writelines([data[:PNG_HEADER_END], chunks, data[PNG_HEADER_END:]])


def _format_name(path: Path) -> str:
    format = formats.named_format(path)
    return format.name.upper() if format else ""


def _metadata(name: str, pixels: Array, like: Picture, zoom: float) -> dict[str, Any]:
    options: dict[str, Any] = {
        "icc_profile": like.icc_profile if name == "PNG" else colour.profile_of(like)
    }
    resolution = None
    if like.resolution and like.resolution.unit in UNITS_PER_INCH:
        resolution = like.resolution.zoomed(zoom)
        dpi = resolution.zoomed(UNITS_PER_INCH[resolution.unit])
        if max(dpi.x, dpi.y) <= _HIGHEST_DPI[name]:
            options["dpi"], resolution = (dpi.x, dpi.y), None  # otherwise EXIF holds it
    options["exif"] = exif.resized(like.exif, pixels.shape[0], pixels.shape[1], zoom, resolution)
    return {key: value for key, value in options.items() if value}


def _encode(image: Image.Image, name: str, options: dict[str, Any]) -> memoryview:
    # In memory, because Pillow's own writes to a file can stop short on a full disk unnoticed.
    buffer = io.BytesIO()
    image.save(buffer, name, **options)
    return buffer.getbuffer()
