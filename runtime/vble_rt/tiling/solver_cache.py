"""A prior on a device, with the solvers that are kept for the next tile or image."""

import functools
from typing import Any, NamedTuple

from vble_rt.backends.choice import choose_backend
from vble_rt.base.arrays import Size
from vble_rt.forward.operators import Operator
from vble_rt.priors.manifest import Calibration
from vble_rt.priors.prior import Prior
from vble_rt.tiling.device_check import probe_steps
from vble_rt.variational.programs import Programs
from vble_rt.variational.solver import TileSolver

_KEPT = 4


class SolverKey(NamedTuple):
    operator: Operator
    shape: tuple[int, int, int]
    shift: Size
    side_by_side: bool = False
    """Whether it takes only one worker's share of the cores."""


class SolverCache:
    """Safe to share between threads. A pickled one chooses its device again, where it arrives."""

    def __init__(
        self, prior: Prior, device: str, library: str, threads: int | None, precision: str
    ) -> None:
        self._arguments = prior, device, library, threads, precision
        # Restorers with different calibrations share this cache, so theirs come in `Settings`.
        self.prior = prior.recalibrated(Calibration())
        self.backend = choose_backend(
            device, library, threads, precision, functools.partial(probe_steps, prior)
        )
        self.clear()

    def clear(self) -> None:
        """Let go of every session, and so of the device's memory."""
        self.workers, share = self.backend.shared()
        whole = Programs(self.prior, self.backend)
        programs = {False: whole, True: Programs(self.prior, share) if self.workers > 1 else whole}
        self.programs = programs
        """By whether they run side by side."""
        self._solver = functools.lru_cache(_KEPT)(
            lambda key: TileSolver(programs[key.side_by_side], key.operator, key.shape, key.shift)
        )

    def __getitem__(self, key: SolverKey) -> TileSolver:
        return self._solver(key)

    def __reduce__(self) -> tuple[Any, ...]:
        return SolverCache, self._arguments
