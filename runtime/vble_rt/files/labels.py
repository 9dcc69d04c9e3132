"""Images whose values number regions."""

from pathlib import Path

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.files.images import read_picture
from vble_rt.files.maps import read_numbers


def read_labels(path: Path) -> Array:
    """Pages × H × W. In a colour image each colour is a label, numbered 0xRRGGBB."""
    if (values := read_numbers(path)) is None:
        picture = read_picture(path)
        if picture.is_lossy:
            raise ValueError(f"{path}: lossy compression changes labels; use PNG or TIFF")
        pages = np.asarray(picture.pages)
        if (pages == pages[..., :1]).all():
            values = pages[..., 0]
        elif pages.shape[-1] == 3 and pages.dtype == np.uint8:
            values = pages @ np.array([1 << 16, 1 << 8, 1])
        else:
            raise ValueError(f"{path}: labels must be in one channel, or be 8-bit colours")
        if picture.alpha is not None:
            values = np.where(np.asarray(picture.alpha)[..., 0], values, 0)
    is_real = values.dtype.kind in "buif" and values.ndim >= 2 and np.isfinite(values).all()
    if not (is_real and values.size and (values >= 0).all() and (values == values // 1).all()):
        raise ValueError(f"{path}: labels must be an image of whole numbers, with 0 for no region")
    if not values.any():
        raise ValueError(f"{path}: it labels no region, since all of it is 0")
    return values.reshape(-1, *values.shape[-2:]).astype(np.int64)
