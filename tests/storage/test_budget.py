"""The default memory budget, under made-up control groups and a real limit on the address space."""

from types import SimpleNamespace

import psutil
import pytest

from eofkit._storage import budget as module
from eofkit._storage.budget import budget

MB = 2**20
UNLIMITED = 9223372036854771712
CGROUPS = {
    "none": (None, {}, 4000),
    "version 2 in a container": ("0::/", {"memory.max": 500 * MB, "memory.current": 100 * MB}, 200),
    "version 2 with no limit": ("0::/user", {"user/memory.max": "max", "user/memory.current": MB}, 4000),
    "version 2 throttled": ("0::/a", {"a/memory.max": "max", "a/memory.high": 300 * MB}, 150),
    "version 2 under Slurm": (
        "0::/job/step/task",
        {
            "job/memory.max": 1000 * MB,
            "job/memory.current": 900 * MB,
            "job/memory.stat": f"anon {300 * MB}\nactive_file {100 * MB}\ninactive_file {500 * MB}",
            "job/step/memory.max": 900 * MB,
            "job/step/memory.current": 50 * MB,
            "job/step/task/memory.max": "max",
        },
        350,
    ),
    "version 1 under Slurm": (
        "5:cpu,cpuacct:/other\n4:memory:/slurm/job/step\n0::/",
        {
            "memory/memory.limit_in_bytes": UNLIMITED,
            "memory/other/memory.limit_in_bytes": MB,
            "memory/slurm/job/memory.limit_in_bytes": 800 * MB,
            "memory/slurm/job/memory.usage_in_bytes": 700 * MB,
            "memory/slurm/job/memory.stat": f"inactive_file 0\ntotal_inactive_file {500 * MB}",
            "memory/slurm/job/step/memory.limit_in_bytes": UNLIMITED,
        },
        300,
    ),
    "version 1 mounted at the container": ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 600 * MB}, 300),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with 8000 MB free, whose control groups are in the folder returned."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8000 * MB))
    monkeypatch.setattr(module, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(module, "_CGROUPS", tmp_path)
    return tmp_path


@pytest.mark.parametrize(("membership", "files", "expected"), CGROUPS.values(), ids=CGROUPS)
def test_the_default_is_half_of_what_the_tightest_group_has_left(machine, membership, files, expected):
    for name, text in (files | ({"membership": membership} if membership else {})).items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(f"{text}\n")
    assert budget(None) == expected * MB
    assert budget("16GiB") == 16 * 2**30


@pytest.mark.skipif(not psutil.LINUX, reason="the limits are those of Linux")
@pytest.mark.parametrize(("limit", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_the_default_keeps_to_the_address_space(machine, limit, used):
    process, kind = psutil.Process(), getattr(psutil, limit)
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), used) + 1000 * MB, before[1]))
    try:
        assert budget(None) == pytest.approx(500 * MB, rel=0.1)
    finally:
        process.rlimit(kind, before)
