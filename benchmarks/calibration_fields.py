"""The fields on which the tests are calibrated: noise of several kinds, and signals to add to it."""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy.signal
import xarray as xr

import eofkit

N_TIME, N_CELLS = 240, 40
# Makes a monthly field of unit variance. Unless it is coherent, its cells are independent.
Noise = Callable[..., xr.DataArray]


def red(rng: np.random.Generator, shape: tuple[int, ...], r: float) -> np.ndarray:
    """AR(1) series of unit variance."""
    innovations = rng.normal(size=shape)
    innovations[0] /= np.sqrt(1 - r**2)
    return scipy.signal.lfilter([np.sqrt(1 - r**2)], [1, -r], innovations, axis=0)


def monthly(values: np.ndarray) -> xr.DataArray:
    time = (np.datetime64("1950-01") + np.arange(len(values))).astype("M8[s]")
    return xr.DataArray(values, {"time": time}, ("time", "cell")[: values.ndim])


def wave(number: int, kind: Callable[[np.ndarray], np.ndarray] = np.cos) -> np.ndarray:
    """A pattern with a mean square of 1."""
    return np.sqrt(2) * kind(2 * np.pi * number * np.arange(N_CELLS) / N_CELLS)


def synthetic(
    rng: np.random.Generator,
    *,
    r: float,
    season: float = 0,
    gaps: float = 0,
    is_coherent: bool = True,
    n_time: int = N_TIME,
) -> xr.DataArray:
    """A coherent field has three modes, with 40%, 15% and 5% of the variance."""
    values = red(rng, (n_time, N_CELLS), r)
    if is_coherent:
        modes = red(rng, (n_time, 3), r) * np.sqrt([0.4, 0.15, 0.05])
        values = np.sqrt(0.4) * values + modes @ np.array([wave(1), wave(2), wave(3)])
    size = 1 + season * np.cos(2 * np.pi * np.arange(n_time) / 12)
    values *= size[:, None] / np.sqrt(np.mean(size**2))
    return monthly(np.where(rng.random(values.shape) < gaps, np.nan, values))


def data_file(name: str) -> Path:
    return Path(os.environ["EOFKIT_TEST_DATA"]) / name


@cache
def pressure() -> xr.DataArray:
    """NCEP's monthly sea level pressure, 1950 to 2019, without its annual cycle and trend."""
    field = eofkit.open_field(data_file("fields/ncep_slp_nh_monthly_1948_2025.nc")).sel(time=slice("1950", "2019"))
    return field.load().eof.anomalies(deseason=True, detrend=1)


@cache
def _years_of_pressure() -> np.ndarray:
    """As (year, month, cell), from July to June so that winters stay whole."""
    values = pressure().sel(lat=[45, 65], method="nearest").values
    values = values[..., np.linspace(0, values.shape[2], N_CELLS // 2, endpoint=False).astype(int)]
    return (values[6:-6] / values.std()).reshape(-1, 12, N_CELLS).astype(float)


def real(rng: np.random.Generator, *, is_coherent: bool = True, n_time: int = N_TIME) -> xr.DataArray:
    """Years of real pressure, drawn at random: for all cells together, or for each on its own."""
    years = _years_of_pressure()
    # A year that came twice would be a pattern in time. A long record is for spreads, which need the replacement.
    orders = [
        rng.choice(len(years), n_time // 12, replace=n_time > N_TIME) for _ in range(1 if is_coherent else N_CELLS)
    ]
    drawn = np.transpose(orders)[:, None]
    return monthly(np.take_along_axis(years, drawn, 0).reshape(n_time, N_CELLS))


NOISES: dict[str, Noise] = {
    "White": partial(synthetic, r=0),
    "Red": partial(synthetic, r=0.8),
    "Seasonal": partial(synthetic, r=0.3, season=0.6),
    "Gaps": partial(synthetic, r=0.5, gaps=0.25),
} | ({"Real": real} if "EOFKIT_TEST_DATA" in os.environ else {})
