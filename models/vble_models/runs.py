"""What every training run shares: steps that depend only on their number, and checkpoints."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vble_models.optimiser import Optimiser
from vble_models.weights import Weights
from vble_rt.base.atomic import atomic_path

CHECKPOINT_FORMAT = 2  # format 1 has no noise estimator, and a head that reads less

_FINE_TUNING_BOLDNESS = 0.3
_SECONDS_BETWEEN_CHECKPOINTS = 60

# The loss and its gradients, for a step's own stream of random numbers.
Descent = Callable[[np.random.Generator], tuple[float, Sequence[Tensor]]]


class Run(ABC):
    optimisers: dict[str, Optimiser]

    def __init__(self, architecture: str, checkpoint: Path, seed: int, device: str) -> None:
        self.architecture, self.seed = architecture, seed
        self._checkpoint, self._device = checkpoint, device
        self.inherited: list[str] = []
        """The parts that are fine-tuned, and so take smaller steps."""
        self.recipe: dict[str, Any] = {}
        """The options that the run began with."""

    def save(self) -> None:
        state = {
            "format": CHECKPOINT_FORMAT,
            "architecture": self.architecture,
            "seed": self.seed,
            "recipe": self.recipe,
            "inherited": self.inherited,
            "state_dict": self._weights(),
            "optimisers": {name: item.state_dict() for name, item in self.optimisers.items()},
        }
        with atomic_path(self._checkpoint) as temporary:
            torch.save(state, temporary)

    def resume(self, state: dict[str, Any]) -> None:
        """`state` has passed `check_resumable`."""
        self.seed, self.inherited, self.recipe = state["seed"], state["inherited"], state["recipe"]
        for name, saved in state["optimisers"].items():
            self.optimisers[name].load_state_dict(saved)
        self._load_weights(state["state_dict"])

    def _place(self, module: nn.Module, **layout: Any) -> None:
        try:
            module.to(self._device, **layout)
        except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
            raise ValueError(f"cannot train on device {self._device!r}: {error}") from error

    def _run(self, part: str, descend: Descent, steps: int) -> Iterator[float]:
        optimiser, saved = self.optimisers[part], time.monotonic()
        boldness = _FINE_TUNING_BOLDNESS if part in self.inherited else 1.0
        while optimiser.done < steps:
            figure, gradients = descend(np.random.default_rng([self.seed, optimiser.done]))
            optimiser.step(gradients, steps, boldness)
            if optimiser.done == steps or time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                self.save()
                saved = time.monotonic()
            yield figure

    @abstractmethod
    def _weights(self) -> Weights: ...

    @abstractmethod
    def _load_weights(self, weights: Weights) -> None: ...


def check_resumable(state: dict[str, Any], architecture: str) -> None:
    if state.get("format") not in range(1, CHECKPOINT_FORMAT + 1):
        raise ValueError(f"not a training checkpoint of format {CHECKPOINT_FORMAT} or older")
    if state.get("architecture") != architecture:
        raise ValueError(f"it is a run of {state.get('architecture')}, not of {architecture}")
