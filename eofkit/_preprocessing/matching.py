"""Bringing new fields onto the cells and the time step of a fitted preprocessing."""

import sys
from collections.abc import Hashable, Mapping
from dataclasses import replace
from math import prod
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.finding import FOUND_AS, candidates
from eofkit._coordinates.grids.matching import Match, match
from eofkit._coordinates.layout import Layout, as_slice, scatter
from eofkit._coordinates.places import at_fitted_place
from eofkit._coordinates.quantity import Conversion, Quantity
from eofkit._coordinates.time.alignment import on_common_timestamps
from eofkit._coordinates.time.bounds import is_centred
from eofkit._coordinates.time.checks import check_record
from eofkit._coordinates.time.lost_bounds import noting_lost_bounds, refuse_end_stamps
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.variables import pick, tidy
from eofkit._errors import EofError, counted, notice
from eofkit._io.chunking import block_rows, streamable
from eofkit._io.masking import NO_RANGE, Limits, masked
from eofkit._preprocessing.fitted import FittedVariable, Preprocessing
from eofkit._preprocessing.frames import table_field
from eofkit._preprocessing.like_observed import like_observed
from eofkit._preprocessing.sea_surface import as_sea_surface, reach_of
from eofkit._preprocessing.selection import WHOLE_BOX, Selection, Source
from eofkit._preprocessing.step import Fitted, Treatment
from eofkit._preprocessing.table import Table


def matched(
    preprocessing: Preprocessing,
    data: Any,
    budget: int,
    *,
    anomalies: bool = False,
    every_step: bool = False,
    some_variables: bool = False,
    same_means: bool = False,
    loses_fitted_mean: bool = False,
) -> Selection:
    """New data in the fitted units, on the fitted cells. Whatever dimensions the fitted space lacks are samples.

    With `same_means`, the data is also brought to means over the fitted intervals.
    """
    sources, layouts, box = [], [], preprocessing.box
    options = preprocessing.options.at_every_step(anomalies=anomalies) if every_step else preprocessing.options
    options = options.changed(memory=budget).paired_with(preprocessing.record)
    means = preprocessing.split(preprocessing.mean.T)
    gain = 1.0
    if loses_fitted_mean:
        kernels = preprocessing.without(lambda step: not step.is_asked(options)).kernels
        gain = prod(abs(float(kernel.sum())) for kernel in kernels)
    for index, field in fields_for(preprocessing, data, some_variables).items():
        part = preprocessing.variables[index]
        Quantity.of(field).require_kind_of(part.quantity)
        field = at_fitted_place(preprocessing.as_fitted_record(field), part.quantity.space)
        if part.quantity.kind == "SST":
            field = as_sea_surface(field, reach_of(part.quantity.space))
        is_lazy, dtype = field.chunks is not None, field.dtype.name
        free = tuple(dim for dim in field.dims if dim not in part.quantity.space.dims)
        time = axes.find_time(free, field.coords.variables, strict=False, known=preprocessing.samples.time)
        field = masked(streamable(tidy(field, (time,) if time else ()), budget)).drop_vars("mode", errors="ignore")
        steps = Samples.from_field(field, [time] if time else [], time, scalars=time is None)
        check_record(steps, is_new_data=not same_means)
        if time and is_centred(preprocessing.samples.timestamps):
            refuse_end_stamps(time, noting_lost_bounds(field, expected=True).coords.variables.get(time))
        field = as_read = options.before_reading(field, steps, Fitted(preprocessing.samples, part.quantity))
        if same_means and time:
            field = like_observed(field, time, preprocessing.record.intervals, budget)
        typical = means[index].ravel if options.center else None
        convert = Quantity.of(field).conversion_to(part.quantity, is_anomaly=anomalies, target_values=typical)
        treatment = Treatment(loses_fitted_mean, unit_factor=convert.factor if convert else 1, filter_gain=gain)
        for step in preprocessing.steps:
            step.require_like_fitted(as_read, part, treatment)
        if convert:
            notice(f"Converted the field from {field.units!r} to the fitted units, {part.quantity.units!r}.")
        source, dims = _source(part, field, time, is_lazy, dtype, budget, convert)
        if box is not None:
            # Anomalies may have been cut to the region, after they lost the box's mean.
            try:
                reference = _source(box.variables[index], field, time, is_lazy, dtype, budget, convert, is_box=True)[0]
                covered = reference.weights[reference.table.cells].sum() / box.variables[index].weights.sum()
                source = source if anomalies and covered < WHOLE_BOX else replace(source, reference=reference)
            except EofError:
                if not anomalies:
                    raise
        samples = Samples.from_field(field, dims, time)
        # A single map's date and lead, and a single member's label, say which baseline is theirs.
        scalars = Samples.from_field(field, (), None, scalars=True)
        telling = (
            preprocessing.samples.time,
            *preprocessing.group_dims,
            scalars.lead_name,
            None if time else scalars.date_name,
        )
        samples = replace(samples, coords=samples.coords | {k: v for k, v in scalars.coords.items() if k in telling})
        sources.append(source)
        layouts.append(samples)
    if any(layout.sizes != samples.sizes for layout in layouts):
        raise EofError(f"The variables must share their samples, but have {[layout.sizes for layout in layouts]}.")
    return Selection(samples, tuple(sources), preprocessing.is_joint, options.kept_steps(samples))


def fields_for(preprocessing: Preprocessing, data: Any, some: bool = False) -> dict[int, xr.DataArray]:
    """The field for each fitted variable, by its place. With `some`, joint modes need only one of theirs."""
    names: list[Hashable] = [part.quantity.name for part in preprocessing.variables]
    first = preprocessing.variables[0].quantity
    if len(names) > 1:
        given = data if isinstance(data, xr.Dataset) else {data.name: data} if isinstance(data, xr.DataArray) else {}
        found = {
            index: each
            for index, part in enumerate(preprocessing.variables)
            if (each := _held(given, part)) is not None
        }
        if len(found) < (1 if some else len(names)):
            need = "them, or a DataArray named as one of them" if some else "them all"
            lacking = [name for index, name in enumerate(names) if index not in found]
            raise EofError(
                f"These are joint modes of {names}, and there is no variable {lacking[0]!r}. Pass a Dataset that holds"
                f" {need}."
            )
        return dict(zip(found, on_common_timestamps(list(found.values())), strict=True))
    if isinstance(data, xr.Dataset) and not (first.is_table and first.name is None and len(data.dims) == 1):
        return {0: pick(data, first.name if first.name in data or preprocessing.is_joint else None)}
    if isinstance(data, xr.DataArray):
        return {0: data}
    if not first.is_table or not isinstance(data, xr.Dataset | pd.DataFrame | pd.Series | np.ndarray | list):
        raise EofError(f"A {type(data).__name__} has no coordinates to match. Pass an xarray DataArray or Dataset.")
    labels = first.space.coords.get("variable")
    return {0: table_field(data, None if labels is None else labels.values)}


def _held(given: Mapping[Any, xr.DataArray], part: FittedVariable) -> xr.DataArray | None:
    """By its name; or if a recipe found the fitted one by what it is, in that way too."""

    def field(name: Hashable) -> xr.DataArray:
        return pick(given, name) if isinstance(given, xr.Dataset) else given[name]

    if part.quantity.name in given:
        return field(part.quantity.name)
    wanted = part.quantity.attrs.get(FOUND_AS)
    found = candidates(map(field, given), wanted) if wanted else []
    return found[0].rename(part.quantity.name) if len(found) == 1 else None


def _source(
    part: FittedVariable,
    field: xr.DataArray,
    time: str | None,
    is_lazy: bool,
    dtype: str,
    budget: int,
    convert: Conversion | None,
    is_box: bool = False,
) -> tuple[Source, tuple[str, ...]]:
    space = part.quantity.space
    found = match(
        Layout.of(field, [dim for dim in field.dims if dim != time], scalars=True), space, "The field", coarsen=True
    )
    dims = (
        *(str(dim) for dim in field.dims if dim not in found.source.dims and dim != time),
        *([time] if time else []),
    )
    axes.refuse_name("mode", dims)
    table = onto(field, dims, found, part.cells, is_lazy, budget)
    if convert is not None:
        data = table.screened(Layout.of(field, dims), space).chunked(budget)  # converting would disguise a code
        data = convert.of_array(data)
        if convert.month_power:
            data = data * convert.by_month(Samples.from_field(field, dims, time)).astype(data.dtype)[:, None]
        table = replace(table, data=data, valid=_once_screened(table.valid))
    if found.interpolates and not is_box:
        how = "interpolated, by area averages," if found.averages else "interpolated"
        grids = [" x ".join(map(str, layout.shape)) for layout in (found.source, space)]
        notice(
            f"The field is on another grid ({grids[0]}), and was {how} to the"
            f" {counted(len(part.cells), 'fitted cell')} ({grids[1]})."
        )
    repeated = np.zeros(space.size, bool)
    repeated[part.cells] = part.repeated
    weights = scatter(part.weights, part.cells, space.size)
    return Source(replace(part.quantity, dtype=dtype), table, weights, repeated, None, part.weights.sum()), dims


def _once_screened(valid: Limits) -> Limits:
    """Values that a declared range has vouched for stay data in other units."""
    return valid if valid in (NO_RANGE, (0, np.inf)) else (-sys.float_info.max, sys.float_info.max)


def onto(
    field: xr.DataArray, sample_dims: tuple[str, ...], found: Match, cells: np.ndarray, is_lazy: bool, budget: int
) -> Table:
    """The field's values at those of the target's `cells` that it covers."""
    cells = cells[found.sources[cells, 0] >= 0]
    if not len(cells):
        raise EofError("The field covers none of the analysed cells. Give one that covers the fitted domain.")
    # Only the block that holds the sources is read.
    flat = found.sources[cells].ravel()  # NumPy 2.4 unravels a long single column wrongly
    index = np.unravel_index(flat, found.source.shape) if found.source.dims else ()
    crop = {dim: np.arange(along.min(), along.max() + 1) for dim, along in zip(found.source.dims, index, strict=True)}
    sources = np.searchsorted(found.source.positions(crop), found.sources[cells])
    field = field.isel({dim: as_slice(along) for dim, along in crop.items()})
    table = Table.of(field, sample_dims, found.source.dims, is_lazy, budget)
    if not found.interpolates:
        wanted = np.full(len(found.sources), -1)
        wanted[cells] = sources[:, 0]
        return table.gather(wanted, budget)
    data = table.screened(Layout.of(field, sample_dims), found.source.isel(crop), is_regridded=True).chunked(budget)
    height = block_rows(max(data.shape[1], len(cells)), budget)
    data = data.rechunk((min(height, data.chunksize[0]), -1))
    columns, shares = (
        da.from_array(each, chunks=-1) for each in (np.argsort(table.cells)[sources], found.shares[cells])
    )
    meta = np.empty((0, 0), np.result_type(data.dtype, np.float32))
    return Table(
        da.blockwise(interpolated, "ik", data, "ij", columns, "kn", shares, "kn", concatenate=True, meta=meta),
        cells,
        is_lazy,
        table.valid,
    )


def interpolated(block: np.ndarray, columns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Missing neighbours are passed over, as long as those present hold a quarter of the shares."""
    total, present = np.zeros((2, len(block), len(columns)), np.result_type(block, float))
    for column, share in zip(columns.T, shares.T, strict=True):
        values = block[:, column]
        known = ~np.isnan(values) & (share > 0)
        total += np.where(known, values, 0) * share
        present += known * share
    enough = present.real > 0.249
    return np.where(enough, total / np.where(enough, present, 1), np.nan).astype(np.result_type(block, np.float32))
