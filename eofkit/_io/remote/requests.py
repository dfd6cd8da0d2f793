"""One request through fsspec, which is tried again if it fails."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import fsspec

from eofkit._errors import EofError

Answer = TypeVar("Answer")
PAUSES = (0.2, 0.6, 2.0)  # in seconds, before each further try
_ABSENT, _DENIED = (404, 410), (401, 403)
EXTRA = 'Install it with the path of your clone of eofkit: pip install "path/to/eofkit[remote]".'


class DeniedError(EofError):
    """Many buckets also answer so for what they do not hold."""


def request(url: str, shown: str, ask: Callable[[Any, str], Answer]) -> Answer:
    """`ask` takes the file system and the path in it. Raises FileNotFoundError if nothing is there.

    No error of the libraries is passed on, even as a cause: they spell the URL out, with its credentials.
    """
    for pause in (*PAUSES, None):
        try:
            return ask(*fsspec.core.url_to_fs(url))
        except Exception as error:  # each protocol has errors of its own
            kind, status = _root_cause(error, shown)
        if issubclass(kind, FileNotFoundError | NotADirectoryError) or status in _ABSENT:
            raise FileNotFoundError(2, "it does not exist", shown)
        if issubclass(kind, ImportError):
            protocol = shown.partition(":")[0]
            advice = EXTRA if protocol.startswith("http") else f"Install fsspec's package for {protocol}://."
            raise EofError(f"{shown} needs an extra package. {advice}")
        if issubclass(kind, PermissionError) or status in _DENIED:
            raise DeniedError(f"Access to {shown} is denied ({status or kind.__name__}). Check the credentials.")
        if pause is not None:
            time.sleep(pause)
    cause = f"HTTP status {status}" if status else kind.__name__
    raise EofError(
        f"The request for {shown} failed {len(PAUSES) + 1} times ({cause}). Check the address and the connection."
    )


def _root_cause(error: BaseException, url: str) -> tuple[type[BaseException], int | None]:
    """fsspec reports a web server that is down, or has failed, as a file that is not found."""
    while url.startswith("http") and isinstance(error, FileNotFoundError) and error.__cause__:
        error = error.__cause__
    status = getattr(error, "status", None)
    return type(error), status if isinstance(status, int) else None
