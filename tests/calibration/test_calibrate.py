"""`calibrate` and its `Forecaster`, against planted skill, refits in NumPy and scikit-learn's scores."""

import numpy as np
import pytest
import xarray as xr
from hindcasts import cca_forecast, planted
from planted import assert_close, counting_reads, reloaded
from sklearn.metrics import brier_score_loss, roc_auc_score

import eofkit
from eofkit import EofError, EofNotice
from eofkit._analyses.calibration import search
from eofkit._analyses.calibration.climatology import is_rain
from eofkit._analyses.forecasts.folds import Fold
from eofkit._coordinates.quantity import Quantity

pytestmark = pytest.mark.filterwarnings("ignore::eofkit.EofNotice")
MODEL, RAIN = planted(0.8, 61)
QUICK = {"n_pcs": 2, "folds": 5}


@pytest.fixture(scope="module")
def forecaster():
    return eofkit.calibrate(MODEL[:60], RAIN[:60])


@pytest.mark.parametrize("choice", [(3, 2, 1), (4, 4, 3), (3, 0, 0)])
def test_the_search_predicts_as_a_refit_does(choice):
    x, y = np.random.default_rng(0).normal(size=(2, 20, 30))
    folds = [Fold(training=np.arange(20) // 4 != each, held_out=np.arange(20) // 4 == each) for each in range(5)]
    weights = search.weights(*(search.FoldEofs.of(each @ each.T, folds) for each in (x, y)), search.ModeCounts(*choice))
    for training, held_out in folds:
        assert_close((weights @ y)[held_out], cca_forecast(x[training], y[training], x[held_out], *choice))


def test_planted_skill_is_found_and_reliable(forecaster):
    assert forecaster.attrs["transform"] == "normal scores"
    assert 0.3 < forecaster.skill.rpss.mean() < 0.45
    table = forecaster.reliability.sel(category=["below", "above"])
    assert abs(table.observed_frequency - table.forecast_probability).where(table["count"] > 100).max() < 0.1
    hindcasts = forecaster.hindcasts
    assert hindcasts.hindcast.min() >= 0
    assert_close(hindcasts.observed, RAIN[:60])
    assert hindcasts.hindcast.mean().item() == pytest.approx(RAIN.mean().item(), rel=0.03)
    assert_close(hindcasts.probability.sum("category"), np.ones(RAIN[:60].shape))


def test_scores_are_scikit_learns(forecaster):
    cell, skill = (each.isel(lat=2, lon=3) for each in (forecaster.hindcasts, forecaster.skill))
    category, probability = cell.observed_category.values, cell.probability.values
    for name, each in (("roc_below", 0), ("roc_above", 2)):
        assert skill[name] == pytest.approx(roc_auc_score(category == each, probability[:, each].round(6)))
    forecast, usual = (
        sum(brier_score_loss(category <= edge, own.cumsum(axis=1)[:, edge]) for edge in (0, 1))
        for own in (probability, np.full((60, 3), 1 / 3))
    )
    assert skill.rpss == pytest.approx(1 - forecast / usual)
    edges = np.quantile(cell.observed[1:], [1 / 3, 2 / 3], method="weibull")
    assert category[0] == (cell.observed.values[0] > edges).sum()


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_fields_get_thirds(seed):
    forecaster = eofkit.calibrate(*planted(0, 30, seed), folds=10)
    assert -0.02 < forecaster.skill.rpss.mean() < 0.01
    assert abs(forecaster.hindcasts.probability - 1 / 3).mean() < 0.01


def test_cells_without_skill_stay_near_thirds_beside_ones_with_it():
    found = eofkit.calibrate(*planted(np.repeat([0.8, 0], 4), 60), **QUICK)
    assert found.skill.rpss[:, :4].mean() > 0.25
    assert abs(found.hindcasts.probability[..., 4:] - 1 / 3).mean() < 0.04


@pytest.mark.parametrize("options", [{}, {"detrend": 1, "method": "pcr"}])
def test_a_year_has_no_say_in_its_own_hindcast(options):
    changed = RAIN[:30].copy()
    changed[7] = changed[7] * 2 + 30
    first, second = (eofkit.calibrate(MODEL[:30], each, folds=5, buffer=0, **options) for each in (RAIN[:30], changed))
    for name in ("hindcast", "probability"):
        assert_close(first.hindcasts[name][7], second.hindcasts[name][7], 1e-6)
        assert abs(first.hindcasts[name][20] - second.hindcasts[name][20]).max() > 1e-3


def test_a_forecast_is_the_hindcast_that_its_year_would_get(forecaster):
    found, later = forecaster.forecast(MODEL[60:]), eofkit.calibrate(MODEL, RAIN, buffer=0).hindcasts.isel(time=[60])
    assert forecaster.attrs["buffer"] == 0
    assert_close(found.forecast, later.hindcast, 1e-6)
    assert_close(found.probability, later.probability, 1e-6)
    with pytest.warns(EofNotice, match="get their hindcasts"):
        assert_close(forecaster.forecast(MODEL[5]).forecast, forecaster.hindcasts.hindcast[5])


def test_dry_cells_are_masked_and_gaps_stay_open():
    rain = RAIN[:40].copy()
    rain[:30, 0, 0], rain[3:6, 1, 1] = 0, np.nan
    with pytest.warns(EofNotice, match="1 cell of 48, whose observations are dry"):
        found = eofkit.calibrate(MODEL[:40], rain, **QUICK)
    issued = found.forecast(MODEL[60])
    assert issued.dry.sum() == issued.dry[0, 0] == issued.forecast.isnull().sum() == 1
    assert found.skill.rpss[1, 1] > 0.1
    assert found.hindcasts.observed[3:6, 1, 1].isnull().all()


def test_models_are_combined_saved_and_may_be_missing(tmp_path):
    members = MODEL + xr.DataArray([-1, 1], dims="member") * planted(0, 61, 5)[0]
    models = {"good": members, "poor": planted(0, 61, 1)[0]}
    first = eofkit.calibrate({name: each[:40] for name, each in models.items()}, RAIN[:40], **QUICK)
    found, alone = reloaded(first, tmp_path), eofkit.calibrate(MODEL[:40], RAIN[:40], **QUICK)
    xr.testing.assert_identical(found.skill, first.skill)
    assert_close(found.skill_by_model.rpss.sel(model="good"), alone.skill.rpss, 1e-6)
    with pytest.warns(EofNotice, match="no forecast from poor"):
        good = found.forecast({"good": members[60]})
    assert_close(good.probability, alone.forecast(MODEL[60]).probability, 1e-6)
    both = found.forecast({name: each[60] for name, each in models.items()})
    assert_close(both.probability, (good.probability + found.forecast({"poor": models["poor"][60]}).probability) / 2)
    with pytest.raises(EofError, match="'other' is not among them"):
        found.forecast({"other": MODEL[60]})


@pytest.mark.parametrize("kind", ["stations", "index", "series"])
def test_stations_and_an_index_are_targets(kind, tmp_path):
    target = RAIN.mean(["lat", "lon"]).assign_attrs(RAIN.attrs)
    if kind == "stations":
        target = RAIN.isel(lat=xr.DataArray([0, 2, 4], dims="station"), lon=xr.DataArray([1, 5, 2], dims="station"))
    target = target[:60].to_series() if kind == "series" else target[:60]
    found = reloaded(eofkit.calibrate(MODEL[:60], target, **QUICK), tmp_path)
    assert found.skill.rpss.mean() > 0.3
    assert found.forecast(MODEL[60]).probability.size == 3 * found.skill.rpss.size


def test_each_field_is_read_once():
    (model, model_reads), (rain, rain_reads) = (counting_reads(each[:30], (10, -1, -1)) for each in (MODEL, RAIN))
    eofkit.calibrate({"a": model, "b": MODEL[:30]}, rain, **QUICK)
    assert set(model_reads.values()) == set(rain_reads.values()) == {1}


@pytest.mark.parametrize(
    ("n_years", "options", "message"),
    [
        (8, {}, "share 8 years"),
        (15, {"n_pcs": 8}, "too few for 16 PCs"),
        (40, {"lowpass": 5}, "mixes each"),
        (40, {"gaps": "fill"}, "would carry"),
        (40, {"method": "pcr", "n_modes": 2}, "canonical modes"),
        (40, {"n_pcs": 2, "n_modes": 3}, "is more than"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(n_years, options, message):
    with pytest.raises(EofError, match=message):
        eofkit.calibrate(MODEL[:n_years], RAIN[:n_years], **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Left out")
def test_the_south_asian_models_have_a_little_skill(real_data):
    folder = real_data / "forecasts/sascof"
    models = {path.stem: eofkit.open_field(path) for path in folder.glob("*_hcst.nc")}
    found = eofkit.calibrate(models, eofkit.open_field(folder / "observed_rainfall.nc"))
    assert found.skill.rpss.mean() > 0.005
    assert len(models) == 4
    assert all(each.mean() > -0.005 for each in found.skill_by_model.rpss)


def test_cca_gives_the_results_of_cpt(real_data):
    predictor, target = (
        eofkit.open_field(real_data / f"forecasts/cpt/{each}.tsv") for each in ("predictor", "predictand")
    )
    pair = predictor.eof.cca(target, n_pcs=(5, 4), n_modes=3, standardize=True)
    np.testing.assert_allclose(pair.correlation, [0.673513, 0.501840, 0.292512], atol=1e-6)
    assert pair.cross_validate(predictor, target, buffer=2).correlation.mean() == pytest.approx(0.059, abs=5e-4)


def test_cca_predicts_from_the_kept_eofs():
    pair = MODEL[:60].eof.cca(RAIN[:60], n_pcs=(4, 3), n_modes=2, weights=None)
    x, y = (each.values.reshape(61, -1) for each in (MODEL, RAIN))
    expected = y[:60].mean(axis=0) + cca_forecast(x[:60], y[:60], x[60:], 4, 3, 2)
    assert_close(pair.predict(MODEL[60:]).values.reshape(1, -1), expected)


def test_a_shift_since_the_base_period_is_no_skill():
    model, rain = planted(0, 40, 3)
    rising = np.log(rain).rename("t").drop_attrs() + np.linspace(0, 1, 40)[:, None, None]
    found = eofkit.calibrate(model[:39], rising, base_period=("1960", "1974"), buffer=0, folds=10)
    assert abs(found.skill.rpss.mean()) < 0.02
    assert not found.forecast(model[39]).has_skill.any()


def test_ten_years_are_enough_and_cover_stays_within_its_bounds():
    assert eofkit.calibrate(MODEL[:10], RAIN[:10]).attrs["n_samples"] == 10
    ice = (RAIN[:30] / 1.5 + np.arange(30)[:, None, None]).clip(0, 100).rename("siconc").assign_attrs(units="%")
    assert eofkit.calibrate(MODEL[:30], ice, detrend=1, **QUICK).hindcasts.hindcast.max() <= 100


@pytest.mark.filterwarnings("ignore:1 sample of 1 had values in under 50%")
def test_a_model_that_is_mostly_missing_is_left_out(forecaster):
    sparse = MODEL[60].where(MODEL.lon == 15)
    with pytest.raises(EofError, match="No model's forecast has values in 50%"):
        forecaster.forecast(sparse)
    both = eofkit.calibrate({"a": MODEL[:30], "b": planted(0.8, 30, 1)[0]}, RAIN[:30], **QUICK)
    with pytest.warns(eofkit.EofNotice, match="no forecast from b"):
        issued, alone = both.forecast({"a": MODEL[60], "b": sparse}), both.forecast({"a": MODEL[60]})
    xr.testing.assert_equal(issued, alone)


def test_a_name_that_only_holds_the_letters_is_no_rain():
    cold = (np.log(RAIN[:30]) * 10 - 39).rename("terrain_temperature").assign_attrs(units="degC")
    cold[:, 0, 0] -= 30
    issued = eofkit.calibrate(MODEL[:30], cold, **QUICK).forecast(MODEL[60])
    assert issued.forecast[0, 0] < 0
    assert issued.probability.quantity != "rain"
    assert is_rain(Quantity.of(RAIN.rename("totalRain").drop_attrs()))


@pytest.mark.filterwarnings("ignore::eofkit.EofWarning")
def test_gaps_for_the_observations_is_used_or_refused():
    rain = RAIN[:30].copy()
    rain[3, 1, 1] = np.nan
    assert eofkit.calibrate(MODEL[:30], rain, other_options={"gaps": "drop"}, **QUICK).skill.rpss[1, 1].isnull()
    with pytest.raises(EofError, match="would carry"):
        eofkit.calibrate(MODEL[:30], rain, other_options={"gaps": "fill"})
