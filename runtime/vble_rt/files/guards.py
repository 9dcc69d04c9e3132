"""What every reader shares: limits on what a header claims, and errors that name the file."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from vble_rt.base.layout import MAX_CHANNELS, check_size
from vble_rt.files.formats import Format

MAX_BYTES = 8_000_000_000
_FAILED = "cannot be read: "
_QUIET = threading.RLock()  # the warning filters are global


@dataclass(frozen=True)
class Source:
    """What a reader is given."""

    path: Path
    format: Format
    part: str | None
    """Of a FITS file."""
    channel_axis: int | None
    """Of an array."""
    kept_open: ExitStack
    """For files from which pages are read later."""


def check_claim(pages: int, height: int, width: int, channels: int, item_size: int) -> None:
    """Refuse too large an image from its header, before anything is allocated."""
    check_size(height * width, "it" if pages == 1 else "each page")
    if channels > MAX_CHANNELS:
        raise ValueError(f"it has {channels} channels; the limit is {MAX_CHANNELS}")
    total = pages * height * width * channels * item_size
    if total > MAX_BYTES:
        raise ValueError(
            f"it decodes to {total / 1e9:.1f} GB; the limit is {MAX_BYTES / 1e9:.0f}, so split it"
        )
    if not total:
        raise ValueError("it has no pixels")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever its decoder raises."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file")
    if not path.is_file():
        raise ValueError(f"{path}: this is not a file")
    try:
        with _QUIET, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # decoders remark on metadata that nothing here uses
            yield
    except MemoryError:
        raise ValueError(f"{path}: cannot be read: out of memory") from None
    except Exception as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        if isinstance(error, ValueError) and _FAILED in cause:  # from an inner block
            raise
        if not (isinstance(error, ValueError) or getattr(error, "errno", None)):
            cause = f"it is cut short or damaged ({cause})"  # a decoder's own words are obscure
        raise ValueError(f"{path}: {_FAILED}{cause}") from error
