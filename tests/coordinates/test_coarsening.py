"""Area means of a fine grid, against xarray's weighted block means."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close

from eofkit._coordinates.grids.matching import match
from eofkit._coordinates.layout import Layout


def noise(step, west=0, east=360, south=-90, north=90):
    lat, lon = np.arange(south + step / 2, north, step), np.arange(west + step / 2, east, step)
    return xr.DataArray(np.random.default_rng(0).normal(size=(len(lat), len(lon))), {"lat": lat, "lon": lon})


def curvilinear(data):
    lat, lon = (each.values for each in xr.broadcast(data.lat, data.lon))
    return xr.DataArray(data.values, {"lat": (("j", "i"), lat), "lon": (("j", "i"), lon)}, ("j", "i"))


def block_means(data, size):
    area = np.cos(np.deg2rad(data.lat)) * xr.ones_like(data)
    return (data * area).coarsen(lat=size, lon=size).sum() / area.coarsen(lat=size, lon=size).sum()


def onto(data, target):
    found = match(Layout.of(data, data.dims), Layout.of(target, target.dims), "The field", coarsen=True)
    values = (data.transpose(*found.source.dims).values.ravel()[found.sources] * found.shares).sum(axis=1)
    return np.where(found.sources[:, 0] >= 0, values, np.nan).reshape(target.shape), found.averages


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize("kind", [xr.DataArray, curvilinear])
def test_block_means_in_any_order_and_longitude_convention(size, kind):
    fine = noise(2)
    expected = block_means(fine, size)
    turned = fine.assign_coords(lon=(fine.lon + 180) % 360 - 180).sortby("lon")[::-1]
    values, averages = onto(kind(turned), expected)
    assert averages
    assert_close(values, expected, 1e-3)


def test_cells_that_straddle_an_edge_are_shared():
    fine, coarse = noise(2), noise(5)
    assert_close(onto(fine, coarse)[0], block_means(fine.reindex_like(noise(1), method="nearest"), 5))


@pytest.mark.parametrize("source", [xr.DataArray, curvilinear])
@pytest.mark.parametrize("target", [xr.DataArray, curvilinear])
def test_a_region_takes_nothing_from_outside_it(source, target):
    fine = noise(1, -40, 40, -30, 30)
    expected = block_means(fine.sel(lon=slice(-20, 20), lat=slice(-12, 12)), 4)
    assert_close(onto(source(fine), target(expected))[0], expected, 1e-3)


@pytest.mark.parametrize("kind", [xr.DataArray, curvilinear])
def test_cells_beyond_the_source_stay_empty(kind):
    fine, coarse = noise(1, 0, 40, 0, 40), noise(10)
    assert_close(onto(kind(fine), coarse)[0], block_means(fine, 10).reindex_like(coarse), 1e-3)


@pytest.mark.parametrize("kind", [xr.DataArray, curvilinear])
def test_similar_grids_and_stations_are_still_interpolated(kind):
    stations = xr.DataArray(np.ones(2), {"lat": ("site", [3.0, 40]), "lon": ("site", [10.0, 77])}, "site")
    assert not onto(kind(noise(4)), noise(5))[1]
    assert not onto(kind(noise(4)), stations)[1]
