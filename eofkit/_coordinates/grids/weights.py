"""Cell weights: areas, before any square root or scaling."""

from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.grids.areas import MISSING_AREAS, cell_areas
from eofkit._coordinates.grids.geography import Geography
from eofkit._coordinates.grids.grid_mapping import is_mapping
from eofkit._coordinates.grids.matching import match
from eofkit._coordinates.layout import Layout
from eofkit._errors import Code, EofError, Option, counted, notice, warn


def automatic(space: Layout, geography: Geography) -> tuple[xr.Variable, str]:
    """The weights of a whole grid, and their description."""
    areas, description, is_exact = cell_areas(space, geography)
    lacking = space.coords.get(MISSING_AREAS)
    if lacking is not None and not is_exact:
        message = f"The field names {lacking.attrs['long_name']!r} as its cell areas, but does not come with them"
        remedy = ". To use them, pass the Dataset that holds both, or ", Code("weights=areas", "--weights NAME"), "."
        if description == "equal":
            warn(f"{message}, so all cells get equal weights", *remedy)
        else:
            notice(f"{message}, so they are estimated from the coordinates", *remedy)
    for name, value in space.coords.items():
        if geography.lat is None and value.ndim and axes.is_geographic("latitude", name, value):
            warn(
                f"{name!r} reaches {np.abs(value.values).max():g}, too far for a latitude; all cells get equal weights."
            )
        if description == "equal" and not geography.dims and is_mapping(value) and len(space.dims) > 1:
            warn(
                f"The grid mapping {name!r} gives no positions, so all cells get equal weights. Check its attributes,"
                " and the standard names and units of the x and y axes."
            )
    return areas, description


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
            f"{found.source.spell(int(bad.argmax()))} ({values[bad.argmax()]:g}). Weights are areas; correct them, "
            "or pass ",
            Option("weights", "auto"),
            ".",
        )
    source = found.sources[np.arange(space.size), found.shares.argmax(axis=1)]
    _report_lost_areas(source.reshape(space.shape), space)
    return np.where((source >= 0) & (found.shares.max(axis=1) == 1), np.maximum(values[source], 0), np.nan)


def _report_lost_areas(source: np.ndarray, space: Layout) -> None:
    """Given weights replace the areas. Weights for the levels alone were probably meant to multiply them."""
    geography = Geography.of(space)
    along = tuple(space.dims.index(str(dim)) for dim in geography.lat.dims) if geography.lat is not None else ()
    if not along or np.ptp(source, axis=along).any() or (source < 0).all():
        return
    areas = cell_areas(space, geography)[0].values
    if np.nanmax(areas) > 1.01 * np.nanmin(areas):
        warn(
            "The weights do not vary with latitude, and replace the cell areas, so small and large cells count alike."
            " Multiply them by the areas, as in ",
            Code("weights * np.cos(np.deg2rad(field.lat))"),
            "; for layers, pass ",
            Option("weights", "volume"),
            ".",
        )
