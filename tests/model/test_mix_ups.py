"""A field of another kind than the fit's is refused; an extreme event or another climate is projected."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, on_grid, quietly, red_noise

from eofkit import EofError, EofWarning


def noise(n_steps=120, **labels):
    return on_grid(np.random.default_rng(0).normal(size=(n_steps, 4, 5)), **labels)


def by_hand(modes, data):
    weighted = modes.patterns * modes.weights
    return ((data - modes.mean) * weighted).sum(["lat", "lon"]) / (modes.patterns * weighted).sum(["lat", "lon"])


@pytest.mark.parametrize("steps", [slice(None), 7])
@pytest.mark.parametrize(
    ("mean", "factor", "offset"),
    [
        (1010, 100, 0),
        (1010, 0.01, 0),
        (1010, 1, -1010),
        (5500, 9.81, 0),
        (27, 1, 273.15),
        (300, 1, -273.15),
        (0, 1, 288),
    ],
)
def test_another_magnitude_is_refused(mean, factor, offset, steps):
    data = (noise() + mean).drop_attrs()
    with pytest.raises(EofError, match="units"):
        data.eof.fit(n_modes=2).project((factor * data + offset)[steps])


def test_a_full_field_is_not_taken_for_anomalies():
    data = noise(units="degC") + 20
    with pytest.raises(EofError, match="full field"):
        data.eof.fit(n_modes=2).project(data, mean=None)


@pytest.mark.parametrize(("mean", "units"), [(300, "K"), (300, ""), (1, "degC"), (-6, "degC"), (0, "K")])
def test_a_warmer_climate_is_projected(mean, units):
    data = (0.2 * noise() + mean).assign_attrs(units=units)
    modes, warmer = data.eof.fit(n_modes=2), data.copy(data=data.values + 4)
    with pytest.warns(EofWarning, match="another climate"):
        assert_close(modes.project(warmer), by_hand(modes, warmer))


@pytest.mark.parametrize("units", ["mm/day", ""])
def test_a_flood_and_a_dry_day_are_projected(units):
    rain = (noise(400, freq="D").clip(0) ** 2).assign_attrs(units=units)
    modes = rain.eof.fit(n_modes=2)
    for amount in (0, 60):
        day = rain[5].copy(data=np.full((4, 5), float(amount)))
        with quietly():
            assert_close(modes.project(day), by_hand(modes, day))


def test_anomalies_of_daily_rain_are_refused():
    rain = (noise(800, freq="D").clip(0) ** 2).assign_attrs(units="mm/day")
    with pytest.raises(EofError, match="looks like anomalies"):
        rain.eof.fit(n_modes=2).project(rain.copy(data=rain.values - rain.values.mean(axis=0)))


def test_anomalies_of_a_warm_period_take_those_of_their_base_period():
    early = noise().copy(data=0.3 * noise().values)
    modes = early.copy(data=early.values + 0.9).eof.fit(n_modes=2)
    assert_close(modes.project(early), by_hand(modes, early))


def test_a_wind_that_drops_is_projected():
    wind = (8 * noise(400, freq="D") + 30).assign_attrs(units="m/s")
    modes, calm = wind.eof.fit(n_modes=2), wind[:10].copy(data=wind.values[:10] - 30)
    assert_close(modes.project(calm), by_hand(modes, calm))


def test_poorly_determined_pcs_are_damped():
    values = red_noise(np.random.default_rng(0), (100, 200), 0.97).T
    data = on_grid(values[:, None] * np.ones((2, 1)))
    modes = data.eof.fit(n_modes=4)
    with quietly():
        assert modes.project(data.where(data.lon < 160)).std("time").max() < 1.2
        spread = modes.project(data.where(data.lon.isin(data.lon[2::5])))
    np.testing.assert_allclose(spread, modes.pcs, atol=0.7)


def test_ice_that_melts_is_projected():
    ice = (0.05 * noise() + 0.8).assign_attrs(units="1")
    modes, melted = ice.eof.fit(n_modes=2), ice.copy(data=(ice.values - 0.8).clip(0))
    with pytest.warns(EofWarning, match="another climate"):
        assert_close(modes.project(melted), by_hand(modes, melted))


def test_a_box_mean_needs_only_most_of_its_box():
    data = on_grid(np.random.default_rng(0).normal(size=(40, 4, 10)))
    modes = data.eof.fit(n_modes=2, region=(0, 150, -90, 90), remove_spatial_mean=(0, 360, -90, 90))
    with pytest.warns(EofWarning, match="only 90% of the box"):
        assert modes.project(data.where(data.lon < 300)).notnull().all()


def seasonal(n_steps=240):
    data = noise(n_steps, units="W m-2")
    return (240 + data + 5 * np.cos(2 * np.pi * data.time.dt.month / 12 + data.lon)).assign_attrs(units="W m-2")


@pytest.mark.parametrize("chunks", [None, {"time": 50}])
@pytest.mark.parametrize("options", [{"remove_trailing_mean": "4M"}, {"highpass": "18M"}, {"bandpass": ("4M", "16M")}])
def test_a_filter_hides_no_mix_up(options, chunks):
    data = seasonal()
    with quietly():
        modes = data.eof.fit(n_modes=2, deseason=True, **options)
        data, anomalies = (each.chunk(chunks) if chunks else each for each in (data, data.eof.anomalies(deseason=True)))
        for given, mean in ((data, "fitted"), (data, "own"), (anomalies, None)):
            assert_close(modes.project(given, mean=mean), modes.pcs, 1e-6)
        for given, mean, message in (
            (anomalies, "fitted", "looks like anomalies"),
            (data, None, "looks like a full field"),
            (data.copy(data=-data.data), "fitted", "opposite sign"),
            (data.copy(data=-data.data), "own", "opposite sign"),
        ):
            with pytest.raises(EofError, match=message):
                modes.project(given, mean=mean).compute()


def test_a_mean_that_the_filter_removes_is_no_mix_up():
    data = seasonal()
    with quietly():
        modes = data.eof.fit(n_modes=2, highpass="18M")
        assert_close(modes.project(data.copy(data=data.values - 240)), modes.pcs, 1e-6)
        assert_close(modes.project(data, mean=None), modes.pcs, 1e-6)


@pytest.mark.parametrize("celsius", [-0.3, -2.5])
@pytest.mark.parametrize("options", [{}, {"highpass": "18M"}, {"lowpass": "12M"}, {"bandpass": ("6M", "18M")}])
def test_anomalies_of_a_field_near_freezing_lack_its_annual_cycle(options, celsius):
    data = ((seasonal() - 240) / 3 + celsius).assign_attrs(units="degC")
    with quietly():
        modes = data.eof.fit(n_modes=2, deseason=True, **options)
        with pytest.raises(EofError, match="looks like anomalies"):
            modes.project(data.eof.anomalies(deseason=True))
        with pytest.raises(EofError, match="a full field"):
            modes.project(data, mean=None)
        assert_close(modes.project(data.eof.anomalies(deseason=True), mean=None), modes.pcs, 1e-6)
        assert modes.project(data.copy(data=data.values + 1)).notnull().all()


def test_a_filter_hides_no_mix_up_in_one_joint_variable():
    pair = xr.Dataset({"olr": seasonal(), "u": (seasonal()[:, ::-1].drop_vars("lat") - 238).assign_attrs(units="m/s")})
    with quietly():
        modes = pair.eof.fit(["olr", "u"], n_modes=2, deseason=True, highpass="18M")
        with pytest.raises(EofError, match="u lies far closer to zero"):
            modes.project(pair.assign(u=pair.u.eof.anomalies(deseason=True)))


@pytest.mark.parametrize("options", [{}, {"lowpass": "10Y"}])
@pytest.mark.parametrize(
    "attrs",
    [
        {"units": "K"},
        {"units": "m", "long_name": "height anomaly"},
        {"units": "degC", "standard_name": "air_temperature_anomaly"},
    ],
)
def test_the_early_years_of_rising_anomalies_are_no_mix_up(options, attrs):
    data = (noise(1200) + 8 * xr.DataArray(np.linspace(0, 1, 1200), dims="time")).assign_attrs(attrs)
    with quietly():
        modes = data.eof.fit(n_modes=1, **options)
        assert_close(modes.project(data[:180])[:50], modes.pcs[:50], 0.02)
        unlabelled = data.drop_attrs(deep=False).assign_attrs(units="m")
        with pytest.raises(EofError, match="long_name"):
            unlabelled.eof.fit(n_modes=1, **options).project(unlabelled[:180])


@pytest.mark.parametrize("options", [{}, {"lowpass": "12M"}])
def test_anomalies_of_a_field_with_a_modest_mean_are_refused(options):
    data = (noise(240) + 3).assign_attrs(units="1", long_name="normalized difference vegetation index")
    with quietly(), pytest.raises(EofError, match="looks like anomalies"):
        data.eof.fit(n_modes=2, **options).project(data.copy(data=data.values - 3))


@pytest.mark.parametrize("options", [{}, {"lowpass": "12M"}])
def test_fitted_anomalies_with_a_seasonal_signal_are_no_full_field(options):
    data = (seasonal() - 229).assign_attrs(units="K", long_name="temperature anomaly")
    with quietly():
        assert data.eof.fit(n_modes=2, deseason=True, **options).project(data, mean=None).notnull().all()


def test_a_cell_without_a_baseline_in_one_month_hides_no_mix_up():
    data = seasonal()
    gappy = data.copy()
    gappy[1::12, 0, 0] = np.nan
    with quietly():
        modes = gappy.eof.fit(n_modes=2, deseason=True, highpass="18M")
        for given, mean in ((data, None), (data.eof.anomalies(deseason=True), "fitted")):
            with pytest.raises(EofError, match="looks like"):
                modes.project(given, mean=mean)


def test_anomalies_of_members_along_another_dimension():
    members = xr.concat([seasonal(), seasonal() + 1], "member").assign_coords(member=[0, 1])
    options = {"dim": ("member", "time"), "center": "time", "deseason": True}
    modes = members.eof.fit(n_modes=2, **options)
    runs = members.eof.anomalies(**options).assign_coords(run=("member", [5, 6])).swap_dims(member="run")
    assert_close(modes.project(runs, mean=None).values, modes.pcs.values)
