"""Camera raw, through LibRaw: the sensor's counts, with nothing interpolated."""

import numpy as np
import rawpy

from vble_rt.base.arrays import Array
from vble_rt.files import exif
from vble_rt.files.guards import Source, check_claim
from vble_rt.files.picture import Camera, Picture

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's, for each of LibRaw's flips
_SRGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)


def read(source: Source) -> Picture:
    try:
        with rawpy.RawPy() as raw:
            raw.open_file(str(source.path))
            check_claim(1, raw.sizes.raw_height, raw.sizes.raw_width, 3, 2)
            raw.unpack()
            return _picture(raw)
    except rawpy.LibRawFileUnsupportedError:
        raise ValueError("it is damaged, or raw from a camera that is not supported") from None
    except rawpy.LibRawError:
        raise ValueError("its raw data is cut short or damaged") from None


def _picture(raw: rawpy.RawPy) -> Picture:
    pattern = raw.raw_pattern
    if (
        pattern is None
        or raw.num_colors != 3
        or raw.color_desc != b"RGBG"
        or raw.sizes.pixel_aspect != 1
    ):
        raise ValueError("only raw with a mosaic of red, green and blue is supported; use a TIFF")
    filters, counts = raw.raw_colors_visible, raw.raw_image_visible
    blacks = np.array(raw.black_level_per_channel)
    # The greens, filters 1 and 3, may differ in their black level. All get the highest.
    counts = np.minimum(counts + (blacks.max() - blacks).astype(np.uint32)[filters], 65535)
    white = min([raw.white_level, *filter(None, raw.camera_white_level_per_channel or [])])
    balance = np.array(raw.camera_whitebalance[:3])
    if not balance.min() > 0:
        balance = np.array(raw.daylight_whitebalance[:3])
    counts, colours = (
        exif.upright(plane[None, ..., None], _ORIENTATIONS[raw.sizes.flip & 7])
        for plane in (counts.astype(np.uint16), np.array([0, 1, 2, 1], np.uint8)[filters])
    )
    camera = Camera(
        colours[0, ..., 0],
        len(pattern),
        float(blacks.max()),
        float(white),
        balance / balance.min(),
        _to_srgb(raw),
    )
    return Picture(
        np.broadcast_to(counts, (*counts.shape[:3], 3)),
        colour=True,
        colour_chunks={b"sRGB": b"\0"},
        camera=camera,
    )


def _to_srgb(raw: rawpy.RawPy) -> Array:
    """The file's own matrix if it has one, as DNG does, or else LibRaw's for the camera."""
    if (own := raw.color_matrix[:, :3]).any():
        return np.array(own)
    from_srgb = raw.rgb_xyz_matrix[:3] @ _SRGB_TO_XYZ
    if not from_srgb.any():
        return np.eye(3)
    return np.asarray(np.linalg.inv(from_srgb / from_srgb.sum(1, keepdims=True)))  # white stays
