"""Draws of a restoration's error, for any linear operator.

The error is taken as that of a Gaussian model: the image has random detail, the data has noise,
and the best linear estimate recovers what it can of the one through the other. What is left hides
where the operator does not see it, and so has the correlation of a real error. The detail's size
at each place is set so that the draws have the restoration's own standard deviation. Each draw is
one linear solve (Papandreou and Yuille's sampling by perturbation), and runs no network.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats, thinned
from vble_rt.start.conjugate_gradients import Linear, Patience, solve
from vble_rt.uncertainty import grids
from vble_rt.uncertainty.precision import COARSEST, DataTerm, Precision
from vble_rt.uncertainty.residual import Residual
from vble_rt.uncertainty.texture import MOST_CORRELATED, Texture, channel_correlation

White = Callable[[tuple[int, ...]], Floats]
"""Gives white noise of a shape."""

# An operator that is not local has a poorer preconditioner, since nothing tells where it sees.
_LOCAL_PATIENCE, _OTHER_PATIENCE = Patience(12, 2e-4), Patience(40, 2e-4)
# Exact data would stall the solver. So the noise is taken as at least these shares of a white
# error's effect on the data, and of the mean's own residual.
_LEAST_NOISE, _LEAST_OF_RESIDUAL = 0.15, 0.7
_FAINTEST = 1e-3  # of the typical error
_FIRST_ROUGHNESS, _LEAST_UNOBSERVED = 8.0, 0.3
_POOLING = 4  # the pyramid level on which the draws' size is measured
_ENOUGH_VALUES = 20  # independent ones, at which a probe's verdict counts by half
# Of the log of a draw's size against that of the roughness: the noise's share does not grow.
_USUAL_SLOPE, _SMALL_MOVE = 0.75, 0.2


@dataclass(frozen=True)
class Evidence:
    """What the data says of the image. The data is a real array of any shape."""

    forward: Linear
    adjoint: Linear
    noise: Floats | float
    """The standard deviation of each datum; infinite where it is missing."""
    residual: Floats
    """The data less the mean's prediction. NaN where that is not known."""
    is_local: bool = False
    """Whether the data is a grid like the image, of weighted means of nearby values."""
    correlate: Linear | None = None
    """Makes white noise into noise of the data's spectrum, if that is not white."""


class Fit(NamedTuple):
    """What the probing draws found."""

    gains: Floats
    """Of the roughness, on a coarse grid."""
    refitted: float
    """See `Residual.share_to_fit`."""


class ErrorModel:
    """`mean` and `std` are C×H×W or C×Z×H×W. Nothing is computed before the first draw."""

    def __init__(
        self, mean: Floats, std: Floats, evidence: Evidence, fit: Fit | None = None
    ) -> None:
        """`fit`, from another model of the same arguments, saves finding it again."""
        self._mean, self._std, self._evidence, self._fit = mean, std, evidence, fit

    def deviation(self, seed: int, index: int) -> Floats:
        """One posterior sample, less the mean."""
        white = _white_from(np.random.default_rng([seed, 1, index]))
        return self.drawn(white, white, index)

    def drawn(self, in_image: White, in_data: White, index: int) -> Floats:
        """As `deviation`, from the caller's random numbers."""
        if not self._std.any():
            return np.zeros(self._std.shape, np.float32)
        return self._sampler.drawn(in_image, in_data, (-1) ** index)

    @property
    def fit(self) -> Fit | None:
        return self._sampler.fit if self._std.any() else None

    @cached_property
    def _sampler(self) -> "_Sampler":
        return _Sampler(self._mean, self._std, self._evidence, self._fit)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_sampler"}


class _Sampler:
    """It works in single precision, in units of the typical error."""

    def __init__(self, mean: Floats, std: Floats, evidence: Evidence, fit: Fit | None) -> None:
        self._unit = unit = float(np.exp(np.log(std[std > 1e-7 * std.max()]).mean()))
        mean = (
            ((mean - np.median(thinned(mean.ravel()))) / unit).clip(-1e12, 1e12).astype(np.float32)
        )
        self._std = std = (std / unit).astype(np.float32)
        self._is_uncertain = std > _FAINTEST
        self._forward, self._adjoint = (
            partial(_in_single, linear) for linear in (evidence.forward, evidence.adjoint)
        )
        self._correlate = evidence.correlate
        noise = np.broadcast_to(np.divide(evidence.noise, unit), evidence.residual.shape)
        is_seen = noise < 1e9
        self._noise = np.where(is_seen, noise, 0).astype(np.float32)

        white = _white_from(np.random.default_rng(0))
        felt = self._white_error_in_data(evidence.is_local, white)
        stated = np.maximum(self._noise, _LEAST_NOISE * felt)
        self._residual = Residual(evidence.residual / unit, stated, is_seen, evidence.is_local)
        assumed = np.maximum(stated, _LEAST_OF_RESIDUAL * self._residual.size)
        self._weights = (is_seen / assumed**2).astype(np.float32)
        self._patience = _LOCAL_PATIENCE if evidence.is_local else _OTHER_PATIENCE
        self._data = self._data_term(evidence.is_local, white)
        correlation = channel_correlation(mean)
        self._correlation = min(correlation, MOST_CORRELATED)
        seen = np.ones_like(std[:1])
        if evidence.is_local:
            seen = self._adjoint(is_seen.astype(np.float32)).mean(0, keepdims=True).clip(0)
            seen /= seen.max() + grids.TINY
        self._texture = Texture(mean, std, seen, correlation)

        first = self._first_roughness()
        self.fit = fit or Fit(np.ones_like(grids.pyramid(seen, _POOLING)[-1]), 0.0)
        self._set_roughness(first)
        if not fit:
            self._probe(first, white)

    def _probe(self, first: Floats, white: White) -> None:
        """Bring the draws to the size `std`, by two steps of the secant method on logarithms."""
        slope, previous = _USUAL_SLOPE, None
        for _ in range(2):
            probe = self._solved(white, white, 0.0)
            excess, trust = self._excess(probe)
            if previous is not None:
                moved = np.log(self.fit.gains)
                # The usual slope counts as a small move of its own, in case there was none.
                evidence = np.mean(moved * (excess - previous)) + _SMALL_MOVE**2 * _USUAL_SLOPE
                slope = float(np.clip(evidence / (np.mean(moved**2) + _SMALL_MOVE**2), 0.5, 1.5))
            gains = self.fit.gains * np.exp(-trust * excess.clip(-0.7, 0.7) / slope)
            self.fit = Fit(gains, self._residual.share_to_fit(self._forward(probe)))
            self._set_roughness(first)
            previous = excess

    def _set_roughness(self, first: Floats) -> None:
        self._roughness = first * grids.expanded(self.fit.gains, first.shape, _POOLING)
        self._precision = Precision(self._data, self._roughness, self._correlation)

    def drawn(self, in_image: White, in_data: White, sign: int) -> Floats:
        # The slow part takes both signs, so that it widens a sum's interval and does not move it.
        shift = sign * self._residual.slow + self.fit.refitted * self._residual.fast
        solved = self._solved(in_image, in_data, shift)
        return np.asarray(solved * self._is_uncertain * self._unit)

    def _solved(self, in_image: White, in_data: White, shift: Floats | float) -> Floats:
        precision, noise = self._precision, in_data(self._noise.shape)
        noise = self._correlate(noise) if self._correlate else noise
        right = self._adjoint(self._weights * (self._noise * noise + shift))
        coarse, fine = self._texture.drawn(in_image(self._std.shape))
        for axis in grids.spatial_axes(fine):
            precision.add_pull(right, np.diff(coarse + fine, axis=axis), axis)
        # What the data cannot see is the slowest to converge, so the solve starts from there.
        start = fine * self._roughness
        right -= precision(start)
        return start + solve(precision, right, precision.precondition, self._patience)

    def _white_error_in_data(self, is_local: bool, white: White) -> Floats:
        """The standard deviation that a white error of the size `std` would give each datum."""
        gain = float(np.sqrt(np.mean(self._forward(white(self._std.shape)) ** 2)))
        error = np.abs(self._forward(self._std)) if is_local else 1.0
        return np.asarray(gain * (error + _FAINTEST) + 1e-15, np.float32)

    def _data_term(self, is_local: bool, white: White) -> DataTerm:
        forward, adjoint, weights = self._forward, self._adjoint, self._weights

        def apply(planes: Floats) -> Floats:
            return adjoint(weights * forward(planes))

        ones = np.ones_like(self._std)
        diagonals = grids.pyramid(np.abs(apply(ones)) if is_local else ones, COARSEST)
        for level, diagonal in enumerate(diagonals):
            # Random signs measure the trace, and the row sums tell where it lies.
            signs = grids.expanded(np.sign(white(diagonal.shape)), ones.shape, level)
            diagonals[level] = diagonal * float(
                np.sum(weights * forward(signs) ** 2) / (diagonal.sum() + grids.TINY)
            )
        return DataTerm(apply, diagonals)

    def _first_roughness(self) -> Floats:
        """The same error needs a rougher image where the data leaves fewer octaves open."""
        std = np.maximum(self._std, _FAINTEST)
        shares = Precision(self._data, 2 * std, 0).unobserved()
        octaves = grids.collapsed([(1 + level) * share for level, share in enumerate(shares)])
        octaves = grids.local_mean(octaves, 1, self._is_uncertain + np.float32(1e-6))
        return np.asarray(std * np.sqrt(_FIRST_ROUGHNESS / (octaves + _LEAST_UNOBSERVED)))

    def _excess(self, probe: Floats) -> tuple[Floats, Floats]:
        """On the pooling level: the log of a draw's size over `std`, and how far to trust it."""

        def pooled(planes: Floats) -> Floats:
            sums = grids.pyramid(planes.mean(0, keepdims=True, dtype=np.float32), _POOLING)[-1]
            return np.asarray(grids.local_sum(sums, 1) / 2 ** (sums.ndim - 1) + 1e-3)

        scores = probe * self._is_uncertain / np.maximum(self._std, _FAINTEST)
        ratio = pooled(scores**2) / pooled(self._is_uncertain.astype(np.float32))
        # A smooth draw, as in a large hole, has few independent values to judge by.
        values = pooled(np.diff(scores, prepend=scores[..., :1]) ** 2) / ratio
        return np.log(ratio) / 2, values / (values + _ENOUGH_VALUES)


def _white_from(rng: np.random.Generator) -> White:
    return lambda shape: rng.standard_normal(shape, np.float32)


def _in_single(linear: Linear, values: Floats) -> Floats:
    return np.asarray(linear(values), np.float32)
