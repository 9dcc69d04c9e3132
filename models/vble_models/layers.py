"""Layers that the autoencoder and the head share."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional


class Conv(nn.Conv2d):
    """A convolution whose weights are zero outside `mask`. Training keeps them so."""

    mask: Tensor

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        mask: Tensor | None = None,
        gain: float = 1.0,
        groups: int = 1,
        stride: int = 1,
    ) -> None:
        super().__init__(inputs, outputs, size, stride, (size - 1) // 2, groups=groups)
        self.is_masked = mask is not None
        mask = torch.ones_like(self.weight) if mask is None else mask.expand_as(self.weight).float()
        self.register_buffer("mask", mask, persistent=False)
        fan_in = mask.sum() / outputs
        self.weight.data = torch.randn_like(self.weight) * mask * gain / fan_in.sqrt()
        self.bias = nn.Parameter(torch.zeros(outputs))


def limited(values: Tensor, limit: float) -> Tensor:
    return torch.tanh(values / limit) * limit


def box_mean(planes: Tensor, side: int) -> Tensor:
    """Over the part of an odd square that lies inside the image."""
    for size in (side, 1), (1, side):
        padding = size[0] // 2, size[1] // 2
        planes = functional.avg_pool2d(planes, size, 1, padding, count_include_pad=False)
    return planes


def for_training(module: nn.Module, planes: Tensor) -> Tensor:
    """In the memory layout that trains fastest."""
    return planes.contiguous(memory_format=torch.channels_last) if module.training else planes


def has_bfloat16(sample: Tensor) -> bool:
    """Whether the tensor's device has it. A CPU that has to emulate it is ten times slower."""
    return sample.is_cuda or torch.cpu._is_avx512_bf16_supported()


def reduced_precision(module: nn.Module, sample: Tensor) -> AbstractContextManager[object]:
    """bfloat16, in training only."""
    if module.training and has_bfloat16(sample):
        return torch.autocast(sample.device.type, torch.bfloat16)
    return nullcontext()
