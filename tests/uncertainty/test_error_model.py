"""The error model's parts, against dense algebra and SciPy."""

import numpy as np
import pytest
from scipy import ndimage

from vble_rt.forward.operators import Operator
from vble_rt.scoring.simulation import Degradation
from vble_rt.uncertainty import grids
from vble_rt.uncertainty.banded_noise import banded
from vble_rt.uncertainty.convolution import Convolution
from vble_rt.uncertainty.error_model import ErrorModel, Evidence


@pytest.mark.parametrize("boundary", ["unknown", "wrap"])
@pytest.mark.parametrize(("kernel", "scale"), [((4, 7), 1), ((25, 3), 1), (None, 3), (None, 2)])
def test_a_convolution_is_the_simulated_one_and_has_its_adjoint(rng, kernel, scale, boundary):
    kernel = kernel and rng.random(kernel)
    scene = rng.random((2, 12, 18), np.float32)
    convolution = Convolution(Operator.of(kernel, scale, boundary), (12 // scale, 18 // scale))
    expected = Degradation(kernel, scale, boundary=boundary).observe(np.moveaxis(scene, 0, -1), rng)
    observed = convolution.forward(scene)
    np.testing.assert_allclose(observed, np.moveaxis(expected, -1, 0), atol=1e-5)
    other = rng.standard_normal(observed.shape, np.float32)
    assert np.vdot(observed, other) == pytest.approx(
        np.vdot(scene, convolution.adjoint(other)), abs=1e-4
    )


@pytest.mark.parametrize("shape", [(1, 1, 2), (2, 7, 8), (1, 4, 5, 6)])
def test_coarsening_is_the_adjoint_of_refining(rng, shape):
    fine = rng.random(shape)
    coarse = rng.random(grids.coarsened(fine).shape)
    assert np.vdot(grids.coarsened(fine), coarse) == pytest.approx(
        np.vdot(fine, grids.refined(coarse, shape))
    )


def test_noise_is_as_strong_in_each_band_as_the_estimator_says(rng):
    levels = np.array([3, 1, 0.3, 6, 2, 0.6], np.float32)
    noise = banded(levels[:, None, None], rng.standard_normal((3, 256, 256), np.float32))
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(256)] * 2))
    found = [
        np.sqrt(np.mean(np.abs(np.fft.fft2(plane, norm="ortho")[inside]) ** 2))
        for plane in (noise.sum(0) / 3**0.5, (noise[0] - noise[1]) / 2**0.5)
        for inside in (frequency < 0.05, abs(frequency - 0.15) < 0.07, frequency > 0.3)
    ]
    np.testing.assert_allclose(found, levels, rtol=0.2)


def test_draws_hide_from_an_operator_that_is_not_local(rng):
    kept = rng.random((48, 48)) < 0.3
    kept[np.ix_(*[range(-3, 4)] * 2)] = True

    def forward(planes):
        spectrum = np.fft.fft2(planes[0], norm="ortho")[kept]
        return np.stack([spectrum.real, spectrum.imag])

    def adjoint(values):
        spectrum = np.zeros(kept.shape, complex)
        spectrum[kept] = values[0] + 1j * values[1]
        return np.fft.ifft2(spectrum, norm="ortho").real[None]

    mean, std = np.zeros((1, 48, 48)), np.full((1, 48, 48), 8.0)
    model = ErrorModel(mean, std, Evidence(forward, adjoint, 1.0, forward(mean)))
    draws = np.array([model.deviation(0, index) for index in range(4)])
    assert draws.std() == pytest.approx(8, rel=0.2)
    assert np.std([forward(draw) for draw in draws]) < 1.1


def test_the_sum_of_a_blurred_volume_is_as_uncertain_as_the_noise_makes_it():
    def blur(planes):
        return ndimage.gaussian_filter(planes, (0, 1.5, 1, 1))

    mean, std = np.zeros((1, 10, 16, 16)), np.full((1, 10, 16, 16), 4.0)
    model = ErrorModel(mean, std, Evidence(blur, blur, 2.0, mean, is_local=True))
    draws = np.array([model.deviation(0, index) for index in range(40)])
    assert draws.std() == pytest.approx(4, rel=0.2)
    assert draws.sum((1, 2, 3, 4)).std() == pytest.approx(2 * mean.size**0.5, rel=0.3)
