"""LPIPS, for `vble-rt evaluate`."""

import math

import torch
import torchvision  # noqa: F401  (torchmetrics needs it, and would not name it when it is absent)
from torchmetrics.image import LearnedPerceptualImagePatchSimilarity

from vble_rt.scoring.evaluation import Trial

_SMALLEST_SIDE = 16  # VGG halves the image four times


class Lpips:
    """With VGG16, whose weights torchvision downloads on first use."""

    def __init__(self) -> None:
        try:
            self._metric = LearnedPerceptualImagePatchSimilarity("vgg", normalize=True)
        except OSError as error:
            raise OSError(f"LPIPS needs VGG16's weights, which did not download: {error}") from None

    @torch.no_grad()
    def __call__(self, trial: Trial) -> float:
        """NaN for an image that is too small, or neither grey nor RGB."""
        *size, channels = trial.truth.shape
        if channels not in (1, 3) or min(size) < _SMALLEST_SIDE:
            return math.nan
        pair = (
            (torch.from_numpy(image).float() / 255).clamp(0, 1).movedim(-1, 0).expand(1, 3, -1, -1)
            for image in (trial.image, trial.truth)
        )
        return float(self._metric(*pair))
