"""The finishing head: four small U-Nets that correct VBLE's mean and predict its error.

Between them the runtime measures how the observation pulls on the estimate so far, which is all
that they learn of the operator.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from vble_models.layers import Conv, reduced_precision
from vble_rt.priors.head_inputs import PULLS, TRAITS

_WIDTHS = (64, 128, 192)  # at 1/2, 1/4 and 1/8 resolution
_DEPTHS = ((1, 2, 2), (1, 1), (1, 1), (1,))  # for each pass, the blocks on each side of each level
_CONDITIONS = 32
# Unlimited, a trust grows with the pull that it multiplies, and an odd input explodes over passes.
_MOST_TRUST, _MOST_LOG_ERROR = 2.0, 6.0


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial = Conv(width, width, 3, gain=1.4)
        self.mix = Conv(width, width, 1, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        update: Tensor = self.mix(functional.relu(self.spatial(features)))
        return features + update


class Level(nn.Module):
    """A U-Net from one resolution down."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        width, depth = widths[0], depths[0]
        self.condition = Conv(_CONDITIONS, width, 1, gain=0.3)
        self.before = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.inner = Level(widths[1:], depths[1:]) if depths[1:] else None
        if self.inner:
            self.down = Conv(width, widths[1], 2, stride=2)
            self.up = Conv(widths[1], 4 * width, 1, gain=0.3)
            self.after = nn.Sequential(*(Block(width) for _ in range(depth)))

    def forward(self, features: Tensor, conditions: Tensor) -> Tensor:
        fine: Tensor = self.before(features + self.condition(conditions))
        if self.inner:
            coarse = self.up(self.inner(self.down(fine), conditions))
            fine = self.after(fine + functional.pixel_shuffle(coarse, 2))
        return fine


class Pass(nn.Module):
    def __init__(self, depths: Sequence[int]) -> None:
        super().__init__()
        self.conditions = nn.Sequential(Conv(TRAITS, _CONDITIONS, 1), nn.ReLU())
        self.read = Conv(11 + 3 * PULLS, _WIDTHS[0], 2, stride=2, gain=0.7)
        self.body = Level(_WIDTHS, depths)
        self.write = Conv(_WIDTHS[0], 4 * (3 + PULLS), 1, gain=0.02)

    def forward(
        self,
        estimate: Tensor,
        memory: Tensor | None,
        pulls: Tensor,
        draft_std: Tensor,
        unseen: Tensor,
        traits: Tensor,
        rate: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """A better estimate, and the memory for the next pass."""
        # The rate is about the inverse of the errors, so it brings every problem to one scale.
        gain = rate * 0.5
        smooth = functional.avg_pool2d(estimate, 5, 1, 2, count_include_pad=False)
        spread = draft_std * gain
        planes = [(estimate - smooth) * gain, (smooth - 0.5) * 2, pulls * gain, unseen]
        stacked = torch.cat([*planes, spread, torch.log(spread + 0.05) * 0.5], 1)
        if self.training:
            stacked = stacked.contiguous(memory_format=torch.channels_last)
        with reduced_precision(self, estimate):
            features = self.read(stacked) if memory is None else self.read(stacked) + memory
            features = self.body(features, self.conditions(traits))
            written = functional.pixel_shuffle(self.write(features), 2)
        change, *trusts = torch.split(written.float(), [3] + [1] * PULLS, 1)
        estimate = estimate + change / gain
        for pull, trust in zip(torch.split(pulls, [3] * PULLS, 1), trusts, strict=True):
            estimate = estimate + pull * _limited(trust, _MOST_TRUST)
        return estimate, features


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.passes = nn.ModuleList(Pass(depths) for depths in _DEPTHS)
        self.error = nn.Sequential(
            Conv(_WIDTHS[0], _WIDTHS[0], 1), nn.ReLU(), Conv(_WIDTHS[0], 4 * 3, 1, gain=0.02)
        )

    def std(self, memory: Tensor, rate: Tensor) -> Tensor:
        """The last estimate's error."""
        logarithm = _limited(self.error(memory.float()) * 2, _MOST_LOG_ERROR)
        return functional.pixel_shuffle(torch.exp(logarithm), 2) / rate


def _limited(values: Tensor, limit: float) -> Tensor:
    return torch.tanh(values / limit) * limit
