"""Bringing new fields onto the cells and the time step of a fitted preprocessing."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout, as_slice, scatter
from eofkit._coordinates.matching import Match, match
from eofkit._coordinates.stamps import is_centred, report_end_stamps
from eofkit._coordinates.units import same_units
from eofkit._coordinates.variables import pick, tidy
from eofkit._errors import EofError, counted, warn
from eofkit._io.chunking import block_rows, streamable
from eofkit._preprocessing.fitted import FittedVariable, Preprocessing
from eofkit._preprocessing.frames import table_field
from eofkit._preprocessing.seasons import as_seasons
from eofkit._preprocessing.selection import Selection, Source
from eofkit._preprocessing.table import Table


def conform(preprocessing: Preprocessing, data: Any, budget: int, *, with_reference: bool = True) -> Selection:
    """Whatever dimensions the fitted space does not claim are samples."""
    sources, layouts = [], []
    for part, field in zip(preprocessing.variables, fields_for(preprocessing, data), strict=True):
        is_lazy, dtype = field.chunks is not None, field.dtype.name
        free = tuple(dim for dim in field.dims if dim not in part.quantity.space.dims)
        time = axes.find_time(free, field.coords.variables, strict=False, known=preprocessing.time)
        field = streamable(tidy(field, (time,) if time else ()), budget).drop_vars("mode", errors="ignore")
        if time and is_centred(preprocessing.samples.coords.get(str(preprocessing.time))):
            report_end_stamps(field, time, expected=True)
        if preprocessing.options.season:
            field = as_seasons(field, time, preprocessing.options.season)
        own, fitted = field.attrs.get("units"), part.quantity.attrs.get("units")
        if own and fitted and not same_units(str(own), str(fitted)):
            warn(f"The field's units are {own!r}, but the modes were fitted in {fitted!r}. Nothing is converted.")
        source, dims = _source(part, field, time, is_lazy, dtype, budget)
        if part.reference and with_reference:
            source = replace(source, reference=_source(part.reference, field, time, is_lazy, dtype, budget)[0])
        samples = Layout.of(field, dims)
        # A single map's date and a single member's label say which baseline is theirs.
        telling = (*preprocessing.group_dims, None if time else axes.time_name(field.coords.variables, None))
        scalars = {name: value for name, value in Layout.of(field, (), scalars=True).coords.items() if name in telling}
        samples = replace(samples, coords=samples.coords | scalars)
        sources.append(source)
        layouts.append(samples)
    if any(layout.sizes != samples.sizes for layout in layouts):
        raise EofError(f"The variables must share their samples, but have {[layout.sizes for layout in layouts]}.")
    return Selection(samples, time, tuple(sources), preprocessing.is_joint)


def fields_for(preprocessing: Preprocessing, data: Any) -> list[xr.DataArray]:
    names: list[Hashable] = [part.quantity.name for part in preprocessing.variables]
    is_table = preprocessing.variables[0].quantity.space.dims == ("variable",) and names == [None]
    if isinstance(data, xr.Dataset) and not (is_table and len(data.dims) == 1):
        return [pick(data, name if name in data or preprocessing.is_joint else None) for name in names]
    if preprocessing.is_joint and len(names) > 1:
        raise EofError(f"These are joint modes of {names}. Pass a Dataset that holds them all.")
    if isinstance(data, xr.DataArray):
        return [data]
    space = preprocessing.variables[0].quantity.space
    if space.dims != ("variable",) or not isinstance(data, xr.Dataset | pd.DataFrame | pd.Series | np.ndarray | list):
        raise EofError(f"A {type(data).__name__} has no coordinates to match. Pass an xarray DataArray or Dataset.")
    return [table_field(data, space.coords["variable"].values if "variable" in space.coords else None)]


def _source(
    part: FittedVariable, field: xr.DataArray, time: str | None, is_lazy: bool, dtype: str, budget: int
) -> tuple[Source, tuple[str, ...]]:
    space = part.quantity.space
    found = match(Layout.of(field, [dim for dim in field.dims if dim != time], scalars=True), space, "The field")
    dims = (
        *(str(dim) for dim in field.dims if dim not in found.source.dims and dim != time),
        *([time] if time else []),
    )
    axes.refuse_mode(dims)
    table = onto(field, dims, found, part.cells, is_lazy, budget)
    if found.interpolates:
        grids = [" x ".join(map(str, layout.shape)) for layout in (found.source, space)]
        warn(
            f"The field is on another grid ({grids[0]}), and was interpolated to the"
            f" {counted(len(part.cells), 'fitted cell')} ({grids[1]})."
        )
    repeated = np.zeros(space.size, bool)
    repeated[part.cells] = part.repeated
    weights = scatter(part.weights, part.cells, space.size)
    return Source(replace(part.quantity, dtype=dtype), table, weights, repeated, None, part.weights.sum()), dims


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
    data = table.chunked(budget)
    height = block_rows(max(data.shape[1], len(cells)), budget)
    data = data.rechunk((min(height, data.chunksize[0]), -1))
    columns, shares = (
        da.from_array(each, chunks=-1) for each in (np.argsort(table.cells)[sources], found.shares[cells])
    )
    meta = np.empty((0, 0), np.result_type(data.dtype, np.float32))
    return Table(
        da.blockwise(_interpolate, "ik", data, "ij", columns, "kn", shares, "kn", concatenate=True, meta=meta),
        cells,
        is_lazy,
    )


def _interpolate(block: np.ndarray, columns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Missing neighbours are passed over, as long as those present hold a quarter of the shares."""
    total, present = np.zeros((2, len(block), len(columns)), np.result_type(block, float))
    for column, share in zip(columns.T, shares.T, strict=True):
        values = block[:, column]
        known = ~np.isnan(values) & (share > 0)
        total += np.where(known, values, 0) * share
        present += known * share
    enough = present.real > 0.249
    return np.where(enough, total / np.where(enough, present, 1), np.nan).astype(np.result_type(block, np.float32))
