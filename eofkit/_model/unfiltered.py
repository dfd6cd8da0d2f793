"""Refuse a mix-up that shows only in the field before the steps.

A filter in time may remove a wrong mean, but not a wrong sign or cycle. And a full field that is given as anomalies
may be small enough to pass for them, but it has the fitted annual cycle.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import dask.array as da
import numpy as np

from eofkit._errors import EofError, Option, muted
from eofkit._model.magnitudes import Size, Sizes, anomalies_error
from eofkit._model.model import Model
from eofkit._preprocessing.blocks import Blocks
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.replay import Mean
from eofkit._preprocessing.steps.baseline import Baseline
from eofkit._storage.reading import computed

_NEGLIGIBLE = 0.1  # of the fitted anomalies' root mean square
_NEAR = 1 / 3  # of the fitted mean
_N_SUMS = 6


def row_sums(fitted: Preprocessing, mean: Mean, raw: Blocks) -> da.Array:
    """The weighted sums of squares that `Unfiltered.check` takes, as (row, variable and kind)."""
    level = fitted.mean.mean(axis=1)
    departures = raw.data - level
    if mean != "own":
        # Anomalies may have members or months for which the fit has no baseline.
        with suppress(EofError), muted():
            baseline = fitted.without(lambda step: not isinstance(step, Baseline))
            departures = baseline.apply(replace(raw, anomalies=False)).data
    edges = np.cumsum([0, *(len(each.cells) for each in fitted.variables)])
    sums = partial(_sums_by_variable, edges, level, fitted.metric**2)
    return raw.map(sums, departures, width=_N_SUMS * len(fitted.variables), dtype=float).data


@dataclass(frozen=True)
class Unfiltered:
    """New data on the model's cells, before any step."""

    model: Model
    raw: Blocks
    mean: Mean
    has_units: bool
    is_filtered: bool

    def check(self, sums: np.ndarray) -> None:
        fitted = self.model.preprocessing
        for index, (part, own) in enumerate(zip(fitted.variables, sums.real.reshape(-1, _N_SUMS), strict=True)):
            field, departures, from_opposite, level, area, negatives = own
            if part.quantity.is_table or not area:
                continue
            name = str(part.quantity.name) if fitted.is_joint else "The field"
            if self.mean is not None and from_opposite < _NEAR**2 * level:
                raise EofError(
                    f"{name} has the opposite sign to the fitted field, as a flux counted the other way has. Negate it."
                )
            per_map = (fitted.metric[fitted.owner == index] ** 2).sum() / area
            if self.mean == "fitted" and self._lacks_mean(index, per_map * field, per_map * departures, negatives > 0):
                raise anomalies_error(name)
            if self.mean is None and self._lacks_mean(index, per_map * departures, per_map * field, True):
                raise EofError(
                    f"{name} lies near the fitted mean: it looks like a full field, and ",
                    Option("mean", None),
                    " takes anomalies. Leave that out.",
                )

    def _lacks_mean(self, variable: int, field: float, departures: float, has_negatives: bool) -> bool:
        size = Size(np.full(self.raw.samples.size, departures), field, has_negatives, self.has_units, True)
        sizes = Sizes.of(self.model, self.raw.samples, size, variable)
        if self.mean is None and sizes.were_anomalies:
            return False  # a field like the fitted one is anomalies too
        if not self.is_filtered:  # `require_fitted_size` sees a wrong mean
            return sizes.lacks_the_cycle()
        return sizes.is_like_anomalies() and self._baseline_passes()

    def _baseline_passes(self) -> bool:
        """Whether the filter leaves enough of the mean and the annual cycle to matter."""
        fitted = self.model.preprocessing
        zeros = replace(self.raw, data=da.zeros_like(self.raw.data), is_lazy=False, anomalies=False)
        with muted():
            left = fitted.apply(zeros).data * fitted.metric
            energy = computed(da.nansum(abs(left) ** 2) / (~da.isnan(left)).any(axis=1).sum())
        return bool(energy > _NEGLIGIBLE**2 * self.model.total_variance / self.model.method.variance_factor)


def _sums_by_variable(
    edges: np.ndarray, level: np.ndarray, weights: np.ndarray, raw: np.ndarray, _: np.ndarray, departures: np.ndarray
) -> np.ndarray:
    parts = [slice(*ends) for ends in pairwise(edges)]
    return np.hstack([_sums(level[own], weights[own], raw[:, own], departures[:, own]) for own in parts])


def _sums(level: np.ndarray, weights: np.ndarray, raw: np.ndarray, departures: np.ndarray) -> np.ndarray:
    """Over the cells that have both a value and a baseline."""
    is_known = np.ones((1, len(weights)), bool)
    if np.isnan(departures.sum()):
        is_known = ~np.isnan(departures)
        raw, departures = np.where(is_known, raw, 0), np.where(is_known, departures, 0)
    field, anomalies = (np.einsum("ij,ij,j->i", each.conj(), each, weights).real for each in (raw, departures))
    of_level, area = is_known @ (weights * np.abs(level) ** 2), is_known @ weights
    from_opposite = field + 2 * (raw @ (weights * level.conj())).real + of_level
    has_negatives = raw.real.min(axis=1) < 0
    return np.column_stack(np.broadcast_arrays(field, anomalies, from_opposite, of_level, area, has_negatives))
