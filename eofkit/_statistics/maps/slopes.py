"""Least squares and its t statistic for some columns, complete or with gaps."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from eofkit._model.autocorrelation import Timeline
from eofkit._statistics.maps.slope_errors import Measures

_FEWEST_DEGREES = 3  # to which gaps lower those of a test
_RIDGE, _COLLINEAR = 1e-11, 1e-8


class Batch(NamedTuple):
    """Regressions whose residuals are taken in the same `rows` of the store, which are in order of time."""

    rows: np.ndarray | slice
    timeline: Timeline
    series: np.ndarray  # (regression, series, row), centred, and zero where they are not paired
    paired: np.ndarray  # (regression, row)
    measures: Measures
    removed: np.ndarray  # (row, series) whose fit the cells have lost, a constant among them

    def can_test(self, present: np.ndarray) -> np.ndarray:
        """As (regression, 1, column). Members that share a series count once, so each time step is one sample."""
        counts = [np.count_nonzero(self.timeline.placement @ (own[:, None] * present), axis=0) for own in self.paired]
        return np.array(counts)[:, None] > self.series.shape[1] + 1


class _LeastSquares(NamedTuple):
    """As (regression, series, column or 1)."""

    slope: np.ndarray
    correlation: np.ndarray
    white_variance: np.ndarray  # of the slope, if the residuals were white noise of unit variance

    @staticmethod
    def of(normal: np.ndarray, cross: np.ndarray, squares: np.ndarray) -> "_LeastSquares":
        """From the sums of products: of the series, as (regression, column, series, series), and with the columns."""
        is_single = normal.shape[-1] == 1
        inverse = np.where(normal > 0, 1 / normal, 0) if is_single else np.linalg.pinv(normal, hermitian=True)
        white_variance = np.einsum("rcii->ric", inverse)
        slope = (inverse.transpose(0, 2, 3, 1) * cross[:, None]).sum(axis=2)
        rest = np.maximum(squares - (slope * cross).sum(axis=1, keepdims=True), 0)
        return _LeastSquares(slope, slope / np.sqrt(slope**2 + white_variance * rest), white_variance)


def of_complete(batch: Batch, values: np.ndarray) -> np.ndarray:
    """The slope, correlation, t and degrees of freedom, each as (regression, series, column)."""
    values -= values.mean(axis=0)
    series, count = batch.series, batch.paired.sum(axis=1)[:, None, None]
    cross = (series.reshape(-1, len(values)) @ values).reshape(*series.shape[:2], -1)
    squares = (batch.paired @ values**2)[:, None] - (batch.paired @ values)[:, None] ** 2 / count
    fit = _LeastSquares.of((series @ series.swapaxes(1, 2))[:, None], cross, squares)
    variance, degrees = batch.measures.variances(batch.measures.of_residuals(batch.timeline, values, fit.slope))
    return _results(batch, fit, np.ones((len(values), 1)), count - series.shape[1] - 1, variance, degrees)


def of_gappy(batch: Batch, values: np.ndarray) -> np.ndarray:
    """A gap would leave the fitted part behind, so each regression's residuals are formed."""
    known = ~np.isnan(values)
    present, share, values = known.astype(float), known.mean(axis=0), np.where(known, values, 0)
    basis = scipy.linalg.orth(batch.removed / np.linalg.norm(batch.removed, axis=0).clip(1e-300), 1e-6)
    found = []
    for index, (series, paired) in enumerate(zip(batch.series, batch.paired[..., None], strict=True)):
        fit, lost, n_spare = _partial_fit(series, basis, values * paired, present * paired)
        measures = Measures(*(each[index : index + 1] for each in batch.measures))
        forms = measures.of_values(batch.timeline, present * (values - series.T @ fit.slope[0] - paired * lost))
        forms[:, :, 3:] /= measures.of_squares @ present
        variance, degrees = measures.variances(forms)
        # A column with half the samples has half their degrees of freedom, and loses as many to the fit.
        kept = np.maximum((degrees + len(series) + 1) * share - len(series) - 1, np.minimum(degrees, _FEWEST_DEGREES))
        kept = np.minimum(kept, np.maximum(n_spare, 1))
        variance *= fit.white_variance / np.diag(np.linalg.pinv(series @ series.T))[:, None] * degrees / kept
        found.append(_results(batch._replace(paired=paired.T), fit, present, n_spare, variance, kept))
    return np.concatenate(found, axis=1)


def _partial_fit(
    series: np.ndarray, basis: np.ndarray, values: np.ndarray, used: np.ndarray
) -> tuple[_LeastSquares, np.ndarray, np.ndarray]:
    """A column has lost the fit of the `basis` on its own samples, so the series must lose it on the same ones.

    Also returns what the basis adds to the fitted values, and how many samples are left beyond the coefficients.
    """
    design, k = np.vstack([basis.T, series]), basis.shape[1]
    gram = np.stack([(design * each) @ used for each in design]).transpose(2, 0, 1)
    right = (design @ values).T[..., None]
    on_basis = np.linalg.solve(gram[:, :k, :k] + _RIDGE * np.eye(k), np.concatenate([gram, right], axis=2)[:, :k])
    left = np.concatenate([gram[:, k:, k:], right[:, k:]], axis=2) - gram[:, k:, :k] @ on_basis[..., k:]
    varies = np.einsum("cii->ci", left[..., :-1]) > _COLLINEAR * np.einsum("cii->ci", gram[:, k:, k:])
    normal = left[..., :-1] * varies[:, None] * varies[..., None]
    squares = (values**2).sum(axis=0) - (right[:, :k, 0] * on_basis[..., -1]).sum(axis=1)
    fit = _LeastSquares.of(normal[None], left[..., -1].T[None], squares)
    coefficients = on_basis[..., -1] - np.einsum("cks,sc->ck", on_basis[..., k:-1], fit.slope[0])
    rank = np.einsum("cii->c", on_basis[..., :k]).round()
    return fit, basis @ coefficients.T, used.sum(axis=0) - rank - len(series)


def _results(
    batch: Batch,
    fit: _LeastSquares,
    present: np.ndarray,
    n_spare: np.ndarray,
    variance: np.ndarray,
    degrees: np.ndarray,
) -> np.ndarray:
    is_exact = np.abs(fit.correlation) > 1 - 1e-7  # what is left is round-off
    slope, correlation = (np.where((fit.white_variance > 0) & (n_spare > 0), each, np.nan) for each in fit[:2])
    t = np.where(batch.can_test(present), slope / np.sqrt(np.where(is_exact, 0, variance)), np.nan)
    return np.array([slope, correlation, t, np.fmax(degrees, 1)])
