"""Data over many decades, and values far from the rest."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from measures import psnr
from vble_rt.scoring.simulation import Degradation


@pytest.mark.parametrize(
    "problem",
    [Degradation(noise=8), Degradation("gaussian:1.5", noise=2), Degradation(scale=2, noise=2)],
    ids=["noise", "blur", "scale"],
)
def test_a_bright_area_leaves_the_dark_one_alone(restorer, rng, problem):
    scene, dark = data.camera()[100:164, 200:328, None] + 20.0, np.s_[:, :64]
    alone = problem.restore(restorer, problem.observe(scene, rng)).image
    truth = scene * np.where(np.arange(128)[:, None] < 96, 1, 10_000)
    result = problem.restore(restorer, problem.observe(truth, rng))
    assert psnr(scene[dark], result.image[dark]) > psnr(scene[dark], alone[dark]) - 1.5
    assert np.mean((np.abs(result.image - truth) <= 1.645 * result.std)[dark]) > 0.8
    assert result.image.sum() == pytest.approx(truth.sum(), rel=0.005)


@pytest.mark.parametrize("noise", ["poisson:1,3", "auto"])
@pytest.mark.parametrize(("blur", "width"), [(None, 1.3), ("gaussian:1.3", 0)])
def test_stars_keep_their_flux_and_get_no_moat(restorer, rng, noise, blur, width):
    points = np.zeros((96, 96))
    points[16::32, 16::32] = np.geomspace(5e3, 1e6, 9).reshape(3, 3)
    truth = 100 + ndimage.gaussian_filter(points, width)
    raw = Degradation(blur, noise="poisson:1,3").observe(truth[..., None], rng)[..., 0]
    result = restorer.restore(raw, blur, noise=noise)

    def fluxes(image):
        return (image - 100).reshape(3, 32, 3, 32)[:, 9:24, :, 9:24].sum((1, 3))

    np.testing.assert_allclose(fluxes(result.image), fluxes(raw), rtol=0.003, atol=400)
    assert ndimage.uniform_filter(result.image, 3).min() > 85
    assert np.median((np.abs(result.image - truth) / result.std)[points > 0]) < 3


def test_black_lines_on_a_page_are_not_painted_out(restorer, rng):
    page = rng.normal(235, 4, (48, 64)).round().clip(0, 255).astype(np.uint8)
    page[20:22, 10:50] = 0
    assert restorer.restore(page, scale=2).image[41:43, 30:90].mean() < 40
    assert restorer.restore(page, noise=4).image[20:22, 10:50].max() < 20


@pytest.mark.parametrize("kind", [">f8", "i4", "<u8"])
def test_precision_follows_the_data(restorer, photo, rng, kind):
    noisy = np.rint(rng.normal(photo[..., 1], 8))
    near, far = (restorer.restore((noisy + at).astype(kind), noise=8) for at in (100, 1e9))
    assert psnr(near.image - 100, far.image - 1e9) > 50
