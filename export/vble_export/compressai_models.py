"""CompressAI's models as priors."""

from __future__ import annotations

import copy
from typing import Any

import torch
from compressai.layers import GDN, MaskedConv2d
from compressai.models import (
    JointAutoregressiveHierarchicalPriors,
    MeanScaleHyperprior,
    ScaleHyperprior,
)
from compressai.ops import LowerBound
from torch import Tensor, nn
from torch.nn import functional

from vble_rt.autodiff.rules import LOWER_BOUND_MARK
from vble_rt.priors.manifest import Manifest


class Codec(nn.Module):
    """Any of CompressAI's seven image models, with neither latent rounded."""

    def __init__(self, name: str, codec: nn.Module) -> None:
        super().__init__()
        stride = 64 if isinstance(codec, ScaleHyperprior) else 16
        self.manifest = Manifest(name, stride, channels=3, family="uniform", margin=48)
        self.codec: Any = codec
        self.bottleneck_likelihood: nn.Module = _Likelihood(codec.entropy_bottleneck)

    def encode(self, image: Tensor, rate: Tensor) -> Tensor:
        latent: Tensor = self.codec.g_a(image)
        return latent

    def decode(self, latent: Tensor, rate: Tensor) -> Tensor:
        image: Tensor = self.codec.g_s(latent)
        return image

    def rate_terms(self, latent: Tensor, latent_mean: Tensor) -> dict[str, Tensor]:
        codec = self.codec
        if not isinstance(codec, ScaleHyperprior):
            return {"latent_nats": self._nats(latent)}
        predicts_means = isinstance(codec, MeanScaleHyperprior)
        side = codec.h_a(latent_mean if predicts_means else latent_mean.abs())
        scale, terms = codec.h_s(side), {"side": side, "side_nats": self._nats(side)}
        if isinstance(codec, JointAutoregressiveHierarchicalPriors):
            scale = codec.entropy_parameters(
                torch.cat([scale, codec.context_prediction(latent)], 1)
            )
        if predicts_means:
            scale, terms["prior_mean"] = scale.split(codec.M, 1)
        return {**terms, "prior_scale": codec.gaussian_conditional.lower_bound_scale(scale)}

    def _nats(self, values: Tensor) -> Tensor:
        bound = self.codec.entropy_bottleneck.likelihood_lower_bound
        return -torch.log(bound(self.bottleneck_likelihood(values)))

    @torch.no_grad()
    def traceable(self) -> Codec:
        """A copy in which the layers that rework their weights on every call hold plain ones."""
        frozen = copy.deepcopy(self)
        frozen.bottleneck_likelihood = _PlainLikelihood(self.codec.entropy_bottleneck)
        _freeze(frozen)
        return frozen


def _freeze(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, GDN):
            setattr(module, name, _PlainGDN(child))
        elif isinstance(child, MaskedConv2d):
            setattr(module, name, _conv(child.weight * child.mask, child.bias))
        elif isinstance(child, LowerBound):
            setattr(module, name, _MarkedLowerBound(child.bound))
        else:
            _freeze(child)


def _conv(weight: Tensor, bias: Tensor, groups: int = 1) -> nn.Conv2d:
    outputs, inputs, size, _ = weight.shape
    conv = nn.Conv2d(inputs * groups, outputs, size, padding=size // 2, groups=groups)
    conv.load_state_dict({"weight": weight, "bias": bias})
    return conv


class _PlainGDN(nn.Module):
    def __init__(self, gdn: GDN) -> None:
        super().__init__()
        self.inverse = gdn.inverse
        self.norm = _conv(gdn.gamma_reparam(gdn.gamma)[..., None, None], gdn.beta_reparam(gdn.beta))

    def forward(self, features: Tensor) -> Tensor:
        norm = torch.sqrt(self.norm(features * features))
        return features * norm if self.inverse else features / norm


class _MarkedLowerBound(nn.Module):
    """Max, marked so that the runtime lets a gradient through if it leads back above the bound."""

    def __init__(self, bound: Tensor) -> None:
        super().__init__()
        self.bound = nn.Parameter(bound.clone())

    def forward(self, value: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "Max",
            (value, self.bound),
            dtype=value.dtype,
            shape=value.shape,
            metadata_props={LOWER_BOUND_MARK: "1"},
        )


class _Likelihood(nn.Module):
    """CompressAI's own, in float64: in float32 its upper tail is lost to rounding."""

    def __init__(self, bottleneck: Any) -> None:
        super().__init__()
        self.bottleneck = bottleneck

    def forward(self, values: Tensor) -> Tensor:
        by_channel = values.transpose(0, 1).double()
        exact = copy.deepcopy(self.bottleneck).double()
        likelihood: Tensor = exact._likelihood(by_channel.flatten(1)[:, None])[0]
        return likelihood.view_as(by_channel).transpose(0, 1).float()


class _PlainLikelihood(nn.Module):
    """The entropy bottleneck's tiny network per channel, as grouped 1×1 convolutions."""

    def __init__(self, bottleneck: Any) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            _conv(
                functional.softplus(matrix).flatten(0, 1)[..., None, None],
                bias.flatten(),
                len(bias),
            )
            for matrix, bias in zip(bottleneck.matrices, bottleneck.biases, strict=True)
        )
        self.factors = nn.ParameterList(
            torch.tanh(factor).view(1, -1, 1, 1) for factor in bottleneck.factors
        )

    def forward(self, values: Tensor) -> Tensor:
        upper, lower = self._logits(values + 0.5), self._logits(values - 0.5)
        # σ(u) − σ(l) = σ(u) σ(−l) (1 − exp(l − u)), which keeps its precision in both tails.
        return _sigmoid(upper) * _sigmoid(-lower) * (1 - torch.exp(lower - upper))

    def _logits(self, logits: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            logits = layer(logits)
            if index < len(self.factors):
                logits = logits + self.factors[index] * torch.tanh(logits)
        return logits


def _sigmoid(logits: Tensor) -> Tensor:
    # ONNX Runtime's Sigmoid has an absolute error of 1e-7, which is more than a tail's value.
    return 1 / (1 + torch.exp((-logits).clamp(max=40)))
