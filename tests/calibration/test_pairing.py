"""Which observations a hindcast meets. Only the right year has the planted skill."""

import numpy as np
import pytest
import xarray as xr
from hindcasts import planted, started

import eofkit
from eofkit import EofError
from eofkit._analyses.calibration.predictors import as_predictor

pytestmark = pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
MODEL, RAIN = planted(0.8, 61)
QUICK = {"n_pcs": 2, "folds": 5}


def winters(first_year):
    """Monthly rain, in which the July to June from `first_year` on answers to the model's first sample."""
    months = xr.date_range(f"{first_year}-07-01", periods=12 * 30, freq="MS")
    return RAIN.isel(time=np.arange(len(months)) // 12).assign_coords(time=months)


def layouts(model, month, first):
    """The same runs by their start alone, with one seasonal lead, one monthly lead, and several as time steps."""
    plain = started(model, month, lead=0).isel(L=0, drop=True)
    steps = np.round((first + np.arange(3)) * 30.4).astype("m8[D]").astype("m8[ns]")
    several = xr.concat([plain] * 3, xr.DataArray(steps, dims="step", name="step")).transpose("S", ...)
    monthly = plain.expand_dims(forecastMonth=[first + 1], axis=1)
    return {"start": plain, "season": started(model, month, first + 1.5), "month": monthly, "steps": several}


def by_target(model):
    """November starts for DJF, dated in January, with bounds and a start that has no standard name."""
    starts, first, middle, end = (
        xr.date_range(month, periods=len(model), freq="12MS") for month in ("1960-11", "1960-12", "1961-01", "1961-03")
    )
    dataset = model.assign_coords(time=("time", middle, {"bounds": "edges"}), forecast_reference_time=("time", starts))
    dataset.time.encoding["units"] = "days since 1960-01-01"
    return dataset.to_dataset().assign(edges=(("time", "nv"), np.c_[first, end]))


def test_a_start_in_autumn_meets_the_next_winter_of_monthly_observations():
    months = xr.date_range("1961-01-01", periods=12 * 41, freq="MS")
    monthly = RAIN.isel(time=months.year.values - 1960 - 1).assign_coords(time=months)
    model = started(MODEL, 11, lead=3.5)
    found = eofkit.calibrate(model[:40], monthly, **QUICK)
    assert found.skill.rpss.mean() > 0.25
    issued = found.forecast(model[60:])
    assert (issued.season, issued.time.dt.year.item()) == ("JFM", 2021)
    wrong = {
        "starts in October": started(MODEL, 10, lead=3.5)[60:],
        "lead of 3 to 5 months": started(MODEL, 11, lead=4.5)[60:],
        "another grid": model[60:, :, ::2],
        "is of 'z'": model[60:].rename("z"),
    }
    for message, field in wrong.items():
        with pytest.raises(EofError, match=message):
            found.forecast(field)


def test_the_order_of_the_years_does_not_matter():
    order = np.r_[15:30, 0:15]
    found, expected = (eofkit.calibrate(each, RAIN[:30], **QUICK).hindcasts for each in (MODEL[order], MODEL[:30]))
    xr.testing.assert_allclose(found.sortby("time"), expected)


@pytest.mark.parametrize("month", [9, 11, 12])
def test_hindcasts_without_one_lead_meet_the_next_season(month):
    months = xr.date_range("1960-07-01", periods=12 * 41, freq="MS")
    monthly = RAIN.isel(time=np.arange(len(months)) // 12).assign_coords(time=months)
    model = started(MODEL, month, lead=2.5).isel(L=0, drop=True)
    found = eofkit.calibrate(model[:40], monthly, other_options={"season": "DJF"}, **QUICK)
    assert found.skill.rpss.mean() > 0.25
    assert found.forecast(model[60:]).time.dt.year.item() == 2021


@pytest.mark.filterwarnings("ignore:Samples are paired")
def test_seasons_and_starts_that_do_not_match_are_refused():
    months = xr.date_range("1960-01-01", periods=12 * 32, freq="MS")
    monthly = RAIN.isel(time=np.arange(len(months)) // 12).assign_coords(time=months)
    autumn, winter = started(MODEL[:30], 9, lead=2.5), started(MODEL[:30], 11, lead=2.5)
    cases = {
        "different seasons: a OND, b DJF": ({"a": autumn, "b": winter}, None),
        "observations of JFM 1961 or of JFM 1962": (autumn, {"season": "JFM"}),
        "lead of 1 to 3 months, and it is not clear": (winter, {"season": "MAM"}),
        "observations are monthly. Give their season": (autumn.isel(L=0, drop=True), None),
        "start in September, November": (xr.concat([autumn[:15], winter[15:]], "S"), None),
    }
    for message, (hindcasts, other_options) in cases.items():
        with pytest.raises(EofError, match=message):
            eofkit.calibrate(hindcasts, monthly, other_options=other_options)
    with pytest.raises(EofError, match="would meet JFM 1960, which lies before it"):
        eofkit.calibrate(autumn, monthly, lag=0, other_options={"season": "JFM"})


@pytest.mark.parametrize("stamp", [None, "01-01", "12-31"])
@pytest.mark.filterwarnings("error::eofkit.EofWarning")
def test_observations_that_only_name_their_year_need_a_lag(stamp):
    def by_year(first):
        years = np.arange(first, first + 30)
        if stamp is None:
            return RAIN[:30].rename(time="year").assign_coords(year=years)
        return RAIN[:30].assign_coords(time=np.array([f"{year}-{stamp}" for year in years], "M8[ns]"))

    october, january = (started(MODEL[:30], month, lead=2.5).isel(L=0, drop=True) for month in (10, 1))
    for model in (october, january):
        with pytest.raises(EofError, match="lag=0 or lag=1"):
            eofkit.calibrate(model, by_year(1961))
    for model, first, lag in ((october, 1961, 1), (october, 1960, 0), (january, 1960, 0), (january, 1961, 1)):
        assert eofkit.calibrate(model, by_year(first), lag=lag, **QUICK).skill.rpss.mean() > 0.2


@pytest.mark.parametrize("lag", [1, 2])
def test_a_lag_counts_from_a_start_within_the_season(lag):
    model, rain = started(MODEL, 12, lead=2.5).isel(L=0, drop=True), winters(1959 + lag)
    with pytest.raises(EofError, match="lag=1 or lag=2"):
        eofkit.calibrate(model[:30], rain, other_options={"season": "NDJ"})
    found = eofkit.calibrate(model[:30], rain, lag=lag, other_options={"season": "NDJ"}, **QUICK)
    assert found.skill.rpss.mean() > 0.2
    assert found.forecast(model[60]).time.dt.strftime("%Y-%m").item() in (f"{2019 + lag}-12", f"{2020 + lag}-01")


@pytest.mark.parametrize("how", [{"season": "DJF"}, {"other_options": {"season": "DJF"}, "lag": 1}])
@pytest.mark.parametrize("month", [11, 12])
def test_a_season_and_a_lag_mean_the_same_for_any_layout(month, how):
    found = eofkit.calibrate(layouts(MODEL[:30], month, 12 - month), winters(1960), **how, **QUICK)
    assert (found.skill_by_model.rpss.mean(["lat", "lon"]) > 0.2).all()
    new = {name: each[60] for name, each in layouts(MODEL, month, 12 - month).items()}
    assert found.forecast(new).time.dt.strftime("%Y-%m").item() == "2021-01"


def test_a_lead_of_december_alone_does_not_tell_the_year_of_a_winter():
    model = layouts(MODEL, 11, 1)["month"]
    by_year = RAIN[:30].rename(time="year").assign_coords(year=np.arange(1961, 1991))
    with pytest.raises(EofError, match="lag=0 or lag=1"):
        eofkit.calibrate(model[:30], by_year)
    found = eofkit.calibrate(model[:30], by_year, lag=1, **QUICK)
    assert found.skill.rpss.mean() > 0.2
    assert found.forecast(model[60]).year == 2021


@pytest.mark.parametrize("opened", [eofkit.open_field, xr.load_dataset, lambda path: xr.load_dataset(path).t])
def test_a_single_run_keeps_the_season_of_its_bounds(opened, tmp_path):
    runs = by_target(MODEL)
    found = eofkit.calibrate(runs.isel(time=slice(30)), winters(1960), **QUICK)
    runs.isel(time=60).to_netcdf(tmp_path / "run.nc")
    expected = found.forecast(runs.isel(time=[60])).probability.isel(time=0)
    xr.testing.assert_allclose(found.forecast(opened(tmp_path / "run.nc")).probability, expected)


@pytest.mark.filterwarnings("ignore:Samples are paired")
def test_a_season_without_a_start_does_not_silently_meet_another_year():
    runs = by_target(MODEL[:30])
    models = {"a": runs, "b": runs.drop_vars("forecast_reference_time")}
    assert (eofkit.calibrate(models, winters(1960), **QUICK).skill_by_model.rpss.mean(["lat", "lon"]) > 0.2).all()
    with pytest.raises(EofError, match="a gives its starts and b does not"):
        eofkit.calibrate(models, winters(1960), lag=1)
    autumn = started(MODEL[:30], 9, lead=2.5)
    autumn = as_predictor(autumn, 2**30)[0].drop_vars("forecast_reference_time")
    with pytest.raises(EofError, match=r"would meet JFM 1961, which lies before it.*lag=1"):
        eofkit.calibrate(autumn, winters(1960), other_options={"season": "JFM"})


def test_a_lead_of_other_days_in_the_same_month_is_refused():
    week, later = (
        started(MODEL, 12, lead=0).isel(L=0, drop=True).assign_coords(step=np.timedelta64(days, "D"))
        for days in (7, 21)
    )
    found = eofkit.calibrate(week[:30], winters(1960), months=12, other_options={"season": "DJF"}, **QUICK)
    assert found.skill.rpss.mean() > 0.2
    with pytest.raises(EofError, match="a lead of 21 d, but each hindcast starts in December with a lead of 7 d"):
        found.forecast(later[60])


def test_starts_a_year_before_the_dates_of_the_winters_do_not_meet_by_position():
    rain = winters(1961).resample(time="QS-DEC").mean()
    model = started(MODEL[:30], 12, lead=0).isel(L=0, drop=True)
    found = eofkit.calibrate(model, rain[rain.time.dt.month == 12], other_options={"season": "DJF"}, **QUICK)
    assert found.attrs["n_samples"] == 29


@pytest.mark.parametrize(
    ("first_date", "lag", "year"), [("1960-12", None, 2021), ("1961-12", 1, 2022), ("1961-02", None, 2021)]
)
def test_the_year_of_the_season_follows_the_lag(first_date, lag, year):
    rain = RAIN[:30].assign_coords(time=xr.date_range(first_date, periods=30, freq="12MS"))
    model = started(MODEL, 11, lead=2.5)
    found = eofkit.calibrate(model[:30], rain, lag=lag, **QUICK)
    assert found.skill.rpss.mean() > 0.2
    assert found.forecast(model[60]).season_year == year


@pytest.mark.parametrize(("month", "first_lead", "first_year"), [(9, 3, 1960), (9, 15, 1961), (1, 0, 1959)])
def test_several_leads_meet_the_season_that_they_cover(month, first_lead, first_year):
    one = started(MODEL[:30], month, lead=0).isel(L=0, drop=True)
    model = xr.concat([one, one + 1], xr.DataArray([first_lead + 0.5, first_lead + 1.5], dims="L", name="L"))
    model.L.attrs["units"] = "months"
    found = eofkit.calibrate(model, winters(first_year), other_options={"season": "DJF"}, **QUICK)
    assert found.attrs["n_samples"] == 30
    assert found.skill.rpss.mean() > 0.2
    with pytest.raises(EofError, match="not clear whether it is for the observations of AMJ"):
        eofkit.calibrate(model, winters(first_year), other_options={"season": "AMJ"})


def test_a_single_run_agrees_with_hindcasts_whose_leads_lie_along_time():
    runs = by_target(MODEL).assign_coords(forecast_period=("time", np.full(61, 75 * 24), {"units": "hours"}))
    found = eofkit.calibrate(runs.isel(time=slice(30)), winters(1960), **QUICK)
    expected = found.forecast(runs.isel(time=[60])).probability.isel(time=0)
    xr.testing.assert_allclose(found.forecast(runs.isel(time=60)).probability, expected)


@pytest.mark.parametrize(("fitted", "given"), [(31, 44), (44, 31), (0, 7)])
def test_a_lead_of_whole_months_is_not_one_of_other_days(fitted, given):
    plain = started(MODEL, 12, lead=0).isel(L=0, drop=True)
    hindcasts, run = (plain.assign_coords(step=np.timedelta64(days, "D")) for days in (fitted, given))
    found = eofkit.calibrate(hindcasts[:30], winters(1960), season="DJF", **QUICK)
    with pytest.raises(EofError, match="Give a forecast of that start and lead"):
        found.forecast(run[60])
