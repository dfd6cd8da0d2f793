"""Cell weights: areas, before any square root or scaling."""

from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.geography import Geography
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.matching import match
from eofkit._errors import EofError, Option, counted, warn


def automatic(space: Layout, geography: Geography) -> tuple[xr.Variable, str]:
    """The weights of a whole grid, and their description."""
    if geography.kind != "rectilinear":
        for name, value in space.coords.items():
            if value.ndim and axes.is_cell_area(name, value):
                return value.astype(float), f"cell area ({name})"
    if geography.kind == "curvilinear":
        return geography.areas(), "area derived from the 2-D coordinates"
    if geography.kind == "rectilinear" and geography.lat is not None and geography.lat.ndim:
        return geography.areas(), "cos(latitude) x spacing"
    for name, value in space.coords.items():
        if value.dims == (name,) and (value.attrs.get("standard_name") == "grid_latitude" or name == "rlat"):
            return Geography(value.astype(float), None).areas(), "cos(rotated latitude) x spacing"
        if value.ndim and geography.lat is None and axes.is_geographic("latitude", name, value):
            warn(f"{name!r} reaches {np.abs(value.values).max():g}, so it is no latitude; all cells get equal weights.")
    if geography.kind == "rectilinear":
        return geography.areas(), "longitude spacing"
    return xr.Variable((), 1.0), "equal"


def given(weights: Any, space: Layout) -> np.ndarray:
    """The user's weights, one a cell; NaN where they do not reach."""
    if not isinstance(weights, xr.DataArray):
        raise EofError(
            f"weights must be 'auto', None, a DataArray or a variable's name, not {type(weights).__name__}: "
            "they are matched by coordinates. Wrap them in xr.DataArray."
        )
    found = match(Layout.of(weights, weights.dims), space, "The weights array", broadcast=True)
    weights = weights.squeeze([dim for dim in weights.dims if dim not in found.source.dims and weights.sizes[dim] == 1])
    if extra := [dim for dim in weights.dims if dim not in found.source.dims]:
        raise EofError(
            f"The weights vary along {extra}, which is not among the space dimensions {space.dims}. Select one value"
            " of it."
        )
    values = weights.transpose(*found.source.dims).values.astype(float).ravel()
    # Single-precision cos(90) is a little under zero.
    negative = values < -1e-6 * np.nanmax(np.abs(values), initial=0)
    if negative.any() or np.isinf(values).any():
        bad = negative | np.isinf(values)
        raise EofError(
            f"The weights are negative or infinite in {counted(int(bad.sum()), 'place')}, first at "
            f"{found.source.spell(int(bad.argmax()))} ({values[bad.argmax()]:g}). Weights are areas; mend them, "
            "or pass ",
            Option("weights", "auto"),
            ".",
        )
    source = found.sources[np.arange(space.size), found.shares.argmax(axis=1)]
    return np.where((source >= 0) & (found.shares.max(axis=1) == 1), np.maximum(values[source], 0), np.nan)
