"""Made-up fields, and the plain NumPy answers to compare with."""

import shutil
import warnings
from collections import Counter
from contextlib import contextmanager

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import eofkit


def on_grid(values, start="1980-01-01", freq="MS", calendar="standard", name="t", units="K"):
    n_time, n_lat, n_lon = values.shape
    coords = {
        "time": xr.date_range(start, periods=n_time, freq=freq, calendar=calendar, use_cftime=calendar != "standard"),
        "lat": np.linspace(-70, 70, n_lat),
        "lon": np.arange(n_lon) * 360 / n_lon,
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"), name, {"units": units})


def field(shape=(72, 8, 12), seed=0, dtype=float, land=0.2, noise=0.3, **labels):
    """Six modes of falling strength over noise, with a mean, an annual cycle, a trend and land."""
    rng = np.random.default_rng(seed)
    n_time, space = shape[0], shape[1:]
    strengths = 3 * 0.7 ** np.arange(6)
    values = np.tensordot(rng.normal(size=(n_time, 6)) * strengths, rng.normal(size=(6, *space)), 1)
    steps = np.arange(n_time)[:, None, None]
    values += np.cos(2 * np.pi * steps / 12) * rng.normal(size=space) + steps / n_time * rng.normal(size=space)
    values += 280 + 5 * rng.normal(size=space) + noise * rng.normal(size=shape)
    values[:, rng.random(space) < land] = np.nan
    return on_grid(values.astype(dtype), **labels)


def white_noise(n_steps=120, shape=(6, 8), seed=0, **labels):
    return on_grid(np.random.default_rng(seed).normal(size=(n_steps, *shape)), **labels)


def red_noise(rng, shape, r):
    values = rng.normal(size=shape)
    for step in range(1, shape[0]):
        values[step] = r * values[step - 1] + np.sqrt(1 - r**2) * values[step]
    return values


def matrix(data, weighted=True, center=True):
    """The float64 time-by-cell matrix of the complete cells, and the roots of their weights."""
    values = data.values.reshape(len(data), -1)
    kept = ~np.isnan(values).any(axis=0)
    area = (
        np.cos(np.deg2rad(data.lat.astype(float)))
        .clip(0)
        .broadcast_like(data[0])
        .transpose(*data.dims[1:])
        .values.ravel()[kept]
        if weighted
        else np.ones(kept.sum())
    )
    values = values[:, kept].astype(np.result_type(values, float))
    return values - center * values.mean(axis=0), np.sqrt(area / area.mean())


def eigenvalues(data, count, **options):
    values, roots = matrix(data, **options)
    return np.linalg.svd(values * roots, compute_uv=False)[:count] ** 2 / (len(values) - 1)


def cells(maps):
    """Maps as (mode, cell), without land."""
    values = maps.values.reshape(len(maps), -1)
    return values[:, ~np.isnan(values[0])]


def assert_close(actual, expected, tolerance=1e-8):
    """To a share of the largest value, with NaN in the same places."""
    if isinstance(actual, xr.DataArray) and isinstance(expected, xr.DataArray):
        actual = actual.transpose(*expected.dims)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.nanmax(np.abs(expected)))


def assert_same_up_to_sign(actual, expected, tolerance=1e-7):
    """Column by column."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    turn = (actual.conj() * expected).sum(axis=0)
    assert_close(actual * turn / abs(turn), expected, tolerance)


def counting_reads(data, chunks):
    """The field on dask, and how often each chunk has been computed."""
    reads = Counter()

    def read(block, block_id=None):
        reads[block_id] += 1
        return block

    lazy = da.from_array(data.values, chunks)
    return data.copy(data=lazy.map_blocks(read, meta=lazy._meta, name=f"read-{id(reads)}")), reads


@contextmanager
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", eofkit.EofWarning)
        yield


def reloaded(result, folder):
    result.to_netcdf(folder / "saved.nc")
    return eofkit.open_modes(folder / "saved.nc")


def published_index(path):
    """A table of a year and twelve values a line, as a monthly series."""
    rows = [line.split() for line in path.read_text().splitlines()]
    table = np.array([row for row in rows if len(row) == 13 and row[0].isdigit()], float)
    values = table[:, 1:].ravel()
    time = xr.date_range(f"{table[0, 0]:.0f}", periods=len(values), freq="MS")
    return xr.DataArray(np.where(abs(values) > 90, np.nan, values), {"time": time})


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on the PATH")
