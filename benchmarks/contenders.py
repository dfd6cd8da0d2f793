"""One contender on one workload, in a process of its own. `run.py` starts it, and reads the JSON that it prints."""

import importlib
import json
import re
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import xarray as xr

N_MODES = 10
LAGS = 3
LIBRARIES = {
    "eofkit": ["eofkit._api.accessor", "eofkit._statistics.bootstrap"],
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


def eofkit(method: str, field: xr.DataArray, other: xr.DataArray | None, options: dict) -> np.ndarray:
    if method in ("mca", "cca", "rda"):
        truncation = None if method == "mca" else 20
        return getattr(field.eof, method)(other, n_modes=N_MODES, n_pcs=truncation).correlation.values
    if method == "extended":
        return field.eof.extended(lags=LAGS, n_modes=N_MODES).variance_fraction.values
    modes = (field.eof.hilbert if method == "hilbert" else field.eof.fit)(n_modes=N_MODES, **options)
    if method == "bootstrap":
        modes.bootstrap(field, n_draws=200)
    return (modes.rotate() if method == "varimax" else modes).variance_fraction.values


def xeofs(method: str, field: xr.DataArray, other: xr.DataArray | None, _: dict) -> np.ndarray:
    import xeofs as xe

    shared = {"n_modes": N_MODES, "use_coslat": True, "random_state": 0}
    if method in ("mca", "cca", "rda"):
        truncation = {} if method == "mca" else {"n_pca_modes": 20}
        model = getattr(xe.cross, method.upper())(**shared, **truncation).fit(field, other, "time")
        return xr.corr(*model.scores(), "time").values
    kind, extra = {"hilbert": ("HilbertEOF", {}), "extended": ("ExtendedEOF", {"tau": 1, "embedding": LAGS})}.get(
        method, ("EOF", {})
    )
    model = getattr(xe.single, kind)(**shared, **extra).fit(field, "time")
    if method == "varimax":
        model = xe.single.EOFRotator(n_modes=N_MODES).fit(model)
    if method == "bootstrap":
        xe.validation.EOFBootstrapper(n_bootstraps=10, seed=0).fit(model)
    return model.explained_variance_ratio().values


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
    for library in LIBRARIES[job["contender"]]:
        importlib.import_module(library)
    contender = globals()[job["contender"].replace("-", "_")]
    reads: Counter = Counter()
    field = opened(job["paths"], job["variable"], job["lazy"], reads)
    other = opened(job["other"], "sst", False, reads) if job["other"] else None
    Path("/proc/self/clear_refs").write_text("5")  # the peak counts from here
    before, peak, times = memory("VmRSS"), 0, []
    while len(times) < job["repeats"] and sum(times) < 20:
        reads.clear()
        start = time.perf_counter()
        values = contender(job["method"], field, other, job["options"])
        times.append(time.perf_counter() - start)
        peak = peak or memory("VmHWM")
    result = {"seconds": min(times), "peak": peak, "extra": peak - before, "input": field.nbytes}
    print(
        json.dumps(
            result | {"reads": max(reads.values(), default=None), "values": None if values is None else values.tolist()}
        )
    )


if __name__ == "__main__":
    main()
