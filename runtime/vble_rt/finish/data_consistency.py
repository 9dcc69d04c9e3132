"""Where the observation pulls an estimate: the finishing head's only view of the operator."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats
from vble_rt.finish.local_noise import LocalNoise
from vble_rt.observation.problem import Problem
from vble_rt.variational.decoded_moments import Draft

# Stored heads depend on these, and on the meaning of each of `Pulls.traits`.
_ESTIMATE_ERRORS = (0.025, 0.12)
_BAND_EDGES = (0.04, 0.09, 0.16, 0.28, 0.5)  # cycles per pixel

_GAP = 8  # pixels that keep the periodic grid's opposite edges apart


class Library(NamedTuple):
    """NumPy, or torch in training, which differentiates through the same code."""

    arrays: Any = np
    transforms: Any = fft
    convert: Callable[[Array], Any] = lambda array: array


class Pulls:
    """`Aᵀ (A Aᵀ + σ² / e²)⁻¹ (y − A x)` for a small and a large error `e` of the estimate `x`.

    The *cleaned* pull is the second with the estimated noise taken from `y`, at unit gain.
    """

    def __init__(self, problem: Problem, draft: Draft, noise: LocalNoise, library: Library) -> None:
        operator, convert = problem.operator, library.convert
        scale, (before, _) = operator.scale, operator.margins
        self._size = grid = draft.scene.shape[1:]
        self._transforms = library.transforms if operator.filters else None
        if operator.filters:
            sides = operator.periodic_grid(problem.known.shape[1:], _GAP)
            grid = tuple(scale * side for side in sides)
        self._grid = grid
        self._rows, self._columns = (
            convert(_mirrored(*n)) for n in zip(self._size, grid, strict=True)
        )

        def placed(planes: Array) -> Any:
            """Each observed value at its place in the scene, with zeros between."""
            if not operator.filters:
                return convert(planes.astype(np.float32))
            fine = np.zeros_like(planes, np.float32, shape=(len(planes), *grid))
            places = fine[:, before[0] :: scale, before[1] :: scale]
            places[:, : planes.shape[1], : planes.shape[2]] = planes
            return convert(fine)

        self._residual, self._weights = placed(draft.residual), placed(noise.weights)
        self._cleaned = None
        if (estimate := problem.noise.estimate) is not None:
            self._cleaned = placed(draft.residual - estimate), placed(problem.known)
        transfer = operator.transfer(grid) if operator.filters else np.ones((1, 1), np.float32)
        aliases = (np.abs(transfer) ** 2).reshape(scale, len(transfer) // scale, scale, -1)
        half = np.s_[:, : grid[1] // 2 + 1]
        power = np.tile(aliases.mean((0, 2)), (scale, scale))[half]
        transfer = transfer[half]
        ridges = [(noise.typical / error) ** 2 for error in _ESTIMATE_ERRORS]
        gains = np.stack([transfer.conj() / (power + ridge) for ridge in ridges])
        self._transfer, self._gains = convert(transfer), convert(gains[:, None])
        self._cleaned_gains = convert(gains[-1] * (1 + ridges[-1] * scale**2))
        levels = np.log(np.stack([noise.typical / 0.02, draft.rate / 25, len(draft.scene) / 3]))
        resolved = _band_means((gains[-1] * transfer).real / scale**2, grid)
        self.traits: Floats = np.concatenate([levels, resolved]).astype(np.float32)
        """The noise, the rate, the channel count, and how well each band is observed."""

    def __call__(self, change: Any | None = None) -> tuple[Any, Any | None]:
        """At the draft's scene plus `change`: PULLS×C×H×W, and the cleaned pull if there is one."""
        if change is not None and (transforms := self._transforms):
            spectrum = transforms.rfft2(change[:, self._rows][:, :, self._columns])
            change = transforms.irfft2(spectrum * self._transfer, self._grid)

        def pull(residual: Any, weights: Any, gains: Any) -> Any:
            residual = (residual if change is None else residual - change) * weights
            if not self._transforms:
                return residual * gains
            pulled = self._transforms.irfft2(self._transforms.rfft2(residual) * gains, self._grid)
            return pulled[..., : self._size[0], : self._size[1]]

        cleaned = pull(*self._cleaned, self._cleaned_gains) if self._cleaned else None
        return pull(self._residual, self._weights, self._gains), cleaned


def _mirrored(side: int, period: int) -> Array:
    """Indices that extend an axis to `period`, by reflection at both of its ends."""
    extra = period - side
    return np.roll(
        np.pad(np.arange(side), (extra // 2, extra - extra // 2), "symmetric"), -(extra // 2)
    )


def _band_means(spectrum: Floats, grid: tuple[int, ...]) -> Floats:
    frequency = np.hypot(fft.fftfreq(grid[0])[:, None], fft.rfftfreq(grid[1]))
    bands = np.searchsorted(_BAND_EDGES, frequency).ravel()
    sums, counts = (
        np.bincount(bands, weights, len(_BAND_EDGES) + 1)[1:]
        for weights in (np.broadcast_to(spectrum, frequency.shape).ravel(), None)
    )
    return cast("Floats", sums / np.maximum(counts, 1))
