"""The likeliest values, under a stationary Gaussian, for what a periodic grid has not observed."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats, Mask, Size
from vble_rt.base.workers import stop_if_unwanted
from vble_rt.start.conjugate_gradients import Patience, solve
from vble_rt.start.edge_preconditioner import Strips

# The covariance itself suits large holes and none at all suits scattered ones.
_PRECONDITIONER_POWER = 0.4


class Field:
    """One plane's Gaussian, by its inverse power spectrum."""

    def __init__(self, whitening: Floats, strips: Strips | None) -> None:
        """Without `strips`, what lies past the frame is treated as one more hole."""
        self.whitening, self.strips = whitening, strips

    def whiten(self, plane: Floats) -> Floats:
        return filtered(plane, self.whitening)

    def precondition(self, plane: Floats) -> Floats:
        """Roughly undo `whiten` in the holes, and exactly in each strip on its own."""
        if not (strips := self.strips):
            return filtered(plane, self._gains_in_holes)
        frame = np.s_[: strips.frame[0], : strips.frame[1]]
        found = strips.plane(strips.precondition(strips.values(plane)))
        framed = np.zeros_like(plane)
        framed[frame] = plane[frame]
        found[frame] = filtered(framed, self._gains_in_holes)[frame]
        return found

    @cached_property
    def _gains_in_holes(self) -> Floats:
        gains: Floats = self.whitening**-_PRECONDITIONER_POWER
        gains /= np.mean(gains * self.whitening)
        return gains


def completed_past_edges(plane: Floats, field: Field, strips: Strips, patience: Patience) -> Floats:
    """`plane`, with its strips moved to their likeliest."""

    def whitened(values: Floats) -> Floats:
        return strips.values(field.whiten(strips.plane(values)))

    descent = -strips.values(field.whiten(plane))
    return plane + strips.plane(solve(whitened, descent, strips.precondition, patience))


def completed_in_holes(
    planes: Floats, missing: Mask, colours: Floats, fields: Sequence[Field], patience: Patience
) -> Floats:
    """`planes`, with the `missing` values moved to their likeliest.

    `missing` is in the image's own channels, which `colours` mixes into those of `planes`.
    """
    places = np.flatnonzero(missing.any(0))
    free = missing.reshape(len(missing), -1).take(places, 1)
    flat = np.zeros_like(planes, shape=planes[0].size)

    def spread(values: Floats) -> Floats:
        flat[places] = values
        return flat.reshape(planes.shape[1:])

    def through(method: Callable[[Field, Floats], Floats]) -> Callable[[Floats], Floats]:
        def linear(values: Floats) -> Floats:
            pairs = zip(fields, mix(colours, values), strict=True)
            return mix(colours.T, [method(f, spread(one)).take(places) for f, one in pairs]) * free

        return linear

    whitened = [field.whiten(one).take(places) for field, one in zip(fields, planes, strict=True)]
    descent = -mix(colours.T, whitened) * free
    patience = patience._replace(tolerance=patience.tolerance * float(free.mean()))
    moves = solve(through(Field.whiten), descent, through(Field.precondition), patience)
    for plane, move in zip(planes, mix(colours, moves), strict=True):
        plane += spread(move)
    return planes


def filtered(plane: Floats, gains: Array) -> Floats:
    stop_if_unwanted()
    spectrum = fft.rfft2(plane)
    spectrum *= gains
    return plane_of(spectrum, plane.shape[1])


def plane_of(spectrum: Array, columns: int, size: Size | None = None) -> Floats:
    """As `irfft2` cropped to `size`, which would first copy the spectrum."""
    rows, kept = size or (None, None)
    plane: Floats = fft.irfft(fft.ifft(spectrum, axis=0, overwrite_x=True)[:rows], columns)
    return plane[:, :kept]


def mix(matrix: Floats, planes: Floats | Sequence[Floats]) -> Floats:
    """`matrix @ planes`, without BLAS, whose threads would spin against the backend's."""
    mixed = np.zeros_like(planes[0], np.float32, shape=(len(matrix), *planes[0].shape))
    for index, weights in enumerate(matrix):
        first, *others = (weight * plane for weight, plane in zip(weights, planes, strict=True))
        for other in others:
            first += other
        mixed[index] = first
    return mixed
