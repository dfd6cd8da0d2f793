"""Opening a climate index, or any other time series, from a text or NetCDF file."""

import os
import re

import xarray as xr

from eofkit._coordinates.time.bounds import without_partial_means
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.variables import field_names, pick
from eofkit._errors import EofError, recording
from eofkit._io.archives.run_files import SUFFIXES
from eofkit._io.datasets import kind_of
from eofkit._io.indices.cells import CALENDAR
from eofkit._io.indices.codes import without_codes
from eofkit._io.indices.dates import calendar_dates
from eofkit._io.indices.tables import table_series
from eofkit._io.opening import expand, open_file
from eofkit._io.remote.urls import InputPath, Url


def open_index(path: str | os.PathLike[str], column: str | None = None) -> xr.DataArray | xr.Dataset:
    r"""Read a climate index from a text or NetCDF file, as it is published.

    A text file has a row for each date, or a row for each year with its twelve months. Titles, notes and calendar
    columns are passed over. Codes for missing values, such as -99.99, become NaN whether or not the file declares
    them. Dates that could be read in two ways raise `EofError`.

    Parameters
    ----------
    path : str or Path
        A table of text, such as those of NOAA or a spreadsheet's CSV; a NetCDF file with variables along time alone;
        or a saved result, whose PCs are named ``pc1``, ``pc2`` and so on.
    column : str, optional
        The name of the one series to read, where the file has several.

    Returns
    -------
    xarray.DataArray or xarray.Dataset
        On ``time``, in memory, with NaN where it is missing. A Dataset if the file has several series and `column`
        names none. A series without a name takes that of the file.

    Examples
    --------
    >>> import eofkit
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "indices.csv")
    ...     _ = path.write_text("year,month,nao,pna\n1950,1,0.56,-3.65\n1950,2,0.01,-1.69\n1950,3,,-0.06\n")
    ...     eofkit.open_index(path, "nao").values.tolist()
    [0.56, 0.01, nan]
    """
    if not isinstance(path, str | os.PathLike) or not isinstance(column, str | None):
        raise EofError(f"Give one path and at most one column's name, not {path!r:.60} and {column!r:.60}.")
    series = read_series(path, column)
    if len(series) == 1:
        return series[0]
    try:
        return xr.merge(series, join="exact", compat="override").drop_attrs(deep=False)
    except ValueError:
        raise EofError(f"The series of {path} have different dates. Name one of: {_names(series)}.") from None


def read_series(given: str | os.PathLike[str], column: str | None = None) -> list[xr.DataArray]:
    """The named series, or all of them: a table's columns, a saved result's PCs, or a NetCDF file's variables."""
    path, *more = expand(given)
    if more:
        raise EofError(f"{len(more) + 1} files match {given}, such as {path} and {more[0]}. Name one of them.")
    with recording():
        try:
            if path.suffix.lower() in SUFFIXES or kind_of(path) not in ("table", "unknown"):
                return _netcdf_series(path, column)
            if isinstance(path, Url):
                raise EofError("A text file is read only from disk. Download it first.")
            return without_codes(_chosen(table_series(path), column))
        except (EofError, OSError) as error:
            parts = error.args if isinstance(error, EofError) else (f"{error.strerror}.",)
            raise EofError(f"Cannot read an index from {path}. ", *parts) from None


def _names(series: list[xr.DataArray]) -> str:
    return f"{', '.join(str(each.name) for each in series):.300}"


def _chosen(series: list[xr.DataArray], column: str | None) -> list[xr.DataArray]:
    if column is None:
        return series
    found = [each for each in series if each.name == column]
    found = found or [each for each in series if str(each.name).lower() == column.lower()]
    if len(found) != 1:
        raise EofError(f"It has no series {column!r}. Name one of: {_names(series)}.")
    return found


def _netcdf_series(path: InputPath, column: str | None) -> list[xr.DataArray]:
    with open_file(path) as dataset:
        if "pcs" in dataset and "mode" in dataset["pcs"].dims:
            pcs = dataset["pcs"].load()
            series = [pcs.sel(mode=number, drop=True).rename(f"pc{number}") for number in pcs["mode"].values]
            return [_on_time(each) for each in _chosen(series, column)]
        names = [name for name in field_names(dataset) if not re.fullmatch(CALENDAR, name)]
        names = [column] if column and column in dataset.data_vars else names
        series = _chosen([without_partial_means(pick(dataset, name)).squeeze(drop=True) for name in names], column)
        if not series or any(each.ndim != 1 for each in series):
            shapes = ", ".join(f"{each.name} {each.dims}" for each in series) or "nothing"
            raise EofError(f"eofkit takes series along time, and the file holds {shapes}. Average over space.")
        return without_codes([_on_time(each.load()) for each in series])


def _on_time(series: xr.DataArray) -> xr.DataArray:
    """With its dates as the dimension `time`. Samples without dates keep their labels."""
    samples = Samples.time_axis(series)
    if samples.time is None or samples.time == samples.date_name == "time":
        return series
    if samples.dates is not None:
        dates = xr.Variable(samples.time, samples.dates.values, series[samples.date_name].attrs)
    elif samples.years is not None:
        dates = xr.Variable(samples.time, calendar_dates(samples.years).to_numpy())
    else:
        return series
    series = series.drop_vars([str(samples.date_name), samples.time, "time"], errors="ignore")
    return series.assign_coords(time=dates).swap_dims({samples.time: "time"})
