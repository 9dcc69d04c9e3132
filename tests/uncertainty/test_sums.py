"""Samples and sums of whole restorations."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

from vble_rt.cli.main import main
from vble_rt.forward.response import Srgb
from vble_rt.scoring.evaluation import run_trial
from vble_rt.scoring.simulation import Degradation
from vble_rt.uncertainty import tiled_errors
from vble_rt.uncertainty.sums import RegionSums


def misfit(problem, observed, image):
    predicted = Degradation(problem.blur, problem.scale, boundary=problem.boundary).observe(
        image, np.random.default_rng(0)
    )
    return np.sqrt(np.nanmean((predicted - observed) ** 2)) / problem.noise


@pytest.fixture(scope="module")
def denoised(restorer, photo):
    return restorer.restore(np.random.default_rng(0).normal(photo[:40, :48], 10), noise=10)


@pytest.mark.parametrize(
    "problem",
    [
        Degradation(noise=20),
        Degradation("gaussian:1.5", noise=3),
        Degradation(scale=4, noise=2),
        Degradation(known=np.indices((160, 160)).min(0) % 20 < 8),
        Degradation(noise="poisson:6"),
    ],
    ids=["noise", "blur", "scale", "holes", "shot"],
)
def test_intervals_for_sums_hold_the_truth(restorer, rng, problem):
    trial = run_trial(restorer, data.camera()[80:240, 170:330, None], problem, rng, sums=True)
    # One image's error bars may be too wide or narrow, and then so are those of its sums.
    assert trial.sums_covered[4].mean() == pytest.approx(trial.coverage, abs=0.1)
    assert trial.coverage - 0.2 < trial.sums_covered[16].mean() < 0.99


@pytest.mark.parametrize(
    "problem",
    [
        Degradation("motion:9,30", noise=2, boundary="wrap"),
        Degradation(scale=3, noise=1.5, boundary="reflect"),
    ],
)
def test_tiled_samples_fit_the_data_and_show_no_seam(restorer, rng, monkeypatch, problem):
    observed = problem.observe(data.astronaut()[100:160, 120:360], rng)
    whole = problem.restore(restorer, observed, effort="fast")
    tiled, expected = pickle.loads(pickle.dumps(whole)), whole.sample(0) - whole.image
    monkeypatch.setattr(tiled_errors, "_LONGEST", 64)
    monkeypatch.setattr(tiled_errors, "_MOST_KEPT", 0)
    sample = tiled.sample(0)
    assert misfit(problem, observed, sample) < 1.25
    np.testing.assert_array_equal(tiled.sample(0), sample)
    scores, difference = expected / whole.std, (sample - whole.image - expected) / whole.std
    assert scores.std() == pytest.approx(1, abs=0.2)
    assert np.corrcoef(scores[..., 0].ravel(), scores[..., 2].ravel())[0, 1] > 0.4  # mostly grey
    assert 0 < difference[4:-4, 4:-4].std((0, 2)).max() < 0.66


def test_exact_values_stay_and_the_caller_may_reuse_their_array(restorer, photo):
    known = np.ones((40, 40), bool)
    known[10:30, 10:30] = False
    result = restorer.restore(photo[:40, :40], known=known, noise=0)
    np.testing.assert_array_equal(result.sample(0)[known], photo[:40, :40][known])
    assert not result.sum_over(known)[1].any()
    frame = photo[:24, :24].copy()
    first, second = (restorer.restore(each, noise=5) for each in (frame, frame.copy()))
    frame[:] = 0
    np.testing.assert_array_equal(first.sample(0), second.sample(0))


def test_sums_follow_the_covariance_of_the_draws(rng):
    mixing = rng.normal(0.3, 1, (12, 12))
    std, weights = np.linalg.norm(mixing, axis=1), rng.normal(1, 0.5, 12)
    sums = RegionSums(
        np.arange(12.0).reshape(1, 3, 4),
        std.reshape(1, 3, 4),
        lambda _: (mixing @ rng.standard_normal(12)).reshape(1, 3, 4),
    )
    total, spread = sums.over(weights.reshape(1, 3, 4), 2000)
    assert total == pytest.approx(weights @ np.arange(12))
    assert spread == pytest.approx(np.linalg.norm(weights @ mixing), rel=0.05)


def test_labels_give_what_their_masks_do_from_the_same_draws(denoised, monkeypatch):
    labels = np.zeros((40, 48), np.uint32)
    labels[:20, :30], labels[25, 7] = 4_000_000_000, 3
    sums, std = denoised.sum_over(labels)
    monkeypatch.setattr(tiled_errors._Group, "add_to", None)  # nothing more may be drawn
    np.testing.assert_allclose(std[0], denoised.std[25, 7], rtol=1e-5)
    np.testing.assert_allclose(sums[1], denoised.image[:20, :30].sum((0, 1)))
    np.testing.assert_allclose(denoised.sum_over(labels > 3), (sums[1], std[1]))
    np.testing.assert_allclose(denoised.sum_over(-0.5 * (labels > 3)), (-sums[1] / 2, std[1] / 2))
    # No prior knows the total of a large area better than the data does.
    np.testing.assert_allclose(std[1], 10 * 600**0.5, rtol=0.45)
    assert not np.any(denoised.sum_over(labels == 1))
    assert denoised.sum_over(0 * labels)[0].shape == (0, 3)


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        (np.ones((40, 40), bool), "the region is 40×40"),
        (np.full((40, 48), -1), "negative"),
        (np.full((40, 48), np.nan), "finite"),
    ],
)
def test_a_bad_region_is_refused(denoised, region, cause):
    with pytest.raises(ValueError, match=cause):
        denoised.sum_over(region)


@pytest.fixture
def _files(tmp_path, monkeypatch, photo):
    monkeypatch.chdir(tmp_path)
    Path("clean").mkdir()
    Image.fromarray(photo[:20, :24, 1]).save("clean/a.png")
    labels = np.zeros((20, 24), np.uint16)
    labels[2:8, 3:9], labels[10:] = 300, 2
    Image.fromarray(labels).save("labels.png")
    Image.fromarray(labels[1:]).save("short.png")
    Image.fromarray(labels.astype(np.uint8)).save("labels.jpg")


@pytest.mark.usefixtures("_files")
def test_the_command_reports_each_label(restorer, photo):
    line = "restore clean/a.png --scale 2 --noise 3 -o out.npy --regions labels.png --report r.json"
    assert main(line.split()) == 0
    _, found = json.loads(Path("r.json").read_text())["regions"]
    mask = np.zeros((40, 48), bool)
    mask[4:16, 6:18] = True
    total, std = restorer.restore(photo[:20, :24, 1], scale=2, noise=3).sum_over(mask)
    assert isinstance(total, float)
    assert found == {
        "label": 300,
        "pixels": 144,
        "sum": [pytest.approx(np.load("out.npy")[mask].sum())],
        "std": [pytest.approx(std, rel=0.02)],
    }


@pytest.mark.usefixtures("_files")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("labels.png", "needs --report"),
        ("short.png --report r.json", "the labels are 19×24"),
        ("labels.jpg --report r.json", "lossy"),
        ("labels.png --report labels.png --force", "never overwritten"),
    ],
)
def test_the_command_refuses_labels_that_it_cannot_use(capsys, flags, cause):
    assert main(f"restore clean/a.png -o out.png --regions {flags}".split()) == 1
    assert cause in capsys.readouterr().err
    assert not Path("out.png").exists()


@pytest.mark.usefixtures("_files")
def test_evaluate_reports_the_sides_that_fit(capsys):
    assert main(["evaluate", "clean", "--noise", "15", "--sums", "--json", "s.json"]) == 0
    scores = json.loads(Path("s.json").read_text())["As described"]
    assert scores["sum_coverage_1"] == pytest.approx(scores["coverage"], abs=0.1)
    assert scores["sum_coverage_32"] is None
    assert f"{scores['sum_coverage_4']:.1%}" in capsys.readouterr().out.splitlines()[-1]


def test_samples_fit_a_photograph_whose_blur_acted_on_light(restorer, photo, rng):
    curve, blur = Srgb(0, 255), Degradation("disk:3", boundary="reflect")

    def photographed(scene):
        return curve.to_stored(blur.observe(curve.to_light(scene), rng))

    observed = rng.normal(photographed(photo.astype(float)), 1).round().clip(0, 255)
    result = restorer.restore(
        observed.astype(np.uint8), "disk:3", noise=1.04, boundary="reflect", response="srgb"
    )
    assert np.std(photographed(result.sample(0)) - observed) < 1.45


@pytest.mark.usefixtures("_files")
def test_a_hyperstack_s_channels_share_the_labels_of_its_volume(rng):
    stack = rng.poisson(np.array([30, 120])[:, None, None], (6, 2, 16, 16)).astype(np.uint16)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    labels = np.zeros((6, 16, 16), np.uint8)
    labels[1:5, 3:13, 3:13] = 7
    np.save("labels.npy", labels)
    line = "restore stack.tif --blur gaussian:1,1 --noise poisson:1 --effort fast -o out.npy"
    assert main([*line.split(), "--regions", "labels.npy", "--report", "r.json"]) == 0
    for channel, report in enumerate(json.loads(Path("r.json").read_text())):
        (region,) = report["regions"]
        assert region["sum"][0] == pytest.approx(np.load("out.npy")[:, channel][labels > 0].sum())
        assert 0.5 < region["std"][0] / region["sum"][0] ** 0.5 < 4
