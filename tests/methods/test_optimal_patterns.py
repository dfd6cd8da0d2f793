"""Low-frequency, persistent and forced patterns, against planted signals and direct sums."""

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, counting_reads, field, on_grid, red_noise, reloaded

import eofkit
from eofkit import EofError, EofWarning

MAPS = np.random.default_rng(0).normal(size=(5, 4, 6))
SLOW = np.sin(2 * np.pi * np.arange(360) / 150)


def hidden_signal(seed):
    """A slow signal under four stronger kinds of white noise."""
    series = np.column_stack([SLOW, 3 * np.random.default_rng(seed).normal(size=(360, 4))])
    return on_grid(np.tensordot(series, MAPS, 1))


ENSEMBLE = xr.concat([hidden_signal(seed) + 10 * seed * MAPS[1] for seed in range(3)], "member")
CALLS = {
    "lfca": (ENSEMBLE[0], {"cutoff": "3Y"}),
    "persistent": (ENSEMBLE[0], {"max_lag": "1Y"}),
    "forced": (ENSEMBLE, {}),
}


@pytest.mark.parametrize("method", CALLS)
def test_a_weak_signal_comes_first(method, tmp_path):
    data, arguments = CALLS[method]
    lazy, reads = counting_reads(data, (*data.shape[:-3], 100, 4, 6))
    modes = reloaded(getattr(lazy.eof, method)(n_pcs=5, **arguments), tmp_path)
    assert set(reads.values()) == {1}
    pcs = modes.pcs.values.reshape(-1, 5)
    assert abs(np.corrcoef(pcs[:360, 0], SLOW)[0, 1]) > 0.99
    assert_close(np.cov(pcs.T), np.eye(5))
    assert_close(modes.reconstruct(), data)
    assert_close(modes.project(data), modes.pcs)
    (measure,) = modes.diagnostics.values()
    assert (np.diff(measure) < 0).all()
    assert (modes.attrs["method"], modes.attrs["n_pcs"]) == (method, 5)


def test_the_ratio_is_that_of_the_filtered_pcs():
    modes = ENSEMBLE[0].eof.lfca(cutoff=24, n_pcs=0.999)
    with pytest.warns(eofkit.EofNotice):
        slow = modes.pcs.rename(mode="series").eof.anomalies(lowpass=24)
    assert_close(modes.diagnostics.low_frequency_ratio, slow.var("time", ddof=1).values, 1e-4)


def test_lfca_filters_across_the_months_left_out():
    modes = ENSEMBLE[0].eof.lfca(cutoff="4Y", n_pcs=5, months="DJF")
    winter = np.isin(np.arange(360) % 12, (0, 1, 11))
    assert abs(np.corrcoef(modes.pcs[:, 0], SLOW[winter])[0, 1]) > 0.99
    assert modes.diagnostics.low_frequency_ratio[0] == pytest.approx(1, abs=0.06)


def test_no_lag_spans_two_members():
    data = (
        on_grid(red_noise(np.random.default_rng(1), (90, 2, 3), 0.7))
        .coarsen(time=30)
        .construct(time=("member", "step"))
    )
    modes = data.drop_vars("time").rename(step="time").eof.persistent(max_lag=4, n_pcs=3, dim=("member", "time"))
    pcs = modes.pcs.values
    correlations = [(pcs[:, lag:] * pcs[:, : 30 - lag]).sum(axis=(0, 1)) / 89 for lag in range(5)]
    assert_close(modes.diagnostics.decorrelation_time, 2 * np.trapezoid(correlations, axis=0))


def test_the_signal_fraction_is_the_ensemble_means_share():
    modes = ENSEMBLE.rename(member="run").transpose("time", ...).eof.forced(member="run", n_pcs=5)
    assert_close(modes.pcs.mean("time") + 1, np.ones((3, 5)))
    assert_close(modes.diagnostics.signal_fraction, modes.pcs.mean("run").var("time") / modes.pcs.var(("run", "time")))


def test_missing_members_are_reported():
    gappy = ENSEMBLE.copy()
    gappy[1, :7] = np.nan
    with pytest.warns(EofWarning) as caught:
        gappy.eof.forced(n_pcs=5)
    assert any("missing at 7 time steps" in str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("lfca", {"cutoff": 6, "n_pcs": 40}, "n_pcs=40 is more than"),
        ("lfca", {}, "longer than the record supports"),
        ("lfca", {"cutoff": "soon"}, "not a duration"),
        ("persistent", {"max_lag": 10**12}, "the record has 36 steps"),
        ("persistent", {"max_lag": "45D"}, "whole number"),
        ("persistent", {"n_pcs": 0}, "n_pcs=0"),
        ("forced", {}, "not among the dimensions"),
        ("forced", {"member": "single"}, "at least 2 members"),
        ("forced", {"member": "lon", "center": False}, "own time mean"),
        ("lim", {"lag": 36}, "leaves 0 pairs"),
        ("lim", {"n_pcs": 34}, "lower n_pcs from 34"),
        ("regimes", {"n_regimes": 37}, "36 samples"),
        ("regimes", {"n_regimes": 1}, "at least 2"),
    ],
)
def test_bad_input_raises_before_any_reading(method, arguments, message):
    lazy, reads = counting_reads(field((36, 8, 12)).expand_dims("single"), (1, 12, 8, 12))
    with pytest.raises(EofError, match=message):
        getattr(lazy.eof, method)(**arguments)
    assert not reads


@pytest.mark.parametrize(("n_pcs", "ratios"), [(10, [0.848, 0.501, 0.348]), (30, [0.899, 0.708, 0.540])])
def test_pacific_low_frequency_ratios(ersst, n_pcs, ratios):
    modes = ersst.eof.lfca(n_pcs=n_pcs, deseason=True, region=(110, 290, -45, 70))
    assert modes.diagnostics.low_frequency_ratio.values[:3] == pytest.approx(ratios, abs=5e-4)


def test_tropical_decorrelation_times(ersst):
    modes = ersst.eof.persistent(max_lag=12, n_pcs=10, region=(120, 280, -20, 20), deseason=True, detrend=1)
    assert modes.diagnostics.decorrelation_time.values[:3] == pytest.approx([17.07, 15.90, 12.59], abs=5e-3)


def test_signal_fractions_of_a_model_ensemble(real_data):
    runs = [xr.load_dataset(path).TREFHT for path in sorted(real_data.glob("fields/ensemble_tas/*.nc"))]
    modes = xr.concat(runs, "member", join="override").eof.forced()
    assert modes.diagnostics.signal_fraction.values[:3] == pytest.approx([0.945, 0.657, 0.513], abs=5e-4)
