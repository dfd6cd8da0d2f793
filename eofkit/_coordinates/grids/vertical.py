"""The vertical axis, and the thickness of its layers."""

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout
from eofkit._errors import Code, EofError, Option

_THICKNESS = "layer thickness, from the vertical bounds"


def vertical_dim(space: Layout) -> str | None:
    """The dimension of levels; the longest, if there are several."""
    levels = [dim for dim in space.dims if axes.is_level(dim, space.coords) or _heights(space, dim) is not None]
    return max(levels, key=space.sizes.__getitem__, default=None)


def layer_thickness(space: Layout) -> xr.Variable:
    """In the units of the vertical axis. Without bounds, layers meet halfway between their levels."""
    dim = vertical_dim(space)
    if dim is None:
        raise EofError(
            Option("weights", "volume"),
            f" needs a vertical axis, and none of {space.dims} is one. Mark it, as in ",
            Code("field[dim].attrs['axis'] = 'Z'", "ncatted -a axis,NAME,o,c,Z FILE"),
            ", or pass ",
            Option("weights", "auto"),
            ".",
        )
    for value in space.coords.values():
        if value.dims == (dim,) and value.attrs.get("long_name") == _THICKNESS:
            return xr.Variable(dim, value.values.astype(float))
    if space.sizes[dim] == 1:
        return xr.Variable(dim, np.ones(1))
    labels = _heights(space, dim)
    labels = space.coords.get(dim) if labels is None else labels
    values = labels.values.astype(float) if labels is not None and labels.dtype.kind in "fiu" else np.empty(0)
    levels, index = np.unique(values[np.isfinite(values)], return_inverse=True)
    if len(levels) < space.sizes[dim]:
        raise EofError(
            Option("weights", "volume"),
            f" needs a different depth, height or pressure for each level of {dim!r}. Add them with ",
            Code("assign_coords"),
            ", or pass a DataArray of volumes as the weights.",
        )
    return xr.Variable(dim, np.gradient(levels)[index])


def thickness_coords(field: xr.DataArray, dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """A DataArray cannot hold the vertical bounds, so it takes their difference along."""
    coords = field.coords.variables
    found = {}
    for name, levels in coords.items():
        if levels.ndim != 1 or levels.size < 2 or not axes.is_level(str(name), coords):
            continue
        bounds = axes.bounds_of(name, dataset)
        if bounds is not None and bounds.shape[1] == 2 and bounds.dtype.kind in "fiu":
            thickness = np.ptp(bounds.values.astype(float), axis=1)
            units = {"units": levels.attrs["units"]} if "units" in levels.attrs else {}
            if (thickness > 0).all():
                found[f"{name}_thickness"] = xr.Variable(levels.dims, thickness, {"long_name": _THICKNESS, **units})
    return found


def _heights(space: Layout, dim: str) -> xr.Variable | None:
    """A coordinate along the dimension that CF marks as vertical. Along a list of stations, it is no axis."""
    along = {name: value for name, value in space.coords.items() if value.dims == (dim,)}
    if any(axes.is_geographic("latitude", name, value) for name, value in along.items()):
        return None
    marked = [value for value in along.values() if axes.is_marked_vertical(value.attrs)]
    if not marked and not (dim in along and "units" in along[dim].attrs):  # hybrid levels' coefficients are in Pa too
        marked = [value for value in along.values() if axes.is_pressure(value.attrs)]
    return max(marked, key=lambda value: "units" in value.attrs, default=None)
