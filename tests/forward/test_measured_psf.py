import numpy as np
import pytest
from scipy import ndimage, special

from vble_rt.forward.kernels import blur_kernel, given_kernel
from vble_rt.forward.measured_psf import cleaned_psf


def radii(*shape, centre=None):
    centre = np.array(shape) // 2 if centre is None else centre
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1)


def gaussian(*shape, sigma=1.6, centre=None):
    return np.exp(-0.5 * (radii(*shape, centre=centre) / sigma) ** 2)


def airy(side, centre=None):
    phase = radii(side, side, centre=centre) * 1.3 + 1e-9
    return (special.j1(phase) / phase) ** 2


def speckle():
    phase = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 8, (48, 48)), 2)
    return np.fft.fftshift(np.abs(np.fft.fft2((radii(48, 48) < 12) * np.exp(1j * phase))) ** 2)


def distance(found, truth):
    """The share of the light that is misplaced, with both origins at `size // 2`."""
    sides = np.maximum(found.shape, truth.shape)
    placed = []
    for psf in found, truth:
        before = sides // 2 - np.array(psf.shape) // 2
        placed.append(np.pad(psf / psf.sum(), np.transpose([before, sides - psf.shape - before])))
    return np.abs(placed[0] - placed[1]).sum() / 2


EXACT = {
    "box": np.ones((11, 11)),
    "small": np.array([[1.0, 1, 1], [1, 4, 1], [1, 1, 1]]),
    "gaussian": gaussian(33, 33),
    "cut gaussian": gaussian(9, 9, sigma=4),
    "wide gaussian": blur_kernel("gaussian:12"),
    "shifted": gaussian(21, 21, centre=(6, 13.3)),
    "disk": blur_kernel("disk:40"),
    "ring": 1.0 * (np.abs(radii(21, 21) - 9.5) < 1),
    "motion": blur_kernel("motion:91,135"),
    "airy": airy(41),
    "airy between pixels": airy(41, (20.3, 19.6)),
    "moffat": (1 + radii(25, 25, centre=(12.2, 12.4)) ** 2 / 4) ** -1.5,
    "halo": gaussian(31, 31) + 0.02 * gaussian(31, 31, sigma=30, centre=(14, 13)),
    "glare": 0.9 * blur_kernel(gaussian(31, 31)) + 0.1 / 31**2,
    "speckle": speckle(),
    "double image": np.diag([1.0, 0, 0, 0, 0, 0, 0, 0, 1]),
    "shake that rests at its ends": np.diag([9.0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 6]),
    "random": np.random.default_rng(0).random((12, 15)),
    "volume": gaussian(15, 21, 21),
}


@pytest.mark.parametrize("name", EXACT)
def test_an_exact_kernel_passes_unchanged(name):
    psf, notes = cleaned_psf(EXACT[name], 255)
    np.testing.assert_array_equal(psf, EXACT[name])
    assert not notes


@pytest.mark.parametrize("shape", [(15, 15), (33, 33), (256, 300), (24, 40, 40)])
@pytest.mark.parametrize("camera", ["offset", "offset alone", "subtracted", "clipped", "counts"])
def test_a_bead_loses_its_background(shape, camera):
    rng, truth = np.random.default_rng(1), gaussian(*shape)
    noisy = rng.poisson(3000 * truth) + rng.normal(0, 4, shape)
    bead = {
        "offset": np.rint(noisy + 100),
        "offset alone": np.rint(3000 * truth + 100),
        "subtracted": noisy,
        "clipped": noisy.clip(0),
        "counts": 1.0 * rng.poisson(3000 * truth + 3),
    }[camera]
    psf, notes = cleaned_psf(bead, 255)
    assert distance(psf, truth) < 0.025
    assert max(psf.shape) <= 23
    assert "taken out" in notes[0]


@pytest.mark.parametrize(
    "truth",
    [
        gaussian(5, 5, sigma=0.8),
        gaussian(64, 65),
        gaussian(32, 32, centre=(15.5, 15.5)),
        gaussian(16, 31, 32),
        np.pad(blur_kernel("motion:15,30"), 20),
        np.pad(blur_kernel("motion:15,0"), 20),
        np.pad(EXACT["ring"], 30),
    ],
)
def test_a_psf_on_the_corner_is_moved_to_the_middle(truth):
    psf, notes = cleaned_psf(np.fft.ifftshift(truth), 255)
    assert distance(psf, truth) < 1e-4
    assert "corner" in notes[0]


def test_a_large_canvas_is_cropped_about_the_light():
    kernel, notes = given_kernel(gaussian(512, 512, centre=(200, 300)))
    assert kernel.shape == (15, 15)
    assert distance(kernel, gaussian(33, 33)) < 1e-4
    assert "(-56, 44)" in notes[0]
    assert "512×512 to 15×15" in notes[1]


def test_only_faint_tails_are_cut_to_meet_the_limit():
    assert distance(given_kernel(airy(512))[0], airy(512)) < 0.01
    with pytest.raises(ValueError, match="the limit is 255"):
        given_kernel(gaussian(512, 512, sigma=80))
