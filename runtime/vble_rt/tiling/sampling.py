"""Posterior samples: decoded draws, scaled to the reported standard deviation."""

from functools import cached_property

import numpy as np

from vble_rt.base.arrays import Floats, smooth
from vble_rt.tiling.solver_cache import SolverCache, SolverKey
from vble_rt.tiling.tiles import Tile
from vble_rt.variational.solver import Posterior

_MEASURING_DRAWS = 48
_TINY = np.float32(1e-12)


class TileSampler:
    """A result keeps one for each tile, so it holds no session and as little else as it can."""

    def __init__(
        self, tile: Tile, solvers: SolverCache, key: SolverKey, posterior: Posterior
    ) -> None:
        self.tile, self._solvers, self._key = tile, solvers, key
        # Draws are measured from their own mean, so rounding the posterior does not move them.
        limit = np.finfo(np.float16).max
        self._halves = np.stack(posterior[:2]).clip(-limit, limit).astype(np.float16)
        self._rate, self._method = posterior.rate, posterior.method

    def standardised(self, rng: np.random.Generator) -> Floats:
        """A decoded draw of the frame, with each value brought to mean 0 and variance 1."""
        epsilon = next(self._method.noises(self._halves.shape[1:], rng))
        mean, std = self._moments
        (drawn,) = self._solvers[self._key].decode(self._posterior(), epsilon[None])
        return self.tile.inside(self._key.operator.frame(np.asarray((drawn - mean) / std)))

    def _posterior(self) -> Posterior:
        mean, width = self._halves.astype(np.float32)
        return Posterior(mean, width, self._rate, self._method)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        # A restoration decodes too few draws for this, and most never need it.
        solver, rng = self._solvers[self._key], np.random.default_rng(0)
        mean, variance = solver.moments(self._posterior(), _MEASURING_DRAWS, rng)
        return mean, np.sqrt(smooth(variance, 1) + _TINY)
