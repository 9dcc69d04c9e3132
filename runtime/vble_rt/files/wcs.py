"""A FITS header's world coordinates, moved to a finer or coarser grid.

The cards are edited, not rebuilt, so those of every convention survive.
"""

import re
from typing import Any

from vble_rt.files.grid import Grid

_SECTIONS = r"(DATA|TRIM|BIAS)SEC"  # they count the old pixels


def has_tables(header: Any) -> bool:
    return any(re.fullmatch(r"(CPDIS|D2IMDIS)\d\w?|D2IMEXT", key) for key in header)


def move(header: Any, grid: Grid) -> None:
    """Axes 1 and 2 are the image's. Pixels are numbered from 1, at their centres."""
    zoom = grid.zoom
    found = (re.fullmatch(r"(?:CTYPE|CRPIX|CRVAL|CDELT|CD\d_)[12]([A-Z]?)", key) for key in header)
    for version in {match[1] for match in found if match}:
        has_matrix = any(re.fullmatch(rf"CD\d+_\d+{version}", key) for key in header)
        for axis in 1, 2:
            _move_pixel(header, f"CRPIX{axis}{version}", grid)
            if (step := f"CDELT{axis}{version}") in header or not has_matrix:
                header[step] = header.get(step, 1.0) / zoom
    if any(re.fullmatch(r"LTV[12]|LTM\d_\d", key) for key in header):  # IRAF's physical pixels
        for axis in 1, 2:
            _move_pixel(header, f"LTV{axis}", grid)
            header.setdefault(f"LTM{axis}_{axis}", 1.0)
    for key in list(header):
        if re.fullmatch(_SECTIONS, key):
            del header[key]
        elif re.fullmatch(r"CNPIX[12]", key):  # where a survey plate was cut
            header[key] = header[key] * zoom - grid.offset
        elif power := _power_of_zoom(key):
            header[key] *= zoom**power


def _move_pixel(header: Any, key: str, grid: Grid) -> None:
    header[key] = grid.to_output(header.get(key, 0) - 0.5) + 0.5


def _power_of_zoom(key: str) -> int:
    if re.fullmatch(r"CD\d+_[12][A-Z]?|[XY]PIXELSZ", key):
        return -1
    if re.fullmatch(r"LTM[12]_\d|[AB]P?_DMAX", key):
        return 1
    if axes := re.fullmatch(r"PC(\d+)_(\d+)[A-Z]?", key):  # CDELT has scaled rows 1 and 2
        return (int(axes[1]) <= 2) - (int(axes[2]) <= 2)
    if degrees := re.fullmatch(r"[AB]P?_(\d+)_(\d+)", key):  # SIP's polynomials
        return 1 - int(degrees[1]) - int(degrees[2])
    return 0
