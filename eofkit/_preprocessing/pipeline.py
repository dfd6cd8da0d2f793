"""Reading a selection once and preparing it in its store: baseline, gaps, spatial mean, scale."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from eofkit._coordinates.layout import Layout
from eofkit._coordinates.pairing import runs
from eofkit._errors import Code, EofError, Option, counted, warn
from eofkit._io.chunking import few_open_files
from eofkit._linalg.least_squares import Design
from eofkit._linalg.matrix import Matrix
from eofkit._linalg.rows import IDENTITY, RowMap
from eofkit._preprocessing import panels
from eofkit._preprocessing.fitted import FittedVariable, Preprocessing, group_index
from eofkit._preprocessing.gaps.streaming import GapReport, fill_gaps
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.panels import BadValueError, Columns
from eofkit._preprocessing.screening import bad_value_error
from eofkit._preprocessing.selection import Selection, Source
from eofkit._preprocessing.steps.terms import Terms, base_rows
from eofkit._storage.plan import stage
from eofkit._storage.store import Store
from eofkit._storage.threads import serial_blas


@dataclass(frozen=True)
class Anomalies:
    """Anomalies in a store. Its columns stand as they were read; `order` sorts them into the model's cells."""

    store: Store
    preprocessing: Preprocessing
    rows: np.ndarray  # the samples that it holds
    order: np.ndarray
    metric: np.ndarray  # by column
    energy: np.ndarray  # by column
    noise: float  # singular values under this are the input's round-off
    max_rank: int
    counts: dict[str, Any]
    design: Design  # of the rows that it holds
    centre: np.ndarray | None = None  # by cell: the anomalies' mean, where `centred` took one out

    def centred(self) -> "Anomalies":
        """Anomalies from a base period keep a mean over the whole record, which is no part of a covariance."""
        if self.preprocessing.options.base_period is None or not self.preprocessing.terms.constant:
            return self
        means, energy = map(np.concatenate, zip(*self.store.update(panels.centre)[1], strict=True))
        return replace(self, energy=energy, centre=means[self.order])

    def matrix(self, rows: RowMap = IDENTITY) -> Matrix:
        if self.max_rank < 1 or not self.energy @ self.metric**2 > 0:
            raise constant_field()
        return Matrix(self.store, self.metric, self.energy, rows)

    def runs(self) -> list[np.ndarray]:
        return runs(self.preprocessing.samples, self.preprocessing.time, self.rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()


@dataclass
class Pipeline:
    """The steps in their order are `read`, `keep`, `fill` and `finish`. After `read`, paired fields agree on rows."""

    selection: Selection
    options: Options
    group_dims: tuple[str, ...] | None = None
    counts: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        samples, time = self.selection.samples, self.selection.time
        if self.group_dims is None:
            self.group_dims = _group_dims(samples, time, self.options.center)
        if time in self.group_dims and self.options.base_period:
            raise EofError(
                Option("center", self.options.center),
                " takes a mean at each time, so ",
                Option("base_period"),
                " has no place. Leave one out.",
            )
        base = base_rows(samples, time, self.options.base_period)
        self.terms = Terms.choose(samples, time, self.options, base)
        self.design = self.terms.design(
            samples, time, base, group_index(samples, self.group_dims), samples.only(self.group_dims).size
        )
        self.base = base if self.options.standardize is True else None
        main = self.selection.sources
        self.sources = [*main, *(source.reference for source in main if source.reference)]
        # For each column as it is read: its source, its cell there, and that cell's area.
        self.owner = np.repeat(range(len(self.sources)), [len(source.table.cells) for source in self.sources])
        self.cell = np.concatenate([source.table.cells for source in self.sources])
        self.area = np.concatenate([source.weights[source.table.cells] for source in self.sources])
        self.references: list[FittedVariable] = []
        self.spatial_means: np.ndarray | None = None
        self.copies: list[Store] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is not None and hasattr(self, "store"):
            for store in (self.store, *self.copies):
                store.close()

    def run(self, n_maps: int, *, keep_gaps: bool = False) -> Anomalies:
        with self:
            self.keep(self.read(n_maps), keep_gaps)
            if not keep_gaps:
                self.fill()
            return self.finish()

    def read(self, n_maps: int, *, copies: int = 1, keep_raw: bool = False, share: float = 1.0) -> np.ndarray:
        """Read the data and remove the baseline. Returns which samples have values in every variable."""
        tables = [source.table.data for source in self.sources]
        n_maps += len(self.terms.names) * self.design.n_groups
        with few_open_files(
            sum(int(table.nbytes) for table in tables if not isinstance(table, np.ndarray)), self.options.budget
        ):
            self.store = stage(
                tables,
                int(share * self.options.budget),
                n_maps=n_maps,
                copies=copies,
                distribute=self.selection.is_lazy,
            )
        if keep_raw:
            self.copies.append(self.store.copy())
        step = partial(panels.to_anomalies, self.design, self.base, len(tables))
        try:
            (self.by_row, lost), pieces = self.store.update(step, np.arange(len(self.cell)), self.owner)
        except BadValueError as error:
            raise self._bad_value(*error.args) from None
        self.columns = Columns.join(pieces)
        for source, count in zip(self.sources, self.by_row.sum(axis=1), strict=True):
            if not count:
                raise EofError(
                    f"{_name(source)} is all missing in the chosen region and period. Check the data, ",
                    Option("region"),
                    " and ",
                    Option("base_period"),
                    ".",
                )
        if lost:
            warn(
                Option("base_period", self.options.base_period),
                f" has no value for the cell, month or member of {counted(lost, 'value')}. They have no baseline, "
                "and count as missing.",
            )
        return (self.by_row > 0).all(axis=0)

    def keep(self, rows: np.ndarray, keep_gaps: bool = False) -> None:
        """Drop the other samples, and the cells that the rule for gaps leaves out."""
        self.rows, n_rows = np.flatnonzero(rows), int(rows.sum())
        self.counts |= {"n_samples": n_rows, "dropped_samples": len(rows) - n_rows}
        if n_rows < 2:
            raise EofError(
                f"There is {counted(n_rows, 'sample')} with values along {self.selection.samples.dims}, and "
                "variance needs at least 2. Give a longer record, or another ",
                Option("dim"),
                ".",
            )
        if n_rows < len(rows):
            if not keep_gaps:
                warn(
                    f"Left out {counted(len(rows) - n_rows, 'empty sample')} of {len(rows):,}, first at"
                    f" {self.selection.samples.spell(int(rows.argmin()))}; they are NaN in the result."
                )
            self.design = self.design.take(rows)
            self.base = None if self.base is None else self.base[rows]
            self._cut(rows, np.ones(len(self.columns.position), bool))
            if self.by_row[:, ~rows].any():
                self._refit()
        self._check_weights()

        is_main = self.owner[self.columns.position] < len(self.selection.sources)
        if not is_main.all():
            self.spatial_means = self._spatial_means()[len(self.selection.sources) :]
            self.references = [self._part(index)[0] for index in range(len(self.selection.sources), len(self.sources))]
            self._check_boxes()
        known = self.columns.known
        gappy = is_main & (known < n_rows)
        if keep_gaps:
            kept = is_main & (known > 0)
        elif gappy.any():
            kept = is_main & self._apply_gap_rule(gappy, known, n_rows)
        else:
            kept = is_main
        if not kept.all():
            self._cut(np.ones(n_rows, bool), kept)
        for index, source in enumerate(self.selection.sources):
            if index not in self.owner[self.columns.position]:
                raise EofError(
                    f"No cell of {_name(source)} has enough values. Pass ",
                    Option("gaps", "fill"),
                    " with a lower ",
                    Option("min_coverage"),
                    ", or choose a shorter period.",
                )

    def fill(self, errors: Store | None = None) -> GapReport | None:
        """Fill the gaps that are left, if any."""
        missing = len(self.rows) - self.columns.known
        if not missing.any():
            return None
        if self.store.dtype.kind == "c":
            raise EofError(
                f"The complex field has {counted(int(missing.sum()), 'missing value')}, and only real fields are "
                "filled. Fill its real and imaginary parts first, with ",
                Code(".eof.fill()"),
                ", or pass ",
                Option("gaps", "drop"),
                ".",
            )
        owner = self.owner[self.columns.position]
        size = np.sqrt(np.bincount(owner, self.columns.energy) / np.bincount(owner, self.columns.known))[owner]
        if self.base is not None:
            size = np.where(self._is_constant(), size, self.columns.deviation)
        if not size.any():
            raise constant_field()
        self.fill_scale = 1 / np.where(size > 0, size, 1)
        report = fill_gaps(self.store, self.fill_scale, seed=self.options.seed, errors=errors)
        self.counts |= {"filled_values": int(missing.sum()), "fill_method": report.description}
        warn(
            f"Filled {counted(int(missing.sum()), 'missing value')} ({missing.mean() / len(self.rows):.1%}) in "
            f"{counted(int((missing > 0).sum()), 'cell')}."
            + (" To leave those cells out instead, pass gaps='drop'." if errors is None else "")
        )
        self._refit()
        return report

    @serial_blas()
    def finish(self) -> Anomalies:
        """Remove the spatial mean, and work out weights and scales."""
        if self.options.remove_spatial_mean:
            if self.spatial_means is None:
                self.spatial_means = self._spatial_means()
            step = partial(panels.subtract_rows, self.spatial_means, self.base)
            self.columns = Columns.join(self.store.update(step, self.owner[self.columns.position], *self.columns)[1])
        parts, orders = zip(*(self._part(index) for index in range(len(self.selection.sources))), strict=True)
        options = replace(self.options, weights=None, memory=None, progress=None)
        assert self.group_dims is not None
        selection = self.selection
        preprocessing = Preprocessing(
            options, selection.samples, selection.time, self.group_dims, self.terms, parts, selection.is_joint
        )
        order = np.concatenate(orders)
        metric = np.empty(len(order))
        metric[order] = preprocessing.metric
        round_off = self._round_off() * metric
        noise = 0.3 * (np.linalg.norm(round_off) + np.sqrt(len(self.rows)) * round_off.max())
        counts = {"n_cells": len(order), "dropped_cells": 0, "filled_values": 0} | self.counts
        return Anomalies(
            self.store,
            preprocessing,
            self.rows,
            order,
            metric,
            self.columns.energy,
            float(noise),
            self._max_rank(metric),
            counts,
            self.design,
        )

    def _apply_gap_rule(self, gappy: np.ndarray, known: np.ndarray, n_rows: int) -> np.ndarray:
        found = (
            f"{counted(int((n_rows - known[gappy]).sum()), 'missing value')} in {counted(int(gappy.sum()), 'cell')} of"
            f" {len(known):,}"
        )
        if self.options.gaps == "raise":
            raise EofError(
                f"The field has gaps: {found}. Pass ",
                Option("gaps", "fill"),
                " to fill them, or ",
                Option("gaps", "drop"),
                " to leave those cells out.",
            )
        if self.options.gaps == "drop":
            kept, reason = ~gappy, "that have gaps"
        else:
            kept = (known >= self.options.min_coverage * n_rows - 1e-9) & (known > 0)
            reason = f"with values in under {self.options.min_coverage:.0%} of the samples (min_coverage)"
        self.counts["dropped_cells"] = dropped = int((gappy & ~kept).sum())
        if dropped and kept.any():
            warn(f"Left out {counted(dropped, 'cell')} of {len(known):,} {reason}.")
        return kept

    def _cut(self, rows: np.ndarray, kept: np.ndarray) -> None:
        known = np.concatenate(self.store.update(partial(panels.cut, rows), kept)[1])
        self.columns = self.columns.take(kept)._replace(known=known)

    @serial_blas()
    def _refit(self) -> None:
        """The baseline was fitted to other values than the store now holds."""
        self.columns = Columns.join(self.store.update(partial(panels.refit, self.design, self.base), *self.columns)[1])

    def _check_boxes(self) -> None:
        present = self.area[self.columns.position] * (self.columns.known > 0)
        areas = np.bincount(self.owner[self.columns.position], present, len(self.sources))
        for source, area in list(zip(self.sources, areas, strict=True))[len(self.selection.sources) :]:
            if source.fitted_area:
                report_box(area / source.fitted_area)

    def _check_weights(self) -> None:
        lacking = self.columns.position[np.isnan(self.area[self.columns.position])]
        if len(lacking):
            source = self.sources[self.owner[lacking[0]]]
            raise EofError(
                f"The weights ({source.quantity.weighting}) do not cover {counted(len(lacking), 'cell')} with data, "
                f"first at {source.quantity.space.spell(self.cell[lacking[0]])}. Give weights for every cell of "
                "this grid, or pass ",
                Option("weights", None),
                ".",
            )

    def _spatial_means(self) -> np.ndarray:
        index = self.columns.position
        sums, totals = self.store.scan(
            partial(panels.weighted_row_sums, len(self.sources)), self.area[index], self.owner[index]
        )[0]
        return sums / np.where(totals == 0, 1, totals)

    def _round_off(self) -> np.ndarray:
        """The size of the last bit of each column's raw values."""
        dtypes = [np.dtype(source.quantity.dtype) for source in self.sources]
        own = np.array([np.finfo(dtype if dtype.kind in "fc" else float).eps for dtype in dtypes], float)
        eps = np.maximum(own, max(float(np.finfo(self.store.dtype).eps), 16 * float(np.finfo(float).eps)))
        return eps[self.owner[self.columns.position]] * self.columns.magnitude

    def _is_constant(self) -> np.ndarray:
        flat = np.sqrt(self.columns.energy / np.maximum(self.columns.known, 1)) <= self._round_off()
        return flat if self.base is None else flat | (self.columns.deviation <= self._round_off())

    def _part(self, index: int) -> tuple[FittedVariable, np.ndarray]:
        source = self.sources[index]
        own = np.flatnonzero(self.owner[self.columns.position] == index)
        own = own[np.argsort(self.cell[self.columns.position[own]], kind="stable")]
        columns = self.columns.take(own)
        cells, area = self.cell[columns.position], self.area[columns.position]
        if not area.any():
            raise EofError(
                f"Every cell of {_name(source)} with data has zero weight. Widen the region, or pass ",
                Option("weights", None),
                ".",
            )
        repeated = source.repeated[cells]
        weights = area / area[~repeated].mean()
        scale = np.where(self._is_constant()[own], np.inf, columns.deviation)
        standardize = self.options.standardize
        if standardize == "variable" or (standardize is None and self.selection.is_joint):
            scale *= np.sqrt(weights @ columns.energy / (len(self.rows) - 1)) or 1
        part = FittedVariable(source.quantity, cells, weights, repeated, scale, columns.terms)
        if self.spatial_means is not None and index < len(self.selection.sources):
            series = np.full(self.selection.samples.size, np.nan, self.spatial_means.dtype)
            series[self.rows] = self.spatial_means[index]
            part = replace(part, spatial_mean=series, reference=self.references[index] if self.references else None)
        return part, own

    def _max_rank(self, metric: np.ndarray) -> int:
        removed = 0
        if self.terms.constant:
            monthly = self.terms.cycle == "monthly" and not self.terms.degree
            months = self.design.stages[1][0].argmax(axis=1) if monthly else 0
            removed = len(np.unique(self.design.groups * 12 + months))
        return min(len(self.rows) - removed, int((metric > 0).sum()))

    def _bad_value(self, row: int, column: int, value: float) -> EofError:
        source = self.sources[self.owner[column]]
        place = ", ".join(
            filter(None, [self.selection.samples.spell(row), source.quantity.space.spell(self.cell[column])])
        )
        return bad_value_error(_name(source), place, value)


def constant_field() -> EofError:
    return EofError(
        "The field is constant once prepared, so it has no variance to analyse. Check the data, and whether "
        "deseason, detrend or remove_spatial_mean leave anything."
    )


def report_box(coverage: float) -> None:
    """New data may lack part of the fitted box. Another grid's coasts alone cost about a hundredth."""
    if coverage < 0.99:
        warn(
            f"The field has values over only {coverage:.0%} of the box whose mean is removed, so that mean differs from"
            " the fitted one. Give a field that covers the box."
        )


def _name(source: Source) -> str:
    return "The field" if source.quantity.name is None else repr(source.quantity.name)


def _group_dims(samples: Layout, time: str | None, center: bool | str) -> tuple[str, ...]:
    if not isinstance(center, str):
        return ()
    along = time if center == "time" and center not in samples.dims else center
    if along not in samples.dims:
        raise EofError(
            Option("center", center), f" must be True, False or one of the sample dimensions {samples.dims}."
        )
    return tuple(dim for dim in samples.dims if dim != along)
