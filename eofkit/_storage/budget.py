"""The memory budget."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
from dask.utils import parse_bytes

from eofkit._errors import EofError, Option

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# For versions 2 and 1, by controller: the files of the limits and of the usage, and the prefix in memory.stat.
_CGROUP_FILES = {
    "": (("memory.max", "memory.high"), "memory.current", ""),
    "memory": (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
}


def budget(memory: str | int | None) -> int:
    """In bytes. The default is half of what this process can still take, under the tightest of its limits."""
    if memory is None:
        return max(1, min([psutil.virtual_memory().available, *_left_in_cgroups(), *_left_in_address_space()]) // 2)
    try:
        size = parse_bytes(memory)
    except (ValueError, TypeError, AttributeError, OverflowError):
        size = 0
    if size <= 0:
        raise EofError(Option("memory", memory), " is not a size. Pass one like ", Option("memory", "2GB"), ".")
    return size


def _left_in_cgroups() -> Iterator[int]:
    """Docker sets its limit on the process's own control group, and Slurm on one further up."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        for controller in _CGROUP_FILES.keys() & controllers.split(","):
            limit_files, usage_file, prefix = _CGROUP_FILES[controller]
            own = PurePosixPath(group.lstrip("/"))
            for folder in (_CGROUPS / controllers / level for level in (own, *own.parents)):
                limits = [int(text) for name in limit_files if (text := _text(folder / name)).isdigit()]
                if limits and min(limits) < 2**62:  # version 1 writes a huge number for no limit
                    counts = dict(map(str.split, _text(folder / "memory.stat").splitlines()))
                    # The usage includes cached files, which the kernel gives back on demand.
                    cached = sum(int(counts.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
                    yield min(limits) - max(int(_text(folder / usage_file) or 0) - cached, 0)


def _left_in_address_space() -> Iterator[int]:
    """Under `ulimit -v` and `ulimit -d`, which psutil knows on Linux and FreeBSD."""
    process = psutil.Process()
    if hasattr(process, "rlimit"):
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - size


def _text(path: Path) -> str:
    """Empty where the system has no such file."""
    with suppress(OSError):
        return path.read_text().strip()
    return ""
