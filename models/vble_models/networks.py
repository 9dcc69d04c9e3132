"""The three networks of a `vble-lapped` prior, and their weights in checkpoints and prior files."""

from __future__ import annotations

import torch
from torch import nn

from vble_models.autoencoder import LappedAutoencoder
from vble_models.estimator import NoiseEstimator
from vble_models.head import Head
from vble_models.weights import Weights, grown
from vble_rt.priors.prior import Prior

_OPTIONAL = ("estimator", "head")
# What a head of format 1 has less of, or lacks.
_GROWN, _ADDED = (".read.weight", ".write.weight", ".write.bias"), "describe."


class Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.autoencoder, self.head = LappedAutoencoder(), Head()
        self.estimator = NoiseEstimator()
        self.trained = {"autoencoder"}
        """The parts that are saved and exported."""

    def weights(self) -> Weights:
        """As a checkpoint holds them."""
        weights = self.autoencoder.state_dict()
        for part in self.trained.intersection(_OPTIONAL):
            weights |= self.get_submodule(part).state_dict(prefix=f"{part}.")
        return weights

    def load(self, weights: Weights) -> Networks:
        """Raises RuntimeError if they do not fit."""
        parts: dict[str, Weights] = {"autoencoder": {}}
        for name, value in weights.items():
            part, _, inner = name.partition(".")
            part, inner = (part, inner) if part in _OPTIONAL else ("autoencoder", name)
            parts.setdefault(part, {})[inner] = value
        if head := parts.get("head"):
            for name, value in self.head.state_dict().items():
                if name.startswith(_ADDED):
                    head.setdefault(name, value)
                elif name.endswith(_GROWN) and name in head:
                    head[name] = grown(head[name], value)
        for part, own in parts.items():
            self.get_submodule(part).load_state_dict(own)
        self.trained = set(parts)
        return self

    def load_prior(self, prior: Prior) -> Networks:
        """Take weights back from an exported prior, the only place the default's are kept."""
        stored = {name.removeprefix("model."): one for name, one in prior.graph.weights.items()}
        self.trained = {"autoencoder", *_OPTIONAL}
        try:
            return self.load(
                {n: torch.tensor(stored[n].known) for n in self.weights() if n in stored}
            )
        except RuntimeError:
            raise ValueError(
                f"this prior of {prior.manifest.name} cannot be fine-tuned as vble-lapped; give "
                "its --architecture, and its checkpoint as --from"
            ) from None
