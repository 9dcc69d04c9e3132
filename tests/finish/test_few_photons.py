"""Photon counts keep their light."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from measures import psnr
from vble_rt.observation.shot_noise import counted_photons


@pytest.fixture(scope="module")
def scene():
    camera = data.camera()[::4, ::4].astype(float)
    return camera / camera.mean()


@pytest.mark.parametrize(("photons", "noise"), [(1, "auto"), (0.2, "poisson:1"), (0.05, "poisson")])
def test_few_photons_keep_their_sum_and_match_the_best_filter(restorer, scene, rng, photons, noise):
    truth = photons * scene
    counts = rng.poisson(truth).astype(np.uint16)
    result = restorer.restore(counts, noise=noise)
    assert result.image.min() >= -1e-6
    assert result.image.mean() == pytest.approx(counts.mean(), rel=0.005)
    filtered = (ndimage.gaussian_filter(1.0 * counts, s) for s in np.geomspace(1, 16, 9))
    assert psnr(truth, result.image) > max(psnr(truth, one) for one in filtered) - 0.7
    assert np.mean(np.abs(result.image - truth) <= 1.645 * result.std) > 0.8


def test_a_point_on_a_dark_field_is_not_spread_out(restorer, rng):
    truth = np.full((64, 64), 0.1)
    truth[30, 41] = 40
    counts = rng.poisson(truth)
    image = restorer.restore(counts, noise="poisson:1").image
    assert image[29:32, 40:43].sum() == pytest.approx(counts[30, 41], rel=0.3)
    assert image[:20].std() < 0.06


def test_few_photons_through_a_blur_and_a_mask(restorer, scene, rng):
    truth = 0.3 * scene[:64, :64]
    counts = rng.poisson(ndimage.gaussian_filter(truth, 1.5))
    known = rng.random(truth.shape) < 0.7
    image = restorer.restore(counts, "gaussian:1.5", known=known, noise="poisson:1").image
    assert image.mean() == pytest.approx(counts[known].mean(), rel=0.03)
    assert np.sqrt(np.mean((image - truth) ** 2)) < 0.5 * truth.mean()


def test_counts_are_told_from_other_dark_images(scene, rng):
    def sensor(values):
        return counted_photons(np.float32(values)[None], np.ones((1, *values.shape), bool))

    assert sensor(100 + 4 * rng.poisson(0.3 * scene)) == (4, 0, 100)
    assert sensor(np.rint(3 * scene)) is None
    assert sensor(np.rint(rng.normal(100 * (scene - 0.4).clip(0), 2)).clip(0)) is None
    assert sensor(255 * (rng.random(scene.shape) < 0.1)) is None
