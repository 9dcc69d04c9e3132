"""The likeliest values, under a stationary Gaussian, for what a periodic grid has not observed."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats, Mask, Size
from vble_rt.base.workers import stop_if_unwanted
from vble_rt.start.edge_preconditioner import StripInverse

# The covariance itself suits large holes and none at all suits scattered ones.
_PRECONDITIONER_POWER = 0.4


class Field:
    """One plane's Gaussian. Past `frame`, the grid has two strips that are wholly missing."""

    def __init__(self, power: Floats, grid: Size, frame: Size, has_holes: bool) -> None:
        self._whitening, self._grid, self._frame = 1 / power, grid, frame
        self._has_holes = has_holes

    def whiten(self, plane: Floats) -> Floats:
        return filtered(plane, self._whitening)

    def precondition(self, plane: Floats) -> Floats:
        """Roughly undo `whiten` in the holes, and exactly in each strip on its own."""
        rows, columns = self._frame
        found = np.zeros(self._grid, np.float32)
        if self._has_holes:
            found[:rows, :columns] = plane[:rows, :columns]
            found = filtered(found, self._gains_in_holes)
            found[rows:] = found[:, columns:] = 0
        if self._frame != self._grid:
            below, beside = self._strips
            found[rows:] += below(plane[rows:])
            found[:, columns:] += beside(plane[:, columns:].T).T
        return found

    @cached_property
    def _gains_in_holes(self) -> Floats:
        gains = self._whitening**-_PRECONDITIONER_POWER
        return np.asarray(gains / np.mean(gains * self._whitening))

    @cached_property
    def _strips(self) -> tuple[StripInverse, StripInverse]:
        (height, width), half = self._grid, self._whitening
        # The same spectrum, halved along the other axis.
        kept = np.arange(height // 2 + 1)
        turned = np.hstack([half[kept], half[-kept, (width - 1) // 2 : 0 : -1]]).T
        rows, columns = np.subtract(self._grid, self._frame)
        return StripInverse(half, rows), StripInverse(turned, columns)


class Patience(NamedTuple):
    iterations: int
    tolerance: float
    """About twice the nats left to gain, for each missing value."""


def complete(
    planes: Floats, missing: Mask, colours: Floats, fields: Sequence[Field], patience: Patience
) -> None:
    """Move the missing values of `planes`, by conjugate gradients.

    `missing` is in the image's own channels, which `colours` mixes into those of `planes`.
    """
    places = np.flatnonzero(missing.any(0))
    free = missing.reshape(len(missing), -1).take(places, 1)
    sparse = np.zeros(planes.shape[1:], np.float32)

    def through(method: Callable[[Field, Floats], Floats], values: Floats) -> Floats:
        found = []
        for field, opponent in zip(fields, mix(colours, values), strict=True):
            sparse.ravel()[places] = opponent
            found.append(method(field, sparse).take(places))
        return mix(colours.T, found) * free

    whitened = [field.whiten(one).take(places) for field, one in zip(fields, planes, strict=True)]
    descent = -mix(colours.T, whitened) * free
    moved, direction, previous = np.zeros_like(descent), np.zeros_like(descent), 1.0
    enough = patience.tolerance * np.count_nonzero(free)
    for _ in range(patience.iterations):
        improved = through(Field.precondition, descent)
        remaining = float((descent * improved).sum())
        if remaining <= enough:
            break
        direction = improved + direction * (remaining / previous)
        change = through(Field.whiten, direction)
        length = remaining / float((direction * change).sum())
        moved += length * direction
        descent -= length * change
        previous = remaining
    for plane, move in zip(planes, mix(colours, moved), strict=True):
        plane.put(places, plane.take(places) + move)


def filtered(plane: Floats, gains: Array) -> Floats:
    stop_if_unwanted()
    spectrum = fft.rfft2(plane)
    spectrum *= gains
    # As irfft2, which would first copy the spectrum.
    return np.asarray(fft.irfft(fft.ifft(spectrum, axis=0, overwrite_x=True), plane.shape[1]))


def mix(matrix: Floats, planes: Floats | Sequence[Floats]) -> Floats:
    mixed = np.zeros((len(matrix), *planes[0].shape), np.float32)
    for target, weights in zip(mixed, matrix, strict=True):
        for weight, plane in zip(weights, planes, strict=True):
            target += weight * plane
    return mixed
