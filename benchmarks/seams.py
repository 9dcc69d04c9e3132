"""What tiles cost: their PSNR less that of one piece, in all and where they are blended."""

import numpy as np
from skimage import data

from vble_rt import Restorer
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.observation import Observation
from vble_rt.scoring.simulation import Degradation
from vble_rt.tiling.schedule import tiles_of


def compare(clean, problem, name, seeds):
    restorers = Restorer(), Restorer(tile=max(clean.shape))
    gains = []
    for seed in range(seeds):
        observed = problem.observe(clean, np.random.default_rng(seed))
        tiled, whole = (
            (problem.restore(one, observed, seed=seed).image - clean) ** 2 for one in restorers
        )
        blended = overlaps(observed, problem, restorers[0])
        ratios = [whole[where].mean() / tiled[where].mean() for where in (..., blended, ~blended)]
        gains.append(10 * np.log10(ratios))
    title, figures = f"{clean.shape[1]}×{len(clean)}, {name}", np.mean(gains, 0)
    print(f"{title:<28}", *(f"{gain:+10.3f}" for gain in (*figures, np.min(gains, 0)[0])))


def overlaps(observed, problem, restorer):
    planes = np.moveaxis(observed, -1, 0)
    layout = Observation(
        planes, planes > -np.inf, Operator.of(problem.blur, problem.scale), Noise.even(0)
    )
    covers = np.zeros((1, *np.multiply(observed.shape[:2], problem.scale)))
    for tile in tiles_of(layout, restorer.prior.manifest, 512):
        covers[tile.window] += 1
    return covers[0] > 1


def main():
    column = np.vstack([data.coffee()[:, :512], data.astronaut()])
    problems = {
        "noise 15": Degradation(noise=15),
        "scale 2": Degradation(scale=2),
        "50% missing": Degradation(known=np.random.default_rng(1).random(column.shape[:2]) < 0.5),
    }
    for blur in "disk:3", "disk:12", "motion:15,30", "motion:37,45":
        problems[blur] = Degradation(blur, noise=2.55)
    print(
        f"{'dB':<28}", *(f"{title:>10}" for title in ("all", "overlaps", "elsewhere", "worst seed"))
    )
    for name, problem in problems.items():
        compare(column, problem, name, seeds=3)

    # Wide enough that the linear start is made in blocks too.
    top = np.hstack([data.stereo_motorcycle()[0], data.immunohistochemistry()[:500]])
    bottom = np.hstack([data.rocket()[:412], data.hubble_deep_field()[:412, :613]])
    wide = np.hstack([column, np.vstack([top, bottom]), column[::-1, ::-1]])
    compare(wide, problems["motion:37,45"], "motion:37,45", seeds=2)


if __name__ == "__main__":
    main()
