"""The likelihood of a kernel with the scene integrated out, to score kernels and to refine them.

The scene's gradients follow a mixture of normals. Expectation propagation stands in for that
prior with a normal one, `gradient ~ N(guess, 1 / precision)`, whose precision is the same
everywhere. The posterior is then exact by FFT, and so is its covariance, without which the best
kernel would be the one that blurs nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from vble_rt.base.arrays import Array, Floats
from vble_rt.blind.envelope import Envelope
from vble_rt.blind.periodic import (
    Grid,
    gradient,
    gradient_adjoint,
    newton_step,
    power,
    taps,
    transfer,
)
from vble_rt.blind.pyramid import WINDOW, Windows, contrast
from vble_rt.blind.support import pruned

_WIDTHS = np.array([0.1, 0.3, 1.0, 3.0])[:, None]
# A pixel has two gradients but one degree of freedom, so each normal counts its width only once.
_WEIGHTS = np.array([0.45, 0.3, 0.2, 0.05])[:, None] * _WIDTHS
_SOFTNESS = 0.45  # pixels: a score does not reward the blur that a sharp photograph has
# The prior's unit, in the blurred image's contrasts. Scoring starts near the likeliest one.
# Refining takes a smaller one, which gives the edges more say and the spectrum less.
_SCORING_GAIN, _REFINING_GAIN = 18.0, 4.0
_TABLE = np.linspace(0, 1, 512)
_DAMPING, _MOMENTUM, _STEP = 0.7, 0.85, 1.5
_SPARSITY = 3.0  # nats that each lit pixel of a kernel costs, for one window
_FAINT = 0.03  # of the peak


class Surprise(NamedTuple):
    """`−log p(windows | kernel)`, in nats and less a constant."""

    mean: float
    """For each known pixel."""
    detail: Floats
    """N×H×W: how much more each pixel costs than one in a flat area; 0 where it is not known."""


def refine(windows: Windows, kernel: Floats, rounds: int) -> Floats:
    """Climb the likelihood from `kernel`, within its shape."""
    posterior = _Posterior(windows, kernel, kernel.shape, _REFINING_GAIN, 0)
    for _ in range(4):
        posterior.update()
    sparsity = _SPARSITY * math.sqrt(windows.known.sum()) / WINDOW
    for _ in range(rounds):
        posterior.update()
        slope, curvature = posterior.kernel_derivatives()
        nearby = ndimage.gaussian_filter(kernel, 1, mode="constant")
        slope = taps(slope, posterior.grid.size, kernel.shape)
        slope += sparsity / (nearby + 0.02 * nearby.max())
        kernel = newton_step(kernel, _STEP * slope, curvature, posterior.grid.size)
        posterior.blur_by(kernel)
    return pruned(kernel, _FAINT)


def surprise(windows: Windows, kernel: Floats, room: tuple[int, ...]) -> Surprise:
    """Kernels compare best with the same `room`, a shape that holds each of them."""
    posterior = _Posterior(windows, kernel, room, _SCORING_GAIN, _SOFTNESS)
    for round_ in range(10):
        posterior.update()
        if 2 < round_ < 8:
            posterior.fit_gain()
    _, rows, columns = windows.values.shape
    flat, detail = posterior.free_energy()
    detail = detail[:, :rows, :columns] * windows.known
    return Surprise(flat + float(detail.sum()) / max(int(windows.known.sum()), 1), detail)


class _Posterior:
    """Of a scene `x`, for `windows = gain · kernel ∗ softness ∗ x + noise`."""

    def __init__(
        self, windows: Windows, kernel: Floats, room: tuple[int, ...], gain: float, softness: float
    ) -> None:
        self.grid = grid = Grid(windows, room)
        self._noise = windows.noise**2
        self._count = max(int(windows.known.sum()), 1)
        self._optics = np.exp(-(softness**2) / 2 * grid.laplacian)
        self._optics *= gain * max(contrast(windows.values), 1e-4)
        self._envelope = Envelope(grid.size)
        self._completed, self._observed = grid.filled, fft.rfft2(grid.filled)
        self._guess = np.zeros((2, *grid.filled.shape), np.float32)
        self._pull = np.zeros_like(self._observed)
        """The spectrum of the guess's divergence."""
        self._precision = 1.0
        self.blur_by(kernel)

    def blur_by(self, kernel: Floats) -> None:
        self._blur = transfer(kernel, self.grid.size) * self._optics

    def update(self) -> None:
        """One round of expectation propagation, which also fills in what is not known."""
        mean, variance = self._moments()
        previous, self._completed = self._completed, self.grid.completed(self._blur * mean)
        self._observed = fft.rfft2(self._completed + _MOMENTUM * (self._completed - previous))

        cavity, certainty = self._cavity(gradient(fft.irfft2(mean, self.grid.size)), variance)
        rows, _, shrinkage, spread = _mixture(cavity, certainty)
        counts = np.bincount(rows[self.grid.known], minlength=len(_TABLE))
        sharpened = 1 / min(max(float(counts @ spread) / self._count, 1e-9), 0.95 / certainty)
        kept = (1 - _DAMPING) * self._precision
        self._precision = kept + _DAMPING * (sharpened - certainty)
        weights = _DAMPING * (shrinkage * sharpened - certainty) / self._precision
        self._guess *= kept / self._precision
        self._guess += cavity * weights.astype(np.float32)[rows]
        self._pull = fft.rfft2(gradient_adjoint(self._guess))
        self._pull[:, 0, 0] = 0

    def fit_gain(self) -> None:
        """A Newton step on the logarithm of the gain."""
        mean, variance = self._moments()
        predicted, passed = self._blur * mean, power(self._blur)
        unsure = passed * variance * self._count
        slope = (
            unsure - ((self._observed - predicted) * predicted.conj()).real.sum(0)
        ) / self._noise
        curvature = (power(predicted).sum(0) + unsure) / (self._noise + passed * self._prior())
        slope[0, 0] = curvature[0, 0] = 0
        factor = math.exp(np.clip(-2 * slope.sum() / curvature.sum(), -0.4, 0.4))
        self._optics *= factor
        self._blur *= factor
        self._guess /= factor
        self._pull /= factor
        self._precision *= factor**2

    def kernel_derivatives(self) -> tuple[Array, Floats]:
        """The spectra of the gradient of `−log p` in the kernel, and of a bound on its Hessian."""
        guessed, missed, measured = self._misfit()
        passed, prior = power(self._blur), self._prior()
        self._envelope.update(measured, passed * prior, self._noise)
        prior *= self._envelope.factor
        weights = 1 / (self._noise + passed * prior)
        mean = guessed + missed * (self._blur.conj() * (prior * weights))
        slope = self._blur * (prior * self._count) - (missed * mean.conj()).sum(0)
        slope *= weights * self._optics
        curvature = power(mean).sum(0) + prior * weights * (self._noise * self._count)
        curvature *= weights * self._optics**2
        slope[0, 0], curvature[0, 0] = 0, curvature[0, 1]
        return slope, curvature

    def free_energy(self) -> tuple[float, Floats]:
        """Expectation propagation's `−log p` of a flat pixel, and what each pixel adds to it."""
        mean, variance = self._moments()
        edges = gradient(fft.irfft2(mean, self.grid.size))
        cavity, certainty = self._cavity(edges, variance)
        rows, mass, *_ = _mixture(cavity, certainty)
        missed = fft.irfft2(self._observed - self._blur * mean, self.grid.size)
        ratio = self._precision / certainty
        strayed = self._precision * ratio * np.square(edges - self._guess).sum(0)
        detail = (missed**2 / self._noise - strayed) / 2 + (mass[0] - mass).astype(np.float32)[rows]
        flat = -np.log(variance / self._noise)[:, 1:].mean() / 2 - math.log1p(ratio) - mass[0]
        return float(flat) - self._envelope_gain(), detail

    def _envelope_gain(self) -> float:
        """The nats a pixel that the likeliest envelope saves."""
        *_, measured = self._misfit()
        signal = power(self._blur) * self._prior()
        for _ in range(5):
            self._envelope.update(measured, signal, self._noise)
        before, after = (
            (measured / expected + np.log(expected))[:, 1:].mean() / 2
            for expected in (signal + self._noise, signal * self._envelope.factor + self._noise)
        )
        return float(before - after)

    def _prior(self) -> Floats:
        """The scene's variance about the guess, at each frequency."""
        return np.asarray(1 / (self._precision * self.grid.laplacian))

    def _moments(self) -> tuple[Array, Floats]:
        """The scene's posterior mean and variance, at each frequency."""
        variance = 1 / (power(self._blur) / self._noise + self._precision * self.grid.laplacian)
        pulled = self._observed * (self._blur.conj() * (1 / self._noise))
        return (pulled + self._precision * self._pull) * variance, variance

    def _misfit(self) -> tuple[Array, Array, Floats]:
        """The spectra of the guessed scene and of what it leaves unexplained, and that's power."""
        guessed = self._pull * (1 / self.grid.laplacian)
        missed = self._observed - self._blur * guessed
        measured = power(missed).sum(0) / self._count
        measured[0, 0] = 0
        return guessed, missed, measured

    def _cavity(self, edges: Floats, variance: Floats) -> tuple[Floats, float]:
        """What all but a pixel's own prior says of its gradient: a mean and a precision."""
        total = 2 / float((self.grid.laplacian * variance).mean())
        certainty = total - self._precision
        return edges * (total / certainty) - self._guess * (self._precision / certainty), certainty


def _mixture(cavity: Floats, certainty: float) -> tuple[Array, Floats, Floats, Floats]:
    """The prior times each cavity, as a table by the cavity's length.

    Gives each pixel's row, and each row's log mass, shrinkage of the mean, and variance.
    """
    length = np.sqrt(cavity[0] ** 2 + cavity[1] ** 2)
    longest = float(length.max()) + 1e-9
    # Most gradients are small, so the table is densest there.
    rows = (np.sqrt(length / longest) * (len(_TABLE) - 1) + 0.5).astype(np.intp)
    halved = (_TABLE**2 * longest) ** 2 / 2
    variances = _WIDTHS**2 + 1 / certainty
    logs = np.log(_WEIGHTS / variances) - halved / variances
    mass = np.logaddexp.reduce(logs)
    shares, kept = np.exp(logs - mass), _WIDTHS**2 / variances
    shrinkage = (shares * kept).sum(0)
    spread = shrinkage / certainty + ((shares * kept**2).sum(0) - shrinkage**2) * halved
    return rows, mass, shrinkage, spread
