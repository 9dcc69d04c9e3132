"""Files that claim too much, memory, and full disks."""

import struct
import subprocess
import sys
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from vble_rt.files import Picture, read_picture, write_picture

resource = pytest.importorskip("resource")

# The cap comes after the imports, whose address space varies with the machine.
CAPPED = """
import pathlib, resource, sys
import vble_rt.cli.degrade
from vble_rt.cli.main import main
cap = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 2**28
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(*(main(["degrade", name, "-o", "out.tif"]) for name in sys.argv[1:]))
"""


def claim_png(path, side, kind):
    data = bytearray(imagecodecs.png_encode(np.zeros((1, 1, 3), kind)))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)


def claim_tiff(path, tile=None, **claims):
    array = np.zeros((16, 16, 3), np.uint16)
    tifffile.imwrite(path, array, metadata=None, compression="zlib", tile=tile)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name, value in claims.items():
            tiff.pages.first.tags[name].overwrite(value)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_bombs_are_refused_before_memory_is_allocated(tmp_path):
    claim_png(tmp_path / "8.png", 16000, np.uint8)
    claim_png(tmp_path / "16.png", 200000, np.uint16)
    claim_tiff(tmp_path / "wide.tif", ImageWidth=60000, ImageLength=60000)
    claim_tiff(tmp_path / "bands.tif", ImageWidth=9000, SamplesPerPixel=60000, BitsPerSample=16)
    claim_tiff(tmp_path / "deep.tif", ImageWidth=10**6, SamplesPerPixel=500, BitsPerSample=16)
    claim_tiff(tmp_path / "tile.tif", (16, 16), TileWidth=2**15, TileLength=2**15)
    ome = tifffile.OmeXml()
    ome.addimage("uint8", (16, 16), (1, 1, 1, 16, 16, 1), axes="YX")
    xml = ome.tostring().replace('SizeT="1"', 'SizeT="1000000000"')
    tifffile.imwrite(tmp_path / "ome.tif", np.eye(16, dtype="u1"), description=xml, metadata=None)
    first, *rest = (Image.new("L", (1, 1), level) for level in range(100))
    first.save(tmp_path / "frames.gif", save_all=True, append_images=rest)
    Image.new("RGB", (1, 1)).save(tmp_path / "a.bmp")
    for name, offset, size in [
        ("frames.gif", 6, struct.pack("<HH", 15000, 15000)),
        ("a.bmp", 18, struct.pack("<II", 16000, 16000)),
    ]:
        with (tmp_path / name).open("r+b") as file:
            file.seek(offset)
            file.write(size)
    names = sorted(path.name for path in tmp_path.iterdir())
    command = [sys.executable, "-c", CAPPED, *names]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["1"] * len(names)
    for name, line in zip(names, done.stderr.splitlines(), strict=True):
        assert name in line
        assert "limit" in line


def test_pillows_own_limit_is_lifted_only_while_reading(tmp_path):
    claim_png(tmp_path / "a.png", 15800, np.uint8)
    with pytest.raises(ValueError, match="cut short"):  # and not too large
        read_picture(tmp_path / "a.png")
    with pytest.raises(Image.DecompressionBombError):
        Image.open(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("suffix", "kind"), [(".npy", np.uint8), (".tif", np.uint8), (".tif", np.float32)]
)
def test_writing_makes_no_float_copy(tmp_path, rng, suffix, kind):
    planes = np.float32(rng.integers(255, size=(1, 3, 1000, 1500), dtype=np.uint8))
    pages, path = np.moveaxis(planes, 1, -1), tmp_path / f"a{suffix}"
    like = Picture(pages.astype(kind))
    tracemalloc.start()
    write_picture(path, pages, like)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * planes.nbytes
    np.testing.assert_array_equal(read_picture(path).pages, pages)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".bmp", ".tif", ".npy"])
def test_a_write_that_falls_just_short_fails(tmp_path, photo, suffix):
    path, like = tmp_path / f"a{suffix}", Picture(photo[None])
    write_picture(path, np.float32(like.pages), like)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size - 5, usual[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_picture(path, np.float32(like.pages), like)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
