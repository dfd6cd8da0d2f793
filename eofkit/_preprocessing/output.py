"""The prepared field itself, handed back."""

import uuid
from dataclasses import dataclass, replace

import dask.array as da
import numpy as np
import xarray as xr
from dask import delayed

from eofkit._errors import deferred, notes
from eofkit._io.chunking import block_rows
from eofkit._preprocessing.fitted import Labelled
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.pipeline import Anomalies, Pipeline
from eofkit._preprocessing.selection import Fields, select
from eofkit._preprocessing.table import on_grid, on_rows
from eofkit._storage.cluster import active_client
from eofkit._storage.store import lazy_rows

STANDARDIZED = "standardized"


def anomalies(fields: Fields, options: Options, keep_gaps: bool) -> Labelled:
    selection = select(fields, options)
    tables = prepared_tables(Pipeline(selection, options), keep_gaps, selection.is_lazy)
    arrays = []
    for source, table in zip(selection.sources, tables, strict=True):
        attrs = source.quantity.anomaly_attrs
        if options.standardize:
            attrs = {"long_name": f"{STANDARDIZED} {attrs['long_name']}", "units": "1"}
        attrs |= {"notes": notes()} if notes() else {}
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
        source = delayed(deferred(prepare), name=f"prepare-{uuid.uuid4().hex}")()
        data = lazy_rows(source, (selection.samples.size, sum(sizes)), dtype, height)
    edges = np.cumsum([0, *sizes])
    return [data[:, start : start + size] for start, size in zip(edges, sizes, strict=False)]


@dataclass(frozen=True)
class _Reader:
    prepared: Anomalies
    dtype: np.dtype

    def read_rows(self, samples: slice) -> np.ndarray | da.Array:
        start, stop = np.searchsorted(self.prepared.rows, [samples.start, samples.stop])
        values = self.spread(self.prepared.store.read_rows(slice(start, stop)))
        return on_rows(values, self.prepared.rows[start:stop] - samples.start, samples.stop - samples.start)

    def spread(self, values: np.ndarray | da.Array) -> np.ndarray | da.Array:
        preprocessing, columns = self.prepared.preprocessing, np.argsort(self.prepared.order)
        edges = np.cumsum([0, *(part.quantity.space.size for part in preprocessing.variables)])
        cells = np.concatenate([part.cells + edge for part, edge in zip(preprocessing.variables, edges, strict=False)])
        if preprocessing.options.standardize:
            values = values / np.concatenate([part.scale for part in preprocessing.variables])[columns]
        return on_grid(values.astype(self.dtype, copy=False), cells[columns], int(edges[-1]))
