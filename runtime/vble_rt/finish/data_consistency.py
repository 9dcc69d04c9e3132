"""Where the observation pulls an estimate: the finishing head's only view of the operator."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats
from vble_rt.forward.operators import Operator
from vble_rt.variational.decoded_moments import Draft

# Stored heads depend on these, and on the meaning of each of `Pulls.traits`.
_ESTIMATE_ERRORS = (0.025, 0.12)
_NOISE_FLOOR = 1 / 255
_BAND_EDGES = (0.04, 0.09, 0.16, 0.28, 0.5)  # cycles per pixel

_GAP = 8  # pixels that keep the periodic grid's opposite edges apart


class Pulls:
    """`Aᵀ (A Aᵀ + σ² / e²)⁻¹ (y − A x)` for a small and a large error `e` of the estimate `x`.

    Training passes torch's `convert` and `transforms`, to differentiate through it.
    """

    def __init__(
        self,
        operator: Operator,
        draft: Draft,
        convert: Callable[[Array], Any] = np.asarray,
        transforms: Any = fft,
    ) -> None:
        scale, (before, _) = operator.scale, operator.margins
        self._size = draft.scene.shape[1:]
        self._transforms = transforms if operator.filters else None
        self._grid = grid = self._size
        if operator.filters:
            sides = operator.periodic_grid(draft.known.shape[1:], _GAP)
            self._grid = grid = tuple(scale * side for side in sides)
        self._rows, self._columns = (
            convert(_mirrored(*n)) for n in zip(self._size, grid, strict=True)
        )

        def placed(planes: Array) -> Any:
            """Each observed value at its place in the scene, with zeros between."""
            fine = np.zeros((len(planes), *grid), np.float32)
            places = fine[:, before[0] :: scale, before[1] :: scale]
            places[:, : planes.shape[1], : planes.shape[2]] = planes
            return convert(fine)

        self._residual, self._known = placed(draft.residual), placed(draft.known)
        transfer = operator.transfer(grid) if operator.filters else np.ones((1, 1), np.float32)
        aliases = (np.abs(transfer) ** 2).reshape(scale, len(transfer) // scale, scale, -1)
        half = np.s_[:, : grid[1] // 2 + 1]
        power = np.tile(aliases.mean((0, 2)), (scale, scale))[half]
        variance = draft.noise**2 + _NOISE_FLOOR**2
        transfer = transfer[half]
        gains = np.stack([transfer.conj() / (power + variance / e**2) for e in _ESTIMATE_ERRORS])
        self._transfer, self._gains = convert(transfer), convert(gains[:, None])
        levels = np.log([variance**0.5 / 0.02, draft.rate / 25, len(draft.scene) / 3])
        resolved = _band_means((gains[-1] * transfer).real / scale**2, grid)
        self.traits: Floats = np.concatenate([levels, resolved]).astype(np.float32)
        """The noise, the rate, the channel count, and how well each band is observed."""

    def __call__(self, change: Any | None = None) -> Any:
        """PULLS×C×H×W, at the draft's scene plus `change`."""
        transforms, residual = self._transforms, self._residual
        if change is not None:
            if transforms:
                spectrum = transforms.rfft2(change[:, self._rows][:, :, self._columns])
                change = transforms.irfft2(spectrum * self._transfer, self._grid)
            residual = residual - self._known * change
        if not transforms:
            return residual * self._gains
        pulls = transforms.irfft2(transforms.rfft2(residual) * self._gains, self._grid)
        return pulls[..., : self._size[0], : self._size[1]]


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
    return np.asarray(sums / np.maximum(counts, 1))
