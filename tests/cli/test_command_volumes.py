"""The command on stacks with a 3-D PSF."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from vble_rt.cli.main import main
from vble_rt.files import read_picture

VOXEL = (0.3, 0.1, 0.1)
TRUTH = np.full((10, 24, 24), 20.0)
TRUTH[4:6, 10:13, 10:13] = 3000


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blurred(sigmas):
    counts = np.random.default_rng(0).poisson(ndimage.gaussian_filter(TRUTH, sigmas))
    return counts.astype(np.float32)


def psf(sigmas):
    impulse = np.zeros([2 * round(3.5 * sigma) + 1 for sigma in sigmas], np.float32)
    impulse[tuple(side // 2 for side in impulse.shape)] = 1
    return ndimage.gaussian_filter(impulse, sigmas, mode="constant")


def write_imagej(name, values, axes, voxel=VOXEL, unit="um"):
    metadata = {"axes": axes, "spacing": voxel[0], "unit": unit}
    tifffile.imwrite(name, values, imagej=True, resolution=[1 / voxel[1]] * 2, metadata=metadata)


def restore(line):
    return main(f"restore {line} --effort fast --noise poisson:1".split())


def is_sharp(volume):
    """Light has come back into the two planes of the source, which no 2-D kernel can do."""
    return (volume[4:6] - 20).sum() > 0.75 * (TRUTH - 20).sum()


@pytest.mark.parametrize("name", ["in.tif", "in.ome.tif"])
def test_each_channel_and_time_is_a_volume_with_its_own_psf(name):
    sigmas = (1.2, 1, 1), (1.6, 1.5, 1.5)
    frame = np.stack([blurred(each) for each in sigmas], 1)
    if name == "in.tif":
        write_imagej(name, np.stack([frame, frame[:, :, ::-1]]), "TZCYX")
    else:
        sizes = {f"PhysicalSize{axis}": size for axis, size in zip("ZYX", VOXEL, strict=True)}
        tifffile.imwrite(
            name, np.stack([frame, frame[:, :, ::-1]]), metadata={"axes": "TZCYX"} | sizes
        )
    small, large = map(psf, sigmas)
    padding = [((a - b) // 2,) * 2 for a, b in zip(large.shape, small.shape, strict=True)]
    write_imagej("psf.tif", np.stack([np.pad(small, padding), large], 1), "ZCYX")
    out = name.replace("in", "out")
    assert not restore(f"{name} --blur psf.tif -o {out} --figure f.png --report r.json --std s.tif")
    restored = tifffile.imread(out)
    assert all(is_sharp(restored[time, :, channel]) for time, channel in np.ndindex(2, 2))
    assert restored[0, 4, 0, 10, 11] > 3 * restored[1, 4, 0, 10, 11]
    assert read_picture(Path(out)).voxel_size == pytest.approx(VOXEL)
    assert len(json.loads(Path("r.json").read_text())) == 4
    assert tifffile.imread("s.tif").shape == restored.shape


def test_a_psf_on_other_voxels_is_resampled(capsys):
    write_imagej("in.tif", blurred((1.2, 1, 1)), "ZYX")
    write_imagej("psf.tif", psf((3.6, 2, 2)), "ZYX", (100, 50, 50), "nm")
    assert not restore("in.tif --blur psf.tif -o out.tif --save-kernel k.npy")
    assert "resampled" in capsys.readouterr().err
    assert np.load("k.npy").max() == pytest.approx(psf((1.2, 1, 1)).max(), rel=0.15)
    assert is_sharp(tifffile.imread("out.tif"))


@pytest.mark.parametrize("blur", ["psf.npy", "gaussian:1.2,1"])
def test_an_array_is_a_stack_too(blur):
    np.save("in.npy", blurred((1.2, 1, 1)))
    np.save("psf.npy", psf((1.2, 1, 1)))
    assert not restore(f"in.npy --blur {blur} -o out.npy")
    assert is_sharp(np.load("out.npy"))


@pytest.mark.parametrize("name", ["in.tif", "in.ome.tif"])
def test_gathered_light_is_not_clipped_to_the_inputs_integers(name):
    counts = (blurred((1.2, 1, 1)) / 6).clip(0, 255).astype(np.uint8)
    tifffile.imwrite(name, counts, imagej=name == "in.tif", metadata={"axes": "ZYX"})
    assert not restore(f"{name} --blur gaussian:1.2,1 -o out-{name}")
    assert tifffile.imread(f"out-{name}").max() > 300


def test_masks_and_labels_may_be_volumes():
    labels, observed = (TRUTH > 20).astype(np.uint8), blurred((1.2, 1, 1))
    observed[2, 5, 5] = 1e5
    tifffile.imwrite("in.tif", observed)
    tifffile.imwrite("bad.tif", (observed == 1e5).astype(np.uint8))
    tifffile.imwrite("labels.tif", ndimage.maximum_filter(labels, 5))
    extras = "--missing bad.tif --regions labels.tif --report r.json"
    assert not restore(f"in.tif --blur gaussian:1.2,1 -o out.tif {extras}")
    assert tifffile.imread("out.tif")[2, 5, 5] < 100
    (region,) = json.loads(Path("r.json").read_text())["regions"]
    expected = TRUTH[2:8, 8:15, 8:15].sum()
    assert abs(region["sum"][0] - expected) < 4 * region["std"][0] < 0.2 * expected


def test_planes_keeps_one_kernel_for_each_page():
    tifffile.imwrite("in.tif", blurred((1.2, 1, 1))[4:6])
    tifffile.imwrite("psf.tif", psf((1.2, 1, 1))[3:5])
    assert not restore("in.tif --blur psf.tif --planes -o out.tif --report r.json")
    assert len(json.loads(Path("r.json").read_text())) == 2


def test_an_axial_blur_needs_a_stack(capsys):
    tifffile.imwrite("in.tif", blurred((1, 1, 1))[4])
    assert restore("in.tif --blur gaussian:1,1 -o out.tif") == 1
    assert "for a stack" in capsys.readouterr().err
