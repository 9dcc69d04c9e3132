"""A format is read right, or refused by its name."""

import io
import struct
import sys

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin
from skimage.color import lab2rgb

from vble_rt.files import Grid, PictureWriter, check_writable, read_picture, write_picture


def saved(format):
    Image.new("RGB", (16, 16)).save(buffer := io.BytesIO(), format)
    return buffer.getvalue()


def rewritten(path, suffix):
    picture, copy = read_picture(path), path.with_name(f"copy{suffix}")
    check_writable(copy, picture)
    write_picture(copy, np.float32(picture.pages), picture)
    return copy


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.mp4", b"\0\0\0\x20ftypisom\0\0\2\0isomiso2avc1mp41", "video is not supported"),
        ("a.png", b"RIFF\0\0\0\0AVI LIST", "video is not supported"),
        ("a.jpg", saved("JPEG").replace(b"\xc0\0\x11\x08", b"\xc1\0\x11\x0c"), "12-bit JPEG"),
        ("a.jp2", imagecodecs.jpeg2k_encode(np.ones((8, 8, 3), "u2")), "JPEG 2000 is not"),
        ("a.sgi", saved("SGI"), "SGI is not supported"),
        ("a.png", b"", "it is empty"),
        ("a.png", b"<html>Not found</html>", "not PNG as its name says"),
        ("a.png", saved("PNG")[:20], "cut short"),
        ("a.npy", b"\x93NUMPY\1\0", "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_format(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read_picture(tmp_path / name)


@pytest.mark.parametrize(
    ("extra", "package", "name", "data"),
    [
        ("heic", "pillow_heif", "a.jpg", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"),
        ("fits", "astropy.io", "a.fit", b"SIMPLE  =  T"),
        ("raw", "rawpy", "a.NEF", b"MM\0*"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, extra, package, name, data):
    monkeypatch.delitem(sys.modules, f"vble_rt.files.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=rf"not supported without .*\[{extra}] extra"):
        read_picture(tmp_path / name)


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("suffix", [".ppm", ".pgm", ".avif"])
def test_deep_values_keep_their_bits(tmp_path, rng, suffix, bits):
    values = rng.integers(2**bits, size=(16, 18, 1 if suffix == ".pgm" else 3), dtype=np.uint16)
    if suffix != ".avif":
        head = f"P{5 + (suffix == '.ppm')}\n# a remark\n18 16\n{2**bits - 1}\n"
        data = head.encode() + values.astype(">u2").tobytes()
    elif bits == 16 or ".avif" not in Image.registered_extensions():
        pytest.skip("no such AVIF here")
    else:
        data = imagecodecs.avif_encode(values, 100, speed=10, bitspersample=bits, numthreads=1)
    (path := tmp_path / f"a{suffix}").write_bytes(data)
    np.testing.assert_allclose(read_picture(path).pages[0], values / (2**bits - 1) * 65535, 0, 0.51)


def test_heic_is_upright_once_and_keeps_its_tags(tmp_path, photo):
    heif = pytest.importorskip("pillow_heif")
    tags = Image.Exif()
    tags.update({0x0112: 6, 0x010F: "Maker"})
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    heif.encode(
        "RGB", photo.shape[1::-1], photo.tobytes(), tmp_path / "a.heic",
        quality=95, exif=tags.tobytes(), icc_profile=profile,
    )  # fmt: skip
    copy = Image.open(rewritten(tmp_path / "a.heic", ".png"))
    assert np.abs(np.int16(copy) - np.rot90(photo, -1)).mean() < 4
    assert (dict(copy.getexif()), copy.info["icc_profile"]) == ({0x010F: "Maker"}, profile)


def test_hdr_heic_keeps_its_depth_and_colour_space(tmp_path):
    heif = pytest.importorskip("pillow_heif")
    ramp = np.broadcast_to(np.arange(20000, 24096, 64, dtype="<u2")[:, None], (64, 64, 3))
    codes = {"color_primaries": 9, "transfer_characteristics": 16}
    heif.encode("RGB;16", (64, 64), ramp.tobytes(), tmp_path / "a.heic", quality=-1, **codes)
    data = rewritten(tmp_path / "a.heic", ".png").read_bytes()
    np.testing.assert_allclose(imagecodecs.png_decode(data), ramp, 0, 64)
    assert b"cICP\x09\x10\0\1" in data
    with pytest.raises(ValueError, match="colour space"):
        rewritten(tmp_path / "a.heic", ".tif")


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_a_linear_png_looks_the_same_in_any_format(tmp_path, mode, suffix):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100000))
    Image.new("L", (8, 8), 55).convert(mode).save(tmp_path / "a.png", pnginfo=chunks)
    with Image.open(rewritten(tmp_path / "a.png", suffix)) as copy:
        if suffix == ".png":
            assert copy.info["gamma"] == 1
            return
        profile, srgb = io.BytesIO(copy.info["icc_profile"]), ImageCms.createProfile("sRGB")
        shown = ImageCms.profileToProfile(copy, profile, srgb, outputMode="RGB")
    np.testing.assert_allclose(shown, 128, atol=1)  # sRGB's value for 55/255 of white


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_inks_are_read_through_their_profile(tmp_path, suffix):
    # A press whose cyan prints purple: Lab for each mix of solid inks, most of them black.
    ramp = bytes(range(256))
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + (np.eye(3) * 2**16).astype(">i4").tobytes()
    mixes = np.tile(np.uint8([0, 128, 128]), (16, 1))
    mixes[0], mixes[8] = (255, 128, 128), (153, 128 + 30, 128 - 20)
    table += 4 * ramp + mixes.tobytes() + 3 * ramp
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp")
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / f"a{suffix}", icc_profile=profile)
    picture = read_picture(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(picture.pages[0, 0, 0], 255 * lab2rgb([60.0, 30, -20]), atol=5)
    assert picture.icc_profile is None


@pytest.mark.parametrize("decimated", [False, True])
def test_alpha_is_enlarged_smoothly_and_in_place(tmp_path, decimated):
    ramp = np.uint8(np.tile(np.arange(8) * 30, (4, 1)))
    Image.fromarray(np.dstack([ramp, ramp])).save(tmp_path / "a.png")
    writer = PictureWriter(tmp_path / "b.png", read_picture(tmp_path / "a.png"), Grid(3, decimated))
    writer.put(0, np.zeros((12, 24, 1)))
    alpha = np.asarray(Image.open(tmp_path / "b.png"))[..., 1]
    np.testing.assert_array_equal(alpha[5, 6:18], 10 * (np.arange(6, 18) - (not decimated)))


def test_the_colour_under_transparent_pixels_is_hidden_unless_all_are(tmp_path):
    for alpha, hidden in ([0, 1, 255], [True, False, False]), ([0, 0, 0], [False] * 3):
        Image.fromarray(np.uint8([[[9, 9, 9, a] for a in alpha]])).save(tmp_path / "a.png")
        mask = np.ma.getmaskarray(read_picture(tmp_path / "a.png").observed(0))
        assert mask[0].T.tolist() == [hidden] * 3
