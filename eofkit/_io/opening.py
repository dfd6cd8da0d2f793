"""Opening NetCDF files, GRIB files and Zarr stores as one lazy field."""

import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import xarray as xr

from eofkit._coordinates.time.checks import report_gaps
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, recording
from eofkit._io.datasets import open_file
from eofkit._io.file_groups import open_groups
from eofkit._io.joining import join
from eofkit._io.remote.urls import InputPath, Url, input_path
from eofkit._locking import NETCDF_LOCK
from eofkit._progress import bar
from eofkit._storage.budget import budget

__all__ = ["Missing", "Paths", "expand", "open_field", "open_file", "parse_missing"]

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Missing = float | Sequence[float] | None


def expand(paths: Paths) -> list[InputPath]:
    """A name that exists is taken as it is, brackets and all; any other is a glob."""
    found: list[InputPath] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = input_path(given)
        if not (matches := path.matches() if isinstance(path, Url) else _matches(path)):
            raise EofError(f"No file matches {str(path if isinstance(path, Url) else given)!r}. Check the path.")
        found += matches
    if not found:
        raise EofError("The list of files is empty. Give at least one path.")
    return found


def _matches(path: Path) -> list[Path]:
    return [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207


def parse_missing(missing: Missing) -> tuple[float, ...]:
    try:
        codes = np.ravel(() if missing is None else missing)
    except ValueError:  # lists of different lengths
        codes = np.empty(0, object)
    if codes.dtype.kind not in "fiu":
        raise EofError(Option("missing", missing), " must be a number or a list of numbers, such as -1000.")
    return tuple(float(code) for code in codes if not np.isnan(code))


def open_field(
    paths: Paths,
    variable: str | None = None,
    *,
    memory: str | int | None = None,
    overlap: Literal["raise", "first", "last"] = "raise",
    missing: Missing = None,
) -> xr.DataArray:
    """Open NetCDF files, GRIB files, Zarr stores or CPT's text files as one lazy field, joined in time order.

    The files must agree in grid and calendar. Their units are converted to those of the first. Fill values, and
    values outside a declared valid range, become NaN.

    Parameters
    ----------
    paths : path, glob, URL or list of them
        A name that exists is taken as it is; any other is a glob. URLs of NetCDF files and Zarr stores, such as
        ``https://`` and ``s3://``, need the ``remote`` extra.
    variable : str, optional
        May be left out where the files hold only one field. A variable in a group is named by its path, as in
        ``"Grid/t"``.
    memory : str or int, optional
        The budget of the analysis to come, such as ``"2GB"``, which keeps the dask chunks small enough for it.
    overlap : {"raise", "first", "last"}
        Which run supplies a step that two hold: the one that starts first, or the one that starts last. Runs that
        start together count in the order given. By default an overlap raises `EofError`.
    missing : float or list of float, optional
        Further values that mean missing, such as ``-1000``, which the files do not declare. They are in the units of
        each file, after unpacking.

    Returns
    -------
    xarray.DataArray
        On dask, with its positions, cell areas and dates as coordinates. No file is left open.

    Examples
    --------
    >>> import eofkit
    >>> import tempfile
    >>> sst = eofkit.sample("sst").surface_temperature
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sst[:24].to_netcdf(f"{folder}/early.nc")
    ...     sst[24:48].to_netcdf(f"{folder}/late.nc")
    ...     eofkit.open_field(f"{folder}/*.nc").sizes["time"]
    48
    """
    if not isinstance(overlap, str) or overlap not in ("raise", "first", "last"):
        raise EofError(Option("overlap", overlap), " is not valid. Pass 'raise', 'first' or 'last'.")
    if not isinstance(variable, str | None):
        raise EofError(f"The variable must be one name, such as 'sst', not {variable!r}. Open each on its own.")
    files, size, codes = expand(paths), budget(memory), parse_missing(missing)
    # The lock is held throughout, since xarray also changes the warning filters, which all threads share.
    with recording(), NETCDF_LOCK:
        with bar("opening", len(files)) as progress:
            groups = list(open_groups(files, variable, size, progress.update))
        if codes:
            for group in groups:
                group.parts[:] = [replace(part, decoding=part.decoding.with_missing(codes)) for part in group.parts]
        field = join(groups, overlap, size)
        report_gaps(Samples.time_axis(field))
    return field
