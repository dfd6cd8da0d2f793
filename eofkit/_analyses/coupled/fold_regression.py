"""A coupled method fitted to one fold's training samples, on matrices no larger than the samples squared."""

from collections.abc import Callable
from functools import cache

import numpy as np
import scipy.linalg

from eofkit._analyses.coupled.fitting import Coupling
from eofkit._analyses.coupled.fold_operators import FoldedField, FoldOperator
from eofkit._analyses.coupled.fold_updates import LEAST_ORDER, UpdatedModes

_MANY_FOLDS = 12


class FoldRegression:
    """The numbers of PCs and modes are those of the whole fit."""

    def __init__(self, coupling: Coupling, left: FoldedField, right: FoldedField, n_folds: int) -> None:
        self._coupling, self._fields, self._count = coupling, (left, right), len(coupling.singular_values)

        def updated(field: FoldedField, other: FoldedField | None, count: int) -> UpdatedModes | None:
            is_linear = field.is_linear and (other is None or other.is_linear)
            pays = is_linear and n_folds >= _MANY_FOLDS and field.factor.shape[1] >= max(LEAST_ORDER, 2 * count)
            return UpdatedModes(field, other, count) if pays else None

        self._mca = None if any(coupling.n_pcs) else updated(left, right, self._count)
        self._eofs = [
            updated(field, None, n_pcs) if n_pcs else None
            for field, n_pcs in zip(self._fields, coupling.n_pcs, strict=True)
        ]

    def weights(self, right_fold: FoldOperator, training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """As (held-out sample, paired sample): the weights of the second field's anomalies in each forecast."""
        right = cache(lambda: self._reduced(1, right_fold, training))
        series = self._predictors(self._fields[0].fold(training), right_fold, training, right)
        series /= np.linalg.norm(series[training], axis=0)
        known = series * training[:, None]
        weights = np.linalg.lstsq(known.T @ known, series[held_out].T, rcond=1e-12)[0].T @ known.T
        if self._coupling.rebuilds_from_eofs:
            kept = right() * training[:, None]  # whitened, and so orthonormal
            weights = weights @ kept @ kept.T
        if self._fields[1].fitted.options.center:
            weights += np.outer(1 - weights.sum(axis=1), training / training.sum())
        return weights

    def _predictors(
        self, left_fold: FoldOperator, right_fold: FoldOperator, training: np.ndarray, right: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """The left modes' series at all paired samples."""
        if self._mca and (found := self._mca.solve(left_fold, right_fold, training)):
            return found[1]
        series = self._reduced(0, left_fold, training)
        if self._count >= series.shape[1]:  # the modes span all the PCs, whatever the second field
            return series
        cross = right().T @ (series * training[:, None])
        return series @ _leading(cross, self._count)[1]

    def _reduced(self, side: int, fold: FoldOperator, training: np.ndarray) -> np.ndarray:
        """All paired samples on the EOFs of the training ones, whitened as in the fit."""
        updates, n_pcs = self._eofs[side], self._coupling.n_pcs[side]
        if updates and (found := updates.solve(fold, fold, training)):
            squares, scores = found
        else:
            scores = self._fields[side].scores(fold, training)
            if not n_pcs:
                return scores
            squares, vectors = _leading(scores[training], n_pcs)
            scores = scores @ vectors
        return scores / squares ** (self._coupling.whitened[side] / 2)


def _leading(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest squared singular values that are above round-off, and their right vectors."""
    size, is_wide = min(matrix.shape), len(matrix) < matrix.shape[1]
    gram = matrix @ matrix.T if is_wide else matrix.T @ matrix
    if size < LEAST_ORDER or count >= size:
        squares, vectors = np.linalg.eigh(gram)
    else:
        squares, vectors = scipy.linalg.eigh(gram, subset_by_index=(size - count, size - 1), driver="evx")
    kept = np.flatnonzero(squares > 1e-14 * squares[-1])[-count:]
    squares, vectors = squares[kept], vectors[:, kept]
    return squares, matrix.T @ vectors / np.sqrt(squares) if is_wide else vectors
