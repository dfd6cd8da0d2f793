"""The store on a dask cluster: strips stay on the workers, and dask recomputes those that it loses."""

import sys
import uuid
from collections.abc import Sequence
from functools import reduce
from operator import itemgetter
from typing import Any, Self

import dask.array as da
import numpy as np
from dask import delayed

from eofkit._progress import bar
from eofkit._storage.reading import reporting_damage
from eofkit._storage.store import Scan, Store, Update, add

_FAN_IN = 8


def active_client() -> Any:
    """The `distributed.Client` in use, if any. Without one, `distributed` is never imported."""
    if not sys.modules.get("distributed"):
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


class ClusterStore(Store):
    place = "cluster"

    def __init__(self, table: da.Array, widths: Sequence[int], dtype: np.dtype, budget: int) -> None:
        super().__init__(table.shape[0], widths, dtype, budget)
        self._client = active_client()
        columns = table.astype(dtype).rechunk((-1, tuple(widths)), method="tasks")
        self._strips = self._client.persist(list(columns.to_delayed().ravel()))

    def scan(self, function: Scan, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        return self._gather(list(self._apply(function, per_column).values()))

    def update(self, function: Update, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        dtype = self.dtype

        def replace(*args: np.ndarray) -> tuple[np.ndarray, tuple[Any, Any]]:
            strip, summand, piece = function(*args)
            return strip.astype(dtype, copy=False), (summand, (strip.shape, piece))

        applied = self._apply(replace, per_column)
        kept = self._client.persist([delayed(itemgetter(i))(both) for both in applied.values() for i in (0, 1)])
        for index, strip in zip(applied, kept[::2], strict=True):
            self._strips[index] = strip
        total, pieces = self._gather(kept[1::2])
        for index, (shape, _) in zip(applied, pieces, strict=True):
            self.n_rows, self.widths[index] = shape
        return total, [piece for _, piece in pieces]

    def lazy(self, rows_per_block: int) -> da.Array:
        strips = [
            da.from_delayed(strip, (self.n_rows, width), self.dtype)
            for strip, width in zip(self._strips, self.widths, strict=True)
            if width
        ]
        return da.concatenate(strips, axis=1).rechunk((rows_per_block, -1), method="tasks")

    def copy(self) -> Self:
        twin = self._twin()
        twin._strips = list(self._strips)
        return twin

    def close(self) -> None:
        super().close()
        self._strips = []

    def _apply(self, function: Any, per_column: Sequence[np.ndarray]) -> dict[int, Any]:
        # The function holds the small factors; as a task of its own it travels once a worker.
        shared = delayed(lambda: function, name=f"factors-{uuid.uuid4().hex}")()
        call = delayed(lambda function, *args: function(*args), name=f"strip-{uuid.uuid4().hex}")
        return {index: call(shared, self._strips[index], *args) for index, args in self._jobs(per_column)}

    def _gather(self, results: Sequence[Any]) -> tuple[Any, list[Any]]:
        from distributed import as_completed

        sums = [delayed(itemgetter(0))(result) for result in results]
        while len(sums) > 1:
            sums = [delayed(reduce)(add, sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)]
        futures = self._client.compute([*sums, *(delayed(itemgetter(1))(result) for result in results)])
        with bar("on the cluster", len(futures)) as progress:
            for _ in as_completed(futures, loop=self._client.loop):
                progress.update()
        with reporting_damage():
            total, *pieces = self._client.gather(futures)
        return total, pieces
