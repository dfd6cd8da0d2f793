"""The prepared field itself, handed back."""

import uuid
from dataclasses import dataclass, replace

import dask.array as da
import numpy as np
import xarray as xr
from dask import delayed

from eofkit._fields.blocks import block_rows
from eofkit._fields.options import Options
from eofkit._fields.pipeline import Pipeline, Prepared
from eofkit._fields.preparation import Labelled
from eofkit._fields.selection import Fields, select
from eofkit._fields.table import on_grid, on_rows
from eofkit._numerics.cluster import active_client
from eofkit._numerics.store import lazy_rows

STANDARDIZED = "standardized"


def anomalies(fields: Fields, options: Options, keep_gaps: bool) -> Labelled:
    notes: list[str] = []
    selection = select(fields, options, notes)
    tables = prepared_tables(Pipeline(selection, options, notes), keep_gaps, selection.is_lazy)
    arrays = []
    for source, table in zip(selection.sources, tables, strict=True):
        attrs = source.quantity.anomaly_attrs
        if options.standardize:
            attrs = {"long_name": f"{STANDARDIZED} {attrs['long_name']}", "units": "1"}
        attrs |= {"notes": "\n".join(notes)} if notes else {}
        arrays.append(
            source.quantity.field(table.astype(source.quantity.float_type, copy=False), selection.samples, attrs)
        )
    return xr.Dataset({array.name: array for array in arrays}) if selection.is_joint else arrays[0]


def prepared_tables(pipeline: Pipeline, keep_gaps: bool, is_lazy: bool) -> list[np.ndarray | da.Array]:
    """Each variable's anomalies as (sample, cell of its whole space). Lazy ones wait to be computed."""
    selection = pipeline.selection
    sizes = [source.quantity.space.size for source in selection.sources]
    height = block_rows(sum(sizes), pipeline.options.budget)
    dtype = np.result_type(*(source.quantity.float_type for source in selection.sources))

    def prepare() -> _Reader:
        fresh = replace(pipeline, counts={})
        return _Reader(fresh.run(0, keep_gaps=keep_gaps), dtype)

    if not is_lazy:
        reader = prepare()
        with reader.prepared:
            data = reader.read_rows(slice(0, selection.samples.size))
    elif selection.is_lazy and active_client():  # a store cannot pass between tasks there, so it is built now
        reader = prepare()
        data = on_rows(reader.spread(reader.prepared.store.lazy(height)), reader.prepared.rows, selection.samples.size)
    else:
        source = delayed(prepare, name=f"prepare-{uuid.uuid4().hex}")()
        data = lazy_rows(source, (selection.samples.size, sum(sizes)), dtype, height)
    edges = np.cumsum([0, *sizes])
    return [data[:, start : start + size] for start, size in zip(edges, sizes, strict=False)]


@dataclass(frozen=True)
class _Reader:
    prepared: Prepared
    dtype: np.dtype

    def read_rows(self, samples: slice) -> np.ndarray | da.Array:
        start, stop = np.searchsorted(self.prepared.rows, [samples.start, samples.stop])
        values = self.spread(self.prepared.store.read_rows(slice(start, stop)))
        return on_rows(values, self.prepared.rows[start:stop] - samples.start, samples.stop - samples.start)

    def spread(self, values: np.ndarray | da.Array) -> np.ndarray | da.Array:
        preparation, columns = self.prepared.preparation, np.argsort(self.prepared.order)
        edges = np.cumsum([0, *(part.quantity.space.size for part in preparation.parts)])
        cells = np.concatenate([part.cells + edge for part, edge in zip(preparation.parts, edges, strict=False)])
        if preparation.options.standardize:
            values = values / np.concatenate([part.scale for part in preparation.parts])[columns]
        return on_grid(values.astype(self.dtype, copy=False), cells[columns], int(edges[-1]))
