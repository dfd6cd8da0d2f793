"""A field that is read once, and preprocessed anew from the training samples of each fold.

Where every step declares an operator on the rows, a fold changes only those small matrices, and the cells are visited
again only where each has a scale of its own.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from eofkit._analyses.coupled.fitting import gram_factor
from eofkit._analyses.forecasts.folds import usable_steps
from eofkit._errors import EofError, Option
from eofkit._model.refitting import require_fitted_shape
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._preprocessing.refitting import refit
from eofkit._preprocessing.selection import Selection
from eofkit._preprocessing.step import Regression, Scaling
from eofkit._preprocessing.working import places

_SINGULAR = 1e-10


class Removal(NamedTuple):
    """Takes ``basis @ operator @ values`` out of values that have the samples on their first axis."""

    basis: np.ndarray  # (row, term)
    operator: np.ndarray  # (term, row)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values - self.basis @ (self.operator @ values)

    def then(self, basis: np.ndarray, fitting: np.ndarray) -> "Removal":
        """Also remove these terms, whose coefficients `fitting` finds from what is left so far."""
        return Removal(np.hstack([self.basis, basis]), np.vstack([self.operator, self.on_raw(fitting)]))

    def on_raw(self, weights: np.ndarray) -> np.ndarray:
        """The weights that give from the raw rows what these give from the anomalies."""
        return weights - (weights @ self.basis) @ self.operator


class FoldOperator(NamedTuple):
    """One field's preprocessing, fitted to some of the paired samples."""

    baseline: Removal  # the mean, annual cycle and trend
    removal: Removal  # those, and all that follows them
    paired: np.ndarray  # the store's row for each paired sample
    classes: np.ndarray  # paired samples of one class share a standard deviation
    scaling: np.ndarray  # the paired samples from which it comes

    def standardized(self, strip: np.ndarray, round_off: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The paired samples' anomalies over their standard deviations, and those as (class, cell)."""
        values = self.removal(strip)[self.paired]
        deviations = np.array(
            [
                values[self.scaling & (self.classes == each)].std(axis=0, ddof=1)
                for each in range(self.classes.max() + 1)
            ]
        )
        deviations[deviations <= round_off] = 0
        factors = 1 / np.where(deviations > 0, deviations, np.inf)
        values *= factors if len(factors) == 1 else factors[self.classes]
        return values, deviations


def has_operators(fitted: Preprocessing) -> bool:
    """Whether each step has one, and none follows a scaling."""
    found = [step.operator(fitted) for step in fitted.steps]
    listed = [each for operators in found for each in operators or ()]
    return all(each is not None for each in found) and all(isinstance(each, Regression) for each in listed[:-1])


@dataclass(frozen=True)
class FoldedField:
    """The store holds the field less a constant in each cell, after those steps whose operator is empty."""

    fitted: Preprocessing
    data: Anomalies
    paired: np.ndarray  # the store's row for each paired sample
    round_off: np.ndarray  # by column
    regressions: list[tuple[Regression, int]]  # on the rows of the store, each with its rank there
    scaling: Scaling | None

    @staticmethod
    @contextmanager
    def read(
        fitted: Preprocessing, analysed: np.ndarray, selection: Selection, limit: int, *, keep_gaps: bool = False
    ) -> Iterator["FoldedField"]:
        """`selection` is the fit's own input, and `analysed` has those of its samples that the fit used."""
        operators = {type(step): step.operator(fitted) or [] for step in fitted.steps}
        options = fitted.options.without(lambda step: bool(operators.get(step))).changed(memory=limit)
        options = options.changed(gaps="raise") if options.gaps == "fill" else options
        paired = fitted.record.positions(selection.kept)[analysed]
        rows = None if fitted.options.needs_whole_record else paired
        with refit(
            replace(fitted, group_dims=()),
            replace(selection, kept={}),
            options,
            8,
            rows=rows,
            share=0.5,
            keep_gaps=keep_gaps,
        ) as data:
            paired = places(data.rows, fitted.record.size)[paired]
            require_fitted_shape(fitted, len(analysed), int((paired >= 0).sum()), len(data.order), "cross_validate")
            listed = [each for own in operators.values() for each in own]
            regressions = [_on_rows(each, data.rows, paired) for each in listed if isinstance(each, Regression)]
            scaling = next((each for each in listed if isinstance(each, Scaling)), None)
            yield FoldedField(fitted, data, paired, data.record.round_off(), regressions, scaling)

    def by_column(self, values: np.ndarray) -> np.ndarray:
        """Values for the model's cells, in the order of the store's columns."""
        return values[np.argsort(self.data.order)]

    def fold(self, training: np.ndarray) -> FoldOperator:
        """The preprocessing that these of the paired samples give."""
        usable, record = np.ones(len(self.data.rows), bool), self.fitted.record
        if len(self.paired) < len(usable):
            usable = record.by_sample(usable_steps(record, self.data.rows[self.paired], training))[self.data.rows]
        usable[self.paired] = training
        baseline = removal = Removal(np.empty((len(usable), 0)), np.empty((0, len(usable))))
        for regression, rank in self.regressions:
            basis, rows = regression.basis, regression.fitted_to & usable
            if regression.zero_mean_in is None:
                removal = removal.then(basis, _fitting(basis, rows, rank))
            else:
                fitting = _fitting(basis - basis[rows].mean(axis=0), rows, rank)
                removal = removal.then(basis - basis[regression.zero_mean_in & usable].mean(axis=0), fitting)
            baseline = removal if regression.is_climatology else baseline
        in_base = training & self.paired_in_base
        if self.is_scaled and np.bincount(self._classes, in_base).min() < 2:
            raise _too_few("a standard deviation")
        return FoldOperator(baseline, removal, self.paired, self._classes, in_base)

    @property
    def is_scaled(self) -> bool:
        return self.scaling is not None and self.scaling.classes is not None

    @property
    def is_linear(self) -> bool:
        """Whether no scale depends on the fold."""
        return not self.is_scaled and (len(self._factors) == 1 or self.scaling is None)

    @cached_property
    def factor(self) -> np.ndarray:
        """Rows with the same inner products as the store's weighted ones."""
        return np.hstack(self._factors)

    def scores(self, fold: FoldOperator, training: np.ndarray) -> np.ndarray:
        """Rows with the same inner products as the paired samples' weighted, centred anomalies in this fold."""
        if self.is_linear:
            scores = fold.removal(self.factor)[self.paired]
        elif self.is_scaled:
            scores = self._factor(partial(_standardized, fold), self._roots)
        else:
            parts = [fold.removal(factor)[self.paired] for factor in self._factors]
            scores = np.hstack([part / (np.linalg.norm(part[training]) or 1) for part in parts])
        return self.centred(scores, training)

    def centred(self, scores: np.ndarray, training: np.ndarray) -> np.ndarray:
        return scores - training @ scores / training.sum() if self.fitted.options.center else scores

    def on_raw(self, fold: FoldOperator, training: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weights that give from the store's rows what these give from the training samples' `scores`."""
        spread = np.zeros((len(weights), len(self.data.rows)))
        spread[:, self.paired] = self.centred(weights.T, training).T * training
        return fold.removal.on_raw(spread)

    @cached_property
    def _roots(self) -> np.ndarray:
        return self.by_column(np.sqrt(self.fitted.weights) * np.isfinite(self.fitted.scale))

    @cached_property
    def _factors(self) -> list[np.ndarray]:
        owner = self.by_column(self.fitted.owner)
        return [self._factor(_as_read, self._roots * (owner == each)) for each in range(len(self.fitted.variables))]

    def _factor(self, prepare: Callable[..., np.ndarray], roots: np.ndarray) -> np.ndarray:
        is_narrow = int(np.count_nonzero(roots)) <= len(self.paired)
        gram, pieces = self.data.store.scan(partial(_weighted, prepare, is_narrow), roots, self.round_off)
        return np.hstack([each for each in pieces if each is not None]) if is_narrow else gram_factor(gram)

    @cached_property
    def paired_in_base(self) -> np.ndarray:
        return self.fitted.base[self.data.rows[self.paired]]

    @cached_property
    def _classes(self) -> np.ndarray:
        if self.scaling is None or self.scaling.classes is None:
            return np.zeros(len(self.paired), int)
        return np.unique(self.scaling.classes[self.data.rows[self.paired]], return_inverse=True)[1]


def _on_rows(regression: Regression, rows: np.ndarray, paired: np.ndarray) -> tuple[Regression, int]:
    """The regression on the samples that the store holds, and its rank."""
    basis, fitted_to = regression.basis[rows], regression.fitted_to[rows]
    if regression.analysed_only:
        fitted_to = fitted_to & np.isin(np.arange(len(rows)), paired)
    zero_mean_in = None if regression.zero_mean_in is None else regression.zero_mean_in[rows]
    rank = int(np.linalg.matrix_rank(basis[fitted_to], rtol=_SINGULAR))
    return regression._replace(basis=basis, fitted_to=fitted_to, zero_mean_in=zero_mean_in), rank


def _fitting(basis: np.ndarray, rows: np.ndarray, rank: int) -> np.ndarray:
    """The least-squares operator, as (term, row), that uses these rows alone."""
    left, values, right = np.linalg.svd(basis * rows[:, None], full_matrices=False)
    if (values > _SINGULAR * values[0]).sum() < rank:
        raise _too_few("the mean, annual cycle, trend or regressed series")
    return (right[:rank].T / values[:rank]) @ left[:, :rank].T * rows


def _too_few(what: str) -> EofError:
    return EofError(
        f"One fold leaves too few training samples, in the record or its base period, to estimate {what}. Raise ",
        Option("folds"),
        ", lower ",
        Option("buffer"),
        ", or give a longer record.",
    )


def _as_read(strip: np.ndarray, _: np.ndarray) -> np.ndarray:
    return strip


def _standardized(fold: FoldOperator, strip: np.ndarray, round_off: np.ndarray) -> np.ndarray:
    return fold.standardized(strip, round_off)[0]


def _weighted(
    prepare: Callable[..., np.ndarray], is_narrow: bool, strip: np.ndarray, roots: np.ndarray, round_off: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """In double precision, since the annual cycle is still in the values."""
    if not roots.any():
        return None, None
    values = prepare(strip, round_off) * roots
    return (None, values[:, roots > 0]) if is_narrow else (values @ values.T, None)
