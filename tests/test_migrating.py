"""What docs/migrating.md says of eofs, xeofs, NCL and CDO, checked by running them."""

import os
import subprocess

import numpy as np
import pytest
import xarray as xr
from planted import assert_close, assert_same_up_to_sign, field, needs

NCL_SCRIPT = """
f = addfile("x.nc", "r")
xw = f->t
xw = xw * conform(xw, sqrt(cos(f->lat * get_d2r("double"))), 1)
e = eofunc_n(xw, 4, False, 0)
ts = eofunc_ts_n(xw, e, False, 0)
out = addfile("ncl.nc", "c")
out->e = e
out->ts = ts
out->rebuilt = eof2data_n(e, ts, 0)
out->option_0 = eofunc_varimax(e, 0)
out->option_1 = eofunc_varimax(e, 1)
out->option_minus_1 = eofunc_varimax(e, -1)
out->north = where(eofunc_north((/1.0, 0.87, 0.1/), 100, False), 1, 0)
"""


def columns(maps):
    return np.asarray(maps).reshape(4, -1).T


def directions(maps):
    return columns(maps) / np.linalg.norm(columns(maps), axis=0)


@pytest.fixture(scope="module")
def x():
    data = field((40, 24, 36), land=0)
    return data.assign_coords(
        lat=data.lat.assign_attrs(units="degrees_north"), lon=data.lon.assign_attrs(units="degrees_east")
    )


@pytest.fixture(scope="module")
def modes(x):
    return x.eof.fit(n_modes=4)


@pytest.fixture(scope="module")
def area(x):
    return np.cos(np.deg2rad(x.lat))


def test_eofs(x, modes, area):
    from eofs.xarray import Eof

    peer, mean_area = Eof(x, weights=np.sqrt(area).values[:, None]), float(area.mean())
    assert_close(peer.eigenvalues(4).values, mean_area * modes.eigenvalues)
    assert_close(peer.northTest(4).values, mean_area * modes.north(effective=False).error)
    assert_same_up_to_sign(columns(peer.eofs(neofs=4)), columns(modes.vectors))
    assert_same_up_to_sign(columns(peer.eofsAsCovariance(neofs=4)), columns(modes.patterns))
    assert_close(peer.reconstructedField(4).values, modes.reconstruct(anomalies=True))
    anomalies = x - x.mean("time")
    assert_same_up_to_sign(peer.projectField(anomalies, neofs=4), np.sqrt(mean_area) * modes.scores)
    assert_same_up_to_sign(peer.projectField(anomalies, neofs=4, eofscaling=1), modes.project(x))
    assert abs(peer.projectField(x, neofs=4, eofscaling=1).mean("time")).max() > 1


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_xeofs(x, modes, area):
    import xeofs

    peer = xeofs.single.EOF(n_modes=4, use_coslat=True, solver="full").fit(x, "time")
    raw = modes.project(x) * np.sqrt(float(area.mean()) * modes.eigenvalues)
    assert_same_up_to_sign(peer.transform(x).transpose("time", "mode"), raw)
    assert_same_up_to_sign(peer.scores(normalized=True).transpose("time", "mode"), modes.pcs / np.sqrt(len(x) - 1))
    assert_close(peer.inverse_transform(peer.scores()), modes.reconstruct())


@needs("ncl")
def test_ncl(x, modes, area, tmp_path):
    x.to_netcdf(tmp_path / "x.nc")
    subprocess.run(["ncl", "-Q"], input=NCL_SCRIPT, text=True, cwd=tmp_path, check=True, timeout=60)
    peer = xr.load_dataset(tmp_path / "ncl.nc", decode_times=False)
    assert_same_up_to_sign(columns(peer.e), columns(modes.vectors))
    assert_close(peer.e.pcvar, 100 * modes.variance_fraction, 1e-6)
    assert_same_up_to_sign(columns(peer.ts), np.sqrt(float(area.mean())) * modes.scores)
    assert_close(peer.rebuilt.values, modes.reconstruct(anomalies=True) * np.sqrt(area))

    def worst_match(name):
        return abs(directions(peer[name]).T @ directions(modes.rotate().vectors)).max(axis=1).min()

    assert min(worst_match("option_1"), worst_match("option_minus_1")) > 0.9999
    assert worst_match("option_0") < 0.99
    # The first gap, 0.13, lies between the errors of the second eigenvalue, 0.123, and of the first, 0.141.
    assert peer.north.values.tolist() == [1, 0, 1]


def run_cdo(data, folder, **environment):
    """The eigenvalues, maps and series."""
    data.to_netcdf(folder / "in.nc")
    for step in ("eof,4 in.nc values.nc maps.nc", "eofcoeff maps.nc in.nc pc"):
        command = ["cdo", "-s", "-b", "F64", *step.split()]
        subprocess.run(command, cwd=folder, env=os.environ | environment, check=True, timeout=60)
    names = ["values", "maps", *(f"pc{number:05}" for number in range(4))]
    values, maps, *series = (xr.load_dataset(folder / f"{name}.nc", decode_times=False).t.values for name in names)
    return values.ravel(), maps, columns(series)


@needs("cdo")
def test_cdo_keeps_the_mean(x, tmp_path):
    _, maps, _ = run_cdo(x, tmp_path)
    mean = x.mean("time").values.ravel()
    assert abs(directions(maps)[:, 0] @ mean) > 0.9999 * np.linalg.norm(mean)


@needs("cdo")
def test_cdo_is_unweighted_by_default(x, tmp_path, monkeypatch):
    monkeypatch.delenv("CDO_WEIGHT_MODE", raising=False)
    values, maps, series = run_cdo(x - x.mean("time"), tmp_path)
    unweighted = x.eof.fit(n_modes=4, weights=None)
    assert_close(values[:4] * len(x) / (len(x) - 1), unweighted.eigenvalues, 1e-6)
    assert_same_up_to_sign(columns(maps), columns(unweighted.vectors), 1e-6)
    assert_same_up_to_sign(series, unweighted.scores, 1e-6)


@needs("cdo")
def test_cdos_weighted_maps_are_parallel_to_the_patterns(x, modes, tmp_path):
    values, maps, _ = run_cdo(x - x.mean("time"), tmp_path, CDO_WEIGHT_MODE="on")
    assert_close(values[:4] / values.sum(), modes.variance_fraction, 1e-3)
    assert_same_up_to_sign(directions(maps), directions(modes.patterns), 1e-3)
    assert abs((directions(maps) * directions(modes.vectors)).sum(axis=0)).max() < 0.995
