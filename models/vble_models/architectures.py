"""The published architectures by name: CompressAI's codecs and the paper's VAEs."""

import textwrap
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vble_models.vae import HALVINGS, VAE
from vble_models.weights import Weights

# By class, as the zoo's own function for the ReLU model returns the GDN one.
CODECS = {
    "bmshj2018-factorized": "FactorizedPrior",
    "bmshj2018-factorized-relu": "FactorizedPriorReLU",
    "bmshj2018-hyperprior": "ScaleHyperprior",
    "mbt2018-mean": "MeanScaleHyperprior",
    "mbt2018": "JointAutoregressiveHierarchicalPriors",
    "cheng2020-anchor": "Cheng2020Anchor",
    "cheng2020-attn": "Cheng2020Attention",
}
PUBLISHED = (*CODECS, *HALVINGS)

# Of a codec's buffers, the only ones that a user sets. The rest are constants, or coding tables.
_CODEC_SETTINGS = ("lower_bound_scale.bound", "likelihood_lower_bound.bound")


def import_compressai() -> Any:
    # It takes seconds to import, and warns of deprecations that users cannot act on.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import compressai
    return compressai


def build(name: str, width: int, latents: int | None = None) -> nn.Module:
    """With random weights. `latents` defaults to `width`, as it must for cheng2020 and the VAEs."""
    if name in HALVINGS:
        return VAE(name, width)
    widths = [width] if name.startswith("cheng2020") else [width, latents or width]
    codec: nn.Module = getattr(import_compressai().models, CODECS[name])(*widths)
    return codec


def from_weights(name: str, weights: Weights) -> nn.Module | None:
    """The model with the widths that `weights` have, or None if they do not fit it."""
    first = "encoder.0" if name in HALVINGS else "g_a.0.conv1" if "cheng" in name else "g_a.0"
    if (filters := weights.get(f"{first}.weight")) is None or filters.ndim != 4:
        return None
    last = weights.get("g_a.6.weight", filters)
    model = build(name, len(filters), len(last))
    state = model.state_dict()
    needed = set(state)
    if name in CODECS:
        renamed = import_compressai().zoo.pretrained.load_pretrained(weights)
        weights = import_compressai().models.utils.remap_old_keys("entropy_bottleneck", renamed)
        needed = {key for key, _ in model.named_parameters()}
        # Half precision has rounded them, some to zero.
        needed |= {
            key
            for key, value in weights.items()
            if key.endswith(_CODEC_SETTINGS) and value.dtype == torch.float32
        }
    fits = weights.keys() <= state.keys() and all(
        key in weights and weights[key].shape == state[key].shape for key in needed
    )
    if not fits:
        return None
    model.load_state_dict(state | {key: weights[key] for key in needed})
    return model


def from_zoo(name: str, quality: int) -> nn.Module:
    """CompressAI's weights for the least squared error, from its own address and cache."""
    zoo = import_compressai().zoo
    qualities = zoo.image.model_urls.get(name, {}).get("mse")
    if not qualities:
        raise ValueError(f"CompressAI publishes no weights for {name}; give a checkpoint")
    if quality not in qualities:
        raise ValueError(f"{name} has the qualities 1 to {max(qualities)}, not {quality}")
    url = qualities[quality]
    try:
        # The zoo's own loader leaves torch.hub's default, which would run any code in the file.
        weights = torch.hub.load_state_dict_from_url(url, weights_only=True)
        architecture = zoo.image.model_architectures[name]
        codec: nn.Module = architecture.from_state_dict(zoo.pretrained.load_pretrained(weights))
    except Exception as error:
        cause, cache = textwrap.shorten(str(error), 80), Path(torch.hub.get_dir(), "checkpoints")
        raise OSError(f"cannot load {url} ({cause}); put a whole copy in {cache}") from error
    return codec
