"""Running the noise estimator over a whole observation, a tile at a time."""

from contextlib import closing

import numpy as np

from vble_rt.base.arrays import Floats, Mask
from vble_rt.base.workers import in_order
from vble_rt.forward.operators import Operator
from vble_rt.observation.estimated_noise import EstimatedNoise, estimate_in_one_piece, run_estimator
from vble_rt.priors.estimator_interface import BANDS, COARSENESS
from vble_rt.tiling.solver_cache import SolverCache
from vble_rt.tiling.tiles import Tile, plan_tiles

_LONGEST, _MARGIN = 640, 16  # pixels


def survey_noise(
    solvers: SolverCache, observed: Floats, known: Mask, operator: Operator
) -> EstimatedNoise:
    """An `Estimator`, once `solvers` is given."""
    channels, rows, columns = observed.shape
    tiles = plan_tiles((rows, columns), 1, _LONGEST, _MARGIN)
    workers = solvers.workers if len(tiles) > 1 else 1
    program = solvers.programs[workers > 1].estimator
    if len(tiles) == 1:
        return estimate_in_one_piece(program, observed, known, operator)

    def read(tile: Tile) -> tuple[Floats, Floats]:
        return run_estimator(program, observed[tile.window], known[tile.window], operator)

    estimate = np.zeros_like(observed, np.float16)  # far finer than its own error
    blocks = [-(-side // COARSENESS) for side in (rows, columns)]
    coarse = np.zeros_like(observed, np.float32, shape=(2 * channels + BANDS, *blocks))
    with closing(in_order(read, tiles, workers)) as readings:
        for tile, (own_estimate, own_coarse) in zip(tiles, readings, strict=True):
            estimate[tile.window] += tile.weight * own_estimate
            top, left = (side // COARSENESS for side in tile.corner)
            window = coarse[:, top:, left:][:, : own_coarse.shape[1], : own_coarse.shape[2]]
            window += tile.weight[::COARSENESS, ::COARSENESS] * own_coarse
    solvers.backend.free_idle_memory()
    return EstimatedNoise.of(estimate, coarse, observed, known)
