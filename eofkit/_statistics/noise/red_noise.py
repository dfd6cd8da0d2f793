"""Red noise on a field's cells, taken through the steps of preprocessing that the field went through."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse.linalg

from eofkit._coordinates.layout import as_slice
from eofkit._errors import warn
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._preprocessing.step import NoiseCells, OnNoise
from eofkit._progress import bar
from eofkit._storage.threads import share_out, thread_count

# What a draw holds for each of its values: itself, and the copies made while it is prepared.
_BYTES_PER_VALUE = 16
_BATCH_VALUES = 2**19
MOST_PERSISTENT = 0.99

# Makes so many fields, as (row, draw, cell).
Draw = Callable[[int, np.random.Generator], np.ndarray]


@dataclass(frozen=True, eq=False)
class Noise:
    """Draws start at unit variance on the rows of the field's `record`, before any filter."""

    prepared: Anomalies
    cells: np.ndarray  # among the model's
    size: np.ndarray  # each one's standard deviation in the record
    final: np.ndarray  # its weighted size once it is preprocessed

    def measured(
        self, draw: Draw, statistic: Callable[[np.ndarray], np.ndarray], n_draws: int, seed: np.random.SeedSequence
    ) -> np.ndarray:
        """The statistic of each draw, which it gets as (row, cell)."""
        size = len(self.prepared.record.rows) * len(self.cells)
        batch = max(1, _BATCH_VALUES // size)
        starts, found = range(0, n_draws, batch), {}
        with bar("drawing noise", len(starts)) as progress:

            def work(jobs: Iterator[tuple[int, np.random.SeedSequence]]) -> None:
                for start, own_seed in jobs:
                    fields = draw(min(batch, n_draws - start), np.random.default_rng(own_seed))
                    found[start] = [statistic(np.ascontiguousarray(each)) for each in fields.swapaxes(0, 1)]
                    progress.update()

            threads = max(1, min(thread_count(), self.prepared.store.budget // (_BYTES_PER_VALUE * size)))
            share_out(work, list(zip(starts, seed.spawn(len(starts)), strict=True)), threads)
        return np.concatenate([found[start] for start in starts])

    def preprocessed(self, draws: np.ndarray) -> np.ndarray:
        """Each cell ends with the data's own variance. Chance variances on top of those would make the test strict."""
        draws = self.through_steps(draws)
        draws *= (self.final / np.maximum(np.sqrt(np.einsum("ijk,ijk->jk", draws, draws)), 1e-30)).astype(np.float32)
        return draws

    def through_steps(self, draws: np.ndarray) -> np.ndarray:
        for step in self._steps:
            draws = np.ascontiguousarray(step(draws))
        return draws if self.prepared.centre is None else draws - draws.mean(axis=0)

    @cached_property
    def observed(self) -> np.ndarray:
        """As (row, cell)."""
        return self.prepared.record.observed(self.prepared.order[self.cells])

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return self.prepared.record.samples.neighbours(self.prepared.record.rows)

    @cached_property
    def _steps(self) -> list[OnNoise]:
        return self.prepared.on_noise(NoiseCells(self.cells, self.prepared.order[self.cells], self.size))


def affordable(prepared: Anomalies, by_size: np.ndarray, final: np.ndarray, copies: int = 1) -> np.ndarray:
    """The first of these cells: those that vary, as far as so many copies of a draw fit the budget."""
    cells = by_size[: np.count_nonzero(final > 1e-7 * final.max())]
    most = max(2, prepared.store.budget // (copies * _BYTES_PER_VALUE * len(prepared.record.rows)))
    if len(cells) > most:
        warn(
            f"The noise fields hold the {most:,} cells of most variance, to fit the memory budget; that makes the test"
            " stricter."
        )
    return cells[:most]


def analysed_pairs(prepared: Anomalies) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the record that are one step apart, and end in the analysed months."""
    earlier, later = prepared.record.samples.neighbours(prepared.record.rows)
    inside = np.isin(later, prepared.record_rows)
    return earlier[inside], later[inside]


def lag_one(values: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The autocorrelation of anomalies, along their first axis."""
    before, after, count = values[as_slice(earlier)], values[as_slice(later)], max(len(earlier), 1)

    def covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("i...,i...->...", first, second) - first.sum(axis=0) * second.sum(axis=0) / count)

    size = np.sqrt(np.abs(covariance(before, before))) * np.sqrt(np.abs(covariance(after, after)))
    return np.asarray(covariance(before, after) / np.where(size > 0, size, 1), float)


def unbiased(
    found: np.ndarray, series: np.ndarray, observed: np.ndarray, earlier: np.ndarray, later: np.ndarray
) -> np.ndarray:
    """A lag-1 autocorrelation runs low: by (1 + 3r) / n about a fitted mean, and more for each slow series removed.

    Gaps that hold zeros lower it by the share of the pairs that they break.
    """
    if not len(earlier):
        return np.zeros_like(found)
    unbroken = 1
    if not observed.all():
        unbroken = (observed[earlier] & observed[later]).sum(axis=0) / np.maximum(observed[later].sum(axis=0), 1)
    r = (found / np.maximum(unbroken, 0.1)).clip(-0.99, 0.99)
    removed = (series[earlier] * series[later]).sum(axis=0)[:, None]
    bias = (1 + 3 * r + (removed * (1 - r**2) / (1 - r * removed)).sum(axis=0)) / len(series)
    return (r + bias).clip(-MOST_PERSISTENT, MOST_PERSISTENT)


def leading_series(field: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest squared singular values, and their series of unit length. Both are zero beyond the rank."""
    wide = field if len(field) <= field.shape[1] else field.conj().T
    if len(wide) <= max(200, 10 * count):
        values, vectors = np.linalg.eigh(wide @ wide.conj().T)
    else:
        operator = scipy.sparse.linalg.aslinearoperator(wide)
        gram = wide @ wide.conj().T if len(wide) <= 1500 else operator @ operator.H
        start = np.cos(np.arange(len(wide), dtype=np.float32) ** 1.5).astype(wide.dtype)
        values, vectors = scipy.sparse.linalg.eigsh(gram, count, v0=start, tol=1e-3)
    order = np.argsort(-values.real)[:count]
    values, vectors = np.maximum(values.real[order], 0), vectors[:, order]
    series = vectors if wide is field else field @ vectors / np.sqrt(np.maximum(values, 1e-30))
    return np.pad(values, (0, count - len(values))), np.pad(series, [(0, 0), (0, count - len(values))])
