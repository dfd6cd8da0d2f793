"""CF grid mappings: which one a field names, and the true positions of a rotated or projected grid."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.units import conversion

_ROTATED = {"x": "grid_longitude", "y": "grid_latitude"}
_NAMES = {"x": ("x", "xc", "rlon", "easting"), "y": ("y", "yc", "rlat", "northing")}


def is_mapping(variable: xr.Variable) -> bool:
    return "grid_mapping_name" in variable.attrs or "crs_wkt" in variable.attrs


def mapping_coords(field: xr.DataArray, beside: Mapping[Hashable, xr.Variable]) -> dict[Hashable, xr.Variable]:
    """The field's mapping as a scalar. Of the long form, ``"osgb: x y wgs84: lat lon"``, that of its own axes."""
    named = axes.keyed_names(field.variable, "grid_mapping")
    names = sorted(named.keys() - {""}, key=lambda name: (not set(named[name]) & set(field.dims), name))
    for name in (*names, *named[""], *axes.pointed_to(field.variable, "coordinates")):
        if name in beside and is_mapping(beside[name]):
            return {name: xr.Variable((), np.int32(0), beside[name].attrs)}
    return {}


def mapped_positions(space: Layout) -> tuple[xr.Variable, xr.Variable] | None:
    """Latitude and longitude of a grid that comes without them; NaN where a satellite looks past the Earth."""
    mappings = [value.attrs for value in space.coords.values() if is_mapping(value)]
    x, y = (_axis(letter, space) if mappings else None for letter in "xy")
    if x is None or y is None:
        return None
    import pyproj

    mapping = dict(min(mappings, key=lambda attrs: attrs.get("grid_mapping_name") == "latitude_longitude"))
    try:
        factors = [_metres(axis, mapping) for axis in (x, y)]
        for key, factor in zip(("false_easting", "false_northing"), factors, strict=True):
            if key in mapping:  # CF gives these in the units of the axes, and pyproj takes metres
                mapping[key] = float(mapping[key]) * (factor or 1)
        crs = pyproj.CRS.from_cf(mapping)
        transformer = pyproj.Transformer.from_crs(crs, crs.source_crs or crs.geodetic_crs, always_xy=True)
    except (pyproj.exceptions.ProjError, KeyError, TypeError, ValueError):
        return None
    if crs.is_geographic and not crs.is_derived:
        is_valid = np.abs(y.values).max() <= 90.001 and factors == [None, None]
        return (
            (xr.Variable(y.dims, y.values.astype(float)), xr.Variable(x.dims, x.values.astype(float)))
            if is_valid
            else None
        )
    sizes = {**y.sizes, **x.sizes}
    unit = crs.axis_info[0].unit_conversion_factor  # a mapping given as WKT may count in feet
    values = [
        axis.set_dims(sizes).values.astype(float) * (factor / unit if factor and crs.is_projected else 1)
        for axis, factor in zip((x, y), factors, strict=True)
    ]
    lon, lat = (np.where(np.isfinite(each), each, np.nan) for each in transformer.transform(*values))
    return None if np.isnan(lat).all() else (xr.Variable(tuple(sizes), lat), xr.Variable(tuple(sizes), lon))


def _axis(letter: str, space: Layout) -> xr.Variable | None:
    standard = (_ROTATED[letter], f"projection_{letter}_coordinate", f"projection_{letter}_angular_coordinate")
    numeric = {name: value for name, value in space.coords.items() if value.ndim and value.dtype.kind in "fiu"}
    certain = [value for value in numeric.values() if value.attrs.get("standard_name") in standard]
    likely = [
        value
        for name, value in numeric.items()
        if value.attrs.get("axis") == letter.upper()
        or (name.lower() in _NAMES[letter] and ("units" in value.attrs or value.dtype.kind == "f"))
    ]
    return next(iter(certain + likely), None)


def _metres(axis: xr.Variable, mapping: Mapping[str, Any]) -> float | None:
    """The metres in one unit of an axis, or None if it counts in the mapping's own units, such as degrees."""
    units = str(axis.attrs.get("units", "")).strip()
    is_satellite = mapping.get("grid_mapping_name") == "geostationary"
    if not units and is_satellite and np.abs(axis.values).max() < 1:
        units = "radian"
    if not units or (units.lower().startswith("deg") and not is_satellite):
        return None
    if length := conversion(units, "m"):
        return length[0]
    if is_satellite and (angle := conversion(units, "radian")):  # PROJ takes the scan angle times the height
        return angle[0] * float(mapping["perspective_point_height"])
    raise ValueError(f"{units!r} is no length")
