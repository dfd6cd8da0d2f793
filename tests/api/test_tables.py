"""PCA of tables, and the fitted Gaussian."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from planted import assert_close, assert_same_up_to_sign, field, matrix, reloaded
from sklearn.decomposition import PCA

import eofkit
from eofkit import EofError, EofWarning


def test_letters(tmp_path):
    letters = eofkit.sample("letters").to_dataframe()
    modes = reloaded(eofkit.pca(letters), tmp_path)
    np.testing.assert_allclose(modes.singular_values**2, [35.558, 3.907], atol=6e-4)
    np.testing.assert_allclose(modes.vectors[0], [0.618, 0.570, -0.179, -0.511], atol=6e-4)
    assert float(modes.std_fraction[0]) == pytest.approx(0.949, abs=6e-4)
    assert modes.pcs["sample"].values.tolist() == ["French", "German", "Turkish"]
    assert_close(modes.reconstruct(), letters)
    assert_close(modes.project(letters[["t", "p", "k", "a"]]), modes.pcs)


def test_row_means_go_as_well_as_column_means():
    table = np.random.default_rng(0).normal(size=(7, 4))
    twice = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    modes = eofkit.pca(table, remove_spatial_mean=True)
    assert_close(modes.singular_values, np.linalg.svd(twice)[1][:3])
    assert_close(modes.reconstruct(), table)


def test_a_table_with_a_known_scatter_matrix():
    scatter = np.array(
        [
            [56.5, -14.7, -30.7, -11.0],
            [-14.7, 20.6, 9.3, -15.2],
            [-30.7, 9.3, 22.1, -0.72],
            [-11.0, -15.2, -0.72, 27.0],
        ]
    )
    values, vectors = np.linalg.eigh(scatter)
    rows = np.random.default_rng(0).normal(size=(7, 4))
    modes = eofkit.pca(np.linalg.qr(rows - rows.mean(axis=0))[0] * np.sqrt(values.clip(0)) @ vectors.T)
    np.testing.assert_allclose(modes.singular_values[:3] ** 2, [80.0, 39.8, 6.3], atol=0.1)
    np.testing.assert_allclose(modes.vectors[0], [0.83, -0.26, -0.48, -0.09], atol=0.006)
    np.testing.assert_allclose(modes.std_fraction[:2], [0.7963, 0.9745], atol=3e-4)


@pytest.mark.parametrize(("shape", "count"), [((80, 6), 3), ((80, 6), 6), ((15, 40), 4)])
def test_against_scikit_learn(shape, count):
    rng = np.random.default_rng(0)
    mix = rng.normal(size=(shape[1], shape[1]))
    table, new = rng.normal(size=shape) @ mix + 5, rng.normal(size=(9, shape[1])) @ mix + 5
    modes, peer = eofkit.pca(table, n_modes=count), PCA(count, svd_solver="full").fit(table)
    assert_same_up_to_sign(modes.scores, peer.transform(table))
    for each in (modes, modes.rotate(), modes.rotate("promax")):
        assert_close(each.log_likelihood(new), peer.score_samples(new))
        assert_close(each.mahalanobis(new), (peer.transform(new) ** 2 / peer.explained_variance_).sum(axis=1))


@pytest.mark.parametrize("options", [{}, {"base_period": ("1980", "1981")}])
def test_the_density_of_fields_and_of_windows(options):
    data = field((72, 3, 4))
    values = np.multiply(*matrix(data))
    assert_close(data.eof.fit(n_modes=3, **options).log_likelihood(data), PCA(3).fit(values).score_samples(values))
    windows = np.hstack([values[:-1], values[1:]])
    assert_close(
        data.eof.extended(lags=2, n_modes=3, **options).log_likelihood(data),
        PCA(3).fit(windows).score_samples(windows),
    )


def test_the_density_of_a_coupled_side_at_full_rank():
    left, right = field((72, 2, 2), land=0), field((72, 3, 3), seed=1, land=0)
    values = np.multiply(*matrix(left))
    expected = scipy.stats.multivariate_normal(cov=np.cov(values.T)).logpdf(values)
    assert_close(left.eof.mca(right).left.log_likelihood(left), expected)


def test_text_columns_are_refused_by_name_and_gaps_are_filled():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("abc"))
    with pytest.raises(EofError, match="'species'"):
        eofkit.pca(table.assign(species="x"))
    table.iloc[0, 0] = np.nan
    with pytest.warns(EofWarning, match="Filled 1 missing value"):
        assert np.isfinite(eofkit.pca(table).pcs).all()


def test_rows_have_no_order():
    table = np.sort(np.random.default_rng(0).normal(size=(50, 3)), axis=0)
    assert (eofkit.pca(table).north().effective_samples == 50).all()


def test_a_constant_column_is_a_dimension_of_the_density():
    rng = np.random.default_rng(0)
    table, new = np.c_[rng.normal(size=(50, 5)) * np.arange(1, 6), np.full(50, 3.0)], rng.normal(size=(4, 6))
    assert_close(eofkit.pca(table, n_modes=2).log_likelihood(new), PCA(2).fit(table).score_samples(new))
