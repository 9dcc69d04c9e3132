"""The library's entry point."""

from __future__ import annotations

import copy
import functools
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.backends.cores import usable_cores
from vble_rt.base.arrays import Array, Floats
from vble_rt.base.labels import Labels
from vble_rt.base.layout import Layout
from vble_rt.blind.doubt import Doubt
from vble_rt.blind.settling import with_checked_kernel, with_estimated_kernel
from vble_rt.figure import sections, thumbnail
from vble_rt.forward.kernels import Blur, is_auto
from vble_rt.forward.noise import ShotNoise, of_channels
from vble_rt.observation.capture import Capture, checked_range
from vble_rt.observation.channels import Group
from vble_rt.observation.estimated_noise import EstimatedNoise
from vble_rt.observation.response_choice import with_response
from vble_rt.priors.manifest import Calibration
from vble_rt.priors.prior import Prior
from vble_rt.reconstruction.solution import Solution
from vble_rt.result import Report, Result
from vble_rt.tiling.blend import Mosaic
from vble_rt.tiling.engine import SMALLEST_TILE, Engine
from vble_rt.tiling.noise_survey import survey_noise
from vble_rt.tiling.solver_cache import SolverCache
from vble_rt.uncertainty.tiled_errors import TiledErrors
from vble_rt.variational.settings import Request, Settings


class Restorer:
    """Loads a prior once and restores any number of images with it.

    `model` is a prior file, or None for the bundled one. `device` is "auto", "cpu", "cuda" or
    "cuda:N", and `backend` is "onnxruntime" or "torch". `threads` defaults to all cores. `tile`
    is the longest side, in output pixels, that is solved in one piece. `precision` is "auto",
    which takes int8 where it is safe and faster, or "float32". A restorer can be pickled, and
    shared between threads.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: str = "auto",
        backend: str = "onnxruntime",
        *,
        threads: int | None = None,
        tile: int = 512,
        precision: str = "auto",
    ) -> None:
        if threads is not None:
            _check_whole("threads", threads, 1)
        _check_whole("tile", tile, SMALLEST_TILE)
        self.prior = Prior.load(model)
        self._engine = Engine(SolverCache(self.prior, device, backend, threads, precision), tile)

    @property
    def device(self) -> str:
        """Where the work runs: "cpu" or "cuda:N"."""
        return self._engine.solvers.backend.device

    @property
    def backend(self) -> str:
        return self._engine.solvers.backend.library

    @property
    def precision(self) -> str:
        """Of the networks' inner layers, as far as the prior allows: "int8" or "float32"."""
        return "int8" if self._engine.solvers.backend.int8 else "float32"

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
        depth_axis: int | None = None,
        reduction: str = "bicubic",
        response: str = "auto",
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
            y: H×W or H×W×C, of any real type. NaN marks a missing value. An xarray.DataArray
                gives a result of DataArrays.
            blur: A 2-D kernel on the output's grid, or "gaussian:SIGMA", "disk:RADIUS" or
                "motion:LENGTH,ANGLE"; or a list with one for each channel. "auto" estimates it.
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
            depth_axis: Where `y`, then Z×H×W or Z×H×W×C, has its planes. It is restored as a
                volume, and `blur` is a Z×H×W PSF or "gaussian:SIGMA_Z,SIGMA_XY".
            reduction: How `scale` came about: "bicubic", "area" (binning) or "decimate".
            response: How the values follow the light that was blurred: "linear" or "srgb".
                "auto" tells them apart in a photograph. The result is in `y`'s encoding.
            rate: The prior's rate, in place of the one chosen for the problem.
            prior_weight: λ, in place of the default.
            data_range: Black and white in `y`'s units, in place of the data's own range.
            method: "vble"; "joint", which fits the hyperlatent too; or "map-z".
            family: Of the posterior: "gaussian" or "uniform".
            estimate: "mmse-x", the mean of decoded draws, or "mmse-z", the decoded mean.
            preset: "paper" takes the paper's settings, and its convention for `prior_weight`.
            sampling: False saves the copy of `y` that `samples` and `sum_over` need.
            progress: Called with the fraction done after each tile.
        """
        started = time.perf_counter()
        request = Request(
            effort, steps, finish, rate, prior_weight, method, family, estimate, preset
        )
        if method == "joint" and "side" not in self.prior.graph.outputs:
            raise ValueError('the method "joint" needs a prior with a hyperprior, unlike this one')
        _check_whole("seed", seed, 0)
        labelled: Callable[[Array], Floats] = np.asarray
        if labels := Labels.of(y):
            y, known, noise = labels.values(y), labels.aligned(known), labels.aligned(noise)
            channel_axis = labels.channel_axis(channel_axis)
            labelled = functools.partial(labels.attached, is_decimated=reduction == "decimate")
        if depth_axis is not None:
            from vble_rt.reconstruction.stack import Stack
            from vble_rt.reconstruction.volumes import restore_volumes

            _check_for_volume(request, scale, response)
            stack = Stack.of(y, depth_axis, channel_axis, blur, boundary, known, noise, data_range)
            threads = self._engine.solvers.backend.threads or usable_cores()
            found = restore_volumes(stack, self._denoise, effort, seed, sampling, threads, progress)
            shown = sections(stack.volumes, found.mean)
            result = self._result(found, stack.layout, shown, started, stack.notes, labelled)
            return replace(result, kernel=stack.kernel)
        capture = Capture.of(
            y, channel_axis, blur, scale, boundary, reduction, known, noise, data_range
        )
        response = "linear" if preset and response == "auto" else response
        if is_auto(blur):
            capture, doubt = with_estimated_kernel(capture, response)
        elif preset:
            capture, doubt = with_response(capture, response), Doubt()
        else:
            capture, doubt = with_checked_kernel(capture, response)
        groups = capture.groups(colour, prior_is_rgb=self.prior.manifest.channels == 3)

        # Only float64 holds a small signal on a large offset.
        kind = np.float64 if np.result_type(capture.planes, "f4").itemsize > 4 else np.float32
        is_plain = bool(preset) or not finish  # then the samples are decoded draws
        mosaic = Mosaic(capture.output_shape, kind, sampling and is_plain)
        errors = TiledErrors(mosaic.image, mosaic.std, seed) if sampling and not is_plain else None
        fits = []
        for index, group in enumerate(groups):
            report = functools.partial(_report_part, progress, index, len(groups))
            fits.append(
                self._fill(mosaic, errors, capture, doubt, group, request, (seed, 3, index), report)
            )

        layout = capture.layout
        return Result(
            labelled(layout.from_planes(mosaic.image)),
            labelled(layout.from_planes(mosaic.std)),
            self._report(fits, started, capture.notes),
            errors.deviation if errors else functools.partial(mosaic.deviation, seed),
            layout,
            thumbnail(np.moveaxis(capture.planes, 0, -1)),
            capture.kernel,
            labelled,
        )

    def reconstruct(
        self,
        y: ArrayLike,
        operator: Any,
        shape: Sequence[int],
        noise: ArrayLike | str = "auto",
        *,
        effort: str = "normal",
        seed: int = 0,
        data_range: tuple[float, float] | None = None,
        progress: Callable[[float], object] | None = None,
    ) -> Result:
        """Reconstruct the real image `x` from `y = operator @ x.ravel() + noise`.

        Args:
            y: Real or complex, of any shape. NaN marks a missing value.
            operator: Anything that `scipy.sparse.linalg.aslinearoperator` takes.
            shape: The image's, H×W or H×W×C. The operator sees it flattened in C order.
            noise: The standard deviation in `y`'s units, of the real and of the imaginary part:
                one, or an array that broadcasts to `y`. "auto" estimates one.
            effort: "fast", "normal" or "best".
            seed: The same seed gives the same result.
            data_range: The image's black and white, in place of those of a first estimate.
            progress: Called with the fraction done after each round.
        """
        from vble_rt.reconstruction.any_operator import layout_of, reconstruct

        started, request = time.perf_counter(), Request(effort)
        _check_whole("seed", seed, 0)
        layout, limits = layout_of(shape), checked_range(data_range)
        found, start = reconstruct(
            y, operator, layout, noise, limits, self._denoise, request.effort, seed, progress
        )
        return self._result(found, layout, np.moveaxis(start, 0, -1), started)

    def freeze(
        self,
        path: str | os.PathLike[str],
        shape: Sequence[int],
        blur: Blur = None,
        scale: int = 1,
        known: ArrayLike | None = None,
        noise: ArrayLike | str = "auto",
        boundary: str = "unknown",
        effort: str = "normal",
        steps: int | None = None,
        seed: int = 0,
        colour: bool | str = "auto",
        finish: bool = True,
        *,
        reduction: str = "bicubic",
        response: str = "linear",
        data_range: tuple[float, float] = (0, 255),
    ) -> None:
        """Write `restore`, for one problem, as an ONNX file that needs nothing of this package.

        `shape` is the observation's, H×W or H×W×C, and the other arguments are `restore`'s. The
        file's input is `observed` and its outputs are `image` and `std`: float32, 1×C×H×W, in the
        data's units. It has this restorer's `precision`, and is written only if it gives
        `restore`'s result on a simulated frame.
        """
        from vble_rt.freezing.frozen_file import ONE_PIECE, freeze

        _check_whole("seed", seed, 0)
        arguments = {
            **{"blur": blur, "scale": scale, "known": known, "noise": noise, "boundary": boundary},
            **{"effort": effort, "steps": steps, "seed": seed, "colour": colour, "finish": finish},
            **{"reduction": reduction, "response": response, "data_range": data_range},
        }
        solvers, untiled = self._engine.solvers, copy.copy(self)
        untiled._engine = Engine(solvers, ONE_PIECE)
        freeze(path, shape, arguments, solvers, self.prior.manifest, untiled.restore)

    def _fill(
        self,
        mosaic: Mosaic,
        errors: TiledErrors | None,
        capture: Capture,
        doubt: Doubt,
        group: Group,
        request: Request,
        seed: tuple[int, ...],
        progress: Callable[[float], object],
    ) -> _Fit:
        """Restore one group of bands into `mosaic`."""
        source, target = group
        observation = capture.observation(
            source, functools.partial(survey_noise, self._engine.solvers)
        )
        doubted = doubt.in_noise(observation)
        settings = Settings.choose(doubted, self.prior.manifest, request)
        residual = self._engine.fill(mosaic, target, doubted, settings, seed, progress)
        residual = doubt.reported(residual, observation)
        doubt.widen(mosaic.std[target], mosaic.image[target])
        if settings.finish and observation.is_exact:
            # To the last bit, which the trip through the 0-1 scale does not keep.
            observed_sites = mosaic.image[target, :: capture.scale, :: capture.scale]
            np.copyto(observed_sites, capture.planes[source], where=capture.known[source])
        if errors:
            errors.add(target, doubted, settings.std_scale)
        given = of_channels(capture.noise, source)
        model, span = observation.noise, observation.span
        noise = given if isinstance(given, float) else model.typical * span
        gain = model.gain * span if isinstance(model, ShotNoise | EstimatedNoise) else 0.0
        return _Fit(noise, settings.rate, settings.steps, residual, gain)

    def _denoise(self, planes: Floats, level: float) -> tuple[Floats, Floats]:
        """The prior as a plug-in denoiser. With a head, steps add little to plain denoising."""
        result = self.restore(
            planes,
            noise=level,
            effort="fast",
            steps=0 if self.prior.manifest.head else None,
            channel_axis=0,
            data_range=(0, 1),
            sampling=False,
        )
        return result.image, result.std

    def _result(
        self,
        found: Solution,
        layout: Layout,
        shown: Array,
        started: float,
        notes: tuple[str, ...] = (),
        labelled: Callable[[Array], Floats] = np.asarray,
    ) -> Result:
        """Of a volume or a user's operator. Their rounds have many rates, so none is reported."""
        fit = _Fit(found.noise, 0.0, found.iterations, found.residual, found.noise_gain)
        image, std = (labelled(layout.from_planes(planes)) for planes in (found.mean, found.std))
        report = self._report([fit], started, notes)
        return Result(image, std, report, found.deviation, layout, thumbnail(shown), None, labelled)

    def _report(self, fits: list[_Fit], started: float, notes: tuple[str, ...] = ()) -> Report:
        noise, rate, steps, residual, gain = np.mean(fits, 0).tolist()
        seconds = time.perf_counter() - started
        return Report(
            noise, rate, round(steps), self.device, self.backend, seconds, residual, gain, notes
        )


class _Fit(NamedTuple):
    """One group's share of the `Report`."""

    noise: float
    rate: float
    steps: int
    residual: float
    noise_gain: float


def _report_part(
    progress: Callable[[float], object] | None, index: int, parts: int, done: float
) -> None:
    if progress:
        progress((index + done) / parts)


def _check_for_volume(request: Request, scale: int, response: str) -> None:
    usual = vars(Request(request.effort))
    unusual = [name for name, value in vars(request).items() if value != usual[name]]
    unusual += ["scale"] * (scale != 1) + ["response"] * (response not in ("auto", "linear"))
    if unusual:
        raise ValueError(f"a volume takes no {' or '.join(unusual)}; leave it at its default")


def _check_whole(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of {least} or more, not {value!r}")
