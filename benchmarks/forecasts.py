"""`calibrate` beside the same search by refitting in NumPy. Prints Markdown.

Give the folder of the four South Asian models, or nothing for made-up fields of their sizes.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.special import ndtri
from scipy.stats import rankdata

import eofkit
from eofkit._analyses.calibration.choices import Candidates

ROUNDS, INNER_FOLDS = 3, 10


def fields() -> tuple[dict[str, xr.DataArray], xr.DataArray]:
    if len(sys.argv) > 1:
        models = {path.stem: eofkit.open_field(path).load() for path in sorted(Path(sys.argv[1]).glob("*_hcst.nc"))}
        return models, eofkit.open_field(Path(sys.argv[1]) / "observed_rainfall.nc").load()
    rng, times = np.random.default_rng(0), xr.date_range("1982-11-01", periods=38, freq="12MS")

    def rain(rows: int, columns: int) -> xr.DataArray:
        coords = {"time": times, "lat": np.arange(rows), "lon": np.arange(columns)}
        return xr.DataArray(rng.gamma(3, size=(38, rows, columns)), coords, name="rain")

    return {name: rain(36, 41) for name in "abcd"}, rain(23, 25)


def matrix(field: xr.DataArray) -> np.ndarray:
    values = field.values.reshape(len(field), -1).astype(float)
    return values[:, values.std(axis=0) > 0]


def refitted(predictors: list[np.ndarray], target: np.ndarray) -> None:
    """Only the search: in each fold one SVD of each field, which all the choices share, and each choice's hindcasts."""
    years = np.arange(len(target))
    choices = Candidates.parse("cca", "auto", "auto").listed(len(years) - 1, 8, target.shape[1])
    for kept in [years, *(np.delete(years, each) for each in years)]:
        y = ndtri((rankdata(target[kept], axis=0) - 0.5) / len(kept))
        xs = [each[kept] / each[kept].std(axis=0).clip(1e-9) for each in predictors]
        sums = np.zeros((len(xs), len(choices), 2))
        for held_out in np.array_split(np.arange(len(kept)), INNER_FOLDS):
            training = np.delete(np.arange(len(kept)), held_out)
            p, q, rt = np.linalg.svd(y[training] - y[training].mean(axis=0), full_matrices=False)
            observed = y[held_out] - y[training].mean(axis=0)
            for x, own in zip(xs, sums, strict=True):
                u, s, vt = np.linalg.svd(x[training] - x[training].mean(axis=0), full_matrices=False)
                pcs = (x[held_out] - x[training].mean(axis=0)) @ vt[:8].T / s[:8]
                for index, (left, right, modes) in enumerate(choices):
                    a, r, bt = np.linalg.svd(u[:, :left].T @ p[:, :right], full_matrices=False)
                    hindcast = (pcs[:, :left] @ a[:, :modes] * r[:modes]) @ bt[:modes] * q[:right] @ rt[:right]
                    own[index] += np.vdot(hindcast, observed), np.vdot(hindcast, hindcast)


def main() -> None:
    warnings.simplefilter("ignore", eofkit.EofWarning)
    models, observed = fields()
    matrices = [matrix(each) for each in models.values()], matrix(observed)
    print("| `calibrate` | NumPy | Ratio |\n|--:|--:|--:|")
    for _ in range(ROUNDS):
        start = time.perf_counter()
        eofkit.calibrate(models, observed).skill  # noqa: B018
        middle = time.perf_counter()
        refitted(*matrices)
        ours, theirs = middle - start, time.perf_counter() - middle
        print(f"| {ours:.2f} s | {theirs:.1f} s | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
