"""Sparse EOFs and multi-set CCA, on planted patterns and against xeofs."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
import xeofs
from planted import (
    assert_close,
    assert_same_up_to_sign,
    cells,
    counting_reads,
    field,
    matrix,
    on_grid,
    quietly,
    reloaded,
)

from eofkit import EofError


@pytest.fixture(scope="module")
def patches():
    """Three patches of a fifth of the cells each, whose series are correlated, so that EOFs mix them."""
    rng = np.random.default_rng(0)
    patterns = np.zeros((3, 10, 20))
    for mode in range(3):
        patterns[mode, :, 6 * mode : 6 * mode + 4] = rng.uniform(1, 2, (10, 4))
    series = rng.normal(size=(200, 3)) + 0.5 * rng.normal(size=(200, 1))
    return on_grid(np.tensordot(series * [1.2, 1.1, 1], patterns, 1) + 0.2 * rng.normal(size=(200, 10, 20))), patterns


@pytest.fixture(scope="module")
def three():
    """Three fields in very different units that share one weak series."""
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(120, 1, 1))
    fields = {
        name: (field((120, 6, 8), seed=seed) + shared * rng.normal(size=(6, 8))) * size
        for seed, (name, size) in enumerate({"a": 1, "b": 1e5, "c": 1e-8}.items())
    }
    return xr.Dataset(fields), shared.ravel()


def test_sparse_vectors_find_the_planted_patches(patches):
    data, patterns = patches
    modes = data.eof.sparse(n_modes=3)
    assert sorted(map(tuple, cells(modes.vectors) != 0)) == sorted(map(tuple, patterns.reshape(3, -1) != 0))
    peer = xeofs.single.SparsePCA(n_modes=3, alpha=1e-2, use_coslat=True, solver="full").fit(data, "time")
    assert (abs(np.corrcoef(modes.pcs.T, peer.scores().transpose("mode", "time"))[:3, 3:]).max(axis=1) > 0.99).all()


def test_a_fine_grid_gives_the_same_patches_in_any_chunks(patches):
    data, patterns = on_grid(np.tile(patches[0].values[:40], (1, 11, 10))), np.tile(patches[1], (1, 11, 10))
    modes = data.eof.sparse(n_modes=3)
    assert sorted(map(tuple, cells(modes.vectors) != 0)) == sorted(map(tuple, patterns.reshape(3, -1) != 0))
    assert_close(data.chunk(lon=70).eof.sparse(n_modes=3).vectors, modes.vectors)


def test_sparse_variance_is_adjusted_for_correlation(patches):
    data = patches[0]
    modes, (values, roots) = data.eof.sparse(n_modes=4, sparsity=0.6), matrix(data)
    assert_close((modes.vectors == 0).mean(["lat", "lon"]), np.full(4, 0.6))
    scores = values * roots @ cells(modes.vectors).T
    assert_close(modes.pcs, scores / scores.std(axis=0, ddof=1))
    assert_close(modes.variance_fraction, np.diag(np.linalg.qr(scores)[1]) ** 2 / ((values * roots) ** 2).sum())
    assert (np.diff(modes.variance_fraction) < 0).all()
    assert_close(cells(modes.patterns), np.linalg.lstsq(modes.pcs.values, values)[0])


def test_no_sparsity_gives_the_eofs(patches):
    modes, plain = patches[0].eof.sparse(n_modes=3, sparsity=0), patches[0].eof.fit(n_modes=3)
    assert_close(modes.patterns, plain.patterns)
    assert_close(modes.variance_fraction, plain.variance_fraction)


def test_a_uniform_pattern_keeps_its_cells():
    data = on_grid(np.random.default_rng(0).normal(size=(30, 1, 1)) * np.ones((4, 5)))
    assert_close(data.eof.sparse(weights=None).variance_fraction, [1])


def test_multiset_cca_finds_the_shared_series(three):
    data, shared = three
    modes = data.eof.multiset_cca(["a", "b", "c"], n_modes=3, n_pcs=8, deseason=True, detrend=1, standardize=False)
    assert abs(np.corrcoef(modes.pcs[:, 0], shared)[0, 1]) > 0.9
    anomalies = [data[name].eof.anomalies(deseason=True, detrend=1) for name in data]
    bases = [np.linalg.svd(np.multiply(*matrix(each)), full_matrices=False)[0][:, :8] for each in anomalies]
    series, values, _ = np.linalg.svd(np.hstack(bases), full_matrices=False)
    assert_same_up_to_sign(modes.pcs, series[:, :3] * np.sqrt(119))
    assert_close(modes.diagnostics.shared_variance, values[:3] ** 2 / 3)
    assert_close(modes.diagnostics.c_correlation, np.linalg.norm(bases[2].T @ series[:, :3], axis=0))
    assert_close(cells(modes.patterns.b), modes.pcs.values.T @ matrix(anomalies[1])[0] / 119)


def test_multiset_cca_of_two_fields_is_cca(three):
    data = three[0]
    modes, pair = data.eof.multiset_cca(["a", "b"], n_pcs=(5, 4)), data.eof.cca("a", "b", n_pcs=(5, 4))
    assert_close(2 * modes.diagnostics.shared_variance - 1, pair.correlation)


def test_multiset_cca_against_xeofs(three):
    views = [each[:, 2:4].dropna("lon") / each.std() for each in three[0].values()]
    peer = xeofs.multi.CCA(n_modes=2, pca=False).fit(views, "time")
    data = xr.Dataset({each.name: each.rename(lon=f"x_{each.name}") for each in views})
    modes = data.eof.multiset_cca(list(data), n_modes=2, n_pcs=1.0, weights=None)
    assert (abs(xr.corr(modes.pcs, sum(peer.scores()), "time")) > 0.9999).all()


@pytest.mark.parametrize("method", ["sparse", "multiset_cca"])
@pytest.mark.parametrize(
    "options",
    [
        {"deseason": True, "base_period": ("1981", "1986"), "standardize": "month", "remove_spatial_mean": True},
        {"months": "DJF", "highpass": 20, "standardize": True, "region": (0, 250, -50, 90)},
        {"season": "JJA", "detrend": 1},
    ],
)
def test_they_read_once_project_reconstruct_and_reopen(three, method, options, tmp_path):
    data = three[0][["a", "b"]]
    (first, reads), (second, more_reads) = (counting_reads(each, (50, 4, -1)) for each in data.values())
    settings = {"n_modes": 2} | ({"n_pcs": 3} if method == "multiset_cca" else {})
    with quietly():
        modes = getattr(xr.Dataset({"a": first, "b": second}).eof, method)(["a", "b"], **settings, **options)
        assert {*reads.values(), *more_reads.values()} == {1}
        again = reloaded(modes, tmp_path)
        assert_close(again.project(data), modes.pcs)
        assert_close(again.reconstruct().b, modes.reconstruct().b)
    assert repr(again) == repr(modes)
    xr.testing.assert_allclose(again.vectors, modes.vectors)


def test_they_plot(three):
    for modes in (three[0].eof.sparse("a", n_modes=1), three[0].eof.multiset_cca(["a", "b"], n_modes=1)):
        figure = modes.plot(coastlines=False)
        assert any(axes.collections for axes in figure.axes)
        plt.close(figure)


def test_bad_input_raises_before_reading(three):
    lazy, reads = counting_reads(three[0].a, -1)
    data = xr.Dataset({"a": lazy, "b": lazy})
    for call, message in (
        (lambda: lazy.eof.sparse(sparsity=1), "sparsity=1"),
        (lambda: lazy.eof.sparse(n_modes=500), "more than the rank"),
        (lambda: (lazy * 1j).eof.sparse(), "real field"),
        (lambda: lazy.eof.multiset_cca(), "at least two variables"),
        (lambda: data.eof.multiset_cca(["a", "b"], n_pcs=(1, 2, 3)), "one for each field"),
        (lambda: data.eof.multiset_cca(["a", "b"], n_pcs=49), "more than the rank"),
        (lambda: data.isel(time=slice(20)).eof.multiset_cca(["a", "b"], n_pcs=10), "correlations are 1"),
    ):
        with pytest.raises(EofError, match=message):
            call()
    assert not reads
