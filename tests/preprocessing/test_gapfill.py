"""Gap filling at the array level, against planted answers."""

import os
import tracemalloc
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from planted import field, quietly
from scipy.ndimage import gaussian_filter

from eofkit._preprocessing.gaps.gaussian import GapModel
from eofkit._preprocessing.gaps.streaming import fill_gaps
from eofkit._preprocessing.gaps.validation import withhold
from eofkit._storage.local import MemoryStore
from eofkit._storage.scratch import ScratchStore

TALL_AND_WIDE = pytest.mark.parametrize("shape", [(500, 150), (150, 500)])


def planted(shape, rank=3, noise=0.0, share=0.3):
    """A low-rank matrix with column offsets and noise, and a copy with scattered gaps."""
    random = np.random.default_rng(1)
    truth = random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    truth += random.normal(size=shape[1]) + noise * random.normal(size=shape)
    return truth, np.where(random.random(shape) < share, np.nan, truth)


def store_of(matrix, width, budget, folder=None):
    strips = [matrix[:, start : start + width] for start in range(0, matrix.shape[1], width)]
    if folder is None:
        return MemoryStore(strips, matrix.dtype, budget)
    store = ScratchStore(len(matrix), [strip.shape[1] for strip in strips], matrix.dtype, budget, folder)
    for index, strip in enumerate(strips):
        store.allocate(index, strip.shape[1])
        store.write(index, 0, strip)
    return store


def fill(gappy, scale=None, width=64, budget=2**30, folder=None):
    """Return the filled matrix, its standard errors and the report, having checked what always holds."""
    mean = np.nanmean(gappy, axis=0)
    anomalies, seen = gappy - mean, ~np.isnan(gappy)
    anomalies.flags.writeable = False
    store, errors = (store_of(anomalies, width, budget, folder) for _ in range(2))
    report = fill_gaps(store, np.ones(len(mean)) if scale is None else scale, seed=0, errors=errors)
    filled, error = store.read_rows(slice(None)), errors.read_rows(slice(None))
    assert filled[seen].tobytes() == anomalies[seen].tobytes()
    assert np.isfinite(filled).all() and np.isfinite(error).all()
    assert not error[seen].any()
    return filled + mean, error, report


def score(truth, gappy, filled, error):
    """The RMSE in the gaps, and the share of them within the 95% interval."""
    hidden = np.isnan(gappy) & ~np.isnan(truth)
    miss = (filled - truth)[hidden]
    return np.sqrt(np.mean(miss**2)), np.mean(np.abs(miss) <= 1.96 * error[hidden])


@pytest.mark.parametrize("n_missing", [2, 8])
def test_model_gives_the_textbook_conditional_distribution(n_missing):
    random = np.random.default_rng(0)
    vectors, eigenvalues = np.linalg.qr(random.normal(size=(12, 4)))[0], np.array([9.0, 5, 3, 2])
    covariance = (vectors * (eigenvalues - 1)) @ vectors.T + np.eye(12)
    model = GapModel(np.zeros(12), vectors * np.sqrt(1 - 1 / eigenvalues), 1.0, np.ones(12), np.zeros(12))
    sample = random.normal(size=12)
    gap, seen = slice(n_missing), slice(n_missing, None)
    sample[gap] = np.nan
    gain = np.linalg.solve(covariance[seen, seen], covariance[seen, gap]).T
    filled, error = model.fill(sample[None], with_errors=True)
    np.testing.assert_allclose(filled[0, gap], gain @ sample[seen])
    ratio = error[0, gap] ** 2 / np.diag(covariance[gap, gap] - gain @ covariance[seen, gap])
    np.testing.assert_allclose(ratio, ratio[0])


@TALL_AND_WIDE
def test_low_rank_is_recovered(shape):
    truth, gappy = planted(shape)
    assert np.abs(fill(gappy)[0] - truth).max() < 1e-4


@pytest.mark.parametrize("shape", [(5, 4), (4, 5)])
def test_tiny_table_with_one_gap(shape):
    truth, gappy = planted(shape, rank=1, share=0)
    gappy[2, 1] = np.nan
    assert np.abs(fill(gappy)[0] - truth).max() < 0.02


@TALL_AND_WIDE
def test_noisy_fill_nears_the_noise_and_knows_its_error(shape):
    truth, gappy = planted(shape, noise=0.3)
    filled, error, report = fill(gappy)
    rmse, covered = score(truth, gappy, filled, error)
    assert rmse < 0.33
    assert report.cv_rmse == pytest.approx(rmse, rel=0.1)
    assert 0.93 < covered < 0.97


def test_pure_noise_is_filled_with_about_the_mean():
    truth, gappy = planted((400, 200), rank=0, noise=1.0)
    rmse, covered = score(truth, gappy, *fill(gappy)[:2])
    assert rmse < 1.02
    assert 0.93 < covered < 0.97


def test_weak_modes_are_found_behind_a_dominant_one():
    truth, gappy = planted((400, 200), noise=0.1)
    cycle = 100 * np.outer(np.sin(np.arange(400)), np.linspace(1, 2, 200))
    assert score(truth + cycle, gappy, *fill(gappy + cycle)[:2])[0] < 0.13


@TALL_AND_WIDE
def test_layout_units_and_budget_do_not_change_the_answer(shape, tmp_path):
    _, gappy = planted(shape, noise=0.3)
    filled, error, _ = fill(gappy)
    units = np.where(np.arange(shape[1]) % 2, 1e-9, 1e5)
    other = fill(gappy[:, ::-1] * units, 1 / units, width=37, budget=2**20, folder=str(tmp_path))
    np.testing.assert_allclose((other[0] / units)[:, ::-1], filled, atol=1e-6)
    np.testing.assert_allclose((other[1] / units)[:, ::-1], error, atol=1e-6)


@TALL_AND_WIDE
def test_constant_and_barely_observed_columns(shape):
    _, gappy = planted(shape, noise=0.3)
    gappy[:, :5] *= 0
    gappy[:, 5] = np.r_[1.0, np.full(shape[0] - 1, np.nan)]
    filled, error, _ = fill(gappy)
    assert np.abs(filled[:, :5]).max() < 1e-6
    assert error[:, :5].max() < 0.2
    assert np.median(error[1:, 5]) > 1


@pytest.mark.parametrize(
    "table", [[[0, 0], [0, np.nan], [0, 0]], [[1, np.nan], [np.nan, 2]], [[1, 2, np.nan], [3, 5, 4]]]
)
def test_tables_with_nothing_to_learn_still_fill(table):
    fill(np.array(table))


def test_no_gaps():
    assert fill(planted((20, 10), share=0)[0])[2].n_gaps == 0


def test_withheld_values_copy_the_length_of_outages():
    gaps = np.zeros((3000, 3), bool)
    gaps[100:200, 0] = gaps[1500:1600, 1] = gaps[900:1100, 2] = True
    times, stations = withhold(np.where(gaps, np.nan, 1), 0, np.random.default_rng(0))
    assert not gaps[times, stations].any()
    assert np.mean(np.diff(np.sort(stations * 3000 + times)) == 1) > 0.8


@pytest.mark.parametrize("shape", [(20000, 400), (400, 20000)])
def test_large_matrix_is_learned_from_a_sample_within_the_budget(shape, tmp_path):
    truth, gappy = planted(shape, noise=0.3, share=0.0005)
    budget = 96 * 2**20
    with store_of(gappy.astype(np.float32), 2**18 // shape[0], budget, str(tmp_path)) as store:
        tracemalloc.start()
        fill_gaps(store, np.ones(shape[1]), seed=0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        miss = (store.read_rows(slice(None)) - truth)[np.isnan(gappy)]
    assert peak < budget / 2
    assert np.sqrt(np.mean(miss**2)) < 0.32


@pytest.mark.parametrize(("shape", "megabytes"), [((240, 60, 100), 6), ((240, 60, 100), 12), ((4000, 15, 20), 8)])
def test_a_gappy_fit_keeps_to_a_small_budget(shape, megabytes):
    whole = field(shape, dtype="f4", freq="D")
    expected = whole.eof.fit(n_modes=3).eigenvalues
    gappy = whole.where(np.random.default_rng(0).random(shape) > 0.2).chunk(time=shape[0] // 20)
    with quietly():
        gappy[:24, :4, :4].eof.fit(n_modes=1)  # what is imported on first use is not part of the work
        tracemalloc.start()
        modes = gappy.eof.fit(n_modes=3, memory=megabytes * 10**6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * megabytes * 10**6
    assert "learned from" in modes.attrs["fill_method"]
    np.testing.assert_allclose(modes.eigenvalues, expected, rtol=2e-3)


def test_real_winter_sst_under_clouds():
    if "EOFKIT_TEST_DATA" not in os.environ:
        pytest.skip("EOFKIT_TEST_DATA is not set")
    with netCDF4.Dataset(Path(os.environ["EOFKIT_TEST_DATA"]) / "fields" / "sst_ndjfm_anom.nc") as file:
        sst = file["sst"][:].filled(np.nan)
    noise = gaussian_filter(np.random.default_rng(0).normal(size=sst.shape), (0, 2, 3))
    sea = np.isfinite(sst).all(axis=0)
    truth, gappy = sst[:, sea], np.where(noise > np.quantile(noise, 0.6), np.nan, sst)[:, sea]
    rmse, covered = score(truth, gappy, *fill(gappy)[:2])
    assert rmse < 0.75 * np.nanstd(gappy - np.nanmean(gappy, axis=0))
    assert 0.90 <= covered <= 0.98
