"""Wherever a TIFF is cut, it is refused or has lost nothing."""

import logging

import numpy as np
import pytest
import tifffile
from PIL import Image

from vble_rt.files import open_picture, read_picture

GREY = {"photometric": "minisblack"}
WRITERS = {
    "one page": lambda path, a: tifffile.imwrite(path, a[0], metadata=None, rowsperstrip=4),
    "array": lambda path, a: tifffile.imwrite(path, a, **GREY),
    "compressed": lambda path, a: tifffile.imwrite(path, a, compression="lzw", **GREY),
    "tiled": lambda path, a: tifffile.imwrite(path, a, tile=(16, 16), metadata=None, **GREY),
    "BigTIFF": lambda path, a: tifffile.imwrite(path, a, bigtiff=True, metadata=None, **GREY),
    "ImageJ": lambda path, a: tifffile.imwrite(path, a, imagej=True, metadata={"axes": "ZYX"}),
    "one IFD": lambda path, a: tifffile.imwrite(path, a, imagej=True, truncate=True),
    "OME": lambda path, a: tifffile.imwrite(path, a, ome=True, metadata={"axes": "CYX"}),
    "libtiff": lambda path, a: Image.fromarray(a[0]).save(
        path, save_all=True, append_images=map(Image.fromarray, a[1:]), compression="packbits"
    ),
}


def content(path):
    picture = read_picture(path)
    return picture.pages.tolist(), picture.arrangement, picture.tiff, picture.resolution


@pytest.mark.parametrize("kind", WRITERS)
def test_a_cut_is_found_when_the_file_is_opened(tmp_path, rng, caplog, kind):
    caplog.set_level(logging.CRITICAL, "tifffile")
    WRITERS[kind](path := tmp_path / "a.tif", rng.integers(1, 255, (3, 16, 20), np.uint8))
    data, whole = path.read_bytes(), content(path)
    for length in [*range(1, len(data), 37), *range(len(data) - 6, len(data))]:
        path.write_bytes(data[:length])
        try:
            with open_picture(path):
                pass
        except ValueError:
            continue
        assert content(path) == whole, length


def test_a_strip_that_is_too_short_is_not_padded(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.ones((16, 16), "u1"), compression="packbits")
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tag = tiff.pages.first.tags["StripByteCounts"]
        tag.overwrite(tag.value[0] // 2)
    with pytest.raises(ValueError, match="cannot be read"):
        read_picture(path)


def test_a_unit_that_does_not_exist_is_no_resolution(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.ones((4, 4), "u1"), resolution=(3, 3))
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tiff.pages.first.tags["ResolutionUnit"].overwrite(999)
    assert read_picture(path).resolution is None
