"""Results, tables and figures, each written whole or not at all."""

import platform
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from eofkit._cli.messages import Call
from eofkit._files import atomic
from eofkit._format import netcdf
from eofkit._version import __version__

_LIBRARIES = ("numpy", "scipy", "xarray", "dask", "netCDF4")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@cache
def versions() -> str:
    libraries = (f"{name} {version(name)}" for name in _LIBRARIES)
    return ", ".join([f"eofkit {__version__}", f"Python {platform.python_version()}", *libraries])


def write_result(dataset: xr.Dataset, path: Path, call: Call) -> None:
    """Write NetCDF that records the command line, the versions and every warning."""
    notes = dict.fromkeys([*map(str, call.notes), *str(dataset.attrs.get("notes", "")).splitlines()])
    attrs = {"history": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}: {call.line}", "versions": versions()}
    netcdf.write(dataset.assign_attrs(attrs | ({"notes": "\n".join(notes)} if notes else {})), path)


def write_table(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as partial:
        table = table.rename(columns=_as_text)
        for name in table.select_dtypes(exclude=["number", "datetime", "timedelta"]):
            table[name] = pd.Series([_as_text(cell) for cell in table[name]], table.index, object)
        table.to_csv(partial, index=False, errors="backslashreplace")


def _as_text(cell: Any) -> Any:
    """The apostrophe stops a spreadsheet from running a label as a formula."""
    cell = cell.decode(errors="replace") if isinstance(cell, bytes) else cell
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def pcs_table(pcs: xr.DataArray) -> pd.DataFrame:
    """One row for each sample: its labels, then `pc1`, `pc2`..."""
    columns = {f"pc{number}": pcs.sel(mode=number, drop=True) for number in pcs["mode"].values}
    series = xr.Dataset(columns)
    if not series.dims:  # a single map
        series = series.expand_dims("sample")
    table = series.to_dataframe().reset_index()
    return table[[*(name for name in table if name not in columns), *columns]]


def write_figure(draw: Callable[[], Any], path: Path, file_format: str | None = None, dpi: int = 200) -> None:
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    figure = draw()
    try:
        with atomic(path) as partial:
            figure.savefig(partial, format=file_format or path.suffix[1:].lower(), dpi=dpi)
    finally:
        pyplot.close(figure)
