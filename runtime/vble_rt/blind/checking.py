"""Checking a given kernel against the image's spectrum."""

import numpy as np

from vble_rt.base.arrays import Array, Floats, Mask
from vble_rt.blind.doubt import UNDONE_SLACK, Doubt
from vble_rt.blind.findings import Findings
from vble_rt.blind.pyramid import contrast, usual_range
from vble_rt.blind.spectrum import Fit, Periodogram, segment_side, segments_of
from vble_rt.blind.support import diluted, spread, stretched
from vble_rt.forward.response import Srgb
from vble_rt.observation.levels import FAR

_FEWEST_CLIPPED = 4  # values at the maximum
_PROBES = (0.87, 1.2)
_ZOOMS = np.geomspace(1 / 1.5, 1.5, 21)
_RELUCTANCE = 4e-3  # nats a frequency, for a zoom of e
_FAINTEST = 0.6  # pixels of standard deviation; a smaller blur can do no harm
_SLACK = 0.1  # of the kernel's standard deviation
# In the image's contrast between neighbours. A sound measured kernel can leave 1 unexplained.
_GROSS, _GROSS_IF_MEASURED = 1.0, 2.0
_GROSS_SHARE = 0.25
_MEASURED_MISFIT = 0.27  # contrasts
_DITHER = 0.02  # of the RMS step between neighbours
_LEAST_BUSY_SHARE = 0.025  # of the pixels; a photograph has 0.05 to 0.25


def checked(
    kernel: Floats, planes: Array, known: Mask, curve: Srgb | None, is_real: bool
) -> Findings:
    """The kernel as it is, unless the CHW image clearly contradicts it.

    `is_real` says that nothing marks the image as simulated.
    """
    width = float(spread(kernel)[1])
    if not _FAINTEST < width < min(*planes.shape[1:], segment_side(width)) / 8:
        return Findings(kernel)
    if not (seen := spectrum_of(planes, known, width, curve)):
        return Findings(kernel)
    spectrum, unit = seen
    exact = spectrum.fit(kernel)
    fit = min(exact, spectrum.fit(kernel, exact), key=lambda fit: fit.surprise)
    if _is_symmetric(kernel) and (resized := _resized(kernel, spectrum, fit)):
        zoom, fit = resized
        note = (
            f"the image contradicts the kernel, which was scaled by {zoom:.2f} to fit it; "
            'blur "auto" estimates one'
        )
        doubt = Doubt(fit.unexplained * unit, _SLACK * width)
        return Findings(stretched(kernel, zoom), doubt, (note,))
    # A lopsided kernel was measured or estimated, and has errors that the spectrum need not show.
    least = _MEASURED_MISFIT * unit * (is_real and not _is_symmetric(kernel))
    if exact.surprise - fit.surprise < spectrum.doubt(fit):
        return Findings(kernel, Doubt(least))
    misfit = fit.unexplained * unit
    if fit.unexplained < (_GROSS if _is_symmetric(kernel) else _GROSS_IF_MEASURED):
        return Findings(kernel, Doubt(max(misfit, least), misfit=misfit))
    note = 'the image contradicts the kernel, so the result is mild; blur "auto" may do better'
    doubt = Doubt(slack=UNDONE_SLACK * width, misfit=misfit)
    return Findings(diluted(kernel, _GROSS_SHARE), doubt, (note,))


def spectrum_of(
    planes: Array, known: Mask, width: float, curve: Srgb | None
) -> tuple[Periodogram, float] | None:
    """Of what a kernel this wide blurred, if any of it is sound; and the stored contrast there."""
    segments = segments_of(planes, known, segment_side(width))
    if not len(segments):
        return None
    # Clipping, hot pixels and no-data marks fill in the kernel's zeros, as a wrong kernel would.
    values = segments.reshape(len(segments), -1)
    low, high = usual_range(values.ravel()[::7])
    is_sound = np.abs(values - (low + high) / 2).max(1) <= FAR * (high - low)
    is_sound &= (values == values[is_sound].max(initial=-np.inf)).sum(1) < _FEWEST_CLIPPED
    if not len(segments := segments[is_sound]):
        return None
    energies = np.diff(segments[:, :, ::4].mean(1, np.float64)) ** 2
    if energies.mean() ** 2 <= _LEAST_BUSY_SHARE * np.mean(energies**2):
        return None  # the spectrum would be one bright object's, with that object's own zeros
    # With no noise at all, what leaks from the window would pass for detail that the kernel passes.
    dither = np.random.default_rng(0).standard_normal(segments.shape, np.float32)
    segments = segments + dither * np.float32(_DITHER * np.sqrt(energies.mean()))
    return Periodogram(curve.to_light(segments) if curve else segments), contrast(segments.mean(1))


def _is_symmetric(kernel: Floats) -> bool:
    """Such a kernel is a lens's or a model's, whose shape is better known than its size."""
    odd = kernel[1 - kernel.shape[0] % 2 :, 1 - kernel.shape[1] % 2 :]
    return any(np.abs(taps - np.flip(taps)).sum() < 0.2 for taps in (kernel, odd))


def _resized(kernel: Floats, spectrum: Periodogram, given: Fit) -> tuple[float, Fit] | None:
    def gain(fit: Fit) -> float:
        return (given.surprise - fit.surprise) / spectrum.doubt(fit)

    probes = (gain(spectrum.fit(stretched(kernel, zoom), given)) for zoom in _PROBES)
    if all(probe < 0.5 for probe in probes):
        return None
    fits = []
    for zoom in _ZOOMS.tolist():
        other = stretched(kernel, zoom)
        fits.append((zoom, spectrum.fit(other, spectrum.fit(other))))
    # A soft scene looks like a wider Gaussian, so many narrower kernels may fit equally well.
    zoom, fit = min(fits, key=lambda pair: pair[1].surprise + _RELUCTANCE * abs(np.log(pair[0])))
    return (zoom, fit) if gain(fit) > 1 and not np.isclose(zoom, 1) else None
