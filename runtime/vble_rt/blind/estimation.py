"""From an image to its kernel, or to the verdict that none should be undone."""

import numpy as np

from vble_rt.base.arrays import Array, Mask
from vble_rt.blind.doubt import Doubt
from vble_rt.blind.evidence import surprise
from vble_rt.blind.findings import Findings
from vble_rt.blind.pyramid import Pyramid
from vble_rt.blind.search import Search
from vble_rt.blind.spectrum import Periodogram, segment_side
from vble_rt.blind.support import centred, spread

SMALLEST_IMAGE = 48  # pixels a side
_NO_BLUR = np.ones((1, 1), np.float32)
_CHECKED_WINDOWS = 6
_CONVINCING = 0.02  # nats a pixel over no blur; sharp photographs stay below half of this
_MISFIT, _SLACK = 0.3, 0.2


def estimated(planes: Array, known: Mask, scale: int) -> Findings:
    """One kernel for all the CHW planes, on a grid `scale` times finer than theirs."""
    if min(planes.shape[1:]) < SMALLEST_IMAGE:
        return _unblurred(f"a blur cannot be estimated below {SMALLEST_IMAGE} pixels a side")
    pyramid = Pyramid(planes, known)
    if not pyramid.span:
        return _unblurred("the image shows nothing to estimate a blur from")
    kernel = Search(pyramid).kernel()

    windows = pyramid.windows(0, _CHECKED_WINDOWS)
    saved = surprise(windows, _NO_BLUR, kernel.shape) - surprise(windows, kernel, kernel.shape)
    if saved.sum() <= _CONVINCING * windows.known.sum():
        return _unblurred("no blur was found that one kernel explains")
    noise = _MISFIT * windows.contrast * pyramid.span
    if spectrum := Periodogram.of(planes, known, segment_side(spread(kernel)[1])):
        noise = max(noise, spectrum.fit(kernel, spectrum.fit(kernel)).unexplained)
    return Findings(centred(kernel, scale) if scale > 1 else kernel, Doubt(noise, _SLACK * scale))


def _unblurred(reason: str) -> Findings:
    return Findings(_NO_BLUR, notes=(f"{reason}, so none was undone",))
