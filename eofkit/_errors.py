"""How eofkit refuses, and how it says what it did on its own."""

import logging
import sys
import warnings
from pathlib import Path
from types import FrameType

logger = logging.getLogger("eofkit")
_PACKAGE = str(Path(__file__).parent)


class EofError(ValueError):
    """A refusal. The message names the cause and the call that mends it."""

    __module__ = "eofkit"


class EofWarning(UserWarning):
    """eofkit dropped, filled or interpolated something on its own."""

    __module__ = "eofkit"


def warn(message: str, notes: list[str] | None = None) -> None:
    """Warn at the caller's own line, and record the message in `notes`, where it is said only once."""
    if notes is not None:
        if message in notes:
            return
        notes.append(message)
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, EofWarning, stacklevel=level)


def counted(number: int, noun: str) -> str:
    """`1 cell`, `1,200 cells`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
