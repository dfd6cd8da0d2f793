"""Made-up hindcasts, and a forecast by the textbook."""

import numpy as np
import xarray as xr


def planted(correlation, n_years, seed=0):
    """A model's SST, and skewed rain whose logarithm has this correlation with its signal in each cell."""
    rng = np.random.default_rng(seed)
    signal, noise = rng.normal(size=(n_years, 1, 1)), rng.normal(size=(2, n_years, 6, 8))
    signal = (signal - signal.mean()) / signal.std()
    model = 300 + signal * rng.normal(size=(6, 8)) + 0.3 * noise[0]
    rain = 100 * np.exp(0.5 * (correlation * signal + np.sqrt(1 - np.square(correlation)) * noise[1]))
    times = xr.date_range("1960-07-01", periods=n_years, freq="12MS")
    coords = {"time": times, "lat": np.arange(6) * 4.0 - 10, "lon": np.arange(8) * 4.0 + 15}
    return xr.DataArray(model, coords, name="t", attrs={"units": "K"}), xr.DataArray(
        rain, coords, name="precip", attrs={"units": "mm"}
    )


def started(model, month, lead):
    """As the IRI's library gives three-month means: on their starts, with the lead of their middle."""
    starts = xr.date_range(f"1960-{month}-01", periods=len(model), freq="12MS")
    field = model.rename(time="S").assign_coords(S=("S", starts, {"standard_name": "forecast_reference_time"}))
    return field.expand_dims("L", axis=1).assign_coords(L=("L", [lead], {"units": "months", "pointwidth": 3}))


def cca_forecast(x, y, new, n_left, n_right, n_modes):
    """The anomalies of y; by principal component regression if `n_right` is 0."""
    (u, s, vt), (p, q, rt) = (np.linalg.svd(each - each.mean(axis=0), full_matrices=False) for each in (x, y))
    pcs, kept = (new - x.mean(axis=0)) @ vt[:n_left].T / s[:n_left], slice(n_right or None)
    a, r, bt = np.linalg.svd(u[:, :n_left].T @ p[:, kept], full_matrices=False)
    modes = slice(n_modes or None)
    return (pcs @ a[:, modes] * r[modes]) @ bt[modes] * q[kept] @ rt[kept]
