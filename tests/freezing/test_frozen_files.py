"""Frozen files, run by ONNX Runtime alone, against `restore` on a photograph."""

import runpy
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from measures import psnr
from vble_rt import Restorer
from vble_rt.cli.main import main
from vble_rt.freezing import recording
from vble_rt.scoring.simulation import Degradation

EXAMPLES = Path(__file__).parents[2] / "examples" / "frozen"
SIZE = 40, 48
MASK = np.arange(40 * 48).reshape(SIZE) % 11 > 0


@pytest.fixture(scope="module")
def exact():
    return Restorer(device="cpu", precision="float32", threads=1)


@pytest.fixture(scope="module")
def denoiser(tmp_path_factory):
    """Written by the command, at the default precision."""
    path = tmp_path_factory.mktemp("frozen") / "denoiser.onnx"
    assert main(["freeze", "--shape=40x48x3", "--noise=15", "--effort=fast", f"-o{path}"]) == 0
    return path


def run_frozen(path, *frames):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for frame in frames:
        observed = np.atleast_3d(frame).transpose(2, 0, 1)[None].astype(np.float32)
        found = session.run(["image", "std"], {"observed": observed})
        yield [planes[0].transpose(1, 2, 0) for planes in found]


@pytest.mark.parametrize(
    ("channels", "problem", "stated"),
    [
        (1, {"blur": "motion:7,30", "noise": 3}, {"noise": "auto", "response": "srgb"}),
        (3, {"noise": 12}, {"noise": "auto"}),
        (3, {"scale": 2, "blur": "disk:1", "boundary": "wrap", "noise": "poisson:0.5,1"}, {}),
        (1, {"known": MASK, "noise": 0}, {"finish": False, "steps": 2}),
        (2, {"scale": 2, "reduction": "area", "noise": [2, 5]}, {"effort": "fast"}),
    ],
)
def test_a_frozen_file_restores_as_restore_does(
    exact, photo, rng, tmp_path, channels, problem, stated
):
    truth, path = photo[:40, :48, :channels], tmp_path / "frozen.onnx"
    observed, arguments = Degradation(**problem).observe(truth, rng), problem | stated
    exact.freeze(path, observed.shape, **arguments)
    model = onnx.load(path)
    assert {node.domain for node in model.graph.node} == {""}
    assert not {"DFT", "Loop", "If", "RandomNormal"} & {node.op_type for node in model.graph.node}

    (image, std), black = run_frozen(path, observed, np.zeros_like(observed))
    expected = exact.restore(observed, data_range=(0, 255), **arguments)
    assert psnr(expected.image, image) > 55
    assert psnr(expected.std, std) > 55
    assert np.abs(black[0]).mean() < 3
    assert np.isfinite(black[1]).all()


def test_the_command_s_file_is_as_good_as_restore(denoiser, restorer, photo, rng):
    truth = photo[:40, :48]
    noisy = truth + rng.normal(0, 15, truth.shape)
    ((image, std),) = run_frozen(denoiser, noisy)
    expected = restorer.restore(noisy, noise=15, effort="fast", data_range=(0, 255))
    assert psnr(truth, image) > psnr(truth, expected.image) - 0.15
    assert std.mean() == pytest.approx(expected.std.mean(), rel=0.05)
    # Larger weights could overflow on the CPU that the file is taken to.
    stored = map(onnx.numpy_helper.to_array, onnx.load(denoiser).graph.initializer)
    assert all(np.abs(weight).max() <= 64 for weight in stored if weight.dtype == np.int8)


def test_a_file_that_differs_from_restore_is_not_written(exact, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "fill_holes", lambda planes, _: planes * 1.02)
    with pytest.raises(ValueError, match="image differs from restore's"):
        exact.freeze(tmp_path / "wrong.onnx", (16, 16), noise=5, steps=0, finish=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"shape": (3, 480, 640)}, "channels, which come last"),
        ({"shape": (0, 5)}, "shape must be"),
        ({"shape": 64}, "shape must be"),
        ({"shape": (10**6, 10**6)}, "at most 4,194,304 pixels"),
        ({"shape": (1024, 1024), "scale": 4}, "at most 4,194,304 pixels"),
        ({"blur": "auto"}, "that result's kernel"),
        ({"noise": "poisson"}, "poisson:GAIN"),
        ({"response": "auto"}, "srgb"),
        ({"steps": 1000}, "at most 200 steps"),
        ({"data_range": None}, "needs a data_range"),
        ({"known": np.ones((3, 3), bool)}, "mask"),
    ],
)
def test_what_cannot_be_frozen_is_refused(exact, tmp_path, arguments, words):
    with pytest.raises(ValueError, match=words):
        exact.freeze(tmp_path / "refused.onnx", **{"shape": (16, 16)} | arguments)


def test_the_command_replaces_no_input_and_no_earlier_file(denoiser, tmp_path, capsys):
    Image.new("L", (3, 3), 9).save(kernel := tmp_path / "kernel.png")
    assert main(["freeze", "--shape=9x9", f"--blur={kernel}", f"-o{kernel}", "--force"]) == 1
    assert main(["freeze", "--shape=9x9", f"-o{denoiser}"]) == 1
    assert "--force replaces it" in capsys.readouterr().err


def expected_stream(path, frames):
    return np.array([image for image, _ in run_frozen(path, *frames)]).clip(0, 255)


def test_the_python_example_streams_frames(denoiser, photo):
    frames = np.stack([photo[:40, :48], photo[-40:, -48:]])
    line = [sys.executable, EXAMPLES / "stream.py", denoiser]
    streamed = subprocess.run(line, input=frames.tobytes(), capture_output=True, check=True).stdout
    found = np.frombuffer(streamed, np.uint8).reshape(frames.shape)
    assert np.abs(found - expected_stream(denoiser, frames)).max() < 0.51


def test_the_openvino_example_streams_frames(exact, photo, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)  # it would use the network
    pytest.importorskip("openvino")
    exact.freeze(
        denoiser := tmp_path / "denoiser.onnx", (40, 48, 3), noise=15, effort="fast", steps=2
    )
    frames, streamed = np.stack([photo[:40, :48], photo[-40:, -48:]]), BytesIO()
    monkeypatch.setattr(sys, "argv", ["", str(denoiser)])
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=BytesIO(frames.tobytes())))
    monkeypatch.setattr(sys, "stdout", SimpleNamespace(buffer=streamed))
    runpy.run_path(str(EXAMPLES / "stream_openvino.py"))
    found = np.frombuffer(streamed.getvalue(), np.uint8).reshape(frames.shape)
    assert np.abs(found - expected_stream(denoiser, frames)).mean() < 0.26  # rounding's 0.25
