"""From an image to its kernel, or to the verdict that none should be undone."""

from collections.abc import Callable, Sequence

import numpy as np

from vble_rt.base.arrays import Array, Floats, Mask
from vble_rt.blind.agreement import disagreement
from vble_rt.blind.checking import spectrum_of
from vble_rt.blind.doubt import UNDONE_SLACK, Doubt
from vble_rt.blind.evidence import surprise
from vble_rt.blind.findings import Findings
from vble_rt.blind.periodic import frequencies, transfer
from vble_rt.blind.pyramid import Pyramid
from vble_rt.blind.search import Search
from vble_rt.blind.support import centred, diluted, spread
from vble_rt.forward.response import Srgb

SMALLEST_IMAGE = 48  # pixels a side
_FEWEST_KNOWN = 0.5  # of the pixels
_NO_BLUR = np.ones((1, 1), np.float32)
_FINALISTS, _CHECKED_WINDOWS = 2, 4
_CONVINCING = 0.01  # nats a pixel over no blur
# A blur all but erases some frequencies below `_DETAIL`. A kernel that keeps this much of nearly
# all of them has found the scene's own softness or, if it is a thin line, the scene's grain.
_DETAIL, _SOFTNESS, _GRAIN, _THIN = 0.35, 0.24, 0.12, 0.8
_MISFIT = 0.36  # contrasts: the least noise that an estimated kernel leaves
_SLACK = 0.2  # pixels
_AGREEING, _MILD_SHARE = 0.25, 0.4


def estimated(
    planes: Array,
    known: Mask,
    scale: int,
    curves: Sequence[Srgb | None],
    favours_last: Callable[[Floats], float],
) -> Findings:
    """One kernel for all the CHW planes, on a grid `scale` times finer than theirs.

    `curves` holds the one or two ways in which the planes may encode the blurred light. With two,
    `favours_last` says of a kernel how much better it fits under the second.
    """
    if min(planes.shape[1:]) < SMALLEST_IMAGE:
        return _unblurred(f"a blur cannot be estimated below {SMALLEST_IMAGE} pixels a side")
    if known.all(0).mean() < _FEWEST_KNOWN:
        return _unblurred("too much of the image is missing to estimate a blur")
    pyramids = [Pyramid(planes, known, curve) for curve in curves]
    if any(pyramid.is_flat for pyramid in pyramids):
        return _unblurred("the image shows nothing to estimate a blur from")

    # The wrong encoding spoils a kernel's detail but seldom its outline, so the starts are shared.
    searches, count = [Search(pyramid) for pyramid in pyramids], len(curves)
    starts = [k for n, search in enumerate(searches) for k in search.starts(np.s_[n::count])]
    finalists = [search.finalist(starts, _FINALISTS // count) for search in searches]
    chosen = int(count > 1 and sum(favours_last(centred(k)) for k in finalists) > 0)
    kernel = searches[chosen].polished(finalists[chosen])
    if _is_the_scenes_own(kernel) or not _is_convincing(kernel, pyramids[chosen]):
        return _unblurred("no blur was found that one kernel explains")

    width = float(spread(kernel)[1])
    noise = _MISFIT * _contrast(planes, known)
    if seen := spectrum_of(planes, known, width, curves[chosen]):
        spectrum, unit = seen
        noise = max(noise, unit * spectrum.fit(kernel, spectrum.fit(kernel)).unexplained)
    apart = disagreement(pyramids[chosen].windows(0, _CHECKED_WINDOWS), kernel)
    kernel = centred(kernel, scale) if scale > 1 else kernel
    if apart < _AGREEING:
        return Findings(kernel, Doubt(noise, _SLACK * scale))
    note = "no one kernel fits the whole frame, so only part of the blur was undone"
    doubt = Doubt(noise, max(UNDONE_SLACK * width, _SLACK) * scale)
    return Findings(diluted(kernel, _MILD_SHARE), doubt, (note,))


def _is_the_scenes_own(kernel: Floats) -> bool:
    size = (256, 256)
    kept = np.abs(transfer(kernel, size))[np.hypot(*frequencies(size)) < _DETAIL]
    return bool(np.percentile(kept, 3) > (_GRAIN if spread(kernel)[0] < _THIN else _SOFTNESS))


def _is_convincing(kernel: Floats, pyramid: Pyramid) -> bool:
    windows = pyramid.windows(0, _CHECKED_WINDOWS)
    sharp, blurred = (surprise(windows, one, kernel.shape) for one in (_NO_BLUR, kernel))
    return sharp.mean - blurred.mean > _CONVINCING


def _contrast(planes: Array, known: Mask) -> float:
    """As `pyramid.contrast`, in the user's units, from some of the rows and columns."""
    steps = []
    for lines, is_known in (planes, known), (planes.swapaxes(1, 2), known.swapaxes(1, 2)):
        some = np.s_[:, :: max(lines.shape[1] // 128, 1)]
        values = np.where(is_known[some], lines[some], np.nan).mean(0, np.float64)
        differences = np.abs(np.diff(values))
        if len(differences := differences[np.isfinite(differences)]):
            # Without the few that a hot pixel or a no-data mark would give.
            steps.append(
                np.sqrt(np.mean(differences.clip(max=np.percentile(differences, 99.9)) ** 2))
            )
    return float(np.mean(steps)) if steps else 0.0


def _unblurred(reason: str) -> Findings:
    return Findings(_NO_BLUR, notes=(f"{reason}, so none was undone",))
