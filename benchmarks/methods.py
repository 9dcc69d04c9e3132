"""The paper's variants beside the default schedule, on a prior with a hyperprior.

Each is plain VBLE, with nothing added afterwards, on four 128×128 crops of scikit-image's photos.
"""

import argparse

import numpy as np
from skimage import data

from vble_rt import Restorer
from vble_rt.scoring.evaluation import run_trial
from vble_rt.scoring.simulation import Degradation

SIDE = 128
CORNERS = {"astronaut": (40, 160), "coffee": (70, 220), "chelsea": (80, 130), "rocket": (220, 250)}
PROBLEMS = {
    "Motion 13, noise 7.65": Degradation("motion:13,30", noise=7.65),
    "Scale 2": Degradation(scale=2),
    "50% missing": Degradation(known=np.random.default_rng(0).random((SIDE, SIDE)) < 0.5),
}
VARIANTS = {
    "Default schedule": {},
    "Paper's VBLE": {"preset": "paper"},
    "Paper's VBLE, MMSE-z": {"preset": "paper", "estimate": "mmse-z"},
    "Paper's VBLE on (z, h)": {"preset": "paper", "method": "joint"},
    "Paper's MAP-z": {"preset": "paper", "method": "map-z"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prior")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    restorer = Restorer(options.prior, threads=options.threads)
    crops = [getattr(data, n)()[r : r + SIDE, c : c + SIDE] for n, (r, c) in CORNERS.items()]
    print(f"{'PSNR, dB':<24}" + "".join(f"{name:>24}" for name in (*PROBLEMS, "Mean")))
    for title, variant in VARIANTS.items():
        scores = []
        for problem in PROBLEMS.values():
            rng = np.random.default_rng(0)
            trials = (run_trial(restorer, c, problem, rng, finish=False, **variant) for c in crops)
            scores.append(np.mean([trial.psnr for trial in trials]))
        cells = "".join(f"{score:24.2f}" for score in (*scores, np.mean(scores)))
        print(f"{title:<24}{cells}", flush=True)


if __name__ == "__main__":
    main()
