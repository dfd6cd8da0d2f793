"""The rmm and qbo recipes, their two steps, given patterns, phases, and composites by group."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from planted import assert_close, field, quietly, red_noise, reloaded

import eofkit
from eofkit import EofError, EofNotice, EofWarning

LAT, LON = np.arange(-20.0, 21, 5), np.arange(0.0, 360, 15)


def mjo(n_days=1100, speed=1, start="2000-01-01", seed=0):
    """A wave that circles the globe in 45 days, over an annual cycle, a slow swing and noise."""
    random, days = np.random.default_rng(seed), np.arange(n_days)[:, None, None]
    angle, envelope = np.deg2rad(LON) - speed * 2 * np.pi * days / 45, np.exp(-((LAT[:, None] / 15) ** 2))
    slow = np.cos(2 * np.pi * days / 365.25 + LAT[:, None] / 9) + np.sin(days / 200) * np.cos(np.deg2rad(LON))
    waves = {"olr": (240, 20, 0, "W m-2"), "u850": (-3, 2, np.pi / 2, "m s-1"), "u200": (5, 6, -np.pi / 2, "m s-1")}
    coords = {"time": pd.date_range(start, periods=n_days), "lat": LAT, "lon": LON}
    return xr.Dataset(
        {
            name: (tuple(coords), mean + size * (slow - envelope * np.cos(angle + shift) + noise), {"units": units})
            for (name, (mean, size, shift, units)), noise in zip(
                waves.items(), random.normal(size=(3, n_days, len(LAT), len(LON))), strict=True
            )
        },
        coords,
    )


@pytest.fixture(scope="module")
def daily():
    return mjo()


@pytest.fixture(scope="module")
def rmm(daily):
    with quietly():
        return daily.eof.recipe("rmm")


def test_rmm_is_that_of_plain_numpy(daily, rmm):
    turn = 2 * np.pi * (daily.time.dt.dayofyear.values - 1) / (365 + daily.time.dt.is_leap_year.values)
    basis = np.column_stack([wave(n * turn) for n in range(4) for wave in (np.cos, np.sin)])
    parts = []
    for data in daily.sel(lat=slice(-15, 15)).values():
        values = np.average(data, axis=1, weights=np.cos(np.deg2rad(data.lat)))
        values -= basis @ np.linalg.lstsq(basis, values)[0]
        values = np.array([values[day] - values[day - 120 : day].mean(axis=0) for day in range(120, len(values))])
        parts.append((values - values.mean(axis=0)) / np.sqrt(values.var(axis=0).mean()))
    left, sizes, _ = np.linalg.svd(np.hstack(parts), full_matrices=False)
    assert rmm.pcs.time[0] == daily.time[120]
    assert_close(left[:, :2] @ left[:, :2].T @ rmm.pcs.values, rmm.pcs.values, 1e-6)
    assert_close(np.cov(rmm.pcs.values.T), np.eye(2), 1e-6)
    assert rmm.variance_fraction.sum() == pytest.approx((sizes[:2] ** 2).sum() / (sizes**2).sum())
    assert rmm.pcs.mode_name.values.tolist() == rmm.patterns.mode_name.values.tolist() == ["RMM1", "RMM2"]


@pytest.mark.parametrize("start", ["2000-01-01", "2003-05-17"])
def test_convection_moves_east_through_the_phases(start):
    data = mjo(800, start=start, seed=int(start[3]))
    with quietly():
        modes = data.eof.recipe("rmm")
        found = eofkit.oscillation(modes)
        by_phase = data.olr.eof.composite(found.phase, mean_over="lat", deseason=True)
    assert modes.patterns.olr.sel(mode=1).idxmin("lon") in (120, 135, 150)
    assert 2 * np.pi / np.diff(np.unwrap(found.angle)).mean() == pytest.approx(45, rel=0.01)
    centres = -np.angle(by_phase.composite.values @ np.exp(-1j * np.deg2rad(LON)) * -1, deg=True) % 360
    assert_close(centres, (135 + 45 * (np.arange(1, 9) - 4.5)) % 360, 0.02)


def test_a_westward_wave_is_not_taken_for_the_mjo():
    with quietly(), pytest.warns(EofWarning, match="not clearly the rmm"):
        mjo(800, speed=-1).eof.recipe("rmm")


def on_levels(data):
    levels = xr.DataArray([85000.0, 50000.0, 20000.0], dims="plev", attrs={"units": "Pa"})
    return xr.Dataset({"rlut": data.olr, "ua": xr.concat([data.u850, data.u850 * 0, data.u200], levels)})


def test_a_forecast_joined_to_120_observed_days(daily, rmm, tmp_path):
    joined = daily.isel(time=slice(-150, None))
    for modes, given in ((rmm, joined), (reloaded(rmm, tmp_path), on_levels(joined))):
        with pytest.warns(EofNotice, match="Left out 120 steps"):
            xr.testing.assert_allclose(modes.project(given), rmm.pcs[-30:])
    for short in (joined.isel(time=slice(-120, None)), joined.isel(time=np.r_[:80, 120:150])):
        with quietly(), pytest.raises(EofError, match="Join the observations"):
            rmm.project(short)
    with pytest.raises(EofError, match=r"over the latitudes -2\.5 to 17\.5"):
        rmm.project(joined.sel(lat=slice(0, None)))


def test_rmm_finds_its_fields(daily, rmm):
    band = daily.sel(lat=slice(-15, 15))
    with quietly():
        for given in (on_levels(daily), band.weighted(np.cos(np.deg2rad(band.lat))).mean("lat", keep_attrs=True)):
            assert_close(given.eof.recipe("rmm").pcs, rmm.pcs)
        assert_close(daily.chunk(time=300).eof.recipe(["u200", "olr", "u850"], "rmm").pcs, rmm.pcs)
    for given, message in (
        (daily[["olr", "u850"]], "needs the eastward wind at 200 hPa"),
        (daily.sel(lon=slice(60, 200)), "covers only"),
        (daily.resample(time="MS").mean(), "needs daily fields"),
    ):
        with pytest.raises(EofError, match=message):
            given.eof.recipe("rmm")


def test_the_qbo(real_data):
    winds = xr.load_dataset(real_data / "oscillations/qbo_winds.nc").sel(time=slice("1956", "1990"))
    qbo = winds.eof.recipe("qbo")
    assert qbo.variance_fraction.values.round(3).tolist() == [0.577, 0.361]
    turns = np.unwrap(eofkit.oscillation(qbo).angle) / (2 * np.pi)
    assert (len(turns) - 1) / (turns[-1] - turns[0]) == pytest.approx(28.2, abs=0.1)

    model = winds.u.drop_sel(pressure=[40, 15]).reset_coords(drop=True).rename(pressure="plev")
    model = model.assign_coords(plev=("plev", model.plev.values * 100.0, {"units": "Pa"}))
    spread = model * xr.DataArray([[9, 9], [1, 1], [1, 1]], {"lat": [-10, 0, 4], "lon": [0, 180]})
    with pytest.warns(EofNotice, match="lacks 40, 15 hPa"):
        own = spread.rename("ua").eof.recipe("qbo")
    expected = model.sel(plev=[7000, 5000, 3000, 2000, 1000]).eof.fit(n_modes=2, deseason=True)
    assert_close(abs(own.pcs), abs(expected.pcs))
    with quietly():
        assert xr.corr(qbo.project(model), qbo.pcs, "time").min() > 0.98
    with pytest.raises(EofError, match="3 or more of"):
        winds.u.sel(pressure=[50, 30]).eof.recipe("qbo")


def test_phases_are_the_bureaus(real_data):
    with quietly():
        rmm1, rmm2, phase, amplitude = eofkit.open_index(real_data / "oscillations/bom_rmm.txt").values()
    found = eofkit.oscillation([rmm1, rmm2])
    np.testing.assert_array_equal(found.phase, phase)
    np.testing.assert_allclose(found.amplitude, amplitude, atol=2e-5)


def test_oscillation_takes_two_series():
    angles = np.deg2rad([-179, -136, -134, -1, 1, 179, np.nan])
    pc = xr.DataArray(2 * np.exp(1j * angles), dims="time")
    np.testing.assert_array_equal(eofkit.oscillation(pc).phase, [1, 1, 2, 4, 5, 8, np.nan])
    np.testing.assert_allclose(eofkit.oscillation(pd.DataFrame({"a": pc.real, "b": pc.imag})).angle, angles)
    xr.testing.assert_allclose(eofkit.oscillation(eofkit.oscillation(pc)), eofkit.oscillation(pc))
    with pytest.raises(EofError, match="two real series"):
        eofkit.oscillation(field().eof.fit(n_modes=3))


def test_mjocasts_index_from_its_patterns(real_data):
    forecast = xr.load_dataset(real_data / "oscillations/MJO_Forecast_Init_standard.nc")
    eofs = xr.load_dataset(real_data / "oscillations/eofs_MJO.nc")
    names = {"OLR_norm": "olr", "u850_norm": "u850", "u200_norm": "u200"}
    patterns = xr.Dataset(
        {name: xr.concat([eofs[f"eof{n}_{own}"] for n in (1, 2)], "mode") for name, own in names.items()}
    )
    with quietly():
        found = forecast.eof.project(list(names), patterns, center=False) / np.sqrt(forecast.eig_vals.values[:2])
    np.testing.assert_allclose(found.transpose("mode", "time", "number"), [forecast.RMM1, forecast.RMM2], atol=1e-5)


def test_given_patterns_by_weighted_least_squares():
    data = field(land=0, units="K")
    patterns = xr.concat([data[0] - data[1], data[0] - data[2]], "which").assign_attrs(units="K")
    data[5, :2] = data[9, 1:] = np.nan
    with quietly():
        found, anomalies = data.eof.project(patterns), data.eof.anomalies()
    roots = np.sqrt(np.cos(np.deg2rad(data.lat))).broadcast_like(data[0]).values.ravel()
    for step in (0, 5):
        known = anomalies[step].notnull().values.ravel()
        design, target = (patterns.values.reshape(2, -1) * roots).T, anomalies[step].values.ravel() * roots
        assert_close(found[step], np.linalg.lstsq(design[known], target[known])[0])
    assert found[9].isnull().all()
    with quietly():
        turned = (
            patterns.copy(data=1000 * patterns.values).assign_attrs(units="mK")[:, ::-1].roll(lon=3, roll_coords=True)
        )
        xr.testing.assert_allclose(data.chunk(time=20).eof.project(turned), found)
    for wrong, message in ((xr.concat([patterns, patterns], "which"), "combination"), (patterns.values, "DataArray")):
        with quietly(), pytest.raises(EofError, match=message):
            data.eof.project(wrong)
    with pytest.raises(EofError, match="Average them alike"):
        field().eof.project(patterns, mean_over="lat")
    with pytest.raises(EofError, match="half is needed"):
        field(land=0).eof.project(patterns, region=(0, 60, -90, 90))


def test_a_single_map_on_given_patterns():
    data = field(units="K")
    modes, anomalies = data.eof.fit(n_modes=2), data.eof.anomalies()
    for today in (anomalies[3], anomalies[3:4], anomalies[3].drop_vars("time")):
        found = today.eof.project(modes.patterns, center=False)
        assert found.dims == (*today.dims[:-2], "mode")
        assert_close(found.squeeze(), modes.pcs[3])
    with quietly():
        undated = anomalies[:3].drop_vars("time").rename(time="member")
        assert_close(undated.eof.project(modes.patterns, center=False).values, modes.pcs[:3].values)
    for options in ({}, {"center": False, "standardize": True}):
        with pytest.raises(EofError, match="center=False and standardize=False"):
            data[3].eof.project(modes.patterns, **options)
    with pytest.raises(EofError, match="dim='group'"):
        anomalies.drop_vars("time").rename(time="group").eof.project(modes.patterns)


@pytest.mark.parametrize("step", [3, slice(None)])
def test_zeros_are_data_under_given_patterns(step):
    data = field(land=0, units="K")
    patterns = xr.concat([data[0] - data[1], data[0] - data[2]], "which").assign_attrs(units="K")
    anomalies = (data - data.mean("time")).where(data.lon < 180, 0).assign_attrs(units="K")[step]
    roots = np.sqrt(np.cos(np.deg2rad(data.lat))).broadcast_like(data[0]).values.ravel()
    design, targets = ((each.values.reshape(-1, roots.size) * roots).T for each in (patterns, anomalies))
    assert_close(anomalies.eof.project(patterns, center=False), np.linalg.lstsq(design, targets)[0].T.squeeze())
    assert not anomalies.copy(data=0 * anomalies.values).eof.project(patterns, center=False).any()


@pytest.mark.parametrize("options", [{}, {"standardize": True, "deseason": True}])
def test_a_fits_own_patterns_give_its_pcs(options):
    pair = xr.Dataset({"t": field(units="K"), "p": 100 * field(seed=1, units="Pa")})
    modes = pair.eof.fit(["t", "p"], n_modes=3, **options)
    assert_close(pair.eof.project(modes.patterns, **options), modes.pcs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean_over": "time"}, "must be 'lat'"),
        ({"mean_over": "lat", "remove_spatial_mean": (0, 90, 0, 50)}, "leaves no box"),
        ({"remove_trailing_mean": 6, "lowpass": 4}, "cannot be combined"),
        ({"remove_trailing_mean": "7Y"}, "has it for none"),
    ],
)
def test_the_new_steps_refuse(options, message):
    with pytest.raises(EofError, match=message):
        field().eof.fit(**options)


def test_a_trailing_mean_uses_nothing_later_and_nothing_across_members_or_long_gaps():
    data = xr.concat([field(land=0, seed=seed) for seed in (0, 1)], "member")
    data[0, 30:34] = data[1, 40, 2, 2] = np.nan
    expected = (data - data.rolling(time=10, min_periods=8).mean().shift(time=1))[:, 10:]
    with quietly():
        found = data.eof.anomalies(remove_trailing_mean="10M", center=False)
        absent = data[0].dropna("time").eof.anomalies(remove_trailing_mean=10, center=False)
    xr.testing.assert_allclose(found, expected)
    xr.testing.assert_allclose(absent, expected[0].dropna("time"))


def test_other_analyses_follow_a_trailing_mean():
    data, other, options = field(), field(seed=1)[5:], {"remove_trailing_mean": 6, "deseason": True}
    with quietly():
        modes, ready = data.eof.fit(n_modes=2, **options), [each.eof.anomalies(**options) for each in (data, other)]
        assert_close(modes.regress(data).slope, modes.patterns)
        assert_close(data.eof.mca(other, **options).singular_values, ready[0].eof.mca(ready[1]).singular_values)
        assert modes.rule_n(data, n_draws=20).significant.all()


def test_composites_of_labels_and_events():
    data = field((120, 8, 12))
    labels = xr.DataArray(np.repeat(np.tile([2, 5, np.nan, 7], 10), 3), {"time": data.time}, name="phase")
    anomalies = data.eof.anomalies(detrend=1)
    found = data.eof.composite(labels, lags=[0, 2], detrend=1)
    assert found.group.values.tolist() == [2, 5, 7]
    assert found.n_events.sel(lag=0).values.tolist() == [10] * 3
    for lag in (0, 2):
        assert_close(found.composite.sel(lag=lag), anomalies.groupby(labels.shift(time=lag)).mean().values)
    events = data.eof.composite(labels == 5, detrend=1)
    for name in ("composite", "n_events", "n_samples"):
        assert_close(events[name], found[name].sel(group=5, lag=0))
    named = data.eof.composite(labels.to_series().map({2: "warm", 5: "cold"}), detrend=1)
    assert_close(named.composite.sel(group="cold"), events.composite)
    for series, options, message in (
        (labels / 3, {}, "needs a threshold"),
        (labels, {"season": "MAM"}, "labels change"),
    ):
        with quietly(), pytest.raises(EofError, match=message):
            data.eof.composite(series, **options)


def test_the_test_of_phases_holds_its_level_on_red_noise():
    random = np.random.default_rng(0)
    time = {"time": pd.date_range("2000", periods=1500)}
    noise = xr.DataArray(red_noise(random, (1500, 500), 0.9), time, ("time", "station"))
    phases = xr.DataArray(np.cumsum(random.uniform(0, 0.35, 1500)) // 1 % 8 + 1, time)
    found = noise.eof.composite(phases.where(red_noise(random, (1500,), 0.97) > -0.3))
    assert 0.025 < (found.p_value < 0.05).mean() < 0.065


def test_the_other_phases_are_not_noise_to_a_phase(daily, rmm):
    with quietly():
        found = daily.olr.sel(lat=0).eof.composite(eofkit.oscillation(rmm).phase, deseason=True)
    assert found.significant.where(abs(found.composite) > 12).mean() > 0.95


@pytest.mark.parametrize("n_labels", [2, 8])
def test_labels_that_fill_the_record_hold_their_level(n_labels):
    random = np.random.default_rng(1)
    time = {"time": pd.date_range("2000", periods=1500)}
    noise = xr.DataArray(red_noise(random, (1500, 600), 0.8), time, ("time", "station"))
    noise[:, :300] = noise[:, :300].where(random.uniform(size=(1500, 300)) > 0.1)
    labels = xr.DataArray(np.cumsum(random.uniform(0, 0.35, 1500)) // 1 % n_labels, time)
    rejected = noise.eof.composite(labels, lags=[0, 5]).p_value < 0.05
    assert all(0.02 < half.mean() < 0.07 for half in (rejected[..., :300], rejected[..., 300:]))


def test_one_cloudy_day_of_a_month_counts_as_one_day(daily):
    data = daily.olr + 30 * np.cos(2 * np.pi * daily.time.dt.dayofyear / 365) * (daily.lat > 10)
    gappy = data.where(np.random.default_rng(0).random(data.shape) > 0.1)
    with quietly():
        modes = gappy.eof.fit(n_modes=2, mean_over="lat", deseason=True)
        found = modes.project(gappy.sel(time=slice("2001-03-01", "2001-04-01")))
    assert np.sqrt(((found - modes.pcs) ** 2).mean()) < 0.1 * modes.pcs.std()


def test_rmm_takes_mountains_and_scattered_gaps(daily, rmm):
    joined = daily.isel(time=slice(-150, None))
    andes = (joined.lon == 285) & (joined.lat < -5)
    lost = np.random.default_rng(0).random(joined.olr.shape) < 0.05
    steep = daily.assign(u850=daily.u850 + daily.lat)
    given = joined.assign(u850=(joined.u850 + joined.lat).where(~andes), olr=joined.olr.where(~lost))
    with quietly():
        modes = steep.eof.recipe("rmm")
        np.testing.assert_allclose(modes.project(given), rmm.pcs[-30:], atol=0.1)  # the lost cells' noise
        with pytest.raises(EofError, match="over other cells"):
            modes.project(joined.where(joined.lat > 0))


def test_a_fit_to_band_means_takes_the_band_of_new_data(daily, rmm, tmp_path):
    band = daily.sel(lat=slice(-15, 15))
    means = band.weighted(np.cos(np.deg2rad(band.lat))).mean("lat", keep_attrs=True)
    with quietly():
        for given in (means, means.expand_dims(lat=[0.0], axis=1), means.assign_coords(lat=0.0)):
            modes = reloaded(given.eof.recipe("rmm"), tmp_path)
            assert_close(modes.project(daily), rmm.pcs)
            assert_close(rmm.project(given), rmm.pcs)
    for other in (daily.sel(lat=20), daily.sel(lat=10), daily.sel(lat=slice(-10, 10))):
        with pytest.raises(EofError, match="mean is over"):
            rmm.project(other)
    with quietly(), pytest.raises(EofError, match="radiation is negative"):
        daily.assign(olr=daily.olr.copy(data=-daily.olr.values)).eof.recipe("rmm")


def test_a_station_qbo_is_compared_with_a_models_equator(real_data):
    winds = eofkit.open_field(real_data / "oscillations/qbo_winds.nc").sel(time=slice("1956", "1990"))
    lat = xr.DataArray(np.arange(-30.0, 31, 5), dims="lat", name="lat")
    shape = xr.where(abs(lat) <= 5, 0.8, 0.1).assign_coords(lat=lat).expand_dims(lon=[0.0, 120, 240])
    model = (winds.reset_coords(drop=True) * shape).rename("ua")
    qbo = winds.eof.recipe("qbo")
    with quietly():
        assert_close(qbo.compare(model.assign_coords(pressure=100 * model.pressure.values)).amplitude_ratio, [0.8] * 2)
    with pytest.raises(EofError, match="mean is over"):
        winds.reset_coords(drop=True).assign_coords(lat=45.0).eof.recipe("qbo")
    station = winds.reset_coords(drop=True).expand_dims("station")
    station = station.assign_coords(lat=("station", [1.4]), lon=("station", [103.9]))
    assert_close(station.eof.recipe("qbo").pcs, qbo.pcs)
    assert_close(qbo.project(station), qbo.pcs)
    assert eofkit.plot.phase_space(qbo).axes[0].get_xlabel() == "PC 1"


def test_every_step_keeps_the_trailing_mean_and_lacking_days_are_named(daily, rmm):
    with quietly():
        winter = daily.eof.recipe("rmm", months="NDJFMA")
        assert_close(winter.project(daily, every_step=True).sel(time=winter.pcs.time), winter.pcs)
    joined = daily.isel(time=slice(-150, None))
    for gappy in (joined.isel(time=np.r_[:110, 120:150]), joined.where(~joined.time.isin(joined.time[110:120]))):
        with quietly(), pytest.warns(EofWarning, match="lacking before 30 samples"):
            rmm.project(gappy)


def test_own_patterns_of_like_units_weigh_the_variables_as_the_fit_did():
    pair = xr.Dataset({"u": field(units="m s-1"), "v": (5 * field(seed=1)).assign_attrs(units="m s-1")})
    modes = pair.eof.fit(["u", "v"], n_modes=2)
    with xr.set_options(keep_attrs=True):
        assert_close((pair - pair.mean("time")).eof.project(modes.patterns, center=False), modes.pcs)


@pytest.mark.parametrize("lacking", [2, 4])
def test_a_cell_that_lacks_a_group_is_tested_in_the_others(lacking):
    random, time = np.random.default_rng(0), {"time": pd.date_range("2000", periods=400)}
    labels = xr.DataArray(np.repeat(random.integers(1, 5, 80), 5), time)
    data = xr.DataArray(random.normal(size=(400, 20)), time | {"station": range(20)}) + 3 * (labels == 1)
    found = data.where((labels != lacking) | (data.station < 5)).eof.composite(labels.where(labels < 4), lags=[0, 1])
    assert found.p_value.sel(group=1, lag=0).max() < 1e-6


def test_a_quality_flag_is_no_field_but_ice_with_flags_is():
    data, flags = field(land=0), {"flag_values": [251, 254], "units": "1"}
    beside = xr.Dataset({"quality": (data > 0).astype("i1").assign_attrs(flags), "wind": data})
    assert_close(beside.eof.fit(n_modes=1).pcs, data.eof.fit(n_modes=1).pcs)
    with pytest.raises(EofError, match="several fields"):
        xr.Dataset({"ice": data.assign_attrs(flags), "error": abs(data)}).eof.fit()


def test_rmm_refuses_a_forecast_of_downward_radiation_or_with_a_day_twice(daily, rmm):
    joined = daily.isel(time=slice(-150, None))
    with quietly():
        with pytest.raises(EofError, match="olr has the opposite sign"):
            rmm.project(joined.assign(olr=joined.olr.copy(data=-joined.olr.values)))
        with pytest.raises(EofError, match=f"{joined.time[119].dt.date.item()} is repeated"):
            rmm.project(joined.isel(time=np.r_[:120, 119:150]))


def test_oscillation_masks_codes_and_knows_the_bureaus_names():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["RMM1", "RMM2"])
    xr.testing.assert_equal(eofkit.oscillation(table[["RMM2", "RMM1"]]), eofkit.oscillation(table))
    xr.testing.assert_equal(eofkit.oscillation(table.convert_dtypes()), eofkit.oscillation(table))
    for code in (999, 1e36):
        table.iloc[50:60] = code
        for given in (table, table.to_xarray().chunk(index=40)):
            with pytest.warns(EofNotice, match="missing at 10 dates"):
                assert np.flatnonzero(eofkit.oscillation(given).phase.isnull()).tolist() == list(range(50, 60))
    for code in (np.inf, -9.99e8, 65535):
        table.iloc[50:60] = code
        with pytest.raises(EofError, match="RMM1"):
            eofkit.oscillation(table)
    declared = [each.assign_attrs(valid_range=[-10, 10]) for each in table.to_xarray().values()]
    with quietly():
        assert eofkit.oscillation(declared).phase.isnull().sum() == 10


def test_a_forecast_after_a_trailing_mean_is_a_true_one():
    data = field((240, 8, 12))
    with quietly():
        model = data.eof.lim(n_pcs=2, lag=1, remove_trailing_mean=6)
    with pytest.warns(EofNotice) as caught:
        model.forecast(data, leads=[1])
    assert not any("skilful" in str(each.message) for each in caught)
