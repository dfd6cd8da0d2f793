"""The results that each release saves for its successors to open, and the arrays that it reads from them.

At a release that changes the saved format, run `python tests/format/released_results.py tests/formatN`.
That writes the results that no such folder has, and `expected.npz`. Never rewrite a released folder.
"""

import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import eofkit

TESTS = Path(__file__).parents[1]
BOX, NORTH = (230, 300, 20, 55), (0, 360, 0, 90)


@cache
def monthly():
    return xr.load_dataset(TESTS / "format1/source.nc").air_temperature


def daily():
    days = np.arange(731)
    cells = monthly()[days % 36, :2, :2].drop_vars("time")
    cycle = xr.DataArray(5 * np.cos(2 * np.pi * days / 365.25) + np.sin(4 * np.pi * days / 365.25), dims="time")
    return (cells + cycle).assign_coords(time=pd.date_range("1991-01-01", periods=731)).rename(cells.name)


def ensemble():
    return xr.concat([monthly(), monthly()[:, ::-1].assign_coords(latitude=monthly().latitude)], "member")


def joint():
    return xr.Dataset({"a": ensemble(), "b": ensemble() ** 2})


def pressure():
    """The monthly values, relabelled to cover the box of the North Atlantic Oscillation."""
    grid = {"latitude": np.linspace(20, 80, 5), "longitude": np.linspace(-90, 40, 5), "time": monthly().time}
    return xr.DataArray(monthly().values + 720, grid, monthly().dims, "slp", {"units": "hPa"})


def tropics():
    """The monthly values, relabelled to cover the tropical Pacific."""
    grid = {
        "latitude": np.linspace(-10, 10, 5),
        "longitude": np.linspace(110, 290, 5) * 0.9 + 19,
        "time": monthly().time,
    }
    return xr.DataArray(monthly().values, grid, monthly().dims, "sst", {"units": "K"})


def six_hourly():
    return daily().isel(time=np.arange(1500) % 731).assign_coords(time=pd.date_range("1991", periods=1500, freq="6h"))


def levels():
    depth = xr.DataArray([5.0, 15, 45], dims="depth", attrs={"units": "m", "positive": "down"})
    return xr.concat([monthly().roll(time=shift) for shift in range(3)], depth).assign_coords(depth=depth)


def index():
    """A series that also covers the later dates."""
    dates = xr.date_range("1989", periods=120, freq="MS")
    return xr.DataArray(np.sin(np.arange(120) / 2.5), {"time": dates}, name="index")


def gappy():
    return monthly().where(np.random.default_rng(0).random(monthly().shape) > 0.1)


def products():
    """Part of a multiplication table."""
    table = pd.DataFrame(
        [(f"r{i}", j, i * j) for i in range(20) for j in range(15)], columns=["row", "column", "value"]
    )
    return table.sample(frac=0.6, random_state=0)


def fit(**options):
    return lambda field: field.eof.fit(**{"n_modes": 2} | options)


# The name of each file, with its input and the analysis.
RESULTS = {
    "modes": (
        monthly,
        fit(
            n_modes=3,
            standardize=True,
            region=BOX,
            deseason=True,
            detrend=1,
            base_period=("1990", "1991"),
            remove_spatial_mean=NORTH,
        ),
    ),
    "rotated_hilbert": (monthly, lambda field: field.eof.hilbert(n_modes=2).rotate()),
    "extended": (monthly, lambda field: field.eof.extended(lags=2, step=2, n_modes=2)),
    "joint_ensemble": (joint, fit(dim=("member", "time"), center="time")),
    "coupled": (monthly, lambda field: field[:-1].eof.cca(field[1:, :2], n_modes=2, n_pcs=3, lag=1)),
    "filled": (gappy, lambda field: field.eof.fill(n_modes=2)),
    "completion": (products, lambda table: eofkit.complete(table, row="row", column="column", value="value", rank=1)),
    "base_period": (monthly, fit(standardize=True, base_period=("1990-03", "1991-08"))),
    "spatial_mean": (monthly, fit(remove_spatial_mean=True, detrend=2)),
    "box_mean": (monthly, fit(remove_spatial_mean=(0, 360, 0, 40), deseason=True)),
    "daily_harmonics": (daily, fit(deseason=True, detrend=1)),
    "season": (monthly, fit(season="JJA")),
    "ensemble": (ensemble, fit(dim=("member", "time"), center="time", deseason=True)),
    "uncentred_promax": (monthly, lambda field: field.eof.fit(n_modes=3, center=False).rotate("promax")),
    "recipe": (pressure, lambda field: field.eof.recipe("nao")),
    "rotated_coupled": (monthly, lambda field: field.eof.mca(field[:, :2] ** 2, n_modes=2, detrend=1).rotate()),
    # From format 2 on.
    "months": (monthly, fit(months="MAMJ", bandpass=(3, "1Y"), detrend=1)),
    "regress_out": (monthly, fit(regress_out=index(), standardize="month")),
    "diurnal": (six_hourly, fit(deseason="diurnal")),
    "levels": (levels, fit(weights="volume", remove_spatial_mean="level")),
    "named_members": (
        lambda: ensemble().assign_coords(member=["r1", "r2"]),
        fit(dim=("member", "time"), center="time"),
    ),
    "own_rotation": (monthly, lambda field: field.eof.fit(n_modes=2).rotate([[1, 1], [-1, 2]])),
    "sparse": (monthly, lambda field: field.eof.sparse(n_modes=2, sparsity=0.5)),
    "lfca": (monthly, lambda field: field.eof.lfca(cutoff=6, n_pcs=3)),
    "persistent": (monthly, lambda field: field.eof.persistent(max_lag=3, n_pcs=3)),
    "forced": (ensemble, lambda field: field.eof.forced(n_pcs=3)),
    "multiset_cca": (lambda: joint().isel(member=0), lambda ds: ds.eof.multiset_cca(["a", "b"], n_modes=2, n_pcs=3)),
    "whitened_mca": (monthly, lambda field: field.eof.mca(field[:, :2] ** 2, n_modes=2, n_pcs=3, whiten=0.5)),
    "pcr": (monthly, lambda field: field[:-1].eof.pcr(field[1:, :2], n_pcs=2, lag=1)),
    "lim": (monthly, lambda field: field.eof.lim(n_pcs=3, detrend=1)),
    "pops": (monthly, lambda field: field.eof.lim(n_pcs=3, detrend=1).pops),
    "regimes": (monthly, lambda field: field.eof.regimes(n_regimes=2, n_pcs=3, detrend=1)),
    "box_index": (tropics, lambda field: field.eof.recipe("nino34")),
    "e_and_c": (tropics, lambda field: field.eof.recipe("ec", base_period=None)),
}


def later(field):
    """Other values at other dates, so that the saved cycle and trend have to be applied anew."""
    dates = field.indexes["time"]
    moved = [date.replace(year=date.year + 4) for date in dates]
    return field.roll(time=5).assign_coords(time=moved)


def readings(result, field):
    """Everything that a user can ask of a saved result, by name."""
    if isinstance(result, eofkit.Completion):
        return {
            "row_factors": result.row_factors,
            "column_factors": result.column_factors,
            "cv_rmse": result.cv_rmse,
            "predict": result.predict(pd.DataFrame({"row": ["r3", "r7", "r19"], "column": [5, 9, 14]})),
            "recommend": result.recommend("r3", 3),
        }
    if isinstance(result, eofkit.LinearInverseModel):
        own = {"operator": result.operator, "noise_covariance": result.noise_covariance, "optimal": result.optimal(2)}
        return own | {"forecast": result.forecast(later(field), [1, 3]), "pops": readings(result.pops, field)}
    if isinstance(result, eofkit.Regimes):
        own = {
            name: getattr(result, name) for name in ("patterns", "labels", "frequency", "persistence", "transitions")
        }
        return own | {"assign": result.assign(later(field))}
    if isinstance(result, eofkit.Filled):
        own = {name: getattr(result, name) for name in ("field", "error", "cv_rmse")}
        return own | {"modes": readings(result.modes, monthly())}
    if isinstance(result, eofkit.CoupledModes):
        own = {
            name: getattr(result, name) for name in ("singular_values", "correlation", "squared_covariance_fraction")
        }
        return own | {
            "left": readings(result.left, field),
            "right": readings(result.right, None),
            "predict": result.predict(later(field)),
            "predict_anomalies": result.predict(later(field), anomalies=True),
        }
    names = ("patterns", "pcs", "scores", "vectors", "eigenvalues", "variance_fraction", "total_variance", "mean")
    found = {name: getattr(result, name) for name in (*names, "weights")}
    found |= {"reconstruct": result.reconstruct(), "reconstruct_anomalies": result.reconstruct(anomalies=True)}
    found["diagnostics"] = result.diagnostics
    if field is not None:
        found["project"] = result.project(later(field))
        found["reconstruct_later"] = result.reconstruct(found["project"])
    if result.attrs["method"] in ("eof", "extended") and "rotation" not in result.attrs:
        found["north"] = result.north()[["error", "effective_samples", "separated", "group"]]
    return found


def arrays(value, name):
    """Readings as plain arrays. Dimensions and their labels go with the values; long records are thinned."""
    if isinstance(value, dict | xr.Dataset | pd.DataFrame):
        return {path: array for key in value for path, array in arrays(value[key], f"{name}/{key}").items()}
    if isinstance(value, pd.Series):
        value = xr.DataArray(value.to_numpy(), [("index", value.index)])
    value = xr.DataArray(value)
    value = value.thin({dim: size // 4 for dim, size in value.sizes.items() if size >= 20})
    labels = [f"{dim}: {', '.join(map(str, value.get_index(dim)))}" for dim in value.dims]
    return {name: value.values, f"{name}/labels": np.bytes_("; ".join(labels))}


def read(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", eofkit.EofWarning)
        return arrays(readings(eofkit.open_modes(path), RESULTS[path.stem][0]()), path.stem)


def write(folder):
    expected = {}
    for name, (source, analyse) in RESULTS.items():
        path = folder / f"{name}.nc"
        if not any(TESTS.glob(f"format*/{name}.nc")):
            analyse(source()).to_netcdf(path)
        if path.exists():
            expected |= read(path)
    np.savez_compressed(folder / "expected.npz", **expected)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
