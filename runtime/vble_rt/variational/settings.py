"""The solver's settings, which follow from the problem."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from vble_rt.base.arrays import number
from vble_rt.forward.likelihoods.gaussian import Likelihood
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.observation import Observation
from vble_rt.observation.problem import Problem
from vble_rt.priors.manifest import TRAINING_WIDTHS, Manifest
from vble_rt.variational.adam import Adam
from vble_rt.variational.method import FAMILIES, METHODS, Method

# Steps, decoded draws and runs. More steps gain little; averaging runs on shifted grids does.
EFFORTS = {"fast": (2, 2, 1), "normal": (4, 2, 2), "best": (8, 4, 4)}
# With no head the steps do all the work, and the draws' spread is reported as it is.
_EFFORTS_WITHOUT_HEAD = {"fast": (8, 12, 1), "normal": (20, 24, 1), "best": (24, 24, 4)}
# A prior with one rate cannot start from the rate that suits the problem, and has further to go.
_EFFORTS_AT_ONE_RATE = {"fast": (20, 12, 1), "normal": (60, 24, 1), "best": (60, 24, 4)}
MAX_STEPS = 100_000

_SPECTRUM_GRID = (61, 61)  # a prime, so that the taps of a larger kernel seldom fold together
_POWER_LOST_IN_FULL = 0.7  # as by a Gaussian blur of 0.55 pixels

_PAPER_ADAM = Adam(0.9, 0.999, 0.1, 0.1, in_widths=False, slows=False)
_PAPER_STEPS, _PAPER_DRAWS = 1000, 100
_PAPER_PIXELS = 256 * 256

_CHOICES = {
    "effort": tuple(EFFORTS),
    "method": METHODS,
    "family": (*FAMILIES, None),
    "estimate": ("mmse-x", "mmse-z"),
    "preset": ("paper", None),
}


@dataclass(frozen=True)
class Request:
    """What the user asked for. None leaves the choice to `Settings.choose`."""

    effort: str = "normal"
    steps: int | None = None
    finish: bool = True
    rate: float | None = None
    prior_weight: float | None = None
    method: str = "vble"
    family: str | None = None
    estimate: str = "mmse-x"
    preset: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (choice := getattr(self, name)) not in choices:
                listed = ", ".join(filter(None, choices))
                raise ValueError(f"{name} must be one of {listed}, not {choice!r}")
        steps = self.steps
        if steps is not None and not (isinstance(steps, Integral) and 0 <= steps <= MAX_STEPS):
            raise ValueError(f"steps must be a whole number from 0 to {MAX_STEPS}, not {steps!r}")
        for name, value in ("rate", self.rate), ("prior_weight", self.prior_weight):
            if value is not None and not (isinstance(value, Real) and 0 < value < math.inf):
                raise ValueError(f"{name} must be a positive number, not {value!r}")

    @property
    def wants_steps(self) -> bool:
        varied = self.prior_weight or self.family or self.method != "vble"
        return bool(varied) or self.effort == "best"


@dataclass(frozen=True)
class Settings:
    steps: int
    draws: int
    runs: int
    rate: float
    prior_weight: float
    """λ"""
    model_error: float
    finish: bool = False
    std_scale: float = 1.0
    method: Method = Method()
    estimate: str = "mmse-x"
    start_width: float | None = None
    """None follows the prior."""
    batch: int = 1
    """Tiles or draws that run at once."""
    workers: int = 1
    """Runs that go side by side, each in a thread."""

    @staticmethod
    def choose(problem: Problem | Observation, manifest: Manifest, request: Request) -> Settings:
        if request.rate and manifest.rates:
            lowest, highest = manifest.rates
            if not lowest <= request.rate <= highest:
                raise ValueError(
                    f"rate must be from {lowest:g} to {highest:g} for this prior, "
                    f"not {request.rate!r}"
                )
        efforts = _EFFORTS_WITHOUT_HEAD if manifest.rates else _EFFORTS_AT_ONE_RATE
        if request.finish and manifest.head:
            efforts = EFFORTS
        steps, draws, runs = efforts[request.effort]
        if efforts is EFFORTS and not (request.wants_steps or _needs_steps(problem)):
            steps = 0
        calibration = manifest.calibration
        settings = Settings(
            steps if request.steps is None else request.steps,
            draws,
            runs,
            request.rate or rate_for(problem, manifest),
            request.prior_weight or calibration.prior_weight,
            calibration.model_error,
            request.finish,
            calibration.std_scale if request.finish else 1.0,
            Method(request.method, request.family or "gaussian"),
            "mmse-z" if request.method == "map-z" else request.estimate,
        )
        return _as_in_paper(settings, problem, manifest, request) if request.preset else settings


def _needs_steps(problem: Problem | Observation) -> bool:
    """A head does as well without them on a linear problem, with even or estimated noise."""
    noise = problem.noise
    if isinstance(noise, Noise) and noise.varies and noise.estimate is None:
        return True  # one rate cannot suit all of a noise map
    if isinstance(problem, Problem):
        return type(problem.likelihood) is not Likelihood
    return bool(problem.curve or problem.shot) or problem.ceiling is not None


def _as_in_paper(
    settings: Settings, problem: Problem | Observation, manifest: Manifest, request: Request
) -> Settings:
    family, prior_weight = request.family or manifest.family, 1.0
    if request.prior_weight:
        # The paper's λ weighs the bits per pixel of a 256×256 image against the squared error.
        variance = problem.noise.typical**2 + settings.model_error**2
        prior_weight = request.prior_weight / (2 * variance * _PAPER_PIXELS * math.log(2))
    return replace(
        settings,
        steps=_PAPER_STEPS if request.steps is None else request.steps,
        draws=_PAPER_DRAWS,
        runs=1,
        prior_weight=prior_weight,
        finish=False,
        std_scale=1.0,
        method=Method(request.method, family, _PAPER_ADAM, paired=False),
        start_width=TRAINING_WIDTHS[family],  # the paper's a = 1
    )


def information_lost(operator: Operator) -> float:
    """From 0 for the identity to 1, by how far the operator's mean power is from the identity's."""
    if not operator.filters:
        return 0.0
    power = np.mean(np.abs(operator.transfer(_SPECTRUM_GRID)) ** 2) / operator.scale**2
    return min(abs(1 - float(power)) / _POWER_LOST_IN_FULL, 1.0)


def rate_for(problem: Problem | Observation, manifest: Manifest) -> float:
    """The less the observation tells, the lower the rate, whose decoder cleans up more."""
    if manifest.rates is None:
        return 1.0
    # One grey value tells as much as three colour values with √3 times its noise.
    noise = problem.noise.typical * math.sqrt(3 / len(problem.known))
    lost = 0.122 * math.sqrt(1 - problem.known.mean())
    filtered = information_lost(problem.operator)
    noise, lost = 4**filtered * noise, max(lost, 0.055 * filtered)
    difficulty = np.maximum(np.hypot(noise, lost), 1e-4)
    lowest, highest = manifest.rates
    usual = np.clip(4.5 / difficulty**0.55, lowest * 1.25, highest)
    return number(np.clip(usual * manifest.calibration.rate_factor, lowest, highest))
