"""Resumable training: the autoencoder, the noise estimator, and then the head, which reads both."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vble_models.autoencoder import NAME, RATES
from vble_models.cases import Cases
from vble_models.crops import draw_batch
from vble_models.estimator_training import draw_captures, estimator_losses
from vble_models.head_training import head_losses
from vble_models.networks import Networks
from vble_models.optimiser import Optimiser
from vble_models.runs import Run
from vble_models.weights import Weights
from vble_rt.finish.head import Turn
from vble_rt.priors.prior import Prior

BATCH, CROP = 8, 96


class Trainer(Run):
    def __init__(self, checkpoint: Path, seed: int = 0, device: str = "cpu") -> None:
        super().__init__(NAME, checkpoint, seed, device)
        torch.manual_seed(seed)
        self.networks = Networks()
        self.model, self.head = self.networks.autoencoder, self.networks.head
        self.estimator = self.networks.estimator
        self._place(self.model)
        for part in self.head, self.estimator:
            self._place(part, memory_format=torch.channels_last)
        transforms = [self.model.analysis, self.model.synthesis]
        # Muon would at once undo the small start of the layers that write the results.
        self.optimisers = {
            "autoencoder": Optimiser(self.model, 2e-3, [(transforms, 1e-4)]),
            "estimator": Optimiser(self.estimator, 2e-3, [(self.estimator.writers, 1e-3)]),
            "head": Optimiser(self.head, 1.4e-3, [(self.head.writers, 7e-4)]),
        }

    def start_from(self, prior: Prior) -> None:
        self.inherited = sorted(self.networks.load_prior(prior).trained)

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

    def train_estimator(self, images: Sequence[Image.Image], steps: int) -> Iterator[float]:
        """As `train_autoencoder`, yielding each batch's gain in dB."""

        def descend(rng: np.random.Generator) -> tuple[float, Sequence[Tensor]]:
            batch = draw_captures(images, BATCH, rng, self._device)
            return self._descent("estimator", estimator_losses(self.estimator, batch))

        return self._run("estimator", descend, steps)

    def train_head(self, cases: Cases, steps: int) -> Iterator[float]:
        """As `train_estimator`."""

        def descend(rng: np.random.Generator) -> tuple[float, Sequence[Tensor]]:
            batch = cases.batch(self.optimisers["head"].done, BATCH, rng)
            turns = [Turn(code) for code in rng.integers(8, size=BATCH).tolist()]
            return self._descent("head", head_losses(self.head, batch, turns))

        return self._run("head", descend, steps)

    def _descent(self, part: str, losses: Tensor) -> tuple[float, Sequence[Tensor]]:
        """`losses` has a row for each example, which starts with the log of its error's share."""
        self.networks.trained.add(part)
        gradients = torch.autograd.grad(losses.sum() / BATCH, self.optimisers[part].weights)
        return losses[:, 0].mean().item() * -10 / math.log(10), gradients

    def _weights(self) -> Weights:
        return self.networks.weights()

    def _load_weights(self, weights: Weights) -> None:
        self.networks.load(weights)
