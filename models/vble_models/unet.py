"""The U-Net that the head and the noise estimator are built from."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from vble_models.layers import Conv, box_mean

CONDITIONS = 32

_SURVEY_WIDTH, _SURVEY_SIDE = 32, 23


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial = Conv(width, width, 3, gain=1.4)
        self.mix = Conv(width, width, 1, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        update: Tensor = self.mix(functional.relu(self.spatial(features)))
        return features + update


class Survey(nn.Module):
    """Adds a wide mean of the features, so that calm areas tell the busy ones about the noise."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gather = Conv(width, _SURVEY_WIDTH, 1, gain=1.4)
        self.spread = Conv(_SURVEY_WIDTH, width, 1, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        means = box_mean(functional.relu(self.gather(features)), _SURVEY_SIDE)
        update: Tensor = self.spread(means)
        return features + update


class Level(nn.Module):
    """A U-Net from one resolution down. With `surveys`, the lowest level has a `Survey`."""

    def __init__(self, widths: Sequence[int], depths: Sequence[int], surveys: bool = False) -> None:
        super().__init__()
        width, depth = widths[0], depths[0]
        self.condition = Conv(CONDITIONS, width, 1, gain=0.3)
        self.before = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.inner = Level(widths[1:], depths[1:], surveys) if depths[1:] else None
        if self.inner:
            self.down = Conv(width, widths[1], 2, stride=2)
            self.up = Conv(widths[1], 4 * width, 1, gain=0.3)
            self.after = nn.Sequential(*(Block(width) for _ in range(depth)))
        elif surveys:
            self.before.insert(depth - 1, Survey(width))

    def forward(self, features: Tensor, conditions: Tensor) -> Tensor:
        fine: Tensor = self.before(features + self.condition(conditions))
        if self.inner:
            coarse = self.up(self.inner(self.down(fine), conditions))
            fine = self.after(fine + functional.pixel_shuffle(coarse, 2))
        return fine
