"""Copying dask arrays into a store's strips, computing each of their chunks once."""

import threading
import uuid
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise

import dask.array as da
import numpy as np

from eofkit._progress import bar
from eofkit._storage.local import MemoryStore
from eofkit._storage.reading import chunk_bytes, compute_here
from eofkit._storage.scratch import ScratchStore
from eofkit._storage.threads import serial_blas, thread_count

# Copies of a chunk that exist while it is decompressed, unpacked and masked.
_CHUNK_COPIES = 4


class _Strip:
    """One strip while it is filled. Columns that are empty in its first block are taken for land, and left out."""

    def __init__(self, store: MemoryStore | ScratchStore, index: int, columns: range) -> None:
        self._store, self._index, self._lock = store, index, threading.Lock()
        self._written: list[slice] = []
        self.columns = columns
        self.kept = self._land = np.empty(0, int)

    def write(self, first_row: int, values: np.ndarray, is_empty: np.ndarray) -> None:
        with self._lock:
            if not self._written:
                is_land = is_empty.copy()
                is_land[0] &= not is_land.all()  # a strip with no columns would be passed over
                self._lay_out(is_land)
            elif len(self._land) and not is_empty[self._land].all():
                self._take_land_in()
            own = values.take(self.kept, axis=1, mode="wrap") if len(self._land) else values
            self._store.write(self._index, first_row, own)
            self._written.append(slice(first_row, first_row + len(values)))

    def _lay_out(self, is_land: np.ndarray) -> None:
        self.kept, self._land = np.flatnonzero(~is_land), np.flatnonzero(is_land)
        self._store.allocate(self._index, len(self.kept))

    def _take_land_in(self) -> None:
        """Some of it was only a gap."""
        blocks, kept = [self._store.read(self._index, rows) for rows in self._written], self.kept
        self._lay_out(np.zeros(len(self.columns), bool))
        for rows, block in zip(self._written, blocks, strict=True):
            whole = np.full((len(block), len(self.columns)), np.nan, block.dtype)
            whole[:, kept] = block
            self._store.write(self._index, rows.start, whole)


def read_into(store: MemoryStore | ScratchStore, tables: Sequence[da.Array], *, skip_land: bool = False) -> None:
    """Fill the store's strips with the tables, laid side by side.

    With `skip_land`, columns that have no value at all may be left out, as `store.source_columns` then tells.
    """
    edges = np.cumsum([0, *store.widths])
    strips = [_Strip(store, index, range(*ends)) for index, ends in enumerate(pairwise(edges.tolist()))]
    largest = max(chunk_bytes(table) for table in tables)
    threads = max(1, min(thread_count(), store.budget // (2 * _CHUNK_COPIES * largest)))
    with bar("reading", sum(table.npartitions for table in tables)) as progress:

        def copy(block: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
            start, stop = int(column[0]), int(column[0]) + block.shape[1]
            if block.size:
                is_empty = np.isnan(np.fmax.reduce(block)) if skip_land else np.zeros(block.shape[1], bool)
                for strip in strips[np.searchsorted(edges, start, "right") - 1 : np.searchsorted(edges, stop)]:
                    own = slice(strip.columns.start - start, strip.columns.stop - start)
                    strip.write(int(row[0]), block[:, own], is_empty[own])
            progress.update()
            return np.empty((1, 1))

        first_columns = np.cumsum([0, *(table.shape[1] for table in tables)])
        copies = [
            da.blockwise(
                copy, "ij",
                table, "ij",
                _starts(table.chunks[0], 0), "i",
                _starts(table.chunks[1], first), "j",
                align_arrays=False, adjust_chunks={"i": 1, "j": 1},
                name=f"store-{uuid.uuid4().hex}", meta=np.empty((0, 0)),
            )
            for table, first in zip(tables, first_columns, strict=False)
        ]  # fmt: skip
        with serial_blas() if threads > 1 else nullcontext():
            compute_here(*copies, threads=threads)
    if store.shape[1] < edges[-1]:
        store.source_columns = np.concatenate([strip.columns.start + strip.kept for strip in strips])


def _starts(sizes: Sequence[int], first: int) -> da.Array:
    return da.from_array(np.cumsum([first, *sizes[:-1]]), chunks=1)
