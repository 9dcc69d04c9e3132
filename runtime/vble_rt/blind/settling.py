"""Settling the kernel and the response that a capture is restored with."""

from dataclasses import replace

from vble_rt.base.arrays import Floats
from vble_rt.blind.doubt import Doubt
from vble_rt.blind.findings import Findings
from vble_rt.observation.capture import Capture
from vble_rt.observation.response_choice import possible_curves, srgb_lead, with_response

# Parts of SciPy are slow to import, so `estimation` and `checking` wait until they are needed.


def with_estimated_kernel(capture: Capture, response: str) -> tuple[Capture, Doubt]:
    from vble_rt.blind.estimation import estimated

    curves = possible_curves(capture, response)

    def favours_last(kernel: Floats) -> float:
        return srgb_lead(capture.with_kernel(kernel), curves[-1]) if curves[-1] else 0.0

    findings = estimated(capture.planes, capture.known, capture.scale, curves, favours_last)
    return _noted(with_response(capture.with_kernel(findings.kernel), response), findings)


def with_checked_kernel(capture: Capture, response: str) -> tuple[Capture, Doubt]:
    """Only one kernel for all bands is checked, and only where no reduction aliases it."""
    given, kernel = with_response(capture, response), capture.kernels[0]
    if kernel is None or len(capture.kernels) > 1 or capture.scale > 1:
        return given, Doubt()
    from vble_rt.blind.checking import checked

    is_real = isinstance(capture.noise, str) and capture.boundary == "unknown"
    findings = checked(kernel, capture.planes, capture.known, given.curve, is_real)
    if findings.kernel is kernel:
        return _noted(given, findings)
    return _noted(with_response(capture.with_kernel(findings.kernel), response), findings)


def _noted(capture: Capture, findings: Findings) -> tuple[Capture, Doubt]:
    return replace(capture, notes=capture.notes + findings.notes), findings.doubt
