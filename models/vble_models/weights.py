"""Weights from the places where they are kept: checkpoints and prior files."""

import torch
from torch import Tensor, nn

from vble_rt.priors.prior import Prior

Weights = dict[str, Tensor]


def load_with_head(weights: Weights, autoencoder: nn.Module, head: nn.Module) -> bool:
    """Load a checkpoint's weights. False if it has none for the head."""
    own = {name: value for name, value in weights.items() if not name.startswith("head.")}
    heads = {name.removeprefix("head."): weights[name] for name in weights if name not in own}
    autoencoder.load_state_dict(own)
    if heads:
        head.load_state_dict(heads)
    return bool(heads)


def load_weights(module: nn.Module, prior: Prior, prefix: str) -> None:
    """Take weights back from an exported prior, the only place the default's are kept."""
    stored = prior.graph.weights
    shapes = {name: value.shape for name, value in module.state_dict().items()}
    if any(prefix + n not in stored or stored[prefix + n].shape != shapes[n] for n in shapes):
        raise ValueError(
            f"this prior of {prior.manifest.name} cannot be fine-tuned as vble-lapped; give its "
            "--architecture, and its checkpoint as --from"
        )
    module.load_state_dict({name: torch.tensor(stored[prefix + name].known) for name in shapes})
