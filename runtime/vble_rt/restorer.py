"""The library's entry point."""

from __future__ import annotations

import copy
import functools
import os
import time
from collections.abc import Callable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.base.layout import Layout, check_size
from vble_rt.figure import thumbnail
from vble_rt.forward.kernels import Blur, band_kernels
from vble_rt.forward.noise import ShotNoise, of_channels, parse_noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.channels import group_channels
from vble_rt.observation.problem import Problem
from vble_rt.priors.manifest import Calibration
from vble_rt.priors.prior import Prior
from vble_rt.result import Report, Result
from vble_rt.tiling.blend import Mosaic
from vble_rt.tiling.engine import SMALLEST_TILE, Engine
from vble_rt.tiling.solver_cache import SolverCache
from vble_rt.variational.settings import Request, Settings


class Restorer:
    """Loads a prior once and restores any number of images with it.

    `model` is a prior file, or None for the bundled one. `device` is "auto", "cpu", "cuda" or
    "cuda:N", and `backend` is "onnxruntime" or "torch". `threads` defaults to all cores. `tile`
    is the longest side, in output pixels, that is solved in one piece. A restorer can be
    pickled, and shared between threads.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: str = "auto",
        backend: str = "onnxruntime",
        *,
        threads: int | None = None,
        tile: int = 512,
    ) -> None:
        if threads is not None:
            _check_whole("threads", threads, 1)
        _check_whole("tile", tile, SMALLEST_TILE)
        self.prior = Prior.load(model)
        self._engine = Engine(SolverCache(self.prior, device, backend, threads), tile)

    @property
    def device(self) -> str:
        """Where the work runs: "cpu" or "cuda:N"."""
        return self._engine.solvers.backend.device

    @property
    def backend(self) -> str:
        return self._engine.solvers.backend.library

    def recalibrated(self, calibration: Calibration) -> Restorer:
        """A restorer with other settings for its prior, which shares this one's sessions."""
        restorer = copy.copy(self)
        restorer.prior = self.prior.recalibrated(calibration)
        return restorer

    def restore(
        self,
        y: ArrayLike,
        blur: Blur = None,
        scale: int = 1,
        known: ArrayLike | None = None,
        noise: ArrayLike | str = "auto",
        boundary: str = "unknown",
        effort: str = "normal",
        steps: int | None = None,
        seed: int = 0,
        channel_axis: int = -1,
        colour: bool | str = "auto",
        finish: bool = True,
        *,
        reduction: str = "bicubic",
        rate: float | None = None,
        prior_weight: float | None = None,
        data_range: tuple[float, float] | None = None,
        method: str = "vble",
        family: str | None = None,
        estimate: str = "mmse-x",
        preset: str | None = None,
        sampling: bool = True,
        progress: Callable[[float], object] | None = None,
    ) -> Result:
        """Restore `y = keep(reduce(blur(x))) + noise`.

        Args:
            y: H×W or H×W×C, of any real type. NaN marks a missing value.
            blur: A 2-D kernel on the output's grid, or "gaussian:SIGMA", "disk:RADIUS" or
                "motion:LENGTH,ANGLE"; or a list with one for each channel.
            scale: How many times larger the output is.
            known: A boolean mask, H×W or of `y`'s shape, true where `y` was observed.
            noise: The standard deviation in `y`'s units: one, one for each channel, or a map.
                Or "poisson:GAIN,READ,BLACK" for shot noise; "poisson" and "auto" estimate.
            boundary: "unknown" for real images; "wrap" or "reflect" for simulated ones.
            effort: "fast", "normal" or "best".
            steps: Run exactly this many steps.
            seed: The same seed gives the same result.
            channel_axis: Where a 3-D `y` has its channels.
            colour: "auto" reads three channels as RGB; False restores each band alone.
            finish: False skips the head: the plain mean and std of decoded draws.
            reduction: How `scale` came about: "bicubic", "area" (binning) or "decimate".
            rate: The prior's rate, in place of the one chosen for the problem.
            prior_weight: λ, in place of the default.
            data_range: Black and white in `y`'s units, in place of the data's own range.
            method: "vble"; "joint", which fits the hyperlatent too; or "map-z".
            family: Of the posterior: "gaussian" or "uniform".
            estimate: "mmse-x", the mean of decoded draws, or "mmse-z", the decoded mean.
            preset: "paper" takes the paper's settings, and its convention for `prior_weight`.
            sampling: False keeps no posterior for `samples`, which saves 12 bytes a pixel.
            progress: Called with the fraction done after each tile.
        """
        started = time.perf_counter()
        request = Request(
            effort, steps, finish, rate, prior_weight, method, family, estimate, preset
        )
        if method == "joint" and "side" not in self.prior.graph.outputs:
            raise ValueError('the method "joint" needs a prior with a hyperprior, unlike this one')
        limits = None if data_range is None else _checked_range(data_range)
        _check_whole("seed", seed, 0)
        observed = np.asarray(y)
        layout = Layout.of(observed, channel_axis)
        kernels = band_kernels(blur, layout.channels, layout.channel_axis)
        operators = [Operator.of(kernel, scale, boundary, reduction) for kernel in kernels]
        noise_model = parse_noise(noise, layout)
        planes = layout.to_planes(observed)
        shape = (len(planes), planes.shape[1] * scale, planes.shape[2] * scale)
        check_size(shape[1] * shape[2], "the output")
        known_planes = layout.known_planes(planes, known)
        if isinstance(y, np.ma.MaskedArray):
            known_planes &= ~layout.to_planes(np.broadcast_to(y.mask, y.shape))
        if known_planes.all():
            known_planes = np.broadcast_to(True, planes.shape)  # takes no memory
        prior_is_rgb = self.prior.manifest.channels == 3
        groups = group_channels(
            planes, known_planes, colour, prior_is_rgb, len(set(operators)) == 1
        )

        # Only float64 holds a small signal on a large offset.
        kind = np.float64 if observed.dtype == np.float64 else np.float32
        mosaic = Mosaic(shape, kind, sampling)
        figures = []
        for index, (source, target) in enumerate(groups):
            operator = operators[(source.start or 0) % len(operators)]
            level = of_channels(noise_model, source)
            problem = Problem.of(planes[source], known_planes[source], operator, level, limits)
            if reduction == "decimate" and scale > 1 and not operator.blurs:
                problem = problem.undecimated()
            problem = problem.without_copy(planes[source])
            settings = Settings.choose(problem, self.prior.manifest, request)
            report = functools.partial(_report_part, progress, index, len(groups))
            residual = self._engine.fill(
                mosaic, target, problem, settings, (seed, 3, index), report
            )
            if settings.finish and problem.is_exact:
                # To the last bit, which the trip through the 0-1 scale does not keep.
                observed_sites = mosaic.image[target, ::scale, ::scale]
                np.copyto(observed_sites, planes[source], where=known_planes[source])
            used = level if isinstance(level, float) else problem.noise * problem.span
            shot = problem.variation
            gain = shot.gain * problem.span if isinstance(shot, ShotNoise) else 0.0
            figures.append((used, settings.rate, residual, gain))

        mean_noise, mean_rate, *fit = np.mean(figures, 0).tolist()
        seconds = time.perf_counter() - started
        return Result(
            layout.from_planes(mosaic.image),
            layout.from_planes(mosaic.std),
            Report(mean_noise, mean_rate, settings.steps, self.device, self.backend, seconds, *fit),
            functools.partial(mosaic.deviation, seed),
            layout,
            thumbnail(np.moveaxis(planes, 0, -1)),
        )


def _report_part(
    progress: Callable[[float], object] | None, index: int, parts: int, done: float
) -> None:
    if progress:
        progress((index + done) / parts)


def _checked_range(data_range: ArrayLike) -> tuple[float, float]:
    limits = np.asarray(data_range)
    if limits.shape != (2,) or limits.dtype.kind not in "iuf" or not 0 < np.ptp(limits) < np.inf:
        raise ValueError(f"data_range must be two different numbers, not {data_range!r}")
    return float(limits.min()), float(limits.max())


def _check_whole(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of {least} or more, not {value!r}")
