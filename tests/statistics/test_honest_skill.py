"""Skill and error estimates where there is nothing to predict, and where the data are awkward."""

import tracemalloc

import numpy as np
import pytest
from planted import assert_close, on_grid, red_noise
from scipy.signal import lfilter

from eofkit import EofError, EofWarning


def noise(seed, shape, r=0.0, **labels):
    return on_grid(red_noise(np.random.default_rng(seed), shape, r), **labels)


def test_the_buffer_follows_the_autocorrelation():
    scores = []
    for seed in range(4):
        left, right = (noise(2 * seed + side, (150, 3, 4), 0.9, freq="D") for side in (0, 1))
        model = left.eof.pcr(right, n_pcs=6)
        scores.append(model.cross_validate(left, right))
    assert np.mean([each.correlation.mean() for each in scores]) < 0.08
    assert min(each.attrs["buffer"] for each in scores) > 4
    with pytest.warns(EofWarning, match="buffer=0 overstates the skill"):
        assert model.cross_validate(left, right, buffer=0).correlation.mean() > 0.3
    left, right = noise(0, (60, 3, 4), freq="YS"), noise(1, (60, 3, 4), freq="YS")
    assert left.eof.pcr(right, n_pcs=3).cross_validate(left, right).attrs["buffer"] == 0


def test_ten_folds_of_a_long_record_need_no_square_of_it():
    left, right = noise(0, (3000, 2, 3), freq="D"), noise(1, (3000, 2, 3), freq="D")
    model = left.eof.pcr(right, n_pcs=2)
    tracemalloc.start()
    found = model.cross_validate(left, right, folds=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000**2 * 4
    assert_close(found.hindcast[:300], left[300:].eof.pcr(right[300:], n_pcs=2).predict(left[:300]))


@pytest.mark.parametrize(("dry", "usual"), [(0, [1 / 3] * 3), (0.5, [0.5, 1 / 6, 1 / 3]), (0.8, [0.8, 0, 0.2])])
def test_unpredictable_rain_gets_its_usual_probabilities(dry, usual):
    rng, predictor = np.random.default_rng(0), noise(1, (90, 3, 4), freq="YS")
    is_wet = rng.permuted(np.broadcast_to(np.arange(60)[:, None, None] >= 60 * dry, (60, 6, 8)), axis=0)
    rain = on_grid(rng.gamma(1, 50, is_wet.shape) * is_wet, freq="YS", name="pr", units="mm")
    model = predictor[:60].eof.pcr(rain, n_pcs=1)
    validation = model.cross_validate(predictor[:60], rain)
    assert model.terciles(predictor[60:], validation).mean(["time", "lat", "lon"]).values == pytest.approx(
        usual, abs=0.03
    )
    assert -0.05 < validation.rpss.mean() < 0.01


def test_training_years_get_their_hindcasts():
    left, right = noise(0, (40, 3, 4), freq="YS"), noise(1, (40, 6, 8), freq="YS")
    model = left.eof.pcr(right, n_pcs=10)
    validation = model.cross_validate(left, right)
    below = model.terciles(left, validation).sel(category="below")
    was_low = right <= right.quantile(1 / 3, "time")
    assert below.where(was_low).mean() - below.where(~was_low).mean() < 0.02
    assert_close(model.terciles(left[5], validation).sel(category="below"), below[5])


def test_terciles_take_only_their_own_models_validation():
    left, right = noise(0, (40, 3, 4), freq="YS"), noise(1, (40, 2, 2), freq="YS")
    model = left.eof.mca(right, n_modes=3)
    with pytest.raises(EofError, match="another model"):
        model.terciles(left[-1], left.eof.mca(right, n_modes=2).cross_validate(left, right))
    validation = model.cross_validate(left, right)
    assert_close(model.rotate().terciles(left[-1], validation), model.terciles(left[-1], validation), 1e-6)


@pytest.fixture(scope="module")
def tropics(ersst):
    return ersst.sel(lat=slice(-30, 30), lon=slice(120, 290)).load()


@pytest.mark.filterwarnings("ignore::eofkit.EofWarning")
def test_a_few_stations_give_the_whole_field(tropics):
    early, late = tropics.sel(time=slice(None, "1981")), tropics.sel(time=slice("1982", None))
    modes, sea = late.eof.fit(n_modes=20, deseason=True), np.flatnonzero(late[0].notnull())
    chosen = np.isin(np.arange(late[0].size), np.random.default_rng(2).choice(sea, 25, replace=False))
    rebuilt = modes.reconstruct(modes.project(early.where(chosen.reshape(late[0].shape))))
    assert np.sqrt(((rebuilt - early) ** 2).mean()) < 0.38  # climatology is off by 0.58
    nearly_whole = modes.project(early.where(~chosen.reshape(late[0].shape)))
    assert abs(nearly_whole - modes.project(early)).max() < 0.15


@pytest.mark.filterwarnings("ignore::eofkit.EofWarning")
def test_the_error_of_filling_a_sparse_early_record(tropics):
    truth = tropics[:, ::2, ::2]
    kept = (np.random.default_rng(1).random(truth.shape[1:]) < 0.05) | (np.arange(len(truth)) >= 264)[:, None, None]
    filled = truth.where(kept).eof.fill(deseason=True)
    assert filled.cv_rmse == pytest.approx(np.sqrt(np.nanmean((filled.field - truth).values[~kept] ** 2)), rel=0.4)


def test_ties_give_no_negative_probability():
    left, rng = noise(0, (31, 3, 4), freq="YS"), np.random.default_rng(0)
    values = rng.random((31, 1, 2))
    values[:21, 0, 0], values[10:, 0, 1] = 0, 1
    right = on_grid(values, freq="YS", name="cover", units="1")
    model = left.eof.pcr(right, n_pcs=1)
    validation = model.cross_validate(left, right, buffer=0)
    odds = model.terciles(left, validation)
    assert odds.min() >= 0
    assert np.isfinite(validation.rpss).all()
    assert odds.sel(category="above")[:, 0, 1].mean() == pytest.approx(21 / 31, abs=0.05)


def test_a_cell_that_is_dry_in_the_whole_base_period_stays_below():
    left, rain = noise(0, (60, 3, 4), freq="YS"), abs(noise(1, (60, 1, 2), freq="YS", name="pr", units="mm"))
    rain[:58, 0, 0] = 0
    model = left.eof.pcr(rain, n_pcs=1, base_period=("1981", "2010"))
    assert model.terciles(left[0], model.cross_validate(left, rain)).sel(category="below")[0, 0] > 0.9


def test_the_buffer_reaches_past_the_first_zero_of_an_oscillation():
    def oscillating(seed):
        shocks = np.random.default_rng(seed).normal(size=(500, 2, 3))
        return on_grid(lfilter([1], [1, -1.94 * np.cos(2 * np.pi / 28), 0.97**2], shocks, axis=0)[200:])

    pairs = [(oscillating(seed), oscillating(seed + 50)) for seed in range(8)]
    scores = [left.eof.pcr(right, n_pcs=5).cross_validate(left, right) for left, right in pairs]
    assert min(each.attrs["buffer"] for each in scores) > 14
    assert np.mean([each.correlation.mean() for each in scores]) < 0.1


def test_an_annual_cycle_asks_for_no_buffer():
    cycle = np.tile([0, 0, 0, 0, 0, 3, 9, 9, 3, 0, 0, 0], 20)[:, None, None]
    left, right = noise(0, (240, 3, 4)) + cycle, noise(1, (240, 3, 4)) + cycle
    assert left.eof.pcr(right, n_pcs=2).cross_validate(left, right).attrs["buffer"] <= 1
