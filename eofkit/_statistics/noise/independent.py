"""Gaussian AR(1) noise that is independent from cell to cell, with each cell's gaps and its variance in each season."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from eofkit._model.seasonal_variance import class_sizes, variance_classes
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._statistics.noise.red_noise import MOST_PERSISTENT, Noise, affordable, analysed_pairs, lag_one, unbiased

_TRIAL_CELLS = 100


@dataclass(frozen=True, eq=False)
class IndependentNoise(Noise):
    """The cells go by size, so that the draws do not depend on the grid's layout."""

    classes: np.ndarray  # rows of one class share a variance
    shape: np.ndarray  # (class, cell): the standard deviation there, over that of the whole record
    persistence: np.ndarray  # each cell's lag-1 autocorrelation

    @staticmethod
    def of(prepared: Anomalies, is_red: bool, passed: np.ndarray, filters: np.ndarray) -> "IndependentNoise":
        """Like what some modes leave: `passed` holds their orthonormal series, and `filters` gives those, by column."""
        record, order, series = prepared.record, prepared.order, passed
        if prepared.has_record_values:
            series = record.store.scan(lambda strip, part: (strip @ part, None), filters)[0]
            series = np.linalg.qr(series - series.mean(axis=0))[0]
        classes, pairs = variance_classes(record.samples, record.rows), analysed_pairs(prepared)
        found = np.hstack(record.store.scan(partial(_residual_statistics, series, *pairs, classes))[1])[:, order]
        explained = np.hstack(prepared.store.scan(lambda strip: (None, passed.T @ strip))[1])
        final = (np.sqrt(np.maximum(prepared.energy - (explained**2).sum(axis=0), 0)) * prepared.metric)[order]
        final /= final.max()
        cells = affordable(prepared, np.lexsort((found[0], -final.round(5))), final)
        persistence = unbiased(found[0, cells], series, record.observed(order[cells]), *pairs) * is_red
        size = np.sqrt(np.bincount(classes) @ found[1:, cells] ** 2 / len(classes))
        return IndependentNoise(prepared, cells, size, final[cells], classes, found[1:, cells] / size, persistence)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.preprocessed(self._in_seasons(self._red(self._drawn_persistence, count, rng)))

    def _red(self, persistence: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        values = rng.standard_normal((len(self.classes), count, len(self.cells)), np.float32)
        if persistence.any():
            kept, fresh = persistence.astype(np.float32), np.sqrt(1 - persistence**2).astype(np.float32)
            for earlier, later in zip(*self.pairs, strict=True):
                values[later] *= fresh
                values[later] += kept * values[earlier]
        values *= self.observed[:, None]
        return values

    def _in_seasons(self, values: np.ndarray) -> np.ndarray:
        if len(self.shape) > 1:
            values *= (self.shape[:, None].astype(np.float32) / class_sizes(values, self.classes))[self.classes]
        return values

    @cached_property
    def _drawn_persistence(self) -> np.ndarray:
        """Scaling each season on its own costs the draws some autocorrelation, which a trial measures."""
        if len(self.shape) == 1 or not self.persistence.any():
            return self.persistence
        trial = self._red(self.persistence, 1 + _TRIAL_CELLS // len(self.cells), np.random.default_rng(0))
        before = lag_one(trial, *self.pairs).ravel()
        after = lag_one(self._in_seasons(trial), *self.pairs).ravel()
        return (self.persistence * (before @ before) / (before @ after)).clip(-MOST_PERSISTENT, MOST_PERSISTENT)


def _residual_statistics(
    series: np.ndarray, earlier: np.ndarray, later: np.ndarray, classes: np.ndarray, strip: np.ndarray
) -> tuple[None, np.ndarray]:
    """Each column's lag-1 autocorrelation, and its size in each class, once the orthonormal `series` are taken out."""
    rest = strip - series @ (series.T @ strip)
    return None, np.vstack([lag_one(rest, earlier, later), class_sizes(rest, classes)])
