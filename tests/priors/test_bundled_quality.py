"""The bundled prior's quality on fixed problems, so that a change which costs any shows up."""

import numpy as np
import pytest
from skimage import data

from vble_rt.scoring.evaluation import run_trial
from vble_rt.scoring.simulation import Degradation

KNOWN = np.random.default_rng(0).random((96, 96)) < 0.5


@pytest.mark.parametrize(
    ("problem", "least"),
    [
        (Degradation(noise=25), 30.9),
        (Degradation("motion:13,30", noise=2.55), 30.6),
        (Degradation(scale=4), 26.9),
        (Degradation(known=KNOWN), 33.7),
    ],
    ids=["noise", "motion", "scale", "holes"],
)
def test_psnr_and_coverage(restorer, rng, problem, least):
    trial = run_trial(restorer, data.astronaut()[70:166, 180:276], problem, rng)
    assert trial.psnr > least
    assert 0.8 < trial.coverage < 0.99
