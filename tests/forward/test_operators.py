"""The forward model against SciPy and Pillow."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, signal

from measures import relative_error
from vble_rt.autodiff.graph import placeholder, total
from vble_rt.autodiff.reverse import gradients
from vble_rt.backends import Backend
from vble_rt.forward.kernels import blur_kernel
from vble_rt.forward.operators import BOUNDARIES, Operator
from vble_rt.variational.programs import Programs
from vble_rt.variational.solver import TileSolver

KERNEL_SHAPES = [(3, 3), (4, 4), (2, 7), (6, 1), (19, 14)]


def observe(operator, scene):
    program = Backend().compile({"y": operator(placeholder("x", scene[None].shape))})
    return program.run({"x": scene[None]})["y"][0]


def convolve(scene, kernel, mode):
    return np.stack([ndimage.convolve(plane, kernel / kernel.sum(), mode=mode) for plane in scene])


def pillow_reduce(scene, scale, boundary):
    # Pillow renormalises at the edges, so it is given an image that is already extended.
    mode = {"wrap": "wrap", "reflect": "symmetric"}[boundary]
    reduced = []
    for plane in scene:
        image = Image.fromarray(np.float32(np.pad(plane, 3 * scale, mode)))
        small = image.resize([side // scale for side in image.size], Image.Resampling.BICUBIC)
        reduced.append(np.asarray(small)[3:-3, 3:-3])
    return np.stack(reduced)


@pytest.mark.parametrize("boundary", ["wrap", "reflect"])
@pytest.mark.parametrize("shape", KERNEL_SHAPES)
@pytest.mark.parametrize("size", [(13, 21), (5, 4)])
def test_blur_is_scipy_convolve(boundary, shape, size, rng):
    scene, kernel = rng.normal(size=(2, *size)), rng.random(shape)
    found = observe(Operator.of(kernel, boundary=boundary), scene)
    assert relative_error(found, convolve(scene, kernel, boundary)) < 1e-5


@pytest.mark.parametrize("shape", KERNEL_SHAPES)
def test_unknown_boundary_is_valid_convolution(shape, rng):
    scene, kernel = rng.normal(size=(1, 33, 27)), rng.random(shape)
    expected = signal.convolve2d(scene[0], kernel / kernel.sum(), "valid")
    assert relative_error(observe(Operator.of(kernel), scene)[0], expected) < 1e-5


@pytest.mark.parametrize("boundary", ["wrap", "reflect"])
@pytest.mark.parametrize("scale", [2, 3, 4, 5])
@pytest.mark.parametrize("blurred", [False, True])
def test_reduction_is_pillow_bicubic(boundary, scale, blurred, rng):
    scene, kernel = rng.normal(size=(3, 7 * scale, 9 * scale)), rng.random((4, 3))
    found = observe(Operator.of(kernel if blurred else None, scale, boundary), scene)
    expected = pillow_reduce(
        convolve(scene, kernel, boundary) if blurred else scene, scale, boundary
    )
    assert relative_error(found, expected) < 1e-5


@pytest.mark.parametrize("scale", [1, 2, 3])
@pytest.mark.parametrize("shape", KERNEL_SHAPES)
def test_margins_put_the_frame_where_wrap_has_it(scale, shape, rng):
    frame, kernel = rng.normal(size=(1, 9 * scale, 11 * scale)), rng.random(shape)
    operator = Operator.of(kernel, scale)
    scene = np.pad(frame, [(0, 0), *zip(*operator.margins, strict=True)], "wrap")
    expected = observe(Operator.of(kernel, scale, "wrap"), frame)
    assert relative_error(observe(operator, scene), expected) < 1e-5


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("scale", [1, 2, 3])
@pytest.mark.parametrize("shape", [None, *KERNEL_SHAPES])
def test_adjoint_passes_the_dot_test(boundary, scale, shape, rng):
    operator = Operator.of(shape and rng.random(shape), scale, boundary)
    x = rng.normal(size=(1, 2, *operator.scene_size((7, 11))))
    y, mask = rng.normal(size=(1, 2, 7, 11)), np.float32(rng.random((7, 11)) < 0.6)
    scene = placeholder("x", x.shape)
    forward = operator(scene) * mask
    (adjoint,) = gradients(total(forward * y), [scene])
    found = Backend().compile({"forward": forward, "adjoint": adjoint}).run({"x": x})
    assert np.vdot(found["forward"], y) == pytest.approx(np.vdot(x, found["adjoint"]), abs=1e-4)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("scale", [1, 3])
@pytest.mark.parametrize("shape", KERNEL_SHAPES)
def test_a_fed_kernel_is_the_stored_one_and_has_its_adjoint(restorer, boundary, scale, shape, rng):
    operator = Operator.of(rng.random(shape), scale, boundary)
    solver = TileSolver(Programs(restorer.prior, Backend()), operator, (1, 7, 11), (3, 5))
    x, y = rng.normal(size=(1, *operator.scene_size((7, 11)))), rng.normal(size=(1, 7, 11))
    expected = observe(operator, x)
    assert relative_error(solver.observe(x), expected) < 1e-5
    assert np.vdot(x, solver.back_project(y)) == pytest.approx(np.vdot(expected, y), abs=1e-4)


def test_gaussian_spec_is_scipy_gaussian_filter(rng):
    plane = rng.normal(size=(21, 19))
    found = ndimage.convolve(plane, blur_kernel("gaussian:1.7"))
    assert relative_error(found, ndimage.gaussian_filter(plane, 1.7)) < 1e-9


def test_disk_spec_has_a_circles_area():
    assert 1 / blur_kernel("disk:4.3").max() == pytest.approx(np.pi * 4.3**2, rel=0.005)


def test_motion_spec_turns_anticlockwise_from_horizontal():
    np.testing.assert_allclose(blur_kernel("motion:5,0"), np.full((1, 5), 0.2))
    np.testing.assert_allclose(blur_kernel("motion:5,90"), np.full((5, 1), 0.2))
    rising = blur_kernel("motion:7,45")
    assert rising[1, -2] > 0 == rising[1, 1]
