"""Regularised solves for any operator, by conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from vble_rt.base.arrays import Floats
from vble_rt.reconstruction.user_operator import UserOperator

_FIRST_ITERATIONS, _DRAW_ITERATIONS, _NOISE_ROUNDS = 60, 40, 6
# Exact data would stall the solver, so the noise counts as at least what white noise of this
# share of the image's roughness would give.
_LEAST_NOISE = 0.02


@dataclass(frozen=True)
class LeastSquares:
    """`data = A x + noise`, for CHW `x`."""

    operator: UserOperator
    data: Floats
    noise: Floats
    """The std of each datum, and infinite where it is missing."""

    def solve(
        self,
        penalty: Callable[[Floats], Floats],
        pull: Floats | float,
        start: Floats,
        iterations: int,
    ) -> Floats:
        """`(Aᵀ W A + penalty)⁻¹ (Aᵀ W data + pull)`, with `W` the data's precision."""
        operator, weights = self.operator, self.noise**-2

        def normal(flat: Floats) -> Floats:
            planes = flat.reshape(start.shape)
            return np.ravel(operator.adjoint(weights * operator.forward(planes)) + penalty(planes))

        right = np.ravel(operator.adjoint(weights * self.data) + pull) - normal(start)
        if not (size := np.linalg.norm(right)):
            return start
        system = LinearOperator((start.size, start.size), normal, dtype=np.float64)
        change, _ = cg(system, right / size, maxiter=iterations, atol=0.0)
        return np.asarray(start + size * change.reshape(start.shape))

    def smoothest(
        self, roughness: Floats | float, start: Floats, iterations: int = _FIRST_ITERATIONS
    ) -> Floats:
        """The posterior mean if neighbours differ by normal steps of size `roughness`."""
        return self.solve(lambda x: _laplacian(x) / roughness**2, 0.0, start, iterations)

    def drawn_error(self, roughness: Floats, rng: np.random.Generator) -> Floats:
        """One draw of the error of `smoothest`, by perturbing the data and the prior."""
        channels, rows, columns = shape = self.operator.shape
        down = rng.standard_normal((channels, rows - 1, columns))
        across = rng.standard_normal((channels, rows, columns - 1))
        noise = np.where(np.isfinite(self.noise), self.noise, 0)
        return replace(self, data=noise * rng.standard_normal(noise.shape)).solve(
            lambda x: _laplacian(x) / roughness**2,
            _differences_adjoint(down, across) / roughness,
            np.zeros(shape),
            _DRAW_ITERATIONS,
        )

    def misfit(self, planes: Floats) -> float:
        """The RMS residual, in units of the noise."""
        scores = (self.data - self.operator.forward(planes)) / self.noise
        return float(np.sqrt(np.mean(scores[np.isfinite(self.noise)] ** 2)))

    def with_least_noise(self, roughness: float) -> "LeastSquares":
        white = np.random.default_rng(0).standard_normal(self.operator.shape)
        gain = np.sqrt(np.mean(self.operator.forward(white) ** 2))
        return replace(self, noise=np.hypot(self.noise, _LEAST_NOISE * roughness * gain))


def likeliest_noise(problem: LeastSquares, roughness: float, start: Floats) -> float:
    """The one level that best explains the data under `smoothest`'s prior (MacKay's updates).

    Of `problem.noise`, only what is missing counts.
    """
    is_seen = np.isfinite(problem.noise)
    probe = np.random.default_rng(0).choice([-1.0, 1.0], is_seen.shape) * is_seen
    exact = replace(problem, noise=np.where(is_seen, 0, np.inf))
    level = float(exact.with_least_noise(10 * roughness).noise.min())
    estimate, echo = start, np.zeros_like(start)
    for _ in range(_NOISE_ROUNDS):
        trial = replace(exact, noise=exact.noise + level).with_least_noise(roughness)
        estimate = trial.smoothest(roughness, estimate, _DRAW_ITERATIONS)
        echo = replace(trial, data=probe).smoothest(roughness, echo, _DRAW_ITERATIONS)
        # How many of the data's degrees of freedom went into the estimate.
        fitted = np.vdot(probe, problem.operator.forward(echo)).clip(1, is_seen.sum() - 1)
        level = trial.noise.min() * trial.misfit(estimate) / np.sqrt(1 - fitted / is_seen.sum())
        roughness = np.sqrt(np.vdot(estimate, _laplacian(estimate)) / fitted) or roughness
    return float(level)


def roughness_of(planes: Floats) -> Floats:
    """For each channel, the `roughness` that a Gaussian image of these differences has."""
    energy = np.mean(planes * _laplacian(planes), (1, 2), keepdims=True)
    return np.asarray(np.sqrt(energy.clip(0)))


def _laplacian(planes: Floats) -> Floats:
    return _differences_adjoint(np.diff(planes, axis=1), np.diff(planes, axis=2))


def _differences_adjoint(down: Floats, across: Floats) -> Floats:
    return np.asarray(-np.diff(down, 1, 1, 0, 0) - np.diff(across, 1, 2, 0, 0))
