"""One contender on one workload, in a process of its own. `run.py` starts it, and reads the JSON that it prints."""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

N_MODES = 10
LAGS = 3
MAX_LAG = 24
# How many PCs of each field a method works on, and so the fit that it is compared with.
N_PCS = {
    **{"cca": 20, "rda": 20, "whitened mca": 20, "multiset_cca": 20, "cross_validate": 20},
    **{"lim": 10, "lfca": 30, "persistent": 30, "regimes": 14},
}
LIBRARIES = {
    "eofkit": ["eofkit"],
    "xarray": ["eofkit"],  # which reduces the field, for a fit by eofkit
    "cdo": [],
    "xeofs": ["xeofs"],
    "eofs": ["eofs.xarray"],
    "scikit-learn": ["sklearn.decomposition"],
    "reading": [],
    "lapack": ["scipy.linalg"],
}


def weighted_matrix(field: xr.DataArray) -> np.ndarray:
    values = field.values.reshape(len(field), -1)
    sea = ~np.isnan(values[0])
    roots = np.sqrt(np.cos(np.deg2rad(field.lat.astype(float))).clip(0)).broadcast_like(field[0]).values.ravel()[sea]
    values = np.compress(sea, values, axis=1)
    values *= roots.astype(values.dtype)
    return values


def eofkit(method: str, field: xr.DataArray, other: xr.DataArray | None, options: dict) -> np.ndarray | None:
    """Gives the variance fractions where they can be checked against LAPACK's."""
    options, n_pcs = {"n_modes": N_MODES} | options, N_PCS.get(method)
    if options.get("regress_out"):
        options["regress_out"] = field.time.copy(data=np.sin(np.arange(len(field)) / 7)).rename("index")
    match method:
        case "fit":
            return field.eof.fit(**options).variance_fraction.values
        case "varimax":
            field.eof.fit(**options).rotate()
        case "bootstrap":
            field.eof.fit(**options).bootstrap(field, n_draws=200)
        case "hilbert" | "sparse":
            getattr(field.eof, method)(**options)
        case "extended":
            field.eof.extended(lags=LAGS, **options)
        case "lim" | "lfca" | "regimes":
            getattr(field.eof, method)(n_pcs=n_pcs)
        case "persistent":
            field.eof.persistent(max_lag=MAX_LAG, n_pcs=n_pcs)
        case "mca" | "cca" | "rda":
            getattr(field.eof, method)(other, n_pcs=n_pcs, **options)
        case "whitened mca":
            field.eof.mca(other, whiten=0.5, n_pcs=n_pcs, **options)
        case "multiset_cca":
            xr.Dataset({"a": field, "b": other}).eof.multiset_cca(["a", "b"], n_pcs=n_pcs, **options)
        case "cross_validate":
            field.eof.cca(other, n_pcs=n_pcs, **options).cross_validate(field, other)
        case _:
            raise ValueError(f"There is no benchmark of {method}.")
    return None


def xeofs(method: str, field: xr.DataArray, other: xr.DataArray | None, _: dict) -> np.ndarray | None:
    import xeofs as xe

    shared = {"n_modes": N_MODES, "use_coslat": True, "random_state": 0}
    truncated = shared | ({"n_pca_modes": N_PCS[method]} if method in N_PCS else {})
    match method:
        case "fit":
            return xe.single.EOF(**shared).fit(field, "time").explained_variance_ratio().values
        case "varimax":
            xe.single.EOFRotator(n_modes=N_MODES).fit(xe.single.EOF(**shared).fit(field, "time"))
        case "bootstrap":
            xe.validation.EOFBootstrapper(n_bootstraps=10, seed=0).fit(xe.single.EOF(**shared).fit(field, "time"))
        case "hilbert":
            xe.single.HilbertEOF(**shared).fit(field, "time")
        case "extended":
            xe.single.ExtendedEOF(tau=1, embedding=LAGS, **shared).fit(field, "time")
        case "sparse":
            xe.single.SparsePCA(**shared).fit(field, "time")
        case "lim":
            xe.single.POP(**truncated).fit(field, "time")
        case "persistent":
            xe.single.OPA(tau_max=MAX_LAG, **truncated).fit(field, "time")
        case "mca" | "cca" | "rda":
            getattr(xe.cross, method.upper())(**truncated).fit(field, other, "time")
        case "whitened mca":
            xe.cross.CPCCA(alpha=0.5, **truncated).fit(field, other, "time")
        case "multiset_cca":
            xe.multi.CCA(N_MODES, use_coslat=True, init_pca_modes=N_PCS[method]).fit([field, other], "time")
        case _:
            raise ValueError(f"xeofs has no {method}.")
    return None


def eofs(_: str, field: xr.DataArray, *__: object) -> np.ndarray:
    from eofs.xarray import Eof

    roots = np.sqrt(np.cos(np.deg2rad(field.lat.values.astype(float))).clip(0))[:, None].astype(field.dtype)
    solver = Eof(field, weights=roots)
    solver.eofs(neofs=N_MODES).load()
    return solver.varianceFraction(N_MODES).values


def scikit_learn(_: str, field: xr.DataArray, *__: object) -> np.ndarray:
    from sklearn.decomposition import PCA

    return PCA(N_MODES, random_state=0).fit(weighted_matrix(field)).explained_variance_ratio_


def reading(_: str, field: xr.DataArray, *__: object) -> None:
    field.compute()


def lapack(_: str, field: xr.DataArray, *__: object) -> np.ndarray:
    """The truth, in double precision."""
    import scipy.linalg

    values = weighted_matrix(field.astype(float))
    values -= values.mean(axis=0)
    gram = values @ values.T if len(values) <= values.shape[1] else values.T @ values
    leading = scipy.linalg.eigvalsh(gram, subset_by_index=(len(gram) - N_MODES, len(gram) - 1))
    return leading[::-1] / np.trace(gram)


def from_files(contender: str, paths: list[str], variable: str, options: dict) -> np.ndarray | None:
    """The whole way from the names of the files, opening included. Of `average`, the peers know only "1M"."""
    if contender == "eofkit":
        field = sys.modules["eofkit"].open_field(paths, variable, memory=options.get("memory"))
        return eofkit("fit", field, None, options)
    if contender == "cdo":
        return cdo(paths, variable, options)
    field = xr.open_mfdataset(paths)[variable]
    if contender == "reading" and not options:
        field.load()
        return None
    if contender == "reading":  # each block is dropped, as the contenders drop it
        field.data.map_blocks(lambda block: block[:1, :1, :1].copy(), chunks=(1, 1, 1)).compute()
        return None
    if "average" in options:
        field = field.resample(time="MS").mean()
    if "resolution" in options:
        field = field.coarsen(
            {dim: round(options["resolution"] / float(field[dim].diff(dim)[0])) for dim in ("lat", "lon")}
        ).mean()
    return eofkit("fit", field, None, {})


def cdo(paths: list[str], variable: str, options: dict) -> np.ndarray:
    # Without -L, chained operators read a NetCDF4 file from several threads, and crash.
    program = ["cdo", "-s", "-L", "-P", str(os.cpu_count())]
    with tempfile.TemporaryDirectory() as folder:
        path, values, patterns = paths[0], f"{folder}/values.nc", f"{folder}/patterns.nc"
        if options:
            path, grid = f"{folder}/reduced.nc", f"global_{options['resolution']}"
            subprocess.run([*program, f"remapcon,{grid}", "-monmean", "-mergetime", *paths, path], check=True)
        command = [*program, f"eof,{N_MODES}", "-sub", path, "-timmean", path]
        subprocess.run([*command, values, patterns], check=True, env=os.environ | {"CDO_WEIGHT_MODE": "on"})
        eigenvalues = xr.load_dataset(values, decode_times=False)[variable].values.ravel()
    return eigenvalues[:N_MODES] / np.nansum(eigenvalues)


def import_libraries(contender: str) -> None:
    """Before the clock starts. eofkit imports its parts on first use, and they differ between checkouts."""
    for library in ["dask.array", "netCDF4", "numcodecs", *LIBRARIES[contender]]:
        importlib.import_module(library)
    xr.backends.list_engines()
    if "eofkit" in LIBRARIES[contender]:
        root = Path(sys.modules["eofkit"].__file__).parent
        for path in sorted(root.glob("_*/**/*.py")):
            parts = path.relative_to(root).with_suffix("").parts
            if parts[0] not in ("_plotting", "_cli", "_command") and path.stem != "__init__":
                importlib.import_module(".".join(["eofkit", *parts]))


def memory(name: str) -> int:
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def opened(paths: list[str], variable: str, lazy: bool, reads: Counter) -> xr.DataArray:
    def counted(block: np.ndarray, block_id: tuple | None = None) -> np.ndarray:
        reads[block_id] += 1
        return block

    field = xr.open_mfdataset(paths)[variable].squeeze(drop=True)
    field = field.rename({name: name[:3] for name in ("latitude", "longitude") if name in field.dims})
    return field.copy(data=field.data.map_blocks(counted, meta=field.data._meta)) if lazy else field.load()


def main() -> None:
    warnings.simplefilter("ignore")
    job = json.loads(sys.argv[1])
    import_libraries(job["contender"])
    reads: Counter = Counter()
    if job["method"] == "from files":
        work, size = partial(from_files, job["contender"], job["paths"], job["variable"], job["options"]), None
    else:
        field = opened(job["paths"], job["variable"], job["lazy"], reads)
        other = opened(job["other"], "sst", False, reads) if job["other"] else None
        contender = globals()[job["contender"].replace("-", "_")]
        work, size = partial(contender, job["method"], field, other, job["options"]), field.nbytes
    Path("/proc/self/clear_refs").write_text("5")  # the peak counts from here
    before, peak, times = memory("VmRSS"), 0, []
    while len(times) < job["repeats"] and sum(times) < job["patience"]:
        reads.clear()
        start = time.perf_counter()
        values = work()
        times.append(time.perf_counter() - start)
        peak = peak or memory("VmHWM")
    result = {"seconds": min(times), "peak": peak, "extra": peak - before, "input": size}
    result |= {"reads": max(reads.values(), default=None), "values": None if values is None else values.tolist()}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
