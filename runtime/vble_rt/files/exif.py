"""EXIF: applying its orientation, and keeping its sizes true."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from vble_rt.base.arrays import Array
from vble_rt.files.picture import Resolution

TEXT_TAGS = (Tag.Make, Tag.Model, Tag.DateTime, Tag.Artist, Tag.Copyright)
"""Those that a TIFF holds among its own tags."""

_DENSITIES = (
    (Tag.XResolution, Tag.YResolution),
    (Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution),
)
_SIZES = ((Tag.ImageWidth, Tag.ImageLength), (Tag.ExifImageWidth, Tag.ExifImageHeight))
_POSITIONS = (0x9214, 0xA214)  # of the subject, in pixels


def transposes(orientation: int) -> bool:
    return orientation in (5, 6, 7, 8)


def upright(pages: Array, orientation: int) -> Array:
    """A view of pages × H × W × C as a viewer shows them."""
    if transposes(orientation):
        pages = pages.swapaxes(1, 2)
    if orientation in (3, 4, 7, 8):
        pages = pages[:, ::-1]
    return pages[:, :, ::-1] if orientation in (2, 3, 6, 7) else pages


def upright_tags(exif: Image.Exif) -> bytes | None:
    """The tags for pixels to which the orientation has been applied."""
    orientation = exif.pop(Tag.Orientation, 1)
    for tags in _directories(exif):
        if transposes(orientation):
            for x, y in _DENSITIES:
                if x in tags and y in tags:
                    tags[x], tags[y] = tags[y], tags[x]
        for tag in _POSITIONS if orientation != 1 else ():
            tags.pop(tag, None)
    return _dump(exif) if exif else None


def resolution_in(exif: Image.Exif) -> Resolution | None:
    x, y = (_number(exif, tag) for tag in _DENSITIES[0])
    return Resolution(x, y, exif.get(Tag.ResolutionUnit, 2)) if x > 0 and y > 0 else None


def resized(
    data: bytes | None, height: int, width: int, zoom: float, resolution: Resolution | None
) -> bytes:
    """The tags for an image of this size, with `resolution` added if it is given."""
    exif = load(data)
    for tags in _directories(exif):
        for pair in _SIZES:
            tags.update({t: n for t, n in zip(pair, (width, height), strict=True) if t in tags})
        if zoom != 1:
            for pair in _DENSITIES:
                tags.update({t: _number(tags, t) * zoom for t in pair if _number(tags, t) > 0})
            for tag in _POSITIONS:
                tags.pop(tag, None)
    if resolution is not None:
        exif[Tag.XResolution], exif[Tag.YResolution] = resolution.x, resolution.y
        exif[Tag.ResolutionUnit] = resolution.unit
    return _dump(exif) if exif else b""


def from_texts(texts: Mapping[int, bytes]) -> bytes | None:
    exif = Image.Exif()
    exif.update(texts)
    return exif.tobytes() if exif else None


def texts_in(data: bytes | None) -> dict[int, bytes]:
    return _texts(load(data))


def _number(tags: Mapping[int, Any], tag: int) -> float:
    """0 if the tag is absent, or if a careless writer gave it another type."""
    value = tags.get(tag)
    return float(value) if isinstance(value, Real) else 0


def _texts(exif: Image.Exif) -> dict[int, bytes]:
    # Pillow reads text as Latin-1, so this gives back the file's own bytes.
    return {t: exif[t].encode("latin-1") for t in TEXT_TAGS if isinstance(exif.get(t), str)}


def load(data: bytes | None) -> Image.Exif:
    exif = Image.Exif()
    exif.load(data or b"")
    return exif


def _dump(exif: Image.Exif) -> bytes:
    exif.update(_texts(exif))  # as text, Pillow would write "?" for "©"
    return exif.tobytes()


def _directories(exif: Image.Exif) -> list[Any]:
    return [exif, exif.get_ifd(IFD.Exif)] if IFD.Exif in exif else [exif]
