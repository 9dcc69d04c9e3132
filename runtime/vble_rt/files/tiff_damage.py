"""Finding that a TIFF is cut short. tifffile reads what is there, fills in zeros, and only logs."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import tifffile

from vble_rt.files import geotiff

_CUT_SHORT = "it is cut short or damaged"
_LOST_PIXELS = re.compile(
    "invalid (page )?offset|corrupted (tag list|file)|truncated (strip|tile)|failed to reshape|"
    "(OME|ImageJ) series (raised|is missing|metadata specify)|incompletely written|"
    "missing data offset"
)
_LOST_TAG = re.compile(r"TiffTag (\d+) @\d+> (invalid value offset|could not read all)")
_FIRST_PRIVATE_TAG = 32768
_KEPT_PRIVATE_TAGS = (*geotiff.TAGS, 34675, 50838, 50839)  # an ICC profile, and ImageJ's


@contextmanager
def log_checked() -> Iterator[None]:
    """Quieten tifffile's remarks, but refuse a file that lost pixels or a tag that counts."""
    messages: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    level = logger.level
    logger.addFilter(collect)
    logger.setLevel(logging.WARNING)  # the program around us may have silenced it
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeFilter(collect)
        # Even if tifffile then failed, for this is the cause.
        if any(map(_tells_of_loss, messages)):
            raise ValueError(_CUT_SHORT)


def check_whole(tiff: tifffile.TiffFile) -> None:
    """Before any work, refuse a file that ends before its pixels do."""
    for series in tiff.series:
        if series.dataoffset is not None:
            ends = [(series.parent or tiff, series.dataoffset + series.nbytes)]
        else:
            ends = [
                (
                    page.parent,
                    max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))),
                )
                for page in series
                if page is not None
            ]
        if any(end > file.filehandle.size for file, end in ends):
            raise ValueError(_CUT_SHORT)


def _tells_of_loss(message: str) -> bool:
    if tag := _LOST_TAG.search(message):  # a vendor's broken tag loses nothing that is kept
        return int(tag[1]) < _FIRST_PRIVATE_TAG or int(tag[1]) in _KEPT_PRIVATE_TAGS
    return bool(_LOST_PIXELS.search(message))
