"""`vble-rt evaluate` and `vble-rt calibrate`."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from vble_rt import Restorer
from vble_rt.cli.main import main
from vble_rt.priors.manifest import Calibration
from vble_rt.priors.prior import Prior
from vble_rt.scoring.evaluation import Trial, coverage_by_fifth


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_photo(tmp_path, monkeypatch, photo):
    monkeypatch.chdir(tmp_path)
    Path("clean").mkdir()
    Image.fromarray(photo[:48, :48]).save("clean/a.png")


def scores(line):
    assert main(f"evaluate clean --json scores.json --force {line}".split()) == 0
    return json.loads(Path("scores.json").read_text())["As described"]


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
    Prior.load().recalibrated(Calibration(8, 1, 0.3)).save("bad.onnx")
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
