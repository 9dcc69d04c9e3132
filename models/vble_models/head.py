"""The finishing head: four small U-Nets that correct VBLE's mean and predict its error.

Between them the runtime measures how the observation pulls on the estimate so far, which is all
that they learn of the operator.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from vble_models.layers import Conv, for_training, limited, reduced_precision
from vble_models.unet import CONDITIONS, Level
from vble_rt.priors.head_inputs import NOISE_PLANES, PULLS, TRAITS

_WIDTHS = (64, 128, 192)  # at 1/2, 1/4 and 1/8 resolution
_DEPTHS = ((1, 2, 2), (1, 1), (1, 1), (1,))  # for each pass, the blocks on each side of each level
# Unlimited, a trust grows with the pull that it multiplies, and an odd input explodes over passes.
_MOST_TRUST, _MOST_LOG_ERROR = 2.0, 6.0


class Pass(nn.Module):
    def __init__(self, depths: Sequence[int]) -> None:
        super().__init__()
        self.conditions = nn.Sequential(Conv(TRAITS, CONDITIONS, 1), nn.ReLU())
        self.read = Conv(14 + 3 * PULLS, _WIDTHS[0], 2, stride=2, gain=0.7)
        self.body = Level(_WIDTHS, depths)
        self.write = Conv(_WIDTHS[0], 4 * (4 + PULLS), 1, gain=0.02)


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.passes = nn.ModuleList(Pass(depths) for depths in _DEPTHS)
        self.error = nn.Sequential(
            Conv(_WIDTHS[0], _WIDTHS[0], 1), nn.ReLU(), Conv(_WIDTHS[0], 4 * 3, 1, gain=0.02)
        )
        # Last and silent at first, so that a head which was stored without it loads unchanged.
        self.describe = nn.Sequential(
            Conv(NOISE_PLANES, _WIDTHS[0], 1),
            nn.ReLU(),
            Conv(_WIDTHS[0], 4 * _WIDTHS[0], 1, gain=0),
        )

    def __len__(self) -> int:
        return len(self.passes)

    @property
    def writers(self) -> list[nn.Parameter]:
        return [one.get_parameter("write.weight") for one in self.passes]

    def forward(self, index: int, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """One pass: `finished`, with `remembered` for the next pass or, after the last, `std`."""
        layers, estimate = self.passes[index], inputs["estimate"]
        assert isinstance(layers, Pass)
        # The rate is about the inverse of the errors, so it brings every problem to one scale.
        gain = inputs["local_rate"] * 0.5
        smooth = functional.avg_pool2d(estimate, 5, 1, 2, count_include_pad=False)
        spread = inputs["draft_std"] * gain
        planes = [(estimate - smooth) * gain, (smooth - 0.5) * 2, inputs["pulls"] * gain]
        planes += [inputs["unseen"], spread, torch.log(spread + 0.05) * 0.5]
        stacked = torch.cat([*planes, inputs["cleaned_pull"] * gain], 1)
        with reduced_precision(self, estimate):
            features = layers.read(for_training(self, stacked))
            if index:
                features = features + inputs["memory"]
            else:
                described = self.describe(for_training(self, inputs["noise_map"]))
                features = features + functional.pixel_shuffle(described, 2)
            features = layers.body(features, layers.conditions(inputs["traits"]))
            written = layers.write(features).contiguous()
        change, *trusts = torch.split(functional.pixel_shuffle(written, 2).float(), [3, 1, 1, 1], 1)
        pulls = *torch.split(inputs["pulls"], [3] * PULLS, 1), inputs["cleaned_pull"]
        estimate = estimate + change / gain
        for pull, trust in zip(pulls, trusts, strict=True):
            estimate = estimate + pull * limited(trust, _MOST_TRUST)
        if index + 1 < len(self):
            return {"finished": estimate, "remembered": features}
        logarithm = limited(self.error(features.float()).contiguous() * 2, _MOST_LOG_ERROR)
        std = functional.pixel_shuffle(torch.exp(logarithm), 2) / inputs["local_rate"]
        return {"finished": estimate, "std": std}
