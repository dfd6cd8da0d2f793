"""The `eofkit` program, and `python -m eofkit`."""

import gc
import sys

from eofkit._cli.main import main


def run() -> None:
    # Most objects belong to libraries and last to the end. Searching them for garbage takes a fifth of a small job.
    gc.freeze()
    gc.set_threshold(20_000)
    # If `distributed` is installed, xarray imports it for every file that it writes, only to look for a cluster.
    if not any(word.startswith(("--scheduler", "--workers")) for word in sys.argv):
        sys.modules.setdefault("distributed", None)  # type: ignore[arg-type]
    try:
        main(prog_name="eofkit")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
