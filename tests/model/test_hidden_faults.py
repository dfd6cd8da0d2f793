"""Faults that only the bounds or the values show, each beside the ordinary data that looks most like it."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, on_grid, quietly

import eofkit
from eofkit import EofError, EofWarning


def noise(n_steps=120, shape=(6, 8), seed=0, **labels):
    return on_grid(np.random.default_rng(seed).normal(size=(n_steps, *shape)), **labels)


def with_bounds(field, starts, ends):
    dataset = field.to_dataset().assign(time_bnds=(("time", "bnds"), np.c_[starts, ends]))
    dataset.time.attrs["bounds"] = "time_bnds"
    return dataset


@pytest.fixture
def monthly():
    field = noise()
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
    hourly = noise(600, freq="h")
    means = hourly.resample(time="6h").mean()
    field = with_bounds(means, means.time.values, means.time.values + np.timedelta64(6, "h"))
    with pytest.raises(EofError, match="means of 6 hours"):
        field.eof.regress(hourly[:, 0, 0].drop_vars(["lat", "lon"]))
    with quietly():
        maps = field.eof.regress(means[5:, 0, 0].drop_vars(["lat", "lon"]))
    assert maps.correlation[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("amplitude", [0, 2])
def test_a_diurnal_cycle_does_not_stay_in_the_pcs(amplitude):
    modes = noise(300, freq="D").eof.fit(n_modes=2)
    new = noise(160, freq="6h", seed=1)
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
        noise().assign_coords(time=np.datetime64("2000-01-01") + days.astype("m8[D]")).eof.fit(n_modes=2)


def test_an_own_climatology_is_of_the_whole_record_without_the_base_period():
    field = noise(360)
    modes = field.eof.fit(n_modes=2, base_period=("1980", "1999"))
    with pytest.warns(EofWarning, match="whole record"):
        assert abs(modes.project(field[240:], mean="own").mean("time")).max() < 1e-8


def test_an_own_climatology_is_not_of_a_part_of_the_base_period():
    modes = noise(360).eof.fit(n_modes=2, base_period=("1980", "1999"))
    with pytest.raises(EofError, match="holds too little"):
        modes.project(noise(360)[120:], mean="own")


GRID = noise(shape=(9, 12)).assign_coords(lat=np.linspace(-80.0, 80, 9), lon=np.arange(12) * 30.0)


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
        noise(shape=(179, 12)).rename(lat="y", lon="x").assign_coords(y=np.arange(-89, 90), x=np.arange(12) * 30),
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


@pytest.mark.parametrize("options", [{}, {"season": "JJA"}])
@pytest.mark.parametrize(("mean", "factor", "offset"), [(1010, 100, 0), (25, 1, 273.15), (0, 86400, 0)])
def test_units_that_change_within_a_record_are_refused(mean, factor, offset, options):
    field = abs(noise(240) + mean).drop_attrs()
    mixed = xr.concat([field[:120], factor * field[120:] + offset], "time")
    with pytest.raises(EofError, match=r"changes its size .* at .*19(89|90)"):
        mixed.eof.fit(n_modes=2, **options)
    with pytest.raises(EofError, match="units"):
        field.eof.fit(n_modes=2).project(mixed[:150])


def test_files_without_units_must_agree(tmp_path):
    field = (noise() + 1010).drop_attrs()
    field[:60].to_netcdf(tmp_path / "a.nc")
    (100 * field[60:]).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(EofError, match="100-fold"):
        eofkit.open_field(tmp_path / "*.nc").eof.fit(n_modes=2)


def test_a_dry_season_and_a_declared_jump_are_data():
    rain = abs(noise(24))
    assert (rain * np.where(rain.time.dt.month <= 6, 0.01, 1)[:, None, None]).eof.fit(n_modes=2).pcs.notnull().all()
    jump = (noise() + 100 * (np.arange(120) >= 60)[:, None, None]).assign_attrs(valid_range=[-200, 200])
    assert jump.eof.fit(n_modes=2).variance_fraction[0] > 0.99


def test_a_flag_just_above_full_cover_is_refused():
    ice = (50 + 60 * noise()).clip(0, 100).assign_attrs(units="%")
    assert ice.eof.fit(n_modes=2).pcs.notnull().all()
    ice[::5, 0, :3] = 120
    with pytest.raises(EofError, match="holds 120"):
        ice.eof.fit(n_modes=2)


def test_zeros_for_land_are_not_interpolated():
    field = noise() + 20
    modes = field.eof.fit(n_modes=2)
    other = field.assign_coords(lon=field.lon + 3).where(field.lat > field.lat[1], 0)
    with pytest.raises(EofError, match="always 0"):
        modes.project(other)
    with quietly():
        assert modes.project(other.where(other != 0)).notnull().all()


def test_zeros_in_a_single_map_are_refused():
    field = noise() + 288
    one = field[7].copy()
    one[2, 3] = 0
    with pytest.raises(EofError, match="1 zero where"):
        field.eof.fit(n_modes=2).project(one)


def test_means_over_hours_must_be_dated_alike():
    field, hours = noise(freq="3h"), np.timedelta64(3, "h")
    at_start = with_bounds(field, field.time.values, field.time.values + hours)
    at_end = with_bounds(field, field.time.values - hours, field.time.values)
    with pytest.raises(EofError, match="dated at the start of its means, and the other at the end"):
        at_start.eof.mca(at_end, n_modes=1)


def test_the_polar_night_and_a_passing_front_are_data():
    sunshine = (200 + 5 * noise()) * np.array([1, 1, 1, 0.5, 0.03, 0])[:, None]
    with quietly():
        assert sunshine.eof.fit(n_modes=2).project(sunshine.assign_coords(lon=sunshine.lon + 3)).notnull().all()
    rain = abs(noise(72, freq="h")) * np.where(np.arange(72) // 12 == 3, 500, 1)[:, None, None]
    assert rain.rename("pr").assign_attrs(units="mm").eof.fit(n_modes=2).pcs.notnull().all()


def test_a_few_months_of_rain_in_other_units_are_refused():
    rain = abs(noise(240)) ** 2 * np.where(np.arange(240) >= 232, 86400, 1)[:, None, None]
    with pytest.raises(EofError, match="changes its size"):
        rain.eof.fit(n_modes=2)


@pytest.mark.parametrize("blank", [np.s_[60:72], np.s_[60, :3]])
def test_a_stretch_or_a_part_of_blank_maps_is_refused(blank):
    field = noise() + 20
    field[blank] = 0
    with pytest.raises(EofError, match="holds 0 at time=1985-01"):
        field.eof.fit(n_modes=2)
    with pytest.raises(EofError, match="holds 0 at time=1985-01"):
        (noise() + 20).eof.fit(n_modes=2).project(field[55:61])


@pytest.mark.parametrize("n_steps", [1, 3])
@pytest.mark.parametrize(
    ("name", "units", "mean", "factor", "offset"),
    [("slp", "hPa", 1010, 100, 0), ("t", "degC", 9, 1, 273.15), ("t", "K", 290, 1, -273.15)],
)
def test_the_latest_steps_in_other_units_are_refused(name, units, mean, factor, offset, n_steps):
    field = (3 * noise() + mean).rename(name).assign_attrs(units=units)
    modes = field.eof.fit(n_modes=2)
    field[-n_steps:] = factor * field[-n_steps:] + offset
    for call in (lambda: field.eof.fit(n_modes=2), lambda: modes.project(field[-24:])):
        with pytest.raises(EofError, match="changes its size"):
            call()


@pytest.mark.parametrize("code", [-5, -32.768])
def test_a_code_is_judged_against_its_own_cell(code):
    field = 0.3 * noise() + np.array([-1, 10, 28, 28, 10, -1])[:, None]
    field[::20, 2, 3] = code
    with pytest.raises(EofError, match=f"holds {code}"):
        field.eof.fit(n_modes=2)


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
        noise().rename("t").assign_coords(time=edges[1:] + np.timedelta64(late, "h")), starts, edges[1:]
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
        with_bounds(noise().assign_coords(time=each), edges[:-1], edges[1:]) for each in (edges[:-1], edges[1:])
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
        noise().assign_coords(time=xr.Variable("time", time, each, stored)) for each in (attrs, attrs | {"axis": "T"})
    )
    with pytest.raises(EofError, match="ends of their months"):
        cesm.eof.fit(n_modes=2, season="JJA")
    for field in (cmip, cesm.resample(time="MS").mean()):
        assert field.eof.fit(n_modes=2, season="JJA").pcs.sizes["time"] == 10


def test_timestamps_that_cdo_has_moved_back_are_not_moved_again():
    edges = xr.date_range("1979-12", periods=121, freq="MS").values
    moved = with_bounds(noise(), edges[:-1], edges[1:]).assign_attrs(history="cdo shifttime,-1mon in.nc out.nc")
    assert moved.eof.fit(n_modes=1).pcs.time.equals(noise().time)


def test_an_annual_mean_without_its_dataset_is_no_summer(tmp_path):
    edges = xr.date_range("1980", periods=31, freq="YS").values
    field = noise(30).rename("t").assign_coords(time=edges[:-1] + np.timedelta64(196, "D"))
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
    modes, day = noise(300, freq="D").eof.fit(n_modes=2), noise(4, freq="6h", seed=1)
    assert modes.project(day).notnull().all()
    with pytest.raises(EofError, match="diurnal cycle"):
        modes.project(day + 8 * np.cos(2 * np.pi * day.time.dt.hour / 24) * modes.patterns.sel(mode=1, drop=True))


@pytest.mark.parametrize(
    ("fitted", "other", "units"),
    [
        ("tas", "tasmax", "K"),
        ("mn2t", "mx2t", "K"),
        ("t2m", "d2m", "K"),
        ("t2m", "t850", "K"),
        ("rlut", "rlds", "W m-2"),
        ("rlut", "rsdt", "W m-2"),
    ],
)
def test_a_related_quantity_is_another(fitted, other, units):
    field = (noise() + 280).assign_attrs(units=units)
    with pytest.raises(EofError, match="Give the same"):
        field.rename(fitted).eof.fit(n_modes=2).project(field.rename(other))


@pytest.mark.parametrize(("form", "fraction"), [("%Y%j", 0), ("%Y%m%d", 0.5)])
def test_more_numbers_that_are_dates(form, fraction):
    field = noise(500, freq="D") + 0.1 * np.arange(500)[:, None, None]
    numbered = field.assign_coords(time=field.time.dt.strftime(form).values.astype(int) + fraction)
    assert_close(numbered.eof.fit(n_modes=2, detrend=1).eigenvalues, field.eof.fit(n_modes=2, detrend=1).eigenvalues)


@pytest.mark.parametrize("name", ["record", "sim"])
def test_more_names_of_members(name):
    with pytest.warns(eofkit.EofNotice, match="pooled as samples"):
        assert xr.concat([noise(), noise(seed=1)], name).eof.fit(n_modes=2).pcs.dims == (name, "time", "mode")


def test_a_box_at_sea_needs_most_of_its_cells():
    grid = {"lat": np.arange(-10.0, 11, 2), "lon": np.arange(180.0, 260, 2)}
    sst = (noise(shape=(11, 40)) + 26).assign_coords(grid).rename("sst").assign_attrs(units="degC")
    with pytest.raises(EofError, match="only 54% of the cells"):
        sst.where(sst.lon < 217).eof.recipe("nino34")


def test_short_running_means_are_not_compared_with_days():
    daily = noise(300, freq="D")
    smooth, days = daily.rolling(time=5, center=True).mean()[2:-2], daily.time.values
    running = with_bounds(smooth, days[:-4], days[4:] + np.timedelta64(1, "D"))
    for call in (daily.eof.fit(n_modes=1).compare, daily[2:-2].eof.mca):
        with pytest.raises(EofError, match="running means of 5 days"):
            call(running)


@pytest.mark.parametrize(
    ("name", "units", "usual", "factor"),
    [("siconc", "%", 90, 0), ("rsds", "W m-2", 300, 0), ("aod", "1", 30, 15), ("ssta", "K", 0, 40)],
)
def test_events_and_melting_are_data(name, units, usual, factor):
    field = (usual + 0.1 * noise(freq="3h")).rename(name).assign_attrs(units=units)
    field[60:63] *= factor
    assert field.eof.fit(n_modes=2).pcs.notnull().all()


@pytest.mark.parametrize(("name", "units"), [("hurs", "%"), ("rsds", "W m-2")])
def test_a_blank_month_of_humidity_or_sunshine_is_refused(name, units):
    field = (noise() + 80).rename(name).assign_attrs(units=units)
    field[60] = 0
    with pytest.raises(EofError, match="holds 0"):
        field.eof.fit(n_modes=2)


def test_running_means_of_redated_months_are_still_running(running):
    with pytest.raises(EofError, match="running means"):
        running.assign_attrs(history="cdo shifttime,-1mon a.nc b.nc").eof.fit(n_modes=2, season="DJF")


def test_annual_means_of_redated_months_are_of_calendar_years():
    edges = xr.date_range("1979-12", periods=31, freq="12MS").values
    field = noise(30).assign_coords(time=edges[:-1] + np.timedelta64(198, "D"))
    years = with_bounds(field, edges[:-1], edges[1:]).assign_attrs(history="cdo yearmean -shifttime,-1mon a.nc b.nc")
    assert years.eof.fit(n_modes=1).pcs.time.averaging_interval.startswith("12 months from January")


def test_a_part_of_a_season_at_either_end_is_left_out(tmp_path):
    edges = np.r_[
        np.datetime64("1980-01"), np.arange("1980-03", "1990-01", 3, "M8[M]"), np.datetime64("1990-01")
    ].astype("M8[ns]")
    field = noise(41).assign_coords(time=edges[:-1] + np.diff(edges) / 2)
    for name, part in (("a", slice(20)), ("b", slice(20, None))):
        dataset = with_bounds(field, edges[:-1], edges[1:]).isel(time=part)
        dataset.to_netcdf(tmp_path / f"{name}.nc", encoding={"time": {"units": "hours since 1980-01-01"}})
    whole, expected = with_bounds(field, edges[:-1], edges[1:]), field[4:-1:4].eof.fit(n_modes=2).eigenvalues
    with pytest.warns(eofkit.EofNotice, match="of only a part of a season"):
        opened, first = eofkit.open_field(tmp_path / "*.nc"), eofkit.open_field(tmp_path / "a.nc")
        assert_close(whole.eof.fit(n_modes=2, season="DJF").eigenvalues, expected)
    assert_close(opened, field[1:-1])
    assert_close(first, field[1:20])
    assert_close(opened.eof.fit(n_modes=2, season="DJF").eigenvalues, expected)
