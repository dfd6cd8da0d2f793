"""The field in its store while the steps of preprocessing are fitted to it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, counted, notice
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.selection import Selection
from eofkit._storage.local import MemoryStore
from eofkit._storage.store import Store

if TYPE_CHECKING:
    from eofkit._preprocessing.step import Step


class Columns(NamedTuple):
    """What is known of each column of the store."""

    variable: np.ndarray  # its place among the selection's sources
    cell: np.ndarray  # its flat position in that variable's space
    area: np.ndarray
    scale: np.ndarray  # what the solver is to divide it by
    magnitude: np.ndarray  # of the raw values, which sets their round-off
    known: np.ndarray  # how many values it has
    energy: np.ndarray  # their sum of squares
    gaps: np.ndarray  # where its values were missing, in packed bits; empty unless a test asked and some were

    def take(self, columns: np.ndarray | slice) -> "Columns":
        return Columns(*(values[columns] for values in self))


@dataclass(frozen=True)
class WorkingField:
    """Each step returns a new one. They share the store, so only the newest describes what that holds."""

    selection: Selection
    options: Options
    group_dims: tuple[str, ...]  # each of their labels has a mean and an annual cycle of its own
    base: np.ndarray  # which samples lie in the base period
    store: Store
    rows: np.ndarray  # the samples that the store holds
    columns: Columns
    has_values: np.ndarray  # as (variable, sample), when they were read
    steps: tuple["Step", ...] = ()
    counts: dict[str, Any] = field(default_factory=dict)
    keep_gaps: bool = False
    # A test may have the gaps noted before they are filled, or take them as zero anomalies, as it then does in noise.
    for_test: Literal["filled", "zeros"] | None = None
    box: "WorkingField | None" = None  # the cells whose area mean is to be removed, in a store of their own

    @property
    def samples(self) -> Samples:
        return self.selection.samples

    @property
    def groups(self) -> np.ndarray:
        """The group of each sample."""
        return self.samples.group_index(self.group_dims)

    @property
    def row_weights(self) -> np.ndarray | None:
        return self.selection.sources[0].quantity.sample_weights(self.samples, self.rows)

    @property
    def analysed_rows(self) -> np.ndarray:
        """The rows of the store that hold the analysed samples, in their order."""
        wanted, excluded = self.samples.positions(self.selection.kept), self.selection.excluded
        rows = places(self.rows, self.samples.size)[wanted if excluded is None else wanted[~excluded]]
        return rows[rows >= 0]

    @property
    def has_samples(self) -> np.ndarray:
        """Which of the analysed samples have values in every variable."""
        return np.asarray(self.has_values.all(axis=0))[self.samples.positions(self.selection.kept)]

    def observed(self, columns: np.ndarray) -> np.ndarray:
        """As (row, column): which values were not missing, as far as that was noted."""
        gaps = self.columns.gaps[columns]
        if not gaps.size:
            return np.broadcast_to(True, (len(self.rows), len(columns)))
        return np.unpackbits(gaps, axis=1, count=len(self.rows)).T == 0

    def gap_shares(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of noted gaps in each row, and in each column. The whole mask might not fit the budget."""
        gaps, n_rows = self.columns.gaps[columns], len(self.rows)
        by_row = np.stack([np.count_nonzero(gaps & (128 >> bit), axis=0) for bit in range(8)], axis=1).ravel()
        return by_row[:n_rows] / len(columns), np.bitwise_count(gaps).sum(axis=1) / n_rows

    def only_samples(self, wanted: np.ndarray) -> "WorkingField":
        """Have the steps drop the analysed samples outside this mask, as they drop empty ones."""
        if self.options.needs_whole_record:
            return replace(self, selection=replace(self.selection, excluded=~wanted))
        return replace(self, has_values=self.has_values & wanted)

    def with_step(self, step: "Step", **counts: Any) -> "WorkingField":
        return replace(self, steps=(*self.steps, step), counts=self.counts | counts)

    def update(self, function: Callable[..., tuple[np.ndarray, Any]], *per_column: Any) -> tuple["WorkingField", Any]:
        """Replace each strip by the first thing that `function` returns. The second things come back, joined."""
        pieces = self.store.update(partial(_updated, function), self.columns.magnitude, *per_column)[1]
        known, energy, found = (None if each[0] is None else np.concatenate(each) for each in zip(*pieces, strict=True))
        return replace(self, columns=self.columns._replace(known=known, energy=energy)), found  # type: ignore[arg-type]

    def with_updated_steps(self) -> "WorkingField":
        """The steps so far, estimated anew after values were filled or rows dropped."""
        data = replace(self, steps=())
        for step in self.steps:
            data, step = step.updated(data)
            data = data.with_step(step)
        return data

    def fitted_to(
        self, values: np.ndarray, columns: np.ndarray, fit: Callable[["WorkingField"], "WorkingField"]
    ) -> np.ndarray:
        """What `fit` makes of other values in some of the columns."""
        order = np.argsort(columns)
        values, own = values[:, order], self.columns.take(columns[order])
        known, energy = statistics(values, own.magnitude)
        strips = np.split(values, np.flatnonzero(np.diff(own.variable)) + 1, axis=1)  # none holds two variables
        store = MemoryStore(strips, values.dtype, self.store.budget)
        data = fit(replace(self, store=store, columns=own._replace(known=known, energy=energy), steps=(), box=None))
        return data.store.read_rows(slice(None))[:, np.argsort(order)]

    def weights(self) -> np.ndarray:
        """Each column's area, scaled to mean 1 in its variable."""
        weights = np.empty(len(self.columns.area))
        for index, source in enumerate(self.selection.sources):
            own = self.columns.variable == index
            area = self.columns.area[own]
            if not area.any():
                raise EofError(
                    f"Every cell of {source.label} with data has zero weight. Widen the region, or pass ",
                    Option("weights", None),
                    ".",
                )
            repeated = source.repeated[self.columns.cell[own]]
            if (count := int(repeated.sum())) and source.fitted_area is None:
                notice(f"The grid repeats {counted(count, 'cell')} at its edge; each place counts once.")
            weights[own] = area / area[~repeated].mean()
        return weights

    def cut(self, *, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> "WorkingField":
        """Keep the rows and the columns that these masks choose."""
        rows = np.ones(len(self.rows), bool) if rows is None else rows
        columns = np.ones(len(self.columns.cell), bool) if columns is None else columns
        if rows.all() and columns.all():
            return self
        steps = tuple(step.take(columns) for step in self.steps)
        self.store.update(partial(_cut, rows), columns)
        data = replace(self, rows=self.rows[rows], columns=self.columns.take(columns), steps=steps)
        if rows.all():
            return data
        pieces = self.store.scan(lambda strip, size: (None, statistics(strip, size)), data.columns.magnitude)[1]
        known, energy = map(np.concatenate, zip(*pieces, strict=True))
        return replace(data, columns=data.columns._replace(known=known, energy=energy))

    def round_off(self) -> np.ndarray:
        """The size of the last bit of each column's raw values."""
        dtypes = [np.dtype(source.quantity.dtype) for source in self.selection.sources]
        own = np.array([np.finfo(dtype if dtype.kind in "fc" else float).eps for dtype in dtypes], float)
        eps = np.maximum(own, max(float(np.finfo(self.store.dtype).eps), 16 * float(np.finfo(float).eps)))
        return eps[self.columns.variable] * self.columns.magnitude

    def is_constant(self) -> np.ndarray:
        return np.sqrt(self.columns.energy / np.maximum(self.columns.known, 1)) <= self.round_off()

    def standard_deviation(self, classes: np.ndarray | None = None) -> np.ndarray:
        """Each column's in the base period, as (column, class), where `classes` sorts the rows into classes."""
        is_centred = self.options.center and self.base.all() and (self.columns.known == len(self.rows)).all()
        weights = self.row_weights
        if classes is None and weights is None and is_centred and self.samples.time not in self.group_dims:
            return np.sqrt(self.columns.energy / (len(self.rows) - 1))[:, None]
        classes = np.zeros(len(self.rows), int) if classes is None else classes
        chosen = [self.base[self.rows] & (classes == each) for each in range(classes.max() + 1)]
        return np.concatenate(self.store.scan(partial(_standard_deviations, chosen, weights))[1])

    def close(self) -> None:
        self.store.close()
        if self.box:
            self.box.close()


def constant_field() -> EofError:
    return EofError(
        "The field is constant after preprocessing, so it has no variance to analyse. Check the data, and whether "
        "removing the annual cycle, the trend or the spatial mean leaves anything."
    )


def places(chosen: np.ndarray, size: int) -> np.ndarray:
    """Where each of `size` things stands among the chosen ones, or -1."""
    found = np.full(size, -1)
    found[chosen] = np.arange(len(chosen))
    return found


def statistics(values: np.ndarray, magnitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's count of values, and their sum of squares."""
    known = np.full(values.shape[1], len(values))
    safe_in_single = bool(((magnitude == 0) | ((magnitude > 1e-10) & (magnitude < 1e15))).all())
    energy = _sum_of_squares(values, safe_in_single)
    if np.isnan(energy).any():
        missing = np.isnan(values)
        known -= missing.sum(axis=0)
        energy = _sum_of_squares(np.where(missing, 0, values), safe_in_single)
    return known, energy


def _updated(function: Any, strip: np.ndarray, magnitude: np.ndarray, *args: Any) -> tuple[np.ndarray, None, Any]:
    values, found = function(strip, *args)
    return values, None, (*statistics(values, magnitude), found)


def _cut(rows: np.ndarray, strip: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, None, None]:
    strip = strip if columns.all() else np.compress(columns, strip, axis=1)
    return strip if rows.all() else strip[rows], None, None


def _standard_deviations(
    chosen: list[np.ndarray], weights: np.ndarray | None, strip: np.ndarray
) -> tuple[None, np.ndarray]:
    found = []
    for rows in chosen:
        part = strip[rows]
        present = ~np.isnan(part)
        count = present.sum(axis=0)
        part[~present] = 0
        own = np.ones(len(part)) if weights is None else weights[rows]
        total = np.maximum(np.einsum("i,ij->j", own, present), 1e-300)
        part -= (np.einsum("i,ij->j", own, part) / total).astype(part.dtype)
        part[~present] = 0
        if weights is not None:
            part *= np.sqrt(own)[:, None]
        found.append(np.sqrt(_sum_of_squares(part, False) / total * count / np.maximum(count - 1, 1)))
    return None, np.array(found).T


def _sum_of_squares(values: np.ndarray, safe_in_single: bool) -> np.ndarray:
    """Short sums in the values' own precision, added up in double."""
    total = np.zeros(values.shape[1])
    for start in range(0, len(values), 256):
        slab = values[start : start + 256]
        slab = slab if safe_in_single else slab.astype(np.result_type(slab, float))
        total += np.einsum("ij,ij->j", slab.conj(), slab).real
    return total
