"""A time series that users bring, such as a climate index, and its values at a record's dates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.time.pairing import pair
from eofkit._errors import Code, EofError, Option
from eofkit._preprocessing.fields.seasons import seasonal_means

SeriesLike = xr.DataArray | pd.Series


@dataclass(frozen=True, eq=False)
class Series:
    """A copy of the values, one for each of `samples`, whose last dimension is time."""

    name: str
    samples: Layout
    values: np.ndarray

    @staticmethod
    def of(series: Any, option: str, name: str = "series") -> "Series":
        if isinstance(series, pd.Series):
            index = series.index.rename("year" if str(series.index.name).lower() == "year" else "time")
            series = xr.DataArray(series.to_numpy(na_value=np.nan), [index.to_flat_index()], [index.name], series.name)
        if not isinstance(series, xr.DataArray) or not series.ndim or series.dtype.kind not in "fiub":
            raise EofError(
                Option(option),
                f" needs a DataArray or a pandas Series of numbers, whose dates can be matched, not {series!r:.60}.",
            )
        time = axes.find_time(series.dims, series.coords.variables, strict=False) or series.dims[-1]
        series = series.squeeze([dim for dim, size in series.sizes.items() if size == 1 and dim != time], drop=True)
        values = np.array(series.transpose(..., time).values, float).ravel()
        if np.isinf(values).any():
            raise EofError(Option(option), " has infinite values. Mark them as missing, with ", Code(".where()"), ".")
        dims = sorted(series.dims, key=lambda dim: dim == time)
        return Series(name if series.name is None else str(series.name), Layout.of(series, dims), values)

    def at(self, samples: Layout, time: str | None, season: str | None = None) -> np.ndarray:
        """A value for each of the samples, matched by date, and NaN where there is none."""
        own, own_time = self, self.samples.dims[-1]
        dates = axes.dates_of(own.samples, own_time)
        if season and dates and dates.resolution != "yearly":
            means = seasonal_means(own.samples.label(own.values), own_time, season, quiet=True)
            own = Series(self.name, Layout.of(means, means.dims), means.values.ravel())
        if extra := [dim for dim in own.samples.dims[:-1] if dim not in samples.dims]:
            raise EofError(
                f"The series {self.name!r} also varies along {extra}, which is not among the sample dimensions "
                f"{samples.dims}. Select one value of it, or average over it."
            )
        samples, time = along_time(samples, time, own_time)
        wanted = samples.only([*own.samples.dims[:-1], time])
        mine, theirs = pair(wanted, time, own.samples, own_time, report=False)
        values = np.full(wanted.size, np.nan, own.values.dtype)
        values[wanted.positions(mine)] = own.values[own.samples.positions(theirs)]
        return samples.flat(xr.Variable(wanted.dims, values.reshape(wanted.shape)))


def along_time(samples: Layout, time: str | None, default: str) -> tuple[Layout, str]:
    """The samples, with a single map's date as a dimension of length 1."""
    if time is not None:
        return samples, time
    name = axes.time_name(samples.coords, None) or default
    dated = {name: samples.coords[name].set_dims(name)} if name in samples.coords else {}
    return replace(samples + Layout((name,), (1,), {}), coords=samples.coords | dated), name


def parse_series(option: str, given: Any) -> tuple[Series, ...]:
    if isinstance(given, xr.Dataset | pd.DataFrame):
        given = [given[name] for name in given]
    listed = given if isinstance(given, list | tuple) and given else [given]
    return tuple(
        each if isinstance(each, Series) else Series.of(each, option, f"series {number}")
        for number, each in enumerate(listed, 1)
    )
