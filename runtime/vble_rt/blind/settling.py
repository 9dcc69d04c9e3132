"""Settling which kernel a capture is restored with."""

from dataclasses import replace

from vble_rt.blind.doubt import Doubt
from vble_rt.observation.capture import Capture


def settled(capture: Capture, estimate: bool) -> tuple[Capture, Doubt]:
    """With its kernel estimated, or checked against the image, and the doubt that is left."""
    kernel = capture.kernels[0]
    # Parts of SciPy are slow to import, so each waits until it is needed.
    if estimate:
        from vble_rt.blind.estimation import estimated

        findings = estimated(capture.planes, capture.known, capture.scale)
    elif kernel is not None and len(capture.kernels) == 1 and capture.scale == 1:
        from vble_rt.blind.checking import checked

        findings = checked(kernel, capture.planes, capture.known)
    else:
        return capture, Doubt()
    if findings.kernel is not kernel:
        capture = capture.with_kernel(findings.kernel)
    return replace(capture, notes=capture.notes + findings.notes), findings.doubt
