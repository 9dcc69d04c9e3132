"""Tiles leave no trace in the image, the std or a sample."""

import numpy as np
import pytest
from skimage import data

from measures import psnr
from vble_rt import Restorer
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.observation import Observation
from vble_rt.scoring.simulation import Degradation
from vble_rt.start.wiener import linear_estimate
from vble_rt.tiling import wide_starts
from vble_rt.tiling.tiles import blocks_of, plan_tiles


@pytest.mark.parametrize("seed", range(20))
def test_weights_add_up_to_one(seed):
    rng = np.random.default_rng(seed)
    size, scale = tuple(rng.integers(1, 300, 2).tolist()), int(rng.integers(1, 5))
    total = np.zeros((1, *np.multiply(size, scale)))
    longest, margin, beyond = rng.integers((64, 0, 0), (200, 30, 30)).tolist()
    for tile in plan_tiles(size, scale, longest, margin, beyond * (seed % 2)):
        total[tile.window] += tile.weight
    np.testing.assert_allclose(total, 1, atol=1e-5)


@pytest.mark.parametrize(
    "problem",
    [Degradation("motion:7,30", noise=3), Degradation(scale=2), Degradation(noise="poisson:2")],
    ids=["blur", "scale", "shot noise"],
)
def test_no_seams(restorer, rng, problem):
    truth = data.astronaut()[100:228, 60:380]
    observed = problem.observe(truth, rng)
    whole, tiled = (problem.restore(one, observed) for one in (restorer, Restorer(tile=175)))
    assert psnr(truth, tiled.image) > psnr(truth, whole.image) - 0.05
    assert tiled.report.rate == whole.report.rate

    def by_strip(values):
        return np.sqrt(np.square(values).reshape(len(values), -1, 8 * 3).mean((0, 2)))

    # Absolute, as a strip's squared error lies in a few pixels, and moves as much with a flip.
    errors = [by_strip(np.abs(one.image - truth) ** 0.5) ** 2 for one in (tiled, whole)]
    np.testing.assert_allclose(*errors, rtol=0.08)
    np.testing.assert_allclose(by_strip(tiled.std) / by_strip(whole.std), 1, atol=0.12)
    spread = by_strip(np.concatenate((tiled.samples(6) - tiled.image) / tiled.std))
    np.testing.assert_allclose(spread, 1, atol=0.2)


@pytest.mark.parametrize("seed", range(10))
def test_blocks_are_rectangles_that_hold_each_tile_once(seed):
    rng = np.random.default_rng(seed)
    tiles = plan_tiles(tuple(rng.integers(1, 900, 2).tolist()), 1, 100, 10)
    blocks = blocks_of(tiles, longest := int(rng.integers(20, 600)))
    assert sorted(tile.corner for block in blocks for tile in block) == [t.corner for t in tiles]
    for block in blocks:
        corners = np.array([tile.corner for tile in block])
        assert (corners[[0, -1]] == [corners.min(0), corners.max(0)]).all()
        assert np.ptp(corners, axis=0).max() <= longest


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_each_tile_starts_as_it_would_in_one_piece(monkeypatch, rng, scale):
    monkeypatch.setattr(wide_starts, "_BLOCK", 150)
    observed = Degradation("motion:4,20", scale, noise=5).observe(data.coffee()[:150, :420], rng)
    planes, operator = np.moveaxis(observed, -1, 0) / 255, Operator.of("motion:4,20", scale)
    problem = Observation(planes, planes > -1, operator, Noise.even(0.02))
    tiles, whole = plan_tiles(planes.shape[1:], scale, 90, 12), linear_estimate(problem.whole())
    found = wide_starts.wide_starts(problem, tiles, operator, 2)
    assert len(blocks_of(tiles, 150 // scale)) == 3
    for tile in tiles:
        expected = operator.frame(whole)[tile.window]
        np.testing.assert_allclose(operator.frame(found[tile.corner]), expected, atol=0.01)


def test_a_long_blur_is_undone_from_beyond_the_tile(restorer, rng):
    truth, problem = data.camera()[:336, 100:436, None], Degradation("motion:25,45", noise=2)
    observed = problem.observe(truth, rng)
    whole, tiled = (problem.restore(one, observed) for one in (restorer, Restorer(tile=280)))
    assert psnr(truth, tiled.image) > psnr(truth, whole.image) - 0.05


@pytest.mark.parametrize("boundary", ["wrap", "reflect"])
@pytest.mark.parametrize(("blur", "scale"), [("disk:2", 1), (None, 2), ("gaussian:1", 3)])
def test_a_part_past_the_edges_is_what_the_scene_s_continuation_gives(rng, boundary, blur, scale):
    def observed(scene):
        return np.moveaxis(Degradation(blur, scale, boundary=boundary).observe(scene, rng), -1, 0)

    scene, operator = rng.random((6 * scale, 9 * scale, 1)), Operator.of(blur, scale, boundary)
    larger = np.pad(
        scene, [(18 * scale,) * 2] * 2 + [(0, 0)], boundary.replace("reflect", "symmetric")
    )
    problem = Observation(observed(scene), np.ones((1, 6, 9), bool), operator, Noise.even(0.0))
    part = problem.part((-8, 3), (20, 11), operator)
    np.testing.assert_allclose(part.observed, observed(larger)[:, 10:30, 21:32], atol=1e-5)


@pytest.mark.parametrize(("blur", "reduction"), [("motion:5,30", "area"), (None, "decimate")])
def test_a_lopsided_filter_does_not_reflect(blur, reduction):
    assert Operator.of(blur, 2, "reflect", reduction).continuation is None


@pytest.mark.parametrize("boundary", ["wrap", "reflect"])
def test_tiles_gain_from_a_known_boundary(rng, boundary):
    truth, restorer = data.camera()[100:190, 100:400, None], Restorer(tile=280)
    observed = Degradation("disk:3", noise=2, boundary=boundary).observe(truth, rng)
    told, untold = (
        restorer.restore(observed, "disk:3", noise=2, boundary=one) for one in (boundary, "unknown")
    )
    assert psnr(truth, told.image) > psnr(truth, untold.image)
    assert told.samples(1).shape == (1, *truth.shape)
