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
# Each group names one parameter. pyproj knows one name for each projection, and takes a default in place of the others.
_SYNONYMS = (
    ("longitude_of_projection_origin", "longitude_of_central_meridian", "straight_vertical_longitude_from_pole"),
    ("scale_factor_at_projection_origin", "scale_factor_at_central_meridian"),
)


def is_mapping(variable: xr.Variable) -> bool:
    return bool(variable.attrs.keys() & {"grid_mapping_name", "crs_wkt", "spatial_ref"})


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
        whole = pyproj.CRS.from_cf(_for_pyproj(mapping))
        whole = whole.sub_crs_list[0] if whole.is_compound else whole  # the other part is the height
        crs = whole.source_crs if whole.is_bound and whole.source_crs else whole  # without the datum shift
        if crs.is_geographic and not crs.is_derived:
            return _own_positions(x, y, crs) if factors == [None, None] else None
        try:
            transformer = pyproj.Transformer.from_crs(whole, "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError:  # another planet
            transformer = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True)
    except (pyproj.exceptions.ProjError, KeyError, TypeError, ValueError):
        return None
    sizes = {**y.sizes, **x.sizes}
    unit = crs.axis_info[0].unit_conversion_factor  # a mapping given as WKT may count in feet
    values = [
        axis.set_dims(sizes).values.astype(float) * (factor / unit if factor and crs.is_projected else 1)
        for axis, factor in zip((x, y), factors, strict=True)
    ]
    lon, lat = (np.where(np.isfinite(each), each, np.nan) for each in transformer.transform(*values))
    return None if np.isnan(lat).all() else (xr.Variable(tuple(sizes), lat), xr.Variable(tuple(sizes), lon))


def bare_positions(space: Layout) -> tuple[xr.Variable, xr.Variable] | None:
    """Latitude and longitude from x and y in plain degrees, or from the X and Y that PyCPT writes with no units."""
    if any(map(is_mapping, space.coords.values())):
        return None
    found = []
    for letter, limit in (("y", 90.001), ("x", 360.001)):
        name = letter.upper() if letter.upper() in space.coords else letter
        axis = space.coords.get(name)
        if axis is None or axis.dtype.kind not in "fiu" or "standard_name" in axis.attrs:
            return None
        units = str(axis.attrs.get("units", "")).lower()
        if not (units.startswith("deg") or (name.isupper() and not units)) or (np.abs(axis.values) > limit).any():
            return None
        found.append(axis)
    if all("units" not in axis.attrs and is_count(axis.values.ravel()) for axis in found):
        return None
    lat, lon = (xr.Variable(axis.dims, axis.values.astype(float)) for axis in found)
    return lat, lon


def is_count(values: np.ndarray) -> bool:
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _for_pyproj(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters in the one form that pyproj reads rightly, of those that CF allows or producers write."""
    mapping, kind = dict(mapping), str(mapping.get("grid_mapping_name"))
    if kind == "oblique_mercator" and not mapping.keys() & {"crs_wkt", "spatial_ref"}:
        raise ValueError("CF does not say whether the axes follow the central line or the meridian")
    for names in _SYNONYMS:
        if given := [mapping[name] for name in names if name in mapping]:
            mapping = dict.fromkeys(names, given[0]) | mapping
    if 6300 < float(mapping.get("earth_radius", 0)) < 6400:  # kilometres
        mapping["earth_radius"] = 1000 * float(mapping["earth_radius"])
    parallel = mapping.get("standard_parallel")
    if isinstance(parallel, int | float):
        if "conic" in kind:  # a tangent cone, whose origin need not lie on its parallel
            mapping.setdefault("latitude_of_projection_origin", parallel)
            mapping["standard_parallel"] = [parallel, parallel]
        elif kind == "polar_stereographic":  # the origin says which pole
            mapping["standard_parallel"] = np.copysign(parallel, mapping.get("latitude_of_projection_origin", parallel))
    return mapping


def _own_positions(x: xr.Variable, y: xr.Variable, crs: Any) -> tuple[xr.Variable, xr.Variable] | None:
    """Of axes that are angles already, though they may count in grads, or from another meridian than Greenwich."""
    meridian = np.rad2deg(crs.prime_meridian.longitude * crs.prime_meridian.unit_conversion_factor)
    unit = 1 if "units" in y.attrs else np.rad2deg(crs.axis_info[0].unit_conversion_factor).round(12)
    lat, lon = (xr.Variable(axis.dims, unit * axis.values.astype(float)) for axis in (y, x))
    return (lat, lon + meridian) if np.abs(lat.values).max() <= 90.001 else None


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
