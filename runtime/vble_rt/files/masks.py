"""Masks as people make them: soft or hard, numbered, painted on a layer, or erased from a copy."""

from pathlib import Path

import numpy as np

from vble_rt.base.arrays import Array, Mask
from vble_rt.files.images import read_picture
from vble_rt.files.maps import read_numbers
from vble_rt.files.picture import Picture

_CLEAR_MINORITY = 1 / 3
_WHITES = (1, 255, 65535)


def read_mask(path: Path, marks_missing: bool = False) -> Mask:
    """True where the file marks a pixel: H×W, pages × H × W, or an array's own shape.

    A pixel that a soft edge touches is partly spoilt, so it counts as missing either way.
    """
    numbers = read_numbers(path)
    picture = read_picture(path) if numbers is None else None
    try:
        if picture:
            marked = _marked_in(picture, marks_missing)
            return marked if len(marked) > 1 else marked[0]
        return _marked(np.asarray(numbers), marks_missing)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _marked_in(picture: Picture, marks_missing: bool) -> Mask:
    pixels = np.asarray(picture.pages)
    if picture.white_is_zero:
        pixels = (pixels.max() or 1) - pixels
    levels: Array = pixels.max(-1)
    if picture.alpha is not None and np.ptp(alpha := np.asarray(picture.alpha)[..., 0]):
        return _marked(_with_alpha(pixels, alpha, marks_missing), marks_missing)
    if _is_colour_on_white(pixels, levels):
        if marks_missing:
            raise ValueError("the mask is colour on white; if white is good, give it as --known")
        levels = pixels.min(-1)
    # Compression rings around every edge, which cannot be told from a soft one.
    return _brighter_half(levels) if picture.is_lossy else _marked(levels, marks_missing)


def _with_alpha(pixels: Array, alpha: Array, marks_missing: bool) -> Array:
    """Levels that are high where the mask marks, for a file with transparent parts."""
    solid = pixels[alpha == alpha.max()]
    if solid.min() == solid.max() > 0:  # white paint
        return alpha
    is_black = solid.max(-1) <= solid.max() / 2
    is_black_or_white = (is_black | (solid.min(-1) > solid.max() / 2)).all()
    if 0 < is_black.mean() < 1 and is_black_or_white and _is_two_toned(solid):
        if not marks_missing:
            raise ValueError("the mask has both black and transparent parts; keep only one kind")
        return np.asarray(pixels.max(-1) * (alpha / alpha.max()))
    # The colours are a picture's or a brush's, and say nothing.
    opaque_share = np.mean(alpha > alpha.max() / 2)
    if not marks_missing or opaque_share < _CLEAR_MINORITY:
        return alpha
    if opaque_share > 1 - _CLEAR_MINORITY:
        return np.asarray(alpha.max() - alpha)
    raise ValueError(
        "it is unclear whether the mask's transparent or its opaque part is missing; use --known "
        "if the opaque part is good, or paint white on black"
    )


def _marked(levels: Array, marks_missing: bool) -> Mask:
    if not levels.size or not np.isfinite(levels).all():
        raise ValueError("a mask needs a finite number for every pixel")
    black, white = levels.min(), levels.max()
    if black == white:
        return np.asarray(levels > 0)
    is_grey = (levels > black) & (levels < white)
    if not is_grey.any():
        return np.asarray(levels == white)
    lines = np.atleast_2d(levels)
    is_flat = (lines == np.roll(lines, 1, -1)) & (lines == np.roll(lines, 1, -2))
    is_flat = is_flat.reshape(levels.shape)
    is_good = levels == (black if marks_missing else white)
    has_areas = is_flat[is_grey].mean() > 0.5 and is_flat[levels == black].mean() > 0.5
    is_labels = has_areas or (black == 0 and 1 < white < 128)
    # What is good has one level, unless the mask was scanned, compressed or is none at all.
    good_half = np.sum((levels > black / 2 + white / 2) != marks_missing)
    if not is_labels and is_good.sum() < _CLEAR_MINORITY * good_half:
        return _brighter_half(levels)
    if marks_missing or (is_labels and white not in _WHITES):
        return np.asarray(levels > black)
    if is_labels:
        raise ValueError(
            "it is unclear whether the mask's grey areas are good; make them white or black"
        )
    return np.asarray(is_good)


def _brighter_half(levels: Array) -> Mask:
    if not _is_two_toned(levels):
        raise ValueError(
            "the mask is mostly grey, so it is unclear what it marks; make it black and white"
        )
    return np.asarray(levels > levels.max() / 2)


def _is_two_toned(levels: Array) -> bool:
    """Whether nearly all levels are close to 0 or to the highest."""
    return bool(np.mean(abs(levels / (levels.max() or 1) - 0.5) > 0.25) > 0.9)


def _is_colour_on_white(pixels: Array, brightest: Array) -> bool:
    """Pure red is as bright as white in its own channel."""
    is_bright = brightest > brightest.max() / 2
    is_white = pixels.min(-1) > brightest.max() / 2
    return bool(is_white.mean() > 0.5 and (is_bright & ~is_white).sum() > (~is_bright).sum())
