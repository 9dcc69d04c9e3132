"""What every reader shares: limits on what a header claims, and errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vble_rt.base.layout import MAX_CHANNELS, check_size

MAX_BYTES = 8_000_000_000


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
    try:
        yield
    except MemoryError:
        raise ValueError(f"{path}: cannot be read: out of memory") from None
    except Exception as error:
        raise ValueError(f"{path}: cannot be read: {error}") from error
