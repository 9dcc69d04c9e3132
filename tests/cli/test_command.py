"""`vble-rt`, as a user calls it."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import pytest
import tifffile
from PIL import Image

from measures import psnr
from vble_rt.cli import common
from vble_rt.cli.main import main
from vble_rt.priors.manifest import METADATA_KEY
from vble_rt.priors.prior import DEFAULT_PRIOR


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_photo(tmp_path, monkeypatch, photo):
    monkeypatch.chdir(tmp_path)
    Path("clean").mkdir()
    Image.fromarray(photo).save("clean/a.png")


def run(line):
    return main(line.split())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_degrade_then_restore_quietly_and_without_torch(photo):
    assert run("degrade clean/a.png --blur motion:7,30 --noise 2 -o blurred.png") == 0
    script = (
        "import sys; sys.modules['torch'] = None; from vble_rt.cli.main import main; exit(main())"
    )
    line = "restore blurred.png --blur motion:7,30 -o sharp.png --std std.npy --samples 2"
    line += " --report report.json --figure figure.png"
    done = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert psnr(photo, Image.open("sharp.png")) > psnr(photo, Image.open("blurred.png")) + 4
    assert np.load("std.npy").shape == photo.shape
    assert json.loads(Path("report.json").read_text())["noise"] == pytest.approx(2, rel=0.35)
    assert 20 < psnr(Image.open("sharp-sample1.png"), Image.open("sharp-sample2.png")) < 45
    assert Image.open("figure.png").width > 3 * photo.shape[1]


def test_missing_and_known_masks_are_opposites(photo):
    hole = np.zeros(photo.shape[:2], bool)
    hole[20:24, 10:40] = True
    Image.fromarray(hole).save("missing.png")
    np.save("known.npy", ~hole)
    assert run("degrade clean/a.png --missing missing.png -o holed.png") == 0
    assert not np.asarray(Image.open("holed.png"))[hole].any()
    assert run("restore holed.png --missing missing.png -o one.npy") == 0
    assert run("restore holed.png --known known.npy -o two.npy") == 0
    np.testing.assert_array_equal(np.load("one.npy"), np.load("two.npy"))
    assert psnr(photo[hole], np.load("one.npy")[hole]) > 18


def test_a_bad_file_does_not_stop_a_folder(capsys):
    Path("clean/0.png").touch()
    assert run("restore clean -o out --steps 1 --std out/std.npy") == 1
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["a-std.npy", "a.png"]
    assert "0.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("restore absent.png -o out.png", "absent.png: no such file"),
        ("restore cut.png -o out.png", "cut.png: cannot be read"),
        (
            "restore clean/a.png -o out.png --missing small.png",
            "mask is 4×5 but the image is 61×75",
        ),
        ("restore clean/a.png -o out.png --noise -3", "0 or more, not -3"),
        ("restore clean/a.png -o out.png --blur absent.npy", "absent.npy: no such file"),
        ("restore clean/a.png -o out.png --model small.png", "small.png: not a prior"),
        ("restore clean/a.png -o out.png --model cut.onnx", "cut.onnx: not a prior"),
        ("restore clean/a.png -o out.png --model plain.onnx", "no vble-rt manifest"),
        ("restore clean/a.png -o out.png --model newer.onnx", "upgrade vble-rt"),
        ("restore clean/a.png -o out.png --std std.png", "--std needs"),
        ("restore clean/a.png -o out.npy --std out.npy", "share this name"),
        ("restore clean/a.png -o small.png", "--force"),
        ("restore clean/a.png -o clean/a.png --force", "never overwritten"),
        ("restore clean/a.png -o clean/new/../a.png", "never overwritten"),
        ("restore clean/a.png -o new/../small.png", "--force"),
        ("restore clean/a.png -o small.png/out.png", "cannot write"),
        ("degrade clean/a.png -o out.png --noise -3", "0 or more, not -3"),
        ("calibrate clean -o out.onnx", "give the problem"),
        ("calibrate clean -o out.onnx --missing small.png", "a.png: the mask is 4×5"),
        ("evaluate clean --noise 3 --json small.png", "--force"),
        ("evaluate clean", "either --paper or a problem"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(capfd, line, cause):
    Image.fromarray(np.eye(4, 5, dtype=bool)).save("small.png")
    Path("cut.png").write_bytes(Path("clean/a.png").read_bytes()[:500])
    Path("cut.onnx").write_bytes(DEFAULT_PRIOR.read_bytes()[:5000])
    model = onnx.ModelProto()
    onnx.save(model, "plain.onnx")
    onnx.helper.set_model_props(model, {METADATA_KEY: '{"format": 99}'})
    onnx.save(model, "newer.onnx")
    before = contents()
    assert run(line) == 1
    (message,) = capfd.readouterr().err.splitlines()
    assert cause in message
    assert contents() == before


def test_evaluate_scores_what_restore_gives(capsys, photo):
    assert run("evaluate clean --noise 20") == 0
    reported = float(capsys.readouterr().out.splitlines()[1].split()[2])
    assert run("degrade clean/a.png --noise 20 -o noisy.npy") == 0
    assert run("restore noisy.npy --noise 20 -o restored.npy") == 0
    assert reported == pytest.approx(psnr(photo, np.load("restored.npy").clip(0, 255)), abs=0.3)


def test_evaluate_runs_nine_problems_from_a_kernel_folder(capsys, photo, rng):
    Image.fromarray(photo[:32, :32]).save("clean/a.png")
    Image.fromarray(rng.random((32, 32)) < 0.5).save("known50.png")
    for stem in ("gaussian_std1", "gaussian_std3", "levin09_0"):
        np.save(stem, rng.random((3, 3)))
    assert run("evaluate clean --paper . --steps 2") == 0
    *nine, mean = (float(row[24:33]) for row in capsys.readouterr().out.splitlines()[1:])
    assert len(nine) == 9
    assert mean == pytest.approx(np.mean(nine), abs=0.011)


def test_a_hyperstack_s_channels_get_their_own_kernel_and_noise(restorer, photo):
    stack = np.moveaxis(np.stack([photo[:24, :24], photo[24:48, :24]]), -1, 1)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    line = "restore stack.tif --blur disk:1/disk:2/disk:3 --noise 1/2/3 --steps 1 -o out.npy"
    assert run(line) == 0
    expected = restorer.restore(stack[1, 2], "disk:3", noise=3, steps=1).image
    np.testing.assert_array_equal(np.load("out.npy")[1, 2], expected)


@pytest.mark.parametrize("axis", [0, -1])
def test_a_noise_map_and_kernels_from_files(restorer, photo, rng, axis):
    levels, kernels = rng.uniform(2, 4, photo.shape), rng.random((5, 5, 3))
    np.save("levels.npy", np.moveaxis(levels, -1, axis))
    np.save("psf.npy", np.moveaxis(kernels, -1, axis))
    assert run("restore clean/a.png --noise levels.npy --blur psf.npy --steps 1 -o out.npy") == 0
    expected = restorer.restore(photo, kernels, noise=levels, steps=1).image
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-3)


def test_nodata_is_filled_in(photo):
    marked = photo[..., 1].astype(np.int16)
    marked[20:24, 10:40] = -1
    tifffile.imwrite("map.tif", marked, extratags=[(42113, "s", 0, "-1")])
    assert run("restore map.tif -o out.tif") == 0
    assert psnr(photo[20:24, 10:40, 1], tifffile.imread("out.tif")[20:24, 10:40]) > 18
    assert run("restore map.tif -o kept/ --keep-missing --scale 2 --std std.npy") == 0
    missing = np.kron(marked == -1, np.ones((2, 2), bool))
    np.testing.assert_array_equal(tifffile.imread("kept/map.tif") == -1, missing)
    np.testing.assert_array_equal(np.isnan(np.load("std.npy")), missing)


@pytest.mark.parametrize(
    "line",
    [
        "restore clean/a.png --noise 3 --steps 1 -o out.png",
        "restore clean/a.png --noise 3 --steps 1 -o other.png --report out.png",
        "degrade clean/a.png -o out.png",
        "evaluate clean --noise 3 --steps 1 --json out.png",
    ],
)
def test_a_file_made_during_the_work_is_not_replaced(monkeypatch, capsys, line):
    check = common.check_outputs
    before = contents() | {Path("out.png"): b"theirs"}

    def check_and_lose_the_race(*arguments, **options):
        check(*arguments, **options)
        Path("out.png").write_bytes(b"theirs")

    monkeypatch.setattr(common, "check_outputs", check_and_lose_the_race)
    assert run(line) == 1
    assert "out.png: " in capsys.readouterr().err
    assert contents() == before


def test_what_is_seen_does_not_depend_on_the_colour_under_transparent_pixels(photo):
    seen = np.indices(photo.shape[:2]).sum(0)[..., None] > 40
    for hidden in 0, 255:
        pixels = np.dstack([np.where(seen, photo, hidden), 255 * seen])
        Image.fromarray(np.uint8(pixels)).save("cut.png")
        assert run(f"restore cut.png --blur gaussian:1 --noise 2 --steps 1 -o {hidden}.npy") == 0
    np.testing.assert_allclose(np.load("0.npy"), np.load("255.npy"), atol=0.01)


def test_the_version_is_shown(capsys):
    with pytest.raises(SystemExit, match="0"):
        run("--version")
    assert capsys.readouterr().out == f"vble-rt {version('vble-rt')}\n"


def test_a_blank_page_stays_blank_unless_all_are(photo, capsys):
    stack = np.stack([np.full((24, 24), np.nan), photo[:24, :24, 1]])
    tifffile.imwrite("a.tif", stack)
    assert run("restore a.tif -o out.tif --noise 3 --steps 1 --figure figure.png") == 0
    np.testing.assert_array_equal(np.isnan(tifffile.imread("out.tif")), np.isnan(stack))
    tifffile.imwrite("b.tif", stack[[0, 0]])
    assert run("restore b.tif -o other.tif") == 1
    assert "b.tif: no pixel is known" in capsys.readouterr().err
