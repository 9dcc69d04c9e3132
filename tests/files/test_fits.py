"""FITS, against astropy's reading."""

import gzip
import shutil

import numpy as np
import pytest

from vble_rt.files import Grid, Picture, PictureWriter, check_writable, read_picture, write_picture

fits = pytest.importorskip("astropy.io.fits")
WCS = pytest.importorskip("astropy.wcs").WCS

SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150, "CRVAL2": 2}
SKY |= {"CRPIX1": 3.2, "CRPIX2": -7}
MATRIX = {"CD1_1": -1e-3, "CD1_2": 2e-4, "CD2_1": 3e-4, "CD2_2": 1e-3}
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 3, "B_ORDER": 2}
SYSTEMS = {
    "matrix": SKY | MATRIX,
    "rotation": SKY | {"CDELT1": -1e-3, "CDELT2": 2e-3, "CROTA2": 30},
    "no steps": SKY | {"PC1_1": -1e-3, "PC1_2": 2e-4, "PC2_1": 3e-4, "PC2_2": 1e-3},
    "distorted": SKY | MATRIX | SIP | {"A_2_0": 0.01, "A_1_2": 1e-3, "B_1_1": -0.02},
    "alternate": {f"{key}A": value for key, value in (SKY | MATRIX).items()},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.fits"


def copied(path, std=False):
    picture, copy = read_picture(path), path.with_name("copy.fits")
    pages = np.ma.stack([picture.page(n) for n in range(len(picture.pages))])
    write_picture(copy, pages.astype(float).filled(np.nan), picture.for_std() if std else picture)
    return copy


@pytest.mark.parametrize("shape", [(5, 6), (3, 5, 6), (1, 2, 5, 6)])
@pytest.mark.parametrize("kind", ["u1", "i1", "i2", "u2", "u4", "f4", "f8"])
def test_values_and_header_survive(path, rng, kind, shape):
    array = (rng.integers(120, size=shape) * (500 if kind[1] > "1" else 1)).astype(kind)
    header = fits.Header([("OBJECT", "M 31", "a galaxy"), ("HIERARCH ESO DET GAIN", 2.5)])
    header.add_history("flat-fielded")
    fits.writeto(path, array, header, checksum=True)
    np.testing.assert_array_equal(read_picture(path).pages.reshape(shape), array, strict=True)
    with fits.open(copied(path), checksum=True) as copy:
        copy.verify("exception")
        np.testing.assert_array_equal(copy[0].data, array)
        assert copy[0].data.dtype.name == array.dtype.name
        assert copy[0].header.comments["OBJECT"] == "a galaxy"
        assert (copy[0].header["ESO DET GAIN"], copy[0].header["HISTORY"][0]) == (
            2.5,
            "flat-fielded",
        )
        assert "CHECKSUM" not in copy[0].header


@pytest.mark.parametrize("cards", [{}, {"BZERO": 32768}, {"BZERO": 10, "BSCALE": 0.5}])
def test_blank_values_are_missing(path, cards):
    hdu = fits.PrimaryHDU(np.int16([[-99, 4], [5, 6]]))
    hdu.header.update({"BLANK": -99, **cards})
    hdu.writeto(path)
    expected = np.array([[np.nan, 4], [5, 6]]) * cards.get("BSCALE", 1) + cards.get("BZERO", 0)
    for file in path, copied(path):
        page = np.ma.filled(read_picture(file).page(0).astype(float), np.nan)
        np.testing.assert_array_equal(page[..., 0], expected)


@pytest.mark.parametrize("decimated", [False, True])
@pytest.mark.parametrize("system", SYSTEMS)
def test_an_enlarged_image_shows_the_same_sky(path, system, decimated):
    fits.writeto(path, np.zeros((5, 6), "f4"), fits.Header(list(SYSTEMS[system].items())))
    copy = path.with_name("copy.fits")
    PictureWriter(copy, read_picture(path), Grid(3, decimated)).put(0, np.zeros((15, 18, 1)))
    key = "A" if system == "alternate" else " "
    old, new = (WCS(fits.getheader(file), key=key) for file in (path, copy))
    pixels = np.array([[0, 0], [5, 1], [2, 4]])
    np.testing.assert_allclose(
        new.all_pix2world(3 * pixels + (not decimated), 0), old.all_pix2world(pixels, 0), 0, 1e-9
    )


def save_exposure(path, image_type=None):
    science = (image_type or fits.ImageHDU)(np.arange(30, dtype="i2").reshape(5, 6), name="SCI")
    table = fits.BinTableHDU.from_columns([fits.Column("flux", "E", array=[1, 2])])
    errors = fits.ImageHDU(np.ones((4, 3), "f4"), name="ERR")
    primary = fits.PrimaryHDU(header=fits.Header([("TELESCOP", "HST")]))
    fits.HDUList([primary, science, table, errors]).writeto(path)


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz", "a.fits.fz"])
def test_the_other_parts_of_a_file_are_copied_and_can_be_named(path, name):
    save_exposure(path.with_name(name), fits.CompImageHDU if name.endswith("fz") else None)
    assert "only HDU 1 of its 2" in read_picture(path.with_name(name)).notes[0]
    for part in "", "[err]", "[3]":
        with fits.open(copied(path.with_name(name + part))) as copy:
            copy.verify("exception")
            assert copy[0].header["TELESCOP"] == "HST"
            assert (copy["SCI"].data[4, 5], copy[2].data["flux"][1]) == (29, 2)
            assert ("HISTORY" in copy["ERR"].header) == bool(part)
    with fits.open(copied(path.with_name(name), std=True)) as std:
        assert (len(std), std[0].data.dtype.name, std[0].data[4, 5]) == (1, "float32", 29)
    with pytest.raises(ValueError, match="its images are 1 SCI, 3 ERR"):
        read_picture(path.with_name(f"{name}[DQ]"))


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("length", [1000, 2884, 5000, 5800, 11000, 17300])
def test_a_fits_file_that_is_cut_short_is_refused(path, length, zipped):
    save_exposure(path)
    data = path.read_bytes()[:length]
    path.write_bytes(gzip.compress(data) if zipped else data)
    with pytest.raises(ValueError, match="cannot be read"):
        read_picture(shutil.move(path, path.with_name("a.fits.gz")) if zipped else path)


def test_colour_becomes_planes(path, photo):
    write_picture(path, np.float32(photo[None]), Picture(photo[None]))
    np.testing.assert_array_equal(fits.getdata(path), np.moveaxis(photo, -1, 0), strict=True)


def test_distortion_tables_are_not_scaled_wrongly(path):
    fits.writeto(path, np.zeros((5, 6)), fits.Header([("CPDIS1", "Lookup")]))
    check_writable(path, read_picture(path))
    with pytest.raises(ValueError, match="distortion tables"):
        check_writable(path, read_picture(path), 2)
