"""`vble-rt bench`"""

import statistics
from argparse import Namespace

import numpy as np

from vble_rt.backends import Backend
from vble_rt.base.arrays import Floats, smooth
from vble_rt.base.layout import check_size
from vble_rt.cli import common
from vble_rt.cli.main import complain
from vble_rt.restorer import Restorer
from vble_rt.scoring.simulation import Degradation

_MOST_DIFFERENCE = 0.5  # grey levels, RMS
_SMALLEST = 16


def run(options: Namespace) -> int:
    if options.size < _SMALLEST or options.rounds < 1:
        raise ValueError(f"--size must be {_SMALLEST} or more, and --rounds 1 or more")
    check_size(options.size**2, "the image")
    restorer = common.restorer_from(options)
    reference = Restorer(
        options.model,
        "cpu",
        Backend().library,
        threads=options.threads,
        precision=restorer.precision,
    )
    rng, side = np.random.default_rng(0), options.size // 4 * 4
    clean = _discs(side, rng)
    problems = {
        "Motion deblur, 27×27": Degradation("motion:37,45", noise=2.55),
        "Scale 4": Degradation(scale=4),
        "50% missing": Degradation(known=rng.random((side, side)) < 0.5),
        "Denoising": Degradation(noise=15),
        "Defocus, shot noise": Degradation("disk:3", noise="poisson:0.5,2"),  # which takes steps
    }
    print(f"{side}×{side} colour on {restorer.device} in {restorer.backend}, with error bars")
    print(f"{'Problem':<24}{'First, s':>10}{'Warm, s':>10}  RMS from the CPU's {reference.backend}")
    differences = []
    for name, problem in problems.items():
        observed = problem.observe(clean, rng)
        first = problem.restore(restorer, observed, effort=options.effort)
        warm = statistics.median(
            problem.restore(restorer, observed, effort=options.effort).report.seconds
            for _ in range(options.rounds)
        )
        expected = problem.restore(reference, observed, effort=options.effort)
        differences.append(np.sqrt(np.mean((first.image - expected.image) ** 2)))
        print(f"{name:<24}{first.report.seconds:10.3f}{warm:10.3f}  {differences[-1]:.4f} of 255")
    if not np.max(differences) <= _MOST_DIFFERENCE:
        complain(f"{restorer.device} does not give the CPU's result; use --device cpu")
        return 1
    return 0


def _discs(side: int, rng: np.random.Generator) -> Floats:
    """Overlapping discs of all sizes, which have a photograph's edges and spectrum."""
    tile = min(side, 256)
    rows, columns = np.indices((tile, tile))
    planes = np.full((3, tile, tile), 128, np.float32)
    for radius in np.geomspace(tile / 3, 2, 200):
        row, column = rng.random(2) * tile
        planes[:, np.hypot(rows - row, columns - column) < radius] = rng.random((3, 1)) * 255
    planes = np.pad(smooth(planes, 1), [(0, 0), (0, side - tile), (0, side - tile)], "symmetric")
    return np.moveaxis(planes, 0, -1)
