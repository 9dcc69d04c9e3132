"""From a PSF as people measure or store it to a kernel, in any number of dimensions."""

import numpy as np
from scipy import ndimage

from vble_rt.base.arrays import Floats, Mask

_SMALLEST_FRAME = 9  # pixels; a smaller array has no background to measure
_LARGE_CANVAS = 64  # pixels; up to here an exact kernel keeps its empty margin
_EMPTY, _FAINT = 1e-5, 1e-2  # shares of the light that cropping may cost
_LIT = 0.02  # of the peak


def cleaned_psf(psf: Floats, longest: int) -> tuple[Floats, list[str]]:
    """The PSF without offset, background noise and empty canvas, and a note for each change.

    The origin is at `size // 2` on each axis, and the last two axes are the image's. The values
    must be finite, and are not normalised. An exact kernel comes back as it is. Faint tails are
    cut if that brings the sides down to `longest`.
    """
    notes = []
    if is_wrapped := _is_centred_on_corner(psf):
        psf = np.fft.fftshift(psf)
        notes.append("the PSF was centred on its corner, and was moved to the middle")
    offset, noise = _background(psf)
    if noise:
        psf, offset = _without_background(psf, offset, noise)
        notes.append(
            f"the PSF's background ({offset:.4g}, with noise of {noise:.2g}) was taken out"
        )
    elif offset:
        psf = psf - offset
        notes.append(f"the PSF's offset of {offset:.4g} was taken out")
    if psf.sum() <= 0 or not (is_wrapped or offset or noise or max(psf.shape) > _LARGE_CANVAS):
        return psf, notes

    shift = _distance_from_origin(psf)
    cropped = _cropped(psf, shift, _EMPTY)
    if max(cropped.shape) > longest:
        cropped = _cropped(psf, shift, _FAINT)
    if not notes and max(psf.shape) <= longest and 2 * cropped.size > psf.size:
        return psf, notes
    if any(shift):
        notes.append(f"the PSF lay {shift} pixels from the middle of its canvas, and was centred")
    if cropped.shape != psf.shape:
        before, after = ("×".join(map(str, array.shape)) for array in (psf, cropped))
        notes.append(f"the PSF was cropped from {before} to {after}")
    return cropped, notes


def _is_centred_on_corner(psf: Floats) -> bool:
    """Whether the light is split between opposite edges, as `ifftshift` leaves it."""
    light = psf - np.percentile(psf, 25)
    light = np.where(light > _LIT * light.max(), light, 0)
    profiles = [profile for profile in _profiles(light) if len(profile) > 2]
    if not any(profile[0] and profile[-1] for profile in profiles):
        return False
    corners = light[tuple(slice(None, None, max(side - 1, 1)) for side in light.shape)]
    # A path or a double image may also run from one corner to another.
    crosses_middle = any(profile[len(profile) // 2] for profile in profiles)
    if np.count_nonzero(corners) < 4 and (crosses_middle or np.allclose(light, np.flip(light))):
        return False
    from_corner = from_middle = 0.0
    for profile in profiles:
        places = np.fft.fftfreq(len(profile))
        from_corner += float(profile @ places**2)
        from_middle += float(profile @ np.fft.fftshift(places) ** 2)
    return from_corner < from_middle / 3


def _background(psf: Floats) -> tuple[float, float]:
    """The camera's offset and noise, from the frame's rim. Both are 0 for an exact kernel."""
    if min(psf.shape[-2:]) < _SMALLEST_FRAME:
        return 0.0, 0.0
    rim = np.ones(psf.shape, bool)
    rim[(..., *(slice(side // 8, -(side // 8)) for side in psf.shape[-2:]))] = False
    low, level, high = np.percentile(psf[rim], [16, 50, 84])
    spread = high - level
    if psf.max() - level <= 10 * spread:
        return 0.0, 0.0
    if high - low <= 1e-6 * abs(level):
        # A flat floor under a kernel that sums to 1 is part of its design, such as veiling glare.
        is_offset = np.isclose(psf, level).mean() > 0.25 and not np.isclose(psf.sum(), 1)
        return float(level) * bool(is_offset), 0.0

    # A kernel's tails are smooth or, if they ripple, symmetric or never far from zero. Noise is
    # rough and everywhere, and lies on an offset, reaches zero or comes in whole counts.
    bends = np.abs(ndimage.correlate1d(psf, [1, -2, 1], mode="mirror"))[rim]
    is_rough = np.percentile(bends, 68) / np.sqrt(6) > 0.4 * spread
    is_from_camera = level > 3 * spread or low <= 0 or not (psf % 1).any()
    ends = [(slice(side // 4), slice(-(side // 4), None)) for side in psf.shape[-2:]]
    corners = [psf[..., rows, columns] for rows in ends[0] for columns in ends[1]]
    is_everywhere = all(np.count_nonzero(corner) > corner.size / 5 for corner in corners)
    if not (is_rough and is_from_camera and is_everywhere) or _is_symmetric(psf, 0.1 * spread):
        return 0.0, 0.0
    return float(level), float(spread)


def _is_symmetric(psf: Floats, tolerance: float) -> bool:
    """Under a half turn of each plane, about the middle of the array or about its origin."""
    about_origin = psf[(..., *(slice(1 - side % 2, None) for side in psf.shape[-2:]))]
    return any(
        np.abs(planes - planes[..., ::-1, ::-1]).max() <= tolerance
        for planes in (psf, about_origin)
    )


def _without_background(psf: Floats, offset: float, noise: float) -> tuple[Floats, float]:
    """The light that stands out of the noise, and a better estimate of the offset."""
    smoothed = ndimage.uniform_filter(psf, 3)
    # Clipping at zero lifts the mean of the noise above its median.
    floor = max(offset, float(np.median(smoothed)))
    lit = _standing_out(smoothed - floor, noise / 3 ** (psf.ndim / 2))
    if not lit.all():
        offset = float(psf[~lit].mean())
    light = np.where(smoothed - offset > noise, psf, smoothed) - offset
    return np.maximum(light, 0) * lit, offset


def _standing_out(light: Floats, noise: float) -> Mask:
    """Faint light counts where it joins bright light, so that hot pixels and noise do not."""
    bright = light > max(6 * noise, 0.1 * light.max())
    lit = ndimage.binary_propagation(bright, mask=light > 2 * noise)
    return np.asarray(ndimage.binary_dilation(lit))


def _profiles(light: Floats) -> list[Floats]:
    """The sums along each axis."""
    axes = range(light.ndim)
    return [light.sum(tuple(other for other in axes if other != axis)) for axis in axes]


def _distance_from_origin(psf: Floats) -> tuple[int, ...]:
    """Of the light's centre, if it is farther than the light is wide; otherwise zeros."""
    centres, variance = [], 0.0
    for profile in _profiles(np.where(psf > _LIT * psf.max(), psf, 0)):
        places = np.arange(len(profile)) - len(profile) // 2
        centres.append(np.average(places, weights=profile))
        variance += np.average((places - centres[-1]) ** 2, weights=profile)
    is_far = np.sum(np.square(centres)) > max(variance, 1)
    return tuple(round(centre) * bool(is_far) for centre in centres)


def _cropped(psf: Floats, shift: tuple[int, ...], loss: float) -> Floats:
    """The smallest window about the origin plus `shift` that loses at most `loss` of the light."""
    for axis, (profile, moved) in enumerate(zip(_profiles(np.abs(psf)), shift, strict=True)):
        side, centre = len(profile), len(profile) // 2 + moved
        within = np.cumsum(np.bincount(np.abs(np.arange(side) - centre), profile))
        radius = int(np.searchsorted(within, within[-1] * (1 - loss / psf.ndim)))
        if moved or 2 * radius + 1 < side:
            places = np.arange(centre - radius, centre + radius + 1)
            psf = psf.take(places, axis, mode="clip")
            np.moveaxis(psf, axis, 0)[(places < 0) | (places >= side)] = 0
    return psf
