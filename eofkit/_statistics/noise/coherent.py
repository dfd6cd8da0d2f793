"""Noise from the field's own innovations with random signs, which keeps its spatial covariance, seasons and gaps."""

from dataclasses import dataclass, replace

import numpy as np

from eofkit._model.fixed_series import trends
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._statistics.noise.red_noise import Draw, Noise, affordable, analysed_pairs, lag_one, unbiased

_MARGIN = 1.5  # over the number of steps: a short record passes where its autocorrelation is low by chance


@dataclass(frozen=True, eq=False)
class CoherentNoise(Noise):
    values: np.ndarray  # the record at unit variance, as (row, cell)
    is_red: bool

    @staticmethod
    def of(prepared: Anomalies, is_red: bool) -> "CoherentNoise":
        final = np.sqrt(prepared.energy) * prepared.metric
        columns = np.sort(affordable(prepared, np.argsort(-final), final, copies=2))
        size = np.sqrt(prepared.record.columns.energy / len(prepared.record.rows))
        factors = np.zeros(len(final))
        factors[columns] = 1 / size[columns]
        values = np.hstack(prepared.record.store.scan(_scaled, factors)[1])
        cells = np.argsort(prepared.order)[columns]
        return CoherentNoise(prepared, cells, size[columns], final[columns] / final.max(), values, is_red)

    def field(self) -> np.ndarray:
        """The weighted anomalies themselves, on the same cells and at the same scale as the draws."""
        return self.preprocessed(self.values[:, None].copy())[:, 0]

    def without(self, component: np.ndarray) -> "CoherentNoise":
        """Like the field less a part of it, which is given as `field` gives the whole."""
        unscaled, values = self.through_steps(self.values[:, None].copy())[:, 0], self.values.copy()
        values[self.prepared.record_rows] -= component * (np.linalg.norm(unscaled, axis=0) / self.final)
        return replace(self, values=values * self.observed, final=np.linalg.norm(self.field() - component, axis=0))

    def drawing(self, vectors: np.ndarray | None = None) -> Draw:
        """Each cell has an AR(1) process. So has the series of each of any orthonormal, weighted `vectors`."""
        values, observed, maps = self.values, self.observed, np.empty((0, len(self.cells)), np.float32)
        if vectors is not None:
            weights = self.size * self.prepared.preprocessing.metric[self.cells]
            weights = (weights / weights.max()).astype(np.float32)[:, None]
            series, maps = values @ (vectors * weights), (vectors / weights).T
            values, observed = np.c_[series, values - series @ maps], np.c_[np.ones(series.shape, bool), observed]
        persistence = self._persistence(values, observed)
        state, innovations = values.copy(), values.copy()
        for earlier, later in zip(*self.pairs, strict=True):
            expected = persistence * state[earlier]
            np.copyto(state[later], expected, where=~observed[later])
            innovations[later] = state[later] - expected

        def draw(count: int, rng: np.random.Generator) -> np.ndarray:
            found = innovations[:, None] * rng.choice(np.array([-1, 1], np.float32), (len(innovations), count, 1))
            for earlier, later in zip(*self.pairs, strict=True):
                found[later] += persistence * found[earlier]
            if len(maps):
                found = found[..., len(maps) :] + found[..., : len(maps)] @ maps
            return self.preprocessed(found * self.observed[:, None])

        return draw

    def _persistence(self, values: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Without the trend, which would be taken for persistence. A strong one would then pass for noise."""
        record, pairs = self.prepared.record, analysed_pairs(self.prepared)
        trend = trends(record.samples, record.rows, 2).astype(np.float32)
        rest = trend @ -(trend.T @ values)
        rest += values
        rest *= observed
        found = lag_one(rest, *pairs) + _MARGIN / len(rest)
        return (unbiased(found, trend, observed, *pairs) * self.is_red).astype(np.float32)


def _scaled(strip: np.ndarray, factors: np.ndarray) -> tuple[None, np.ndarray]:
    """The columns whose factor is not zero."""
    values = (strip * factors.astype(strip.dtype)).astype(np.float32, copy=False)
    return None, values if factors.all() else values[:, factors > 0]
