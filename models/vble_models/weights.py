"""Weights, and how those that were stored fit a network that has grown since."""

from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]


def grown(stored: Tensor, like: Tensor) -> Tensor:
    """With zeros for the inputs and outputs that a layer has gained, which changes no result."""
    gained = [now - then for now, then in zip(like.shape, stored.shape, strict=False)]
    if stored.ndim != like.ndim or min(gained, default=0) < 0:
        return stored  # which then fails to load
    return functional.pad(stored, [side for count in reversed(gained) for side in (0, count)])
