"""`average` and `resolution` against xarray's resampling, block means in NumPy, and CDO."""

import shutil
import subprocess
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from planted import assert_close, counting_reads, field, quietly, reloaded

import eofkit
from eofkit import EofError, EofNotice
from eofkit._cli.main import main


def means(data, **options):
    with quietly():
        return data.eof.anomalies(center=False, **options)


def on_degrees(data, step, south=-20, west=0):
    lat, lon = (start + step * (np.arange(data.sizes[dim]) + 0.5) for start, dim in ((south, "lat"), (west, "lon")))
    return data.assign_coords(lat=lat, lon=lon)


def coarsened(data, factor):
    area = np.cos(np.deg2rad(data.lat)) * data.notnull()
    return (data * area).coarsen(lat=factor, lon=factor).sum() / area.coarsen(lat=factor, lon=factor).sum()


@pytest.fixture(scope="module")
def daily():
    return on_degrees(field((1461, 8, 12), freq="D"), 5)


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize(
    ("freq", "length", "average", "rule"),
    [
        ("h", 24 * 9, "1D", "1D"),
        ("h", 24 * 3, "6h", "6h"),
        ("6h", 4 * 40, "5 days", "5D"),
        ("D", 60, 5, "5D"),
        ("D", 1200, "1M", "MS"),
        ("D", 1200, "3M", "QS"),
        ("MS", 60, "1Y", "YS"),
        ("MS", 120, "2Y", "2YS"),
        ("MS", 60, 6, "6MS"),
    ],
)
def test_time_means_are_xarrays(freq, length, average, rule, calendar):
    data = field((length, 3, 4), freq=freq, calendar=calendar, start="1981-01-01")
    found = means(data.chunk(time=7, lon=3), average=average)
    expected = data.resample(time=rule).mean()
    assert len(expected) - len(found) in ((0, 1) if length == 1200 else (0,))
    assert_close(found, expected[: len(found)], 1e-12)
    if average in ("1D", "1M"):
        np.testing.assert_array_equal(found.time, expected.time[: len(found)])


def test_longer_means_are_dated_in_their_middle(daily):
    dates = {each: str(means(daily, average=each).time.values[0])[:13] for each in ("5D", "3M", "1Y")}
    assert dates == {"5D": "1980-01-03T00", "3M": "1980-02-01T00", "1Y": "1980-07-01T00"}
    assert_close(means(daily, average="1Y"), means(daily, season="annual"), 1e-14)


def test_a_month_needs_most_of_its_steps_and_a_year_all_its_months(daily):
    data = daily.fillna(280).copy()
    data[:6, 0, 0] = data[:7, 0, 1] = np.nan
    monthly, yearly = (means(data, average=each)[0, 0, :2].values for each in ("1M", "1Y"))
    np.testing.assert_allclose(monthly, [data[6:31, 0, 0].mean(), np.nan])
    np.testing.assert_allclose(yearly, [(31 * monthly[0] + data[31:366, 0, 0].sum()) / 366, np.nan], rtol=1e-4)
    with pytest.warns(EofNotice, match="Dropped 2 incomplete 1-month means; 3 remain"):
        assert data[10:135].eof.fit(average="1M", n_modes=1).pcs.time.dt.month.values.tolist() == [2, 3, 4]


def test_hours_that_are_dated_at_their_ends_fall_in_their_own_day():
    data = field((72, 3, 4), freq="h", start="2000-01-01 01:00")
    bounds = np.c_[data.time.values - np.timedelta64(1, "h"), data.time.values]
    dataset = data.to_dataset().assign(time_bnds=(("time", "bnds"), bounds))
    dataset.time.attrs["bounds"] = "time_bnds"
    assert_close(means(dataset, average="1D"), data.coarsen(time=24).mean(), 1e-12)


@pytest.mark.parametrize("chunks", [None, (5, -1, -1), (-1, 3, 5), (100, 1, 7)])
@pytest.mark.parametrize("order", [1, -1])
def test_area_means_are_over_the_cells_with_values(daily, chunks, order):
    data = daily[:30].where(daily[:30] < 290)
    lazy = data[:, ::order] if chunks is None else data[:, ::order].chunk(dict(zip(data.dims, chunks, strict=True)))
    found, expected = means(lazy, resolution=10), coarsened(data, 2)
    assert_close(found, expected, 1e-12)
    xr.testing.assert_allclose(found.lat, expected.lat)
    xr.testing.assert_allclose(found.lon, expected.lon)


@pytest.mark.skipif(not shutil.which("cdo"), reason="needs CDO")
@pytest.mark.parametrize("west", [0, -180])
def test_cells_across_an_edge_are_split_as_by_cdo(west, tmp_path):
    data = field((3, 37, 72)).assign_coords(
        lat=("lat", np.linspace(90, -90, 37), {"units": "degrees_north"}),
        lon=("lon", west + 5.0 * np.arange(72), {"units": "degrees_east"}),
    )
    data.to_netcdf(tmp_path / "fine.nc")
    grid = f"gridtype=lonlat\nxsize=24\nysize=12\nxfirst={west + 7.5}\nxinc=15\nyfirst=-82.5\nyinc=15\n"
    (tmp_path / "grid").write_text(grid)
    subprocess.run(["cdo", "-s", "remapcon,grid", "fine.nc", "coarse.nc"], cwd=tmp_path, check=True)
    assert_close(means(data, resolution=15), xr.load_dataarray(tmp_path / "coarse.nc"), 1e-9)


def test_a_row_that_a_pole_cuts_short_has_its_true_area():
    data = on_degrees(field((6, 18, 36), land=0), 10, south=-90)
    weights = data.eof.fit(n_modes=1, resolution=60).weights.values[:, 0]
    assert_close(weights / weights.sum(), np.diff(np.sin(np.deg2rad([-90, -60, 0, 60, 90]))) / 2)


@pytest.mark.parametrize("kind", ["curvilinear", "mesh"])
def test_other_grids_give_the_same_means(daily, kind):
    data = on_degrees(daily[:20], 5, south=40, west=-30)
    lat, lon = (each.values for each in xr.broadcast(data.lat, data.lon))
    dims, shape = (("j", "i"), lat.shape) if kind == "curvilinear" else (("ncells",), -1)
    places = {"lat": lat, "lon": lon % 360, "area": np.cos(np.deg2rad(lat))}
    coords = {name: (dims, each.reshape(shape)) for name, each in places.items()}
    other = xr.DataArray(data.values.reshape(20, *np.atleast_1d(shape)), coords | {"time": data.time}, ("time", *dims))
    other.area.attrs["standard_name"] = "cell_area"
    found = means(other.chunk({dims[-1]: 5}), resolution=10)
    assert_close(found, coarsened(data, 2), 1e-12)
    np.testing.assert_allclose(found.lon, np.arange(-25, 30, 10))


def test_a_mesh_leaves_no_holes_at_the_poles():
    count = np.arange(3000)
    lat, lon = np.rad2deg(np.arcsin(2 * (count + 0.5) / 3000 - 1)), count * 137.50776 % 360
    values = np.outer([1.0, 2.0], np.sin(np.deg2rad(lat)))
    data = xr.DataArray(values, {"lat": ("ncells", lat), "lon": ("ncells", lon)}, ("time", "ncells"))
    found = means(data, resolution=10)[0]
    assert found.shape == (18, 36)
    assert_close(found, np.sin(np.deg2rad(found.lat)).broadcast_like(found), 0.05)


def test_the_steps_are_saved_and_replayed(daily, tmp_path):
    options = {"n_modes": 3, "deseason": True, "region": (0, 40, -20, 10)}
    lazy, reads = counting_reads(daily, (50, 4, -1))
    modes = reloaded(lazy.eof.fit(average="1M", resolution=10, **options), tmp_path)
    assert set(reads.values()) == {1}
    assert_close(modes.pcs, coarsened(daily.resample(time="MS").mean(), 2).eof.fit(**options).pcs)
    assert "1-month means" in repr(modes)
    for new in (daily, daily.resample(time="MS").mean(), means(daily, average="1M", resolution=10)):
        assert_close(modes.project(new), modes.pcs)
    assert_close(modes.project(daily.resample(time="MS").mean()[3]), modes.pcs[3])
    assert modes.project(daily, every_step=True).sizes["time"] == 1461


@pytest.mark.parametrize("average", ["5D", 5])
def test_other_records_get_the_intervals_of_the_fit(daily, average):
    with quietly():
        modes = daily.eof.fit(n_modes=2, average=average)
        xr.testing.assert_allclose(modes.project(daily[12:]), modes.pcs[3:])
        assert modes.regress(daily[12:]).n_samples == 289
        assert daily.eof.mca(daily[12:], n_modes=1, average=average).left.pcs.sizes["time"] == 289


def test_an_index_is_averaged_like_the_field(daily):
    index, monthly = daily.mean(["lat", "lon"]), daily.resample(time="MS").mean()
    for own in (index, index.resample(time="MS").mean()):
        expected = monthly.eof.regress(monthly.mean(["lat", "lon"]))
        assert_close(daily.eof.regress(own, average="1M").slope, expected.slope)
    expected = monthly.eof.fit(regress_out=monthly.mean(["lat", "lon"]))
    assert_close(daily.eof.fit(average="1M", regress_out=index).pcs, expected.pcs, 1e-6)


@pytest.mark.parametrize("options", [{"average": "1M"}, {"resolution": 10}])
def test_a_mean_hides_no_fill_value(daily, options):
    data = daily.fillna(280).copy()
    data[40, 2, 3] = -999
    with pytest.raises(EofError, match="holds -999 at time=1980-02-10"):
        data.chunk(time=100).eof.fit(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"average": "6h"}, "make no 6-hour means"),
        ({"average": "36h"}, "make no 36-hour means"),
        ({"average": "1.5M"}, "must be whole"),
        ({"average": "10Y"}, "no complete 10-year"),
        ({"resolution": 7}, "divides 360"),
        ({"resolution": 0.01}, "finer than"),
        ({"resolution": 10, "weights": xr.DataArray(np.ones(8), {"lat": np.arange(-17.5, 20, 5)})}, "own grid"),
    ],
)
def test_what_cannot_be_averaged_is_refused(daily, options, message):
    with pytest.raises(EofError, match=message):
        daily.eof.fit(**options)


@pytest.mark.slow
@pytest.mark.parametrize("chunks", [(2, -1, -1), (-1, 6, 30)])
@pytest.mark.parametrize("options", [{"average": "1M"}, {"resolution": 10}, {"season": "annual"}])
def test_the_whole_field_is_never_held(options, chunks):
    shape = 1096, 120, 180  # 95 MB
    labels = on_degrees(field((shape[0], 1, 1), freq="D").isel(lat=[0] * 120, lon=[0] * 180), 1, south=-60)
    data = labels.copy(data=da.random.default_rng(0).random(shape, "f4", chunks=chunks))
    data[:731, :20, :20].eof.fit(n_modes=1, **options)
    tracemalloc.start()
    data.eof.fit(n_modes=1, memory="30MB", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_the_command_takes_both(daily, tmp_path):
    daily.to_netcdf(tmp_path / "t.nc")
    line = f"fit {tmp_path}/t.nc -o {tmp_path}/modes.nc --average 1M --resolution 10"
    assert CliRunner().invoke(main, line.split()).exit_code == 0
    assert_close(eofkit.open_modes(tmp_path / "modes.nc").pcs, daily.eof.fit(average="1M", resolution=10).pcs)


@pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
@pytest.mark.parametrize("average", [5, "7D"])
def test_the_intervals_of_the_fit_outlast_a_season(average, tmp_path):
    data = field((1500, 3, 4), land=0, freq="D")
    data[3:].eof.fit(n_modes=2, average=average, season="JJA").to_netcdf(tmp_path / "modes.nc")
    modes = eofkit.open_modes(tmp_path / "modes.nc")
    np.testing.assert_allclose(modes.project(data), modes.pcs, atol=1e-8)
    found = data[3:].eof.regress(data[:, 1, 1].drop_vars(["lat", "lon"]), average=average, season="JJA")
    assert found.correlation[1, 1] == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
def test_means_that_others_took_are_not_matched_by_guess(daily):
    pentads = daily.resample(time="5D").mean().eof.fit(n_modes=2, average="5D")
    with pytest.raises(EofError, match="came as means"):
        pentads.project(daily)
    own = daily[2:].eof.anomalies(average="5D", center=False).eof.fit(n_modes=2, average="5D")
    np.testing.assert_allclose(own.project(daily), own.pcs, atol=1e-8)
    with pytest.raises(EofError, match="45 days apart"):
        daily[::45].eof.fit(average="1M")


@pytest.mark.parametrize("steps", [1, 6, 40])
def test_zeros_for_land_are_refused_in_any_chunks(steps):
    data = on_degrees(field((40, 12, 16)) + 290, 1)
    data[:, :3, :5] = 0
    with pytest.raises(EofError, match="always 0"):
        data.chunk(time=steps).eof.fit(resolution=4)


@pytest.mark.filterwarnings("ignore:.*nterpolat")
def test_coarser_new_data_is_interpolated():
    data = on_degrees(field((40, 12, 16)), 1)
    coarse = coarsened(data, 4)
    found, expected = (
        each.project(coarse) for each in (data.eof.fit(n_modes=2, resolution=2), coarsened(data, 2).eof.fit(n_modes=2))
    )
    np.testing.assert_allclose(found, expected, atol=1e-2)


@pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
@pytest.mark.parametrize("days", [4, 7])
def test_means_of_means_keep_their_days(days):
    data = field((28 * 20, 3, 4), land=0, freq="D")
    first, index = data.eof.anomalies(average=f"{days}D"), data[:, 1, 1].drop_vars(["lat", "lon"])
    assert first.eof.regress(index, average="28D").correlation[1, 1] == pytest.approx(1)
    shifted = first.assign_coords(time=first.time.copy(data=first.time.values + np.timedelta64(2, "D")))
    for other, average in ((shifted, f"{days}D"), (data.resample(time=f"{days}D").mean(), "28D")):
        with pytest.raises(EofError, match="came as means"):
            other.eof.regress(index, average=average)


@pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
def test_means_that_straddle_the_intervals_are_refused(daily):
    modes = daily.eof.fit(n_modes=2, average="10D")
    for first in (5, 10):
        found = modes.project(means(daily[first:], average="5D"))
        np.testing.assert_allclose(found, modes.pcs[1:], atol=1e-8)
    for first in (1, 2, 4):
        with pytest.raises(EofError, match="straddle"):
            modes.project(means(daily[first:], average="5D"))
    with pytest.raises(EofError, match="no time bounds"):
        modes.project(daily.resample(time="5D").mean())


@pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
def test_means_of_means_keep_their_hours():
    hourly = field((24 * 60, 3, 4), land=0, freq="h")
    modes = means(hourly, average="36h")[1:].eof.fit(n_modes=2, average="3D")
    np.testing.assert_allclose(modes.project(hourly).sel(time=modes.pcs.time), modes.pcs, atol=1e-8)


def test_years_of_360_days_are_years():
    months = xr.date_range("2001", periods=480, freq="MS", calendar="360_day")
    monthly = field((480, 3, 4), land=0).assign_coords(time=months)
    yearly, modes = means(monthly, average="1Y"), monthly.eof.fit(n_modes=2, average="5Y")
    assert_close(means(yearly, average="10Y").values, monthly.coarsen(time=120).mean().values)
    np.testing.assert_allclose(modes.project(means(monthly, average="5Y")), modes.pcs, atol=1e-8)


@pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
@pytest.mark.parametrize("bounds", [(0, 120), (12, 108)], ids=["whole days", "first and last noon"])
@pytest.mark.parametrize("dated", [12, 60, 108])
def test_pentads_cover_the_days_of_their_bounds_wherever_they_are_dated(daily, bounds, dated):
    def pentads(days):
        starts, hour = days.time.values[:1400:5], np.timedelta64(1, "h")
        dataset = days[:1400].coarsen(time=5).mean().to_dataset()
        dataset["edges"] = ("time", "nv"), starts[:, None] + np.array(bounds) * hour
        return dataset.assign_coords(time=("time", starts + dated * hour, {"bounds": "edges"}))

    expected = daily[:1400].eof.fit(n_modes=2, average="10D")
    xr.testing.assert_allclose(pentads(daily).eof.fit(n_modes=2, average="10D").pcs, expected.pcs)
    np.testing.assert_allclose(expected.project(pentads(daily)), expected.pcs, atol=1e-8)
    with pytest.raises(EofError, match="straddle"):
        expected.project(pentads(daily[1:]))


@pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
def test_timestamps_that_left_their_bounds_behind_count_as_given():
    data = field((80, 3, 4), land=0, freq="3h")
    starts, hour = data.time.values, np.timedelta64(1, "h")
    dataset = data.to_dataset().assign(time_bnds=(("time", "nv"), np.c_[starts, starts + 3 * hour]))
    local = dataset.assign_coords(time=starts + 10 * hour)
    assert_close(means(local, average="1D")[0].values, data[5:13].mean("time").values)
