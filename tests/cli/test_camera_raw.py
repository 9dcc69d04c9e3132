"""Camera raw, from a simulated DNG to a picture."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from measures import psnr
from raw_files import expose, save_dng
from vble_rt.cli.main import main
from vble_rt.files import open_picture

rawpy = pytest.importorskip("rawpy")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("pattern", [(0, 1, 1, 2), (1, 2, 0, 1)])
@pytest.mark.parametrize("noise", ["auto", "poisson:6,10"])
def test_raw_is_developed_better_than_by_interpolating(photo, rng, pattern, noise):
    scene = np.asarray(Image.fromarray(photo[:40, :48]).resize((96, 80), Image.LANCZOS))
    save_dng("a.dng", expose(scene, rng, 6, 10, pattern), pattern)
    assert main(f"restore a.dng -o out/ --std std.npy --noise {noise}".split()) == 0
    plain = rawpy.imread("a.dng").postprocess(
        use_camera_wb=True, no_auto_bright=True, gamma=(2.4, 12.92)
    )
    image = tifffile.imread("out/a.tif") / 257
    assert psnr(scene, image) > psnr(scene, plain) + 3
    np.testing.assert_allclose(image.mean((0, 1)), scene.mean((0, 1)), atol=3)
    assert 0.75 < np.mean(abs(image - scene) < 1.645 * np.load("std.npy") / 257) < 0.995


@pytest.mark.parametrize("orientation", range(1, 9))
def test_raw_is_turned_upright(tmp_path, rng, orientation):
    counts = rng.integers(255, size=(32, 40), dtype=np.uint16)
    save_dng("a.dng", counts, orientation=orientation)
    image = Image.fromarray(counts)
    image.getexif()[0x0112] = orientation
    with open_picture(tmp_path / "a.dng") as picture:
        np.testing.assert_array_equal(picture.pages[0, ..., 0], ImageOps.exif_transpose(image))


def test_raw_that_is_cut_short_is_refused(tmp_path, capfd):
    save_dng(path := tmp_path / "a.dng", np.full((64, 64), 900, np.uint16))
    path.write_bytes(path.read_bytes()[:-500])
    assert main(["restore", "a.dng", "-o", "out.png"]) == 1
    assert "a.dng: cannot be read: its raw data is cut short" in capfd.readouterr().err
