"""The benchmarks' planted fields: a power-law spectrum over noise, in float32, with 30% land."""

from collections.abc import Iterator
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

N_PLANTED = 100
_ZLIB = {"zlib": True, "complevel": 4, "shuffle": True}
ENCODINGS = {
    "plain": {},
    "zlib": _ZLIB,
    "zlib and checksums": _ZLIB | {"fletcher32": True},
    # As ERA5 is packed.
    "int16 and zlib": _ZLIB | {"dtype": "int16", "scale_factor": 0.002, "add_offset": 285.0, "_FillValue": -32767},
}


def slabs(shape: tuple[int, int, int], height: int, seed: int = 0) -> Iterator[xr.DataArray]:
    """The field, `height` time steps at a time. Fields of one length share their series, and so are coupled."""
    n_time, n_lat, n_lon = shape
    rng = np.random.default_rng(seed)
    series = np.random.default_rng(n_time).standard_normal((n_time, N_PLANTED), "f4")
    series *= np.arange(1, N_PLANTED + 1, dtype="f4") ** -0.7
    maps = rng.standard_normal((N_PLANTED, n_lat * n_lon), "f4")
    mean = np.where(rng.random(n_lat * n_lon) < 0.3, np.nan, 285 + 5 * rng.normal(size=n_lat * n_lon)).astype("f4")
    time = xr.date_range("1900-01-01", periods=n_time, freq="MS" if n_time < 4000 else "D")
    grid = {
        "lat": ("lat", (np.arange(n_lat) + 0.5) * 180 / n_lat - 90, {"units": "degrees_north"}),
        "lon": ("lon", np.arange(n_lon) * 360 / n_lon, {"units": "degrees_east"}),
    }
    for start in range(0, n_time, height):
        values = series[start : start + height] @ maps
        values += mean + 0.5 * rng.standard_normal(values.shape, "f4")
        coords = {"time": time[start : start + height], **grid}
        yield xr.DataArray(values.reshape(-1, n_lat, n_lon), coords, list(coords), "sst", {"units": "K"})


def files(folder: Path, shape: tuple[int, int, int], count: int, encoding: str = "plain", seed: int = 0) -> list[Path]:
    """The field in `count` files, which are written unless `folder` holds them already."""
    stem = f"{'x'.join(map(str, shape))}-{count}-{seed}-{encoding.replace(' ', '-')}"
    paths = [folder / f"{stem}-{index:04d}.nc" for index in range(count)]
    if not paths[-1].exists():
        for path, slab in zip(paths, slabs(shape, shape[0] // count, seed), strict=True):
            slab.to_netcdf(path, encoding={"sst": dict(ENCODINGS[encoding])})
    return paths


def hourly(n_days: int, n_lat: int = 721, n_lon: int = 1440) -> xr.DataArray:
    """Lazy hourly maps on ERA5's grid, six to a chunk. Ten planted modes are cheap enough to stand in for reading."""
    series = np.random.default_rng(0).standard_normal((24 * n_days, 10), "f4") * np.arange(1, 11, dtype="f4") ** -0.7
    lat, lon = np.linspace(90, -90, n_lat), np.arange(n_lon) * 360 / n_lon
    waves = np.arange(1, 11)[:, None]
    north, east = (np.cos(waves * np.deg2rad(each)).astype("f4") for each in (2 * lat, lon))

    def maps(own: np.ndarray) -> np.ndarray:
        values = (own[:, None, :] * north.T) @ east
        values += 285
        return values

    data = da.from_array(series, (6, -1)).map_blocks(maps, new_axis=2, chunks=(6, n_lat, n_lon), dtype="f4")
    coords = {"time": xr.date_range("2000-01-01", periods=24 * n_days, freq="h"), "lat": lat, "lon": lon}
    return xr.DataArray(data, coords, list(coords), "t2m", {"units": "K"})
