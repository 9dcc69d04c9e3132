"""From an architecture's name and a checkpoint to a model, and on to a prior file."""

from pathlib import Path

from torch import nn

from vble_export.checkpoints import read_weights
from vble_export.exporter import export_prior
from vble_models.architectures import CODECS, PUBLISHED, from_weights, import_compressai
from vble_models.autoencoder import NAME
from vble_models.networks import Networks
from vble_models.vae import VAE
from vble_models.weights import Weights
from vble_rt.priors.prior import Prior

ARCHITECTURES = (*PUBLISHED, NAME)


def check_architecture(name: str) -> None:
    if name not in ARCHITECTURES:
        raise ValueError(f"unknown architecture {name!r}; use one of {', '.join(ARCHITECTURES)}")


def load_model(architecture: str, checkpoint: Path, key: str | None = None) -> nn.Module:
    check_architecture(architecture)
    weights = read_weights(checkpoint, key)
    if (model := _fitted(architecture, weights)) is not None:
        return model
    fitting = next((name for name in ARCHITECTURES if _fitted(name, weights) is not None), None)
    hint = f"they fit {fitting}" if fitting else "they fit no architecture that vble-rt knows"
    raise ValueError(f"{checkpoint}: its weights do not fit {architecture}; {hint}")


def export_model(architecture: str, model: nn.Module, output: Path) -> None:
    if architecture in CODECS:
        import_compressai()
        from vble_export.compressai_models import Codec

        codec = Codec(architecture, model)
        export_prior(codec, output, codec.traceable())
    elif isinstance(model, Networks):
        export_networks(model, output)
    else:
        assert isinstance(model, VAE)
        export_prior(model, output)


def export_networks(networks: Networks, output: Path | None = None) -> Prior:
    """Those that have been trained."""
    trained = {name: getattr(networks, name) for name in networks.trained - {"autoencoder"}}
    return export_prior(networks.autoencoder, output, **trained)


def _fitted(name: str, weights: Weights) -> nn.Module | None:
    if name != NAME:
        return from_weights(name, weights)
    try:
        return Networks().load(weights)
    except RuntimeError:
        return None
