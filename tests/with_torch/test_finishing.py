"""The head's inputs against dense linear algebra, and the runtime's head against training's."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from measures import relative_error
from vble_models.cases import SIDE, solved_case
from vble_models.head_training import finish_batch
from vble_models.networks import Networks
from vble_rt.autodiff.graph import placeholder
from vble_rt.backends import Backend
from vble_rt.finish.data_consistency import Library, Pulls
from vble_rt.finish.head import HeadView, Turn, run_passes
from vble_rt.finish.local_noise import LocalNoise
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.problem import Problem
from vble_rt.priors.prior import Prior
from vble_rt.variational.decoded_moments import Draft
from vble_rt.variational.programs import Programs

KERNEL = np.array([[6, 3, 0, 0], [1, 5, 4, 1], [0, 0, 2, 4]])
NOISE = 0.02


def observe(operator, scenes):
    program = Backend().compile({"y": operator(placeholder("x", (1, *scenes.shape)))})
    return program.run({"x": scenes[None]})["y"][0]


def pulls_at(operator, scene, observed, known):
    residual = (observed - observe(operator, scene)) * known
    problem = Problem(observed, known, operator, Noise.even(NOISE))
    draft = Draft(scene, scene, scene, residual, 20.0)
    pulls = Pulls(problem, draft, LocalNoise(problem), Library())
    return lambda change=None: pulls(change)[0]


@pytest.mark.parametrize(("blur", "scale"), [(None, 1), (KERNEL, 1), (None, 2), (KERNEL, 3)])
def test_pulls_solve_the_regularised_normal_equations(rng, blur, scale):
    operator = Operator.of(blur, scale, "wrap")
    scene = rng.random((1, 12, 18), np.float32)
    matrix = observe(operator, np.eye(scene.size).reshape(-1, 12, 18)).reshape(scene.size, -1).T
    observed = rng.random((1, 12 // scale, 18 // scale), np.float32)
    residual = observed.ravel() - matrix @ scene.ravel()
    found = pulls_at(operator, scene, observed, observed >= 0)()
    for pull, error in zip(found, (0.025, 0.12), strict=True):
        ridge = (NOISE**2 + 1 / 255**2) / error**2 * np.eye(len(matrix))
        expected = matrix.T @ np.linalg.solve(matrix @ matrix.T + ridge, residual)
        assert relative_error(pull.ravel(), expected) < 1e-4


@pytest.mark.parametrize("boundary", ["unknown", "wrap", "reflect"])
@pytest.mark.parametrize(("blur", "scale"), [(None, 1), (KERNEL, 1), (None, 3)])
def test_a_change_pulls_as_the_changed_scene_does(rng, blur, scale, boundary):
    operator = Operator.of(blur, scale, boundary)
    observed = rng.random((3, 11, 14), np.float32)
    known = rng.random(observed.shape) < 0.8
    scene, change = rng.random((2, 3, *operator.scene_size((11, 14))), np.float32)
    expected = pulls_at(operator, scene + change, observed, known)()
    assert relative_error(pulls_at(operator, scene, observed, known)(change), expected) < 1e-4


@pytest.mark.parametrize("code", range(8))
def test_a_turn_is_undone(rng, code):
    planes = rng.random((2, 3, 4))
    turned = Turn(code).apply(planes)
    np.testing.assert_array_equal(Turn(code).undo(turned), planes)
    np.testing.assert_array_equal(Turn(code).apply(torch.tensor(planes), torch), turned)
    assert np.array_equal(turned, planes) == (code == 0)


@pytest.fixture(scope="module")
def head_and_programs():
    prior = Prior.load()
    return Networks().load_prior(prior).head.eval(), Programs(prior, Backend())


@pytest.mark.parametrize("seed", range(6))
def test_the_runtime_finishes_as_training_does(photo, head_and_programs, seed):
    head, programs = head_and_programs
    images = [Image.fromarray(ndimage.zoom(photo, (2, 2, 1), order=1))]
    case = solved_case(programs, images, np.random.default_rng(seed))
    with torch.no_grad():
        ((expected, expected_std),) = finish_batch(head, [case], [Turn(seed)])
    view = HeadView(case.problem, case.draft, (3, SIDE, SIDE), Turn(seed))
    ((scene, std),) = run_passes([program.run for program in programs.head], [view])
    assert relative_error(scene - case.draft.scene, expected.numpy() - case.draft.scene) < 1e-3
    assert relative_error(std, expected_std) < 1e-3
