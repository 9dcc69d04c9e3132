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
from typing import Any

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.start.conjugate_gradients import Linear, Patience, solve
from vble_rt.uncertainty import grids
from vble_rt.uncertainty.precision import COARSEST, DataTerm, Precision
from vble_rt.uncertainty.texture import Texture, channel_correlation

White = Callable[[tuple[int, ...]], Floats]
"""Gives white noise of a shape."""

_PATIENCE, _PROBE_PATIENCE = Patience(16, 2e-4), Patience(10, 1e-3)
# Exact data would stall the solver. It is trusted as far as this share of what white noise of the
# error's own size would add to it.
_LEAST_NOISE = 0.5
_FAINTEST = 1e-3  # of the typical error
_FIRST_ROUGHNESS, _LEAST_UNOBSERVED = 8.0, 0.3
_PROBES, _POOLING = 2, 4  # draws that set the roughness; the pyramid level that they are pooled on
_ENOUGH_VALUES = 20  # independent ones, at which a probe's verdict counts by half
_BOLDNESS = 1.5  # the data hides part of a change in roughness, so the change has to be larger


@dataclass(frozen=True)
class Evidence:
    """What the data says of the image. The data is a real array of any shape."""

    forward: Linear
    adjoint: Linear
    noise: Floats | float
    """The standard deviation of each datum; infinite where it is missing."""
    residual: Floats
    """The data less the mean's prediction. A bias of the mean shows here, and widens the draws."""
    is_local: bool = False
    """Whether each datum is a weighted mean of nearby values, as under a blur or a mask."""
    correlate: Linear | None = None
    """Makes white noise into noise of the data's spectrum, if that is not white."""


class ErrorModel:
    """`mean` and `std` are C×H×W or C×Z×H×W. Nothing is computed before the first draw."""

    def __init__(
        self, mean: Floats, std: Floats, evidence: Evidence, gains: Floats | None = None
    ) -> None:
        """`gains`, from another model of the same arguments, saves finding them again."""
        self._mean, self._std, self._evidence, self._gains = mean, std, evidence, gains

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
    def gains(self) -> Floats | None:
        return self._sampler.gains if self._std.any() else None

    @cached_property
    def _sampler(self) -> "_Sampler":
        return _Sampler(self._mean, self._std, self._evidence, self._gains)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_sampler"}


class _Sampler:
    """It works in single precision, in units of the typical error."""

    def __init__(self, mean: Floats, std: Floats, evidence: Evidence, gains: Floats | None) -> None:
        self._unit = unit = float(np.exp(np.log(std[std > 0]).mean()))
        mean = ((mean - mean.mean()) / unit).clip(-1e12, 1e12).astype(np.float32)
        self._std = std = (std / unit).clip(max=1e9).astype(np.float32)
        self._is_uncertain = std > _FAINTEST
        self._forward, self._adjoint = (
            partial(_in_single, linear) for linear in (evidence.forward, evidence.adjoint)
        )
        self._correlate = evidence.correlate
        noise = np.broadcast_to(np.divide(evidence.noise, unit), evidence.residual.shape)
        is_seen = noise < 1e9
        self._noise, self._residual = (
            np.where(is_seen, values, 0).astype(np.float32)
            for values in (noise, evidence.residual / unit)
        )

        white = _white_from(np.random.default_rng(0))
        self._weights = self._weights_of(is_seen, evidence.is_local, white)
        self._data = self._data_term(evidence.is_local, white)
        self._correlation = channel_correlation(mean)
        seen = np.ones_like(std[:1])
        if evidence.is_local:
            seen = self._adjoint(is_seen.astype(np.float32)).mean(0, keepdims=True).clip(0)
            seen /= seen.max() + grids.TINY
        self._texture = Texture(mean, std, seen, self._correlation)

        first = self._first_roughness()
        self.gains = np.ones_like(grids.pyramid(seen, _POOLING)[-1]) if gains is None else gains
        for probe in range(_PROBES * (gains is None) + 1):
            if probe:
                self.gains = self.gains * self._correction(self._solved(white, white, 1, _PROBE_PATIENCE))
            self._roughness = first * grids.expanded(self.gains, std.shape, _POOLING)
            self._precision = Precision(self._data, self._roughness, self._correlation)

    def drawn(self, in_image: White, in_data: White, sign: int) -> Floats:
        return np.asarray(self._solved(in_image, in_data, sign, _PATIENCE) * self._is_uncertain * self._unit)

    def _solved(self, in_image: White, in_data: White, sign: int, patience: Patience) -> Floats:
        precision, noise = self._precision, in_data(self._noise.shape)
        noise = self._correlate(noise) if self._correlate else noise
        right = self._adjoint(self._weights * (self._noise * noise + sign * self._residual))
        fine, differences = self._texture.drawn(in_image(self._std.shape))
        for axis, along in differences.items():
            precision.add_pull(right, along, axis)
        # What the data cannot see is the slowest to converge, so the solve starts from there.
        start = fine * self._roughness
        return start + solve(precision, right - precision(start), precision.precondition, patience)

    def _weights_of(self, is_seen: Floats, is_local: bool, white: White) -> Floats:
        gain = float(np.sqrt(np.mean(self._forward(white(self._std.shape)) ** 2)))
        error = np.abs(self._forward(self._std)) if is_local else 1.0
        least = gain * (_LEAST_NOISE * error + _FAINTEST) + 1e-15
        return np.asarray(is_seen / np.maximum(self._noise, least) ** 2, np.float32)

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

    def _correction(self, probe: Floats) -> Floats:
        """The factor, on the pooling level, that would bring a draw's size to `std`."""

        def pooled(planes: Floats) -> Floats:
            sums = grids.pyramid(planes.mean(0, keepdims=True, dtype=np.float32), _POOLING)[-1]
            return grids.local_sum(sums, 1) / 2 ** (sums.ndim - 1) + 1e-3

        scores = probe * self._is_uncertain / np.maximum(self._std, _FAINTEST)
        ratio = pooled(scores**2) / pooled(self._is_uncertain.astype(np.float32))
        # A smooth draw, as in a large hole, has few independent values to judge by.
        values = pooled(np.diff(scores, prepend=scores[..., :1]) ** 2) / ratio
        trust = values / (values + _ENOUGH_VALUES)
        return np.asarray(ratio.clip(1 / 4, 4) ** (-_BOLDNESS * trust / 2))


def _white_from(rng: np.random.Generator) -> White:
    return partial(rng.standard_normal, dtype=np.float32)


def _in_single(linear: Linear, values: Floats) -> Floats:
    return np.asarray(linear(values), np.float32)
