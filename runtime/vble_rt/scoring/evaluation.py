"""Scoring restorations against the truth."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy import stats

from vble_rt.base.arrays import Array, Floats, Mask, unmasked
from vble_rt.files import read_kernel, read_mask
from vble_rt.restorer import Restorer
from vble_rt.scoring import similarity
from vble_rt.scoring.simulation import Degradation
from vble_rt.scoring.square_sums import SIDES, standard_errors_of_sums

INTERVAL_REACH = NormalDist().inv_cdf(0.95)  # of a 90% interval, in standard deviations

_ROUNDING_STD = 0.29


@dataclass(frozen=True)
class Trial:
    """A restoration and its truth: H×W×C, on a 0-255 scale."""

    truth: Floats
    image: Floats
    std: Floats
    judged: Mask
    """The values that coverage counts: the missing ones, if there are any."""
    limits: tuple[float, float]
    """What the clean image's type can hold."""
    seconds: float
    input_psnr: float = np.nan
    """NaN where the input is smaller than the truth, or has holes."""
    sums_covered: dict[int, Mask] = field(default_factory=dict)
    """For each side, which sums over squares lie inside their 90% interval."""

    @property
    def clipped(self) -> Floats:
        return self.image.clip(*self.limits)

    @property
    def psnr(self) -> float:
        return similarity.psnr(self.truth, self.clipped)

    @property
    def ssim(self) -> float:
        return similarity.ssim(self.truth, self.clipped)

    @property
    def nll(self) -> float:
        """Nats per value."""
        std = np.maximum(self.std, _ROUNDING_STD)
        return float(-stats.norm.logpdf(self.truth, self.clipped, std).mean())

    @property
    def standard_errors(self) -> Floats:
        """The size of each judged value's error, in its own standard deviations."""
        errors = np.abs(self.image - self.truth)[self.judged]
        return np.asarray(errors / np.maximum(self.std[self.judged], 1e-3))

    @property
    def coverage(self) -> float:
        """The share of judged values inside their 90% interval."""
        return float(np.mean(self.standard_errors <= INTERVAL_REACH))

    @property
    def under_half_covered(self) -> bool:
        """Error bars that fail outright, which a mean over images would hide."""
        return self.coverage < 0.5


def coverage_by_fifth(stds: Floats, covered: Mask) -> list[float]:
    """Coverage in each fifth of the values, from the narrowest error bars to the widest."""
    return [float(part.mean()) for part in np.array_split(covered[np.argsort(stds)], 5)]


def paper_problems(folder: Path) -> dict[str, Degradation]:
    """The VBLE paper's nine problems, for 8-bit images, from a folder with its kernels and mask."""
    blurs = {"Gaussian 1": "gaussian_std1", "Gaussian 3": "gaussian_std3", "Motion": "levin09_0"}
    return {
        **{
            f"{name}, noise {noise}": Degradation(
                read_kernel(folder / f"{stem}.npy"), noise=noise, boundary="wrap"
            )
            for noise in (7.65, 2.55)
            for name, stem in blurs.items()
        },
        **{f"Scale {scale}": Degradation(scale=scale, boundary="reflect") for scale in (2, 4)},
        "50% missing": Degradation(known=read_mask(folder / "known50.png")),
    }


def run_trial(
    restorer: Restorer, clean: Array, problem: Degradation, rng: np.random.Generator, **options: Any
) -> Trial:
    """Degrade and restore an H×W×C image."""
    return score_pair(restorer, clean, problem.observe(clean, rng), problem, **options)


def score_pair(
    restorer: Restorer,
    clean: Array,
    observed: Array,
    problem: Degradation,
    sums: bool = False,
    **options: Any,
) -> Trial:
    """Restore an observation of an H×W×C image. A float image's peak is its largest magnitude."""
    truth, scale = problem.truth(clean).astype(np.float64), problem.scale
    if observed.shape != (expected := truth[::scale, ::scale].shape):
        raise ValueError(f"its shape is {observed.shape}, but its reference needs {expected}")
    kinds = observed.dtype, clean.dtype
    if all(kind.kind in "iu" for kind in kinds) and kinds[0].name != kinds[1].name:
        raise ValueError(f"it holds {kinds[0]} values, but its reference holds {kinds[1]}")
    result = problem.restore(restorer, observed, sampling=sums, **options)
    gain, limits = 255 / (np.abs(truth).max() or 1), (-np.inf, np.inf)
    if clean.dtype.kind in "iu":
        gain = 255 / np.iinfo(clean.dtype).max
        limits = np.iinfo(clean.dtype).min * gain, 255.0
    truth, given, image, std = (
        values.astype(np.float64) * gain
        for values in (truth, unmasked(observed), result.image, result.std)
    )
    missing = ~problem.known_values(given).repeat(scale, 0).repeat(scale, 1)
    is_whole = scale == 1 and not missing.any()
    input_psnr = similarity.psnr(truth, given.clip(*limits)) if is_whole else np.nan
    judged = missing if missing.any() else ~missing
    covered = {
        side: standard_errors_of_sums(result, truth / gain, judged, side) <= INTERVAL_REACH
        for side in (SIDES if sums else ())
    }
    return Trial(truth, image, std, judged, limits, result.report.seconds, input_psnr, covered)
