"""TIFF's axes, pixel size, georeferencing and nodata."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from vble_rt.files import (
    Grid,
    PictureWriter,
    check_writable,
    read_mask,
    read_picture,
    write_picture,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def enlarged(path, zoom=2, std=False, suffix=".tif"):
    picture, copy = read_picture(path), path.with_name(f"copy{suffix}")
    pages = np.float32(picture.pages).repeat(zoom, 1).repeat(zoom, 2)
    write_picture(copy, pages, picture.for_std() if std else picture, zoom)
    return copy


def tags_of(path):
    with tifffile.TiffFile(path) as tiff:
        return {tag.code: tag.value for tag in tiff.pages.first.tags}


@pytest.mark.parametrize("std", [False, True])
@pytest.mark.parametrize(
    ("axes", "shape", "options"),
    [
        ("TZCYX", (2, 3, 4, 5, 6), {"imagej": True}),
        ("ZYXS", (2, 5, 6, 3), {"imagej": True}),
        ("TCZYX", (2, 3, 4, 5, 6), {"ome": True, "photometric": "minisblack"}),
        ("TSYX", (2, 3, 5, 6), {"ome": True, "photometric": "rgb", "planarconfig": "separate"}),
        ("TZCYX", (2, 1, 2, 5, 6), {"compression": "zlib", "predictor": True}),
        ("YXC", (5, 6, 7), {}),
        ("CYX", (4, 5, 6), {"photometric": "rgb", "planarconfig": "separate"}),
        ("SYX", (5, 20, 30), {"planarconfig": "separate", "compression": "lzw", "tile": (16, 16)}),
    ],
)
def test_axes_and_storage_survive(path, rng, axes, shape, options, std):
    array = rng.integers(255, size=shape, dtype=np.uint8)
    tifffile.imwrite(path, array, metadata={"axes": axes}, **options)
    expected = array.repeat(2, axes.index("Y")).repeat(2, axes.index("X"))
    if std and axes == "ZYXS":
        return  # it becomes a hyperstack
    with tifffile.TiffFile(path) as source, tifffile.TiffFile(enlarged(path, std=std)) as copy:
        assert (copy.series[0].axes, copy.series[0].kind) == (axes, source.series[0].kind)
        assert copy.series[0].dtype == (np.float32 if std else np.uint8)
        np.testing.assert_array_equal(copy.asarray(), expected)
        for name in ("compression", "planarconfig", "photometric", "tilewidth"):
            assert getattr(copy.pages.first, name) == getattr(source.pages.first, name)
    np.testing.assert_array_equal(np.load(enlarged(path, suffix=".npy")), expected)


def test_a_bare_array_of_bands_is_one_page(path):
    tifffile.imwrite(path, np.ones((24, 30, 5), np.float32))
    assert read_picture(path).pages.shape == (1, 24, 30, 5)
    assert tifffile.imread(enlarged(path)).shape == (48, 60, 5)


def test_imagej_calibration_and_display(path):
    lut = np.uint8(np.outer([0, 1, 0], np.arange(256)))
    kept = {"spacing": 0.5, "unit": "um", "finterval": 2.5, "Labels": list("abcdef")}
    metadata = {"axes": "ZCYX", "Ranges": (0.0, 9.0, 1.0, 8.0), "LUTs": [lut, lut], "max": 9}
    array = np.ones((3, 2, 5, 6), np.uint16)
    tifffile.imwrite(path, array, imagej=True, resolution=(4, 5), metadata=metadata | kept)
    for std in (False, True):
        with tifffile.TiffFile(enlarged(path, std=std)) as copy:
            found = copy.imagej_metadata
            assert copy.pages.first.resolution == (8, 10)
        assert {key: found[key] for key in kept} == kept
        np.testing.assert_array_equal(found["LUTs"], [lut, lut])
        assert ("Ranges" in found) == ("max" in found) == (not std)


def test_an_imagej_lookup_table_is_not_colour(path, rng):
    table = np.uint16(np.outer([0, 256, 0], np.arange(256)))
    array = rng.integers(255, size=(5, 6), dtype=np.uint8)
    tifffile.imwrite(path, array, imagej=True, colormap=table)
    np.testing.assert_array_equal(tifffile.imread(enlarged(path, 1)), array)
    np.testing.assert_array_equal(tags_of(enlarged(path, 1))[320], table)


def test_ome_keeps_its_xml_and_drops_its_identity(path):
    sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.4, "PhysicalSizeZ": 3.0}
    metadata = {"axes": "CYX", "PhysicalSizeXUnit": "µm", "Channel": {"Name": ["DAPI", "α"]}}
    tifffile.imwrite(path, np.ones((2, 5, 6), np.uint16), ome=True, metadata=metadata | sizes)
    xml = tags_of(enlarged(path))[270]
    pixels = tifffile.xml2dict(xml)["OME"]["Image"]["Pixels"]
    assert [pixels[name] for name in sizes] == [0.1, 0.2, 3]
    assert (pixels["SizeX"], pixels["SizeY"], pixels["PhysicalSizeXUnit"]) == (12, 10, "µm")
    assert [channel["Name"] for channel in pixels["Channel"]] == ["DAPI", "α"]
    assert "UUID" not in xml


def test_several_ome_series_are_refused(path):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(np.ones((5, 6), np.uint8))
        tiff.write(np.ones((5, 6), np.uint8))
    with pytest.raises(ValueError, match="2 OME series"):
        read_picture(path)


def test_an_ome_set_becomes_one_file_unless_a_part_is_missing(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{z}.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z in range(2):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{z}"><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint8" '
            f'SizeX="6" SizeY="5" SizeZ="2" SizeC="1" SizeT="1">{planes}</Pixels></Image></OME>'
        )
        page = np.full((5, 6), z + 1, np.uint8)
        tifffile.imwrite(tmp_path / f"{z}.tif", page, description=xml, metadata=None)
    copy = enlarged(tmp_path / "0.tif")
    assert read_picture(tmp_path / "0.tif").other_files == (tmp_path / "1.tif",)
    (tmp_path / "1.tif").unlink()
    assert tifffile.imread(copy)[:, 0, 0].tolist() == [1, 2]
    with pytest.raises(ValueError, match="are missing"):
        read_picture(tmp_path / "0.tif")


def test_jpeg_compression_reads_as_rgb_and_is_not_repeated(path, photo):
    tifffile.imwrite(path, photo, compression="jpeg", compressionargs={"level": 95})
    pixels = read_picture(path).pages[0]
    assert np.abs(np.int16(pixels) - photo).mean() < 4
    np.testing.assert_array_equal(tifffile.imread(enlarged(path, 1)), pixels)


def test_a_stack_that_is_cut_short_is_refused(path):
    page = Image.new("L", (20, 20))
    page.save(path, save_all=True, append_images=[page, page])
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[2].offset
    path.write_bytes(path.read_bytes()[: end - 1])
    with pytest.raises(ValueError, match="cut short"):
        read_picture(path)


@pytest.mark.parametrize(("raster_type", "x", "y"), [(1, 500, 900), (2, 492.5, 915)])
def test_georeferencing_covers_the_same_ground(path, raster_type, x, y):
    keys = (1, 1, 0, 2, 1025, 0, 1, raster_type, 3072, 0, 1, 32631)
    statistics = '<Item name="STATISTICS_MEAN" sample="0">3</Item><Item name="SITE">é</Item>'
    common = [
        (34735, "H", 12, keys),
        (42112, "s", 0, f"<GDALMetadata>{statistics}</GDALMetadata>".encode()),
        (42113, "s", 0, "0"),
    ]
    tiepoint = [(33550, "d", 3, (30, 60, 0)), (33922, "d", 6, (0, 0, 0, 500, 900, 0))]
    tifffile.imwrite(path, np.ones((5, 6), np.uint16), extratags=common + tiepoint)
    for std in (False, True):
        tags = tags_of(enlarged(path, std=std))
        assert (tags[33550], tags[33922], tags[34735]) == ((15, 30, 0), (0, 0, 0, x, y, 0), keys)
        assert tags[42112] == '<GDALMetadata><Item name="SITE">é</Item></GDALMetadata>'
        assert tags.get(42113) == (None if std else "0")
    matrix = (30, 0, 0, 500, 0, -60, 0, 900, 0, 0, 0, 0, 0, 0, 0, 1)
    tifffile.imwrite(
        path, np.ones((5, 6), np.uint16), extratags=[*common, (34264, "d", 16, matrix)]
    )
    assert tags_of(enlarged(path))[34264][:8] == (15, 0, 0, x, 0, -30, 0, y)


@pytest.mark.parametrize(
    ("kind", "nodata", "restored", "written"),
    [
        (np.uint8, 0, [-3, 0.2, 7], [1, 1, 7]),
        (np.uint8, 255, [300, 254.8, 7], [254, 254, 7]),
        (np.int16, -9999, [-9999.2, -9998.8, 7], [-10000, -9998, 7]),
        (np.float32, -9999.9, [1, 2, 7], [1, 2, 7]),
        (np.float32, np.nan, [1, 2, 7], [1, 2, 7]),
    ],
)
def test_nodata_is_missing_and_nothing_else_is(path, kind, nodata, restored, written):
    tifffile.imwrite(path, kind([[nodata, 5, 6, 7]]), extratags=[(42113, "s", 0, str(nodata))])
    picture = read_picture(path)
    assert picture.page(0).mask.ravel().tolist() == [True, False, False, False]
    write_picture(path, np.float32([np.nan, *restored]).reshape(1, 1, 4, 1), picture)
    np.testing.assert_array_equal(tifffile.imread(path), kind([[nodata, *written]]), strict=True)


def test_a_nodata_value_outside_the_type_hides_nothing(path):
    tifffile.imwrite(path, np.uint8([[241, 0]]), extratags=[(42113, "s", 0, "-9999")])
    assert not np.ma.isMaskedArray(read_picture(path).page(0))


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_min_is_white_looks_the_same(path, kind):
    white = np.iinfo(kind).max
    tifffile.imwrite(path, kind([[0, white]]), photometric="miniswhite")
    assert read_mask(path).tolist() == [[True, False]]
    assert np.asarray(Image.open(enlarged(path, 1, suffix=".png"))).tolist() == [[white, 0]]
    assert tifffile.imread(enlarged(path, 1)).tolist() == [[0, white]]
    assert tags_of(enlarged(path, 1))[262] == 0


def test_a_boolean_array_that_shows_inverted_is_refused(path):
    tifffile.imwrite(path, np.eye(4, dtype=bool), photometric="miniswhite")
    with pytest.raises(ValueError, match="True shows as black"):
        read_mask(path)


@pytest.mark.parametrize(("mode", "shown"), [("1", "L"), ("P", "RGB"), ("CMYK", "RGB")])
def test_other_colour_models_read_as_shown(path, photo, mode, shown):
    image = Image.fromarray(photo).convert(mode)
    image.save(path, save_all=True, append_images=[image])
    np.testing.assert_array_equal(tifffile.imread(enlarged(path, 1)), [image.convert(shown)] * 2)


@pytest.mark.parametrize(("photometric", "bands"), [("rgb", 3), ("minisblack", 1)])
def test_premultiplied_alpha_keeps_its_meaning(path, photometric, bands):
    array = np.full((5, 6, bands + 1), 100, np.uint8)
    tifffile.imwrite(path, array, photometric=photometric, extrasamples=["assocalpha"])
    assert tags_of(enlarged(path))[338] == (1,)
    assert tifffile.imread(enlarged(path, std=True)).size == 10 * 12 * bands
    with pytest.raises(ValueError, match="premultiplied"):
        check_writable(path.with_suffix(".png"), read_picture(path))


def test_an_internal_mask_becomes_alpha(path):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(np.full((5, 5), 7, np.uint8), metadata=None)
        tiff.write(np.eye(5, dtype=bool), photometric="mask", subfiletype=4, metadata=None)
    copy = tifffile.imread(enlarged(path, 1))
    np.testing.assert_array_equal(copy, np.dstack([np.full((5, 5), 7), np.eye(5) * 255]))


@pytest.mark.parametrize("raster_type", [1, 2])
def test_a_decimated_pixel_keeps_its_place_on_the_ground(path, raster_type):
    keys = (34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, raster_type))
    tiepoint = [(33550, "d", 3, (30, 60, 0)), (33922, "d", 6, (0, 0, 0, 500, 900, 0))]
    tifffile.imwrite(path, np.ones((5, 6), np.uint16), extratags=[keys, *tiepoint])
    PictureWriter(path, read_picture(path), Grid(3, decimated=True)).put(0, np.ones((15, 18, 1)))
    # The first pixel's centre is at (515, 870) for areas, and at the tiepoint for points.
    assert tags_of(path)[33922][3:5] == ((510, 880) if raster_type == 1 else (500, 900))


@pytest.mark.parametrize(("axes", "shape"), [("YXS", (5, 6, 3)), ("TYXS", (2, 5, 6, 3))])
@pytest.mark.parametrize("imagej", [False, True])
def test_the_std_of_rgb_is_a_hyperstack_that_imagej_opens(path, rng, axes, shape, imagej):
    array = rng.integers(255, size=shape, dtype=np.uint8)
    tifffile.imwrite(path, array, imagej=imagej, photometric="rgb", metadata={"axes": axes})
    with tifffile.TiffFile(enlarged(path, 1, std=True)) as std:
        assert (std.series[0].kind, std.series[0].axes) == ("imagej", f"{axes[:-3]}CYX")
        assert std.pages.first.samplesperpixel == 1
        np.testing.assert_array_equal(std.asarray(), np.moveaxis(array, -1, -3))
