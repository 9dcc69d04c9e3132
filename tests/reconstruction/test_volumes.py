import pickle

import numpy as np
import pytest
from scipy import ndimage, signal
from skimage import restoration

from vble_rt.reconstruction import blocks
from vble_rt.reconstruction.psf import given_psf, resampled
from vble_rt.reconstruction.volume_blur import VolumeBlur

SHAPE = (14, 40, 36)
SENSOR = "poisson:2,3,100"


def gaussian(sigmas, radii):
    impulse = np.zeros([2 * radius + 1 for radius in radii])
    impulse[tuple(radii)] = 1
    return ndimage.gaussian_filter(impulse, sigmas, mode="constant")


def error(image, truth):
    return np.sqrt(np.mean((image - truth) ** 2))


@pytest.fixture(scope="module")
def specimen():
    """Spots that go on past every face, under a PSF that leans, so that a flip would show."""
    rng = np.random.default_rng(0)
    psf = gaussian((1.5, 1.2, 1.2), (4, 6, 6))
    psf = np.stack([np.roll(plane, depth - 4, 1) for depth, plane in enumerate(psf)])
    psf[5:] *= 0.5
    psf /= psf.sum()
    spots = rng.random(np.add(SHAPE, psf.shape) - 1) < 0.003
    scene = 5 + ndimage.gaussian_filter(spots * 12000.0, (0.8, 1, 1))
    counts = rng.normal(100 + 2 * rng.poisson(signal.convolve(scene, psf, "valid")), 3)
    return counts, psf, 100 + 2 * scene[4:-4, 6:-6, 6:-6]


@pytest.fixture(scope="module")
def restored(restorer, specimen):
    return restorer.restore(specimen[0], specimen[1], noise=SENSOR, depth_axis=0)


@pytest.mark.parametrize("size", [(3, 5, 5), (4, 2, 7), (13, 21, 4)])
@pytest.mark.parametrize("wraps", [False, True])
def test_the_blur_is_scipys_and_has_its_adjoint(size, wraps):
    rng = np.random.default_rng(1)
    psf, stack = rng.random(size), rng.random((5, 8, 9), np.float32)
    blur = VolumeBlur(psf, stack.shape, wraps)
    expected = ndimage.convolve(stack, psf, mode="wrap" if wraps else "constant")
    np.testing.assert_allclose(blur.forward(stack), expected, rtol=1e-4)
    scene = rng.random(blur.grid, np.float32)
    assert np.vdot(blur.forward(scene), stack) == pytest.approx(
        np.vdot(scene, blur.adjoint(stack)), rel=1e-4
    )


def test_a_volume_is_sharpened_up_to_its_faces(restored, specimen):
    observed, psf, truth = specimen
    padded = np.pad(observed - 100, 8, "reflect").clip(0)
    peers = (restoration.richardson_lucy(padded, psf, count, clip=False) for count in (5, 15, 45))
    best = min(error(100 + peer[8:-8, 8:-8, 8:-8], truth) for peer in peers)
    faces = np.ones(SHAPE, bool)
    faces[2:-2, 2:-2, 2:-2] = False
    assert error(restored.image, truth) < 0.9 * best
    assert error(restored.image[faces], truth[faces]) < 0.7 * error(observed[faces], truth[faces])
    assert restored.image.min() >= 100
    assert np.sum(restored.image[2:-2] - 100) == pytest.approx(np.sum(truth[2:-2] - 100), rel=0.05)
    assert 0.8 < restored.report.residual < 1.25


def test_the_error_bars_hold_the_specimen(restored, specimen):
    truth = specimen[2]
    low, high = restored.interval(0.9)
    assert 0.75 < ((low <= truth) & (truth <= high))[truth > 200].mean() < 0.995


def test_samples_have_the_reported_size_and_survive_pickling(restored):
    samples = restored.samples(3)
    assert 0.6 < np.std((samples - restored.image) / restored.std) < 1.5
    np.testing.assert_allclose(pickle.loads(pickle.dumps(restored)).sample(1), samples[1], 1e-4)
    total, std = restored.sum_over(np.ones(SHAPE, bool), samples=4)
    assert total == pytest.approx(restored.image.sum())
    assert 0 < std < 0.02 * total
    assert restored.figure().height > 256


def test_the_sensor_is_found_unasked(restorer, restored, specimen):
    observed, psf, truth = specimen
    result = restorer.restore(observed, psf, depth_axis=0)
    assert error(result.image, truth) < 1.25 * error(restored.image, truth)


def test_axes_channels_and_units_do_not_matter(restorer, specimen):
    observed, psf = specimen[0][:8, :24, :20], specimen[1]
    alone = restorer.restore(observed, psf, noise=8, depth_axis=0, effort="fast")
    pair = np.stack([observed * 1e-3, observed]).transpose(2, 0, 3, 1)
    both = restorer.restore(
        pair, [psf, "gaussian:1,1"], noise=[8e-3, 8], depth_axis=3, channel_axis=1, effort="fast"
    )
    first, second = both.image.transpose(1, 3, 0, 2)
    assert error(first * 1e3, alone.image) < 0.03 * alone.image.std()
    assert error(second, alone.image) > 0.1 * alone.image.std()


def test_blocks_leave_no_seam(restorer, specimen, monkeypatch):
    observed, psf, truth = (np.tile(specimen[0], 3), specimen[1], np.tile(specimen[2], 3))
    whole = restorer.restore(observed, psf, noise=SENSOR, depth_axis=0, effort="fast")
    monkeypatch.setattr(blocks, "LARGEST_GRID", 1)
    assert len(blocks.plan_blocks(observed.shape, psf.shape)) > 1
    cut = restorer.restore(observed, psf, noise=SENSOR, depth_axis=0, effort="fast")
    assert error(cut.image, whole.image) < 0.5 * error(whole.image, truth)


def test_blocks_cover_a_large_stack_and_fit():
    shape, psf_shape = (300, 900, 700), (63, 127, 127)
    plan, total = blocks.plan_blocks(shape, psf_shape), np.zeros((30, 90, 70))
    for block in plan:
        sides = [len(taper) for taper in block.tapers]
        assert np.prod(blocks.grid_for(sides, psf_shape)) <= blocks.LARGEST_GRID
        lines = [np.zeros(side) for side in shape]
        for line, place, taper in zip(lines, block.window, block.tapers, strict=True):
            line[place] = taper
        total += np.einsum("z,i,j->zij", *(line[::10] for line in lines))
    np.testing.assert_allclose(total, 1, 1e-5)


def test_missing_voxels_are_filled_and_doubted(restorer, restored, specimen):
    observed, psf, truth = specimen
    hole = np.zeros(SHAPE, bool)
    hole[:, 12:28, 10:26] = True
    result = restorer.restore(np.where(hole, np.nan, observed), psf, noise=SENSOR, depth_axis=0)
    assert error(result.image[~hole], truth[~hole]) < 1.3 * error(restored.image, truth)
    assert result.image.max() < 1.5 * truth.max()
    assert np.median(result.std[:, 18:22, 16:20]) > 3 * np.median(restored.std)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 9, 1), (6, 12, 12)])
@pytest.mark.parametrize("level", [0, -7, 500])
def test_an_even_stack_stays_even(restorer, shape, level):
    result = restorer.restore(np.full(shape, level), "gaussian:1,1", depth_axis=0, effort="fast")
    np.testing.assert_allclose(result.image, level, rtol=0.01, atol=0.01)
    assert np.isfinite(result.std).all()


def test_the_description_is_scipys_gaussian():
    np.testing.assert_allclose(given_psf("gaussian:2,1")[0], gaussian((2, 1, 1), (8, 4, 4)), 1e-6)


@pytest.mark.parametrize("zooms", [(0.5, 0.4, 0.4), (1.5, 1, 2)])
def test_a_resampled_psf_keeps_its_size_in_space(zooms):
    psf = resampled(gaussian((3, 4, 4), (12, 16, 16))[:-1], zooms, (1, 1, 1))
    for axis, sigma in enumerate(np.multiply((3, 4, 4), zooms)):
        profile = np.moveaxis(psf, axis, 0).sum((1, 2))
        places = np.arange(len(profile)) - len(profile) // 2
        assert abs(profile @ places) < 0.02
        assert np.sqrt(profile @ places**2) == pytest.approx(sigma, rel=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.ones((8, 8))}, "Z×H×W"),
        ({"y": np.full((3, 8, 8), np.nan)}, "no voxel"),
        ({"depth_axis": 3}, "depth_axis"),
        ({"blur": "auto"}, "needs its PSF"),
        ({"blur": "gaussian:0,1"}, "SIGMA_Z"),
        ({"blur": np.zeros((3, 3, 3))}, "positive sum"),
        ({"blur": ["gaussian:1,1"] * 2}, "2 PSFs for 1"),
        ({"known": np.ones((3, 8), bool)}, "mask"),
        ({"scale": 2}, "takes no scale"),
        ({"steps": 3}, "takes no steps"),
        ({"boundary": "reflect"}, "boundary"),
    ],
)
def test_bad_input_is_refused(restorer, arguments, message):
    with pytest.raises(ValueError, match=message):
        restorer.restore(**{"y": np.ones((3, 8, 8)), "depth_axis": 0} | arguments)
