"""The paper's variants, through the API and the command, with the bundled prior."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from measures import psnr
from vble_rt.cli.main import main
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.problem import Problem
from vble_rt.scoring.simulation import Degradation
from vble_rt.variational.method import Method
from vble_rt.variational.settings import Request, Settings


@pytest.mark.parametrize(
    "variant",
    [
        {"family": "uniform"},
        {"method": "map-z"},
        {"estimate": "mmse-z"},
        {"preset": "paper", "steps": 100},
        {"data_range": (0, 255)},
    ],
    ids=str,
)
def test_each_variant_restores_in_its_own_way(restorer, photo, rng, variant):
    problem = Degradation("motion:7,30", noise=4)
    observed = problem.observe(photo, rng)
    usual, found = (problem.restore(restorer, observed, finish=False, **v) for v in ({}, variant))
    assert psnr(photo, found.image) > psnr(photo, observed) + 3
    assert psnr(usual.image, found.image) < 60
    assert np.isfinite(found.samples(1)).all()


def test_map_z_draws_nothing(restorer, photo):
    first, second = (
        restorer.restore(photo, noise=9, method="map-z", finish=False, seed=seed).image
        for seed in (0, 1)
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("family", "distribution"),
    [("gaussian", stats.norm()), ("uniform", stats.uniform(-math.sqrt(3), math.sqrt(12)))],
)
def test_draws_follow_their_family(rng, family, distribution):
    noises = Method(family=family).noises((5000,), rng)
    first = next(noises)
    assert stats.kstest(first, distribution.cdf).pvalue > 0.01
    np.testing.assert_array_equal(next(noises), -first)


def test_the_preset_reads_the_paper_s_lambda(restorer):
    """Its Table 6 has 82 for noise of 7.65, which is about the ELBO's weight."""
    problem = Problem(
        np.zeros((3, 8, 8)), np.ones((3, 8, 8), bool), Operator.of(), Noise.even(7.65 / 255)
    )
    request = Request(preset="paper", prior_weight=82)
    settings = Settings.choose(problem, restorer.prior.manifest, request)
    assert settings.prior_weight == pytest.approx(1, abs=0.05)
    assert (settings.steps, settings.finish) == (1000, False)
    assert {step["mean_step"] for step in settings.method.adam.schedule(9)} == {0.1}


def test_the_command_passes_the_variants_on(restorer, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", photo)
    flags = "--preset paper --family uniform --estimate mmse-z --prior-weight 80 --data-range 0 255"
    assert main(f"restore a.npy --noise 8 --steps 3 {flags} -o b.npy --report r.json".split()) == 0
    options = {
        "family": "uniform",
        "estimate": "mmse-z",
        "prior_weight": 80,
        "data_range": (0, 255),
    }
    expected = restorer.restore(photo, noise=8, steps=3, preset="paper", **options)
    np.testing.assert_array_equal(np.load("b.npy"), expected.image)
    assert json.loads((tmp_path / "r.json").read_text())["backend"] == "onnxruntime"
