"""Resumable training: first the autoencoder, then the head that finishes its restorations."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vble_models.autoencoder import NAME, RATES, LappedAutoencoder
from vble_models.cases import Case, read_case
from vble_models.crops import draw_batch
from vble_models.head import Head
from vble_models.head_training import head_losses
from vble_models.optimiser import Optimiser
from vble_models.runs import Run
from vble_models.weights import Weights, load_weights, load_with_head
from vble_rt.finish.head import Turn
from vble_rt.priors.prior import Prior

BATCH, CROP = 8, 96


class Trainer(Run):
    def __init__(self, checkpoint: Path, seed: int = 0, device: str = "cpu") -> None:
        super().__init__(NAME, checkpoint, seed, device)
        torch.manual_seed(seed)
        self.model, self.head = LappedAutoencoder(), Head()
        self._place(self.model)
        self._place(self.head, memory_format=torch.channels_last)
        transforms = [self.model.analysis, self.model.synthesis]
        # Muon would at once undo the small start of the layers that write the results.
        writers = [one.get_parameter("write.weight") for one in self.head.passes]
        self.optimisers = {
            "autoencoder": Optimiser(self.model, 2e-3, [(transforms, 1e-4)]),
            "head": Optimiser(self.head, 1.4e-3, [(writers, 7e-4)]),
        }

    @property
    def has_head(self) -> bool:
        return "head" in self.inherited or self.optimisers["head"].done > 0

    def start_from(self, prior: Prior) -> None:
        load_weights(self.model, prior, "model.")
        self.inherited = ["autoencoder"]
        if prior.manifest.head:
            load_weights(self.head, prior, "head.")
            self.inherited.append("head")

    def train_autoencoder(self, images: Sequence[Image.Image], steps: int) -> Iterator[float]:
        """Train until `steps` are done, yielding each loss and saving checkpoints on the way."""

        def descend(rng: np.random.Generator) -> tuple[float, Sequence[Tensor]]:
            torch.manual_seed(int(rng.integers(2**63)))
            batch = draw_batch(images, BATCH, CROP, rng).to(self._device)
            # Every batch spans the range of rates, evenly on a log scale.
            positions = (torch.arange(BATCH) + torch.rand(BATCH)).to(batch.device) / BATCH
            rates = RATES[0] * (RATES[1] / RATES[0]) ** positions
            distortion, divergence = self.model(batch, rates.view(-1, 1, 1, 1))
            # High rates cost more nats, and would otherwise drown the low ones.
            balance = (math.sqrt(math.prod(RATES)) / rates) ** 0.7
            loss = ((distortion + divergence) * balance).mean() / CROP**2
            return loss.item(), torch.autograd.grad(loss, self.optimisers["autoencoder"].weights)

        return self._run("autoencoder", descend, steps)

    def train_head(self, cases: Sequence[Path], steps: int) -> Iterator[float]:
        """As `train_autoencoder`, yielding each batch's gain in dB."""

        def half_batch(half: Sequence[Case], turn: int) -> tuple[float, Sequence[Tensor]]:
            losses = head_losses(self.head, half, Turn(turn))
            gradients = torch.autograd.grad(losses.sum() / BATCH, self.optimisers["head"].weights)
            return losses[:, 0].sum().item() / BATCH * -10 / math.log(10), gradients

        def descend(rng: np.random.Generator) -> tuple[float, Sequence[Tensor]]:
            chosen, turns = rng.integers(len(cases), size=(2, BATCH // 2)), rng.integers(8, size=2)
            # Read in this thread: np.load parses with `ast`, which Python 3.11 cannot do in two.
            halves = [[read_case(cases[index]) for index in half] for half in chosen]
            gains, gradients = zip(*pool.map(half_batch, halves, turns.tolist()), strict=True)
            return sum(gains), [first + second for first, second in zip(*gradients, strict=True)]

        # Two half batches at once keep the cores busier than one batch of such small layers.
        threads = torch.get_num_threads()
        torch.set_num_threads(max(threads // 2, 1))
        try:
            with ThreadPoolExecutor(
                min(threads, 2), "head", torch.set_flush_denormal, (True,)
            ) as pool:
                yield from self._run("head", descend, steps)
        finally:
            torch.set_num_threads(threads)

    def _weights(self) -> Weights:
        head = self.head.state_dict(prefix="head.") if self.has_head else {}
        return self.model.state_dict() | head

    def _load_weights(self, weights: Weights) -> None:
        load_with_head(weights, self.model, self.head)
