"""The PCs of other data: the preprocessing is replayed, and the filters applied."""

import calendar
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from eofkit._coordinates.axes import dates_of
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.pairing import runs
from eofkit._errors import Code, EofError, Option, counted, deferred, notes, recording, warn
from eofkit._io.chunking import block_bytes
from eofkit._linalg.rows import Analytic, windows
from eofkit._model.block_sums import DIAGNOSTICS, Cells, apply_filters
from eofkit._model.model import Model
from eofkit._model.refitting import own_pipeline
from eofkit._preprocessing.alignment import conform, fields_for
from eofkit._preprocessing.fitted import FittedVariable
from eofkit._preprocessing.output import STANDARDIZED, prepared_tables
from eofkit._preprocessing.pipeline import report_box
from eofkit._preprocessing.selection import Selection
from eofkit._preprocessing.table import Table
from eofkit._storage.budget import budget
from eofkit._storage.reading import compute_here

_POORLY_DETERMINED = 0.01
# Anomalies this many times the fitted ones, in root mean square, point to a mix-up.
_SUSPICIOUS_SIZE = 10


@dataclass(frozen=True)
class Filtered:
    """New data's filters as (sample, filter), its weighted sum of squares and its coverage, window by window."""

    values: np.ndarray
    energy: np.ndarray
    coverage: np.ndarray


def project(model: Model, field: Any, mean: str | None, memory: str | int | None) -> xr.DataArray:
    attrs = {"long_name": "principal component", "units": "1"}
    return filtered(model, field, mean, memory, model.filters, _values, model.mode_axis, "pcs", attrs)


def _values(found: Filtered) -> np.ndarray:
    return found.values


@recording()
def filtered(
    model: Model,
    field: Any,
    mean: str | None,
    memory: str | int | None,
    filters: np.ndarray,
    conclude: Callable[[Filtered], np.ndarray],
    trailing: Layout,
    name: str,
    attrs: dict[str, Any],
) -> xr.DataArray:
    """Apply `filters`, and label what `conclude` makes of them. On dask input, warnings wait for the values."""
    if not (mean is None or isinstance(mean, str)) or mean not in ("fitted", "own", None):
        raise EofError(Option("mean", mean), " is not one of 'fitted', 'own', None.")
    limit = budget(memory)
    selection = conform(model.preprocessing, field, limit, with_reference=mean is not None)
    if mean is None and any(
        str(each.attrs.get("long_name")).startswith(STANDARDIZED) for each in fields_for(model.preprocessing, field)
    ):
        warn(
            "The field is standardized, and ",
            Option("mean", None),
            " takes anomalies in the fitted units. Make them without ",
            Option("standardize"),
            ".",
        )
    samples, time = selection.samples, selection.time
    kept = model.window_starts(samples, time)
    if (model.method.name == "hilbert" or len(model.lags) > 1) and (
        time is None or samples.sizes[time] < 2 or any(not len(index) for index in kept.values())
    ):
        raise EofError(
            f"{model.method.name.capitalize()} modes need a record in time, longer than their window, and not a"
            " single map. Give more steps."
        )
    if any(source.table.data.dtype.kind == "c" for source in selection.sources) and (
        model.method.name == "hilbert" or not model.is_complex
    ):
        raise EofError("The field is complex, and the modes were fitted to a real one. Pass field.real.")
    sums = _sums(model, selection, mean, filters, limit).rechunk(-1)
    finish = deferred(partial(_finish, model, selection.samples, time, mean, filters, conclude))
    if selection.is_lazy:
        meta = np.empty((0, 0), sums.dtype)
        values = sums.map_blocks(
            finish, chunks=((samples.size,), (trailing.size,)), meta=meta, name=f"pcs-{uuid.uuid4().hex}"
        )
    else:
        values = finish(compute_here(sums)[0])
    attrs = attrs | ({"notes": notes()} if notes() else {})
    return (samples + trailing).label(values, name, attrs).isel(kept)


def _sums(model: Model, selection: Selection, mean: str | None, filters: np.ndarray, limit: int) -> da.Array:
    preprocessing = model.preprocessing
    tables = [source.table for source in selection.sources]
    if mean == "own":
        sizes = [part.quantity.space.size for part in preprocessing.variables]
        is_lazy = selection.is_lazy or 8 * selection.samples.size * sum(sizes) > limit // 4
        own = prepared_tables(own_pipeline(preprocessing, selection, limit), keep_gaps=True, is_lazy=is_lazy)
        tables = [
            Table(data, np.arange(size), selection.is_lazy).gather(
                np.where(np.isin(range(size), part.cells), np.arange(size), -1), limit
            )
            for data, size, part in zip(own, sizes, preprocessing.variables, strict=True)
        ]
    basis, groups = np.zeros((selection.samples.size, 1)), np.zeros(selection.samples.size, int)
    replays = mean == "fitted" and preprocessing.terms.constant
    if replays:
        basis, groups = preprocessing.baseline_at(selection.samples, selection.time)
    flat, stand_ins = filters.reshape(-1, filters.shape[-1]), _stand_ins(model)
    # Each row with gaps of its own takes a small matrix.
    tallest = max(1, block_bytes(limit) // (2 * (len(flat) + len(stand_ins)) * len(stand_ins)))

    def cells(part: FittedVariable, table: Table, arrays: Sequence[np.ndarray], mean_from: int | None) -> Cells:
        data = table.chunked(limit)
        data = data.rechunk({0: tallest}) if data.chunksize[0] > tallest else data
        terms = part.terms if replays else np.zeros((len(part.cells), 1, 1))
        columns = np.searchsorted(part.cells, table.cells)
        return Cells(data, columns, arrays[0].T, arrays[1].T, arrays[2], part.weights, terms, mean_from)

    variables: list[Cells] = []
    boxes: list[Cells] = []
    by_part = zip(*(preprocessing.split(each) for each in (flat, stand_ins, preprocessing.metric)), strict=True)
    for index, (part, source, arrays) in enumerate(
        zip(preprocessing.variables, selection.sources, by_part, strict=True)
    ):
        mean_from = index if mean == "fitted" and preprocessing.options.remove_spatial_mean else None
        if mean == "fitted" and part.reference and source.reference:
            mean_from = len(tables) + len(boxes)
            nothing = [np.zeros((*each.shape[:-1], len(part.reference.cells))) for each in arrays]
            boxes.append(cells(part.reference, source.reference.table, nothing, None))
        variables.append(cells(part, tables[index], arrays, mean_from))
    return apply_filters(variables + boxes, basis, groups)


def _stand_ins(model: Model) -> np.ndarray:
    """An orthonormal basis of the maps from which missing cells are supplied: the patterns, or their chief part."""
    maps = model.patterns.reshape(-1, model.patterns.shape[-1])
    if model.method.name == "hilbert":
        maps = np.vstack([maps.real, maps.imag])
    weighted = maps * model.preprocessing.metric
    if len(maps) == len(model.numbers):  # all are kept, however weak
        lengths = np.linalg.norm(weighted, axis=1, keepdims=True)
        maps, weighted = maps / lengths, weighted / lengths
    sizes, mixes = np.linalg.eigh(weighted @ weighted.conj().T)
    kept = np.flatnonzero(sizes > 1e-10 * sizes[-1])[-2 * len(model.numbers) :]
    return (mixes[:, kept] / np.sqrt(sizes[kept])).conj().T @ maps


def _finish(
    model: Model,
    samples: Layout,
    time: str | None,
    mean: str | None,
    filters: np.ndarray,
    conclude: Callable[[Filtered], np.ndarray],
    sums: np.ndarray,
) -> np.ndarray:
    values = sums[:, : -len(DIAGNOSTICS)].reshape(len(sums), len(filters), -1)
    coverage, determined, energy, raw_energy, box_coverage = sums[:, -len(DIAGNOSTICS) :].real.T
    rows = np.flatnonzero(~np.isnan(values[:, 0, 0]))
    _report_coverage(model, coverage, determined, rows)
    if len(rows):
        report_box(box_coverage[rows].mean())
        if mean == "fitted" or (mean == "own" and not model.preprocessing.options.deseason):
            _report_cycle(model, samples, time, rows)
        _report_size(
            model, mean, energy[rows].sum() / coverage[rows].sum(), raw_energy[rows].sum() / coverage[rows].sum()
        )
    found = Filtered(values[:, :, 0].copy(), energy, coverage)
    if model.method.name == "hilbert" and len(rows):
        found.values[rows] = Analytic(runs(samples, time, rows), model.attrs["padding"] == "mirror").apply(
            found.values[rows]
        )
    if model.method.is_lagged:
        lags = np.arange(len(model.lags))
        at = rows[windows(runs(samples, time, rows), len(lags), model.attrs["step"])] if time else rows[None]
        found = Filtered(*(np.full_like(each, np.nan) for each in (found.values, energy, coverage)))
        found.values[at[0]] = values[at, :, lags[:, None]].sum(axis=0)
        found.energy[at[0]], found.coverage[at[0]] = energy[at].sum(axis=0), coverage[at].mean(axis=0)
        if model.offset is not None:
            found = replace(found, values=found.values - (filters * model.offset).sum(axis=(1, 2)))
    return conclude(found)


def _report_coverage(model: Model, coverage: np.ndarray, determined: np.ndarray, rows: np.ndarray) -> None:
    partial_rows = rows[coverage[rows] < 1 - 1e-9]
    if len(partial_rows):
        poor = int((determined[partial_rows] < _POORLY_DETERMINED).sum())
        warn(
            f"Cells are missing in {counted(len(partial_rows), 'sample')} of {len(coverage):,}: the coverage there is"
            f" {coverage[partial_rows].mean():.1%} of the fitted area on average, and"
            f" {coverage[partial_rows].min():.1%} at least. Their PCs come from weighted least squares on the rest."
            + (f" In {poor:,} they are poorly determined; keep fewer modes, with .sel()." if poor else "")
            + (" Coupled modes feel gaps more than EOFs do; .eof.fill() them first." if model.method.is_coupled else "")
        )
    if len(rows) < len(coverage):
        warn(
            f"{counted(len(coverage) - len(rows), 'sample')} of {len(coverage):,} had no values, or too little coverage"
            " to tell the modes apart; they give NaN."
        )


def _report_cycle(model: Model, samples: Layout, time: str | None, rows: np.ndarray) -> None:
    fitted, dates = model.preprocessing, dates_of(samples, time)
    own = dates_of(fitted.samples, fitted.time)
    if dates is None or own is None:
        return
    months = dates.month[rows % len(dates.month)]
    if fitted.terms.cycle == "none":
        # Years of winter means, say, hold no annual cycle to take out of other months.
        if dates.resolution != "yearly" and np.ptp(own.ordinal) >= 360 and np.setdiff1d(months, own.month).size:
            warn(
                "The fitted record has no steps in some of the field's months, so any annual cycle in the field "
                "stays in the PCs. Project the same season, or ",
                Code("field.eof.anomalies(deseason=True)"),
                " with ",
                Option("mean", None),
                ".",
            )
        return
    steps = set(np.diff(np.unique(dates.months)).tolist())
    if dates.step > 45 >= own.step and len(steps) == 1 and steps <= {2, 3, 4, 6, 12}:
        warn(
            f"The field's steps are {steps.pop()} months apart, and each loses the annual cycle of its own date. If"
            " they are means over that time, project the months and average the PCs instead."
        )
    seen = own.month[model.rows % len(own.month)]
    if not model.method.is_lagged and (unseen := np.setdiff1d(months, seen)).size:
        warn(
            f"The fitted record had no values in {', '.join(calendar.month_name[month] for month in unseen)}, "
            "so the annual cycle there is extrapolated. Project with ",
            Option("mean", "own"),
            ".",
        )


def _report_size(model: Model, mean: str | None, energy: float, raw_energy: float) -> None:
    if model.preprocessing.variables[0].quantity.space.dims == ("variable",):
        return  # a table's row may lie anywhere
    fitted = model.total_variance / len(model.lags) / (2 if model.method.name == "hilbert" else 1)
    if mean == "fitted" and energy > 2 * fitted and raw_energy < 0.3 * energy:
        warn(
            "The field lies far closer to zero than to the fitted mean: it looks like anomalies, where full "
            "fields were fitted, or is in other units. For anomalies, pass ",
            Option("mean", None),
            ".",
        )
    elif energy > _SUSPICIOUS_SIZE**2 * fitted:
        warn(
            f"The field's anomalies are {np.sqrt(energy / fitted):.3g} times the size of those fitted. Check "
            "its units, and whether it is a full field where anomalies are expected; ",
            Option("mean", "own"),
            " removes its own climatology.",
        )
