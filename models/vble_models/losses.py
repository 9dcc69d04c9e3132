"""Losses that the head and the noise estimator share."""

from statistics import NormalDist

import torch
from torch import Tensor
from torch.nn import functional

_COVERAGE = 0.9
_REACH = NormalDist().inv_cdf(0.5 + _COVERAGE / 2)
# Errors have heavier tails than a normal's, whose own power of 2 would widen every interval.
_POWER, _NORMAL_MOMENT = 1.5, 0.86
_WILDEST = 20.0  # in standard deviations; larger errors would drown the rest of the batch
_ROUNDING_VARIANCE = 1 / 12 / 255**2


def error_bar_loss(squared_error: Tensor, std: Tensor) -> Tensor:
    """Mostly the quantile loss of the 90% interval, which holds for errors of any distribution."""
    ratio = (squared_error + _ROUNDING_VARIANCE).sqrt() / std
    likelihood = ratio.clamp(max=_WILDEST) ** _POWER / (_POWER * _NORMAL_MOMENT) - ratio.log()
    excess = torch.log((squared_error + 1e-12).sqrt() / (_REACH * std))
    return 3 * (functional.relu(excess) - (1 - _COVERAGE) * excess) + 0.25 * likelihood


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """For each item of an NCHW batch."""
    return (values * weights).mean((1, 2, 3)) / weights.mean((1, 2, 3)).clamp(min=1e-3)
