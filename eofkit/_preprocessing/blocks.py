"""A field as a lazy sample-by-cell array in blocks of whole rows, on which fitted steps are replayed and undone."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from eofkit._coordinates.time.samples import Samples
from eofkit._errors import deferred
from eofkit._io.chunking import block_rows
from eofkit._storage.cluster import active_client
from eofkit._storage.plan import stage, wrap
from eofkit._storage.store import Store, lazy_rows


@dataclass(frozen=True)
class Blocks:
    """The columns of `data` are the model's cells, and NaN where the field has no value."""

    data: da.Array
    samples: Samples
    budget: int
    is_lazy: bool = False  # the user's own field is on dask, so a cluster may take the work
    anomalies: bool = False  # the mean, annual cycle and trend are out of the field, or are to stay out
    options: Any = None  # those of the fit, as far as the call leaves them; `Preprocessing` fills them in
    fitted: Samples | None = None  # the fit's own samples
    box: "Blocks | None" = None  # the further cells that a step needs
    carried: da.Array | None = None  # a few numbers for each row, which a store passes on so that one read serves both

    def map(
        self, function: Callable[..., np.ndarray], *others: da.Array, width: int = 0, dtype: Any = None
    ) -> "Blocks":
        """Each block as ``function(block, rows, *blocks of the others)``, which must not change its arguments."""
        return replace(self, data=map_rows(function, self.data, *others, width=width, dtype=dtype))

    def through_store(self, change: Callable[[Store], Any] | None = None, dtype: Any = None) -> "Blocks":
        """The same field, written to a store and read back, so that `change` may work on whole columns."""
        data = self.data.astype(dtype or self.data.dtype)

        carried = [] if self.carried is None else [self.carried]

        def build() -> tuple[Store, np.ndarray | None]:
            store, taken = stage([data, *carried], self.budget // 2, n_maps=0, distribute=self.is_lazy), None
            if carried:
                taken = np.hstack(store.update(_take_out, np.arange(store.shape[1]) >= data.shape[1])[1])
            if change:
                change(store)
            return store, taken

        height = block_rows(data.shape[1], self.budget)
        if self.is_lazy and active_client():  # a store cannot pass between tasks there, so it is built now
            store, taken = build()
            return replace(self, data=store.lazy(height), carried=None if taken is None else wrap(taken, taken.shape))
        built = delayed(deferred(build), name=f"stage-{uuid.uuid4().hex}")()
        passed = da.from_delayed(built[1], carried[0].shape, data.dtype) if carried else None
        return replace(self, data=lazy_rows(built[0], data.shape, data.dtype, height), carried=passed)

    def in_whole_rows(self, tallest: int) -> "Blocks":
        """Chunks that each hold a long time series of a few cells are turned round in a store."""
        band = self.data.chunksize[0] * self.data.shape[1] * self.data.dtype.itemsize
        fits = self.data.numblocks[1] == 1 or band <= self.budget // 4 or (self.is_lazy and active_client())
        blocks = self if fits else self.through_store()
        heights = [min(tallest, size - start) for size in blocks.data.chunks[0] for start in range(0, size, tallest)]
        return replace(blocks, data=blocks.data.rechunk((tuple(heights), -1)))


def _take_out(strip: np.ndarray, is_taken: np.ndarray) -> tuple[np.ndarray, None, np.ndarray]:
    return strip[:, ~is_taken] if is_taken.any() else strip, None, strip[:, is_taken]


def map_rows(
    function: Callable[..., np.ndarray], data: da.Array, *others: da.Array, width: int = 0, dtype: Any = None
) -> da.Array:
    name = uuid.uuid4().hex
    # The function may hold large fitted arrays. As a value of its own in the graph, it travels once to each worker.
    shared = delayed(_Shared(deferred(function)), name=f"function-{name}", traverse=False)
    rows = wrap(np.arange(data.shape[0])[:, None], (data.chunks[0], 1))  # type: ignore[arg-type]
    meta = np.empty((0, 0), dtype or data.dtype)
    chunks = (data.chunks[0], (width or data.shape[1],))
    return da.map_blocks(_call, shared, data, rows, *others, chunks=chunks, meta=meta, name=f"rows-{name}")


@dataclass(frozen=True, eq=False)
class _Shared:
    function: Callable[..., np.ndarray]


def _call(shared: _Shared, block: np.ndarray, rows: np.ndarray, *others: np.ndarray) -> np.ndarray:
    return shared.function(block, rows[:, 0], *others)


def take_columns(data: da.Array, columns: Sequence[int] | np.ndarray, dtype: Any = None) -> da.Array:
    """Column `i` of the result is column `columns[i]` of `data`, or NaN where that is -1."""
    dtype = dtype or np.result_type(data.dtype, np.float32)
    return map_rows(partial(_take, np.asarray(columns), dtype), data, width=len(columns), dtype=dtype)


def _take(columns: np.ndarray, dtype: np.dtype, block: np.ndarray, _: np.ndarray) -> np.ndarray:
    block = block if np.dtype(dtype).kind == "c" else block.real
    values = np.take(block, columns, axis=1, mode="clip").astype(dtype, copy=False)
    values[:, columns < 0] = np.nan
    return values
