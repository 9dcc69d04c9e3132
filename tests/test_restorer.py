"""The public API, with the bundled prior."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from skimage.registration import phase_cross_correlation
from skimage.restoration import inpaint_biharmonic

from measures import psnr
from vble_rt import Restorer
from vble_rt.scoring.simulation import Degradation

SHAKE = np.array([[6, 3, 0, 0], [1, 5, 4, 1], [0, 0, 2, 4], [0, 0, 0, 2]]) / 28


def really_blurred(photo, rng, noise=2):
    """Blurred as a camera does it: the scene goes on past the frame."""
    blurred = ndimage.convolve(np.float64(photo), SHAKE[..., None])[4:-4, 4:-4]
    return photo[4:-4, 4:-4], blurred + rng.normal(0, noise, blurred.shape)


def test_deblurring_neither_shifts_nor_rings(restorer, photo, rng):
    truth, blurred = really_blurred(photo, rng)
    image = restorer.restore(blurred, blur=SHAKE).image
    assert psnr(truth, image) > psnr(truth, blurred) + 8
    shift = phase_cross_correlation(truth[..., 1], image[..., 1], upsample_factor=50)[0]
    assert np.abs(shift).max() < 0.1
    border = np.pad(np.zeros(np.subtract(truth.shape[:2], 6), bool), 3, constant_values=True)
    assert psnr(truth[border], image[border]) > psnr(truth[border], blurred[border]) + 2


@pytest.mark.parametrize("grey", [False, True])
def test_denoising_with_an_estimated_level(restorer, photo, rng, grey):
    truth = photo.mean(-1) if grey else photo
    noisy = truth + rng.normal(0, 15, truth.shape)
    result = restorer.restore(noisy)
    assert result.report.noise == pytest.approx(15, rel=0.2)
    assert psnr(truth, result.image) > psnr(truth, noisy) + 3


@pytest.mark.parametrize("noise", [1, 3, 15])
def test_denoising_keeps_patterns_that_no_photograph_has(restorer, rng, noise):
    chequered = (np.indices((48, 48)) // 3).sum(0) % 2 * 255.0
    for truth in chequered, (rng.random((48, 48, 3)) < 0.5) * 255.0, rng.random((48, 48, 3)) * 255:
        noisy = rng.normal(truth, noise)
        assert psnr(truth, restorer.restore(noisy, noise=noise).image) > psnr(truth, noisy) - 4.5


def test_enlarging_beats_cubic_interpolation(restorer, photo, rng):
    problem = Degradation(scale=2)
    truth, small = problem.truth(photo), problem.observe(photo, rng)
    cubic = ndimage.zoom(small, (2, 2, 1), grid_mode=True, mode="reflect")
    assert psnr(truth, problem.restore(restorer, small).image) > psnr(truth, cubic) + 0.7


def test_inpainting_keeps_known_pixels_and_ignores_the_rest(restorer, photo, rng):
    known = rng.random(photo.shape[:2]) < 0.6
    result = restorer.restore(np.where(known[..., None], photo, 255), known=known, noise=0)
    np.testing.assert_array_equal(result.image[known], photo[known])
    assert psnr(photo, result.image) > 28
    assert result.std[known].max() == 0 < result.std[~known].min()
    with_nan = restorer.restore(np.where(known[..., None], photo, np.nan), noise=0)
    np.testing.assert_allclose(with_nan.image, result.image, atol=1e-3)


@pytest.mark.parametrize("hole", [np.s_[16:80, 16:80], np.s_[::9], np.s_[:, 50:56]])
def test_structured_holes_are_filled_better_than_by_biharmonic_inpainting(restorer, hole):
    missing = np.zeros((96, 96), bool)
    missing[hole] = True
    gains = []
    for photo in data.coffee(), data.astronaut(), data.chelsea():
        for truth in photo[:192:2, 100:292:2], photo[100:292:2, 250:442:2]:
            image = restorer.restore(np.where(missing[..., None], np.nan, truth), noise=0).image
            smooth = inpaint_biharmonic(truth * ~missing[..., None], missing, channel_axis=-1) * 255
            gains.append(psnr(truth, image) - psnr(truth, smooth))
    assert np.mean(gains) > 0


def test_error_bars_are_wide_in_holes_and_at_edges(restorer, rng):
    truth = np.full((64, 96, 1), 60.0)
    truth[:, 70:] = 200
    edge = Degradation("gaussian:2", noise=4)
    std = edge.restore(restorer, edge.observe(truth, rng)).std
    assert std[:, 69:71].mean() > 2 * std[:, 20:40].mean()
    holed = data.chelsea()[80:144, 120:216] + rng.normal(0, 4, (64, 96, 3))
    holed[16:48, 30:62] = np.nan
    std = restorer.restore(holed, noise=4).std
    assert std[28:36, 42:50].mean() > 1.5 * std[16, 30:62].mean() > 2 * std[:10].mean()


@pytest.mark.parametrize(
    "problem",
    [
        Degradation("disk:12", noise=2),
        Degradation(np.eye(9)[[0, 8]], noise=1),
        Degradation(np.array([[0, -1, 0], [-1, 8, -1], [0, -1, 0]]), noise=5),
        Degradation(scale=8),
        Degradation(noise=120),
        Degradation("motion:9,70", 2, np.indices((48, 48)).sum(0) % 3 > 0, 4),
    ],
    ids=["huge blur", "ghost", "sharpened", "scale 8", "heavy noise", "everything"],
)
def test_the_head_does_no_harm_unlike_anything_it_saw(restorer, rng, problem):
    truth = data.coffee()[40:328:3, 150:438:3]
    observed = problem.observe(truth, rng)
    finished, plain = (problem.restore(restorer, observed, finish=on).image for on in (True, False))
    assert psnr(truth, finished) > psnr(truth, plain) - 0.05


@pytest.mark.parametrize(
    "problem",
    [Degradation(noise=12), Degradation("disk:2", noise=3), Degradation(scale=3)],
    ids=["noise", "blur", "scale"],
)
def test_intervals_cover_the_truth(restorer, rng, problem):
    truth = data.coffee()[40:328:3, 150:438:3]
    low, high = problem.restore(restorer, problem.observe(truth, rng)).interval(0.9)
    assert 0.8 < np.mean((low <= truth) & (truth <= high)) < 0.97


@pytest.mark.parametrize("finish", [True, False])
def test_samples_agree_with_image_and_std(restorer, photo, rng, finish):
    result = restorer.restore(really_blurred(photo, rng)[1], SHAKE, noise=2, finish=finish)
    samples = result.samples(48)
    assert np.median(samples.std(0) / result.std) == pytest.approx(1, abs=0.15)
    assert np.median(np.abs(samples.mean(0) - result.image) / result.std) < 0.25
    np.testing.assert_array_equal(result.samples(2), samples[:2])


def test_more_effort_gives_a_better_image(restorer, photo, rng):
    truth, blurred = really_blurred(photo, rng, noise=5)
    fast, normal, best = (
        psnr(truth, restorer.restore(blurred, SHAKE, noise=5, effort=effort).image)
        for effort in ("fast", "normal", "best")
    )
    assert fast < normal < best


def test_the_seed_decides_the_result(restorer, photo):
    first = restorer.restore(photo, noise=9, steps=4, seed=5)
    again = Restorer().restore(photo, noise=9, steps=4, seed=5)
    np.testing.assert_array_equal(first.image, again.image)
    np.testing.assert_array_equal(first.samples(1), again.samples(1))
    assert first.report.steps == 4
    assert not np.array_equal(first.image, restorer.restore(photo, noise=9, steps=4).image)


def test_gain_offset_and_layout_do_not_matter(restorer, photo):
    plain = restorer.restore(photo, noise=8)
    counts = np.moveaxis(photo, -1, 0).astype(np.int16) * 16 - 900
    scaled = restorer.restore(counts, noise=8 * 16, channel_axis=0)
    assert psnr(plain.image, (np.moveaxis(scaled.image, 0, -1) + 900) / 16) > 55
    assert scaled.std.mean() == pytest.approx(16 * plain.std.mean(), rel=0.01)


def test_grey_saved_as_rgb_is_restored_as_grey(restorer, photo, rng):
    grey = photo.mean(-1) + rng.normal(0, 10, photo.shape[:2])
    tripled = restorer.restore(np.dstack([grey] * 3)).image
    np.testing.assert_array_equal(tripled, np.dstack([restorer.restore(grey).image] * 3))


@pytest.mark.parametrize("blur", [None, "gaussian:1.2"])
def test_bright_points_keep_their_flux(restorer, rng, blur):
    sky = np.full((96, 96, 1), 100.0)
    sky[30, 41], sky[70, 20] = 20_000, 3_000
    problem = Degradation(blur, noise=5)
    image = problem.restore(restorer, problem.observe(sky, rng)).image - 100
    image = image.clip(-100)  # as a file of counts does
    assert image[24:37, 35:48].sum() == pytest.approx(19_900, rel=0.1)
    assert image[64:77, 14:27].sum() == pytest.approx(2_900, rel=0.2)


@pytest.mark.parametrize("blur", [None, "gaussian:1"])
@pytest.mark.parametrize(
    ("place", "value"), [(np.s_[30, 30], 65535), (np.s_[:9], -9999), (np.s_[:9], -3.4e38)]
)
def test_hot_pixels_and_no_data_marks_change_nothing_else(restorer, photo, rng, blur, place, value):
    truth = photo.mean(-1)
    y = Degradation(blur, noise=8).observe(truth[..., None], rng)[..., 0]
    y[place] = np.nan
    elsewhere, masked = np.isfinite(y), restorer.restore(y, blur).image
    y[place] = value
    image = restorer.restore(y, blur).image
    assert psnr(masked[elsewhere], image[elsewhere]) > 45
    if not blur:
        np.testing.assert_array_equal(image[place], y[place])


def test_a_very_bright_star_leaves_the_sky_alone(restorer, rng):
    sky = np.full((200, 200, 1), 100.0)
    sky[90, 110] = 60_000
    problem = Degradation("gaussian:0.7", noise=5)
    image = problem.restore(restorer, problem.observe(sky, rng)).image - 100
    assert image[80:101, 100:121].sum() == pytest.approx(59_900, rel=0.05)
    assert np.abs(image[:60]).mean() < 5


@pytest.mark.parametrize("stains", [(0, 1, 2), (0, 1, 0)], ids=["empty blue", "magenta"])
def test_two_stains_in_rgb_are_denoised(restorer, photo, rng, stains):
    clean = photo * [1.0, 1, 0]
    noisy = clean + rng.normal(0, 15, clean.shape) * [1, 1, 0]
    image = restorer.restore(noisy[..., stains]).image
    assert psnr(clean[..., stains], image) > psnr(clean[..., stains], noisy[..., stains]) + 3


@pytest.mark.parametrize("shared", [True, False])
def test_noise_is_estimated_from_sparse_pixels(restorer, photo, rng, shared):
    known = rng.random(photo.shape[:2] if shared else photo.shape) < 0.2
    y = Degradation("gaussian:2", known=known, noise=10).observe(photo, rng)
    assert restorer.restore(y, steps=0).report.noise == pytest.approx(
        10, rel=0.4 if shared else 0.6
    )


def test_a_blur_too_faint_to_matter_changes_nothing(restorer, photo, rng):
    y = rng.normal(photo, 5)
    plain, faint = (restorer.restore(y, blur, noise=5) for blur in (None, "gaussian:0.2"))
    assert faint.report.rate == pytest.approx(plain.report.rate, rel=0.01)
    assert psnr(photo, faint.image) == pytest.approx(psnr(photo, plain.image), abs=0.15)


def test_the_residual_is_that_of_the_returned_image(restorer, rng):
    y = rng.normal(rng.random((48, 48, 3)) * 255, 15)  # so unlike a photo that detail is put back
    result = restorer.restore(y, noise=15)
    assert result.report.residual == pytest.approx(np.std(result.image - y) / 15, abs=0.02)


def test_a_wrong_noise_level_shows_in_the_residual(restorer, photo, rng):
    blurred = Degradation("gaussian:2", noise=10).observe(photo, rng)
    assert restorer.restore(blurred, "gaussian:2", noise=10).report.residual < 1.1
    assert restorer.restore(blurred, "gaussian:2", noise=4).report.residual > 1.5


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("motion:11,30", "motion:11,120"), ("gaussian:1", "gaussian:2.5")],
)
def test_a_wrong_kernel_shows_in_the_residual(restorer, photo, rng, right, wrong):
    blurred = Degradation(right, noise=1).observe(photo, rng)
    assert restorer.restore(blurred, right, noise=1).report.residual < 1.1
    assert restorer.restore(blurred, wrong, noise=1).report.residual > 2


@pytest.mark.parametrize("seed", range(24))
def test_any_small_problem_gives_a_finite_result(restorer, seed):
    rng = np.random.default_rng(seed)
    size = (1, 1) if seed < 3 else tuple(rng.integers(1, 20, 2))
    shape = (*size, *[(), (1,), (2,), (3,)][seed % 4])
    y = (rng.random(shape) * 100).astype(rng.choice(["u1", ">u2", "i4", "f2", "f4", "f8"]))
    y.flags.writeable = False
    scale = int(rng.integers(1, 4))
    blur = rng.random(rng.integers(1, 7, 2)) if rng.random() < 0.5 else None
    boundary = str(rng.choice(["unknown", "wrap", "reflect"]))
    result = restorer.restore(
        y,
        blur,
        scale,
        known=np.triu(np.ones(size, bool), -2) if rng.random() < 0.4 else None,
        noise=["auto", "poisson", "poisson:2,1", 0, rng.random(size) * 9][rng.integers(5)],
        boundary=boundary,
        effort="fast",
        reduction=str(rng.choice(["bicubic", "area", "decimate"])),
    )
    assert result.image.shape == result.std.shape == (size[0] * scale, size[1] * scale, *shape[2:])
    assert np.isfinite([result.image, result.std, *result.samples(1)]).all()


@pytest.mark.parametrize("value", [0, 77])
def test_a_constant_image_keeps_its_value(restorer, value):
    np.testing.assert_allclose(restorer.restore(np.full((9, 5), value)).image, value, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"y": np.zeros(5)}, "H×W"),
        ({"y": np.zeros((4, 4), complex)}, "real numbers"),
        ({"y": np.full((4, 4), np.nan)}, "no pixel is known"),
        ({"y": np.broadcast_to(0, (20_000, 20_000))}, "limit"),
        ({"noise": -1}, "noise"),
        ({"noise": "some"}, "noise"),
        ({"known": np.ones((3, 3), bool)}, "mask is 3×3 but the image is 8×8"),
        ({"known": np.full((8, 8), 0.5)}, "boolean"),
        ({"blur": np.zeros((3, 3))}, "positive sum"),
        ({"blur": "gaussian:-1"}, "gaussian:SIGMA"),
        ({"blur": "disk:1e9"}, "limit"),
        ({"scale": 1.5}, "scale"),
        ({"boundary": "zero"}, "boundary"),
        ({"effort": "most"}, "effort"),
        ({"reduction": "nearest"}, "reduction"),
        ({"noise": [1, 2]}, "2 levels for 1 channels"),
        ({"noise": np.ones((3, 3))}, "noise map is 3×3"),
        ({"noise": np.nan}, "0 or more"),
        ({"noise": "poisson:0"}, "GAIN above 0"),
        ({"blur": ["disk:1", "disk:2"]}, "2 blur kernels for 1 channels"),
        ({"steps": -1}, "steps"),
        ({"rate": 1e6}, "rate must be from"),
        ({"method": "map"}, "vble, joint, map-z"),
        ({"method": "joint"}, "needs a prior with a hyperprior"),
        ({"data_range": (3, 3)}, "two different numbers"),
        ({"data_range": (300, 400)}, "in the image's own units"),
        ({"seed": -1}, "seed"),
        ({"colour": True}, "3 channels"),
    ],
)
def test_bad_arguments_name_their_cause(restorer, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        restorer.restore(**{"y": np.zeros((8, 8)), **arguments})
