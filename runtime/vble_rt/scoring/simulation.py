"""Making an observation from a clean image."""

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from vble_rt.autodiff.graph import placeholder
from vble_rt.backends import Backend
from vble_rt.base.arrays import Array, Floats, Mask
from vble_rt.base.layout import Layout
from vble_rt.forward.kernels import Blur, band_kernels
from vble_rt.forward.noise import Sensor, parse_noise
from vble_rt.forward.operators import Operator
from vble_rt.restorer import Restorer
from vble_rt.result import Result


@dataclass(frozen=True)
class Degradation:
    """A problem that can be both simulated and solved."""

    blur: Blur = None
    scale: int = 1
    known: Mask | None = None
    noise: ArrayLike | str = 0.0
    boundary: str = "unknown"
    reduction: str = "bicubic"
    jpeg: int | None = None
    """The quality at which the observation is saved. Its noise is then estimated, not given."""

    def __post_init__(self) -> None:
        Operator.of(None, self.scale, self.boundary, self.reduction)  # refuses bad values
        if self.jpeg is not None and not 1 <= self.jpeg <= 100:
            raise ValueError(f"the JPEG quality must be from 1 to 100, not {self.jpeg}")

    def truth(self, clean: Array) -> Array:
        """The part of an H×W×C image that is observed: a whole number of reduced pixels."""
        rows, columns = (side - side % self.scale for side in clean.shape[:2])
        if not rows or not columns:
            raise ValueError(f"the image is smaller than the scale of {self.scale}")
        return clean[:rows, :columns]

    def observe(self, clean: Array, rng: np.random.Generator) -> Array:
        """Neither clipped nor rounded, unless it is a JPEG; NaN where not known.

        The scene past an "unknown" boundary is simulated by reflection.
        """
        if self.jpeg and (clean.dtype != np.uint8 or clean.shape[-1] not in (1, 3)):
            raise ValueError("a JPEG can be simulated only from an 8-bit grey or RGB image")
        boundary = "reflect" if self.boundary == "unknown" else self.boundary
        scene = np.moveaxis(self.truth(clean), -1, 0).astype(np.float32)
        kernels, _ = band_kernels(self.blur, len(scene), -1)
        parts = []
        for kernel, part in zip(kernels, np.split(scene, len(kernels)), strict=True):
            operator = Operator.of(kernel, self.scale, boundary, self.reduction)
            parts.append(_applied(operator, part))
        planes = np.concatenate(parts)
        layout = Layout.of(np.moveaxis(planes, 0, -1), -1)
        noise = parse_noise(self.noise, layout)
        if isinstance(noise, str):
            raise ValueError(f"noise {noise!r} cannot be simulated; give its level")
        if isinstance(noise, Sensor):
            photons = rng.poisson(np.nan_to_num(planes - noise.black).clip(0) / noise.gain)
            counted = np.where(np.isfinite(planes), noise.black + noise.gain * photons, np.nan)
            planes, noise = counted.astype(np.float32), noise.read
        planes += np.asarray(noise, np.float32) * rng.standard_normal(planes.shape, np.float32)
        planes[~layout.known_planes(planes, self.known)] = np.nan
        observed = layout.from_planes(planes)
        return _as_jpeg(observed, self.jpeg) if self.jpeg else observed

    def known_values(self, observed: Array) -> Mask:
        """Where an H×W×C observation has data."""
        layout = Layout.of(observed, -1)
        return layout.from_planes(layout.known_planes(layout.to_planes(observed), self.known))

    def restore(self, restorer: Restorer, observed: Array, **options: Any) -> Result:
        problem: dict[str, Any] = dict(vars(self))
        if problem.pop("jpeg"):
            problem["noise"] = "auto"
        return restorer.restore(observed, **problem, **options)


def _applied(operator: Operator, scene: Floats) -> Floats:
    """The operator on CHW planes. A value is NaN only if the kernel touches a missing one."""
    missing = ~np.isfinite(scene)
    if missing.any():
        # A convolution spreads NaN through its zero taps too, so missing values go separately.
        support = (replace(stage, taps=_support(stage.taps)) for stage in operator.filters)
        touched = _applied(replace(operator, filters=tuple(support)), missing.astype(np.float32))
        return np.where(touched > 0.5, np.nan, _applied(operator, np.where(missing, 0, scene)))
    program = Backend().compile({"observed": operator(placeholder("scene", (1, *scene.shape)))})
    return np.asarray(program.run({"scene": scene[None]})["observed"][0])


def _support(taps: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(float(tap != 0) for tap in row) for row in taps)


def _as_jpeg(observed: Floats, quality: int) -> Array:
    """With libjpeg's standard tables, and colour at half the resolution."""
    if np.isnan(observed).any():
        raise ValueError("a JPEG cannot hold missing values")
    pixels, encoded = observed.round().clip(0, 255).astype(np.uint8), io.BytesIO()
    image = Image.fromarray(pixels if pixels.shape[-1] == 3 else pixels[..., 0])
    image.save(encoded, "JPEG", quality=quality)
    return np.array(Image.open(encoded)).reshape(observed.shape)
