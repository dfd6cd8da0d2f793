"""Our own threads in place of BLAS's, so that the two never multiply."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
_lock = threading.Lock()
_holders = 0
_allowed = 1
_limiter: Any = None


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def has_unpacked_kernel() -> bool:
    """OpenBLAS has one for small matrices on processors with AVX-512."""
    kernels = {getattr(library, "architecture", None) for library in _blas().lib_controllers}
    return bool(kernels & {"SkylakeX", "Cooperlake", "SapphireRapids"})


def thread_count() -> int:
    """As many threads as BLAS may use, so OMP_NUM_THREADS and threadpoolctl govern eofkit too."""
    if _holders:
        return _allowed
    return min([CPU_COUNT, *(library.num_threads for library in _blas().lib_controllers)])


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: after even a small product its idle threads spin, and slow ours down.

    The limit is the process's, so the last holder to leave lifts it.
    """
    global _holders, _allowed, _limiter
    with _lock:
        if not _holders:
            _allowed = thread_count()
            _limiter = _blas().limit(limits=1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limiter.restore_original_limits()


@contextmanager
def parallel_blas() -> Iterator[None]:
    """Lend BLAS its threads back for one large dense problem, unless other work is under way too."""
    with _blas().limit(limits=_allowed if _holders == 1 else None):
        yield


def share_out(work: Callable[[Iterator[Job]], Any], jobs: Sequence[Job], threads: int) -> list[Any]:
    """Run `work` on each thread's share of the jobs. Shares are fixed, so sums repeat bit for bit."""
    threads = min(threads, len(jobs))
    if threads <= 1:
        return [work(iter(jobs))]
    stop = threading.Event()

    def run(first: int) -> Any:
        try:
            return work(job for job in jobs[first::threads] if not stop.is_set())
        except BaseException:
            stop.set()
            raise

    with serial_blas(), ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(run, range(threads)))
        finally:
            stop.set()
