"""A prior from a user's own `torch.nn.Module`s."""

import os

from torch import Tensor, nn

from vble_export.exporter import export_prior
from vble_rt.priors.manifest import Manifest
from vble_rt.priors.prior import Prior


def export_modules(
    encoder: nn.Module,
    decoder: nn.Module,
    path: str | os.PathLike[str] | None = None,
    *,
    stride: int,
    latent_prior: nn.Module | None = None,
    channels: int = 3,
    family: str = "gaussian",
    margin: int | None = None,
) -> Prior:
    """Export fully convolutional modules for NCHW images on a 0-1 scale.

    Args:
        encoder: From an image to its latent, or to the latent's mean and standard deviation.
        decoder: From a latent to its image.
        path: Where to write the prior. Nothing is written if the export does not match.
        stride: What an image's sides must be a multiple of.
        latent_prior: From a latent to the mean and standard deviation of p(z). By default, p(z)
            is the standard normal.
        channels: 1 or 3.
        family: The noise that the latent was trained with: "gaussian" or "uniform".
        margin: The pixels that a tile's cut edge disturbs. By default, two strides.
    """
    margin = min(2 * stride, 256) if margin is None else margin
    manifest = Manifest(type(decoder).__name__, stride, channels, family, margin)
    return export_prior(_Assembled(encoder, decoder, latent_prior, manifest), path)


class _Assembled(nn.Module):
    def __init__(
        self, encoder: nn.Module, decoder: nn.Module, prior: nn.Module | None, manifest: Manifest
    ) -> None:
        super().__init__()
        self.encoder, self.decoder, self.prior, self.manifest = encoder, decoder, prior, manifest

    def encode(self, image: Tensor, rate: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        latent: Tensor | tuple[Tensor, Tensor] = self.encoder(image)
        return latent

    def decode(self, latent: Tensor, rate: Tensor) -> Tensor:
        image: Tensor = self.decoder(latent)
        return image

    def rate_terms(self, latent: Tensor, latent_mean: Tensor) -> dict[str, Tensor]:
        if self.prior is None:
            return {}
        mean, scale = self.prior(latent)
        # Broadcast by arithmetic: `expand_as` would need the operator Shape.
        return {"prior_mean": mean + 0 * latent, "prior_scale": scale + 0 * latent}
