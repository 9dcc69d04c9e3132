"""What a file says of its colours: ICC profiles, and PNG's chunks."""

import io
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from vble_rt.files.picture import Picture

_CHUNKS = (b"cICP", b"sRGB", b"gAMA", b"cHRM")
_SRGB_GAMMA = 1 / 2.2
_SRGB_POINTS = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)  # white, red, green, blue
# ITU-T H.273's codes that viewers take for sRGB; 2 is "unspecified".
_SRGB_PRIMARIES, _SRGB_CURVES = (1, 2), (1, 2, 6, 13)


def read_chunks(path: Path) -> dict[bytes, bytes]:
    """A PNG's chunks on colour, which come before its pixels."""
    chunks = {}
    with path.open("rb") as file:
        file.seek(8)
        while (head := file.read(8))[4:] not in (b"IDAT", b""):
            length = int.from_bytes(head[:4], "big")
            if head[4:] in _CHUNKS:
                chunks[head[4:]] = file.read(length)
                length = 0
            file.seek(length + 4, io.SEEK_CUR)
    return chunks


def encode_chunks(chunks: dict[bytes, bytes]) -> bytes:
    return b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )


def coded_chunks(primaries: int, curve: int) -> dict[bytes, bytes]:
    """PNG's way to state the colour space that HEIC and AVIF give as codes."""
    if primaries in _SRGB_PRIMARIES and curve in _SRGB_CURVES:
        return {}
    return {b"cICP": bytes([primaries, curve, 0, 1])}


def needs_png(picture: Picture) -> bool:
    """Whether only codes state its colour space, as they do for HDR."""
    codes = picture.colour_chunks.get(b"cICP")
    return bool(codes and coded_chunks(*codes[:2])) and picture.icc_profile is None


def profile_of(picture: Picture) -> bytes | None:
    """Its ICC profile, or one that stands for its gamma and chromaticity unless they are sRGB's."""
    chunks = picture.colour_chunks
    if picture.icc_profile or not chunks or b"sRGB" in chunks:
        return picture.icc_profile
    (gamma,), points = (
        np.frombuffer(chunks[name], ">u4") / 1e5 if name in chunks else np.array(usual)
        for name, usual in ((b"gAMA", [_SRGB_GAMMA]), (b"cHRM", _SRGB_POINTS))
    )
    if not gamma or np.allclose([gamma, *points], [_SRGB_GAMMA, *_SRGB_POINTS], atol=0.005):
        return None
    white, *primaries = ([x, y, 1.0] for x, y in points.reshape(4, 2))
    if picture.pages.shape[-1] == 1:
        return imagecodecs.cms_profile("gray", whitepoint=white, gamma=1 / gamma)
    flat = np.ravel(primaries).tolist()
    return imagecodecs.cms_profile("rgb", whitepoint=white, primaries=flat, gamma=1 / gamma)


def converter(image: Image.Image, mode: str) -> Callable[[Image.Image], Image.Image]:
    """From parts of `image` to `mode`. Inks become sRGB through their profile."""
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        try:
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.buildTransform(io.BytesIO(profile), srgb, "CMYK", "RGB").apply
        except ImageCms.PyCMSError:
            pass  # viewers, too, ignore a profile that is damaged or not for CMYK
    return lambda part: part.convert(mode)
