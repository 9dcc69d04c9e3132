"""The two plain VAEs of the VBLE paper's appendix B.2, with p(z) = N(0, I)."""

import math

import torch
from torch import Tensor, nn

from vble_rt.priors.manifest import Manifest

HALVINGS = {"vae-v1": 4, "vae-v2": 6}


class VAE(nn.Module):
    """5×5 convolutions, with batch normalisation and leaky ReLUs between them."""

    def __init__(self, name: str, width: int = 192) -> None:
        super().__init__()
        halvings = HALVINGS[name]
        stride = 2**halvings
        self.manifest = Manifest(name, stride, channels=3, family="gaussian", margin=2 * stride)
        widths = [3, *[width] * halvings]
        self.encoder = _chain(
            *(nn.Conv2d(inputs, width, 5, 2, 2) for inputs in widths[:-1]),
            nn.Conv2d(width, 2 * width, 5, 1, 2),
        )
        self.decoder = _chain(
            nn.Conv2d(width, width, 5, 1, 2),
            *(nn.ConvTranspose2d(width, outputs, 5, 2, 2, 1) for outputs in reversed(widths[:-1])),
        )
        # Of p(x | z): the paper's γ, learnt with the rest.
        self.log_error = nn.Parameter(torch.tensor(math.log(0.05)))

    def encode(self, image: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_width = self.encoder(image).float().split(self.decoder[0].in_channels, 1)
        return mean, torch.exp(log_width)

    def decode(self, latent: Tensor, rate: Tensor) -> Tensor:
        image: Tensor = self.decoder(latent).float()
        return image

    def rate_terms(self, latent: Tensor, latent_mean: Tensor) -> dict[str, Tensor]:
        return {}

    def forward(self, image: Tensor) -> Tensor:
        """The negative ELBO in nats, up to a constant, summed over the batch."""
        unused = torch.ones(())
        mean, width = self.encode(image, unused)
        decoded = self.decode(mean + width * torch.randn_like(mean), unused)
        distortion = ((decoded - image) / self.log_error.exp()).square() / 2 + self.log_error
        divergence = (mean.square() + width.square() - 1) / 2 - width.log()
        return distortion.sum() + divergence.sum()


def _chain(*convs: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    layers: list[nn.Module] = []
    for conv in convs[:-1]:
        layers += [conv, nn.BatchNorm2d(conv.out_channels), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, convs[-1])
