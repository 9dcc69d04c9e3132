"""Each likelihood's graph against SciPy's densities, and the sRGB curve against scikit-image's."""

import numpy as np
import pytest
from scipy import stats
from skimage import color

from vble_rt.autodiff.graph import placeholder
from vble_rt.autodiff.reverse import gradients
from vble_rt.backends import Backend
from vble_rt.forward.likelihoods.camera import Clipped, ThroughSrgb
from vble_rt.forward.likelihoods.gaussian import Likelihood
from vble_rt.forward.likelihoods.poisson import Poisson
from vble_rt.forward.response import Srgb

SHAPE = (1, 6, 7)


def evaluated(likelihood, observed, known, scene, level=0.1, observe=lambda x: x):
    """The nats of `scene`, and their gradient."""
    variable = placeholder("scene", SHAPE)
    nats = likelihood.nats(observe, variable)
    program = Backend().compile({"nats": nats, "slope": gradients(nats, [variable])[0]})
    planes = likelihood.planes(observed, known, np.float32(level), 0.0)
    found = program.run({"scene": scene, **planes, **likelihood.scalars})
    return found["nats"].item(), found["slope"]


def decoded(values):
    return color.rgb2xyz(np.stack([values] * 3, -1))[..., 1]


@pytest.fixture
def known(rng):
    return rng.random(SHAPE) < 0.8


def test_the_curve_is_srgb_s():
    stored, curve = np.linspace(0, 1, 256), Srgb(10, 265)
    np.testing.assert_allclose(curve.to_light(10 + 255 * stored), decoded(stored), atol=1e-6)
    beyond = np.linspace(-50, 900, 99)
    np.testing.assert_allclose(curve.to_stored(curve.to_light(beyond)), beyond, atol=1e-3)


def test_gaussian_nats(rng, known):
    observed, *scenes = rng.random((3, *SHAPE), np.float32)
    first, second = (evaluated(Likelihood(), observed, known, scene)[0] for scene in scenes)
    expected = [-stats.norm.logpdf(observed, scene, 0.1)[known].sum() for scene in scenes]
    assert first - second == pytest.approx(expected[0] - expected[1], rel=1e-4)


def test_poisson_nats(rng, known):
    gain, black = 0.2, 0.3
    rates = rng.uniform(0.3, 5, (2, *SHAPE))
    counts, likelihood = rng.poisson(rates[0]), Poisson(gain, -gain * black)
    first, second = (
        evaluated(likelihood, black + gain * counts, known, black + gain * rate)[0]
        for rate in rates
    )
    expected = [-stats.poisson.logpmf(counts, rate)[known].sum() for rate in rates]
    assert first - second == pytest.approx(expected[0] - expected[1], rel=1e-4)


def test_negative_light_is_pushed_back(rng):
    counts = rng.poisson(1.0, SHAPE).astype(float)
    _, slope = evaluated(Poisson(1.0, 0.0), counts, counts > -1, np.full(SHAPE, -2.0))
    assert (slope < 0).all()


def test_a_clipped_value_is_only_a_lower_bound(rng, known):
    stored = np.minimum(rng.uniform(0, 2, SHAPE), 1).astype(np.float32)
    likelihood = Clipped(stored, stored == 1)
    above, below = (evaluated(likelihood, stored, known, np.full(SHAPE, v))[1] for v in (3, 0.5))
    np.testing.assert_allclose(above, known * (stored < 1) * (3 - stored) / 0.01, rtol=1e-4)
    np.testing.assert_allclose(below, known * (0.5 - stored) / 0.01, atol=1e-3)


def test_the_operator_acts_on_light(rng, known):
    stored, scene = rng.random((2, *SHAPE), np.float32)
    likelihood = ThroughSrgb(stored, stored > 1, Srgb(0.0, 1.0))
    nats, _ = evaluated(likelihood, stored, known, scene, observe=lambda light: light * 0.5)
    white = color.rgb2xyz(np.ones(3))
    dimmed = color.xyz2rgb(0.5 * decoded(scene)[..., None] * white)[..., 1]
    assert nats == pytest.approx(((dimmed - stored)[known] ** 2).sum() / 0.02, rel=1e-3)
