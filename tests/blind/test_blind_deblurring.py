import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, signal
from skimage import data

from measures import psnr
from vble_rt.blind.doubt import Doubt
from vble_rt.blind.periodic import newton_step, taps, transfer
from vble_rt.blind.pyramid import Pyramid
from vble_rt.blind.support import centred, spread
from vble_rt.cli.main import main
from vble_rt.forward.kernels import blur_kernel, given_kernel, stacked

SCENE = data.astronaut()[20:180, 140:300]


def hook():
    """A path that differs from its mirror image, with its centre of mass in the middle."""
    time = np.linspace(0, 1, 400)
    path = np.stack([12 * time**2, 7 * np.sin(4 * time)])
    rows, columns = 1 - np.abs((path - path.mean(1, keepdims=True))[..., None] - np.arange(-10, 11))
    return blur_kernel(rows.clip(0).T @ columns.clip(0))


def blurred(kernel, scene=SCENE, noise=1.5, gamma=1.0):
    light = (scene / 255.0) ** gamma
    planes = ndimage.convolve(light, kernel[..., None] if scene.ndim == 3 else kernel)
    noisy = 255 * planes ** (1 / gamma) + np.random.default_rng(0).normal(0, noise, scene.shape)
    return np.rint(noisy).clip(0, 255).astype(np.uint8)


def likeness(found, truth):
    found, truth = stacked([found, truth])
    return np.sum(found * truth) / np.linalg.norm(found) / np.linalg.norm(truth)


def test_shake_in_linear_light_is_found_and_undone(restorer):
    y = blurred(hook(), gamma=2.2)
    result = restorer.restore(y, "auto")
    assert likeness(result.kernel, hook()) > 0.85 > 1.3 * likeness(result.kernel, np.flip(hook()))
    centre = np.array(result.kernel.shape) // 2
    np.testing.assert_allclose(ndimage.center_of_mass(result.kernel), centre, atol=0.05)
    assert psnr(SCENE, result.image) > psnr(SCENE, y) + 4
    assert np.mean(np.abs(result.image - SCENE) < 1.645 * result.std) > 0.8
    again, notes = given_kernel(result.kernel)
    np.testing.assert_allclose(again, result.kernel)
    assert not notes


def test_defocus_is_found_on_any_scale_of_values_and_beside_a_hole(restorer):
    y = blurred(blur_kernel("disk:3.5"), SCENE[..., 1]) * 1e-3 + 1e4
    y[:12, :12] = np.nan
    assert likeness(restorer.restore(y, "auto", steps=0).kernel, blur_kernel("disk:3.5")) > 0.95


def test_the_kernel_of_a_reduced_image_is_on_the_outputs_grid(restorer):
    truth, scene = blur_kernel("motion:17,30"), data.camera()[80:320, 160:400]
    y = np.asarray(Image.fromarray(blurred(truth, scene)).resize((120, 120), Image.BICUBIC))
    result = restorer.restore(y, "auto", scale=2)
    assert spread(result.kernel)[1] == pytest.approx(spread(truth)[1], rel=0.15)
    assert psnr(scene, result.image) > psnr(scene, restorer.restore(y, scale=2).image) + 1.5


def test_a_sharp_subject_on_a_blurred_background_is_left_alone(restorer):
    y = blurred(blur_kernel("disk:4"), noise=0)
    y[30:130, 30:130] = SCENE[30:130, 30:130]
    result = restorer.restore(y, "auto", noise=0)
    assert result.kernel.shape == (1, 1)
    assert psnr(y, result.image) > 50
    assert "none was undone" in result.report.notes[0]


@pytest.mark.parametrize(
    "y", [SCENE[:20], np.full((64, 64), 7.0), np.where(SCENE[:64, :64] % 3, np.nan, 1.0)]
)
def test_an_image_that_cannot_show_a_blur_says_so(restorer, y):
    result = restorer.restore(y, "auto", steps=0)
    assert np.isfinite(result.image).all()
    assert "none was undone" in result.report.notes[0]


@pytest.mark.parametrize(
    ("right", "given"),
    [("disk:4", "disk:4.8"), ("disk:4", "disk:3.2"), ("gaussian:1.5", "gaussian:1.8")],
)
def test_a_kernel_of_the_wrong_size_is_resized(restorer, right, given):
    scene = data.camera()[80:272, 160:352]
    y = blurred(blur_kernel(right), scene, noise=1)
    result = restorer.restore(y, given)
    assert any("contradicts" in note for note in result.report.notes)
    assert spread(result.kernel)[1] == pytest.approx(spread(blur_kernel(right))[1], rel=0.1)
    assert psnr(scene, result.image) > psnr(scene, y) + 1.5


def test_a_kernel_of_the_wrong_shape_does_little_harm(restorer):
    y = blurred(blur_kernel("motion:11,30"))
    result = restorer.restore(y, "motion:11,120", noise=1.5)
    assert any("mild" in note for note in result.report.notes)
    assert psnr(SCENE, result.image) > psnr(SCENE, y) - 0.3


@pytest.mark.parametrize("spec", ["disk:4", "gaussian:2", "motion:13,70"])
@pytest.mark.parametrize("kind", ["photo", "lamps", "stars"])
def test_the_right_kernel_is_kept(restorer, rng, spec, kind):
    scene = SCENE[:128, :128, 1] * (0.0 if kind == "stars" else 0.6) + 10
    if kind != "photo":
        scene[tuple(rng.integers(128, size=(2, 20)))] = 30000 if kind == "lamps" else 3000
    result = restorer.restore(blurred(blur_kernel(spec), scene), spec, noise=1.5, steps=0)
    np.testing.assert_array_equal(result.kernel, blur_kernel(spec))
    assert not any("contradicts" in note for note in result.report.notes)


@pytest.mark.parametrize(
    ("blur", "radius", "light"), [("motion:15,153", 9, 2e5), ("gaussian:1.35", 3, 3e3)]
)
def test_a_very_bright_object_does_not_resize_the_right_kernel(restorer, blur, radius, light):
    scene = SCENE[..., 1] + light * (np.hypot(*(np.indices((160, 160)) - 70)) < radius)
    kernel = blur_kernel(blur)
    result = restorer.restore(ndimage.convolve(scene, kernel), kernel, noise=1, steps=0)
    np.testing.assert_allclose(result.kernel, kernel)


@pytest.mark.parametrize("blur", ["gaussian:1", "gaussian:1.5", "gaussian:2.5", "disk:3"])
def test_data_with_no_noise_does_not_contradict_its_kernel(restorer, blur):
    blurred = ndimage.convolve(SCENE[..., 1] * 1.0, blur_kernel(blur))
    assert not restorer.restore(blurred, blur, noise=0, effort="fast").report.notes


def test_a_blur_that_varies_over_the_frame_gives_a_mild_result(restorer):
    turned = [
        ndimage.shift(
            ndimage.rotate(SCENE[..., 1] * 1.0, 3 * t, reshape=False, order=1, mode="reflect"),
            (0, 6 * t),
            order=1,
            mode="reflect",
        )
        for t in np.linspace(-1, 1, 15)
    ]
    y = np.mean(turned, 0)
    result = restorer.restore(y, "auto", noise=1)
    assert any("one kernel" in note for note in result.report.notes)
    assert psnr(SCENE[..., 1], result.image) > psnr(SCENE[..., 1], y) - 0.5


def test_kernels_for_each_band_can_be_given_back(restorer, photo):
    first = restorer.restore(photo, ["disk:2", np.ones((2, 4)), None], noise=3, steps=0)
    again = restorer.restore(photo, first.kernel, noise=3, steps=0)
    np.testing.assert_array_equal(again.kernel, first.kernel)
    assert first.kernel[2, 2, 2] == 1
    assert restorer.restore(photo, noise=3, steps=0).kernel is None


@pytest.mark.parametrize("suffix", [".png", ".tif", ".npy"])
def test_the_command_saves_a_kernel_that_it_takes_back(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(blurred(hook())[:40, :40]).save("in.png")
    np.save("given.npy", hook())
    for given, saved in ("given.npy", f"first{suffix}"), (f"first{suffix}", "second.npy"):
        flags = ["--blur", given, "--save-kernel", saved, "--steps", "0", "--force"]
        assert not main(["restore", "in.png", "-o", "out.png", *flags])
    np.testing.assert_allclose(np.load("second.npy"), hook(), atol=1e-5)


def test_a_large_image_is_read_where_its_edges_are():
    image = np.zeros((1, 900, 1200))
    image[0, :, :400] = np.sin(np.arange(400) / 5) / 2  # strong, but in one direction
    image[0, 600:856, 800:1056] = data.camera()[100:356, 150:406] / 255
    windows = Pyramid(image, np.ones(image.shape, bool)).windows(0, 1)
    assert windows.values.shape == (1, 256, 256)
    assert np.mean(np.diff(windows.values, axis=1) != 0) > 0.6


def test_a_newton_step_solves_non_negative_least_squares(rng):
    scene, truth = rng.normal(size=(64, 64)), hook().astype(np.float32)
    spectrum = np.fft.rfft2(scene)
    observed = np.fft.rfft2(signal.convolve2d(scene, truth, "same", "wrap"))
    start, curvature = np.full_like(truth, 1 / truth.size), np.abs(spectrum) ** 2
    slope = curvature * transfer(start, (64, 64)) - spectrum.conj() * observed
    found = newton_step(start, taps(slope, (64, 64), start.shape), curvature, (64, 64), 60)
    np.testing.assert_allclose(found, truth, atol=1e-4)


def test_centring_does_not_thicken_a_kernel():
    rows, columns = np.indices((15, 15)) - 7

    def spot(down, right):
        return blur_kernel(np.exp(-((rows - down) ** 2 + (columns - right) ** 2) / 2))

    assert likeness(centred(spot(2.5, -1.5)), spot(0, 0)) > 0.999


def test_slack_widens_the_error_bars_by_the_slope():
    image, std = np.tile(5.0 * np.arange(150)[:, None], (1, 1, 9)), np.full((1, 150, 9), 2.0)
    Doubt(slack=0.3).widen(std, image)
    np.testing.assert_allclose(std, 2.5)
