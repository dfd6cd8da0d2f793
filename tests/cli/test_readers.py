"""The command reads large compressed files in processes."""

import subprocess
import sys

import pytest
from planted import assert_close, field

import eofkit
from eofkit._storage.threads import thread_count

COMMAND = """
import logging
from eofkit._cli import main
from eofkit._cli import readers
logging.basicConfig(level=logging.INFO)
readers._LEAST_BYTES = 0
main.main()
"""


@pytest.mark.skipif(sys.platform != "linux" or thread_count() < 2, reason="readers are forked, on several cores")
def test_processes_give_the_same_modes(tmp_path, monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # an earlier test's LocalCluster leaves them at 1
        monkeypatch.delenv(name, raising=False)
    data = field(dtype="f4")
    for start in range(0, 72, 12):
        data[start : start + 12].to_netcdf(tmp_path / f"{start}.nc", encoding={"t": {"zlib": True}})
    arguments = ["fit", tmp_path / "*.nc", "--region=-100,100,-60,60", "-o", tmp_path / "modes.out"]
    done = subprocess.run([sys.executable, "-c", COMMAND, *arguments], capture_output=True, text=True, check=True)
    assert "processes: the files are compressed" in done.stderr
    assert_close(eofkit.open_modes(tmp_path / "modes.out").patterns, data.eof.fit(region=(-100, 100, -60, 60)).patterns)
