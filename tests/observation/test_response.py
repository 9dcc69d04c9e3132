"""Blur as a camera makes it: of light, then encoded and clipped."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from measures import psnr
from vble_rt.forward.kernels import blur_kernel
from vble_rt.forward.response import Srgb
from vble_rt.observation.capture import Capture
from vble_rt.observation.response_choice import with_response
from vble_rt.scoring.simulation import Degradation

DISK, SRGB = blur_kernel("disk:3"), Srgb(0, 255)


def blurred(scene):
    return ndimage.convolve(np.float64(scene), DISK[..., None])


def eight_bit(values, rng):
    return np.rint(rng.normal(values, 1.5)).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def face():
    return data.astronaut()[70:166, 170:266]


def test_a_blur_of_light_is_recognised_and_undone(restorer, face, rng):
    y = eight_bit(SRGB.to_stored(blurred(SRGB.to_light(np.float64(face)))), rng)
    result, as_stored = (restorer.restore(y, DISK, response=one) for one in ("auto", "linear"))
    assert any("linear light" in note for note in result.report.notes)
    assert psnr(face, result.image) > max(psnr(face, y) + 3.5, psnr(face, as_stored.image) + 0.5)
    assert result.report.residual < 1.3
    unit = restorer.restore(y / 255, DISK, response="srgb").image
    assert psnr(result.image, 255 * unit) > 45


def test_a_blur_of_stored_values_stays_one(restorer, face, rng):
    y = eight_bit(blurred(face), rng)
    told, found = (restorer.restore(y, DISK, response=one).image for one in ("linear", "auto"))
    np.testing.assert_array_equal(found, told)


@pytest.mark.parametrize("blur", ["gaussian:1", "gaussian:2", "motion:9,30"])
def test_noise_does_not_pass_for_the_curve(rng, blur):
    for photo in data.astronaut(), data.coffee(), data.chelsea():
        for left in 0, 140, 280:
            y = Degradation(blur, noise=8).observe(photo[100:228, left : left + 128], rng)
            y = np.rint(y).clip(0, 255).astype(np.uint8)
            capture = Capture.of(y, -1, blur, 1, "unknown", "bicubic", None, "auto", None)
            assert with_response(capture, "auto").curve is None


def test_a_white_page_with_no_noise_is_not_overexposed(restorer, rng):
    page = np.where(data.text()[40:136, 100:196, None] < 90, 10.0, 247)
    problem = Degradation("motion:5,110")
    y = problem.observe(page, rng)
    assert psnr(page, problem.restore(restorer, y).image) > psnr(page, y) + 3


def test_clipped_lamps_leave_no_rings(restorer, rng):
    scene = data.coffee()[40:136, 200:296] * 0.6
    scene[30:35, 30:35] = scene[60:65, 70:75] = 2550
    y, is_lamp = eight_bit(blurred(scene), rng), scene[..., 0] > 255
    image = restorer.restore(y, DISK, noise=1.5).image
    around = ndimage.binary_dilation(is_lamp, iterations=20)
    around &= ~ndimage.binary_dilation(is_lamp, iterations=5)
    assert psnr(scene[around], image[around]) > psnr(scene[around], y[around]) + 1
    assert image[is_lamp].mean() > 4 * 255


def test_what_was_white_before_the_blur_keeps_its_value(restorer, face, rng):
    scene = (face * 1.3).clip(0, 255)
    y = rng.normal(blurred(scene), 1.5)
    clipped, whole = (restorer.restore(one, DISK, noise=1.5).image for one in (y.clip(0, 255), y))
    assert psnr(scene, clipped) > psnr(scene, whole) - 0.7


@pytest.mark.parametrize(("response", "cause"), [("gamma", "one of"), ("srgb", "data range")])
def test_a_response_that_cannot_hold_is_refused(restorer, rng, response, cause):
    with pytest.raises(ValueError, match=cause):
        restorer.restore(rng.normal(0, 1e6, (16, 16)), DISK, response=response)
