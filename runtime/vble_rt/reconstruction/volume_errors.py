"""Posterior samples of a volume, drawn block by block."""

from typing import NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.reconstruction.blocks import Block
from vble_rt.reconstruction.volume_blur import VolumeBlur
from vble_rt.uncertainty.error_model import ErrorModel, Evidence, Fit


class Part(NamedTuple):
    """One block of one channel. `noise` and `residual` are as in `Evidence`."""

    channel: int
    block: Block
    psf: Floats
    wraps: bool
    noise: Floats
    residual: Floats

    @property
    def evidence(self) -> Evidence:
        blur = VolumeBlur(self.psf, self.noise.shape, self.wraps)
        return Evidence(
            lambda error: blur.forward(error[0])[None],
            lambda stack: blur.adjoint(stack[0])[blur.frame][None],
            self.noise[None],
            self.residual[None],
            is_local=True,
        )


class VolumeErrors:
    def __init__(self, mean: Floats, std: Floats, seed: int) -> None:
        """The CZHW arrays are read at the first draw, so they may be filled later."""
        self._mean, self._std, self._seed = mean, std, seed
        self._parts: list[Part] = []
        self._fits: dict[int, Fit | None] = {}

    def add(self, part: Part) -> None:
        self._parts.append(part)

    def deviation(self, index: int) -> Floats:
        if not self._parts:
            raise ValueError("this result has no samples: it was restored with sampling=False")
        blended = np.zeros_like(self._mean)
        for number, part in enumerate(self._parts):
            place = (slice(part.channel, part.channel + 1), *part.block.window)
            # A model takes too much memory to keep one for each block.
            model = ErrorModel(
                self._mean[place], self._std[place], part.evidence, self._fits.get(number)
            )
            drawn = model.deviation(self._seed * len(self._parts) + number, index)
            self._fits[number] = model.fit
            # Blocks are drawn independently, so it is their variances that must blend.
            blended[place] += np.sqrt(part.block.weight) * drawn
        return blended
