"""The noise estimator: a small U-Net that tells an observation's noise from its scene."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vble_models.layers import Conv, box_mean, limited, reduced_precision
from vble_models.unet import CONDITIONS, Level
from vble_rt.priors.estimator_interface import HINTS, LEVELS

_WIDTHS, _DEPTHS = (48, 96, 128), (1, 2, 3)  # at 1/2, 1/4 and 1/8 resolution
_CONTRAST_SIDE, _SHADING_SIDE = 33, 11  # at half resolution
_LEAST_CONTRAST = 1e-6
_MOST_DETAIL, _MOST_LOG_RATIO = 24.0, 8.0  # in units of the local contrast


class NoiseEstimator(nn.Module):
    """It sees detail in units of the local contrast, so faint noise looks like strong noise."""

    def __init__(self) -> None:
        super().__init__()
        width = _WIDTHS[0]
        self.conditions = nn.Sequential(Conv(HINTS, CONDITIONS, 1), nn.ReLU())
        self.read = Conv(6, width, 4, stride=2, gain=0.7)
        self.read_coarse = Conv(7, width, 1, gain=0.5)
        self.body = Level(_WIDTHS, _DEPTHS, surveys=True)
        self.write = Conv(width, 4 * 4, 3, gain=0.02)
        self.error = nn.Sequential(Conv(width, 32, 1), nn.ReLU(), Conv(32, 4 * 3, 1, gain=0.02))
        self.levels = nn.Sequential(
            Conv(width, 48, 2, stride=2), nn.ReLU(), Conv(48, LEVELS, 1, gain=0.02)
        )

    @property
    def writers(self) -> list[nn.Parameter]:
        return [self.get_parameter(f"{name}.weight") for name in ("write", "error.2", "levels.2")]

    def forward(self, observed: Tensor, missing: Tensor, hints: Tensor) -> dict[str, Tensor]:
        smooth = box_mean(observed, 5)
        detail, half = observed - smooth, functional.avg_pool2d(smooth, 2)
        # A mean of square roots, which neither a flat area nor a star can take over.
        roots = functional.avg_pool2d(detail.abs().mean(1, keepdim=True), 2).sqrt()
        contrast = box_mean(roots, _CONTRAST_SIDE).square() + _LEAST_CONTRAST
        fine_contrast = functional.pixel_shuffle(torch.cat([contrast] * 4, 1), 2)
        fine = [limited(detail / fine_contrast, _MOST_DETAIL) * 0.6, missing]
        coarse = [
            limited((half - box_mean(half, _SHADING_SIDE)) / contrast, _MOST_DETAIL) * 0.6,
            limited(half * 2 - 1, 2.0),
            limited(contrast.log() + 4, 3.0) * 0.6,
        ]
        with reduced_precision(self, observed):
            features = self.read(torch.cat(fine, 1)) + self.read_coarse(torch.cat(coarse, 1))
            features = self.body(features, self.conditions(hints))
            written, error, levels = (
                self.write(features),
                self.error(features),
                self.levels(features),
            )
        noise, trust = torch.split(functional.pixel_shuffle(written.float(), 2), [3, 1], 1)
        std = torch.exp(limited(error.float() * 2 - 1, _MOST_LOG_RATIO)) * contrast
        levels = torch.exp(limited(box_mean(levels.float(), 3) * 2, _MOST_LOG_RATIO))
        return {
            "noise": noise * fine_contrast + detail * limited(trust, 1.5),
            "noise_std": functional.pixel_shuffle(std, 2),
            "noise_levels": levels * functional.avg_pool2d(contrast, 2),
        }
