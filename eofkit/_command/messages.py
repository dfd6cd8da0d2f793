"""What the library says, put in the command's words: flags for options, and no tracebacks."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import click

from eofkit._errors import EofError, EofWarning

_OPTIONS = (
    "n_modes|variance|dim|weights|center|standardize|region|deseason|detrend|season|base_period|"
    "remove_spatial_mean|gaps|min_coverage|solver|memory|seed|lag|n_pcs|mean"
)
_SETTING = re.compile(rf"(?<![^\s])({_OPTIONS})=(?:('[^']*'|\([^()]*\)|-?\d+(?:\.\d+)?|True|False|None)|(?![\w/]))")
_PYTHON_CALL = re.compile(r"assign_coords|\bfield\.\w+\(|\.(sel|rename|resample|orient|decode_cf|eof\.\w+)\(")
_PHRASES: dict[str, Any] = {
    r"as in ds\.eof\.fit\('(.*?)'\) or with (--[a-z-]+)": r"as in \2 \1",
    r"(?<=--mean fitted or )None": "none",
    r"Pass 'auto', None, or a DataArray of areas": "Pass auto, none, or the name of a variable of areas",
    r"(?<![^\s(])(deseason|detrend|n_modes|n_pcs|base_period|min_coverage)(?=[.,;)]*(\s|$))": (
        lambda name: "--" + name[1].replace("_", "-")
    ),
}


@dataclass(frozen=True)
class Call:
    """The command line, and the warnings that its work has drawn so far."""

    line: str
    notes: list[str]


def in_flags(message: str) -> str:
    """``Pass gaps='drop'`` becomes ``Pass --gaps drop``."""
    message = _SETTING.sub(_as_flag, message)
    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)
    return f"{message} (That call is for Python.)" if _PYTHON_CALL.search(message) else message


def _as_flag(setting: re.Match[str]) -> str:
    flag, value = setting[1].replace("_", "-"), setting[2]
    if value in (None, "True", "False"):
        return f"--no-{flag}" if value == "False" else f"--{flag}"
    words = [word.strip(" '").removesuffix(".0") for word in value.strip("(),").split(",")]
    return f"--{flag} " + ("none" if value == "None" else ("," if flag == "dim" else " ").join(words))


def explain(error: Exception) -> str:
    if isinstance(error, EofError):
        return in_flags(str(error))
    if isinstance(error, MemoryError):
        return "The memory ran out. Lower --memory, or choose a --region."
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    if str(error).startswith("NetCDF:"):
        return f"A file's values cannot be read ({error}). It is damaged; copy it again."
    return (
        f"eofkit failed unexpectedly ({type(error).__name__}: {error}). "
        "For a traceback to report, run it as `python -X dev -m eofkit`."
    )


@contextmanager
def collected(*, echo: bool) -> Iterator[list[str]]:
    """Yield a list that gathers each EofWarning once. With `echo`, any warning is also said once."""
    notes: list[str] = []
    seen: set[str] = set()
    lock = threading.Lock()  # dask's threads warn too

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        with lock:
            if str(message) in seen:
                return
            seen.add(str(message))
        if issubclass(category, EofWarning):
            notes.append(str(message))
        if echo:
            click.echo(f"Warning: {in_flags(str(message))}", err=True)

    with warnings.catch_warnings():
        warnings.simplefilter("always", EofWarning)
        warnings.showwarning = show
        yield notes


def print_summary(result: Any, said: list[str]) -> None:
    """A result's own summary, less the notes that were `said` as warnings."""
    for line in repr(result).splitlines():
        label, _, text = line.strip().partition(" ")
        if label != "note" or text.strip() not in said:
            click.echo(line)
