"""Muon for dense convolutions and Adam for the rest, with one schedule."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vble_models.layers import Conv, has_bfloat16
from vble_models.weights import grown

_WARM_UP_STEPS, _DECAY_SHARE = 40, 0.7
_MOMENTUM, _WEIGHT_DECAY = 0.95, 0.02


class Optimiser:
    """`groups` are Adam's; the dense convolutions of `module` not in them move at `matrix_step`.

    torch's own Muon always works in bfloat16, which is slow on many CPUs.
    """

    def __init__(
        self, module: nn.Module, matrix_step: float, groups: Sequence[tuple[list[Any], float]]
    ) -> None:
        self._convs = [
            part for part in module.modules() if isinstance(part, Conv) and part.is_masked
        ]
        taken = {weight for weights, _ in groups for weight in weights}
        convs = [m for m in module.modules() if isinstance(m, nn.Conv2d | nn.ConvTranspose2d)]
        dense = [conv.weight for conv in convs if conv.groups == 1 and conv.weight not in taken]
        self._momenta = {weight: torch.zeros_like(weight) for weight in dense}
        self.weights = list(module.parameters())
        rest = [w for w in self.weights if w not in taken and w not in self._momenta]
        groups = [*groups, (rest, 4e-3)]
        self._matrix_step, self._steps = matrix_step, [step for _, step in groups]
        self._adam = torch.optim.Adam([{"params": w} for w, _ in groups], betas=(0.9, 0.98))
        self._adam_weights = [weight for weights, _ in groups for weight in weights]
        self.done = 0

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], steps: int, boldness: float) -> None:
        """One of `steps` steps, with a gradient for each of `weights`."""
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = gradient
        for conv in self._convs:
            assert conv.weight.grad is not None
            conv.weight.grad = conv.weight.grad * conv.mask
        nn.utils.clip_grad_norm_(self.weights, 1.0, error_if_nonfinite=True)

        pace = min((self.done + 1) / _WARM_UP_STEPS, 1, (1 - self.done / steps) / _DECAY_SHARE)
        pace *= boldness
        for group, size in zip(self._adam.param_groups, self._steps, strict=True):
            group["lr"] = pace * size
        self._adam.step()
        for matrix, momentum in self._momenta.items():
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            direction = _orthogonalised(matrix.grad.lerp(momentum, _MOMENTUM).flatten(1))
            size = pace * self._matrix_step
            matrix.mul_(1 - size * _WEIGHT_DECAY)
            # Scaled to the RMS of a typical Adam step.
            matrix.sub_(
                direction.reshape(matrix.shape), alpha=size * 0.2 * max(direction.shape) ** 0.5
            )
        for conv in self._convs:
            conv.weight.mul_(conv.mask)
        self.done += 1

    def state_dict(self) -> dict[str, Any]:
        momenta = list(self._momenta.values())
        return {"done": self.done, "momenta": momenta, "adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Weights that the module has gained since, which come last in each list, start afresh."""
        self.done = state["done"]
        for momentum, saved in zip(self._momenta.values(), state["momenta"], strict=False):
            momentum.copy_(grown(saved, momentum))
        adam, moments = self._adam.state_dict(), state["adam"]["state"]
        for group, saved in zip(adam["param_groups"], state["adam"]["param_groups"], strict=True):
            for index, old in zip(group["params"], saved["params"], strict=False):
                if old in moments:
                    weight = self._adam_weights[index]
                    adam["state"][index] = {n: grown(v, weight) for n, v in moments[old].items()}
        self._adam.load_state_dict(adam)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Singular values brought near 1 by Newton-Schulz steps, with Jordan's (2024) coefficients."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (torch.linalg.norm(matrix) + 1e-7)
    if has_bfloat16(matrix):
        matrix = matrix.bfloat16()
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
