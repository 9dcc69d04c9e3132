"""The user's array and their description of it, checked and laid out as planes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from vble_rt.base.arrays import Array, Floats, Mask
from vble_rt.base.layout import Layout, check_size
from vble_rt.forward.kernels import Blur, band_kernels, blur_kernel, is_auto, stacked
from vble_rt.forward.noise import StatedNoise, of_channels, parse_noise
from vble_rt.forward.operators import Operator
from vble_rt.forward.response import Srgb
from vble_rt.observation.channels import Group, group_channels
from vble_rt.observation.estimated_noise import Estimator
from vble_rt.observation.observation import Observation


@dataclass(frozen=True)
class Capture:
    """Everything is in the user's units."""

    layout: Layout
    planes: Array
    """CHW."""
    known: Mask
    kernels: Sequence[Floats | None]
    """One for all bands, or one for each. None until an estimate is made."""
    operators: list[Operator]
    """One for each kernel."""
    boundary: str
    reduction: str
    noise: StatedNoise
    limits: tuple[float, float] | None
    """Black and white, if the user gave them."""
    notes: tuple[str, ...] = ()
    """What was done to the input, for `Report.notes`."""
    curve: Srgb | None = None
    """The response, unless it is linear."""

    @staticmethod
    def of(
        y: ArrayLike,
        channel_axis: int,
        blur: Blur,
        scale: int,
        boundary: str,
        reduction: str,
        known: ArrayLike | None,
        noise: ArrayLike | str,
        data_range: ArrayLike | None,
    ) -> Capture:
        """The arguments are those of `Restorer.restore`."""
        limits = checked_range(data_range)
        observed = np.asarray(y)
        layout = Layout.of(observed, channel_axis)
        kernels, notes = band_kernels(
            None if is_auto(blur) else blur, layout.channels, layout.channel_axis
        )
        operators = [Operator.of(kernel, scale, boundary, reduction) for kernel in kernels]
        noise_model = parse_noise(noise, layout)
        planes = layout.to_planes(observed)
        check_size(planes[0].size * scale**2, "the output")
        known_planes = layout.known_planes(planes, known)
        if isinstance(y, np.ma.MaskedArray):
            known_planes &= ~layout.to_planes(np.broadcast_to(y.mask, y.shape))
        if known_planes.all():
            known_planes = np.broadcast_to(True, planes.shape)  # takes no memory
        return Capture(
            layout,
            planes,
            known_planes,
            kernels,
            operators,
            boundary,
            reduction,
            noise_model,
            limits,
            notes,
        )

    def with_kernel(self, kernel: Floats) -> Capture:
        operator = Operator.of(kernel, self.scale, self.boundary, self.reduction)
        return replace(self, kernels=[blur_kernel(kernel)], operators=[operator])

    @property
    def kernel(self) -> Floats | None:
        """As `Result.kernel`."""
        if len(self.kernels) == 1:
            return self.kernels[0]
        return self.layout.from_planes(stacked(self.kernels))

    @property
    def is_decimated(self) -> bool:
        return self.reduction == "decimate" and self.scale > 1

    @property
    def scale(self) -> int:
        return self.operators[0].scale

    @property
    def output_shape(self) -> tuple[int, int, int]:
        channels, rows, columns = self.planes.shape
        return channels, rows * self.scale, columns * self.scale

    def groups(self, colour: bool | str, prior_is_rgb: bool) -> list[Group]:
        """The bands that are restored together."""
        share_a_blur = len(set(self.operators)) == 1
        return group_channels(self.planes, self.known, colour, prior_is_rgb, share_a_blur)

    def observation(self, bands: slice, estimator: Estimator) -> Observation:
        """One group of bands, on the prior's scale."""
        operator = self.operators[(bands.start or 0) % len(self.operators)]
        noise = of_channels(self.noise, bands)
        whole = Observation.of(
            self.planes[bands],
            self.known[bands],
            operator,
            noise,
            estimator,
            self.limits,
            self.curve,
        )
        return whole.undecimated() if self.is_decimated and not operator.blurs else whole


def checked_range(data_range: ArrayLike | None) -> tuple[float, float] | None:
    if data_range is None:
        return None
    limits = np.asarray(data_range)
    if limits.shape != (2,) or limits.dtype.kind not in "iuf" or not 0 < np.ptp(limits) < np.inf:
        raise ValueError(f"data_range must be two different numbers, not {data_range!r}")
    return float(limits.min()), float(limits.max())
