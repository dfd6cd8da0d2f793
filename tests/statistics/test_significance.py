"""North's rule, Rule N, the bootstrap and regression maps. Long calibrations are in benchmarks/."""

import numpy as np
import pytest
import scipy.stats
import xarray as xr
from eofs.xarray import Eof
from planted import assert_close, counting_reads, field, on_grid, quietly, red_noise

from eofkit import EofError, EofWarning


def with_modes(rng, strengths, n_time=100, r=0.5):
    patterns = np.linalg.qr(rng.normal(size=(60, len(strengths))))[0].T
    values = (red_noise(rng, (n_time, len(strengths)), r) * strengths) @ patterns + red_noise(rng, (n_time, 60), r)
    return on_grid(values.reshape(n_time, 6, 10)), patterns


def test_north_against_eofs_and_the_formula():
    data = field()
    modes = data.eof.fit(weights=None)
    assert_close(modes.north(effective=False).error, Eof(data).northTest(10))
    r = xr.corr(modes.pcs, modes.pcs.shift(time=1), "time")
    assert_close(modes.north().effective_samples, 72 * (1 - r**2) / (1 + r**2))
    assert modes.sel(mode=[2, 5]).north().identical(modes.north().sel(mode=[2, 5]))


def test_north_on_winter_sst(winter_sst):
    test = winter_sst.eof.fit(n_modes=4).north()
    assert test.group.values.tolist() == [1, 2, 3, 3]
    assert float(test.effective_samples.sel(mode=2)) == pytest.approx(10, abs=1)
    assert winter_sst.eof.fit(n_modes=3).north().separated.values.tolist() == [True, True, False]


def test_rule_n_holds_its_level_on_red_noise_where_white_does_not():
    rng, passed = np.random.default_rng(0), {"red": 0, "white": 0}
    for _ in range(20):
        data = on_grid(red_noise(rng, (100, 6, 10), 0.8))
        for noise in passed:
            passed[noise] += bool(data.eof.fit(n_modes=1).rule_n(data, noise=noise, n_draws=39).significant[0])
    assert passed["red"] <= 2
    assert passed["white"] == 20


@pytest.mark.parametrize(
    "options", [{}, {"deseason": True, "detrend": 1, "remove_spatial_mean": True}, {"standardize": True}]
)
def test_rule_n_finds_three_planted_modes(options):
    data = with_modes(np.random.default_rng(1), [9, 7, 5])[0]
    modes = data.eof.fit(n_modes=5, weights=None, **options)
    test = modes.rule_n(data.chunk(time=30))
    assert test.significant.values.tolist() == [True, True, True, False, False]
    assert (modes.eigenvalues > test.threshold)[:4].values.tolist() == [True, True, True, False]


def test_the_tests_refuse_another_field():
    data = field()
    modes = data.eof.fit()
    for other, cause in ((2 * data, "4 times their variance"), (data[:50], "only 50 of their 72")):
        for test in (modes.rule_n, modes.bootstrap):
            with pytest.raises(EofError, match=cause):
                test(other)


def test_bootstrap_intervals_cover_planted_modes():
    rng, values, maps = np.random.default_rng(0), [], []
    for _ in range(15):
        data, patterns = with_modes(rng, [12, 6], n_time=150)
        modes = data.eof.fit(n_modes=2, weights=None)
        found = modes.bootstrap(data, n_draws=60)
        truth = np.array([145, 37])
        values.append((found.eigenvalue_lower < truth) & (truth < found.eigenvalue_upper))
        expected = (patterns * np.sqrt(truth)[:, None]).reshape(2, 6, 10)
        expected *= np.sign((expected * modes.patterns.values).sum(axis=(1, 2), keepdims=True))
        maps.append((found.pattern_lower < expected) & (expected < found.pattern_upper))
    assert np.mean(values) >= 0.85
    assert 0.9 < np.mean(maps) < 0.995


def test_bootstrap_blocks_grow_with_persistence():
    rng = np.random.default_rng(0)
    white, red = (with_modes(rng, [9], r=r)[0] for r in (0, 0.85))
    assert white.eof.fit(n_modes=1).bootstrap(white).block <= 3
    assert red.eof.fit(n_modes=1).bootstrap(red).block >= 10


def test_regress_against_eofs():
    data = field()
    modes, peer = data.eof.fit(n_modes=3, weights=None), Eof(data)
    lazy, reads = counting_reads(data, (10, 4, 12))
    maps = modes.regress(lazy)
    assert set(reads.values()) == {1}
    signs = np.sign((peer.pcs(npcs=3).values * modes.pcs.values).sum(axis=0))[:, None, None]
    assert_close(maps.slope, peer.eofsAsCovariance(neofs=3).values * signs)
    assert_close(maps.correlation, peer.eofsAsCorrelation(neofs=3).values * signs)


def test_regress_pairs_by_date_and_passes_over_gaps():
    modes = field().eof.fit(n_modes=2)
    other = field((60, 4, 5), seed=3, start="1982-01-01")
    other = other.where(np.random.default_rng(0).random(other.shape) > 0.1)
    with pytest.warns(EofWarning, match="Paired 48"):
        maps = modes.regress(other)
    assert_close(maps.correlation, xr.corr(modes.pcs, other, "time"))
    with quietly():
        index = other.mean(["lat", "lon"])
        assert_close(modes.regress(index).correlation, xr.corr(modes.pcs, index, "time"))


def test_p_values_allow_for_persistence_and_for_many_cells():
    rng = np.random.default_rng(0)
    modes = with_modes(rng, [9], n_time=200, r=0.8)[0].eof.fit(n_modes=1)
    values = red_noise(rng, (200, 40, 50), 0.8)
    unrelated = modes.regress(on_grid(values))
    assert 0.03 < (unrelated.p_value < 0.05).mean() < 0.075
    assert not unrelated.significant.any()
    values[:, :10] += modes.pcs.values[:, :, None]
    maps = modes.regress(on_grid(values))
    assert maps.significant[0, :10].all()
    assert (
        maps.significant.values.ravel() == (scipy.stats.false_discovery_control(maps.p_value.values.ravel()) <= 0.05)
    ).all()


def test_another_field_of_the_same_variance_is_refused():
    modes = field(land=0).eof.fit(n_modes=2, standardize=True)
    with pytest.raises(EofError, match="correlates"):
        modes.bootstrap(field(land=0, seed=1))
