"""Everyday formats: through Pillow, and other decoders where Pillow would drop bits."""

import io
import re
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from vble_rt.base.arrays import Array
from vble_rt.base.layout import MAX_PIXELS, check_size
from vble_rt.files import colour, exif, formats
from vble_rt.files.grid import Grid
from vble_rt.files.guards import Source, check_claim
from vble_rt.files.picture import Picture, Resolution, split_alpha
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
_UNITS_PER_INCH = {2: 1, 3: 2.54}
_PNG_HEADER_END = 33
_HEAD_BYTES = 2**16
_ROWS = 64
_PILLOW_LIMIT = threading.Lock()


def read(source: Source) -> Picture:
    path, name = source.path, source.format.name.upper()
    _check_header(path, name)
    with opened(path, name) as image:
        # A phone's JPEG may carry a depth or gain map as a second frame.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        profile = image.info.get("icc_profile") if image.mode != "CMYK" else None
        if (deep := _deep_pixels(path, image, count)) is None:
            # An animated PNG may start with a still that is no part of the animation.
            pixels = frames_as_shown(image, range(bool(image.info.get("default_image")), count))
        else:
            pixels = np.atleast_3d(deep)[None]
        # Pillow decodes all of a PNG's pixels to look for EXIF after them.
        has_no_exif = deep is not None and not re.search(b"(?i)exif", path.read_bytes())
        tags = Image.Exif() if has_no_exif else image.getexif()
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
        colour_chunks=_colour_chunks(path, name),
        resolution=resolution,
        is_lossy=_is_lossy(path, name),
    )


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
        chunks += stub[_PNG_HEADER_END : stub.rindex(b"IDAT") - 4]
        png = imagecodecs.PNG
        data = memoryview(
            imagecodecs.png_encode(pixels, 1, strategy=png.STRATEGY.RLE, filter=png.FILTER.SUB)
        )
    else:
        image = Image.fromarray(pixels if pixels.shape[-1] > 1 else pixels[..., 0])
        data = _encode(image, name, options)
    with path.open("wb") as file:
        file.writelines([data[:_PNG_HEADER_END], chunks, data[_PNG_HEADER_END:]])


@contextmanager
def opened(path: Path, name: str) -> Iterator[ImageFile.ImageFile]:
    """The file in Pillow, whose global limit on size is ours meanwhile."""
    with _PILLOW_LIMIT:
        usual = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this
        try:
            with Image.open(path, formats=[name]) as image:
                yield image
        except UnidentifiedImageError:
            raise ValueError(f"it is cut short, damaged or an unsupported kind of {name}") from None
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
    converted = colour.converter(image, mode)
    for page, frame in zip(pixels, frames, strict=True):
        image.seek(frame)
        image.load()
        if image.size != (width, height):
            raise ValueError("its pages differ in size; save them as separate files")
        for top in range(0, height, _ROWS):  # all at once, Pillow makes three copies
            band = converted(image.crop((0, top, width, min(top + _ROWS, height))))
            page[top : top + _ROWS] = np.atleast_3d(np.asarray(band))
    return pixels


def _format_name(path: Path) -> str:
    format = formats.named_format(path)
    return format.name.upper() if format else ""


def _head(path: Path, length: int) -> bytes:
    with path.open("rb") as file:
        return file.read(length)


def _check_header(path: Path, name: str) -> None:
    """What Pillow would allocate before it checks, or refuse without saying why."""
    if name == "PNG" and len(header := _head(path, _PNG_HEADER_END)) == _PNG_HEADER_END:
        width, height = struct.unpack_from(">II", header, 16)
        check_size(width * height, "it")
    if name == "JPEG" and (bits := _jpeg_bits(path)) not in (None, 8):
        raise ValueError(f"{bits}-bit JPEG is not supported; convert it to TIFF or PNG")
    if name == "AVIF" and ".avif" not in Image.registered_extensions():
        raise ValueError("AVIF is not supported by this Pillow; install 11.3 or later")


def _jpeg_bits(path: Path) -> int | None:
    with path.open("rb") as file:
        file.seek(2)
        while len(segment := file.read(5)) == 5 and segment[0] == 0xFF:
            if segment[1] in (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB):  # a frame's header
                return segment[4]
            file.seek(int.from_bytes(segment[2:4], "big") - 3, io.SEEK_CUR)
    return None


def _deep_pixels(path: Path, image: ImageFile.ImageFile, frames: int) -> Array | None:
    """As 16 bits, if the file has more than 8, which is all that Pillow keeps of colour."""
    head, highest = _head(path, _HEAD_BYTES), 255
    if image.format == "PNG":
        highest = 2 ** head[24] - 1
    elif image.format == "AVIF" and (flags := re.search(b"av1C..(.)", head, re.DOTALL)):
        highest = {0x40: 1023, 0x60: 4095}.get(flags[1][0] & 0x60, 255)
    elif image.format == "PPM" and image.mode != "1":
        highest = int(re.sub(b"#.*", b"", head).split()[3])
    if highest <= 255:
        return None
    if frames > 1:
        raise ValueError("an animation of over 8 bits is not supported; save it as a TIFF stack")
    data = path.read_bytes()
    if image.format == "PPM":
        shape = image.height, image.width, len(image.getbands())
        if head[:2] in (b"P5", b"P6"):
            pixels = np.frombuffer(data, ">u2", np.prod(shape), image.tile[0][2]).reshape(shape)
        else:
            pixels = np.array(re.sub(b"#.*", b"", data).split()[4:], np.uint16).reshape(shape)
    else:
        decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.avif_decode
        pixels = decode(data)
    if highest < 65535:
        pixels = np.rint(pixels * np.float32(65535 / highest))
    return np.asarray(pixels, np.uint16)


def _colour_chunks(path: Path, name: str) -> dict[bytes, bytes]:
    if name == "AVIF" and (
        codes := re.search(b"colrnclx.(.).(.)", _head(path, _HEAD_BYTES), re.DOTALL)
    ):
        return colour.coded_chunks(codes[1][0], codes[2][0])
    return colour.read_chunks(path) if name == "PNG" else {}


def _is_lossy(path: Path, name: str) -> bool:
    return name in ("JPEG", "AVIF") or (name == "WEBP" and b"VP8L" not in _head(path, _HEAD_BYTES))


def _resolution(image: Image.Image) -> Resolution | None:
    if image.format in ("JPEG", "MPO"):  # where Pillow's "dpi" may be a made-up 72
        (x, y), unit = image.info.get("jfif_density", (0, 0)), image.info.get("jfif_unit", 0) + 1
    else:
        (x, y), unit = image.info.get("dpi", (0, 0)), 2
    return Resolution(x, y, unit) if x > 0 and y > 0 and unit in _UNITS_PER_INCH else None


def _metadata(name: str, pixels: Array, like: Picture, zoom: float) -> dict[str, Any]:
    options: dict[str, Any] = {
        "icc_profile": like.icc_profile if name == "PNG" else colour.profile_of(like)
    }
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
