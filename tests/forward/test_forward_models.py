"""Noise that varies, a kernel for each band, masks for each channel and other reductions."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data, transform

from measures import psnr
from vble_rt.scoring.simulation import Degradation


@pytest.fixture
def cells(rng):
    """Bright spots on a dim field, in photons."""
    spots = np.zeros((128, 128))
    spots[tuple(rng.integers(128, size=(2, 30)))] = rng.uniform(3000, 20_000, 30)
    return 6 + ndimage.gaussian_filter(spots, 4)


def coverage(result, truth, where=...):
    return np.mean((np.abs(result.image - truth) <= 1.645 * result.std)[where])


@pytest.mark.parametrize("noise", ["poisson:3,2,100", "poisson", "auto"])
def test_shot_noise_given_or_estimated(restorer, cells, rng, noise):
    truth = 100 + 3 * cells
    y = 100 + 3 * rng.poisson(cells) + rng.normal(0, 2, cells.shape)
    result, uniform = restorer.restore(y, noise=noise), restorer.restore(y, noise=np.std(y - truth))
    assert result.report.noise_gain == pytest.approx(3, rel=0.2)
    assert 0.7 < result.report.residual < 1.05
    assert psnr(truth, result.image) > psnr(truth, uniform.image) + 0.5
    assert (result.image - 100).sum() == pytest.approx(3 * cells.sum(), rel=0.02)
    assert coverage(result, truth, cells > 60) > 0.8


def test_simulated_shot_noise_has_its_variance(rng):
    y = Degradation(noise="poisson:3,2,100").observe(np.full((200, 200, 1), 160), rng)
    assert (y.mean(), y.var()) == pytest.approx((160, 3 * 60 + 4), rel=0.02)


def test_even_noise_is_not_taken_for_shot_noise(restorer, cells, photo, rng):
    for clean in cells, photo:
        assert restorer.restore(rng.normal(clean, 8), steps=0).report.noise_gain == 0


@pytest.mark.parametrize("blur", [None, "disk:1.5"])
def test_a_noise_level_for_each_band(restorer, photo, rng, blur):
    levels = [2, 8, 30]
    y = Degradation(blur, noise=levels).observe(photo, rng)
    result = restorer.restore(y, blur, noise=levels)
    alone = restorer.restore(y, blur, noise=levels, colour=False)
    assert psnr(photo, result.image) > psnr(photo, alone.image) + 1
    assert result.report.residual == pytest.approx(0.95, abs=0.15)
    assert all(0.75 < coverage(result, photo, np.s_[..., band]) < 0.99 for band in range(3))


def test_a_noise_level_for_each_pixel(restorer, photo, rng):
    levels = np.where(np.arange(photo.shape[1]) < 36, 3.0, 30) * np.ones(photo.shape[:2])
    y = rng.normal(photo, levels[..., None])
    levels[5, 5], y[5, 5] = np.inf, 1e6
    result = restorer.restore(y, noise=levels)
    y[5, 5] = np.nan
    for side, level in (np.s_[:, :32], 3), (np.s_[:, 40:], 30):
        matched = restorer.restore(y[side], noise=level).image
        assert psnr(photo[side], result.image[side]) > psnr(photo[side], matched) - 1
        assert 0.8 < coverage(result, photo, side) < 0.98


def test_a_kernel_for_each_band(restorer, photo, rng):
    kernels = rng.random((5, 7, 3)) ** 8
    kernels /= kernels.sum((0, 1))
    bands = [ndimage.convolve(np.float64(photo[..., c]), kernels[..., c]) for c in range(3)]
    y = np.dstack(bands)
    np.testing.assert_allclose(Degradation(kernels).observe(photo, rng), y, atol=1e-3)
    image = restorer.restore(y, kernels, noise=0.5).image
    assert psnr(photo, image) > psnr(photo, y) + 8
    listed = restorer.restore(y, list(np.moveaxis(kernels, -1, 0)), noise=0.5).image
    np.testing.assert_array_equal(listed, image)


def test_equal_kernels_keep_the_colours_together(restorer, photo):
    one, three = (
        restorer.restore(photo, blur, steps=1).image for blur in ("disk:1", ["disk:1"] * 3)
    )
    np.testing.assert_array_equal(one, three)


def test_demosaicing_beats_bilinear_interpolation(restorer):
    truth = data.astronaut()[40:232:2, 130:322:2]
    sites = np.tile([[[1, 0, 0], [0, 1, 0]], [[0, 1, 0], [0, 0, 1]]], (48, 48, 1))
    tent = np.outer([1, 2, 1], [1, 2, 1])[..., None]
    bilinear = ndimage.convolve(1.0 * truth * sites, tent) / ndimage.convolve(1.0 * sites, tent)
    bilinear = np.where(sites, truth, bilinear)
    image = restorer.restore(truth * sites, known=sites, noise=0).image
    assert psnr(truth, image) > psnr(truth, bilinear) + 3


@pytest.mark.parametrize("scale", [2, 3])
@pytest.mark.parametrize("reduction", ["area", "decimate"])
def test_other_reductions(restorer, photo, rng, reduction, scale):
    truth = np.float64(photo[:60, :72])
    small = transform.downscale_local_mean(truth, (scale, scale, 1))
    small = small if reduction == "area" else truth[::scale, ::scale]
    problem = Degradation(scale=scale, reduction=reduction)
    np.testing.assert_allclose(problem.observe(truth, rng), small, atol=1e-3)
    image = problem.restore(restorer, small).image
    assert np.sqrt(np.mean((problem.observe(image, rng) - small) ** 2)) < 0.8
    assert psnr(truth, image) > psnr(truth, restorer.restore(small, scale=scale, noise=0).image)


@pytest.mark.parametrize("seed", range(4))
def test_sharp_points_are_not_taken_for_shot_noise(restorer, seed):
    rng = np.random.default_rng(seed)
    points = (rng.random((64, 64)) < 0.004) * rng.uniform(1000, 8000, (64, 64))
    y = 100 + 2 * rng.poisson(20 + ndimage.gaussian_filter(points, 0.9))
    assert restorer.restore(y, noise="poisson", steps=0).report.noise_gain < 4


@pytest.mark.parametrize("through", ["decimation", "a mask"])
def test_a_blur_that_is_sampled_sparsely_beats_interpolation(restorer, rng, through):
    truth = data.coffee()[100:190, 200:350].astype(float)
    blurred = ndimage.gaussian_filter(truth, (1.5, 1.5, 0)) + rng.normal(size=truth.shape)
    known = np.zeros(truth.shape[:2], bool)
    known[::3, ::3] = True
    if through == "a mask":
        result = restorer.restore(blurred, "gaussian:1.5", known=known, noise=1)
    else:
        result = restorer.restore(
            blurred[::3, ::3], "gaussian:1.5", 3, noise=1, reduction="decimate"
        )
    places = np.indices(truth.shape) / np.reshape([3, 3, 1], (3, 1, 1, 1))
    spline = ndimage.map_coordinates(blurred[::3, ::3], places, mode="nearest")
    assert psnr(truth, result.image) > psnr(truth, spline) + 0.5


@pytest.mark.parametrize("blur", [None, "motion:15,30"])
def test_each_part_of_a_noise_map_does_nearly_as_well_as_at_its_own_level(restorer, rng, blur):
    truth, levels = data.coffee()[100:170, 150:400], np.full((70, 250), 2.0)
    levels[:, 150:] = 20
    observed = Degradation(blur, noise=levels).observe(truth, rng)
    image = restorer.restore(observed, blur, noise=levels).image
    for part, level in (np.s_[:, :130], 2), (np.s_[:, 170:], 20):
        alone = restorer.restore(observed[part], blur, noise=level).image
        assert psnr(truth[part], image[part]) > psnr(truth[part], alone) - 1.25
