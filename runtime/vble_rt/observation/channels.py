"""Which channels are restored together."""

from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Array, Mask, thinned

_MOST_CONTRAST_RATIO = 12  # between the channels of a colour picture


class Group(NamedTuple):
    source: slice
    target: slice
    """The channels that the source's result fills."""


def group_channels(
    planes: Array, known: Mask, colour: bool | str, prior_is_rgb: bool, share_a_blur: bool
) -> list[Group]:
    if colour not in ("auto", True, False):
        raise ValueError(f'colour must be "auto", True or False, not {colour!r}')
    if colour is True and len(planes) != 3:
        raise ValueError(f"colour=True needs 3 channels, but the image has {len(planes)}")
    if not known.any((1, 2)).all():
        raise ValueError("no pixel is known in at least one channel: all are masked or NaN")
    bands = [Group(slice(band, band + 1), slice(band, band + 1)) for band in range(len(planes))]
    if not colour or len(planes) != 3 or not share_a_blur:
        return bands

    def same(first: int, second: int) -> bool:
        equal = (planes[first] == planes[second]).all(where=known[first])
        return bool(equal and np.array_equal(known[first], known[second]))

    # Copies (grey saved as RGB, a magenta stain) are one observation with one noise.
    if same(0, 1) and same(0, 2):
        return [Group(slice(1), slice(3))]
    for first, second, other in (0, 1, 2), (0, 2, 1), (1, 2, 0):
        if same(first, second):
            copies = slice(first, second + 1, second - first)
            return [Group(bands[first].source, copies), bands[other]]
    if prior_is_rgb and (colour is True or _share_a_scale(planes, known)):
        return [Group(slice(3), slice(3))]
    return bands


def _share_a_scale(planes: Array, known: Mask) -> bool:
    """False for an empty channel or bands in different units, which no one noise level fits."""
    contrasts = []
    for plane, is_known in zip(planes, known, strict=True):
        contrasts.append(np.ptp(np.percentile(thinned(plane[is_known]), [0.1, 99.9])))
    return bool(max(contrasts) <= _MOST_CONTRAST_RATIO * min(contrasts))
