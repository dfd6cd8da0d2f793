"""Gap filling on real fields, against mean filling and DINEOF's method. Prints Markdown.

EOFKIT_TEST_DATA=path/to/data python benchmarks/gaps.py
"""

import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

import eofkit


def clouds(shape: tuple[int, ...]) -> np.ndarray:
    """Blobs over 40% of a time-latitude-longitude field, independent from one time to the next."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=shape), (0, 2, 3))
    return noise > np.quantile(noise, 0.6)


def refill(matrix: np.ndarray, gaps: np.ndarray, vectors: np.ndarray, rank: int, tolerance: float):
    """Replace the gaps by the truncated SVD until they settle. Returns the right singular vectors.

    Each SVD is one step of subspace iteration from the last, which is cheaper than starting afresh.
    """
    flat, where = matrix.reshape(-1), np.flatnonzero(gaps)
    for _ in range(300):
        left = np.linalg.qr(matrix @ vectors.T)[0]
        rotation, values, vectors = np.linalg.svd(left.T @ matrix, full_matrices=False)
        estimate = ((left @ (rotation[:, :rank] * values[:rank])) @ vectors[:rank]).reshape(-1)[where]
        change = np.sqrt(np.mean((estimate - flat[where]) ** 2))
        flat[where] = estimate
        if change < tolerance:
            break
    return vectors


def dineof(gappy: np.ndarray, max_rank: int = 100) -> tuple[np.ndarray, int]:
    """DINEOF's method on a time-by-cell matrix: add one mode at a time while withheld values gain."""
    random = np.random.default_rng(0)
    mean = np.nanmean(gappy, axis=0)
    gaps = np.isnan(gappy)
    truth = np.where(gaps, 0, gappy - mean)
    tolerance = 1e-3 * truth[~gaps].std()
    # Withhold the clouds of another time from one time in twelve: about 3% of the observed values.
    withheld = gaps[random.permutation(len(gaps))] & ~gaps & (random.random((len(gaps), 1)) < 1 / 12)
    matrix = np.ascontiguousarray(np.where(withheld, 0, truth))
    vectors = random.standard_normal((5, matrix.shape[1])).astype(matrix.dtype)
    least, best_rank, best = np.inf, 0, (matrix, vectors)
    for rank in range(1, max_rank + 1):
        vectors = np.vstack([vectors, random.standard_normal(matrix.shape[1]).astype(matrix.dtype)])
        vectors = refill(matrix, gaps | withheld, vectors, rank, tolerance)
        error = np.linalg.norm((matrix - truth)[withheld])
        if error < least:
            least, best_rank, best = error, rank, (matrix.copy(), vectors)
        if rank >= best_rank + 5:
            break
    matrix, vectors = best
    matrix[withheld] = truth[withheld]
    refill(matrix, gaps, vectors, best_rank, tolerance)
    return matrix + mean, best_rank


def compare(name: str, field: xr.DataArray) -> str:
    """One row of the table."""
    truth = field.values
    sea = np.isfinite(truth).all(axis=0)
    hidden = clouds(field.shape) & sea
    gappy = field.where(~hidden)

    def rmse(filled_sea: np.ndarray) -> str:
        return f"{np.sqrt(np.mean((filled_sea - truth[:, sea])[hidden[:, sea]] ** 2)):.3g}"

    start = time.perf_counter()
    baseline, rank = dineof(gappy.values[:, sea])
    middle = time.perf_counter()
    result = gappy.eof.fill()
    filled, error = result.field.values, result.error.values
    end = time.perf_counter()
    covered = np.mean((np.abs(filled - truth) <= 1.96 * error)[hidden])
    return (
        f"| {name} | {rmse(np.nanmean(gappy.values[:, sea], axis=0))} | {rmse(baseline)} ({rank} modes) "
        f"| {rmse(filled[:, sea])} | {float(result.cv_rmse):.3g} | {covered:.1%} "
        f"| {middle - start:.1f} | {end - middle:.1f} |"
    )


def pacific_anomalies(fields: Path) -> xr.DataArray:
    years = [xr.load_dataset(path).sst for path in sorted((fields / "ersst_v3b").glob("*.nc"))]
    sst = xr.concat(years, "time").squeeze(drop=True).sel(lon=slice(120, 290), lat=slice(-30, 30))
    return (sst.groupby("time.month") - sst.groupby("time.month").mean()).drop_vars("month")


def first_eigenvalue_row(field: xr.DataArray) -> str:
    def first(data: xr.DataArray) -> float:
        return float(data.eof.fit().eigenvalues[0])

    gappy = field.where(np.random.default_rng(0).random(field.shape) >= 0.2)
    exact, mean_filled, filled = first(field), first(gappy.fillna(gappy.mean("time"))), first(gappy)
    return f"| Winter Pacific SST, 20% scattered | {mean_filled / exact - 1:+.1%} | {filled / exact - 1:+.1%} |"


def main() -> None:
    if "EOFKIT_TEST_DATA" not in os.environ:
        sys.exit("Set EOFKIT_TEST_DATA to the folder of real data.")
    fields = Path(os.environ["EOFKIT_TEST_DATA"]) / "fields"
    warnings.simplefilter("ignore", eofkit.EofWarning)
    print(
        "| Field, 40% under clouds | RMSE, mean filling | RMSE, DINEOF's method | RMSE, eofkit "
        "| `cv_rmse` | In the 95% interval | Seconds, DINEOF's method | Seconds, eofkit |"
    )
    print("|---|" + "--:|" * 7)
    pressure = xr.load_dataset(fields / "ncep_slp_natl_daily_2001_2010.nc").slp
    print(compare("Daily North Atlantic pressure, Pa", pressure), flush=True)
    print(compare("Monthly tropical Pacific SST anomalies, K", pacific_anomalies(fields)), flush=True)
    print("\n| Error of the first eigenvalue | Mean filling | eofkit |\n|---|--:|--:|")
    print(first_eigenvalue_row(xr.load_dataset(fields / "sst_ndjfm_anom.nc").sst))


if __name__ == "__main__":
    main()
