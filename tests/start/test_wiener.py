"""The linear start's solvers against dense linear algebra."""

import numpy as np
import pytest
from scipy import fft, signal

from measures import relative_error
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.problem import Problem
from vble_rt.scoring.simulation import Degradation
from vble_rt.start.completion import Field, completed_in_holes, completed_past_edges
from vble_rt.start.conjugate_gradients import Patience
from vble_rt.start.edge_preconditioner import StripInverse, Strips, predictor_of, strip_predictors
from vble_rt.start.wiener import linear_estimate


def random_gains(grid, rng):
    return (np.abs(fft.rfft2(rng.normal(size=(3, 4)), grid)) ** 2 + 0.05).astype(np.float32)


def field_of(power, grid, frame):
    return Field(1 / power, Strips(grid, frame, strip_predictors(1 / power, grid, frame)))


def as_matrix(gains, grid):
    impulses = np.eye(np.prod(grid)).reshape(-1, *grid)
    return fft.irfft2(fft.rfft2(impulses) * gains, grid).reshape(len(impulses), -1)


@pytest.mark.parametrize(("grid", "rows"), [((12, 9), 1), ((12, 9), 5), ((7, 10), 6)])
def test_a_strip_is_inverted_exactly(rng, grid, rows):
    gains, strip = random_gains(grid, rng), rng.normal(size=(rows, grid[1])).astype(np.float32)
    expected = np.linalg.solve(as_matrix(gains, grid)[: strip.size, : strip.size], strip.ravel())
    assert relative_error(StripInverse(predictor_of(gains, rows))(strip).ravel(), expected) < 1e-4


@pytest.mark.parametrize("grid", [(14, 15), (15, 14)])
def test_either_strip_alone_needs_no_iteration(rng, grid):
    field = field_of(random_gains(grid, rng), grid, (10, 9))
    for strip, frame in (np.s_[10:], np.s_[10:, :9]), (np.s_[:, 9:], np.s_[:10, 9:]):
        plane, whitened = np.zeros((2, *grid), np.float32)
        plane[strip] = rng.normal(size=plane[strip].shape)
        whitened[strip] = field.whiten(plane)[strip]
        assert relative_error(field.precondition(whitened)[frame], plane[frame]) < 1e-4


@pytest.mark.parametrize("holes", [0, 0.1])
def test_missing_values_reach_their_conditional_mean(rng, holes):
    grid, frame = (16, 15), (12, 10)
    power, planes = random_gains(grid, rng), rng.normal(size=(1, *grid)).astype(np.float32)
    missing = np.ones(planes.shape, bool)
    missing[:, :12, :10] = rng.random(frame) < holes
    covariance, free = as_matrix(power, grid), missing.ravel()
    weights = np.linalg.solve(covariance[~free][:, ~free], planes[~missing])
    observed = planes[~missing]

    field, patience = field_of(power, grid, frame), Patience(16, 0)
    if holes:
        planes = completed_in_holes(planes, missing, np.ones((1, 1), "f"), [field], patience)
    else:
        planes = completed_past_edges(planes[0], field, field.strips, patience)[None]
    assert relative_error(planes[missing], covariance[free][:, ~free] @ weights) < 0.02
    np.testing.assert_array_equal(planes[~missing], observed)


@pytest.mark.parametrize("blur", ["gaussian:0.4", "gaussian:12", "disk:40", "motion:90,0"])
@pytest.mark.parametrize("size", [(1, 1), (2, 70), (60, 61)])
def test_the_start_fits_an_exact_observation_under_any_blur(photo, rng, blur, size):
    truth = photo[: size[0], : size[1]] / 255
    planes = np.moveaxis(Degradation(blur).observe(truth, rng), -1, 0)
    operator = Operator.of(blur)
    scene = linear_estimate(Problem(planes, planes > -1, operator, Noise.even(0.0)))
    kernel = operator.filters[0].array[None]
    np.testing.assert_allclose(signal.correlate(scene, kernel, "valid"), planes, atol=0.01)
    assert np.abs(operator.frame(scene) - 0.5).max() < 1
