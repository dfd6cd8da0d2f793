"""Choosing a field from a Dataset, and gathering onto it what its producer left lying beside it."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.corners import corner_coords
from eofkit._coordinates.dates import decoded, holds_dates
from eofkit._coordinates.stamps import CENTRED_NOTE, centre_stamps, is_centred
from eofkit._coordinates.vertical import thickness_coords
from eofkit._errors import Code, EofError, remember, warn

_POINTERS = ("bounds", "climatology", "grid_mapping", "cell_measures", "formula_terms", "ancillary_variables")
_HELPER_NAME = re.compile(r"(.*_)?(bnds|bounds?|vertices|mask|lsm|landmask|area|gw|datesec)(_.*)?", re.IGNORECASE)
_WRF_TIME = "%Y-%m-%d_%H:%M:%S"


def field_names(dataset: xr.Dataset) -> list[str]:
    """The variables that are real fields: not bounds, masks, areas, positions or grid mappings."""
    pointed = {
        name for value in dataset.variables.values() for key in _POINTERS for name in axes.pointed_to(value, key)
    }
    names = [
        str(name)
        for name, value in dataset.data_vars.variables.items()
        if value.dtype.kind in "fiuc" and value.ndim and name not in pointed and "cf_role" not in value.attrs
        and not _HELPER_NAME.fullmatch(str(name)) and not axes.is_cell_area(name, value)
        and not any(axes.is_geographic(role, name, value) for role in ("latitude", "longitude"))
    ]  # fmt: skip
    # Where some change in time and space, the static ones and the plain series are their companions.
    timed = [name for name in names if axes.has_time(dataset.variables[name].dims, dataset.coords.variables)] or names
    return (
        [name for name in timed if dataset.variables[name].ndim > 1]
        or timed
        or [str(name) for name in dataset.data_vars]
    )


def pick(dataset: xr.Dataset, name: Hashable | None) -> xr.DataArray:
    """The named field, or the only one, with its positions, areas and dates as coordinates."""
    if name is None:
        names = (
            [dataset.attrs["eofkit_field"]] if dataset.attrs.get("eofkit_field") in dataset else field_names(dataset)
        )
        if len(names) != 1:
            found = f"There are several fields: {', '.join(names)}" if names else "There is no field"
            example = (names or ["sst"])[0]
            raise EofError(f"{found}. Name one, as in ", Code(f"ds.eof.fit({example!r})", f"--var {example}"), ".")
        name = names[0]
    if name not in dataset.data_vars:
        raise EofError(f"There is no variable {name!r}. The fields are: {', '.join(field_names(dataset))}.")
    field = dataset[name]
    pointed = [
        word
        for key in ("cell_measures", "grid_mapping", "coordinates")
        for word in axes.pointed_to(field.variable, key)
    ]
    extra: dict[Any, xr.Variable] = {}
    for other, value in dataset.data_vars.variables.items():
        if other == name or not set(value.dims) <= set(field.dims):
            continue
        if other in axes.pointed_to(field.variable, "cell_measures") or axes.is_cell_area(other, value):
            extra[other] = value.copy(deep=False)
            extra[other].attrs["standard_name"] = "cell_area"
        elif other in pointed and "grid_mapping_name" in value.attrs:
            extra[other] = xr.Variable((), np.int32(0), value.attrs)
        elif any(
            axes.is_geographic(role, other, value) and not _has(field, role) for role in ("latitude", "longitude")
        ):
            extra[other] = value
        elif value.ndim == 1 and axes.time_name(field.coords.variables, str(value.dims[0])) is None:
            dates = _as_dates(value)
            if dates is not None and value.dims[0] not in field.coords and axes.has_time(value.dims, {}):
                extra[other] = dates
    field = field.assign_coords(extra) if extra else field
    extra = {**corner_coords(field, dataset), **thickness_coords(field, dataset)}
    return centre_stamps(field.assign_coords(extra) if extra else field, dataset)


def _has(field: xr.DataArray, role: str) -> bool:
    return any(axes.is_geographic(role, name, value) for name, value in field.coords.variables.items())


def _as_dates(variable: xr.Variable) -> xr.Variable | None:
    if variable.dtype.kind in "SU":
        parsed = pd.to_datetime(variable.values.astype(str), format=_WRF_TIME, errors="coerce")
        return None if parsed.hasnans else xr.Variable(variable.dims, parsed.to_numpy())
    return decoded(variable) if holds_dates(decoded(variable)) else None


def tidy(field: xr.DataArray, sample_dims: tuple[str, ...]) -> xr.DataArray:
    """Refuse what is not a decoded numeric field, and leave one unmoving latitude and longitude on it."""
    label = "The field" if field.name is None else repr(field.name)
    if field.dtype.kind not in "fiucb":
        raise EofError(f"{label} holds {field.dtype}, not numbers. Convert it with ", Code(".astype(float)"), ".")
    if not field.size:
        raise EofError(f"{label} is empty: its sizes are {dict(field.sizes)}. Check the selection that made it.")
    if odd := [dim for dim in field.dims if not isinstance(dim, str)]:
        raise EofError(f"The dimension names {odd} are not strings. Rename them with ", Code(".rename()"), ".")
    if "scale_factor" in field.attrs or "add_offset" in field.attrs:
        raise EofError(
            f"{label} is still packed (it has a scale_factor or add_offset). Decode it with ",
            Code("xr.decode_cf(ds)"),
            ".",
        )
    for key in ("_FillValue", "missing_value"):  # still among the attributes where nothing was decoded
        fills = np.atleast_1d(field.attrs.get(key, []))
        if fills.dtype.kind in "fiu" and np.isfinite(fills).any():
            field = field.where(~field.isin(fills.astype(field.dtype) if field.dtype.kind == "f" else fills))
    stacked = [dim for dim in field.dims if isinstance(field.indexes.get(dim), pd.MultiIndex)]
    field = field.reset_index(stacked) if stacked else field
    for dim in set(sample_dims) & field.coords.keys():
        stamps = field.coords.variables[dim]
        if getattr(field.indexes.get(dim), "tz", None):  # months and seasons go by the local clock
            field = field.assign_coords({dim: (dim, field.indexes[dim].tz_localize(None), stamps.attrs)})
        if is_centred(stamps):
            remember(CENTRED_NOTE)
    listed = axes.pointed_to(field.variable, "coordinates")
    for role in ("latitude", "longitude"):
        found = {
            name: value
            for name, value in field.coords.variables.items()
            if value.ndim > 1 and axes.is_geographic(role, name, value)
        }
        if found.keys() & listed:
            field = field.drop_vars(found.keys() - listed)
        for name in found.keys() & field.coords.keys():
            moving = [dim for dim in found[name].dims if dim in sample_dims]
            if moving and len(moving) < found[name].ndim:
                first = found[name].isel(dict.fromkeys(moving, 0)).compute()
                last = found[name].isel(dict.fromkeys(moving, -1)).compute()
                if not np.allclose(first.values, last.values, atol=1e-4, rtol=0, equal_nan=True):
                    warn(
                        "The grid moves in time. Cells are followed by their place in the grid, and mapped at their"
                        " first position."
                    )
                field = field.assign_coords({name: first})
    return field
