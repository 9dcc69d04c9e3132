"""KL(q ‖ p) in nats, for each family of q and each kind of p."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from vble_rt.autodiff.graph import Value, apply, exp, log, placeholder, sqrt, square, total
from vble_rt.autodiff.rules import indicator, lower_bound
from vble_rt.priors.manifest import TRAINING_WIDTHS
from vble_rt.priors.prior import Prior, RateTerms
from vble_rt.variational.method import Method

_LEAST_LIKELIHOOD = 1e-9  # as in CompressAI
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_UNIT_ENTROPIES = {"gaussian": _LOG_ROOT_TWO_PI + 0.5, "uniform": math.log(12) / 2}
# Past this many standard deviations a normal's tail is far under the least likelihood.
_FARTHEST = 9.0


class Belief(NamedTuple):
    """q for one latent, and a draw from it."""

    mean: Value
    log_width: Value
    width: Value
    draw: Value

    @staticmethod
    def of(method: Method, prefix: str, shape: tuple[int, ...]) -> Belief:
        mean, log_width, epsilon = (
            placeholder(prefix + name, shape) for name in ("mean", "log_width", "epsilon")
        )
        width = exp(log_width)
        draw = mean if method.name == "map-z" else mean + width * epsilon
        return Belief(mean, log_width, width, draw)


def divergence(
    prior: Prior, method: Method, rate: Value, q: Belief, side: Belief | None = None
) -> Value:
    """In closed form where both are normal, else `−log p − entropy` at the draw.

    For MAP-z it is `−log p` alone.
    """
    terms = prior.rate_terms(q.draw, q.mean, rate, side.draw if side else None)
    nats = total(terms.side_nats)
    if side:
        nats -= _entropy(side, method.family)
    if method.name == "map-z":
        return nats + total(latent_nats(q.draw, terms, prior.manifest.family))
    if method.family == "uniform" or terms.latent_nats:
        nats += total(latent_nats(q.draw, terms, prior.manifest.family))
        return nats - _entropy(q, method.family)
    scale = terms.scale
    if prior.manifest.family == "uniform":
        # Such a model's density is a normal widened by the rounding noise: match its variance.
        scale = sqrt(square(scale) + TRAINING_WIDTHS["uniform"] ** 2)
    spread = (square(q.mean - terms.mean) + square(q.width)) / square(scale)
    return nats + total((spread - 1.0) * 0.5 + log(scale) - q.log_width)


def latent_nats(latent: Value, terms: RateTerms, training_family: str) -> Value:
    """`−log p(z)` for each coefficient."""
    if terms.latent_nats:
        return terms.latent_nats
    if training_family == "gaussian":
        standard = (latent - terms.mean) / terms.scale
        return square(standard) * 0.5 + log(terms.scale) + _LOG_ROOT_TWO_PI
    distance = apply("Abs", latent - terms.mean)
    near, far = (_upper_tail((distance + edge) / terms.scale) for edge in (-0.5, 0.5))
    return -log(lower_bound(near - far, _LEAST_LIKELIHOOD))


def _entropy(q: Belief, family: str) -> Value:
    return total(q.log_width + _UNIT_ENTROPIES[family])


def _upper_tail(edge: Value) -> Value:
    """P(N(0, 1) > edge). ONNX has no Erfc, and `1 − Erf` loses the tails to rounding."""
    is_negative = indicator("Less", edge, 0.0)
    sign = 1.0 - is_negative * 2.0
    distance = apply("Min", edge * sign, _FARTHEST)
    closeness = apply("Reciprocal", distance * 0.25 + 1.0)
    *lower, highest = _tail_polynomial()
    factor = closeness * highest
    for coefficient in reversed(lower):
        factor = (factor + coefficient) * closeness
    return is_negative + sign * factor * exp(square(distance) * -0.5)


@functools.cache
def _tail_polynomial() -> list[float]:
    """The tail at `x`, over `t · exp(−x² / 2)`, as a polynomial in `t = 1 / (1 + x / 4)`."""

    def ratio(closeness: float) -> float:
        x = 4 / closeness - 4
        return math.erfc(x / math.sqrt(2)) / 2 * math.exp(x**2 / 2) / closeness

    fitted = Chebyshev.interpolate(np.vectorize(ratio), 8, [1 / (1 + _FARTHEST / 4), 1])
    return list(fitted.convert(kind=Polynomial).coef.tolist())
