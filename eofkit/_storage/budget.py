"""The memory budget."""

import psutil
from dask.utils import parse_bytes

from eofkit._errors import EofError, Option


def budget(memory: str | int | None) -> int:
    if memory is None:
        return int(psutil.virtual_memory().available // 2)
    try:
        size = parse_bytes(memory)
    except (ValueError, TypeError, AttributeError, OverflowError):
        size = 0
    if size <= 0:
        raise EofError(Option("memory", memory), " is not a size. Pass one like ", Option("memory", "2GB"), ".")
    return size
