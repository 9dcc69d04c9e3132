"""FITS, through astropy. Rows keep the file's order, as in astropy's arrays."""

import gzip
import math
import re
from pathlib import Path
from typing import IO, Any

import numpy as np
from astropy.io import fits

from vble_rt.base.arrays import Array
from vble_rt.files import wcs
from vble_rt.files.arrangement import Arrangement
from vble_rt.files.grid import Grid
from vble_rt.files.guards import Source, check_claim, reading
from vble_rt.files.picture import FitsStyle, Picture
from vble_rt.files.samples import byte_chunks
from vble_rt.files.stacks import LazyPages, Pages

_BLOCK = 2880
_STALE = (
    r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|EXTEND|[PG]COUNT|BZERO|BSCALE|BLANK"
    r"|CHECKSUM|DATA(SUM|MIN|MAX)"
)
"""The cards that describe the input's bytes."""
_MOSAIC = "it names a Bayer pattern but was read as grey; if it is a mosaic, demosaic it first"


def read(source: Source) -> Picture:
    path = source.path
    file = source.kept_open.enter_context(_opened(path))
    parts = source.kept_open.enter_context(fits.open(file, memmap=False, lazy_load_hdus=False))
    spans = [(at["hdrLoc"], at["datLoc"] + at["datSpan"]) for at in (p.fileinfo() for p in parts)]
    images = [n for n, part in enumerate(parts) if part.is_image and len(part.shape) > 1]
    index = _chosen(parts, images, source.part)
    hdu = parts[index]
    *stack, height, width = hdu.shape
    check_claim(math.prod(stack), height, width, 1, abs(hdu.header["BITPIX"]) // 8)
    _check_end(file, parts[-1])
    header = hdu.header.copy()

    def load(page: int) -> Array:
        with reading(path):
            values = hdu.section[(*map(int, np.unravel_index(page, stack or 1)[: len(stack)]), ...)]
        return np.asarray(values, values.dtype.newbyteorder("="))[..., None]

    first = load(0)
    pages: Pages = first[None]
    if math.prod(stack) > 1:
        pages = LazyPages((math.prod(stack), *first.shape), first.dtype, load)
    # astropy turns BLANK into NaN, except in unsigned data.
    has_blank = "BLANK" in header and first.dtype.kind in "iu"
    note = (
        f"only HDU {index} of its {len(images)} images was read; name another as "
        f"'{path.name}[{images[-1]}]'"
    )
    return Picture(
        pages,
        colour=False,
        channel_axis=None,
        arrangement=Arrangement("Q" * len(stack) + "YX", tuple(hdu.shape)),
        nodata=header["BLANK"] + int(header.get("BZERO", 0)) if has_blank else None,
        fits=FitsStyle(header, path, (0, spans[index][0]), (spans[index][1], spans[-1][1])),
        notes=(note,) * (len(images) > 1 and source.part is None)
        + (_MOSAIC,) * ("BAYERPAT" in header and not stack),
    )


def check(path: Path, like: Picture, zoom: float) -> None:
    if like.alpha is not None:
        raise ValueError("this format cannot hold transparency; use .tif")
    if like.fits and zoom != 1 and wcs.has_tables(like.fits.header):
        raise ValueError("the input's WCS has distortion tables, which cannot be scaled; use .tif")


def write(path: Path, samples: Pages, like: Picture, grid: Grid) -> None:
    """Among copies of the input's other parts. Bands are planes, as FITS has no other way."""
    style = None if like.is_std else like.fits
    stack = [size for _, size in like.stack_axes if like.arrangement or size > 1]
    _, height, width, bands = samples.shape
    shape = [*stack, *[bands] * (bands > 1), height, width]
    header = _header(shape, samples.dtype, like, grid, is_primary=not (style and style.before[1]))
    zero = header.get("BZERO", 0)
    with path.open("wb") as file:
        if style:
            _copy(style.source, style.before, file)
        file.write(header.tostring().encode("ascii"))
        for page in samples:
            if zero:  # subtracting it flips the highest bit
                page = page ^ page.dtype.type(zero)
            elif page.dtype.kind == "f" and like.nodata is not None:
                page = np.where(page == like.nodata, np.nan, page)
            for plane in np.moveaxis(page, -1, 0):
                file.writelines(byte_chunks(plane.astype(plane.dtype.newbyteorder(">"))))
        file.write(bytes(-file.tell() % _BLOCK))
        if style:
            _copy(style.source, style.after, file)
            file.write(bytes(-file.tell() % _BLOCK))


def _opened(path: Path) -> Any:
    with path.open("rb") as file:
        is_zipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_zipped else path.open("rb")


def _chosen(parts: Any, images: list[int], name: str | None) -> int:
    if not images:
        raise ValueError("it holds no image of two or more axes")
    if name is None:
        return images[0]
    for index in images:
        part = parts[index]
        if name.upper().replace(" ", "") in (str(index), part.name, f"{part.name},{part.ver}"):
            return index
    listed = ", ".join(f"{index} {parts[index].name}".strip() for index in images)
    raise ValueError(f"it has no image {name}; its images are {listed}")


def _check_end(file: IO[bytes], last: Any) -> None:
    """astropy only warns of a file that is cut short. The last block's padding may be absent."""
    place = last.fileinfo()
    is_padded = not isinstance(last, fits.CompImageHDU)
    size = last.size if is_padded else place["datSpan"]
    file.seek(place["datLoc"] + size - 1)
    is_whole = bool(file.read(1))
    file.seek(place["datLoc"] + place["datSpan"])
    if not is_whole or b"XTENSION".startswith(file.read(8) or b"none"):
        raise ValueError("it is cut short")


def _header(
    shape: list[int], kind: np.dtype[Any], like: Picture, grid: Grid, is_primary: bool
) -> Any:
    cards: dict[str, Any] = {"SIMPLE": True} if is_primary else {"XTENSION": "IMAGE"}
    cards |= {"BITPIX": 8 * kind.itemsize * (-1 if kind.kind == "f" else 1), "NAXIS": len(shape)}
    cards |= {f"NAXIS{axis}": size for axis, size in enumerate(reversed(shape), 1)}
    cards |= {"EXTEND": True} if is_primary else {"PCOUNT": 0, "GCOUNT": 1}
    if kind.kind in "iu":
        # FITS stores bytes unsigned and longer integers signed.
        zero = np.iinfo(kind).min - (0 if kind.itemsize == 1 else -(2 ** (8 * kind.itemsize - 1)))
        cards |= {"BSCALE": 1, "BZERO": zero} if zero else {}
        cards |= {} if like.nodata is None else {"BLANK": int(like.nodata) - zero}
    header = fits.Header(list(cards.items()))
    if like.fits:
        for card in like.fits.header.copy().cards:
            if not re.fullmatch(_STALE, card.keyword):
                card.verify("silentfix+ignore")
                header.append(card, end=True)
        if grid.zoom != 1:
            wcs.move(header, grid)
    header.add_history("Standard deviation from vble-rt" if like.is_std else "Processed by vble-rt")
    return header


def _copy(source: Path, span: tuple[int, int], target: IO[bytes]) -> None:
    with _opened(source) as file:
        file.seek(span[0])
        while block := file.read(min(span[1] - file.tell(), 2**20)):
            target.write(block)
