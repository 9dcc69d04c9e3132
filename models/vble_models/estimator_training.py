"""The noise estimator's training batches and its loss."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import signal
from torch import Tensor
from torch.nn import functional

from vble_models import sensors
from vble_models.captures import random_range, random_subject
from vble_models.chance import Rng, frequencies, pick
from vble_models.degradations import aliasing, random_blur, random_mask
from vble_models.estimator import NoiseEstimator
from vble_models.layers import box_mean
from vble_models.losses import error_bar_loss, weighted_mean
from vble_models.scenes import Images
from vble_rt.base.arrays import Floats
from vble_rt.observation.holes import fill_holes
from vble_rt.priors.estimator_interface import BAND_EDGES, COARSENESS

SIDE = 96

_EASY = 1e-5  # a mean squared error below which a capture matters less and less
_FAINTEST = 0.15 / 255
_ERROR_BAR_WEIGHT, _LEVEL_WEIGHT = 0.1, 0.4
_OPERATORS = {"direct": 80, "blur": 11, "reduction": 4, "mask": 5}


class Captures(NamedTuple):
    """NCHW. `observed` is in the runtime's range, and the rest in the scene's own units."""

    observed: Tensor
    missing: Tensor
    hints: Tensor
    noise: Tensor
    weights: Tensor
    span: Tensor
    grey: Tensor


def draw_captures(images: Images, count: int, rng: Rng, device: str = "cpu") -> Captures:
    columns = zip(*(_capture(images, rng) for _ in range(count)), strict=True)
    batches = (torch.from_numpy(np.array(column, np.float32)) for column in columns)
    return Captures(*(one.to(device, memory_format=torch.channels_last) for one in batches))


def estimator_losses(estimator: NoiseEstimator, batch: Captures) -> Tensor:
    """For each capture: the log of the share of squared error left, and the other two losses."""
    found = estimator(batch.observed, batch.missing, batch.hints)
    noise, std, levels = (
        found[name] * batch.span for name in ("noise", "noise_std", "noise_levels")
    )
    noise = torch.lerp(noise, noise.mean(1, keepdim=True), batch.grey)
    squares = (noise - batch.noise).square()
    before, after = (weighted_mean(one, batch.weights) for one in (batch.noise.square(), squares))
    error_bars = weighted_mean(error_bar_loss(squares.detach(), std), batch.weights)
    found_logs, true_logs = (
        (one + _FAINTEST).log() for one in (levels, band_levels(batch.noise, batch.grey))
    )
    misjudged = functional.smooth_l1_loss(found_logs, true_logs, reduction="none", beta=0.2).mean(
        (1, 2, 3)
    )
    share_left = ((after + _EASY) / (before + _EASY)).log()
    return torch.stack([share_left, _ERROR_BAR_WEIGHT * error_bars, _LEVEL_WEIGHT * misjudged], 1)


def band_levels(noise: Tensor, grey: Tensor) -> Tensor:
    """The local levels of RGB `noise`, as `estimator_interface.LEVELS` lists them.

    Grey noise, in three copies, has the same levels in brightness and in colour.
    """
    bands = np.digitize(frequencies(noise.shape), BAND_EDGES)
    spectrum, energies = torch.fft.rfft2(noise.contiguous()), []
    for band in range(1, len(BAND_EDGES)):
        passed = noise.new_tensor(bands == band)
        share = torch.fft.irfft2(passed, noise.shape[2:])[0, 0]
        part = torch.fft.irfft2(spectrum * passed, noise.shape[2:])
        squares = torch.cat([part, part.mean(1, keepdim=True)], 1).square() / share
        side = 9 if band == 1 else 3  # the coarsest band has the fewest samples
        energies.append(box_mean(box_mean(functional.avg_pool2d(squares, COARSENESS), side), 3))
    means = torch.stack([energy[:, 3] for energy in energies], 1)
    totals = torch.stack([energy[:, :3].sum(1) for energy in energies], 1)
    opponents = torch.cat([3 * means, (totals - 3 * means) / 2], 1)
    banded = torch.lerp(opponents, means.repeat(1, 2, 1, 1), grey)
    return torch.cat([energies[1][:, :3], banded], 1).clamp(min=0).sqrt()


def _capture(images: Images, rng: Rng) -> tuple[Floats, ...]:
    kind = pick(_OPERATORS, rng)
    scale = int(rng.integers(2, 5)) if kind == "reduction" and rng.random() < 0.6 else 1
    scene, sensor = random_subject(images, SIDE * scale, rng)
    recorded = scene
    if kind == "blur":
        kernel = random_blur(rng)
        padding = [(0, 0), *(((side - 1) // 2, side // 2) for side in kernel.shape)]
        padded, taps = np.pad(scene, padding, "symmetric"), (kernel / kernel.sum()).astype("f")
        scene = recorded = signal.fftconvolve(padded, taps[None], "valid", (1, 2))
        sensor = sensors.white if rng.random() < 0.3 and scene.max() <= 1 else sensor
    elif scale > 1:
        scene, recorded = aliasing(scene, scale, rng)
        sensor = sensors.clean if rng.random() < 0.6 and scene.max() <= 1.2 else sensor
    observed = sensor(recorded, rng)
    known = random_mask(scene.shape, rng) if kind == "mask" else np.ones(scene.shape, bool)
    offset, span = random_range(observed, rng)
    planes = fill_holes((observed - offset) / span, known), ~known, observed - scene
    filled, missing, noise, weights = (
        np.broadcast_to(one, (3, SIDE, SIDE)) for one in (*planes, known / np.maximum(scene, 1))
    )
    numbers = [kind == "blur", kind == "reduction"], span, len(scene) == 1
    hints, spans, grey = (np.reshape(one, (-1, 1, 1)) for one in numbers)
    return filled, missing, hints, noise, weights, spans, grey
