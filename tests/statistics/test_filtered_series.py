"""The significance tests on filtered series and chosen months, and their limits. Full rates are in benchmarks/."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, counting_reads, field, on_grid, red_noise, reloaded

from eofkit import EofError

pytestmark = pytest.mark.filterwarnings("ignore::eofkit.EofNotice")


def one_mode(series):
    return on_grid(series[:, None, None] * np.array([[1.0, 2.0]]))


@pytest.mark.parametrize("options", [{}, {"lowpass": "13Y"}, {"months": "DJF"}])
def test_regression_on_a_slow_index_holds_its_level_and_finds_a_signal(options):
    rng, rates = np.random.default_rng(0), []
    # White noise hides the slow part of each cell from its lag-1 autocorrelation.
    data = on_grid(rng.normal(size=(684, 10, 10)) + red_noise(rng, (684, 10, 10), 0.97))
    for _ in range(10):
        index = one_mode(rng.normal(size=684)).eof.anomalies(lowpass="13Y").isel(lat=0, lon=0, drop=True)
        rates.append((data.eof.regress(index, **options).p_value < 0.05).mean())
    assert 0.015 < np.mean(rates) < 0.08
    assert (data + 2 * index / index.std()).eof.regress(index, **options).significant.mean() > 0.8


@pytest.mark.parametrize(
    ("method", "options"),
    [("fit", {"lowpass": 24}), ("fit", {"lowpass": 24, "months": "DJF"}), ("hilbert", {}), ("extended", {"lags": 12})],
)
def test_norths_error_is_the_spread_among_records(method, options, tmp_path):
    records = red_noise(np.random.default_rng(0), (600, 40), 0.5).T
    fits = [getattr(one_mode(series).eof, method)(n_modes=1, solver="lapack", **options) for series in records]
    spread = np.std([modes.eigenvalues for modes in fits], ddof=1)
    assert np.mean([modes.north().error for modes in fits]) == pytest.approx(spread, rel=0.3)
    xr.testing.assert_allclose(reloaded(fits[0], tmp_path).north(), fits[0].north())


def test_north_sees_that_a_field_was_filtered_before_the_fit():
    data = one_mode(np.random.default_rng(0).normal(size=600))
    before = data.eof.anomalies(lowpass=24).eof.fit(n_modes=1)
    assert_close(before.north().error, data.eof.fit(n_modes=1, lowpass=24).north().error, 1e-6)


@pytest.mark.parametrize(
    "options",
    [{"lowpass": 12}, {"highpass": 6, "standardize": True}, {"months": [1], "standardize": True}],
)
def test_rule_n_has_the_threshold_of_noise_that_is_preprocessed_like_the_field(options):
    rng = np.random.default_rng(0)
    draws = on_grid(red_noise(rng, (360, 200, 30), 0.6)).eof.anomalies(**options).values.transpose(1, 0, 2)
    squares = np.linalg.svd(draws, compute_uv=False)[:, :3] ** 2
    expected = np.quantile(squares / (draws**2).sum(axis=(1, 2))[:, None], 0.95, axis=0)
    data = on_grid(red_noise(rng, (360, 5, 6), 0.6))
    modes = data.eof.fit(n_modes=3, weights=None, **options)
    lazy, reads = counting_reads(data, (100, 5, 6))
    classic = modes.rule_n(lazy, sequential=False, n_draws=200).threshold / modes.total_variance
    assert set(reads.values()) == {1}
    np.testing.assert_allclose(classic, expected, rtol=0.08)
    assert_close(modes.rule_n(data, n_draws=200).threshold[0] / modes.total_variance, classic[0])


def test_rule_n_gives_its_noise_the_variance_of_the_analysed_months():
    values = red_noise(np.random.default_rng(0), (600, 5, 6), 0.3)
    winter = np.isin(np.arange(600) % 12, [11, 0, 1])
    values[winter, 0, 0] *= 3
    data = on_grid(values)
    modes = data.eof.fit(n_modes=1, weights=None, months="DJF")
    assert 1 < (modes.rule_n(data).threshold / modes.eigenvalues).item() < 1.3


def test_rule_n_finds_two_modes_planted_in_a_filtered_field():
    rng = np.random.default_rng(0)
    data = on_grid(
        red_noise(rng, (300, 5, 8), 0.5) + np.tensordot(red_noise(rng, (300, 2), 0.5), rng.normal(size=(2, 5, 8)), 1)
    )
    modes = data.eof.fit(n_modes=3, weights=None, lowpass=12, months="NDJFM")
    assert modes.rule_n(data).significant.values.tolist() == [True, True, False]


@pytest.mark.parametrize("noise", ["red", "white"])
def test_the_classic_rule_gives_a_cut_off_on_winter_heights(height, noise):
    thinned = height.thin(latitude=2, longitude=2)
    assert thinned.eof.fit(n_modes=15).rule_n(thinned, noise=noise, sequential=False).significant.sum() in (6, 7)


def test_bootstrap_intervals_of_a_filtered_mode_are_as_wide_as_the_spread_among_records():
    records = red_noise(np.random.default_rng(0), (600, 400), 0.5)
    spread = np.log(on_grid(records[:, None]).eof.anomalies(lowpass=12).var("time")).std().item()
    widths = []
    for series in records.T[:8]:
        found = one_mode(series).eof.fit(n_modes=1, lowpass=12).bootstrap(one_mode(series), n_draws=50)
        widths.append(np.log(found.eigenvalue_upper / found.eigenvalue_lower).item())
    assert np.mean(widths) == pytest.approx(2 * 1.96 * spread, rel=0.25)


def test_the_bootstrap_keeps_to_a_small_budget_with_the_same_answer():
    data = field((3000, 5, 4), land=0, freq="D")
    modes = data.eof.fit(n_modes=10)
    expected = modes.bootstrap(data, n_draws=100)
    tracemalloc.start()
    found = modes.bootstrap(data, n_draws=100, memory="8MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6
    xr.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("test", ["rule_n", "bootstrap"])
def test_too_many_draws_raise_before_anything_is_read(test):
    lazy, reads = counting_reads(field(), (10, 4, 12))
    with pytest.raises(EofError, match="n_draws=1000000000 must be"):
        getattr(field().eof.fit(), test)(lazy, n_draws=10**9)
    assert not any(reads.values())
