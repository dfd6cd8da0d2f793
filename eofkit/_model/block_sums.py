"""Filters applied to a chunked table in one pass, with missing cells supplied by weighted least squares.

Each tile gives sums over its own cells. They add up across the tiles of a row, so no chunk is ever moved.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten

from eofkit._errors import Code, EofError
from eofkit._linalg.least_squares import evaluate
from eofkit._preprocessing.screening import huge_bad_value
from eofkit._storage.plan import wrap
from eofkit._storage.store import add

# The last columns of the answer, after the filters' own.
DIAGNOSTICS = ("coverage", "determined", "energy", "raw_energy", "box_coverage")
_UNDETERMINED = 1e-10
_SLAB_VALUES = 2**17


@dataclass(frozen=True)
class Cells:
    """One variable's fitted cells, and which of them the table's columns are."""

    table: da.Array
    columns: np.ndarray
    filters: np.ndarray  # (cell, filter)
    basis: np.ndarray  # (cell, direction), orthonormal in the metric over all variables
    metric: np.ndarray
    area: np.ndarray
    terms: np.ndarray  # (cell, group, term)
    mean_from: int | None  # the variable whose area mean is taken off

    @property
    def probes(self) -> np.ndarray:
        """Everything that the anomalies are summed against."""
        squared = self.metric[:, None] ** 2
        return np.hstack([self.filters, self.basis.conj() * squared, squared, self.area[:, None]])

    @property
    def shapes(self) -> np.ndarray:
        """What may stand in for the anomalies: the basis, and a constant."""
        return np.hstack([self.basis, np.ones((len(self.area), 1))])


def apply_filters(variables: Sequence[Cells], basis: np.ndarray, groups: np.ndarray) -> da.Array:
    """For each row, the filters of its anomalies and then the `DIAGNOSTICS`. `basis` is the baseline's."""
    table = da.concatenate([each.table for each in variables], axis=1)
    heights, widths = table.chunks
    whole, seen, probes, shapes = [], [], [], []
    for each in variables:
        own_probes, own_shapes = each.probes, each.shapes
        probes.append(own_probes[each.columns])
        shapes.append(own_shapes[each.columns])
        whole.append(own_probes.T @ own_shapes)
        seen.append(probes[-1].T @ shapes[-1])
    owner = np.repeat(range(len(variables)), [len(each.columns) for each in variables])
    terms = np.concatenate([each.terms[each.columns] for each in variables])
    probe, shape = np.concatenate(probes), np.concatenate(shapes)

    def by_tile(values: np.ndarray) -> da.Array:
        return wrap(values, (widths, *values.shape[1:]))

    sums = da.blockwise(
        partial(_tile_sums, len(variables)), "ij",
        table, "ij",
        wrap(basis, (heights, -1)), "it", wrap(groups, (heights,)), "i",
        by_tile(terms), "jgt", by_tile(probe), "jp", by_tile(shape), "js", by_tile(owner), "j",
        concatenate=True, adjust_chunks={"i": 1, "j": 1}, meta=np.empty((0, 0), object),
        name=f"filter-{uuid.uuid4().hex}",
    )  # fmt: skip
    rows = da.reduction(sums, _added, _added, axis=1, keepdims=True, concatenate=False, dtype=object, meta=sums._meta)
    n_filters = variables[0].filters.shape[1]
    finish = partial(_finish, np.array(whole), np.array(seen), [each.mean_from for each in variables], n_filters)
    meta = np.empty((0, 0), np.result_type(table.dtype, probe.dtype))
    return rows.map_blocks(finish, chunks=(heights, (n_filters + len(DIAGNOSTICS),)), meta=meta)


def _added(sums: Any, **_: Any) -> Any:
    return reduce(add, flatten([sums]))


def _tile_sums(
    n_variables: int,
    block: np.ndarray,
    basis: np.ndarray,
    groups: np.ndarray,
    terms: np.ndarray,
    probes: np.ndarray,
    shapes: np.ndarray,
    owner: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By variable and row: the probes' sums, the two energies, and `probes.T @ shapes` over the missing cells."""
    dtype = np.result_type(block, probes, terms)
    linear = np.zeros((n_variables, len(block), probes.shape[1]), dtype)
    energies = np.zeros((n_variables, len(block), 2))
    squared = probes[:, -2].real
    losses: dict[bytes, np.ndarray] = {b"": np.zeros((probes.shape[1], shapes.shape[1]), probes.dtype)}
    keys = [b""] * len(block)
    height = max(8, _SLAB_VALUES // block.shape[1])
    for start in range(0, len(block), height):
        rows = slice(start, start + height)
        raw = block[rows].astype(np.result_type(block, terms))
        values = raw - evaluate(basis[rows], groups[rows], terms)
        missing = np.isnan(values)
        if bad := huge_bad_value(raw):
            raise EofError(
                f"The field holds {bad:g}, which is no data but an infinity or an undecoded fill value. Mark such "
                "values as missing, as in ",
                Code(f"field.where(field != {bad!r})"),
                ".",
            )
        for row in np.flatnonzero(missing.any(axis=1)):
            keys[start + row] = key = np.packbits(missing[row]).tobytes()
            if key not in losses:
                losses[key] = probes[missing[row]].T @ shapes[missing[row]]
            values[row, missing[row]] = raw[row, missing[row]] = 0
        linear[owner[0], rows] = values @ probes
        energies[owner[0], rows] = np.c_[np.abs(values) ** 2 @ squared, np.abs(raw) ** 2 @ squared]
    keys = keys[:1] if len(set(keys)) == 1 else keys  # one mask serves all rows, by broadcasting
    lost = np.zeros((n_variables, len(keys), *losses[b""].shape), probes.dtype)
    lost[owner[0]] = [losses[key] for key in keys]
    return linear, energies, lost


def _finish(whole: np.ndarray, seen: np.ndarray, mean_from: list[int | None], n_filters: int, sums: Any) -> np.ndarray:
    linear, energies, lost = sums
    known = seen[:, None] - lost
    areas = known[:, :, -1, -1].real
    means = linear[:, :, -1] * (1 / np.where(areas > 1e-9 * whole[:, None, -1, -1].real, areas, np.nan))
    total = np.zeros_like(linear[0])
    energy, raw_energy = energies.sum(axis=0).T
    for variable, source in enumerate(mean_from):
        total += linear[variable]
        if source is not None:
            mean = means[source]
            total -= mean[:, None] * known[variable, :, :, -1]
            energy = (
                energy
                - 2 * (mean.conj() * linear[variable, :, -2]).real
                + np.abs(mean) ** 2 * known[variable, :, -2, -1].real
            )
    analysed = whole[:, -2, -1].real > 0  # a box that only gives its mean has no metric
    coverage = (areas[analysed].sum(axis=0) / whole[analysed, -1, -1].real.sum()).clip(0, 1)
    box_coverage = (areas[~analysed] / whole[~analysed, None, -1, -1].real).min(axis=0, initial=1)
    known, absent = known.sum(axis=0), (whole[:, None] - known).sum(axis=0)
    shares, directions = np.linalg.eigh(known[:, n_filters:-2, :-1])
    determined = shares[:, 0]
    inverse = (directions / np.maximum(shares, _UNDETERMINED)[:, None]) @ directions.conj().transpose(0, 2, 1)
    supplied = absent[:, :n_filters, :-1] @ inverse @ total[:, n_filters:-2, None]
    filtered = np.where(determined[:, None] > _UNDETERMINED, total[:, :n_filters] + supplied[:, :, 0], np.nan)
    return np.column_stack([filtered, *np.broadcast_arrays(coverage, determined, energy, raw_energy, box_coverage)])
