"""Stacks that are read and written one page at a time."""

import tracemalloc

import numpy as np
import pytest
import tifffile

from vble_rt.files import Grid, PictureWriter, open_picture, read_picture

TILED = {"compression": "zlib", "tile": (16, 32)}
LAYOUTS = {
    "plain": ("ZYX", {}),
    "big-endian": ("ZYX", {"byteorder": ">"}),
    "one listed page": ("ZYX", {"imagej": True, "truncate": True}),
    "compressed": ("ZYX", {"ome": True, "compression": "zlib", "predictor": True}),
    "tiled": ("ZYX", TILED),
    "tiled colour": ("ZYXS", {**TILED, "photometric": "rgb"}),
    "tiled planes": ("ZSYX", {**TILED, "photometric": "rgb", "planarconfig": "separate"}),
}


@pytest.mark.parametrize("suffix", [".tif", ".npy"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stack_is_copied_in_any_order_without_being_in_memory(tmp_path, rng, layout, suffix):
    axes, options = LAYOUTS[layout]
    sizes = {"Z": 40, "Y": 90, "X": 100, "S": 3}
    array = rng.integers(4, size=[sizes[name] for name in axes]).astype(np.float32)
    tifffile.imwrite(tmp_path / "a.tif", array, metadata={"axes": axes}, **options)
    copy = tmp_path / f"b{suffix}"
    tracemalloc.start()
    with open_picture(tmp_path / "a.tif") as picture:
        writer = PictureWriter(copy, picture, Grid())
        for index in rng.permutation(40).tolist():
            writer.put(index, picture.page(index))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 2
    np.testing.assert_array_equal((np.load if suffix == ".npy" else tifffile.imread)(copy), array)
    assert len(list(tmp_path.iterdir())) == 2


def test_volumes_follow_the_z_axis(tmp_path):
    metadata = {"axes": "TZCYX", "spacing": 0.5, "unit": "um"}
    array = np.zeros((2, 3, 2, 4, 4), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", array, imagej=True, resolution=(10, 5), metadata=metadata)
    picture = read_picture(tmp_path / "a.tif")
    assert picture.volumes() == [[0, 2, 4], [1, 3, 5], [6, 8, 10], [7, 9, 11]]
    assert picture.voxel_size == (0.5, 0.2, 0.1)


def test_ome_voxel_sizes_share_a_unit(tmp_path):
    sizes = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.2, "PhysicalSizeZ": 300}
    metadata = {"axes": "TYX", "PhysicalSizeZUnit": "nm", **sizes}
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 5, 6), np.uint8), ome=True, metadata=metadata)
    picture = read_picture(tmp_path / "a.tif")
    assert picture.voxel_size == pytest.approx((0.3, 0.2, 0.1))
    assert picture.volumes() == [[0], [1]]
