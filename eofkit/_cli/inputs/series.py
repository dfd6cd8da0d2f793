"""--regress-out: time series from NetCDF or CSV."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from eofkit._coordinates.variables import field_names, pick
from eofkit._errors import EofError, Option, counted, notice
from eofkit._io.opening import expand, open_file
from eofkit._io.run_names import SUFFIXES
from eofkit._preprocessing.screening import first_bad_value

_FORM = "Each line must be a date, as in 1980-01 or 1980-01-15, and then its values"


def read_series(path: Path) -> list[xr.DataArray]:
    """Every series in a file: a CSV's columns, a saved result's PCs, or a NetCDF file's variables."""
    path = expand(path)[0]
    series = _from_netcdf(path) if path.suffix.lower() in SUFFIXES else _from_csv(path)
    for each in series:
        values = each.values[~np.isnan(each.values), None].astype(float)
        if values.size and (bad := first_bad_value(values, values.min(axis=0), values.max(axis=0))):
            raise EofError(
                f"In {path}, {each.name} has the value {bad[2]:g}, which looks like a code for missing. Remove it."
            )
    if len(series) > 1:
        notice(f"Regressing out all {len(series)} series of {path}: {', '.join(str(each.name) for each in series)}.")
    return series


def _from_netcdf(path: Path) -> list[xr.DataArray]:
    with open_file(path) as dataset:
        if "pcs" in dataset and "mode" in dataset["pcs"].dims:
            pcs = dataset["pcs"].load()
            return [pcs.sel(mode=number, drop=True).rename(f"pc{number}") for number in pcs["mode"].values]
        series = [pick(dataset, name).squeeze(drop=True).load() for name in field_names(dataset)]
    if not series or any(each.ndim != 1 for each in series):
        shapes = ", ".join(f"{each.name} {each.dims}" for each in series) or "nothing"
        raise EofError(
            Option("regress_out"), f" takes series along time, and {path} holds {shapes}. Average over space."
        )
    return series


def _from_csv(path: Path) -> list[xr.DataArray]:
    try:
        table = pd.read_csv(
            path, sep=None, engine="python", header=None, dtype=str, encoding="utf-8-sig", skipinitialspace=True
        )
    except (ValueError, csv.Error) as error:
        raise EofError(f"{path} cannot be read as a CSV table in UTF-8 ({error}). {_FORM}.") from error
    table = table.dropna(how="all").dropna(how="all", axis=1).apply(lambda column: column.str.strip())
    if table.shape[1] < 2 or len(table) < 2:
        raise EofError(f"{path} has {counted(len(table), 'row')} and {counted(table.shape[1], 'column')}. {_FORM}.")
    names = [f"{path.stem}{number if table.shape[1] > 2 else ''}" for number in range(1, table.shape[1])]
    if not str(table.iloc[0, 0])[:1].isdigit():
        names, table = list(table.iloc[0, 1:]), table.iloc[1:]
    text, cells = table.iloc[:, 0], table.iloc[:, 1:]
    # Only dates that begin with the year: 01/02/1980 could be in January or February.
    dates = pd.to_datetime(text.where(text.str.fullmatch(r"\d{4}([-/]\d.*|\d{4})?")), format="ISO8601", errors="coerce")
    values = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    for wrong, problem in (
        (dates.isna(), "does not begin with a date"),
        (dates.duplicated(), "repeats a date"),
        ((~np.isfinite(values) & cells.notna()).any(axis=1), "has a value that is not a number such as -0.25"),
    ):
        if wrong.any():
            row = " ".join(table.loc[wrong.idxmax()].dropna())
            raise EofError(f"In {path}, the row {row!r:.80} {problem}. {_FORM}.")
    time = {"time": dates.dt.tz_localize(None).to_numpy()}
    return [
        xr.DataArray(values[column].to_numpy(), time, name=name).sortby("time").dropna("time")
        for name, column in zip(names, values, strict=True)
    ]
