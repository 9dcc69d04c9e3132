"""The data step for volumes: Richardson-Lucy, with momentum and any noise.

On the square root of the light, Richardson-Lucy is gradient descent. So Nesterov's momentum
applies, the light cannot turn negative, and shot noise has about one size for the prior to remove.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import ndimage

from vble_rt.base.arrays import Array, Floats, Mask
from vble_rt.base.workers import stop_if_unwanted
from vble_rt.reconstruction.volume_blur import VolumeBlur

Variance = Callable[[Floats], Floats]
"""Of each voxel's noise, given the light that reaches it."""

_HELD_OUT = 1 / 16
_PATIENCE = 6  # iterations
_NEARBY = 9  # voxels
_LEAST_SEEN = 0.3
_LEAST_FACTOR = 0.01
_FAINTEST_ROOT = 1e-3
# Iterations between two calls of the prior and after the last, as shares of those in `start`.
_BETWEEN, _AFTER = 1 / 3, 1 / 13
# The level that the prior is told, in units of the noise, and its growth with each of those.
_LEAST_LEVEL, _LEVEL = 0.6, 0.24
_LIFT = 1.5  # levels


class RichardsonLucy:
    """A `DataStep` for a ZHW stack whose black is 0."""

    def __init__(self, blur: VolumeBlur, observed: Floats, known: Mask, variance: Variance) -> None:
        self._blur, self._observed, self._variance = blur, observed, variance
        self._known = self._used = known
        self._supported = self._due = 0
        self._from_flat()

    @property
    def light(self) -> Floats:
        return self._root[self._blur.frame] ** 2

    def start(self, most: int, rng: np.random.Generator) -> None:
        """Iterate for as long as that better predicts some voxels that are held out."""
        held = self._known & (rng.random(self._known.shape, np.float32) < _HELD_OUT)
        if not 0 < np.count_nonzero(held) < np.count_nonzero(self._known):
            held[:] = False  # too few voxels to spare any
        self._used, places = self._known & ~held, np.nonzero(held)
        least_error = math.inf
        while self.iterations < min(most, 1.3 * self._supported + _PATIENCE):
            error = float(np.square(self._iterate()[places]).sum(dtype=np.float64))
            if error < least_error:
                least_error, self._supported = error, self.iterations
        self._used = self._known
        if self.iterations < most / 2:
            # In so short a run, the iterations past the best one did much harm.
            self._from_flat()
            self._run(self._supported)
        else:
            self._iterate(reweigh=True)
        self._best_misfit = self.misfit

    def propose(self) -> tuple[Floats, float]:
        self._run(self._due)
        self._due = max(round(_BETWEEN * self._supported), 1)
        root = self._root[self._blur.frame]
        # The iterations have amplified the noise, in proportion to their number.
        level = (
            self._root_noise * (_LEAST_LEVEL + _LEVEL * self._supported) * max(self._best_misfit, 1)
        )
        # The prior darkens what lies within the noise of black, so black is lifted clear of that.
        self._lift = _LIFT * level
        self._white = max(float(root.max()), 4 * level) + self._lift
        return (root[None] + self._lift) / self._white, level / self._white

    def accept(self, denoised: Floats) -> None:
        frame = self._blur.frame
        root = np.maximum(denoised[0] * self._white - self._lift, _FAINTEST_ROOT)
        change = root - self._root[frame]
        self._root[frame] += change
        self._previous[frame] += change  # which keeps the momentum

    def light_variance(self, denoised: Floats, std: Floats) -> Floats:
        """From the prior's answer to the last proposal, which was for the light's root."""
        root, variance = denoised[0] * self._white - self._lift, (std[0] * self._white) ** 2
        return np.asarray(variance * (4 * root**2 + 2 * variance))

    def finish(self) -> Floats:
        """Win back the contrast and light that denoising cost. Returns the blurred estimate."""
        self._run(round(_AFTER * self._supported))
        # Smoothing a root loses light, so each neighbourhood gets back what the data shows.
        observed, predicted = (
            ndimage.uniform_filter(values * self._known, _NEARBY).clip(0) + self._dark_noise
            for values in (self._observed, self._predicted)
        )
        self._root[self._blur.frame] *= np.sqrt(observed / predicted)
        predicted = self._predicted
        self._measure(self._observed - predicted, self._known / self._variance(predicted))
        return predicted

    @property
    def _predicted(self) -> Floats:
        return self._blur.forward(self._root**2).clip(0)

    @property
    def _dark_noise(self) -> Floats:
        return self._variance(np.zeros((), np.float32)) ** 0.5

    def _from_flat(self) -> None:
        level = max(float(self._observed.mean(where=self._known)), _FAINTEST_ROOT**2)
        self._root: Floats = np.full(self._blur.grid, math.sqrt(level), np.float32)
        self._previous, self.iterations = self._root.copy(), 0

    def _run(self, count: int) -> None:
        for _ in range(count):
            self._iterate()

    def _iterate(self, reweigh: bool = False) -> Floats:
        """One step. Returns the residual that it started from."""
        stop_if_unwanted()
        # In place where possible: each array of the grid's size counts.
        light, momentum = self._previous, self.iterations / (self.iterations + 3)
        light -= self._root
        light *= -momentum
        light += self._root
        np.square(light, out=light)
        predicted = np.maximum(self._blur.forward(light), 0)
        weights = self._used / self._variance(predicted)
        # The step's size follows the prediction, which soon settles.
        if reweigh or self.iterations.bit_count() <= 1:
            self._reweigh(predicted, weights)
        residual = np.subtract(self._observed, predicted, out=predicted)
        self._measure(residual, weights)
        weights *= residual
        factor = self._blur.adjoint(weights)
        factor /= self._sensitivity
        factor += 1
        light *= np.maximum(factor, _LEAST_FACTOR, out=factor)
        np.maximum(light, _FAINTEST_ROOT**4, out=light)  # denormal numbers are very slow
        self._previous, self._root = self._root, np.sqrt(light, out=light)
        self.iterations += 1
        return residual

    def _reweigh(self, predicted: Floats, weights: Floats) -> None:
        """For shot noise and no edges, the sensitivity is a constant, and this is plain RL."""
        curvature: Array = weights * (predicted + self._dark_noise)
        typical = float(np.average(curvature[self._used], weights=predicted[self._used] + 1e-12))
        self._root_noise = 0.5 / math.sqrt(typical)
        self._sensitivity = self._blur.adjoint(curvature)
        # Voxels that are hardly seen, in holes or past a face, would fit noise with huge values.
        least = _LEAST_SEEN * curvature.mean(where=self._used)
        np.maximum(self._sensitivity, least, out=self._sensitivity)

    def _measure(self, residual: Floats, weights: Floats) -> None:
        squares = np.einsum("zij,zij,zij->z", residual, residual, weights).sum(dtype=np.float64)
        self.misfit = math.sqrt(squares / np.count_nonzero(self._used))
        """The RMS residual, in units of the noise."""
