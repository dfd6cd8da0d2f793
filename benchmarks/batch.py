"""`eofkit batch` against a Python loop of xeofs fit and save, on many small files, start-up included.

python benchmarks/batch.py [--files 200] [--repeats 1]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

N_MODES = 5
SHAPE = (120, 18, 36)
XEOFS_LOOP = f"""
import sys
from pathlib import Path

import xarray as xr
import xeofs

*files, _, folder = map(Path, sys.argv[1:])
folder.mkdir()
for file in files:
    with xr.open_dataset(file) as dataset:
        model = xeofs.single.EOF(n_modes={N_MODES}, use_coslat=True).fit(dataset.sst.load(), "time")
    model.save(str(folder / file.name), engine="netcdf4")
"""
BATCH = ["-m", "eofkit", "batch", "-n", str(N_MODES)]
CONTENDERS = {
    "xeofs, a Python loop": ["-W", "ignore", "-c", XEOFS_LOOP],
    "eofkit batch --jobs 1": [*BATCH, "--jobs", "1"],
    "eofkit batch": BATCH,
}


def write_files(folder, count):
    """Eight modes and noise, with a fixed land mask."""
    random = np.random.default_rng(0)
    coords = {
        "time": pd.date_range("2000-01-01", periods=SHAPE[0], freq="MS"),
        "lat": np.linspace(-85, 85, SHAPE[1]),
        "lon": np.linspace(0, 360, SHAPE[2], endpoint=False),
    }
    land = random.random(SHAPE[1:]) < 0.3
    files = [folder / f"run{number:03}.nc" for number in range(count)]
    for file in files:
        series = random.normal(size=(SHAPE[0], 8)) * 0.7 ** np.arange(8)
        values = np.tensordot(series, random.normal(size=(8, *SHAPE[1:])), 1)
        values = np.where(land, np.nan, 285 + values + 0.3 * random.normal(size=SHAPE))
        xr.DataArray(values.astype("f4"), coords, name="sst", attrs={"units": "K"}).to_netcdf(file)
    return files


def seconds(arguments, files):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "results"
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments, *files, "-o", folder], check=True, stdout=subprocess.DEVNULL)
        elapsed = time.perf_counter() - start
        assert len(list(folder.glob("*.nc"))) == len(files)
    return elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=1, help="the best of this many runs counts")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        files = write_files(Path(scratch), given.files)
        times = {
            name: min(seconds(arguments, files) for _ in range(given.repeats)) for name, arguments in CONTENDERS.items()
        }
    loop = next(iter(times.values()))
    print(f"{given.files} files of {' x '.join(map(str, SHAPE))}, {N_MODES} modes, {os.cpu_count()} cores\n")
    print("| Contender | Seconds | Milliseconds per file | Times as fast as the loop |\n|---|--:|--:|--:|")
    for name, elapsed in times.items():
        print(f"| {name} | {elapsed:.1f} | {1000 * elapsed / given.files:.0f} | {loop / elapsed:.1f} |")


if __name__ == "__main__":
    main()
