"""Time the default three-mode figure of ERSST, each run in a fresh process.

    python benchmarks/figures.py 'ersst_v3b/*.nc' [--against OTHER_CHECKOUT]

The time covers loading the plotting libraries, drawing, and saving at 150 dpi. The fit is not timed.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

_RUN = """
import io, sys, time
import eofkit

modes = eofkit.open_field(sys.argv[1], "sst").eof.fit(n_modes=3, deseason=True)
start = time.perf_counter()
modes.plot().savefig(io.BytesIO(), format=sys.argv[2], dpi=150)
print(time.perf_counter() - start)
"""


def seconds(checkout: Path, files: Path, file_format: str) -> float:
    environment = os.environ | {"PYTHONPATH": str(checkout), "MPLBACKEND": "Agg"}
    command = [sys.executable, "-W", "ignore", "-c", _RUN, str(files), file_format]
    return float(subprocess.check_output(command, cwd=checkout, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, help="ERSST's NetCDF files, as a quoted pattern")
    parser.add_argument("--against", type=Path, help="another checkout of eofkit to time as well")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    checkouts = [path.resolve() for path in (Path(__file__).parents[1], arguments.against) if path]
    for file_format in ("png", "pdf"):
        # The checkouts take turns, so that a busy moment slows both.
        rounds = [
            [seconds(checkout, arguments.files.absolute(), file_format) for checkout in checkouts]
            for _ in range(arguments.repeats)
        ]
        for checkout, times in zip(checkouts, zip(*rounds, strict=True), strict=True):
            print(
                f"{file_format}  {statistics.median(times):.2f} s  ({min(times):.2f} to {max(times):.2f})  {checkout}"
            )


if __name__ == "__main__":
    main()
