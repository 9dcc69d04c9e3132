"""`noise="auto"`"""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data

from measures import psnr
from vble_rt.scoring.simulation import Degradation


@pytest.fixture(scope="module")
def cup():
    return data.coffee()[20:180, 160:320]


def eight_bit(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def as_jpeg(pixels, quality):
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=quality)
    return np.asarray(Image.open(encoded))


def estimated(restorer, y, **problem):
    return restorer.restore(y, steps=0, effort="fast", **problem).report.noise


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("blur", [0, 2])
@pytest.mark.parametrize("level", [3, 25])
def test_white_noise_in_clipped_eight_bit_data(restorer, cup, rng, grey, blur, level):
    clean = ndimage.gaussian_filter(np.float64(cup[..., 1] if grey else cup), blur, axes=(0, 1))
    noisy = eight_bit(clean + rng.normal(0, level, clean.shape))
    assert estimated(restorer, noisy) == pytest.approx(level, rel=0.15)


def test_a_mostly_saturated_image(restorer, cup, rng):
    noisy = eight_bit(cup * 2.5 - 60 + rng.normal(0, 15, cup.shape))
    assert estimated(restorer, noisy) == pytest.approx(15, rel=0.2)


@pytest.mark.parametrize("quality", [75, 92])
@pytest.mark.parametrize("grey", [False, True])
def test_a_noisy_jpeg_is_denoised(restorer, cup, rng, quality, grey):
    clean = cup[..., 1] if grey else cup
    noisy = as_jpeg(eight_bit(clean + rng.normal(0, 14, clean.shape)), quality)
    result = restorer.restore(noisy)
    assert psnr(clean, result.image) > psnr(clean, noisy) + 2.5
    assert 0.83 < np.mean(np.abs(result.image - clean) <= 1.645 * result.std) < 0.97


def test_demosaiced_noise_is_denoised(restorer, cup, rng):
    # Each colour is sampled at a quarter or a half of the pixels, and interpolated.
    sites = np.tile([[[1, 0, 0], [0, 1, 0]], [[0, 1, 0], [0, 0, 1]]], (80, 80, 1))
    tent = np.outer([1, 2, 1], [1, 2, 1])[..., None]
    sampled = rng.normal(0, 12, cup.shape) * sites
    noisy = eight_bit(cup + ndimage.convolve(sampled, tent) / ndimage.convolve(sites, tent))
    assert psnr(cup, restorer.restore(noisy).image) > psnr(cup, noisy) + 2.5


@pytest.mark.parametrize("name", ["chelsea", "astronaut", "camera", "gravel", "brick"])
def test_a_clean_photo_comes_back_as_it_was(restorer, name):
    clean = getattr(data, name)()[40:168, 140:268]
    assert np.sqrt(np.mean((restorer.restore(clean).image - clean) ** 2)) < 2.55  # 40 dB


def test_error_bars_hold_the_doubt_where_texture_could_be_noise(restorer):
    grass = data.grass()[40:168, 140:268]
    result = restorer.restore(grass)
    assert psnr(grass, result.image) > 34
    assert np.mean(np.abs(result.image - grass) <= 1.645 * result.std) > 0.85


def test_a_clean_page_of_text_comes_back_as_it_was(restorer):
    page = Image.new("L", (160, 128), 255)
    words = "Seven wizards box in Lisbon with 42 jolly sailors.\nA quick fox jumps over the dog.\n"
    ImageDraw.Draw(page).text((2, 0), words * 4, 0, ImageFont.load_default(13))
    assert psnr(np.asarray(page), restorer.restore(np.asarray(page)).image) > 40


@pytest.mark.parametrize("kind", ["impulses", "speckle", "jpeg", "coarse colour"])
def test_noise_that_is_not_white_is_removed(restorer, cup, rng, kind):
    blotches = ndimage.gaussian_filter(rng.normal(0, 40, cup.shape), (1.5, 1.5, 0))
    noisy, gain = {
        "impulses": (np.where(rng.random((160, 160, 1)) < 0.03, 255, cup).astype(np.uint8), 10),
        "speckle": (cup * rng.gamma(8, 1 / 8, cup.shape), 10),
        "jpeg": (as_jpeg(cup, 20), 1),
        "coarse colour": (eight_bit(cup + blotches + rng.normal(0, 3, cup.shape)), 2),
    }[kind]
    result = restorer.restore(noisy)
    assert psnr(cup, result.image) > psnr(cup, noisy) + gain
    assert 0.75 < np.mean(np.abs(result.image - cup) <= 1.645 * result.std) < 0.98


def test_noise_is_read_alike_in_tiles(restorer, rng, monkeypatch):
    clean = data.coffee()[100:203, :301]
    noisy = rng.normal(clean, np.linspace(3, 20, 301)[:, None])
    whole = restorer.restore(noisy, effort="fast")
    monkeypatch.setattr("vble_rt.tiling.noise_survey._LONGEST", 128)
    tiled = restorer.restore(noisy, effort="fast")
    assert tiled.report.noise == pytest.approx(whole.report.noise, rel=0.05)
    assert psnr(clean, tiled.image) == pytest.approx(psnr(clean, whole.image), abs=0.1)


def test_a_clean_photo_keeps_its_known_pixels(restorer):
    clean = data.chelsea()[80:176, 120:216]
    known = np.ones(clean.shape[:2], bool)
    known[30:40, 20:70] = False
    assert psnr(clean[known], restorer.restore(clean, known=known).image[known]) > 42
    np.testing.assert_array_equal(
        restorer.restore(clean, known=known, noise=0).image[known], clean[known]
    )


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(
    ("blur", "level", "quality"),
    [("gaussian:1.5", 0, 75), ("disk:3", 2, 85), ("motion:9,30", 2, 95)],
)
def test_a_blurred_jpeg_is_sharpened(restorer, cup, rng, grey, blur, level, quality):
    clean = cup[:112, :112, 1:2] if grey else cup[:112, :112]
    blurred = eight_bit(Degradation(blur, noise=level).observe(clean, rng))
    # Cropped, so that the blocks do not start at the corner.
    y, clean = as_jpeg(blurred.squeeze(), quality)[3:, 5:], clean.squeeze()[3:, 5:]
    result = restorer.restore(y, blur)
    assert psnr(clean, result.image) > psnr(clean, y) + 1
    assert result.report.residual < 1.5
