"""Reading everyday formats: through Pillow, and other decoders where Pillow would drop bits."""

import io
import re
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from vble_rt.base.arrays import Array
from vble_rt.base.layout import MAX_PIXELS, check_size
from vble_rt.files import colour, exif
from vble_rt.files.guards import Source, check_claim, reading
from vble_rt.files.picture import Picture, Resolution, split_alpha
from vble_rt.files.stacks import LazyPages, Pages, viewed

UNITS_PER_INCH = {2: 1, 3: 2.54}
PNG_HEADER_END = 33
_HEAD_BYTES = 2**16
_ROWS = 64
_PILLOW_LIMIT = threading.RLock()


def read(source: Source) -> Picture:
    path, name = source.path, source.format.name.upper()
    _check_header(path, name)
    with _our_limit():
        image = opened(source, name)
        # A phone's JPEG may carry a depth or gain map as a second frame.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        profile = image.info.get("icc_profile") if image.mode != "CMYK" else None
        if (deep := _deep_pixels(path, image, count)) is None:
            # An animated PNG may start with a still that is no part of the animation.
            pixels = frames_as_shown(
                path, image, range(bool(image.info.get("default_image")), count)
            )
        else:
            pixels = np.atleast_3d(deep)[None]
        # Pillow decodes all of a PNG's pixels to look for EXIF after them.
        has_no_exif = deep is not None and not re.search(b"(?i)exif", path.read_bytes())
        tags = Image.Exif() if has_no_exif else image.getexif()
        resolution = _resolution(image) or exif.resolution_in(tags)
        orientation = tags.get(ExifTags.Base.Orientation, 1)
        kept_tags = exif.upright_tags(tags)
    if count == 1:
        image.close()  # it holds a copy of the pixels
    if resolution and exif.transposes(orientation):
        resolution = resolution.transposed()
    pixels = viewed(pixels, lambda frames: exif.upright(frames, orientation))
    pages, alpha = split_alpha(pixels, pixels.shape[-1] in (2, 4))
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


def opened(source: Source, name: str) -> ImageFile.ImageFile:
    try:
        with _our_limit():
            return source.kept_open.enter_context(closing(Image.open(source.path, formats=[name])))
    except UnidentifiedImageError:
        raise ValueError(f"it is cut short, damaged or an unsupported kind of {name}") from None


def outgrows_format(path: Path) -> bool:
    """Whether it has frames or transparency that only TIFF can be written with."""
    with (
        suppress(ValueError, OSError),
        reading(path),
        _our_limit(),
        Image.open(path, formats=["PNG", "WEBP", "GIF", "BMP"]) as image,
    ):
        return getattr(image, "is_animated", False) or (image.format, image.mode) == ("BMP", "RGBA")
    return False


@contextmanager
def _our_limit() -> Iterator[None]:
    """Pillow's global limit on size is ours meanwhile."""
    with _PILLOW_LIMIT:
        usual = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this
        try:
            yield
        except Image.DecompressionBombError:
            raise ValueError(f"it is over the limit of {MAX_PIXELS / 1e6:.0f} megapixels") from None
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def frames_as_shown(path: Path, image: Image.Image, frames: Sequence[int]) -> Pages:
    """Frames × H × W × C in grey or RGB, with alpha if the first frame has transparency."""
    mode = image.mode
    if not mode.startswith(("I", "F")):
        mode = ("L" if mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    pixel = np.asarray(Image.new(mode, (1, 1)))
    check_claim(len(frames), image.height, image.width, pixel.size, pixel.itemsize)
    kind, converted = pixel.dtype.newbyteorder("="), colour.converter(image, mode)

    def decoded(index: int) -> Array:
        with reading(path), _our_limit():
            image.seek(frames[index])
            image.load()  # which turns a TIFF upright
            width, height = image.size
            page = np.empty((height, width, pixel.size), kind)
            for top in range(0, height, _ROWS):  # all at once, Pillow makes three copies
                band = converted(image.crop((0, top, width, min(top + _ROWS, height))))
                page[top : top + _ROWS] = np.atleast_3d(np.asarray(band))
            return page

    first = decoded(0)
    if len(frames) == 1:
        return first[None]
    return LazyPages((len(frames), *first.shape), kind, lru_cache(1)(decoded))


def _head(path: Path, length: int) -> bytes:
    with path.open("rb") as file:
        return file.read(length)


def _check_header(path: Path, name: str) -> None:
    """What Pillow would allocate before it checks, or refuse without saying why."""
    if name == "PNG" and len(header := _head(path, PNG_HEADER_END)) == PNG_HEADER_END:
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
    return Resolution(x, y, unit) if x > 0 and y > 0 and unit in UNITS_PER_INCH else None
