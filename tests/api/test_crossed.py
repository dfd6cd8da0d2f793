"""Options x grids x gaps x chunking x methods, through save and reload, against plain NumPy."""

import numpy as np
import pytest
import scipy.signal
import xarray as xr
from planted import assert_close, assert_same_up_to_sign, field, quietly, reloaded

pytestmark = pytest.mark.slow
REGION, BOX = (-130, 100, -55, 75), (0, 200, -75, 20)


def on_kind_of_grid(data, kind):
    """The field, and the options that weigh it by cos(latitude)."""
    if kind == "rectilinear":
        return data, {}
    lat, lon = (each.values for each in xr.broadcast(data.lat, data.lon))
    dims, shape = (("y", "x"), lat.shape) if kind == "curvilinear" else (("cell",), (-1,))
    coords = {"time": data.time, "lat": (dims, lat.reshape(shape)), "lon": (dims, lon.reshape(shape))}
    other = xr.DataArray(data.values.reshape(len(data), *shape), coords, ("time", *dims), "t")
    return other, {"weights": np.cos(np.deg2rad(other.lat))}


def prepared(data, options):
    """The weighted matrix, step by step, with cells that have gaps left out."""
    lat, lon = (each.values.ravel() for each in xr.broadcast(data.lat, data.lon))
    values, years, months = (
        data.values.reshape(len(data), -1),
        data.time.dt.year.values,
        data.time.dt.month.values,
    )
    days = np.array([(each - data.indexes["time"][0]).days for each in data.indexes["time"]], float)
    if options.get("season"):
        values = values.reshape(-1, 12, values.shape[1])[:, 5:8].mean(axis=1)
        years, months, days = years[6::12], months[6::12], days[6::12]
    present = ~np.isnan(values).all(axis=1)
    values, years, months, days = values[present], years[present], months[present], days[present]
    base = (years >= 1982) & (years <= 1989) if options.get("base_period") else years > 0
    groups = months if options["deseason"] else 0 * months
    values = values - np.array([values[base & (groups == group)].mean(axis=0) for group in groups])
    complete = ~np.isnan(values).any(axis=0)
    values, lat, lon = values[:, complete], lat[complete], lon[complete]
    if options["detrend"]:
        powers = np.vander(days / days.max(), options["detrend"] + 1)
        values = values - powers @ np.linalg.lstsq(powers, values)[0]

    def inside(box):
        return ((lon - box[0]) % 360 <= box[1] - box[0]) & (lat >= box[2]) & (lat <= box[3])

    area, used = np.cos(np.deg2rad(lat)), inside(options.get("region") or (0, 360, -90, 90))
    if box := options["remove_spatial_mean"]:
        values = values - np.average(values, axis=1, weights=area * (used if box is True else inside(box)))[:, None]
    values = (
        values[:, used]
        * np.sqrt(area[used] / area[used].mean())
        / (values[base][:, used].std(axis=0, ddof=1) if options["standardize"] else 1)
    )
    return values - values.mean(axis=0)


@pytest.mark.parametrize("seed", range(120))
def test_crossed_features(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    options = {
        "deseason": pick(False, True),
        "detrend": pick(0, 1, 2),
        "season": pick(None, None, "JJA"),
        "base_period": pick(None, ("1982", "1989")),
        "region": pick(None, REGION),
        "remove_spatial_mean": pick(False, True, BOX),
        "standardize": pick(False, True),
    }
    method, gaps = pick("fit", "rotate", "hilbert", "extended", "mca"), pick("none", "step", "drop", "fill")
    plain = field(
        (144, 8, 12),
        seed,
        calendar=pick("standard", "noleap", "360_day"),
        noise=0.01 if gaps == "fill" else 0.3,
    )
    if gaps == "step":
        plain[-6:] = np.nan
    holed = plain.copy()
    if gaps in ("drop", "fill"):
        holed[rng.integers(144, size=5), 7, rng.integers(7, 12, size=5)] = np.nan  # outside the box of the spatial mean
    data, weighting = on_kind_of_grid(holed, pick("rectilinear", "curvilinear", "points"))
    data = data.transpose(*rng.permutation(data.dims))
    if pick(False, True):
        data = data.chunk({dim: int(rng.integers(size // 3, size + 1)) for dim, size in data.sizes.items()})
    given = (
        options
        | weighting
        | {
            "n_modes": 3,
            "gaps": "fill" if gaps == "fill" else "drop",
            "solver": pick("gram", "krylov"),
            "memory": pick(None, "2500kB"),
        }
    )

    values = prepared(plain if gaps == "fill" else holed, options)
    if method == "hilbert":
        values = scipy.signal.hilbert(np.vstack([values, values[::-1]]), axis=0)[: len(values)]
    if method == "extended":
        values = np.hstack([values[:-1], values[1:]])
    left, singular, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    with quietly():
        extra = {"extended": {"lags": 2}, "mca": {"other": data}}.get(method, {})
        result = getattr(data.eof, "fit" if method == "rotate" else method)(**given, **extra)
        fresh, saved = (each.right if method == "mca" else each for each in (result, reloaded(result, tmp_path)))
        pcs = saved.pcs.dropna("time")
        assert_close(saved.eigenvalues, singular[:3] ** 2 / (len(values) - 1), 0.02 if gaps == "fill" else 1e-7)
        if gaps != "fill":
            assert_same_up_to_sign(pcs - pcs.mean("time"), left[:, :3] * np.sqrt(len(values) - 1), 1e-5)
        if method == "rotate":
            fresh, saved = fresh.rotate(), reloaded(saved.rotate(), tmp_path)
        if gaps != "fill":
            for mean in ("fitted", "own"):
                assert_close(saved.project(data, mean), fresh.pcs, 1e-6)
        assert_close(saved.project(data), fresh.project(data), 1e-12)
        assert_close(saved.reconstruct(), fresh.reconstruct(), 1e-12)
        assert saved.patterns.coords.identical(fresh.patterns.coords)
        assert saved.attrs == fresh.attrs
