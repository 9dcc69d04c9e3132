"""Posterior samples of a volume, drawn block by block."""

from typing import Any

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.reconstruction.blocks import Block
from vble_rt.reconstruction.volume_blur import VolumeBlur
from vble_rt.uncertainty.error_model import ErrorModel, Evidence


class VolumeErrors:
    def __init__(self, mean: Floats, std: Floats, seed: int) -> None:
        """The CZHW arrays are read at the first draw, so they may be filled later."""
        self._mean, self._std, self._seed = mean, std, seed
        self._parts: list[tuple[int, Block, Floats, bool, Floats]] = []
        self._gains: dict[int, Floats | None] = {}

    def add(self, channel: int, block: Block, psf: Floats, wraps: bool, noise: Floats) -> None:
        """`noise` is the std of each voxel of the block, and infinite where it is missing."""
        self._parts.append((channel, block, psf, wraps, noise))

    def deviation(self, index: int) -> Floats:
        if not self._parts:
            raise ValueError("this result has no samples: it was restored with sampling=False")
        blended = np.zeros_like(self._mean)
        for number, (channel, block, psf, wraps, noise) in enumerate(self._parts):
            place: Any = (slice(channel, channel + 1), *block.window)
            # A model takes too much memory to keep one for each block.
            evidence = _evidence(VolumeBlur(psf, noise.shape, wraps), noise)
            model = ErrorModel(
                self._mean[place], self._std[place], evidence, self._gains.get(number)
            )
            drawn = model.deviation(self._seed * len(self._parts) + number, index)
            self._gains[number] = model.gains
            # Blocks are drawn independently, so it is their variances that must blend.
            blended[place] += np.sqrt(block.weight) * drawn
        return blended


def _evidence(blur: VolumeBlur, noise: Floats) -> Evidence:
    return Evidence(
        lambda error: blur.forward(error[0]),
        lambda stack: blur.adjoint(stack)[blur.frame][None],
        noise,
        np.zeros_like(noise),
        is_local=True,
    )
