"""Axes and boxes whose labels do not say what they are."""

import numpy as np
import pytest
import xarray as xr
from planted import white_noise

import eofkit
from eofkit import EofError

GRID = white_noise(shape=(9, 12)).assign_coords(lat=np.linspace(-80.0, 80, 9), lon=np.arange(12) * 30.0)


@pytest.mark.parametrize(
    "field",
    [
        GRID.drop_vars(["lat", "lon"]),
        GRID.drop_vars("lat"),
        GRID.rename(lat="y", lon="x"),
        GRID.rename(lat="y", lon="x").assign_coords(y=np.linspace(0, 80, 9)),
        GRID.mean("lon").rename(lat="Y"),
        GRID.mean("lon").rename(lat="y"),
        GRID.rename(lat="yt", lon="xt"),
        GRID.drop_vars(["lat", "lon"]).rename(lat="nlat", lon="nlon"),
        white_noise(shape=(179, 12)).rename(lat="y", lon="x").assign_coords(y=np.arange(-89, 90), x=np.arange(12) * 30),
        GRID.assign_coords(lat=np.deg2rad(GRID.lat.values), lon=np.deg2rad(GRID.lon.values)),
    ],
)
def test_a_latitude_without_values_or_units_gets_no_equal_weights(field):
    with pytest.raises(EofError, match="areas are not known"):
        field.eof.fit(n_modes=2)
    assert np.ptp(field.eof.fit(n_modes=2, weights=None).weights.values) == 0


@pytest.mark.parametrize(
    "y", [np.arange(9), np.arange(50, 59), np.linspace(0, 80, 9), np.linspace(-1, 1, 9), np.arange(9) * 500.0]
)
def test_a_plane_keeps_equal_weights(y):
    plane = GRID.rename(lat="y", lon="x").assign_coords(y=y, x=np.arange(12) * 10.0)
    assert np.ptp(plane.eof.fit(n_modes=2).weights.values) == 0


@pytest.mark.parametrize("name", ["record", "sim"])
def test_more_names_of_members(name):
    with pytest.warns(eofkit.EofNotice, match="pooled as samples"):
        assert xr.concat([white_noise(), white_noise(seed=1)], name).eof.fit(n_modes=2).pcs.dims == (
            name,
            "time",
            "mode",
        )


def test_a_box_at_sea_needs_most_of_its_cells():
    grid = {"lat": np.arange(-10.0, 11, 2), "lon": np.arange(180.0, 260, 2)}
    sst = (white_noise(shape=(11, 40)) + 26).assign_coords(grid).rename("sst").assign_attrs(units="degC")
    with pytest.raises(EofError, match="only 54% of the cells"):
        sst.where(sst.lon < 217).eof.recipe("nino34")


def test_a_projected_grid_needs_its_mapping():
    axes = {name: (name, 1e6 * np.arange(size), {"units": "m"}) for name, size in (("y", 9), ("x", 12))}
    field = GRID.rename(lat="y", lon="x").assign_coords(axes).assign_attrs(grid_mapping="crs")
    dataset = field.to_dataset().assign(crs=((), 0, {"grid_mapping_name": "mercator", "standard_parallel": 0.0}))
    weights = dataset.eof.fit(n_modes=1).weights
    assert weights.max() > 1.5 * weights.min()
    with pytest.raises(EofError, match="names the grid mapping 'crs'"):
        field.eof.fit(n_modes=1)
    assert np.ptp(field.eof.fit(n_modes=1, weights=xr.ones_like(field[0])).weights.values) == 0
