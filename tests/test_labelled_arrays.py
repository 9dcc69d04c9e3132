"""An xarray.DataArray keeps its names and coordinates."""

import numpy as np
import pytest

xarray = pytest.importorskip("xarray")

QUICK = {"noise": 3, "steps": 1}


@pytest.fixture
def raster(photo):
    """Bands first and rows from north to south, as rioxarray reads a file."""
    coordinates = {"band": ["r", "g", "b"], "y": 900 - 30 * np.arange(20), "x": 6.0 * np.arange(24)}
    values = np.moveaxis(photo[:20, :24], -1, 0)
    return xarray.DataArray(values, coordinates, name="radiance", attrs={"units": "W"})


def test_every_array_of_the_result_is_labelled(restorer, raster):
    result = restorer.restore(raster, **QUICK)
    plain = restorer.restore(raster.to_numpy(), channel_axis=0, **QUICK)
    xarray.testing.assert_identical(result.image, raster.copy(data=plain.image))
    xarray.testing.assert_identical(result.std, raster.copy(data=plain.std))
    xarray.testing.assert_identical(result.sample(1), raster.copy(data=plain.sample(1)))
    xarray.testing.assert_identical(result.samples(2).isel(sample=1), result.sample(1))
    assert result.interval()[0].dims == raster.dims
    assert result.figure() == plain.figure()


@pytest.mark.parametrize(("reduction", "x", "y"), [("area", -2, 910), ("decimate", 0, 900)])
def test_coordinates_follow_the_scale(restorer, raster, reduction, x, y):
    raster = raster.assign_coords(height=raster.x + 2 * raster.y)
    image = restorer.restore(raster, scale=3, reduction=reduction, **QUICK).image
    np.testing.assert_allclose(image.x, x + 2 * np.arange(72), atol=1e-9)
    np.testing.assert_allclose(image.y, y - 10 * np.arange(60))
    xarray.testing.assert_allclose(image.height.variable, (image.x + 2 * image.y).variable)
    assert image.band.to_numpy().tolist() == ["r", "g", "b"]


def test_a_mask_is_matched_by_name_and_a_fill_value_is_missing(restorer, raster):
    known = xarray.ones_like(raster.isel(band=0), bool)
    known[3:6, 10:20] = False
    masked = restorer.restore(raster.astype(int), known=known.T, **QUICK).image
    marked = raster.astype(int).where(known, -1).assign_attrs(_FillValue=-1)
    xarray.testing.assert_allclose(restorer.restore(marked, **QUICK).image, masked, atol=0.01)
