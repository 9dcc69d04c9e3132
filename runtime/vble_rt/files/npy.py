"""NumPy's .npy files."""

from pathlib import Path

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.files.grid import Grid
from vble_rt.files.guards import Source, check_claim
from vble_rt.files.picture import Picture
from vble_rt.files.samples import byte_chunks
from vble_rt.files.stacks import Pages


def read_array(path: Path) -> Array:
    # Mapped, so that a header which claims too much fails before memory is allocated.
    try:
        array = np.asarray(np.lib.format.open_memmap(path, "r"))  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise ValueError(f"it is cut short, or not an array of numbers ({error})") from None
    if array.dtype.kind not in "buif":
        raise ValueError(f"it must hold real numbers, not {array.dtype}")
    return array


def read(source: Source) -> Picture:
    array, channel_axis = read_array(source.path), source.channel_axis
    if array.ndim == 2:
        page, channel_axis = array[..., None], None
    elif array.ndim == 3:
        channel_axis = _channel_axis(array.shape) if channel_axis is None else channel_axis
        page = np.moveaxis(array, channel_axis, -1)
    else:
        raise ValueError(f"an image has 2 or 3 axes, not shape {array.shape}")
    height, width, channels = page.shape
    check_claim(1, height, width, channels, page.itemsize)
    return Picture(page[None], channel_axis=channel_axis)


def write(path: Path, pages: Pages, like: Picture, grid: Grid) -> None:
    axes = like.array_axes.fitted_to(pages)
    # numpy.save writes a strided array one value at a time, and can miss a full disk.
    header = {"descr": pages.dtype.str, "fortran_order": False, "shape": axes.shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)  # type: ignore[no-untyped-call]
        for part in axes.parts(pages):
            file.writelines(byte_chunks(part))


def _channel_axis(shape: tuple[int, ...]) -> int:
    first, middle, last = shape
    if 2 * last <= min(first, middle) or (last in (1, 3) and first not in (1, 3)):
        return -1
    if 2 * first <= min(middle, last):
        return 0
    raise ValueError(f"say with --channel-axis where shape {shape} has its channels")
