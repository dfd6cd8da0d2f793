"""Means over latitude and longitude: their gaps, and new data on other grids and with other masks."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from planted import assert_close, field, quietly, reloaded

from eofkit import EofError, EofWarning

gappy_means = pytest.mark.filterwarnings("ignore:Cells are missing in .* means over space")


@pytest.mark.parametrize("axes", ["lat", "lon", ["lat", "lon"]])
def test_mean_over_is_xarrays_weighted_mean(axes):
    data = xr.concat([field(seed=level) for level in range(3)], pd.Index([1, 2, 3], name="depth"))
    box = data.sel(lat=slice(-30, 50), lon=(data.lon >= 300) | (data.lon <= 90))
    expected = box.weighted(np.cos(np.deg2rad(box.lat))).mean(axes)
    options = {"mean_over": axes, "region": (-60, 90, -30, 50)}
    xr.testing.assert_allclose(data.eof.anomalies(center=False, **options), expected)
    modes = data.chunk(lat=3).eof.fit(n_modes=2, **options)
    assert_close(modes.pcs, expected.eof.fit(n_modes=2).pcs)
    for new in (data, expected):
        assert_close(modes.project(new), modes.pcs)


@gappy_means
@pytest.mark.parametrize("chunks", [None, {"time": 10, "lat": 3}])
def test_gaps_that_come_and_go_turn_no_gradient_into_an_anomaly(chunks):
    noise = field(land=0).copy(data=np.random.default_rng(0).normal(0, 0.1, (72, 8, 12)))
    data = noise + 250 + 50 * np.cos(np.deg2rad(noise.lat))
    gappy = data.copy()
    gappy[20:30, 3:6] = np.nan
    found = (gappy.chunk(chunks) if chunks else gappy).eof.anomalies(mean_over="lat", center=False)
    np.testing.assert_allclose(found, data.weighted(np.cos(np.deg2rad(data.lat))).mean("lat"), atol=0.25)
    modes = gappy.eof.fit(mean_over="lat", n_modes=2)
    with pytest.raises(EofError, match="over other cells"):
        modes.project(gappy[25])


def test_means_over_other_cells_are_not_projected_on_the_fitted_mean(tmp_path):
    data = field((72, 20, 24), land=0)
    lat, lon = data.lat, data.lon
    data = data + 2 * lat
    south, north, hole = lat > lat[2], lat < lat[-3], (lat != lat[10]) | (lon > lon[3])
    for fitted, new in ((south, True), (True, hole), (south, north)):
        modes = data.where(fitted).eof.fit(n_modes=2, mean_over="lat")
        with pytest.raises(EofError, match="over other cells"):
            reloaded(modes, tmp_path).project(data.where(new))
        assert_close(modes.project(data.where(fitted)[:, ::-1].rename("other")), modes.pcs)
        with quietly():
            assert abs(modes.project(data.where(new), mean="own").mean("time")).max() < 1e-9

    quadrants = [data.where(~((sign * lat > 0) & (sign * (lon - 175) < 0))) for sign in (1, -1)]
    with pytest.raises(EofError, match="over other cells"):
        quadrants[0].eof.fit(n_modes=1, mean_over=["lat", "lon"]).project(quadrants[1])

    # One cell without a gradient does no harm, and nor does an empty member.
    flat = data - data.mean("time")
    modes = flat.eof.fit(n_modes=2, mean_over="lat")
    np.testing.assert_allclose(modes.project(flat.where(hole | (lon > lon[0]))), modes.pcs, atol=0.1)
    members = xr.concat([data, data.where(lat > 90)], "member")
    with quietly():
        modes = data.eof.fit(n_modes=2, mean_over="lat")
        assert_close(modes.project(members)[0], modes.pcs)
        assert members.eof.fit(n_modes=2, mean_over="lat").project(data).notnull().all()

    # Only the fitted levels count, and each variable has its own cells.
    levels = xr.concat([data.where(south), data, 2 * data], pd.Index([1000.0, 500, 200], name="level"))
    aloft = levels[1:].eof.fit(n_modes=2, mean_over="lat")
    assert_close(aloft.project(levels), aloft.pcs)
    pair = xr.Dataset({"a": data.where(south), "b": data.where(hole)})
    joint = reloaded(pair.eof.fit(["a", "b"], n_modes=2, mean_over="lat"), tmp_path)
    assert list(joint.patterns) == ["a", "b"]
    assert_close(joint.project(pair), joint.pcs)


def test_cells_that_only_the_new_field_has_are_judged_in_the_fitted_units():
    data = field((72, 20, 48), land=0)
    data = data - data.mean("time")
    plateau = (data.lat == data.lat[10]) & (data.lon == data.lon[5])
    data = (1000 + data - 100 * data.std() * plateau).assign_attrs(units="hPa")
    modes = data.where(~plateau).eof.fit(n_modes=2, mean_over="lon")
    for new in (data, (data / 1000).assign_attrs(units="bar")):
        with quietly(), pytest.raises(EofError, match="over other cells"):
            modes.project(new)
    with quietly():
        assert_close(modes.project((data.where(~plateau) * 100).assign_attrs(units="Pa")), modes.pcs, 1e-6)


@pytest.mark.parametrize("dim", ["member", "model"])
def test_one_members_mask_is_not_diluted_by_the_others(dim):
    data = field((72, 20, 24), land=0)
    data = data + 2 * data.lat
    members = xr.concat([data.where(data.lat > data.lat[0]), *[data] * 99], dim)
    with pytest.raises(EofError, match="over other cells"):
        data.eof.fit(n_modes=2, mean_over="lat").project(members)
    with quietly():
        pooled = members[:3].eof.fit(n_modes=2, mean_over="lat", dim=[dim, "time"])
        assert_close(pooled.project(members[:3]), pooled.pcs)


@gappy_means
@pytest.mark.parametrize("chunks", [None, {"time": 5}])
def test_parts_of_a_record_with_seasonal_gaps_give_its_pcs_or_are_refused(chunks):
    data = field((240, 20, 24), land=0)
    data = data + data.std() * data.lat * np.cos(2 * np.pi * (data.time.dt.month - 7) / 12)
    complete, data = data, data.where((data.lat < data.lat[-3]) | ~data.time.dt.month.isin([12, 1, 2, 3])).rename("x")
    data = data.chunk(chunks) if chunks else data
    modes = data.eof.fit(n_modes=2, mean_over="lat", deseason=True)
    np.testing.assert_allclose(modes.project(data[10:27]), modes.pcs[10:27], atol=0.1)
    for part in (data[10:15], data[14:16], complete):
        with pytest.raises(EofError, match="for whole months"):
            modes.project(part)


@gappy_means
@pytest.mark.parametrize("chunks", [None, {"time": 7, "lat": 6}])
@pytest.mark.parametrize("order", [("time", "lat", "lon"), ("lon", "time", "lat"), ("lat", "lon", "time")])
def test_gaps_that_come_and_go_turn_no_annual_cycle_into_an_anomaly(chunks, order):
    data = field((240, 20, 24), land=0)
    data = data.copy(data=np.broadcast_to(np.random.default_rng(0).normal(size=(240, 1, 24)), data.shape))
    data = data + data.lat * np.cos(2 * np.pi * data.time.dt.month / 12)
    gappy = data.where((data.lat < 30) | (data.time.dt.year % 3 > 0) | (data.time.dt.month > 3)).transpose(*order)
    found = (gappy.chunk(chunks) if chunks else gappy).eof.anomalies(mean_over="lat", center=False)
    expected = data.weighted(np.cos(np.deg2rad(data.lat))).mean("lat")
    np.testing.assert_allclose(found.transpose(*expected.dims), expected, atol=0.2)


@pytest.mark.parametrize("axes", ["lat", "lon", ["lat", "lon"]])
def test_masks_count_only_where_they_differ(axes, tmp_path):
    data = field((240, 40, 96), land=0)
    data = (data + data.std() * data.lat / 200 * np.cos(2 * np.pi * data.time.dt.month / 12)).where(data.lon > 100)
    # In the last years, the ice reaches a little further in a few places.
    edge = xr.where((data.time > data.time[200]) & (data.lon > 345), data.lat[-9], data.lat[-8])
    icy = data.where((data.lat < edge) | (data.time.dt.month > 3))
    with quietly():
        modes = reloaded(icy.eof.fit(n_modes=1, mean_over=axes, deseason=True), tmp_path)
        for new in (icy[-36:], icy.where((icy.lat != icy.lat[2]) | (icy.lon != icy.lon[20]))):
            assert np.sqrt(((modes.project(new) - modes.pcs) ** 2).mean()) < 0.1 * modes.pcs.std()


@pytest.mark.parametrize("axes", ["lat", "lon", ["lat", "lon"]])
def test_the_same_coasts_on_a_finer_grid_are_the_same_mask(axes):
    coords = {"lat": np.arange(-27.5, 30, 5), "lon": np.arange(0.0, 360, 10)}
    data = field((72, 12, 36), land=0).assign_coords(coords)
    data = (data + data.std() * (data.lat + data.lon / 20)).where(abs(data.lon - 180 - 3 * data.lat) > 40)
    fine = {"lat": np.arange(-28.75, 30, 2.5), "lon": np.arange(-2.5, 355, 5)}
    fine = data.sel(fine, method="nearest").assign_coords(fine)
    modes = data.eof.fit(n_modes=1, mean_over=axes)
    with quietly():
        np.testing.assert_allclose(modes.project(fine), modes.pcs, atol=0.02)


def test_unlike_masks_of_equal_area_and_centre_are_refused():
    data = field((72, 20, 24), land=0)
    data = data + 20 * np.cos(np.deg2rad(2 * data.lon))
    first, second = (data.where(~data.lon.isin(data.lon[index].values)) for index in ([0, 23], [6, 17]))
    pair = xr.concat([first, second], "member")
    with quietly():
        for fitted, new in ((first, second), (pair, pair[::-1])):
            modes = fitted.eof.fit(n_modes=2, mean_over="lon")
            assert_close(modes.project(fitted.roll(lon=5, roll_coords=True)), modes.pcs)
            with pytest.raises(EofError, match="over other cells"):
                modes.project(new)


def test_a_mask_is_the_same_with_rounded_longitudes():
    data = field((72, 20, 24), land=0)
    data = (data + 20 * np.cos(np.deg2rad(data.lon))).where((data.lon < 60) | (data.lon > 200))
    modes = data.eof.fit(n_modes=2, mean_over="lon", region=(float(data.lon[1]), 300, -90, 90))
    assert_close(modes.project(data.assign_coords(lon=data.lon - 1e-5)), modes.pcs)


def test_a_finer_grids_mask_counts_between_the_fitted_longitudes():
    data = field((72, 20, 48), land=0)
    data = data + 2 * data.lat
    modes = data[:, :, ::4].eof.fit(n_modes=2, mean_over="lat")
    with quietly(), pytest.raises(EofError, match="over other cells"):
        modes.project(data.where(data.lon.isin(data.lon[::4].values) | (data.lat > -30)))


@gappy_means
def test_seasonal_gaps_of_equal_size_in_other_months_are_refused():
    data = field((240, 20, 24), land=0)
    month = data.time.dt.month
    data = data + data.std() * data.lat * np.cos(2 * np.pi * (month - 7) / 12)
    winter, summer = (data.where((data.lat < data.lat[-3]) | ~month.isin(each)) for each in ([1, 2, 3], [7, 8, 9]))
    with pytest.raises(EofError, match="for whole months"):
        winter.eof.fit(n_modes=2, mean_over="lat", deseason=True).project(summer)


def test_a_filter_does_not_remove_the_annual_cycle_of_masked_cells():
    data = field((240, 20, 24), land=0)
    is_north = data.lat == data.lat[-2]
    data = data + 30 * data.std() * is_north * np.cos(2 * np.pi * data.time.dt.month / 12)
    with quietly():
        modes = data.eof.fit(n_modes=2, mean_over="lat", deseason=True, highpass="3Y")
        with pytest.raises(EofError, match="over other cells"):
            modes.project(data.where(~is_north))


@gappy_means
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_long_gappy_record_far_from_zero_keeps_its_precision(dtype):
    random = np.random.default_rng(0)
    coords = {"time": pd.date_range("1980", periods=15000), "lat": [-1.0, 1], "lon": [0.0, 10]}
    noise = xr.DataArray(random.normal(size=(15000, 2, 2)), coords)
    noise[:, 0] = noise[:, 0].where(random.random((15000, 2)) > 0.2)
    found = (noise + 1e5).astype(dtype).eof.anomalies(mean_over="lat", center=False)
    np.testing.assert_allclose(found - 1e5, noise.mean("lat"), atol=0.03)


def sloping(lat, lon=(0.0, 90, 180, 270)):
    """The same anomalies on any grid, over a climate and an annual cycle that change by far more across a cell."""
    time = xr.DataArray(pd.date_range("1980", periods=240, freq="MS"), dims="time")
    lat, lon = xr.DataArray(lat, {"lat": lat}), xr.DataArray(np.array(lon), {"lon": np.array(lon)})
    first, second = (xr.DataArray(each, {"time": time}) for each in np.random.default_rng(0).normal(size=(2, 240)))
    east = np.deg2rad(lon)
    climate = (lat + lat**2 / 100 + 40 * np.sin(east)) * (1 + np.cos(2 * np.pi * first.time.dt.month / 12)) / 2
    return 2 * first * np.cos(east) + second * np.sin(east + np.deg2rad(lat)) + climate


def assert_same_pcs(modes, new, tolerance=0.03):
    with quietly():
        assert np.sqrt(((modes.project(new) - modes.pcs) ** 2).mean()) < tolerance * modes.pcs.std()


GAUSSIAN = np.rad2deg(np.arcsin(np.polynomial.legendre.leggauss(64)[0]))


@pytest.mark.parametrize("band", [(20, 90), (-30, 30), (31, 49)])
@pytest.mark.parametrize("lat", [np.arange(-89.5, 90), np.arange(90, -91, -1.5), GAUSSIAN])
def test_another_grid_gives_the_mean_over_the_fitted_band(band, lat, tmp_path):
    fitted, options = sloping(np.arange(-90, 91, 2.5)), {"n_modes": 2, "mean_over": "lat", "deseason": True}
    for modes in (fitted.eof.fit(region=(0, 360, *band), **options), fitted.sel(lat=slice(*band)).eof.fit(**options)):
        assert_same_pcs(reloaded(modes, tmp_path), sloping(lat))


@pytest.mark.parametrize("lon", [np.arange(-179.5, 180), np.arange(0, 360.1, 3.75)])
def test_another_grid_gives_the_mean_over_the_fitted_longitudes(lon):
    lat = np.arange(-40.0, 41, 20)
    for west, east in ((-60, 20), (150, 250)):
        options = {"n_modes": 2, "mean_over": "lon", "deseason": True, "region": (west, east, -90, 90)}
        assert_same_pcs(sloping(lat, np.arange(0, 360, 2.5)).eof.fit(**options), sloping(lat, lon))


def test_an_uneven_grid_gives_its_own_pcs():
    data = sloping(GAUSSIAN[::-1] + np.sin(GAUSSIAN / 7))
    modes = data.eof.fit(n_modes=2, mean_over="lat", region=(0, 360, 10, 50))
    assert_close(modes.project(data), modes.pcs, 1e-10)


def test_a_field_that_ends_short_of_the_band_passes_only_if_that_hardly_matters():
    options = {"n_modes": 2, "mean_over": "lat", "deseason": True, "region": (0, 360, -15, 15)}
    modes = sloping(np.arange(-90, 91, 2.5)).eof.fit(**options)
    assert_same_pcs(modes, sloping(np.arange(-15, 15.1, 1.5)))
    with pytest.raises(EofError, match=r"-16\.25 to 14\.7, and that of the fit over -16\.25 to 16\.25"):
        modes.project(sloping(np.arange(-21, 14, 2.0) + 0.7))


@pytest.mark.parametrize("lon", [np.arange(-58.75, 60, 2.5), np.r_[1.25:60:2.5, 301.25:360:2.5]])
def test_a_regional_mask_across_greenwich_keeps_its_place(lon):
    lat = np.arange(-40.0, 41, 20)
    coarse, fine = (sloping(lat, each) for each in (np.arange(-57.5, 60, 5), lon))
    modes = coarse.where(abs(coarse.lon + 20) > 10).eof.fit(n_modes=2, mean_over="lon", deseason=True)
    assert_same_pcs(modes, fine.where(abs((fine.lon + 200) % 360 - 180) > 10))
    with pytest.raises(EofError, match="over other cells"):
        modes.project(fine.where(abs(fine.lon - 20) > 10))


def test_rows_that_a_grid_lacks_are_masked_cells():
    data = sloping(np.arange(-60, 61, 2.5))
    apart = data.sel(lat=abs(data.lat) > 20)
    modes = apart.eof.fit(n_modes=2, mean_over="lat")
    assert_close(modes.project(data.where(abs(data.lat) > 20)), modes.pcs)
    with pytest.raises(EofError, match="over other cells"):
        modes.project(data)


def test_a_mask_counts_by_its_share_of_the_sea():
    data = field((72, 20, 360), land=0)
    basin = (data - data.mean("time") + data.std() * data.lon / 8).where(data.lon < 20)
    with pytest.raises(EofError, match="over other cells"):
        basin.eof.fit(n_modes=2, mean_over="lon").project(basin.where(data.lon < 17))


def test_one_row_stands_for_a_band_only_where_the_climate_is_level():
    data = sloping(np.arange(30, 61, 2.5))
    means = data.weighted(np.cos(np.deg2rad(data.lat))).mean("lat")
    modes = data.eof.fit(n_modes=2, mean_over="lat")
    for row in (data.sel(lat=45), data.sel(lat=[45])):
        with pytest.raises(EofError, match="The field lies at the latitude 45 alone"):
            modes.project(row)
    with pytest.raises(EofError, match="The fitted field lies at the latitude 45 alone"):
        data.sel(lat=[45]).eof.fit(n_modes=2, mean_over="lat").project(data)
    level = means.expand_dims(lat=data.lat, axis=1)
    assert_same_pcs(level.eof.fit(n_modes=2, mean_over="lat"), level.sel(lat=45), 1e-9)


def test_zonal_means_as_cdo_writes_them_are_not_a_mask():
    data = field()
    modes = data.eof.fit(n_modes=2, mean_over="lon")
    assert_close(modes.project(data.mean("lon").expand_dims(lon=[0.0], axis=2)), modes.pcs)


@pytest.mark.parametrize("chunks", [None, {"time": 50, "lat": 4}])
def test_a_step_with_gaps_is_reported_and_one_with_little_area_is_missing(chunks):
    data = sloping(np.arange(-45.0, 46, 10))
    modes = data.eof.fit(n_modes=2, mean_over="lat", deseason=True)
    gappy = data.copy()
    gappy[7, 0, :3] = gappy[9, :, 3:] = np.nan  # as (time, lon, lat)
    with pytest.warns(EofWarning) as caught:
        found = modes.project(gappy.chunk(chunks) if chunks else gappy).compute()
    assert "missing in 5 of the 960 means" in str(caught[0].message)
    assert np.flatnonzero(found.isnull().any("mode")).tolist() == [9]
    assert abs(found - modes.pcs).max() < 0.2
    # Gaps outside the region are of no concern.
    gappy[9] = data[9]
    xr.testing.assert_allclose(
        *(each.eof.anomalies(mean_over="lat", region=(90, 270, -90, 90)) for each in (gappy, data))
    )


@gappy_means
@pytest.mark.parametrize("axes", ["lat", "lon", ["lat", "lon"]])
def test_sparse_but_scattered_early_years_keep_their_means(axes):
    data = field((240, 60, 90), land=0)
    is_seen = np.random.default_rng(0).random(data.shape) < np.linspace(0.2, 0.95, 240)[:, None, None]
    found, expected = (each.eof.anomalies(mean_over=axes, center=False) for each in (data.where(is_seen), data))
    assert found.notnull().mean() > 0.99
    assert abs(found - expected).mean() < 0.5


def test_one_map_that_lacks_cells_is_reported_or_refused_as_anomalies_too():
    data = field((72, 20, 24), land=0)
    modes, today = data.eof.fit(n_modes=2, mean_over="lat"), (data - data.mean("time"))[:1]
    with pytest.warns(EofWarning, match="only one of the field and the fit"):
        modes.project(today.where(today.lat < 40), mean=None)
    with pytest.raises(EofError, match="only one of the field and the fit"):
        modes.project(today.where(today.lat < -20), mean=None)


def test_zonal_means_are_checked_against_a_fit_over_both_axes():
    data, options = sloping(np.arange(-60, 61, 2.5)), {"n_modes": 1, "mean_over": ["lat", "lon"]}
    modes, zonal = data.eof.fit(**options), data.mean("lon")
    assert_close(modes.project(zonal), modes.pcs)
    coasts = data.where((data.lat < 0) | (data.lon > 100))
    for fitted, new in ((modes, zonal.where(zonal.lat < 40)), (coasts.eof.fit(**options), coasts.mean("lon"))):
        with pytest.raises(EofError, match="over other cells"):
            fitted.project(new)


def test_one_meridian_is_no_zonal_mean():
    data = sloping(np.arange(30, 61, 2.5))
    for new in (data.sel(lon=90), data.sel(lon=[90]), data.sel(lon=0)):
        with pytest.raises(EofError, match="lies at the longitude"):
            data.eof.fit(n_modes=1, mean_over="lon").project(new)


def test_a_regional_mean_as_cdo_writes_it_passes_without_its_coordinate():
    data = sloping(np.arange(30, 61, 2.5))
    modes = data.eof.fit(n_modes=2, mean_over="lat", region=(0, 360, 30, 60))
    means = data.weighted(np.cos(np.deg2rad(data.lat))).mean("lat").expand_dims(lat=[0.0], axis=1)
    with pytest.raises(EofError, match="drop the coordinate"):
        modes.project(means)
    for given in (means.squeeze("lat", drop=True), means.drop_vars("lat")):
        assert_close(modes.project(given).squeeze(), modes.pcs)


def test_a_narrow_band_between_the_rows_of_another_grid():
    modes = sloping(np.arange(-90, 91, 2.5)).eof.fit(n_modes=2, mean_over="lat", region=(0, 360, 44, 46), deseason=True)
    assert_same_pcs(modes, sloping(GAUSSIAN))


@gappy_means
def test_a_cloudy_season_keeps_its_means():
    data = field((240, 8, 48), land=0)
    is_clear = (data.time.dt.month > 3) | data.copy(data=np.random.default_rng(0).random(data.shape) < 0.3)
    assert data.where(is_clear).eof.anomalies(mean_over="lon").notnull().mean() > 0.99
