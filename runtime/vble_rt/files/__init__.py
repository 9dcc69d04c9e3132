"""Reading and writing images, kernels and masks. Only this package knows file formats."""

from vble_rt.files.formats import split_part, suffix_of
from vble_rt.files.grid import Grid
from vble_rt.files.images import (
    ARRAY_SUFFIXES,
    SUFFIXES,
    PictureWriter,
    check_writable,
    files_in,
    images_in,
    name_parts,
    open_picture,
    read_clean_picture,
    read_picture,
    reading_notes,
    refuse_raw,
    write_picture,
)
from vble_rt.files.maps import read_kernel, read_levels, write_kernel
from vble_rt.files.masks import read_mask
from vble_rt.files.picture import Picture

__all__ = [
    "ARRAY_SUFFIXES",
    "SUFFIXES",
    "Grid",
    "Picture",
    "PictureWriter",
    "check_writable",
    "files_in",
    "images_in",
    "name_parts",
    "open_picture",
    "read_clean_picture",
    "read_kernel",
    "read_levels",
    "read_mask",
    "read_picture",
    "reading_notes",
    "refuse_raw",
    "split_part",
    "suffix_of",
    "write_kernel",
    "write_picture",
]
