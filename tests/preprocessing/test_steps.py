"""Each step against the same thing done by hand in NumPy and xarray."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import xarray as xr
from planted import assert_close, counting_reads, eigenvalues, field, on_grid, quietly, reloaded

import eofkit
from eofkit import EofError, EofNotice, EofWarning

pytestmark = pytest.mark.filterwarnings("ignore::eofkit.EofNotice")


@pytest.fixture(scope="module")
def data():
    return field((180, 6, 8))


def deseasoned(data):
    return (data.groupby("time.month") - data.groupby("time.month").mean()).drop_vars("month")


def lowpass_by_hand(values, period, half_width=None):
    half = half_width or period
    lags = np.arange(-half, half + 1)
    weights = np.sinc(2 * lags / period) * np.sinc(lags / (half + 1))
    rest = scipy.signal.detrend(values, axis=0)
    padded = np.concatenate([rest[::-1], rest, rest[::-1]])
    smooth = np.apply_along_axis(np.convolve, 0, padded, weights / weights.sum(), "same")
    return smooth[len(values) : -len(values)] + values - rest


def test_months_take_their_cycle_from_the_whole_record(data):
    modes = data.eof.fit(n_modes=3, deseason=True, detrend=1, months="DJF")
    winters = data.eof.anomalies(deseason=True, detrend=1).sel(time=data.time.dt.season == "DJF")
    assert_close(modes.eigenvalues, eigenvalues(winters, 3))
    xr.testing.assert_equal(modes.pcs.time, winters.time)
    assert_close(data.eof.fit(n_modes=3, months=[12, 1, 2]).mean, data.sel(time=winters.time).mean("time"))
    every = modes.project(data, every_step=True)
    assert every.sizes["time"] == 180
    assert_close(every.sel(time=winters.time), modes.pcs)


def test_winter_days_over_the_atlantic(real_data):
    pressure = eofkit.open_field(real_data / "fields/ncep_slp_natl_daily_2001_2010.nc").load()
    modes = pressure.eof.fit(n_modes=2, deseason=True, months="DJF")
    assert modes.attrs["n_samples"] == 902
    np.testing.assert_allclose(modes.variance_fraction, [0.285, 0.204], atol=1e-3)


@pytest.mark.parametrize(("n_steps", "short", "long"), [(180, 6, 24), (800, 20, 360)])
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_filters(n_steps, short, long, calendar):
    data = field((n_steps, 3, 4), land=0, calendar=calendar)
    low, band = lowpass_by_hand(data.values, long), lowpass_by_hand(data.values, short, long)
    for options, expected in (
        ({"lowpass": f"{long // 12}Y"}, low),
        ({"highpass": f"{long} months"}, data.values - low),
        ({"bandpass": (short, f"{long}M")}, band - low),
    ):
        with pytest.warns(EofNotice, match=f"first and last {long} steps"):
            anomalies = data.eof.anomalies(**options)
        assert_close(anomalies, expected - expected.mean(axis=0))


def test_the_cutoff_has_half_the_amplitude():
    wave = np.sin(2 * np.pi * np.arange(1600) / 40)[:, None, None] * np.ones((2, 2))
    filtered = on_grid(wave, freq="6h").eof.anomalies(lowpass="10D")
    assert float(filtered[200:-200].std() / wave.std()) == pytest.approx(0.5, abs=0.01)


def test_members_and_unbroken_runs_are_filtered_apart(data):
    members = xr.concat([data, data[::-1].assign_coords(time=data.time)], "member").drop_isel(time=range(80, 90))
    found = members.eof.anomalies(dim=("member", "time"), lowpass=12, center=False).fillna(0)
    values = members.fillna(0).values
    assert_close(found[1, 80:], lowpass_by_hand(values[1, 80:], 12))
    assert_close(found[0, :80], lowpass_by_hand(values[0, :80], 12))


def test_a_filter_with_gaps_and_an_unfiltered_index(data):
    gappy = data.copy()
    gappy[90] = np.nan
    with pytest.warns(EofWarning, match="empty sample"):
        modes = gappy.eof.fit(n_modes=2, lowpass=12)
    with pytest.warns(EofWarning, match="had no values"):
        assert_close(modes.project(gappy), modes.pcs)
    unfiltered = modes.project(data, every_step=True)
    assert_close(lowpass_by_hand(unfiltered.values[:90], 12), modes.pcs[:90])


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"lowpass": "20Y"}, "longer than the record"),
        ({"highpass": "10D"}, "shorter than 2"),
        ({"bandpass": (24, 6)}, "shorter period first"),
        ({"lowpass": "3m"}, "not a duration"),
        ({"lowpass": 6, "highpass": 24}, "band-pass"),
        ({"months": "DJF", "season": "DJF"}, "cannot be combined"),
        ({"months": [0, 1]}, "from 1 to 12"),
        ({"deseason": "diurnal"}, "steps a day"),
        ({"weights": "volume"}, "vertical"),
        ({"remove_spatial_mean": "level"}, "vertical"),
        ({"region": {"sst": (0, 90, 0, 60)}}, "sst"),
        ({"base_period": ("1981-00", "1983")}, "base_period"),
        ({"base_period": ("1981", "1983-04-31")}, "base_period"),
        ({"regress_out": np.ones(180)}, "dates can be matched"),
    ],
)
def test_options_that_cannot_work(data, options, says):
    with pytest.raises(EofError, match=says):
        data.eof.fit(**options)


def test_uneven_steps_are_not_filtered(data):
    hours = np.cumsum(np.tile([48, 48, 30], 60))
    with pytest.raises(EofError, match="uneven"):
        data.assign_coords(time=pd.Timestamp("2000") + pd.to_timedelta(hours, "h")).eof.fit(lowpass=10)


def test_regress_out(data, tmp_path):
    rng = np.random.default_rng(0)
    dates = pd.date_range("1979", periods=240, freq="MS") + pd.Timedelta(days=14)
    series = [pd.Series(rng.normal(size=240), dates, name=name) for name in ("enso", "volcanoes")]
    design = np.c_[np.ones(180), series[0][12:192], series[1][12:192]]
    values = data.fillna(0).values.reshape(180, -1)
    expected = values - design @ np.linalg.lstsq(design, values)[0]
    assert_close(data.eof.anomalies(regress_out=series).fillna(0).values.reshape(180, -1), expected)

    modes = reloaded(data.eof.fit(variance=1, regress_out=series), tmp_path)
    assert_close(modes.reconstruct(), data)
    later = data[:12].assign_coords(time=pd.date_range("2030", periods=12, freq="MS"))
    with pytest.raises(EofError, match="regress_out="):
        modes.project(later)
    again = [pd.Series(each.values[12:24], later.time.values) for each in series]
    assert_close(modes.project(later, regress_out=again), modes.pcs[:12], 1e-6)
    with pytest.raises(EofError, match=r"no value at 2 dates.*1980-03-01.*1980-04-01"):
        data.eof.fit(regress_out=series[0].drop(dates[14:16]))
    with pytest.raises(EofError, match="combination of the others"):
        data.eof.fit(regress_out=[series[0], 2 * series[0]])


def test_a_monthly_series_is_regressed_out_of_seasons(data):
    index = data.mean(["lat", "lon"])
    rest = data.eof.anomalies(season="JJA", regress_out=index)
    summers = index[index.time.dt.season == "JJA"].values.reshape(-1, 3).mean(axis=1)
    assert np.nanmax(abs(np.tensordot(summers - summers.mean(), rest.values, 1))) < 1e-9


def test_each_time_of_day_has_its_own_annual_cycle():
    weather = on_grid(np.random.default_rng(0).normal(size=(2920, 2, 3)), freq="6h", calendar="noleap")
    phase = 2 * np.pi * np.arange(2920) / 1460
    cycle = xr.DataArray((5 + 4 * np.cos(phase)) * np.tile([-1, 0, 1, 0.3], 730), dims="time")
    assert_close((weather + cycle).eof.anomalies(deseason="diurnal"), weather.eof.anomalies(deseason="diurnal"))
    assert float((weather + cycle).eof.anomalies(deseason="diurnal").std()) == pytest.approx(1, abs=0.02)


def test_standardizing_by_month(data):
    data = deseasoned(data) * (1 + data.time.dt.month)
    expected = (data.groupby("time.month") / data.groupby("time.month").std(ddof=1)).drop_vars("month")
    assert_close(data.eof.anomalies(deseason=True, standardize="month"), expected)
    modes = data.eof.fit(variance=1, deseason=True, standardize="month")
    assert_close(modes.eigenvalues[:3], eigenvalues(expected, 3))
    assert_close(modes.reconstruct(anomalies=True), data)


def test_levels(data):
    depth = xr.DataArray([5.0, 15, 25, 55], dims="depth", attrs={"units": "m", "positive": "down"})
    layers = xr.concat([field((60, 6, 8), seed=seed) for seed in range(4)], depth).assign_coords(depth=depth)
    area = np.cos(np.deg2rad(layers.lat))
    weights = layers.eof.fit(weights="volume").weights
    assert_close((weights / area).mean(["lat", "lon"]) / (weights / area)[0].mean(), [1, 1, 2, 3])
    anomalies = layers - layers.mean("time")
    expected = anomalies - anomalies.weighted(area).mean(["lat", "lon"])
    assert_close(layers.eof.anomalies(remove_spatial_mean="level"), expected)


def test_a_region_for_each_variable_and_one_variable_projected(data):
    both = xr.Dataset({"sst": data, "slp": 2 * data.roll(lon=3)})
    modes = both.eof.fit(["sst", "slp"], n_modes=3, region={"sst": (0, 180, -90, 0), "slp": (90, 360, 0, 90)})
    assert (
        modes.patterns.sst.dropna("lat", how="all").lat.max()
        < 0
        < modes.patterns.slp.dropna("lat", how="all").lat.min()
    )
    with pytest.warns(EofNotice, match="lacks sst"):
        found = modes.project(both.slp.copy(data=modes.reconstruct().slp.reindex_like(data).values))
    assert_close(found, modes.pcs, 0.1)  # optimal interpolation damps them a little


@pytest.mark.parametrize("chunks", [(30, 6, 8), (180, 2, 4)])
@pytest.mark.parametrize("memory", [None, "400kB"])
def test_all_steps_together_read_each_chunk_once(data, chunks, memory):
    options = {"deseason": True, "remove_spatial_mean": (0, 360, -50, 50), "regress_out": data[:, 0].mean("lon")}
    options |= {"highpass": "3Y", "months": "NDJFM", "standardize": "month", "region": (0, 200, -90, 90), "n_modes": 2}
    expected = data.eof.fit(**options)
    lazy, reads = counting_reads(data, chunks)
    assert_close(lazy.eof.fit(**options, memory=memory).pcs, expected.pcs)
    pcs = expected.project(lazy, memory=memory)
    assert set(reads.values()) == {1}
    assert_close(pcs.compute(), expected.pcs)
    assert set(reads.values()) == {2}


def test_anomalies_are_not_preprocessed_twice(data):
    options = {"deseason": True, "lowpass": 12, "regress_out": data[:, 0].mean("lon"), "months": "JJA"}
    options |= {"remove_spatial_mean": (0, 360, -90, 90), "region": (0, 200, 0, 90)}
    modes = data.eof.fit(n_modes=2, **options)
    assert_close(modes.project(data.eof.anomalies(**options), mean=None), modes.pcs)
    assert_close(modes.project(data.eof.anomalies(deseason=True), mean=None), modes.pcs)
    assert_close(modes.project(data + 3, mean="own"), modes.pcs)


def test_constant_cells_stay_out_of_the_spatial_mean(data):
    zeros = data.fillna(0).eof.fit(variance=1, remove_spatial_mean=True)
    assert_close(zeros.variance_fraction, data.eof.fit(variance=1, remove_spatial_mean=True).variance_fraction)
    assert_close(zeros.reconstruct(), data.fillna(0))


def test_the_rules_for_gaps_cover_the_box(data):
    gappy, options = data.copy(), {"region": (0, 360, 0, 90), "remove_spatial_mean": (0, 360, -90, 90), "n_modes": 2}
    gappy[:40, 0] = np.nan
    with pytest.raises(EofError, match="in the box"):
        gappy.eof.fit(gaps="raise", **options)
    with pytest.warns(EofWarning, match="Left out .* in the box"):
        assert_close(gappy.eof.fit(gaps="drop", **options).pcs, data[:, 1:].eof.fit(**options).pcs)
    with pytest.warns(EofWarning, match="Filled .* in the box"):
        assert_close(gappy.eof.fit(**options).pcs, data.eof.fit(**options).pcs, 0.01)


def test_a_step_whose_cells_were_all_dropped_is_empty(data):
    gappy = data.fillna(280)
    gappy[:, 2, 2] = gappy[7] = np.nan
    gappy[7, 2, 2] = 281
    with quietly():
        assert_close(gappy.eof.fit(n_modes=2).pcs.dropna("time"), gappy.drop_isel(time=7).eof.fit(n_modes=2).pcs)


def test_one_season_of_days_gets_one_harmonic(tmp_path):
    days = on_grid(np.random.default_rng(0).normal(size=(1095, 2, 3)), freq="D", calendar="noleap")
    summers = days[days.time.dt.season == "JJA"]
    angle = 2 * np.pi * (summers.time.dt.dayofyear.values - 1) / 365
    design, values = np.c_[np.ones(len(angle)), np.cos(angle), np.sin(angle)], summers.values.reshape(-1, 6)
    expected = values - design @ np.linalg.lstsq(design, values)[0]
    assert_close(summers.eof.anomalies(deseason=True).values.reshape(-1, 6), expected)
    modes = summers.eof.fit(deseason=True)
    assert_close(reloaded(modes, tmp_path).project(summers), modes.pcs)


@pytest.mark.parametrize("codes", [[-1000.0], [-777.7, -888.8], [0.0], [1e5]])
@pytest.mark.parametrize("options", [{}, {"season": "JJA"}])
def test_undeclared_codes_are_reported(data, codes, options):
    coded = data.fillna(280)
    for row, code in enumerate(codes):
        coded[row::3, row] = code
    with pytest.raises(EofError, match=f"holds .*({codes[0]:g}|{codes[-1]:g}).*missing="):
        coded.eof.fit(**options)


def test_repeated_values_near_the_others_are_data(data):
    rain = (data - data.mean("time") - 2).clip(0) ** 3
    ice = (50 + 30 * (data - data.mean("time"))).clip(0, 100).round()
    for each in (rain, ice, ice.where(ice > 15, 0), data > 280):
        assert not each.eof.fit(n_modes=2).attrs["notes"]


def test_ambiguous_input_warns(data):
    with pytest.warns(EofWarning, match="members along 'member' are pooled as samples"):
        xr.concat([data, data + 1], "member").eof.fit()
    with pytest.raises(EofError, match="only one year"):
        data[:18].eof.fit(deseason=True)
    with pytest.warns(EofWarning, match="do not vary within base_period"):
        data.where((data.time.dt.year > 1985) | (data.lat < 60), 280).eof.fit(
            standardize=True, base_period=("1980", "1985")
        )


def test_regress_out_leaves_a_zero_mean_in_the_base_period():
    data, period = field((120, 3, 4), land=0), ("1980", "1983")
    index = (data[:, 0, 0] + np.arange(120) / 10).drop_vars(["lat", "lon"])
    slope = xr.cov(data, index, "time") / index.var(ddof=1)
    rest = data - slope * index
    expected = rest - rest.sel(time=slice(*period)).mean("time")
    assert_close(data.eof.anomalies(regress_out=index, base_period=period), expected)


def test_regress_takes_the_fits_series_out_of_the_other_field():
    data, other = field((120, 3, 4), land=0), field((120, 2, 3), seed=1, land=0)
    index = (data[:, 0, 0] + other[:, 0, 0]).drop_vars(["lat", "lon"])
    modes = data.eof.fit(n_modes=2, regress_out=index)
    rest = other - xr.cov(other, index, "time") / index.var(ddof=1) * index
    assert_close(modes.regress(other).correlation, xr.corr(modes.pcs, rest, "time"))


def test_series_for_new_dates_are_matched_by_name():
    data = field((120, 3, 4), land=0)
    first, second = (data[:, 0, place].rename(name) for place, name in enumerate(("nino", "amo")))
    modes = data.eof.fit(n_modes=2, regress_out=[first, second])
    assert_close(modes.project(data, regress_out=[second, first]), modes.pcs)
