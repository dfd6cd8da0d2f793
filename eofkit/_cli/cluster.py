"""--scheduler and --workers. The library uses whichever dask client is active."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from eofkit._errors import EofError

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10


@contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[None]:
    if scheduler and workers:
        raise click.UsageError("--scheduler joins a cluster and --workers starts one. Give one.")
    if not (scheduler or workers):
        yield
        return
    try:
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise EofError("A cluster needs dask.distributed. Install eofkit's 'cluster' extra.") from error
    with ExitStack() as stack:
        if workers:
            local = LocalCluster(
                n_workers=workers,
                processes=True,
                host=_LOOPBACK,
                dashboard_address=None,
                # Even with no dashboard the scheduler serves HTTP, by default on a port that may be taken.
                scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(Client(stack.enter_context(local)))
        else:
            try:
                stack.enter_context(Client(scheduler, timeout=_CONNECT_SECONDS))
            except (OSError, ValueError) as error:
                raise EofError(f"No dask scheduler answers at {scheduler} ({error}). Check --scheduler.") from error
        yield
