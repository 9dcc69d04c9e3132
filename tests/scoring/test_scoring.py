"""`vble-rt evaluate` and `vble-rt calibrate`."""

import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from skimage import metrics

from measures import psnr
from vble_rt import Restorer
from vble_rt.cli.main import main
from vble_rt.priors.manifest import Calibration
from vble_rt.priors.prior import Prior
from vble_rt.scoring import similarity
from vble_rt.scoring.evaluation import Trial, coverage_by_fifth


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_photo(tmp_path, monkeypatch, photo):
    monkeypatch.chdir(tmp_path)
    Path("clean").mkdir()
    Image.fromarray(photo[:48, :48]).save("clean/a.png")


def scores(line):
    assert main(f"evaluate clean --json scores.json --force {line}".split()) == 0
    (row,) = json.loads(Path("scores.json").read_text()).values()
    return row


def test_scores_of_errors_that_are_truly_normal(rng):
    truth, std = rng.uniform(60, 200, (2, 200, 200, 3)) * [[[[1]]], [[[0.04]]]]
    trial = Trial(truth, rng.normal(truth, std), std, truth > 0, (0, 255), 0)
    assert trial.coverage == pytest.approx(0.9, abs=0.005)
    assert trial.psnr == pytest.approx(10 * np.log10(255**2 / np.mean(std**2)), abs=0.05)
    entropy = np.log(std * np.sqrt(2 * np.pi * np.e)).mean()
    assert trial.nll == pytest.approx(entropy, abs=0.01)


def test_fifths_are_ranked_by_std():
    stds = np.arange(10.0)[::-1]
    assert coverage_by_fifth(stds, stds > 4) == [0, 0, 0.5, 1, 1]


def test_the_json_holds_the_table(capsys):
    found = scores("--scale 2")
    row = capsys.readouterr().out.splitlines()[1].split()
    assert [float(cell) for cell in row[2:5]] == pytest.approx(
        [found["psnr"], found["ssim"], found["nll"]], abs=0.005
    )
    assert np.mean(found["coverage_by_fifth"]) == pytest.approx(found["coverage"], abs=1e-3)
    assert scores("--scale 4")["ssim"] < found["ssim"] < 1


def test_a_score_that_does_not_exist_is_null(photo):
    Image.fromarray(photo[:8, :8]).save("clean/a.png")
    assert scores("--noise 5")["ssim"] is None


def test_calibrating_mends_a_badly_set_prior():
    Prior.load().recalibrated(Calibration(30, 0.3, 0.3)).save("bad.onnx")
    problem = "--blur disk:2 --noise 4"
    assert main(f"calibrate clean {problem} --model bad.onnx -o good.onnx".split()) == 0
    bad, good = (scores(f"{problem} --model {name}.onnx") for name in ("bad", "good"))
    assert good["psnr"] > bad["psnr"] + 0.2
    assert bad["coverage"] < 0.6
    assert good["coverage"] == pytest.approx(0.9, abs=0.005)
    assert good["psnr"] >= scores(problem)["psnr"]


def test_a_calibration_reaches_the_rate_and_the_samples(restorer, photo):
    plain = restorer.restore(photo, scale=2, noise=3, effort="fast")
    restorer.prior.recalibrated(Calibration(std_scale=2)).save("wide.onnx")
    wide = Restorer("wide.onnx").restore(photo, scale=2, noise=3, effort="fast")
    np.testing.assert_allclose(wide.std, 2 * plain.std, rtol=1e-4)
    np.testing.assert_allclose(
        wide.sample(0) - wide.image, 2 * (plain.sample(0) - plain.image), atol=1e-2
    )
    finer = restorer.recalibrated(Calibration(rate_factor=1.4))
    rate = finer.restore(photo, scale=2, noise=3, effort="fast").report.rate
    assert rate == pytest.approx(1.4 * plain.report.rate)


@pytest.mark.parametrize("shape", [(11, 11, 1), (40, 53, 3)])
def test_psnr_and_ssim_are_scikit_image_s(photo, rng, shape):
    truth = photo[: shape[0], : shape[1], : shape[2]].astype(float)
    image = rng.normal(0.9 * truth, 12)
    window = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1}
    expected = metrics.structural_similarity(truth, image, data_range=255, **window)
    assert similarity.ssim(truth, image) == pytest.approx(expected, abs=1e-9)
    assert similarity.psnr(truth, image) == pytest.approx(psnr(truth, image))


def test_real_captures_are_paired_by_name_and_restored_blind(restorer, photo, rng):
    Path("noisy").mkdir()
    clean = photo[:48, :48]
    noisy = rng.normal(clean, 15).round().clip(0, 255).astype(np.uint8)
    Image.fromarray(noisy).save("noisy/a.bmp")
    found = scores("--observed noisy")
    restored = restorer.restore(noisy).image.clip(0, 255)
    assert found["psnr"] == pytest.approx(psnr(clean, restored), abs=0.01)
    assert found["input_psnr"] == pytest.approx(psnr(clean, noisy))
    assert found["under_half_covered"] == 0
    assert [image["file"] for image in found["images"]] == ["a.png"]
    assert scores("--observed noisy --noise 0")["under_half_covered"] == 1


@pytest.mark.parametrize(
    ("name", "capture", "cause"),
    [
        ("b.png", np.zeros((48, 48, 3), np.uint8), "0 images of this name"),
        ("a.png", np.zeros((48, 40, 3), np.uint8), "needs (48, 48, 3)"),
        ("a.tif", np.zeros((48, 48, 3), np.uint16), "holds uint16"),
    ],
)
def test_a_capture_that_does_not_match_is_refused(capsys, name, capture, cause):
    Path("noisy").mkdir()
    (tifffile if name.endswith(".tif") else imagecodecs).imwrite(f"noisy/{name}", capture)
    assert main(["evaluate", "clean", "--observed", "noisy"]) == 1
    assert cause in capsys.readouterr().err


def test_a_jpeg_problem_is_the_file_that_pillow_saves(restorer, photo):
    clean = photo[:48, :48]
    Image.fromarray(clean).save("a.jpg", quality=20)
    saved, found = np.array(Image.open("a.jpg")), scores("--jpeg 20")
    assert found["input_psnr"] == pytest.approx(psnr(clean, saved))
    restored = restorer.restore(saved).image.clip(0, 255)
    assert found["psnr"] == pytest.approx(psnr(clean, restored), abs=0.01)


@pytest.mark.parametrize("kernel", [np.eye(5), np.array([[1.0, 0, 0], [0, 3, -1], [0, 0, 0]])])
def test_degrading_spreads_a_nan_no_further_than_the_kernel(rng, kernel):
    scene = rng.random((30, 30))
    scene[0, 9] = scene[14, 17] = np.nan
    np.save("scene.npy", scene)
    np.save("kernel.npy", kernel)
    assert main(["degrade", "scene.npy", "--blur", "kernel.npy", "-o", "out.npy"]) == 0
    expected = ndimage.convolve(scene, kernel / kernel.sum())  # which skips zero taps
    assert np.isnan(expected).sum() <= 2 * np.count_nonzero(kernel) + 2
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-5)


def test_a_recalibrated_restorer_is_the_prior_that_it_saves(restorer, photo):
    levels = np.broadcast_to(np.geomspace(2, 40, 48), (48, 48))
    restorer.restore(photo[:48, :48], noise=levels)  # its sessions now exist, and are shared
    measured = restorer.recalibrated(Calibration(1.6, 0.5, 1.2))
    measured.prior.save("written.onnx")
    one, other = (
        each.restore(photo[:48, :48], noise=levels) for each in (measured, Restorer("written.onnx"))
    )
    np.testing.assert_allclose(one.image, other.image, atol=1e-3)
    np.testing.assert_allclose(one.std, other.std, atol=1e-3)
