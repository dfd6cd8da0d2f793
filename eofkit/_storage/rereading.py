"""The store of last resort: with no room for scratch, parts of the source are read again for each sweep."""

import threading
from collections.abc import Sequence
from typing import Any, Self

import dask.array as da
import numpy as np

from eofkit._storage.filling import read_into
from eofkit._storage.local import Job, LocalStore, MemoryStore
from eofkit._storage.store import Scan, Update, add


class RereadingStore(LocalStore):
    """Holds one group of strips. Updates are remembered, and replayed on a group when it is read again."""

    place = "source, read again"

    def __init__(self, table: da.Array, widths: Sequence[int], dtype: np.dtype, budget: int, room: int) -> None:
        super().__init__(table.shape[0], widths, dtype, budget)
        self._table = table
        self._lock = threading.Lock()
        self.reserved = room
        self._edges = np.cumsum([0, *widths])
        self.groups = _pack(widths, room // (self.n_rows * dtype.itemsize))
        self._history: list[tuple[Update, dict[int, list[np.ndarray]]]] = []
        self._held: dict[int, np.ndarray] = {}

    def update(self, function: Update, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        jobs = dict(self._jobs(per_column))
        results = super().update(function, *per_column)
        self._history.append((function, jobs))
        return results

    def copy(self) -> Self:
        twin = self._twin()
        twin._history, twin._held = list(self._history), {}
        return twin

    def close(self) -> None:
        super().close()
        self._held = {}

    def _run(self, function: Scan, jobs: Sequence[Job]) -> tuple[Any, list[Any]]:
        total, pieces = None, {}
        with self._lock:
            # The group still held from the last sweep goes first, which saves one read.
            for group in sorted(self.groups, key=lambda group: group[0] not in self._held):
                share = [job for job in jobs if job[0] in group]
                if share:
                    self._hold(group)
                    summand, pieces[group[0]] = super()._run(function, share)
                    total = add(total, summand)
        return total, [piece for first in sorted(pieces) for piece in pieces[first]]

    def _hold(self, group: range) -> None:
        if group[0] in self._held:
            return
        self._held = {}
        edges = self._edges[group.start : group.stop + 1]
        with MemoryStore.unfilled(self._table.shape[0], np.diff(edges).tolist(), self.dtype, self.budget) as store:
            read_into(store, [self._table[:, edges[0] : edges[-1]]])
            strips = [store.read(index, slice(None)) for index in range(len(group))]
        for index in group:
            strip = strips.pop(0)
            for function, jobs in self._history:
                if index in jobs:
                    strip = function(strip, *jobs[index])[0].astype(self.dtype, copy=False)
            self._held[index] = strip

    def _get(self, index: int) -> np.ndarray:
        return self._held[index]

    def _put(self, index: int, strip: np.ndarray) -> None:
        self._held[index] = strip


def _pack(widths: Sequence[int], limit: int) -> list[range]:
    """Groups of consecutive strips with at most `limit` columns each."""
    groups, start, held = [], 0, 0
    for index, width in enumerate(widths):
        if held and held + width > limit:
            groups.append(range(start, index))
            start, held = index, 0
        held += width
    return [*groups, range(start, len(widths))]
