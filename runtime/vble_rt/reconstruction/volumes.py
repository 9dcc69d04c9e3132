"""Restoring a stack as a volume: each channel alone, in blocks."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from vble_rt.base.arrays import Floats, Mask
from vble_rt.forward.noise import of_channels
from vble_rt.reconstruction.blocks import plan_blocks
from vble_rt.reconstruction.plug_and_play import Denoise, View, alternate
from vble_rt.reconstruction.richardson_lucy import RichardsonLucy, Variance
from vble_rt.reconstruction.solution import Solution
from vble_rt.reconstruction.stack import Stack
from vble_rt.reconstruction.stack_light import Light
from vble_rt.reconstruction.volume_blur import VolumeBlur
from vble_rt.reconstruction.volume_errors import Part, VolumeErrors

# The most iterations before the prior's first call, and the axes that it then cuts across. Lateral
# planes come last, since the prior does best there.
_EFFORTS = {"fast": (32, (0, 0)), "normal": (50, (1, 0, 2, 0)), "best": (150, (1, 0, 2, 0, 0))}
# The error's variance, in that which the prior predicts and in the squares of the light that was
# moved and of the light that is hardly seen.
_OF_PRIOR, _OF_MOVED, _OF_UNSEEN = 2.5, 0.25, 2.0


class _Estimate(NamedTuple):
    light: Floats
    variance: Floats
    noise: Floats
    residual: Floats
    iterations: int
    misfit: float


def restore_volumes(
    stack: Stack,
    denoise: Denoise,
    effort: str,
    seed: int,
    sampling: bool,
    threads: int,
    progress: Callable[[float], object] | None,
) -> Solution:
    # Only float64 holds a small signal on a large offset.
    kind = np.float64 if stack.volumes.dtype.type is np.float64 else np.float32
    mean: Floats = np.zeros(stack.volumes.shape, kind)
    std = np.zeros_like(mean)
    errors, figures = VolumeErrors(mean, std, seed), []
    channels = zip(stack.volumes, stack.known, stack.psfs, strict=True)
    for channel, (volume, known, psf) in enumerate(channels):
        noise = of_channels(stack.noise, slice(channel, channel + 1))
        light = Light.of(volume, known, noise, stack.black)
        blocks = plan_blocks(volume.shape, psf.shape)
        wraps = stack.wraps and len(blocks) == 1
        for number, block in enumerate(blocks):
            seen = known[block.window]
            if not seen.any():
                std[channel][block.window] += block.weight
                continue
            found = _solve(
                VolumeBlur(psf, seen.shape, wraps, threads),
                light.scaled(volume[block.window], seen),
                seen,
                functools.partial(light.variance, block.window),
                denoise,
                effort,
                np.random.default_rng([seed, channel, number]),
                functools.partial(_part, progress, channel, len(mean), number, len(blocks)),
            )
            mean[channel][block.window] += block.weight * found.light
            std[channel][block.window] += block.weight * found.variance
            if sampling:
                noise_std, residual = (
                    np.float32(light.span) * v for v in (found.noise, found.residual)
                )
                errors.add(Part(channel, block, psf, wraps, noise_std, residual))
            typical = light.typical_noise * light.span
            figures.append((typical, found.iterations, found.misfit, light.gain))
            del found  # or two blocks would be in memory at once
        mean[channel] *= light.span
        mean[channel] += light.black
        np.sqrt(std[channel], out=std[channel])
        std[channel] *= light.span
    typical, iterations, misfit, gain = np.mean(figures, 0).tolist()
    return Solution(mean, std, errors.deviation, typical, round(iterations), misfit, gain)


def _solve(
    blur: VolumeBlur,
    observed: Floats,
    known: Mask,
    noise_variance: Variance,
    denoise: Denoise,
    effort: str,
    rng: np.random.Generator,
    progress: Callable[[float], object],
) -> _Estimate:
    most, axes = _EFFORTS[effort]
    views = [View(turn % 4, axis) for turn, axis in enumerate(axes)]
    step = RichardsonLucy(blur, observed, known, noise_variance)
    step.start(most, rng)
    for done, (root, spread) in enumerate(alternate(step, denoise, views), 1):
        variance = step.light_variance(root, spread)
        progress(done / len(views))
    predicted = step.finish()
    light, iterations, misfit = step.light, step.iterations, step.misfit
    del step, root, spread

    # The prior cannot know whether the haze was put back in the right planes.
    variance *= _OF_PRIOR
    variance += _OF_MOVED * ndimage.uniform_filter(light - predicted, 5) ** 2
    # Nor whether the light at a face, or at the rim of a hole, comes from this side of it.
    seen = blur.adjoint(known.astype(np.float32))[blur.frame]
    unseen = (1 - seen / max(seen.max(), 1e-9)).clip(0, 1) ** 4
    variance += unseen * (
        _OF_UNSEEN * ndimage.uniform_filter(light**2, 3).clip(0) + ~known * light.var()
    )
    noise = np.where(known, np.sqrt(noise_variance(predicted)), np.float32(np.inf))
    residual = np.where(known, observed - predicted, np.float32(np.nan))
    return _Estimate(light, variance, noise, residual, iterations, misfit)


def _part(
    progress: Callable[[float], object] | None,
    channel: int,
    channels: int,
    block: int,
    blocks: int,
    done: float,
) -> None:
    if progress:
        progress((channel + (block + done) / blocks) / channels)
