"""The default prior: a multi-rate compressive autoencoder, shaped for a cheap VBLE step.

A lapped linear transform carries the signal and small gated networks correct it. Images are
multiplied by `rate` on the way in and divided by it on the way out, so that the training noise
and the distortion both have unit variance at any rate, and one set of weights serves them all.
Only the corrections train in reduced precision: it is too coarse for the linear paths.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from vble_models.lapped import BLOCK, lapped_basis
from vble_models.layers import Conv, reduced_precision
from vble_rt.priors.manifest import Manifest

LATENTS = 128
RATES = (8.0, 80.0)
NAME = "vble-lapped"

_FOLDED = 3 * 4 * 4  # channels of an image at a quarter of its resolution
_ENCODER_WIDTH, _DECODER_WIDTH, _CONTEXT_WIDTH = 96, 64, 128
_ENCODER_DEPTH, _DECODER_DEPTH, _CONTEXT_DEPTH = 2, 4, 1


class GatedBlock(nn.Module):
    def __init__(self, width: int, mask: Tensor | None = None) -> None:
        super().__init__()
        self.spatial = Conv(width, width, 3, mask)
        self.gate = Conv(width, width, 1, mask)
        self.mix = Conv(width, width, 1, mask, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        signal = self.spatial(features)
        update: Tensor = self.mix(signal * torch.sigmoid(self.gate(functional.relu(signal))))
        return features + update


class ContextModel(nn.Module):
    """p(z), coarse to fine.

    A coefficient is predicted from all coarser channels around it, and from its own channel's
    neighbours that come before it in raster order.
    """

    def __init__(self) -> None:
        super().__init__()
        # A hidden unit of rank r sees the channels below r, and feeds those from r on.
        channels = torch.arange(LATENTS).repeat(2)[:, None, None]
        ranks = ((torch.arange(_CONTEXT_WIDTH) / _CONTEXT_WIDTH) ** 1.5 * (LATENTS - 1))[
            :, None, None
        ]
        self.coarser = nn.Sequential(
            Conv(2 * LATENTS, _CONTEXT_WIDTH, 1, ranks[:, None] > channels),
            *(GatedBlock(_CONTEXT_WIDTH, ranks[:, None] >= ranks) for _ in range(_CONTEXT_DEPTH)),
            Conv(_CONTEXT_WIDTH, 2 * LATENTS, 1, channels[:, None] >= ranks, gain=0.05),
        )
        earlier = (torch.arange(9) < 4).view(3, 3)
        self.own_mean = Conv(LATENTS, LATENTS, 3, earlier, gain=0, groups=LATENTS)
        self.own_scale = Conv(LATENTS, LATENTS, 3, earlier, gain=0, groups=LATENTS)
        self.own_mean.weight.data[:3, 0, [0, 1], [1, 0]] = 0.5
        self.own_scale.weight.data[3:] = 0.14 * earlier

    def forward(self, latent: Tensor, typical: Tensor) -> tuple[Tensor, Tensor]:
        magnitude = torch.log(latent.abs() + 0.5)
        with reduced_precision(self, latent):
            predicted = self.coarser(torch.cat([latent / typical, magnitude], 1))
        mean, log_scale = predicted.float().split(LATENTS, 1)
        log_scale = log_scale + self.own_scale(magnitude)
        return mean * typical + self.own_mean(latent), torch.exp(log_scale.clamp(max=10)) + 1


class LappedAutoencoder(nn.Module):
    """An image of 8n pixels has n + 1 latent positions, so that filters lap its edges too."""

    typical: Tensor
    manifest = Manifest(NAME, stride=BLOCK, channels=3, family="gaussian", margin=16, rates=RATES)

    def __init__(self) -> None:
        super().__init__()
        basis, responses = lapped_basis(LATENTS)
        self.register_buffer("typical", responses.view(1, -1, 1, 1), persistent=False)
        self.analysis = nn.Parameter(basis)
        # The transposed convolution in sub-pixel form: 2×2 taps, then two pixel shuffles.
        phases = basis.view(LATENTS, 3, 2, 2, 4, 2, 2, 4).flip(2, 5).permute(1, 4, 7, 3, 6, 0, 2, 5)
        self.synthesis = nn.Parameter(phases.reshape(4 * _FOLDED, LATENTS, 2, 2))
        self.shrinkage = nn.Parameter(torch.ones(1, LATENTS, 1, 1))
        self.encoder = nn.Sequential(
            Conv(2 * LATENTS, _ENCODER_WIDTH, 1),
            *(GatedBlock(_ENCODER_WIDTH) for _ in range(_ENCODER_DEPTH)),
            Conv(_ENCODER_WIDTH, 2 * LATENTS, 1, gain=0.05),
        )
        self.decoder = nn.Sequential(
            Conv(_FOLDED, _DECODER_WIDTH, 1, gain=0.25),
            *(GatedBlock(_DECODER_WIDTH) for _ in range(_DECODER_DEPTH)),
            Conv(_DECODER_WIDTH, _FOLDED, 3, gain=0.02),
        )
        self.context = ContextModel()
        self.context.own_scale.bias = nn.Parameter(0.3 * responses.log())

    def encode(self, image: Tensor, rate: Tensor) -> Tensor:
        padded = functional.pad((image - 0.5) * rate, (BLOCK,) * 4, mode="reflect")
        coefficients = functional.conv2d(padded, self.analysis, stride=BLOCK)
        energy = torch.log(coefficients * coefficients + 1)
        with reduced_precision(self, image):
            predicted = self.encoder(torch.cat([coefficients / self.typical, energy * 0.5], 1))
        gate, correction = predicted.float().split(LATENTS, 1)
        latent: Tensor = coefficients * torch.sigmoid(gate + self.shrinkage * energy) + correction
        return latent

    def decode(self, latent: Tensor, rate: Tensor) -> Tensor:
        linear = functional.pixel_shuffle(functional.conv2d(latent, self.synthesis), 2)
        with reduced_precision(self, latent):
            correction = self.decoder(linear)
        return functional.pixel_shuffle(linear + correction.float(), 4) / rate + 0.5

    def rate_terms(self, latent: Tensor, latent_mean: Tensor) -> dict[str, Tensor]:
        mean, scale = self.context(latent, self.typical)
        return {"prior_mean": mean, "prior_scale": scale}

    def forward(self, image: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
        """The two terms of the negative ELBO for each image, in nats: distortion and rate."""
        mean = self.encode(image, rate)
        latent = mean + torch.randn_like(mean)
        distortion = ((self.decode(latent, rate) - image) * rate).square() / 2
        prior_mean, scale = self.context(latent, self.typical)
        divergence = ((mean - prior_mean).square() + 1) / (2 * scale.square()) + scale.log() - 0.5
        return distortion.sum((1, 2, 3)), divergence.sum((1, 2, 3))
