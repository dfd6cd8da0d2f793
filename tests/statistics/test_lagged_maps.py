"""Regression on an index, composites and lags, against xarray and SciPy."""

import itertools

import numpy as np
import pytest
import scipy.stats
import xarray as xr
from planted import assert_close, counting_reads, field, on_grid, quietly, red_noise

from eofkit import EofError, EofNotice, EofWarning


def series(values, **labels):
    return on_grid(values[:, None, None], name="index", **labels).squeeze(drop=True)


@pytest.fixture
def index():
    return series(3 + 2 * red_noise(np.random.default_rng(5), (72,), 0.5))


@pytest.mark.parametrize("labels", [{}, {"freq": "ME"}, {"freq": "D", "calendar": "noleap"}, {"freq": "6h"}])
def test_each_lag_is_the_regression_on_the_shifted_index_from_one_read(labels):
    rng = np.random.default_rng(0)
    data, index = field(**labels), series(red_noise(rng, (72,), 0.5), **labels)
    data = data.where(rng.random(data.shape) > 0.1)
    lazy, reads = counting_reads(data, (10, 4, 12))
    maps = lazy.eof.regress(index, lags=[4, 0, -2])
    assert set(reads.values()) == {1}
    assert maps.n_samples == [68, 72, 70]
    for lag in (4, 0, -2):
        shifted = index.shift(time=lag)
        slope = xr.cov(data, shifted, "time") / shifted.where(data.notnull()).var("time", ddof=1)
        assert_close(maps.slope.sel(lag=lag), slope * shifted.std(ddof=1))
        assert_close(maps.correlation.sel(lag=lag), xr.corr(data, shifted, "time"))
    xr.testing.assert_allclose(data.eof.regress(index, 4), maps.sel(lag=4))


def test_the_p_value_for_white_noise_is_close_to_pearsons():
    rng = np.random.default_rng(1)
    data, index = on_grid(rng.normal(size=(400, 6, 8)), freq="D"), series(rng.normal(size=400), freq="D")
    expected = scipy.stats.pearsonr(data.values, index.values[:, None, None]).pvalue
    np.testing.assert_allclose(data.eof.regress(index).p_value, expected, atol=0.03)


def test_the_options_preprocess_the_field_and_a_lag_reaches_outside_its_months(index):
    data, options = field(), {"deseason": True, "detrend": 1, "months": "DJF", "standardize": True}
    maps, anomalies = data.eof.regress(index.to_series(), 3, **options), data.eof.anomalies(**options)
    paired = index.shift(time=3).eof.anomalies(deseason=True, detrend=1).sel(time=anomalies.time)
    assert_close(maps.slope, xr.cov(anomalies, paired, "time") / paired.std(ddof=1))
    with quietly():
        winters, mean_index = data.eof.anomalies(season="DJF"), index.eof.anomalies(season="DJF")
        found = data.eof.regress(index, [1], season="DJF")
    assert_close(found.correlation[0], xr.corr(winters, mean_index.shift(time=1), "time"))
    assert found.lag.units == "years"


def test_a_longer_index_supplies_the_steps_before_the_field_and_a_shorter_one_is_reported(index):
    data = field()
    assert data[12:].eof.regress(index, 6).n_samples == 60
    with pytest.warns(EofNotice, match="Paired 40 samples"):
        data.eof.regress(index[:40])


def test_one_month_a_year_pairs_with_a_monthly_or_a_yearly_index(index):
    data = field()
    monthly = data.eof.regress(index, 1, months=[3])
    assert_close(monthly.correlation, xr.corr(data[2::12], index.shift(time=1), "time"))
    yearly = data.eof.regress(index[::12], 1, months=[1])
    assert_close(yearly.correlation, xr.corr(data[::12], index.shift(time=12), "time"))
    assert (monthly.lag.units, yearly.lag.units) == ("months", "years")


@pytest.mark.parametrize("months", ["DJF", [1]])
def test_modes_regress_at_lags_beyond_their_months(months):
    data = field()
    modes = data.eof.fit(n_modes=2, deseason=True, months=months)
    maps, anomalies = modes.regress(data, lags=[0, 3]), data.eof.anomalies(deseason=True)
    assert_close(maps.slope.sel(lag=0), modes.patterns)
    assert_close(maps.correlation.sel(lag=3), xr.corr(modes.pcs, anomalies.shift(time=-3), "time"))


def test_records_without_timestamps_are_lagged_by_position(index):
    data, bare = field(), field().drop_vars("time")
    assert_close(bare.eof.regress(index.drop_vars("time"), [-2, 3]).slope, data.eof.regress(index, [-2, 3]).slope)
    assert_close(bare.eof.fit().regress(bare, lags=[-2, 3]).slope, data.eof.fit().regress(data, lags=[-2, 3]).slope)


def test_records_may_overlap_only_at_a_lag():
    data = field()
    modes = data[:30].eof.fit(n_modes=1)
    expected = xr.corr(modes.pcs, data.shift(time=-36), "time")
    assert_close(modes.regress(data[36:], lags=36).correlation, expected)


def test_members_are_pooled_and_a_signal_that_they_share_counts_once():
    rng = np.random.default_rng(0)
    shared = red_noise(rng, (72, 20, 20), 0.5)
    runs = xr.concat([on_grid(shared + 0.3 * rng.normal(size=shared.shape)) for _ in range(5)], "member")
    index = series(red_noise(rng, (72,), 0.5))
    maps = runs.eof.regress(index, 1, dim=("member", "time"))
    assert_close(maps.correlation, xr.corr(runs, index.shift(time=1).broadcast_like(runs), ["member", "time"]))
    assert 0.01 < (maps.p_value < 0.05).mean() < 0.08
    own = runs.isel(lat=0, lon=0, drop=True)
    assert_close(runs.eof.regress(own).correlation, xr.corr(runs, own, ["member", "time"]))


def test_several_variables_and_a_saved_lag(index, tmp_path):
    daily = index.assign_coords(time=field(freq="D").time)
    both = xr.merge([field(freq="D"), field(freq="D", seed=1, name="u")])
    maps = both.eof.regress(["t", "u"], daily, lags=range(3))
    assert_close(maps.u_slope, both.eof.regress("u", daily, range(3)).slope)
    maps.to_netcdf(tmp_path / "maps.nc")
    assert xr.load_dataset(tmp_path / "maps.nc", decode_timedelta=True).lag.values.tolist() == [0, 1, 2]


def test_a_composite_is_the_mean_anomaly_beyond_its_thresholds(index):
    data = field().where(np.random.default_rng(0).random((72, 8, 12)) > 0.1)
    anomalies, z = data - data.mean("time"), (index - index.mean()) / index.std(ddof=1)
    lazy, reads = counting_reads(data, (10, 4, 12))
    maps = lazy.eof.composite(index, above=0.5, below=-1, lags=[0, 2])
    assert set(reads.values()) == {1}
    for lag in (0, 2):
        high, low = z.shift(time=lag) > 0.5, z.shift(time=lag) < -1
        assert_close(maps.composite.sel(lag=lag), anomalies[high].mean("time") - anomalies[low].mean("time"))
        assert maps.n_samples.sel(lag=lag) == high.sum() + low.sum()
        assert maps.n_events.sel(lag=lag) == sum(
            key for side in (high, low) for key, _ in itertools.groupby(side.values)
        )
    assert_close(data.eof.composite(index, below=-1).composite, anomalies[z < -1].mean("time"))


def test_repeating_each_step_adds_no_events_and_no_significance():
    rng = np.random.default_rng(0)
    index, values = rng.normal(size=100), rng.normal(size=(100, 40, 30))
    values[:, 0] += 2 * index[:, None]
    # The noise takes its steps at any time. The test is for stationary noise, and not for steps that are the index's.
    held = np.stack(
        [np.roll(row, shift % 6, axis=0) for shift, row in enumerate(values.repeat(6, 0).swapaxes(0, 1))], 1
    )
    once, repeated = (
        on_grid(each).eof.composite(series(index.repeat(len(each) // 100)), above=0.5) for each in (values, held)
    )
    assert (repeated.n_events, repeated.n_samples) == (once.n_events, 6 * once.n_samples)
    for maps in (once, repeated):
        assert 0.02 < (maps.p_value[1:] < 0.05).mean() < 0.08
        assert maps.significant[0].all()
        assert maps.significant[1:].sum() <= 4


def test_one_event_gives_a_composite_but_no_test():
    with pytest.warns(EofWarning, match="only 1 event"):
        maps = field(land=0).eof.composite(series(np.arange(72.0)), above=1)
    assert maps.composite.notnull().all()
    assert maps.p_value.isnull().all()
    assert not maps.significant.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a threshold"),
        ({"above": np.nan}, "must be a number"),
        ({"above": -1, "below": 1}, "overlap"),
        ({"above": 1, "lags": range(10**12)}, "more than 1,000"),
        ({"above": 1, "lags": 10**30}, "longer than the records"),
        ({"above": 1, "lags": 70}, "share 2 samples with values at lag 70"),
        ({"above": 1, "lags": [1, 1]}, "different ones"),
        ({"above": 1, "lags": 1.5}, "whole number"),
        ({"above": 1, "lags": []}, "whole number"),
    ],
)
def test_bad_arguments_raise_before_anything_is_read(index, arguments, message):
    lazy, reads = counting_reads(field(), (10, 4, 12))
    with pytest.raises(EofError, match=message):
        lazy.eof.composite(index, **arguments)
    assert not any(reads.values())


def test_an_index_must_vary_and_have_dates(index):
    with pytest.raises(EofError, match="constant"):
        field().eof.regress(0 * index + 0.1)
    with pytest.raises(EofError, match="DataArray or a pandas Series"):
        field().eof.regress(index.values)


@pytest.mark.parametrize(("threshold", "message"), [("above", "chooses no sample"), ("below", "chooses every sample")])
def test_a_threshold_must_part_the_samples(index, threshold, message):
    with pytest.raises(EofError, match=message):
        field().eof.composite(index, **{threshold: 9})


def test_a_composite_of_few_events_has_power_and_keeps_its_level_on_long_tails():
    rng, found, false_maps = np.random.default_rng(0), [], []
    for _ in range(20):
        index = rng.normal(size=120)
        signal = on_grid(rng.normal(size=(120, 10, 20)) + 0.5 * index[:, None, None])
        found.append((signal.eof.composite(series(index), above=1.5).p_value < 0.05).mean())
        rain = on_grid(100 + rng.lognormal(size=(120, 10, 20)))
        false_maps.append(rain.eof.composite(series(index), above=1.5, center=False).significant.any())
    assert np.mean(found) > 0.5
    assert np.mean(false_maps) <= 0.1
