"""Cross-validation against fits made anew for each fold, and tercile probabilities against planted answers."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import xarray as xr
from planted import assert_close, counting_reads, field, on_grid, quietly, reloaded
from scipy.stats import norm

from eofkit import EofError

pytestmark = pytest.mark.filterwarnings("ignore::eofkit.EofNotice")


def linked(n_time=60, seed=0, strength=1.0, right_space=(4, 5), **labels):
    """Two fields that share two series."""
    rng = np.random.default_rng(seed)
    series = rng.normal(size=(n_time, 2))
    left, right = (
        size * np.tensordot(series, rng.normal(size=(2, *space)), 1) + rng.normal(size=(n_time, *space))
        for size, space in ((3, (8, 10)), (strength, right_space))
    )
    return on_grid(left + 290, **labels), on_grid(right + 5500, name="z", units="m", **labels)


@pytest.fixture(scope="module")
def pair():
    left, right = linked()
    return left + field(left.shape) - 280, (right + field(right.shape, seed=3) / 3).rename("z")


def refitted(method, left, right, held_out, buffer=0, **options):
    """The forecast of a fit that has never seen these steps."""
    unseen = np.arange(max(held_out[0] - buffer, 0), min(held_out[-1] + buffer + 1, right.sizes["time"]))
    model = getattr(left.drop_isel(time=unseen).eof, method)(right.drop_isel(time=unseen), **options)
    return model.predict(left.isel(time=held_out))


INDEX = xr.DataArray(np.random.default_rng(9).normal(size=60), {"time": xr.date_range("1980", periods=60, freq="MS")})


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("pcr", {"n_pcs": 3}),
        ("pcr", {"n_pcs": 3, "center": False}),
        ("pcr", {"n_pcs": 4, "deseason": True, "detrend": 2, "regress_out": INDEX}),
        ("cca", {"n_pcs": (5, 4), "n_modes": 2, "deseason": True, "base_period": ("1980", "1983"), "detrend": 1}),
        ("cca", {"n_pcs": 4, "n_modes": 2, "standardize": True, "base_period": ("1980", "1982")}),
        ("cca", {"n_pcs": 4, "n_modes": 2, "standardize": True, "base_period": ("1980", "1982"), "regress_out": INDEX}),
        ("rda", {"n_pcs": 4, "n_modes": 2, "standardize": "month", "deseason": True}),
        ("mca", {"n_modes": 2, "detrend": 1, "region": (0, 200, -60, 80)}),
        ("mca", {"n_modes": 2, "n_pcs": 6, "whiten": (0.3, 0.8), "remove_spatial_mean": True, "deseason": True}),
        ("mca", {"n_modes": 2, "n_pcs": (4, None), "remove_spatial_mean": (0, 100, 0, 90), "weights": None}),
    ],
)
def test_a_hindcast_is_the_forecast_of_a_fit_without_its_sample(pair, method, options):
    left, right = pair
    with quietly():
        model = getattr(left.eof, method)(right, **options)
        assert_close(
            model.cross_validate(left, right).hindcast[[17]], refitted(method, left, right, [17], **options), 1e-11
        )
        assert_close(
            model.cross_validate(left, right, folds=10, buffer=2).hindcast[12:18],
            refitted(method, left, right, np.arange(12, 18), 2, **options),
            1e-11,
        )


def test_a_long_record_gives_the_same_hindcasts_as_refitting():
    left, right = (field((180, 12, 16), seed=seed, name=name, land=0) for seed, name in enumerate("tz"))
    right = right + left.values[:, ::-1] / 2
    for method, options in (("cca", {"n_pcs": 8, "deseason": True, "detrend": 1}), ("mca", {})):
        model = getattr(left.eof, method)(right, n_modes=3, **options)
        hindcast = model.cross_validate(left, right).hindcast
        assert_close(hindcast[[100]], refitted(method, left, right, [100], n_modes=3, **options), 1e-8)


def test_a_long_record_is_not_solved_anew_in_each_fold(monkeypatch):
    left, right = (field((170, 12, 16), seed=seed, land=0) for seed in (0, 1))
    model, orders, eigh = left.eof.pcr(right, n_pcs=5), [], np.linalg.eigh
    for module in (np.linalg, scipy.linalg):
        monkeypatch.setattr(module, "eigh", lambda matrix, **_: orders.append(len(matrix)) or eigh(matrix))
    model.cross_validate(left, right)
    assert len(orders) > 170
    assert sum(order > 60 for order in orders) == 1


def test_joint_fields_and_members(pair):
    left, right = pair
    both = xr.Dataset({"t": left, "u": 100 * left[::-1].assign_coords(time=left.time)})
    target = xr.Dataset({"z": right, "w": right**2})
    everything = both.merge(target.rename(lat="y", lon="x"))
    model = everything.eof.cca(["t", "u"], ["z", "w"], n_pcs=4, n_modes=2, weights=None)
    validation = model.cross_validate(everything, everything)
    without = everything.drop_isel(time=5).eof.cca(["t", "u"], ["z", "w"], n_pcs=4, n_modes=2, weights=None)
    assert_close(validation.w_hindcast[[5]], without.predict(everything.isel(time=[5])).w, 1e-10)
    assert set(model.terciles(everything, validation)) == {"z", "w"}

    left, right = (xr.concat(members, "member") for members in zip(linked(20), linked(20, seed=1), strict=True))
    options = {"n_pcs": 3, "dim": ("member", "time"), "center": "time"}
    hindcast = left.eof.pcr(right, **options).cross_validate(left, right).hindcast
    assert_close(hindcast.isel(time=[7]), refitted("pcr", left, right, [7], **options), 1e-11)


def test_chosen_months_and_a_lag():
    left, right = linked(144)
    options = {"n_pcs": 2, "lag": 1, "months": [11], "other_options": {"months": [1]}, "deseason": True, "detrend": 1}
    validation = left.eof.pcr(right, **options).cross_validate(left, right)
    assert validation.time.equals(right.time[12::12])
    # The half year on each side of a held-out step goes with it.
    unseen = [
        abs(each.time - date) <= np.timedelta64(4380, "h")
        for each, date in ((left, left.time[58]), (right, right.time[60]))
    ]
    expected = left[~unseen[0]].eof.pcr(right[~unseen[1]], **options).predict(left[[58]])
    assert_close(validation.hindcast[[4]], expected, 1e-11)


def test_empty_samples_stay_empty_and_each_field_is_read_once(pair):
    left, right = pair[0].where(pair[0].time != pair[0].time[3]), pair[1]
    with quietly():
        model = left.eof.pcr(right, n_pcs=3, standardize=True)
    (lazy_left, left_reads), (lazy_right, right_reads) = (counting_reads(each, (25, 3, -1)) for each in (left, right))
    validation = model.cross_validate(lazy_left, lazy_right)
    assert {*left_reads.values(), *right_reads.values()} == {1}
    assert validation.hindcast[3].isnull().all()
    assert_close(validation.observed.drop_isel(time=3), right.drop_isel(time=3), 1e-12)


def test_the_scores_follow_their_definitions():
    left, right = linked(32)
    right[:, 0, 0] = 7
    model = left.eof.pcr(right, n_pcs=2)
    validation = model.cross_validate(left, right)
    assert validation[["correlation", "skill_score", "rpss"]].isel(lat=0, lon=0).to_dataarray().isnull().all()
    probabilities = model.terciles(left[:1], validation)[0, :, 1:]
    validation, right = validation.isel(lat=slice(1, None)), right[:, 1:]
    hindcast, squares = validation.hindcast, (validation.hindcast - right) ** 2
    assert_close(validation.correlation, xr.corr(hindcast, right, "time"))
    assert_close(validation.rmse, squares.mean("time") ** 0.5)
    climatology = (right.sum("time") - right) / 31
    assert_close(validation.skill_score, 1 - squares.sum("time") / ((climatology - right) ** 2).sum("time"))
    edges = np.quantile(right, [1 / 3, 2 / 3], axis=0, method="weibull")[:, None]
    happened = right.values <= edges + 1e-9
    shares = np.array([1 / 3, 2 / 3])[:, None, None, None]

    def below(forecast, error):
        spread = hindcast.std("time").values
        edge = np.quantile(hindcast, shares.ravel(), axis=0, method="weibull")[:, None]
        return norm.cdf(edge + (np.hypot(error, spread) - spread) * norm.ppf(shares), forecast, error)

    odds = below(hindcast.values, np.sqrt((squares.values.sum(axis=0) - squares.values) / 31))
    expected = 1 - ((odds - happened) ** 2).sum(axis=(0, 1)) / ((shares - happened) ** 2).sum(axis=(0, 1))
    assert_close(validation.rpss, expected)
    assert_close(probabilities.cumsum("category")[:2], below(hindcast.values[0], validation.rmse.values)[:, 0])


@pytest.mark.parametrize("method", ["pcr", "cca", "mca"])
def test_unrelated_fields_have_no_skill(method):
    left, right = field((48, 8, 10)), field((48, 8, 10), seed=1, noise=3)
    validation = getattr(left.eof, method)(right, n_pcs=6, deseason=True, detrend=1).cross_validate(left, right)
    assert max(validation[name].mean() for name in ("correlation", "skill_score", "rpss")) < 0.01


def test_probabilities_are_reliable_in_every_season(tmp_path):
    left, right = linked(1440, strength=0.7, right_space=(6, 8))
    summer = right.time.dt.month.isin([6, 7, 8])
    right = (right + 2 * np.random.default_rng(1).normal(size=right.shape) * summer.values[:, None, None]) + 9 * summer
    model = reloaded(left[:720].eof.pcr(right[:720], n_pcs=2, deseason=True), tmp_path)
    probabilities = model.terciles(left[720:], model.cross_validate(left, right, folds=10))
    assert probabilities.category.values.tolist() == ["below", "normal", "above"]
    assert_close(probabilities.sum("category"), np.ones(right[720:].shape))
    edges = right[:720].groupby("time.month").quantile([1 / 3, 2 / 3]).sel(month=right.time[720:].dt.month)
    category = (right[720:] > edges).sum("quantile").values
    for season in (summer.values[720:], ~summer.values[720:]):
        forecast = probabilities.transpose("category", ...).values[:, season].ravel()
        happened = (category[season] == np.arange(3)[:, None, None, None]).ravel()
        for low in (0, 0.2, 0.4, 0.6):
            inside = (forecast >= low) & (forecast < low + 0.2 + 0.3 * (low == 0.6))
            assert abs(happened[inside].mean() - forecast[inside].mean()) < 0.04


@pytest.mark.parametrize("method", ["pcr", "cca", "rda", "mca"])
def test_an_index_needs_no_options_of_its_own(pair, method):
    left, index = pair[0], pair[1].mean(["lat", "lon"]).to_series()
    options = {"region": (0, 200, -60, 80), "weights": left[0] ** 2, "remove_spatial_mean": True, "detrend": 1}
    model = getattr(left.eof, method)(index, n_pcs=3, **options)
    validation = model.cross_validate(left, index)
    expected = refitted(method, left, index.to_xarray(), [9], n_pcs=3, **options)
    assert_close(validation.hindcast[[9]], expected, 1e-11)
    assert validation.correlation.shape == ()
    assert model.terciles(left[-1], validation).dims == ("category",)


@pytest.mark.parametrize("years", [np.arange(1981, 2001), pd.date_range("1981-07", periods=20, freq="12MS")])
def test_a_yearly_index_from_a_season(years):
    left = linked(240)[0]
    autumn = left[left.time.dt.month.isin([9, 10, 11])].groupby("time.year").mean()
    index = pd.Series(autumn.values[:, 2, 3], pd.Index(years, name="year"), name="harvest")
    model = left.eof.pcr(index, n_pcs=2, season="SON", lag=1, detrend=1)
    assert model.cross_validate(left, index).correlation > 0.8
    stamp = model.predict(left[-12:]).time
    assert (stamp if stamp.dtype.kind == "i" else stamp.dt.year).values.tolist() == [2000]


def test_what_cannot_be_cross_validated_raises_before_reading(pair):
    left, right = pair
    lazy, reads = counting_reads(left, -1)
    gappy = right.copy()
    gappy[4, 1] = np.nan
    with quietly():
        plain, filtered, filled = (
            left.eof.pcr(other, n_pcs=8, **options)
            for other, options in ((right, {}), (right, {"lowpass": 5}), (gappy, {}))
        )
    for model, settings, message in (
        (filtered, {}, "lowpass=5 cannot be cross-validated"),
        (filled, {}, "gaps='drop'"),
        (plain, {"folds": 61}, "from 2 to 60"),
        (plain, {"buffer": -1}, "buffer=-1"),
        (plain, {"buffer": 26}, "only 7 training samples"),
        (plain, {"memory": "100kB"}, "memory budget"),
    ):
        with pytest.raises(EofError, match=message):
            model.cross_validate(lazy, right, **settings)
    assert not reads
    with pytest.raises(EofError, match="only 50 of their 60 samples"):
        plain.cross_validate(left[:50], right)
    with pytest.raises(EofError, match="swapped"):
        plain.cross_validate(right, left.rename("t"))
    with pytest.raises(EofError, match="too few training samples"):
        left.eof.pcr(right, deseason=True, base_period=("1980", "1981")).cross_validate(left, right, folds=2)
    with pytest.raises(EofError, match="cross_validate"):
        plain.terciles(left, right)


def test_winter_height_from_november_sst(ersst, real_data):
    height = xr.load_dataset(real_data / "fields/ncep_z500_global_monthly_1981_2024.nc")
    height = height.sel(time=slice("1982", "2016"))
    target = {"season": "JFM", "region": (160, 300, 20, 70)}
    with quietly():
        model = ersst.eof.pcr(height, n_pcs=3, lag=1, season="N", region=(120, 280, -20, 20), other_options=target)
        validation, fitted = model.cross_validate(ersst, height), model.predict(ersst)
    area = model.right.weights
    assert validation.time.dt.year.values.tolist() == list(range(1982, 2017))
    assert xr.corr(fitted, validation.observed, "time").weighted(area).mean() == pytest.approx(0.511, abs=6e-4)
    assert validation.correlation.weighted(area).mean() == pytest.approx(0.285, abs=6e-4)


@pytest.mark.filterwarnings("ignore:The field.s anomalies are .* times the size")
def test_an_update_of_the_eofs_is_exact_or_declined():
    """One fold holds out all the leading EOFs, so its own lie outside the few directions of the update."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 14, 16))
    values[40:48] *= 30
    left, right = on_grid(values, units="mm"), on_grid(rng.normal(size=(200, 2, 2)), name="z")
    left.attrs["valid_range"] = [-200, 200]
    hindcast = left.eof.pcr(right, n_pcs=2, weights=None).cross_validate(left, right, folds=25).hindcast
    for steps in (np.arange(8), np.arange(40, 48)):
        assert_close(hindcast[steps], refitted("pcr", left, right, steps, n_pcs=2, weights=None), 1e-7)
