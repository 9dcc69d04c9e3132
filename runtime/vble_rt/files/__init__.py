"""Reading and writing images, kernels and masks. Only this package knows file formats."""

from vble_rt.files.grid import Grid
from vble_rt.files.images import (
    ARRAY_SUFFIXES,
    SUFFIXES,
    TIFF_SUFFIXES,
    PictureWriter,
    check_writable,
    images_in,
    open_picture,
    read_clean_picture,
    read_picture,
    write_picture,
)
from vble_rt.files.maps import read_kernel, read_levels, read_mask
from vble_rt.files.picture import Picture

__all__ = [
    "ARRAY_SUFFIXES",
    "SUFFIXES",
    "TIFF_SUFFIXES",
    "Grid",
    "Picture",
    "PictureWriter",
    "check_writable",
    "images_in",
    "open_picture",
    "read_clean_picture",
    "read_kernel",
    "read_levels",
    "read_mask",
    "read_picture",
    "write_picture",
]
