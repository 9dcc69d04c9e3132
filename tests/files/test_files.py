"""Files as people save them."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from vble_rt.files import (
    check_writable,
    read_kernel,
    read_levels,
    read_mask,
    read_picture,
    write_picture,
)


def rewritten(path):
    picture, copy = read_picture(path), path.with_stem("copy")
    check_writable(copy, picture)
    write_picture(copy, np.float32(picture.pages), picture)
    return copy


@pytest.mark.parametrize("suffix", [".png", ".PNG", ".bmp", ".webp", ".tif"])
def test_lossless_formats_round_trip(tmp_path, photo, suffix):
    path = tmp_path / f"Café 1{suffix}"
    Image.fromarray(photo).save(path, lossless=True)
    np.testing.assert_array_equal(Image.open(rewritten(path)), photo)


@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_png_keeps_depth_and_alpha(tmp_path, rng, channels, kind):
    pixels = rng.integers(np.iinfo(kind).max, size=(6, 7, *channels), dtype=kind)
    path = tmp_path / "a.png"
    path.write_bytes(imagecodecs.png_encode(pixels))
    assert (read_picture(path).alpha is not None) == (channels in [(2,), (4,)])
    np.testing.assert_array_equal(imagecodecs.png_decode(rewritten(path).read_bytes()), pixels)


@pytest.mark.parametrize(
    ("shape", "options", "pages_and_channels"),
    [
        ((3, 6, 7), {"photometric": "minisblack"}, (3, 1)),
        ((3, 6, 7), {"photometric": "rgb", "planarconfig": "separate"}, (1, 3)),
        ((6, 7, 5), {"photometric": "minisblack", "planarconfig": "contig"}, (1, 5)),
        ((6, 7), {"byteorder": ">"}, (1, 1)),
    ],
)
def test_tiff_layouts(tmp_path, rng, shape, options, pages_and_channels):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, rng.integers(65535, size=shape, dtype=np.uint16), **options)
    pages = read_picture(path).pages
    assert pages.shape == (pages_and_channels[0], 6, 7, pages_and_channels[1])
    np.testing.assert_array_equal(read_picture(rewritten(path)).pages, pages, strict=True)


def test_palette_reads_as_shown(tmp_path, photo):
    image = Image.fromarray(photo).quantize(16)
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_picture(tmp_path / "a.png").pages[0], image.convert("RGB"))


def test_rotated_jpeg_comes_out_upright_with_its_profile(tmp_path, photo):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Maker"})
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(photo).save(tmp_path / "a.jpg", exif=exif, icc_profile=profile, quality=95)
    copy = Image.open(rewritten(tmp_path / "a.jpg"))
    assert np.abs(np.int16(copy) - np.rot90(photo, -1)).mean() < 5
    assert dict(copy.getexif()) == {0x010F: "Maker"}
    assert copy.info["icc_profile"] == profile


def test_arrays_keep_their_layout_or_ask(tmp_path, rng):
    array = np.float32(rng.random((3, 20, 30)))
    np.save(tmp_path / "a.npy", array)
    assert read_picture(tmp_path / "a.npy").pages.shape == (1, 20, 30, 3)
    np.testing.assert_array_equal(np.load(rewritten(tmp_path / "a.npy")), array)
    np.save(tmp_path / "cube.npy", np.zeros((8, 8, 8)))
    with pytest.raises(ValueError, match="--channel-axis"):
        read_picture(tmp_path / "cube.npy")


@pytest.mark.parametrize(
    "text",
    [
        "0.5,1\n2,3\n",
        "# psf\n0.5 1\n \n2  3",
        "0.5,1,\n2,3,\n,,\n",
        "\ufeff0,5;1\r\n2;3\r\n",
        "0,5\t1\n2\t3",
        '"0.5","1"\n"2","3"',
    ],
)
def test_kernels_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "k.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(read_kernel(tmp_path / "k.csv"), [[0.5, 1], [2, 3]])


def test_a_spreadsheet_error_is_not_a_comment(tmp_path):
    (tmp_path / "k.csv").write_text("#DIV/0!,1\n2,3\n")
    with pytest.raises(ValueError, match="DIV/0"):
        read_kernel(tmp_path / "k.csv")


@pytest.mark.parametrize(("name", "white"), [("a.png", 1), ("a.png", 255), ("a.jpg", 255)])
def test_masks_at_any_level(tmp_path, name, white):
    mask = np.zeros((20, 30), bool)
    mask[4:13, 7:19] = True
    Image.fromarray(np.uint8(mask * white)).save(tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name), mask)


def test_a_format_that_would_lose_data_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((4, 4)))
    with pytest.raises(ValueError, match="cannot hold float64"):
        check_writable(tmp_path / "b.png", read_picture(tmp_path / "a.npy"))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_deep_colour_keeps_profile_and_exif_and_comes_out_upright(
    tmp_path, photo, orientation, suffix
):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x8298: "© Someone".encode()})
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(photo).save(tmp_path / "shallow.png", exif=exif, icc_profile=profile)
    path, deep = tmp_path / f"a{suffix}", np.uint16(photo) * 256 + 1
    if suffix == ".png":
        shallow, data = (tmp_path / "shallow.png").read_bytes(), imagecodecs.png_encode(deep)
        path.write_bytes(data[:33] + shallow[33 : shallow.index(b"IDAT") - 4] + data[33:])
    else:
        tags = [(274, "H", 1, orientation), (0x8298, "s", 0, "© Someone".encode())]
        tifffile.imwrite(path, deep, iccprofile=profile, extratags=tags)
    copy = rewritten(path)
    shown = ImageOps.exif_transpose(Image.open(tmp_path / "shallow.png"))
    np.testing.assert_array_equal(imagecodecs.imread(copy), np.uint16(shown) * 256 + 1)
    with Image.open(copy) as image:
        assert image.info["icc_profile"] == profile
        assert image.getexif()[0x8298].encode("latin-1").decode() == "© Someone"
        assert 0x0112 not in image.getexif()


@pytest.mark.parametrize("source", [".png", ".jpg", ".bmp", ".tif"])
@pytest.mark.parametrize("target", [".png", ".jpg", ".bmp", ".tif", ".webp"])
def test_dpi_follows_the_zoom(tmp_path, source, target):
    Image.new("RGB", (4, 3)).save(tmp_path / f"a{source}", dpi=(300, 150))
    path = tmp_path / f"b{target}"
    write_picture(path, np.zeros((1, 6, 8, 3)), read_picture(tmp_path / f"a{source}"), zoom=2)
    with Image.open(path) as image:
        dpi = image.info.get("dpi") or (image.getexif()[282], image.getexif()[283])
    np.testing.assert_allclose(np.float64(dpi), (600, 300), atol=0.1)


def test_exif_sizes_follow_the_turn_and_the_zoom(tmp_path):
    exif = Image.Exif()
    exif.update({274: 6, 282: 300, 283: 150, 296: 2, 0x8769: {0xA002: 4, 0xA003: 3}})
    Image.new("RGB", (4, 3)).save(tmp_path / "a.jpg", exif=exif)
    write_picture(tmp_path / "b.jpg", np.zeros((1, 8, 6, 3)), read_picture(tmp_path / "a.jpg"), 2)
    copy = Image.open(tmp_path / "b.jpg")
    assert copy.info["dpi"] == (copy.getexif()[282], copy.getexif()[283]) == (300, 600)
    assert copy.getexif().get_ifd(0x8769) == {0xA002: 6, 0xA003: 8}


def test_alpha_stays_in_place_when_a_reduction_crops(tmp_path, rng):
    pixels = rng.integers(255, size=(11, 14, 2), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    like = read_picture(tmp_path / "a.png")
    write_picture(tmp_path / "b.png", np.full((1, 3, 4, 1), np.nan), like, zoom=1 / 3)
    copy = np.asarray(Image.open(tmp_path / "b.png"))
    np.testing.assert_array_equal(copy[..., 1], pixels[1:9:3, 1:12:3, 1])
    assert not copy[..., 0].any()


@pytest.mark.parametrize("suffix", [".png", ".webp", ".gif"])
def test_an_animation_is_a_stack(tmp_path, suffix):
    first, *rest = (Image.new("RGB", (5, 4), (level, 0, 9)) for level in (10, 120, 250))
    first.save(tmp_path / f"a{suffix}", save_all=True, append_images=rest, lossless=True)
    picture = read_picture(tmp_path / f"a{suffix}")
    assert picture.pages[:, 0, 0, 0].tolist() == [10, 120, 250]
    with pytest.raises(ValueError, match="cannot hold these pages"):
        check_writable(tmp_path / "b.png", picture)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("text", ["0,1\n1,1", "FALSE\tTRUE\r\nTRUE\tTRUE", "False;True\n1;1"])
def test_masks_from_text(tmp_path, text, encoding):
    (tmp_path / "m.txt").write_bytes(text.encode(encoding))
    assert read_mask(tmp_path / "m.txt").tolist() == [[False, True], [True, True]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1,2\n0.1,0.2,0.1\n0.1,0.4,0.1\n", "without a header"),
        ("1,2,3,4,5\n0,40,90,40,0\n", "without a header"),
        ("0,0.1\n1,0.8\n2,0.1\n", "without an index"),
        ("12\t1,250\n7\t900\n", "1,250 may mark thousands"),
        ("# psf\n1,2\n\n3,n/a\n", "line 4 has 'n/a'"),
        ("1,2\n3\n", "line 2 has 1 numbers"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_place(tmp_path, text, cause):
    (tmp_path / "k.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_kernel(tmp_path / "k.csv")


def test_only_bands_that_differ_are_separate_kernels_or_noise_maps(tmp_path, rng):
    bands = rng.integers(255, size=(3, 5, 6), dtype=np.uint8)
    Image.fromarray(np.dstack([bands[0]] * 3 + [bands[1]])).save(tmp_path / "grey.png")
    Image.fromarray(np.dstack(bands)).save(tmp_path / "colour.png")
    tifffile.imwrite(tmp_path / "pages.tif", bands, photometric="minisblack")
    Image.fromarray(np.dstack([bands[0] | 2, bands[0], bands[0]])).save(tmp_path / "tinted.jpg")
    np.testing.assert_array_equal(read_kernel(tmp_path / "grey.png"), bands[0])
    np.testing.assert_array_equal(read_levels(tmp_path / "grey.png"), bands[0], strict=True)
    assert read_kernel(tmp_path / "tinted.jpg").shape == (5, 6)
    for name in ("colour.png", "pages.tif"):
        np.testing.assert_array_equal(read_kernel(tmp_path / name), bands)
        np.testing.assert_array_equal(read_levels(tmp_path / name), np.dstack(bands), strict=True)


@pytest.mark.parametrize("cell", ["nan", "inf"])
def test_a_mask_must_be_finite(tmp_path, cell):
    (tmp_path / "m.csv").write_text(f"0,{cell}\n1,1\n")
    with pytest.raises(ValueError, match="finite number"):
        read_mask(tmp_path / "m.csv")
