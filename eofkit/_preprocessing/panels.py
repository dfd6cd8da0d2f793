"""The steps of preprocessing, as functions of one panel for `Store.scan` and `Store.update`."""

from typing import Any, NamedTuple

import numpy as np

from eofkit._linalg import least_squares
from eofkit._linalg.least_squares import Design
from eofkit._preprocessing.screening import first_bad_value


class Columns(NamedTuple):
    """What is known of each column of a store."""

    position: np.ndarray  # among the columns that were read
    magnitude: np.ndarray  # of the raw values, which sets their round-off
    terms: np.ndarray  # (column, group, term)
    known: np.ndarray  # how many values it has
    energy: np.ndarray  # their sum of squares
    deviation: np.ndarray  # their standard deviation in the base period, if that is wanted

    def take(self, columns: np.ndarray) -> "Columns":
        return Columns(*(values[columns] for values in self))

    @staticmethod
    def join(pieces: list["Columns"]) -> "Columns":
        return Columns(*(np.concatenate(values) for values in zip(*pieces, strict=True)))


class BadValueError(Exception):
    """Carries the row, column and value to the layer that can name them."""


def to_anomalies(
    design: Design, base: np.ndarray | None, n_tables: int, panel: np.ndarray, index: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, int], Columns]:
    """Screen a raw panel, drop its empty columns and remove its baseline.

    Counts each table's values by row, and the values that were lost for want of a baseline.
    """
    panel = np.ascontiguousarray(panel)  # a view's short rows defeat the prefetcher, so they are crossed only once
    centre: Any = 0
    magnitude: Any = 0
    for unit, part in ((1, panel.real), (1j, panel.imag)) if np.iscomplexobj(panel) else ((1, panel),):
        low, high = np.fmin.reduce(part), np.fmax.reduce(part)
        if bad := first_bad_value(part, low, high):
            raise BadValueError(bad[0], int(index[bad[1]]), bad[2])
        centre = centre + unit * (low / 2 + high / 2)
        magnitude = np.maximum(magnitude, np.maximum(-low, high))
    kept = np.flatnonzero(~np.isnan(centre))
    shift = centre[kept] if design.stages else np.zeros(len(kept), panel.dtype)
    if len(kept) == len(centre):
        values = panel - shift
    else:
        values = np.take(panel, kept, axis=1, mode="wrap")
        values -= shift
    lost = least_squares.drop_unsupported(values, design)
    terms = least_squares.remove(values, design)
    terms[:, :, :1] += shift[:, None, None]
    columns = _describe(values, base, index[kept], magnitude[kept].astype(float), terms)
    by_row = np.zeros((n_tables, len(values)), int)
    by_row[table[0]] = len(kept) if (columns.known == len(values)).all() else (~np.isnan(values)).sum(axis=1)
    return values, (by_row, lost), columns


def cut(rows: np.ndarray, panel: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, None, np.ndarray]:
    """Keep some rows and columns. Counts each column's values."""
    values = np.compress(kept, panel if rows.all() else panel[rows], axis=1)
    return values, None, (~np.isnan(values)).sum(axis=0)


def refit(
    design: Design, base: np.ndarray | None, panel: np.ndarray, *known: np.ndarray
) -> tuple[np.ndarray, None, Columns]:
    """Estimate the baseline anew, after values were filled or rows dropped."""
    columns = Columns(*known)
    old = np.nan_to_num(columns.terms)
    values = panel.copy()
    if old.shape[2] > 1:  # the constant stays out, for precision
        values += least_squares.evaluate(design.basis[:, 1:], design.groups, old[:, :, 1:])
    least_squares.drop_unsupported(values, design)
    terms = least_squares.remove(values, design)
    terms[:, :, :1] += old[:, :, :1]
    terms[np.isnan(columns.terms)] = np.nan  # filled anomalies tell nothing of the baseline under them
    return values, None, _describe(values, base, columns.position, columns.magnitude, terms)


def centre(panel: np.ndarray) -> tuple[np.ndarray, None, tuple[np.ndarray, np.ndarray]]:
    """Subtract the means of complete columns. Gives them, and the sums of squares that are left."""
    mean = panel.mean(axis=0, dtype=np.result_type(panel, float))
    values = panel - mean.astype(panel.dtype)
    return values, None, (mean, _sum_of_squares(values, False))


def weighted_row_sums(
    n_tables: int, panel: np.ndarray, weights: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, None]:
    """For each table and row, the weighted sum of the known values and the sum of their weights."""
    known = ~np.isnan(panel)
    sums = np.zeros((2, n_tables, len(panel)), np.result_type(panel, float))
    sums[:, table[0]] = np.where(known, panel, 0) @ weights, known @ weights
    return sums, None


def subtract_rows(
    series: np.ndarray, base: np.ndarray | None, panel: np.ndarray, table: np.ndarray, *known: np.ndarray
) -> tuple[np.ndarray, None, Columns]:
    """Subtract its table's series from each column."""
    columns = Columns(*known)
    values = panel - series[table[0], :, None].astype(panel.dtype)
    return values, None, _describe(values, base, columns.position, columns.magnitude, columns.terms)


def _describe(
    values: np.ndarray, base: np.ndarray | None, index: np.ndarray, magnitude: np.ndarray, terms: np.ndarray
) -> Columns:
    known = np.full(values.shape[1], len(values))
    safe = bool(((magnitude == 0) | ((magnitude > 1e-10) & (magnitude < 1e15))).all())
    energy = _sum_of_squares(values, safe)
    if np.isnan(energy).any():
        missing = np.isnan(values)
        known -= missing.sum(axis=0)
        energy = _sum_of_squares(np.where(missing, 0, values), safe)
    deviation = np.ones(len(energy))
    if base is not None:
        part = values[base]
        present = ~np.isnan(part)
        count = present.sum(axis=0)
        mean = part.sum(axis=0, dtype=np.result_type(part, float), where=present) / np.maximum(count, 1)
        part -= mean.astype(part.dtype)
        part[~present] = 0
        deviation = np.sqrt(_sum_of_squares(part, safe) / np.maximum(count - 1, 1))
    return Columns(index, magnitude, terms, known, energy, deviation)


def _sum_of_squares(values: np.ndarray, safe_in_single: bool) -> np.ndarray:
    """Short sums in the values' own precision, added up in double."""
    total = np.zeros(values.shape[1])
    for start in range(0, len(values), 256):
        slab = values[start : start + 256]
        slab = slab if safe_in_single else slab.astype(np.result_type(slab, float))
        total += np.einsum("ij,ij->j", slab.conj(), slab).real
    return total
