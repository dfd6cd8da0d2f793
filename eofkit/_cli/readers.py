"""Reading compressed files in processes, since netCDF4 decompresses under one lock that threads cannot pass."""

import mmap
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import dask.array as da
import netCDF4
import numpy as np
import xarray as xr

from eofkit._cli.batch import pool
from eofkit._errors import EofError, logger
from eofkit._io.opening import Chunker, in_threads, open_file
from eofkit._storage.cluster import active_client
from eofkit._storage.threads import thread_count

_COMPRESSORS = ("zlib", "szip", "zstd", "bzip2", "blosc")
# Under this many bytes on disk, starting processes costs more than it saves.
_LEAST_BYTES = 32_000_000
_MOST_PROCESSES = 8
_TRAY_BYTES = 2**28
_trays: list[mmap.mmap] = []  # in a reader


@contextmanager
def chunker(paths: Sequence[Path]) -> Iterator[Chunker]:
    """How these files are best put on dask. They can be read only while this is open."""
    processes = min(thread_count(), _MOST_PROCESSES)
    is_large = sum(path.stat().st_size for path in paths) >= _LEAST_BYTES
    forks = pool.context().get_start_method() == "fork"
    if processes < 2 or not forks or active_client() or not is_large or not _is_compressed(paths[0]):
        yield in_threads
        return
    logger.info("reading in %s processes: the files are compressed", processes)
    # Chunks come back through shared memory: a pipe costs as much as the decompression.
    trays = [mmap.mmap(-1, _TRAY_BYTES) for _ in range(processes + 1)]
    free: SimpleQueue[int] = SimpleQueue()
    for tray in range(len(trays)):
        free.put(tray)
    with ProcessPoolExecutor(processes, pool.context(), _start_reader, (trays,)) as readers:
        readers.submit(int).result()  # they fork now, while no file is open
        yield partial(_chunked, partial(_fetch, readers, trays, free))


def _is_compressed(path: Path) -> bool:
    with open_file(path) as dataset:
        return any(value.encoding.get(name) for value in dataset.data_vars.values() for name in _COMPRESSORS)


def _chunked(fetch: Callable[[xr.Variable], np.ndarray], variable: xr.Variable, chunks: Mapping[Any, int]) -> da.Array:
    class Remote:
        shape, dtype, ndim = variable.shape, variable.dtype, variable.ndim

        def __getitem__(self, index: Any) -> np.ndarray:
            return fetch(variable[index])

    meta = np.empty((0,) * variable.ndim, variable.dtype)
    return da.from_array(Remote(), tuple(chunks.values()), name=f"open-{uuid.uuid4().hex}", fancy=False, meta=meta)


def _fetch(readers: Executor, trays: list[mmap.mmap], free: SimpleQueue[int], chunk: xr.Variable) -> np.ndarray:
    if chunk.nbytes > _TRAY_BYTES:
        return chunk.values
    tray = free.get()
    try:
        readers.submit(_read, chunk, tray).result()
        return np.ndarray(chunk.shape, chunk.dtype, trays[tray]).copy()
    except BrokenExecutor as error:
        source = chunk.encoding.get("source")
        raise EofError(f"A process died while {source} was read. Check that file, and the free memory.") from error
    finally:
        free.put(tray)


def _start_reader(trays: list[mmap.mmap]) -> None:
    pool.follow_parent()
    netCDF4.set_chunk_cache(0)  # each stored chunk is asked for once
    _trays[:] = trays


def _read(chunk: xr.Variable, tray: int) -> None:
    np.ndarray(chunk.shape, chunk.dtype, _trays[tray])[...] = chunk.values
