"""Small cases whose exact answers are known, for details that a test of calibration is too coarse to see."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import scipy.stats
import xarray as xr

import eofkit


def field(values, freq="MS"):
    time = pd.date_range("2000-01-01", periods=len(values), freq=freq)
    return xr.DataArray(values, {"time": time}, ("time", "cell"), "field")


def uncorrelated(n_samples, n_series, seed=0):
    """Series with mean 0, variance 1 and no correlation at all."""
    draws = np.random.default_rng(seed).standard_normal((n_samples, n_series))
    return np.linalg.qr(draws - draws.mean(axis=0))[0] * np.sqrt(n_samples - 1)


def red_noise(persistence, shape, seed):
    shocks = np.random.default_rng(seed).standard_normal((shape[0] + 100, shape[1]))
    return scipy.signal.lfilter([1], [1, -persistence], shocks, axis=0)[100:]


def lag_correlation(series):
    return np.corrcoef(series[:-1], series[1:])[0, 1]


@pytest.mark.filterwarnings("ignore:Filled")
def test_the_modes_of_a_gappy_field_are_those_of_the_filled_field():
    rng = np.random.default_rng(0)
    values = np.outer(rng.standard_normal(40), 1 + rng.random(12)) + 0.01 * rng.standard_normal((40, 12))
    gappy = field(values).where((values < 0.8) | (np.arange(12) % 2 == 0))
    filled = gappy.eof.fill(n_modes=2).field.values
    modes = gappy.eof.fit(n_modes=2)
    eigenvalues = np.linalg.eigvalsh(np.cov(filled.T))[::-1]
    np.testing.assert_allclose(modes.mean, filled.mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(modes.variance_fraction, eigenvalues[:2] / eigenvalues.sum(), rtol=1e-7)


@pytest.mark.parametrize("method", ["varimax", "promax"])
def test_rotated_modes_are_sorted_by_their_variance(method):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        rotated = field(rng.standard_normal((30, 12))).eof.fit(n_modes=5).rotate(method)
        variances = (rotated.patterns**2).sum("cell")
        np.testing.assert_allclose(rotated.eigenvalues, variances)
        assert (np.diff(variances) < 0).all()
        assert rotated.pcs.mode.values.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "period", [("2000-01-05", "2000-02-10"), ("2000-01", "2000-03"), ("2000", "2000"), ("2000-12-31", "2001-01-01")]
)
def test_a_base_period_includes_both_its_ends(period):
    daily = field(np.random.default_rng(0).standard_normal((400, 3)), "D")
    expected = daily.sel(time=slice(*period)).mean("time")
    np.testing.assert_allclose(daily.eof.fit(n_modes=1, base_period=period).mean, expected, atol=1e-12)


@pytest.mark.parametrize("pattern", [[1, -1, 0.5], [-1, 1, 0.5], [0.5, -1, 1], [1, -1 - 1e-9, 0.5]])
@pytest.mark.parametrize("sign", [1, -1])
def test_where_opposite_loadings_tie_the_first_large_value_of_the_pc_is_positive(pattern, sign):
    series = np.array([-0.5, 2.5, -3, 1, 0, 0])
    modes = field(sign * np.outer(series, pattern)).eof.fit(n_modes=1)
    np.testing.assert_allclose(modes.pcs.sel(mode=1), series / series.std(ddof=1), atol=1e-9)


def test_norths_rule_separates_modes_only_if_each_is_outside_the_error_of_the_other():
    # With 50 samples the error is a fifth of the eigenvalue. The first gap, 18, lies between the errors 20 and 16.4.
    eigenvalues = np.array([100, 82, 40, 31, 1])
    north = field(uncorrelated(50, 5) * np.sqrt(eigenvalues)).eof.fit(n_modes=4).north(effective=False)
    np.testing.assert_allclose(north.error, eigenvalues[:4] / 5)
    assert north.group.values.tolist() == [1, 1, 2, 3]
    assert north.separated.values.tolist() == [False, False, True, True]


def test_a_coupled_mode_is_never_more_significant_than_the_one_before():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        left, right = field(rng.standard_normal((40, 4))), field(rng.standard_normal((40, 4)))
        test = left.eof.mca(right, n_modes=4).permutation_test(left, right, n_draws=39)
        assert (np.diff(test.p_value) >= 0).all()


@pytest.mark.parametrize("n_draws", [19, 39])
def test_rule_n_counts_the_data_among_its_draws(n_draws):
    rng = np.random.default_rng(0)
    strong = field(np.outer(rng.standard_normal(40), np.ones(10)) + 0.1 * rng.standard_normal((40, 10)))
    test = strong.eof.fit(n_modes=1).rule_n(strong, n_draws=n_draws)
    assert test.p_value.item() == pytest.approx(1 / (n_draws + 1))


def test_rule_n_draws_noise_as_persistent_as_the_process_behind_a_short_record():
    # Over n steps the lag correlation r runs low by (1 + 3r) / n. Every cell here has r = 0.5.
    shape, persistence = (24, 300), 0.5 + 2.5 / 24
    pool = scipy.stats.zscore(red_noise(persistence, (24, 10_000), 0))
    r = (pool[:-1] * pool[1:]).sum(axis=0) / np.linalg.norm(pool[:-1], axis=0) / np.linalg.norm(pool[1:], axis=0)
    record = field(pool[:, np.argsort(abs(r - 0.5))[:300]], "YS")
    modes = record.eof.fit(n_modes=1, standardize=True)
    shares = []
    for seed in range(1, 201):
        draw = scipy.stats.zscore(red_noise(persistence, shape, seed))
        shares.append(np.linalg.eigvalsh(draw @ draw.T)[-1] / draw.size)
    threshold = modes.rule_n(record, n_draws=200).threshold / modes.total_variance
    assert threshold.item() == pytest.approx(np.quantile(shares, 0.95), rel=0.04)


@pytest.mark.parametrize("block", [2, 10])
def test_bootstrap_intervals_are_widened_for_the_few_blocks_and_their_edges(block):
    # With one mode, a draw's eigenvalue is the variance of the resampled PC, so the bootstrap can be repeated here.
    n_samples, n_draws = 40, 4000
    series = red_noise(0.85, (n_samples, 1), 3)[:, 0]
    record = field(np.outer(series, [1, 2]))
    modes = record.eof.fit(n_modes=1)
    starts = np.random.default_rng(1).integers(n_samples, size=(n_draws, n_samples // block, 1))
    draws = series[(starts + np.arange(block)).reshape(n_draws, -1) % n_samples]
    spread = np.log(draws.var(axis=1)).std()

    r = lag_correlation(series) ** 2
    seen = (1 - block / n_samples) * (1 - 2 * r * (1 - r**block) / (block * (1 - r**2)))
    quantiles = scipy.stats.t.ppf([0.975, 0.9], 1.5 * n_samples / block - 1)
    widths = [
        np.log(
            modes.bootstrap(record, n_draws=n_draws, block=block, confidence=level).eigenvalue_upper / modes.eigenvalues
        )
        for level in (0.95, 0.8)
    ]
    assert widths[0].item() == pytest.approx(quantiles[0] * spread / np.sqrt(seen), rel=0.05)
    assert (widths[0] / widths[1]).item() == pytest.approx(quantiles[0] / quantiles[1])


def test_regression_in_a_table_has_the_p_value_of_pearsons_test():
    rng = np.random.default_rng(0)
    series = rng.standard_normal(10)
    other = np.outer(series, [0.1, 0.5, 0.8]) + rng.standard_normal((10, 3))
    expected = [scipy.stats.pearsonr(series, cell).pvalue for cell in other.T]
    found = eofkit.pca(np.outer(series, [1, 2]), n_modes=1).regress(other).p_value.sel(mode=1)
    np.testing.assert_allclose(found, expected, rtol=1e-5)
