"""Means over intervals that their timestamps do not show."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, quietly, white_noise

import eofkit
from eofkit import EofError, EofWarning


def with_bounds(field, starts, ends):
    dataset = field.to_dataset().assign(time_bnds=(("time", "bnds"), np.c_[starts, ends]))
    dataset.time.attrs["bounds"] = "time_bnds"
    return dataset


@pytest.fixture
def monthly():
    field = white_noise()
    field = field + 10 * np.cos(2 * np.pi * field.time.dt.month / 12)
    return field.rename("t").assign_attrs(units="K").assign_coords(time=field.time + np.timedelta64(348, "h"))


@pytest.fixture
def running(monthly):
    edges = xr.date_range("1980", periods=121, freq="MS").values
    return with_bounds(monthly.rolling(time=3, center=True).mean()[1:-1], edges[:-3], edges[3:])


def test_running_means_are_not_months(monthly, running, tmp_path):
    modes = monthly.eof.fit(n_modes=2, deseason=True)
    running.to_netcdf(tmp_path / "t.nc", encoding={"time": {"units": "hours since 1980-01-01"}})
    for field in (running, eofkit.open_field(tmp_path / "t.nc"), xr.load_dataset(tmp_path / "t.nc").t):
        for call in (modes.project, modes.compare):
            with pytest.raises(EofError, match=r"running means of 9\d days"):
                call(field)
        with pytest.raises(EofError, match="running means"):
            field.eof.fit(n_modes=2, season="DJF")
    assert abs(modes.project(running, mean="own").groupby("time.month").mean()).max() < 1e-8


def test_running_means_meet_their_own_modes(monthly, running):
    modes = running.eof.fit(n_modes=2, deseason=True)
    assert_close(modes.project(running), modes.pcs)
    with pytest.raises(EofError, match="no bounds of running means"):
        modes.project(monthly)


def test_means_of_six_hours_are_not_paired_with_hours():
    hourly = white_noise(600, freq="h")
    means = hourly.resample(time="6h").mean()
    field = with_bounds(means, means.time.values, means.time.values + np.timedelta64(6, "h"))
    with pytest.raises(EofError, match="means of 6 hours"):
        field.eof.regress(hourly[:, 0, 0].drop_vars(["lat", "lon"]))
    with quietly():
        maps = field.eof.regress(means[5:, 0, 0].drop_vars(["lat", "lon"]))
    assert maps.correlation[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("amplitude", [0, 2])
def test_a_diurnal_cycle_does_not_stay_in_the_pcs(amplitude):
    modes = white_noise(300, freq="D").eof.fit(n_modes=2)
    new = white_noise(160, freq="6h", seed=1)
    new = new + amplitude * np.cos(2 * np.pi * new.time.dt.hour / 24) * modes.patterns.sel(mode=2, drop=True)
    if amplitude:
        with pytest.raises(EofError, match="diurnal cycle"):
            modes.project(new)
        with pytest.raises(EofError, match="diurnal cycle"):
            modes.project(new, mean="own")
        new = new.resample(time="D").mean()
    assert modes.project(new).notnull().all()


def test_weeks_followed_by_pentads_are_mixed():
    days = np.r_[np.arange(60) * 7, 420 + np.arange(60) * 5]
    with pytest.raises(EofError, match="mixes frequencies"):
        white_noise().assign_coords(time=np.datetime64("2000-01-01") + days.astype("m8[D]")).eof.fit(n_modes=2)


def test_an_own_climatology_is_of_the_whole_record_without_the_base_period():
    field = white_noise(360)
    modes = field.eof.fit(n_modes=2, base_period=("1980", "1999"))
    with pytest.warns(EofWarning, match="whole record"):
        assert abs(modes.project(field[240:], mean="own").mean("time")).max() < 1e-8


def test_an_own_climatology_is_not_of_a_part_of_the_base_period():
    modes = white_noise(360).eof.fit(n_modes=2, base_period=("1980", "1999"))
    with pytest.raises(EofError, match="holds too little"):
        modes.project(white_noise(360)[120:], mean="own")


def test_means_over_hours_must_be_dated_alike():
    field, hours = white_noise(freq="3h"), np.timedelta64(3, "h")
    at_start = with_bounds(field, field.time.values, field.time.values + hours)
    at_end = with_bounds(field, field.time.values - hours, field.time.values)
    with pytest.raises(EofError, match="dated at the start of its means, and the other at the end"):
        at_start.eof.mca(at_end, n_modes=1)


def correlation_with_start_dated(field, starts):
    index = xr.DataArray(field.values[:, 0, 0], {"time": starts}, name="index")
    with quietly():
        return float(field.eof.regress(index).correlation[0, 0])


@pytest.mark.parametrize("decode_coords", [True, "all"])
@pytest.mark.parametrize(("freq", "late", "has_initial_state"), [("D", 0, False), ("D", 0, True), ("MS", 12, False)])
def test_means_that_are_dated_at_or_past_their_end(freq, late, has_initial_state, decode_coords, tmp_path):
    edges = xr.date_range("1980", periods=121, freq=freq).values
    starts = np.r_[edges[1 if has_initial_state else 0], edges[1:-1]]
    dataset = with_bounds(
        white_noise().rename("t").assign_coords(time=edges[1:] + np.timedelta64(late, "h")), starts, edges[1:]
    )
    dataset.to_netcdf(tmp_path / "t.nc", encoding={"time": {"units": "hours since 1980-01-01"}})
    with quietly():
        fields = eofkit.open_field(tmp_path / "t.nc"), xr.load_dataset(tmp_path / "t.nc", decode_coords=decode_coords).t
    for field in fields:
        assert correlation_with_start_dated(field, edges[:-1]) == pytest.approx(1)


@pytest.mark.parametrize(("first", "freq"), [("1980-01-01", "5D"), ("1980-01-01 12:00", "D")])
def test_means_over_days_must_be_dated_alike(first, freq):
    edges = xr.date_range(first, periods=121, freq=freq).values
    at_start, at_end = (
        with_bounds(white_noise().assign_coords(time=each), edges[:-1], edges[1:]) for each in (edges[:-1], edges[1:])
    )
    with pytest.raises(EofError, match="dated at the start of its means, and the other at the end"):
        at_start.eof.mca(at_end, n_modes=1)
    redated = at_end.assign_coords(time=at_end.time_bnds[:, 0].values)
    assert at_start.eof.mca(redated, n_modes=1).correlation.item() == pytest.approx(1)


def test_cesm_is_known_by_its_attributes():
    time = xr.date_range("1980", periods=120, freq="MS", calendar="noleap", use_cftime=True)
    attrs = {"long_name": "time", "bounds": "time_bnds"}
    stored = {"units": "days since 1980-01-01"}
    cesm, cmip = (
        white_noise().assign_coords(time=xr.Variable("time", time, each, stored))
        for each in (attrs, attrs | {"axis": "T"})
    )
    with pytest.raises(EofError, match="ends of their months"):
        cesm.eof.fit(n_modes=2, season="JJA")
    for field in (cmip, cesm.resample(time="MS").mean()):
        assert field.eof.fit(n_modes=2, season="JJA").pcs.sizes["time"] == 10


def test_timestamps_that_cdo_has_moved_back_are_not_moved_again():
    edges = xr.date_range("1979-12", periods=121, freq="MS").values
    moved = with_bounds(white_noise(), edges[:-1], edges[1:]).assign_attrs(history="cdo shifttime,-1mon in.nc out.nc")
    assert moved.eof.fit(n_modes=1).pcs.time.equals(white_noise().time)


def test_an_annual_mean_without_its_dataset_is_no_summer(tmp_path):
    edges = xr.date_range("1980", periods=31, freq="YS").values
    field = white_noise(30).rename("t").assign_coords(time=edges[:-1] + np.timedelta64(196, "D"))
    with_bounds(field, edges[:-1], edges[1:]).to_netcdf(
        tmp_path / "t.nc", encoding={"time": {"units": "days since 1980-01-01"}}
    )
    with pytest.raises(EofError, match="means of 12 months"):
        xr.load_dataset(tmp_path / "t.nc").t.eof.fit(n_modes=2, season="JJA")


def test_running_means_are_not_coupled_with_months(monthly, running):
    with pytest.raises(EofError, match="running means"):
        monthly[1:-1].eof.mca(running, n_modes=1)
    assert running.eof.mca(running, n_modes=1).correlation.item() == pytest.approx(1)


def test_one_day_can_show_a_diurnal_cycle():
    modes, day = white_noise(300, freq="D").eof.fit(n_modes=2), white_noise(4, freq="6h", seed=1)
    assert modes.project(day).notnull().all()
    with pytest.raises(EofError, match="diurnal cycle"):
        modes.project(day + 8 * np.cos(2 * np.pi * day.time.dt.hour / 24) * modes.patterns.sel(mode=1, drop=True))


@pytest.mark.parametrize(("form", "fraction"), [("%Y%j", 0), ("%Y%m%d", 0.5)])
def test_more_numbers_that_are_dates(form, fraction):
    field = white_noise(500, freq="D") + 0.1 * np.arange(500)[:, None, None]
    numbered = field.assign_coords(time=field.time.dt.strftime(form).values.astype(int) + fraction)
    assert_close(numbered.eof.fit(n_modes=2, detrend=1).eigenvalues, field.eof.fit(n_modes=2, detrend=1).eigenvalues)


def test_short_running_means_are_not_compared_with_days():
    daily = white_noise(300, freq="D")
    smooth, days = daily.rolling(time=5, center=True).mean()[2:-2], daily.time.values
    running = with_bounds(smooth, days[:-4], days[4:] + np.timedelta64(1, "D"))
    for call in (daily.eof.fit(n_modes=1).compare, daily[2:-2].eof.mca):
        with pytest.raises(EofError, match="running means of 5 days"):
            call(running)


def test_running_means_of_redated_months_are_still_running(running):
    with pytest.raises(EofError, match="running means"):
        running.assign_attrs(history="cdo shifttime,-1mon a.nc b.nc").eof.fit(n_modes=2, season="DJF")


def test_annual_means_of_redated_months_are_of_calendar_years():
    edges = xr.date_range("1979-12", periods=31, freq="12MS").values
    field = white_noise(30).assign_coords(time=edges[:-1] + np.timedelta64(198, "D"))
    years = with_bounds(field, edges[:-1], edges[1:]).assign_attrs(history="cdo yearmean -shifttime,-1mon a.nc b.nc")
    assert years.eof.fit(n_modes=1).pcs.time.averaging_interval.startswith("12 months from January")


@pytest.mark.parametrize("second", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_part_of_a_season_at_either_end_is_left_out(second, tmp_path):
    edges = np.r_[
        np.datetime64("1980-01"), np.arange("1980-03", "1990-01", 3, "M8[M]"), np.datetime64("1990-01")
    ].astype("M8[ns]")
    field = white_noise(41).assign_coords(time=edges[:-1] + np.diff(edges) / 2)
    for name, part, form in (("a", slice(20), "NETCDF4"), ("b", slice(20, 30), second), ("c", slice(30, None), second)):
        dataset = with_bounds(field, edges[:-1], edges[1:]).isel(time=part)
        dataset.to_netcdf(tmp_path / f"{name}.nc", format=form, encoding={"time": {"units": "hours since 1980-01-01"}})
    whole, expected = with_bounds(field, edges[:-1], edges[1:]), field[4:-1:4].eof.fit(n_modes=2).eigenvalues
    with pytest.warns(eofkit.EofNotice, match="of only a part of a month, a season"):
        opened, first = eofkit.open_field(tmp_path / "*.nc"), eofkit.open_field(tmp_path / "a.nc")
        without_end = eofkit.open_field(tmp_path / "[ab].nc")
        assert_close(whole.eof.fit(n_modes=2, season="DJF").eigenvalues, expected)
    assert_close(opened, field[1:-1])
    assert_close(first, field[1:20])
    assert_close(without_end, field[1:30])
    assert_close(opened.eof.fit(n_modes=2, season="DJF").eigenvalues, expected)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("place", [0, 0.5, 1])
@pytest.mark.parametrize(("rows", "unwritten"), [(np.s_[1:3], 0), (np.s_[-1, 1], 0), (np.s_[-1], np.nan)])
def test_bounds_that_were_never_written_change_nothing(calendar, place, rows, unwritten, tmp_path):
    dates = xr.date_range("1980", periods=121, freq="MS", calendar=calendar, use_cftime=True)
    edges = np.array([(date - dates[0]).days for date in dates], float)
    dataset = with_bounds(white_noise().assign_coords(time=edges[:-1] + place * np.diff(edges)), edges[:-1], edges[1:])
    dataset.time.attrs |= {"units": "days since 1980-01-01", "calendar": calendar}
    dataset.time_bnds[rows] = unwritten
    dataset.to_netcdf(tmp_path / "t.nc")
    with quietly():
        expected, loaded = white_noise().eof.fit(n_modes=1, season="JFM"), xr.load_dataset(tmp_path / "t.nc")
        for field in (loaded, loaded.t, eofkit.open_field(tmp_path / "t.nc")):
            assert_close(field.eof.fit(n_modes=1, season="JFM").eigenvalues, expected.eigenvalues)


@pytest.mark.parametrize("unwritten", [np.inf, 9.969209968386869e36])
def test_a_fill_value_among_the_bounds_hides_no_end_stamps(unwritten, tmp_path):
    edges = (xr.date_range("1980", periods=121, freq="MS").values - np.datetime64("1980")) / np.timedelta64(1, "D")
    dataset = with_bounds(white_noise().assign_coords(time=edges[1:]), edges[:-1], edges[1:])
    dataset.time.attrs["units"] = "days since 1980-01-01"
    dataset.time_bnds[-1] = unwritten
    dataset.to_netcdf(tmp_path / "t.nc")
    with quietly():
        assert eofkit.open_field(tmp_path / "t.nc").time.dt.month.values.tolist() == 10 * list(range(1, 13))


@pytest.mark.parametrize(("n_months", "first"), [(12, "1980-07-02"), (24, "1980-12-31T12")])
def test_running_means_of_years_are_no_climatology(n_months, first):
    edges = xr.date_range("1980", periods=120 + n_months, freq="MS").values
    running = with_bounds(white_noise().assign_coords(time=edges[n_months:]), edges[:-n_months], edges[n_months:])
    with quietly():
        assert running.eof.fit(n_modes=1).pcs.time[0] == np.datetime64(first)


@pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
@pytest.mark.parametrize("index", [0, [0]])
@pytest.mark.parametrize(("first", "expected"), [("1981-01", "2010-01"), ("2009-12", "2009-12")])
def test_a_single_map_moves_into_its_month_unless_it_is_a_climatologys(first, expected, index):
    field = white_noise(120)
    edges = np.array([[first, "2010-01"]], "M8[ns]")
    single = field[:1].assign_coords(time=("time", edges[:, 1], {"bounds": "edges"})).to_dataset()
    pcs = field.eof.fit(n_modes=2).project(single.assign(edges=(("time", "nv"), edges)).isel(time=index))
    assert pcs.time.dt.strftime("%Y-%m").item() == expected
