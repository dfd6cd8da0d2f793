"""eofkit against its peers, each in a process of its own. Prints Markdown. Linux only, for the memory readings.

python benchmarks/run.py [SUITE...] [--folder DIR] [--quick] [--baseline CHECKOUT] [--only CONTENDER...]

EOFKIT_TEST_DATA names the folder of real data; without it the rows that need it are left out.
"""

import argparse
import contextlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import workloads
from contenders import N_MODES, N_PCS

Shape = tuple[int, int, int]
SUITES = ["files", "reducing", "memory", "disk", "command", "preparation", "methods", "bootstrap", "scaling", "large"]
PEERS = ("xeofs", "scikit-learn", "eofs")
SMALL, WIDE, LONG, FINE = (684, 89, 180), (1500, 180, 360), (15000, 73, 144), (480, 360, 720)
DAILY, DAILY_FOR_CDO, TENTH_OF_DAILY = (6000, 360, 720), (4380, 180, 360), (600, 360, 720)
SINGLE_MAPS, FOR_CDO = (1200, 45, 90), (240, 89, 180)
PREPARATIONS = {
    "deseasoned and detrended": {"deseason": True, "detrend": 1},
    '`lowpass="10Y"`': {"lowpass": "10Y"},
    '`lowpass="2Y"`': {"lowpass": "2Y"},
    "`regress_out=`": {"regress_out": True},
}
RELEASED_METHODS = ("varimax", "hilbert", "extended", "mca", "cca", "rda")
METHODS = (*RELEASED_METHODS, "lim", "lfca", "persistent", "regimes", "sparse", "whitened mca", "multiset_cca")
TWO_FIELDS = ("mca", "cca", "rda", "whitened mca", "multiset_cca")
NOT_IN_XEOFS = ("lfca", "regimes")
# What a contender that failed, or was not run, has in place of measurements.
NOTHING = dict.fromkeys(("seconds", "peak", "extra", "input"), np.nan) | {"reads": None, "values": None}


@dataclass
class Bench:
    """A public method named in SUITES prints one table. `only` is None where all peers take part."""

    folder: Path
    only: list[str] | None
    baseline: Path | None
    quick: bool
    tiny: bool
    prepare: bool
    plotted: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def checkouts(self) -> dict[str, Path]:
        return {"eofkit": Path(__file__).resolve().parents[1]} | ({"baseline": self.baseline} if self.baseline else {})

    @property
    def patience(self) -> int:
        """Work is not repeated once it has taken this many seconds."""
        return 3 if self.quick else 20

    def planted(self, shape: Shape, count: int = 1, encoding: str = "plain", seed: int = 0) -> list[Path]:
        if self.tiny:
            shape, count = (4383 if shape in (DAILY, DAILY_FOR_CDO) else 360, 8, 12), min(count, 3)
        return workloads.files(self.folder, shape, count, encoding, seed)

    def python(self, contender: str, *arguments: object) -> str | None:
        """What a new process prints, or None if it is left out, fails or is not done in time."""
        left_out = self.only is not None and contender not in (*self.checkouts, *self.only)
        if self.prepare or left_out or (contender == "baseline" and not self.baseline):
            return None
        checkout = self.checkouts.get(contender, self.checkouts["eofkit"])
        limit = 40 if self.quick else 240
        with subprocess.Popen(
            [sys.executable, "-P", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=limit)
            except subprocess.TimeoutExpired:
                errors = f"not done in {limit} s"
            finally:
                if process.returncode is None:  # with its children, such as cdo
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            print(f"{contender} failed: {errors.strip().splitlines()[-1:]}", file=sys.stderr)
        return None if process.returncode else output

    def measure(self, contender: str, paths: list[Path], **given: object) -> dict:
        """The best of three."""
        job = {
            "contender": "eofkit" if contender == "baseline" else contender,
            "paths": paths,
            "other": None,
            "variable": "sst",
            "lazy": False,
            "method": "fit",
            "options": {},
            "repeats": 1 if self.tiny else 3,
            "patience": self.patience,
        } | given
        # Files are read once in a process, or HDF5's cache would do the reading.
        processes = job["repeats"] if job["lazy"] or job["method"] == "from files" else 1
        job["repeats"] //= processes
        runs: list[dict] = []
        while len(runs) < processes and sum(run["seconds"] for run in runs) < self.patience:
            output = self.python(contender, Path(__file__).with_name("contenders.py"), json.dumps(job, default=str))
            runs.append(NOTHING if output is None else json.loads(output.splitlines()[-1]))
        return min(runs, key=lambda run: run["seconds"])

    def against(self, name: str, paths: list[Path], peers: tuple[str, ...], **given: object) -> None:
        truth = None
        if not self.quick or (len(paths) < 100 and sum(path.stat().st_size for path in paths) < 10**8):
            truth = self.measure("lapack", paths, **given | {"repeats": 1, "lazy": False, "method": "fit"})["values"]
        contenders = [*self.checkouts, *(each for each in peers if self.only is None or each in self.only)]
        results = {each: self.measure(each, paths, **given) for each in contenders}
        for contender, found in results.items():
            row(
                name * (contender == "eofkit"),
                contender,
                found["seconds"],
                found["seconds"] / results["eofkit"]["seconds"],
                found["input"] and found["extra"] / found["input"],
                found["reads"],
                None if contender == "cdo" else found["peak"] / 1e9,
                truth and found["values"] and f"{np.abs(np.divide(found['values'], truth) - 1).max():.0e}",
            )
        self.plotted[name] = {each: found["seconds"] for each, found in results.items()}

    def files(self) -> None:
        """`open_field(...).eof.fit()` against `xarray.open_mfdataset(...).load()`, opening included."""
        peer_heading()
        fine = [(FINE, 40, encoding) for encoding in ("zlib", "int16 and zlib", "zlib and checksums")]
        for shape, count, encoding in (*fine, (SINGLE_MAPS, 1200, "zlib")):
            name = f"{label(shape)} in {count:,} files, {encoding}, with opening"
            self.against(name, self.planted(shape, count, encoding), ("reading",), method="from files")
        peers = ("reading", "cdo") if shutil.which("cdo") else ("reading",)
        self.against(
            f"{label(FOR_CDO)}, zlib, with opening", self.planted(FOR_CDO, 1, "zlib"), peers, method="from files"
        )

    def reducing(self) -> None:
        """Means as the files are read, against xarray's or CDO's means and then a fit."""
        heading("Field", "Options", "Contender", "Seconds", "Times eofkit's", "Peak of the process, GB")
        degrees = 90 if self.tiny else 2
        jobs = [
            (DAILY, 200, options, ["xarray", "reading"]) for options in ({"average": "1M"}, {"resolution": degrees})
        ]
        if shutil.which("cdo"):
            jobs.append((DAILY_FOR_CDO, 12, {"average": "1M", "resolution": degrees}, ["cdo"]))
        for shape, count, options, peers in jobs:
            paths, ours = self.planted(shape, count), None
            for contender in ("eofkit", *peers):
                found = self.measure(contender, paths, method="from files", options=options)
                ours = ours or found["seconds"]
                peak = None if contender == "cdo" else found["peak"] / 1e9
                row(label(shape), options, contender, found["seconds"], found["seconds"] / ours, peak)

    def memory(self) -> None:
        peer_heading()
        for shape in (SMALL, WIDE, LONG):
            self.against(label(shape), self.planted(shape), PEERS if shape == SMALL else PEERS[:2])
        for path in real("hgt_djf.nc"):
            self.against("65 x 29 x 49, real", [path], PEERS, variable="z", repeats=30)

    def disk(self) -> None:
        peer_heading()
        peers = ("reading", *(PEERS[:2] if self.quick else PEERS))
        for encoding in ("plain", "zlib"):
            self.against(f"{label(FINE)} in 40 files, {encoding}", self.planted(FINE, 40, encoding), peers, lazy=True)
        if paths := real("ersst_v3b/*.nc"):
            self.against("ERSST, 57 files", paths[:3] if self.tiny else paths, peers, lazy=True)

    def command(self) -> None:
        heading("Files, whole process", "Seconds, `eofkit fit`", "Seconds, baseline", "Seconds, reading alone", "Ratio")
        read = "import sys, xarray; xarray.open_mfdataset(sys.argv[1:]).sst.compute()"
        for encoding in ("plain", "zlib"):
            paths = self.planted(FINE, 40, encoding)
            fit = "-m", "eofkit", "fit", *paths, "-o", self.folder / "modes.nc", "--overwrite"
            ours, plain = self._whole_process("eofkit", *fit), self._whole_process("reading", "-c", read, *paths)
            before = self._whole_process("baseline", *fit)
            row(f"{label(FINE)} in 40 files, {encoding}", ours, before, plain, ours / plain)
        paths = self.planted(FOR_CDO)
        for flags in ((), ("--plot", self.folder / "modes.png")):
            fit = "-m", "eofkit", "fit", *paths, "-o", self.folder / "modes.nc", "--overwrite", *flags
            ours, before = (self._whole_process(each, *fit) for each in ("eofkit", "baseline"))
            row(f"{label(FOR_CDO)}{', with `--plot`' if flags else ''}", ours, before, None, None)

    def preparation(self) -> None:
        heading("Field", "Preprocessing", "Seconds", "Times the plain fit", "Seconds, baseline")
        for shape in (WIDE, LONG):
            paths = self.planted(shape)
            plain = self.measure("eofkit", paths)["seconds"]
            row(label(shape), "none", plain, None, None)
            for name, options in PREPARATIONS.items():
                ours = self.measure("eofkit", paths, options=options)["seconds"]
                before = self.measure("baseline", paths, options=options) if "deseason" in options else NOTHING
                row("", name, ours, ours / plain, before["seconds"])

    def methods(self) -> None:
        """A method of two fields is compared with two fits, and `cross_validate` with the CCA that it validates."""
        heading(
            *("Field", "Method", "Seconds", "In fits of as many PCs", "Seconds, baseline", "Seconds, xeofs"),
            *("Times eofkit's", "Extra MB, eofkit", "Extra MB, xeofs"),
        )
        for shape in (SMALL, WIDE):
            paths, other = self.planted(shape), self.planted(shape, seed=1)
            fits, seconds = {}, {}
            is_compared = shape == SMALL or not self.quick
            for method in METHODS if is_compared else METHODS[len(RELEASED_METHODS) :]:
                given = {"method": method, "other": other if method in TWO_FIELDS else None}
                if (n_pcs := N_PCS.get(method, N_MODES)) not in fits:
                    fits[n_pcs] = self.measure("eofkit", paths, options={"n_modes": n_pcs})["seconds"]
                ours = self.measure("eofkit", paths, **given)
                before = self.measure("baseline", paths, **given) if method in RELEASED_METHODS else NOTHING
                peer = self.measure("xeofs", paths, **given) if is_compared and method not in NOT_IN_XEOFS else NOTHING
                seconds[method] = ours["seconds"]
                row(
                    *(
                        label(shape),
                        method,
                        ours["seconds"],
                        ours["seconds"] / fits[n_pcs] / (1 + (method in TWO_FIELDS)),
                    ),
                    *(before["seconds"], peer["seconds"], peer["seconds"] / ours["seconds"]),
                    *(ours["extra"] / 1e6, peer["extra"] / 1e6),
                )
            if shape == SMALL:
                alone = self.measure("eofkit", paths, method="cross_validate", other=other)["seconds"] - seconds["cca"]
                row(label(shape), "leave-one-out cross_validate", alone, alone / seconds["cca"], *[None] * 5)

    def bootstrap(self) -> None:
        heading("Field", "Milliseconds a draw", "Milliseconds, baseline", "Milliseconds, xeofs", "Ratio")
        ersst = [] if self.tiny else real("ersst_v3b/*.nc")
        paths = ersst or self.planted(SMALL)
        ours, before, peer = (
            1000 * self.measure(each, paths, method="bootstrap")["seconds"] for each in ("eofkit", "baseline", "xeofs")
        )
        # The fit is counted against eofkit, and taken off xeofs.
        peer = (peer - 1000 * self.measure("xeofs", paths)["seconds"]) / 10
        row("ERSST" if ersst else label(SMALL), ours / 200, before / 200, peer, peer / (ours / 200))

    def scaling(self) -> None:
        self._growth("200MB", ((240, 240, 720), 10), ((240, 1200, 1440), 60), ((2400, 240, 720), 100))

    def large(self) -> None:
        self._growth("1GB", (TENTH_OF_DAILY, 20), (DAILY, 200), ((600, 1200, 2160), 150), repeats=1)

    def _growth(self, memory: str, *fields: tuple[Shape, int], **given: object) -> None:
        heading(
            *(f'Field, with `memory="{memory}"`', "Contender", "GB", "Seconds", "Times the first"),
            *("Peak of the process, GB", "Reads"),
        )
        for contender in self.checkouts:
            first = None
            for shape, count in fields:
                found = self.measure(
                    contender, self.planted(shape, count), lazy=True, options={"memory": memory}, **given
                )
                first = first or found["seconds"]
                row(
                    *(label(shape), contender, found["input"] / 1e9, found["seconds"], found["seconds"] / first),
                    *(found["peak"] / 1e9, found["reads"]),
                )

    def _whole_process(self, contender: str, *arguments: object) -> float:
        times: list[float] = []
        while len(times) < 3 and sum(times) < self.patience:
            start = time.perf_counter()
            times.append(np.nan if self.python(contender, *arguments) is None else time.perf_counter() - start)
        return min(times)


def real(pattern: str) -> list[Path]:
    folder = os.environ.get("EOFKIT_TEST_DATA")
    return sorted(Path(folder, "fields").glob(pattern)) if folder else []


def label(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def row(*cells: object) -> None:
    """What was not measured is left blank."""
    texts = []
    for cell in cells:
        if isinstance(cell, float):
            cell = None if np.isnan(cell) else f"{cell:.3g}" if cell < 1000 else f"{cell:.0f}"
        texts.append("" if cell is None else str(cell))
    print(f"| {' | '.join(texts)} |", flush=True)


def heading(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|---|{'--:|' * (len(names) - 1)}")


def peer_heading() -> None:
    heading(
        "Field", "Contender", "Seconds", "Times eofkit's", "Extra memory / input", "Reads a chunk", "Peak, GB", "Error"
    )


def plot(times: dict[str, dict[str, float]], path: str) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7.5, 1.2 + 0.4 * len(times)), layout="constrained")
    for contender, marker in zip(("eofkit", *PEERS, "cdo", "reading"), "os^Dv|", strict=True):
        seconds = [each.get(contender, np.nan) for each in times.values()]
        axes.plot(seconds, list(times), marker, label=contender, markersize=12 if marker == "|" else 7)
    axes.set(xscale="log", xlabel="seconds for ten modes", ylim=(len(times) - 0.5, -0.5))
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("suites", nargs="*", help=f"of {', '.join(SUITES)}; by default all. `large` and `reducing` need 20 GB of disk")
    add("--folder", type=Path, help="keep the planted fields here, for the next run")
    add("--prepare", action="store_true", help="only write the planted fields into --folder")
    add("--quick", action="store_true", help="run slow work once and for at most 40 s, and leave the slowest out")
    add("--tiny", action="store_true", help="try the benchmarks themselves on tiny fields; the figures mean nothing")
    add("--baseline", type=Path, help="another checkout of eofkit, to run as a contender")
    add("--only", nargs="*", help="leave the other peers out; `lapack` gives the errors")
    add("--plot", help="draw the times of `files`, `memory` and `disk`")
    given = parser.parse_args()
    if unknown := set(given.suites) - set(SUITES):
        parser.error(f"there is no suite {', '.join(sorted(unknown))}")
    if given.prepare and not given.folder:
        parser.error("--prepare needs --folder")
    if given.baseline and not (given.baseline / "eofkit").is_dir():
        parser.error(f"{given.baseline} is not a checkout of eofkit")
    quiet = contextlib.redirect_stdout(io.StringIO()) if given.prepare else contextlib.nullcontext()
    with tempfile.TemporaryDirectory() as temporary, quiet:
        folder = given.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        bench = Bench(folder, given.only, given.baseline, given.quick, given.tiny, given.prepare)
        for suite in given.suites or [each for each in SUITES if not (given.quick and each in ("reducing", "large"))]:
            getattr(bench, suite)()
    if given.plot:
        plot(bench.plotted, given.plot)


if __name__ == "__main__":
    main()
