"""Worker processes that take one job at a time, so that a worker's death is blamed on the job that it held.

The standard pools cannot do that: one death breaks `ProcessPoolExecutor` for all jobs, and hangs `Pool`.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

import dask
from threadpoolctl import threadpool_limits


@dataclass(frozen=True)
class Death:
    """In place of the answer of a job whose worker died."""

    exit_code: int

    def __str__(self) -> str:
        cause = signal.strsignal(-self.exit_code) if self.exit_code < 0 else f"exit status {self.exit_code}"
        return f"Its worker died ({cause}). Check the file; if memory ran out, lower --jobs or --memory."


def outcomes(
    work: Callable[[Any], Any], jobs: Sequence[Any], processes: int, threads: int
) -> Generator[tuple[Any, Any], None, None]:
    """Yield each job with what `work` returned or a `Death`, as they finish. Closing it ends the workers."""
    waiting = deque(jobs)
    workers: dict[Any, Any] = {}
    held: dict[Any, Any] = {}

    def hand_out(pipe: Any) -> None:
        try:
            pipe.send(waiting[0])
        except OSError:  # it died between two jobs, so neither is to blame
            _end(pipe, workers.pop(pipe))
        else:
            held[pipe] = waiting.popleft()

    try:
        while waiting or held:
            while waiting and len(workers) < processes:
                pipe, process = _start(work, threads)
                workers[pipe] = process
                hand_out(pipe)
            ready: list[Any] = wait(list(held))
            for pipe in ready:
                job = held.pop(pipe)
                try:
                    answer = pipe.recv()
                except (EOFError, OSError):
                    workers[pipe].join()
                    answer = Death(workers[pipe].exitcode)
                if waiting and not isinstance(answer, Death):
                    hand_out(pipe)
                else:
                    _end(pipe, workers.pop(pipe))
                yield job, answer
    finally:
        for pipe, process in workers.items():
            _end(pipe, process)


def context() -> Any:
    """A fork spares each worker its imports, but is safe only on Linux and with no other thread."""
    return multiprocessing.get_context("fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn")


def follow_parent() -> None:
    """In a worker: leave Ctrl-C to the parent, and end when it does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _start(work: Callable[[Any], Any], threads: int) -> tuple[Any, Any]:
    ours, theirs = context().Pipe()
    process = context().Process(target=_serve, args=(theirs, work, threads), daemon=True)
    process.start()
    theirs.close()
    return ours, process


def _end(pipe: Any, process: Any) -> None:
    process.kill()
    process.join()
    pipe.close()


def _serve(pipe: Any, work: Callable[[Any], Any], threads: int) -> None:
    follow_parent()
    with threadpool_limits(threads), dask.config.set(num_workers=threads):
        try:
            while True:
                pipe.send(work(pipe.recv()))
        except (EOFError, ConnectionError):
            return


def _leave_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
