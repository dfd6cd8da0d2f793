"""The envelope that every saved result shares: version stamp, atomic writing, exact labels."""

import json
import os
from pathlib import Path
from typing import Any

import cftime
import numpy as np
import xarray as xr

from eofkit._errors import EofError
from eofkit._files import atomic
from eofkit._version import __version__

FORMAT = 2
_RESTORE = "eofkit_restore"
# Readers act on these, so the input's own values are kept out of their way.
_ACTIVE_ATTRS = ("units", "calendar")


def stamp(dataset: xr.Dataset, kind: str, number: int = 1) -> xr.Dataset:
    """Mark a flat Dataset as a result of this `kind`, noting what NetCDF alone would not give back."""
    dataset = dataset.copy()
    dataset.attrs |= {
        "Conventions": "CF-1.8",
        "eofkit_format": number,
        "eofkit_kind": kind,
        "eofkit_version": __version__,
    }
    for name, variable in dataset.variables.items():
        variable.encoding = {"_FillValue": None} if name in dataset.dims else {}
        restore: dict[str, Any] = {}
        if variable.dtype.kind in "MmUS":
            restore["dtype"] = variable.dtype.str
        elif variable.dtype.kind == "O" and variable.size:
            first = variable.values.flat[0]
            restore["dtype"] = "cftime" if isinstance(first, cftime.datetime) else "object"
        elif " since " in str(variable.attrs.get("units")):
            restore["attrs"] = {key: variable.attrs.pop(key) for key in _ACTIVE_ATTRS if key in variable.attrs}
        if restore:
            variable.attrs[_RESTORE] = json.dumps(restore)
    return dataset


def write(dataset: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a stamped Dataset, compressed and atomically."""
    dataset = dataset.copy()
    for variable in dataset.variables.values():
        if variable.dtype.kind in "fiu" and variable.size > 256:
            variable.encoding |= {"zlib": True, "complevel": 1, "shuffle": True}
    with atomic(path) as partial:
        try:
            dataset.to_netcdf(partial, engine="netcdf4")
        except (OSError, RuntimeError) as error:
            raise EofError(f"Cannot write {path}: {error}. Check its folder's free space and rights.") from error


def read(path: str | os.PathLike[str]) -> xr.Dataset:
    """Load a saved result whole; its kind is in `attrs["eofkit_kind"]`."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise EofError(f"There is no file {path}.")
    try:
        with xr.open_dataset(file, engine="netcdf4", decode_times=False, decode_timedelta=False) as dataset:
            _check_format(dataset, file)
            dataset.load()
    except (OSError, RuntimeError) as error:
        raise EofError(
            f"{path} cannot be read as NetCDF: it is truncated, damaged or another kind of file ({error}). "
            "Copy it again, or repeat the fit."
        ) from error
    restored = {name: _restore(variable) for name, variable in dataset.variables.items()}
    coords = {name: restored.pop(name) for name in dataset.coords}
    return xr.Dataset(restored, coords, dataset.attrs)


def _check_format(dataset: xr.Dataset, path: Path) -> None:
    number = dataset.attrs.get("eofkit_format")
    if not isinstance(number, int | np.integer):
        raise EofError(f"{path} is not an eofkit result. To analyse it, use eofkit.open_field or `eofkit fit`.")
    if number > FORMAT:
        raise EofError(
            f"{path} has format {number}, from a newer eofkit; this one reads up to format {FORMAT}. Upgrade eofkit."
        )


def _restore(stored: xr.Variable) -> xr.Variable:
    variable = stored.to_base_variable()
    restore = json.loads(variable.attrs.pop(_RESTORE, "{}"))
    variable.attrs |= restore.get("attrs", {})
    dtype = restore.get("dtype")
    if dtype == "cftime":
        variable = xr.coders.CFDatetimeCoder(use_cftime=True).decode(variable)
    elif dtype:
        kind = np.dtype(dtype).kind
        if kind in "Mm":
            unit: Any = np.datetime_data(dtype)[0]
            coder = xr.coders.CFDatetimeCoder if kind == "M" else xr.coders.CFTimedeltaCoder
            variable = coder(time_unit=unit).decode(variable)
        variable = variable.copy(data=variable.values.astype(dtype))
    return xr.Variable(variable.dims, variable.values, variable.attrs)
