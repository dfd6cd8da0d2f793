"""Deciding, before anything is read, where the matrix will live and how it is cut into strips."""

import shutil
import tempfile
import uuid
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks, slices_from_chunks
from dask.utils import format_bytes

from eofkit._errors import EofError, Option, logger, warn
from eofkit._storage.cluster import ClusterStore, active_client
from eofkit._storage.filling import read_into
from eofkit._storage.local import WORKING_STRIPS, MemoryStore
from eofkit._storage.reading import chunk_bytes, computed
from eofkit._storage.rereading import RereadingStore
from eofkit._storage.scratch import ScratchStore
from eofkit._storage.store import Store

MB = 2**20
# Up to here double precision costs nothing that one could notice.
_ALWAYS_DOUBLE = 2**20
# Vectors of the time length that the Krylov solver holds at the least.
_SOLVER_VECTORS = 128
# Some work, such as filling gaps, takes about this much whatever the budget.
_LEAST_WORKSPACE = 8 * MB
# Beside the result's maps, a fit holds copies of them for a while, and each column's weight, scale and statistics.
_MAP_COPIES = 2
_COLUMN_BYTES = 128


def working_type(size: int, *dtypes: np.dtype) -> np.dtype:
    """The type in which so many values are held."""
    return np.result_type(np.float64 if size <= _ALWAYS_DOUBLE else np.float32, *dtypes)


def stage(
    tables: Sequence[np.ndarray | da.Array],
    budget: int,
    *,
    n_maps: int,
    copies: int = 1,
    distribute: bool = True,
    skip_land: bool = False,
) -> Store:
    """Read the tables, side by side, into a store. No strip holds columns of two tables.

    `n_maps` is how many values the result will keep for each column, and `copies` how many such stores
    will exist at once. With `skip_land`, empty columns may be left out, as the store's `source_columns` tells.
    """
    n_rows, n_columns = tables[0].shape[0], sum(table.shape[1] for table in tables)
    dtype = working_type(n_rows * n_columns, *(table.dtype for table in tables))
    column_bytes = n_rows * dtype.itemsize
    size = column_bytes * n_columns

    vectors = min(n_rows, n_columns, max(n_maps, _SOLVER_VECTORS))
    needed = 8 * (n_maps * n_columns + vectors * n_rows) + WORKING_STRIPS * column_bytes
    if needed > budget:
        raise EofError(
            f"This analysis of {n_rows:,} samples by {n_columns:,} cells needs at least {format_bytes(needed)} "
            f"for its results and workspace, but the memory budget is {format_bytes(budget)}. Raise ",
            Option("memory"),
            ", lower n_modes, or choose a region.",
        )
    room = (budget - needed) * 3 // (4 * copies)

    def widths(strip_bytes: int) -> list[int]:
        return _widths(tables, max(1, min(strip_bytes, budget // 32) // column_bytes))

    def announce(place: str, reason: str) -> None:
        logger.info("%s x %s %s, %s, held in %s: %s", n_rows, n_columns, dtype, format_bytes(size), place, reason)

    # Strips should stay in cache, but a long record's would be too narrow to read and multiply well.
    cached = int(np.clip(size // 16, MB, np.clip(224 * column_bytes, 8 * MB, 16 * MB)))
    arrays = [table for table in tables if isinstance(table, np.ndarray)]
    is_loaded = len(arrays) == len(tables)
    if not is_loaded and distribute and active_client():
        announce("the cluster", "a dask.distributed client is active")
        return ClusterStore(
            da.concatenate(tables, axis=1), widths(int(np.clip(size // 16, MB, 64 * MB))), dtype, budget
        )
    if size <= room:
        announce("memory", f"it fits the budget of {format_bytes(budget)}")
        cuts = widths(cached)
        if is_loaded:
            memory = MemoryStore(_views(arrays, cuts), dtype, budget)
        else:
            memory = MemoryStore.unfilled(n_rows, cuts, dtype, budget)
        memory.reserved = size * copies
        return memory if is_loaded else _filled(memory, [_lazy(table, budget) for table in tables], skip_land)

    lazy = [_lazy(table, budget) for table in tables]
    cuts = widths(256 * MB if size > 2**36 else 32 * MB)
    folder = str(dask.config.get("temporary-directory", None) or tempfile.gettempdir())
    obstacle = _obstacle(folder, size * copies)
    if obstacle is None:
        announce(f"a scratch file in {folder}", f"it exceeds the budget of {format_bytes(budget)}")
        spare = budget - needed - n_columns * (_COLUMN_BYTES + _MAP_COPIES * 8 * n_maps)
        held = max(0, spare // (2 * copies) - _LEAST_WORKSPACE)  # strips on their way to and from disk need the rest
        scratch = ScratchStore(n_rows, cuts, dtype, budget, folder, _views(arrays, cuts) if is_loaded else (), held)
        scratch.reserved = held * copies
        return scratch if is_loaded else _filled(scratch, [_tall(table, budget) for table in lazy], skip_land)
    store = RereadingStore(da.concatenate(lazy, axis=1), cuts, dtype, budget, room)
    announce("no place", obstacle)
    warn(
        f"There is no room for a scratch file of {format_bytes(size * copies)}: {obstacle}. The source is "
        f"read again for each pass instead, in {len(store.groups)} parts. To read it once, point dask's "
        "'temporary-directory' setting at a larger disk or raise ",
        Option("memory"),
        ".",
    )
    return store


def stage_array(array: da.Array, budget: int) -> np.ndarray | da.Array:
    """The values for several analyses in a row: in memory if they fit a third of the budget, and else in a store."""
    if array.nbytes <= budget // 3:
        return computed(array)
    if active_client():
        return array.persist()
    store = stage([array.reshape(len(array), -1)], budget, n_maps=0, copies=3)
    if isinstance(store, RereadingStore):
        return array
    return store.lazy(max(1, budget * len(array) // int(48 * array.nbytes))).reshape(array.shape)


def _widths(tables: Sequence[np.ndarray | da.Array], width: int) -> list[int]:
    """Even cuts of at most `width` columns, none across a table's or a chunk's edge."""
    tiles = [n for t in tables for n in (t.chunks[1] if isinstance(t, da.Array) else t.shape[1:]) if n]
    return [int(n) for tile in tiles for n in np.diff(np.linspace(0, tile, -(-tile // width) + 1).round())]


def _views(arrays: Sequence[np.ndarray], widths: Sequence[int]) -> list[np.ndarray]:
    views, remaining = [], list(arrays)
    for width in widths:
        views.append(remaining[0][:, :width])
        remaining[0] = remaining[0][:, width:]
        if not remaining[0].shape[1]:
            remaining.pop(0)
    return views


def _lazy(table: np.ndarray | da.Array, budget: int) -> da.Array:
    if isinstance(table, np.ndarray):
        return wrap(table, (max(1, budget // (16 * table[0].nbytes)), -1))
    if chunk_bytes(table) > budget:
        logger.warning(
            "The input's chunks of %s exceed the memory budget; open it with smaller chunks=.",
            format_bytes(chunk_bytes(table)),
        )
    return table


def wrap(array: np.ndarray, chunks: tuple[int, ...]) -> da.Array:
    """A dask array of views. `from_array` would copy a NumPy array, and hash it.

    The views are data and not tasks, for which large blocks would pile up while they wait their turn.
    """
    name, cuts = f"views-{uuid.uuid4().hex}", normalize_chunks(chunks, array.shape)
    keys = product([name], *(range(len(sizes)) for sizes in cuts))
    views = {key: array[index] for key, index in zip(keys, slices_from_chunks(cuts), strict=True)}
    return da.Array(views, name, cuts, meta=np.empty((0,) * array.ndim, array.dtype))


def _tall(table: da.Array, budget: int) -> da.Array:
    """Join thin chunks, since each chunk costs one write for every strip that it crosses."""
    group = min(budget // 32, 512 * MB) // chunk_bytes(table)
    if group < 2:
        return table
    heights = table.chunks[0]
    return table.rechunk({0: tuple(sum(heights[i : i + group]) for i in range(0, len(heights), group))})


def _filled(store: MemoryStore | ScratchStore, tables: Sequence[da.Array], skip_land: bool) -> Store:
    try:
        read_into(store, tables, skip_land=skip_land)
    except BaseException:
        store.close()
        raise
    return store


def _obstacle(folder: str, size: int) -> str | None:
    """Why the folder cannot take a scratch file of this size, if it cannot."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        free = shutil.disk_usage(folder).free
    except OSError as error:
        return f"{folder} cannot be written ({error.strerror})"
    return None if size < free else f"{folder} has {format_bytes(free)} free"
