"""Lazily generated hourly maps at a quarter of a degree, fitted as daily means at one degree. Linux only.

python benchmarks/hourly.py [--gigabytes 100] [--workers 2]
"""

import argparse
import threading
import time
from contextlib import ExitStack

import psutil
import workloads

import eofkit  # noqa: F401  (registers .eof)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=100)
    parser.add_argument("--workers", type=int, help="run on a local cluster of so many processes, of 2 GB each")
    given = parser.parse_args()
    field = workloads.hourly(max(2, round(given.gigabytes * 1e9 / (24 * 721 * 1440 * 4))))
    peaks: dict[int, int] = {}
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
                peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss)

    with ExitStack() as stack:
        if given.workers:
            from distributed import Client

            cluster = {"n_workers": given.workers, "threads_per_worker": 1, "memory_limit": "2GB", "host": "127.0.0.1"}
            stack.enter_context(Client(**cluster, dashboard_address=None))
        threading.Thread(target=watch, daemon=True).start()
        start = time.perf_counter()
        modes = field.eof.fit(average="1D", resolution=1, memory="2GB")
        seconds = time.perf_counter() - start
        done.set()
        start = time.perf_counter()
        field.data.map_blocks(lambda block: block[:1, :1, :1].copy(), chunks=(1, 1, 1)).compute()
        alone = time.perf_counter() - start
    print(f"{field.nbytes / 1e9:.1f} GB to {len(modes.pcs)} days of {modes.patterns[0].size:,} cells")
    print(f"{seconds:.1f} s, where generating the maps alone takes {alone:.1f} s")
    print(f"peaks of the processes, GB: {', '.join(f'{peak / 1e9:.2f}' for peak in peaks.values())}")


if __name__ == "__main__":
    main()
