"""A simulated camera, and its exposures as DNG files."""

import numpy as np
import tifffile
from skimage.color import rgb2xyz

BLACK, WHITE, BALANCE = 256, 4095, np.array([2.0, 1.0, 1.6])
TO_SRGB = np.array([[1.7, -0.6, -0.1], [-0.2, 1.5, -0.3], [0.0, -0.5, 1.5]])
_SRGB_TO_XYZ = rgb2xyz(np.eye(3)[None])[0].T


def expose(srgb, rng, gain, read, pattern=(0, 1, 1, 2)):
    """The counts for an 8-bit picture with even sides."""
    linear = rgb2xyz(srgb) @ np.linalg.inv(_SRGB_TO_XYZ).T
    light = linear @ np.linalg.inv(TO_SRGB).T / BALANCE * (WHITE - BLACK)
    colours = np.tile(np.reshape(pattern, (2, 2)), np.array(srgb.shape[:2]) // 2)
    light = np.take_along_axis(light, colours[..., None], -1)[..., 0].clip(0)
    counts = gain * rng.poisson(light / gain) + rng.normal(BLACK, read, light.shape)
    return np.rint(counts).clip(0, WHITE).astype(np.uint16)


def save_dng(path, counts, pattern=(0, 1, 1, 2), orientation=1):
    def fractions(values):
        return [part for value in np.ravel(values) for part in (round(value * 10000), 10000)]

    from_xyz = np.linalg.inv(_SRGB_TO_XYZ @ TO_SRGB) / BALANCE[:, None]
    tags = [
        (271, "s", 0, "Simulated"),
        (272, "s", 0, "Camera"),
        (274, "H", 1, orientation),
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, pattern),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50714, "H", 1, BLACK),
        (50717, "H", 1, WHITE),
        (50721, "2i", 9, fractions(from_xyz)),
        (50728, "2I", 3, fractions(1 / BALANCE)),
        (50778, "H", 1, 21),  # the matrix is for daylight
    ]
    tifffile.imwrite(path, counts, photometric="cfa", metadata=None, extratags=tags)
