"""Scoring restorations of simulated problems."""

from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy import stats
from skimage import metrics

from vble_rt.base.arrays import Array, Floats, Mask
from vble_rt.files import read_kernel, read_mask
from vble_rt.restorer import Restorer
from vble_rt.scoring.simulation import Degradation

INTERVAL_REACH = NormalDist().inv_cdf(0.95)  # of a 90% interval, in standard deviations

_ROUNDING_STD = 0.29
_SSIM_SIGMA, _SSIM_WINDOW = 1.5, 11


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

    @property
    def clipped(self) -> Floats:
        return self.image.clip(*self.limits)

    @property
    def psnr(self) -> float:
        with np.errstate(divide="ignore"):
            return float(metrics.peak_signal_noise_ratio(self.truth, self.clipped, data_range=255))

    @property
    def ssim(self) -> float:
        """As Wang et al. define it, averaged over channels. NaN if its window does not fit."""
        if min(self.truth.shape[:2]) < _SSIM_WINDOW:
            return np.nan
        window = {"gaussian_weights": True, "sigma": _SSIM_SIGMA, "use_sample_covariance": False}
        return float(
            metrics.structural_similarity(
                self.truth, self.clipped, data_range=255, channel_axis=-1, **window
            )
        )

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
    """Degrade and restore an H×W×C image. A float image's peak is its largest magnitude."""
    observed = problem.observe(clean, rng)
    result = problem.restore(restorer, observed, **options)
    truth = problem.truth(clean).astype(np.float64)
    gain, limits = 255 / (np.abs(truth).max() or 1), (-np.inf, np.inf)
    if clean.dtype.kind in "iu":
        gain = 255 / np.iinfo(clean.dtype).max
        limits = np.iinfo(clean.dtype).min * gain, 255.0
    missing = np.isnan(observed).repeat(problem.scale, 0).repeat(problem.scale, 1)
    image, std = (planes.astype(np.float64) * gain for planes in (result.image, result.std))
    judged = missing if missing.any() else ~missing
    return Trial(truth * gain, image, std, judged, limits, result.report.seconds)
