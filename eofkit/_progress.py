"""A progress bar that shows only on long work, and only where someone is watching."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_wanted: ContextVar[bool | None] = ContextVar("progress", default=None)
_LONG_SECONDS = 2.0


class _Silent:
    def update(self, _: int = 1) -> None:
        """Count nothing."""


@contextmanager
def showing(progress: bool | None) -> Iterator[None]:
    """Set the `progress=` option for the work inside."""
    token = _wanted.set(progress)
    try:
        yield
    finally:
        _wanted.reset(token)


@contextmanager
def bar(label: str, total: int | None = None) -> Iterator[Any]:
    """Yield an object whose `update()` counts one step."""
    wanted = _wanted.get()
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if wanted is None else wanted):
        yield _Silent()
        return
    from tqdm import tqdm  # the text bar, which needs no widgets in a notebook

    with tqdm(total=total, desc=label, leave=False, delay=0 if wanted else _LONG_SECONDS) as shown:
        yield shown
