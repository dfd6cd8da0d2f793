"""eofkit against its peers, each in a process of its own. Prints Markdown. Linux only, for the memory readings.

python benchmarks/run.py [SUITE...] [--folder DIR] [--only CONTENDER...] [--plot speed.png]

EOFKIT_TEST_DATA names the folder of real data; without it the rows that need it are left out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import timeit
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from workloads import files

TIME_LIMIT = 240
PEERS = ("xeofs", "scikit-learn", "eofs")
SMALL, WIDE, LONG, FINE = (684, 89, 180), (1500, 180, 360), (15000, 73, 144), (480, 360, 720)


@dataclass
class Bench:
    folder: Path
    only: list[str]
    plotted: dict[str, dict[str, float]] = field(default_factory=dict)

    def measure(self, contender: str, paths: list[Path], **given: object) -> dict | None:
        """The best of three, or None if the contender fails or is not done in time."""
        if given.get("lazy") and "repeats" not in given:  # in fresh processes, or HDF5's cache would do the reading
            runs = [self.measure(contender, paths, **given, repeats=1)]
            if runs[0] and runs[0]["seconds"] < 10:
                runs += [self.measure(contender, paths, **given, repeats=1) for _ in range(2)]
            return runs[0] and min(runs, key=lambda run: run["seconds"])
        job = {
            "contender": contender,
            "paths": paths,
            "other": None,
            "variable": "sst",
            "lazy": False,
            "method": "fit",
            "options": {},
            "repeats": 3,
        }
        command = [sys.executable, Path(__file__).with_name("contenders.py"), json.dumps(job | given, default=str)]
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=TIME_LIMIT, check=contender == "eofkit"
            )
        except subprocess.TimeoutExpired:
            return None
        return None if done.returncode else json.loads(done.stdout.splitlines()[-1])

    def against(self, name: str, paths: list[Path], peers: tuple[str, ...], **given: object) -> None:
        truth = None if self.only else self.measure("lapack", paths, **given | {"repeats": 1, "lazy": False})
        results = {
            each: self.measure(each, paths, **given)
            for each in ("eofkit", *peers)
            if each in (self.only or [each]) or each == "eofkit"
        }
        for contender, found in results.items():
            if found is None:
                row(name, contender, f"failed, or over {TIME_LIMIT}", *[""] * 4)
                continue
            error = truth and found["values"] and f"{np.abs(np.divide(found['values'], truth['values']) - 1).max():.0e}"
            ratio = found["seconds"] / results["eofkit"]["seconds"]
            row(
                name * (contender == "eofkit"),
                contender,
                f"{found['seconds']:.3g}",
                f"{ratio:.2f}",
                f"{found['extra'] / found['input']:.2f}",
                found["reads"] or "",
                error or "",
            )
        self.plotted[name] = {each: found["seconds"] for each, found in results.items() if found}

    def memory(self) -> None:
        peer_heading()
        for shape in (SMALL, WIDE, LONG):
            self.against(label(shape), files(self.folder, shape, 1), PEERS if shape == SMALL else PEERS[:2])
        for path in real("hgt_djf.nc"):
            self.against("65 x 29 x 49, real", [path], PEERS, variable="z", repeats=30)

    def disk(self) -> None:
        peer_heading()
        for zlib in (False, True):
            paths = files(self.folder, FINE, 40, zlib)
            self.against(f"{label(FINE)} in 40 files{', zlib' * zlib}", paths, ("reading", *PEERS), lazy=True)
        if paths := real("ersst_v3b/*.nc"):
            self.against("ERSST, 57 files", paths, ("reading", *PEERS), lazy=True)

    def command(self) -> None:
        heading("Files, whole process", "Seconds, `eofkit fit`", "Seconds, reading alone", "Ratio")
        read = "import sys, xarray; xarray.open_mfdataset(sys.argv[1:]).sst.compute()"
        for zlib in (False, True):
            paths = files(self.folder, FINE, 40, zlib)
            commands = (
                ["-m", "eofkit", "fit", *paths, "-o", self.folder / "modes.nc", "--overwrite"],
                ["-c", read, *paths],
            )
            ours, plain = (
                min(
                    timeit.repeat(
                        partial(subprocess.run, [sys.executable, *each], check=True, capture_output=True),
                        number=1,
                        repeat=3,
                    )
                )
                for each in commands
            )
            row(f"{label(FINE)} in 40 files{', zlib' * zlib}", f"{ours:.3g}", f"{plain:.3g}", f"{ours / plain:.2f}")

    def preparation(self) -> None:
        heading("Field", "Seconds, plain", "Deseasoned and detrended", "Ratio")
        for shape in (WIDE, LONG):
            paths = files(self.folder, shape, 1)
            plain, prepared = (
                self.measure("eofkit", paths, options=each)["seconds"]
                for each in ({}, {"deseason": True, "detrend": 1})
            )
            row(label(shape), f"{plain:.3g}", f"{prepared:.3g}", f"{prepared / plain:.2f}")

    def methods(self) -> None:
        heading("Field", "Method", "Seconds, eofkit", "Seconds, xeofs", "Ratio", "Extra MB, eofkit", "Extra MB, xeofs")
        for shape in (SMALL, WIDE):
            paths, other = files(self.folder, shape, 1), files(self.folder, shape, 1, seed=1)
            for method in ("varimax", "hilbert", "extended", "mca", "cca", "rda"):
                given = {"method": method, "other": other if method in ("mca", "cca", "rda") else None}
                ours, peer = (
                    self.measure("eofkit", paths, **given),
                    None if self.only else self.measure("xeofs", paths, **given),
                )
                theirs = (
                    (f"{peer['seconds']:.3g}", f"{peer['seconds'] / ours['seconds']:.1f}") if peer else ("failed", "")
                )
                row(
                    label(shape),
                    method,
                    f"{ours['seconds']:.3g}",
                    *theirs,
                    ours["extra"] // 10**6,
                    peer["extra"] // 10**6 if peer else "",
                )

    def bootstrap(self) -> None:
        heading("Field", "Milliseconds a draw, eofkit", "Milliseconds a draw, xeofs", "Ratio")
        paths = real("ersst_v3b/*.nc") or files(self.folder, SMALL, 1)
        # The fit is counted against eofkit, and taken off xeofs.
        ours = self.measure("eofkit", paths, method="bootstrap")["seconds"] / 200
        peer = (
            self.measure("xeofs", paths, method="bootstrap")["seconds"] - self.measure("xeofs", paths)["seconds"]
        ) / 10
        row(
            "ERSST" if real("ersst_v3b") else label(SMALL),
            f"{1000 * ours:.3g}",
            f"{1000 * peer:.3g}",
            f"{peer / ours:.0f}",
        )

    def scaling(self) -> None:
        self._growth("200MB", ((240, 240, 720), 10), ((240, 1200, 1440), 60), ((2400, 240, 720), 100))

    def large(self) -> None:
        self._growth("1GB", ((1000, 360, 720), 40), ((1000, 1200, 2160), 250), ((10000, 360, 720), 400), repeats=1)

    def _growth(self, memory: str, *fields: tuple[tuple[int, int, int], int], **given: object) -> None:
        heading(
            f'Field, with `memory="{memory}"`', "GB", "Seconds", "Times the first", "Peak of the process, GB", "Reads"
        )
        first = None
        for shape, count in fields:
            found = self.measure(
                "eofkit", files(self.folder, shape, count), lazy=True, options={"memory": memory}, **given
            )
            first = first or found["seconds"]
            sizes = f"{found['input'] / 1e9:.2f}", f"{found['peak'] / 1e9:.2f}"
            row(
                label(shape),
                sizes[0],
                f"{found['seconds']:.3g}",
                f"{found['seconds'] / first:.1f}",
                sizes[1],
                found["reads"],
            )


def real(pattern: str) -> list[Path]:
    folder = os.environ.get("EOFKIT_TEST_DATA")
    return sorted(Path(folder, "fields").glob(pattern)) if folder else []


def label(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|---|{'--:|' * (len(names) - 1)}")


def peer_heading() -> None:
    heading("Field", "Contender", "Seconds", "Times eofkit's", "Extra memory / input", "Reads a chunk", "Error")


def plot(times: dict[str, dict[str, float]], path: str) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7.5, 1.2 + 0.4 * len(times)), layout="constrained")
    for contender, marker in zip(("eofkit", *PEERS, "reading"), "os^D|", strict=True):
        seconds = [each.get(contender, np.nan) for each in times.values()]
        axes.plot(seconds, list(times), marker, label=contender, markersize=12 if marker == "|" else 7)
    axes.set(xscale="log", xlabel="seconds for ten modes", ylim=(len(times) - 0.5, -0.5))
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    suites = ["memory", "disk", "command", "preparation", "methods", "bootstrap", "scaling", "large"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(suites)}; by default all. `large` needs 35 GB of disk"
    )
    parser.add_argument("--folder", type=Path, help="keep the planted fields here, for the next run")
    parser.add_argument("--only", nargs="+", default=[], help="leave the other peers out")
    parser.add_argument("--plot", help="draw the times of `memory` and `disk`")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(given.folder or Path(temporary), given.only)
        bench.folder.mkdir(parents=True, exist_ok=True)
        for suite in given.suites or suites:
            getattr(bench, suite)()
    if given.plot:
        plot(bench.plotted, given.plot)


if __name__ == "__main__":
    main()
