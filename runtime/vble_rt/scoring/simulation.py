"""Making an observation from a clean image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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

    def __post_init__(self) -> None:
        Operator.of(None, self.scale, self.boundary, self.reduction)  # refuses bad values

    def truth(self, clean: Array) -> Array:
        """The part of an H×W×C image that is observed: a whole number of reduced pixels."""
        rows, columns = (side - side % self.scale for side in clean.shape[:2])
        if not rows or not columns:
            raise ValueError(f"the image is smaller than the scale of {self.scale}")
        return clean[:rows, :columns]

    def observe(self, clean: Array, rng: np.random.Generator) -> Floats:
        """Neither clipped nor rounded; NaN where not known.

        The scene past an "unknown" boundary is simulated by reflection.
        """
        boundary = "reflect" if self.boundary == "unknown" else self.boundary
        scene = np.moveaxis(self.truth(clean), -1, 0).astype(np.float32)
        kernels = band_kernels(self.blur, len(scene), -1)
        parts = []
        for kernel, part in zip(kernels, np.split(scene, len(kernels)), strict=True):
            operator = Operator.of(kernel, self.scale, boundary, self.reduction)
            observed = operator(placeholder("scene", (1, *part.shape)))
            program = Backend().compile({"observed": observed})
            parts.append(program.run({"scene": part[None]})["observed"][0])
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
        return layout.from_planes(planes)

    def restore(self, restorer: Restorer, observed: Floats, **options: Any) -> Result:
        problem: dict[str, Any] = vars(self) | {"known": None}  # NaN marks what is not
        return restorer.restore(observed, **problem, **options)
