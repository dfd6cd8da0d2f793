"""Cell areas: the variable that holds them, or else what the grid itself says."""

import re
from collections.abc import Hashable, Mapping
from itertools import combinations

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.grids.corners import cell_corners, polygon_areas
from eofkit._coordinates.grids.geography import DEGREE_TOLERANCE, Geography, spacing, unit_vectors, unwrapped
from eofkit._coordinates.layout import Layout

# A scalar coordinate that stands for the areas that a field names and lacks. Like real areas, no result keeps it.
MISSING_AREAS = "missing_cell_areas"
# The areas of the rows of a rectilinear grid, where their centres would give others.
BAND_AREAS = "latitude_band_areas"
_AREA_NAME = re.compile(
    r"((grid|grid_?cell|cell|face|mesh|mesh2d_face|nod|node|elem)_?)?areas?(_?cell)?", re.IGNORECASE
)
_MESH_DIM = re.compile(r"n_?cells|ncol|nod2|n_(face|node)|n?mesh.*_(face|node)s?", re.IGNORECASE)
_STATION_DIM = re.compile(r".*station.*|stn|sites?|locations?|buoys?|gauges?|city", re.IGNORECASE)
# A gap between a mesh's cells that is this many times the usual one is land, or lies outside the domain.
_HOLE = 2.5
# Points that fill less of their rows and columns than this are scattered, not a masked grid.
_LEAST_FILLED = 0.1


def is_area_name(name: Hashable) -> bool:
    """Whether the name alone suggests cell areas."""
    return bool(_AREA_NAME.fullmatch(str(name)))


def area_coords(field: xr.DataArray, beside: Mapping[Hashable, xr.Variable]) -> dict[Hashable, xr.Variable]:
    """The field's areas among the variables `beside` it, marked as such. A volume in `cell_measures` is no area."""
    numeric = {name: value for name, value in beside.items() if value.dtype.kind in "fiu" and name not in field.dims}
    names: list[Hashable] = [name for name in _named_areas(field) if name in numeric]
    names = names or [name for name, value in numeric.items() if axes.is_cell_area(name, value)]
    if not names and not are_stations(field.coords.variables):
        # On a staggered grid, a bare name does not say whose areas they are; a list of cells has only one kind.
        lat, lon = (
            {value.dims[-1:] for value in axes.positions(field, role).values() if value.ndim == 1}
            for role in axes.ROLES
        )
        is_list = bool(lat & lon) or not any(axes.positions(field, role) for role in axes.ROLES)
        names = [name for name, value in numeric.items() if is_list and is_area_name(name) and name not in field.coords]
    found = {name: numeric[name].copy(deep=False) for name in names}
    for value in found.values():
        value.attrs["standard_name"] = "cell_area"
    return found


def noting_missing_areas(field: xr.DataArray) -> xr.DataArray:
    lacking = [name for name in _named_areas(field) if name not in field.coords]
    if not lacking:
        return field
    note = xr.Variable((), np.nan, {"standard_name": "cell_area", "long_name": lacking[0]})
    return field.assign_coords({MISSING_AREAS: note})


def _named_areas(field: xr.DataArray) -> list[str]:
    measures = axes.keyed_names(field.variable, "cell_measures")
    # CMIP writes "--OPT" or "--MODEL" where there is no variable to name.
    return [name for name in measures.get("area", measures[""])[:1] if not name.startswith(("-", "@"))]


def are_stations(coords: axes.Coords) -> bool:
    """Whether the places have names. Stations stand for no area, even if they lie in rows or list their catchments."""
    places = {value.dims for name, value in coords.items() if axes.is_geographic("latitude", name, value)}
    return any(
        value.ndim == 1
        and ((value.dims in places and value.dtype.kind in "OUS") or _STATION_DIM.fullmatch(str(value.dims[0])))
        for value in coords.values()
    )


def is_mesh(space: Layout) -> bool:
    """Whether a list of places is a model's cells, which have areas, and not a set of scattered points."""
    is_named = MISSING_AREAS in space.coords or any(_MESH_DIM.fullmatch(dim) for dim in space.dims)
    return is_named and not are_stations(space.coords)


def cell_areas(space: Layout, geography: Geography) -> tuple[xr.Variable, str, bool]:
    """Relative areas, where they come from, and whether an area variable could add nothing to them."""
    if geography.kind == "rectilinear":
        if BAND_AREAS in space.coords:
            return space.coords[BAND_AREAS], "area between the edges of latitude", True
        has_latitudes = geography.lat is not None and geography.lat.ndim
        return geography.areas(), "cos(latitude) x spacing" if has_latitudes else "longitude spacing", True
    is_list = geography.kind == "points" and not are_stations(space.coords)
    held = {name: value for name, value in space.coords.items() if value.ndim and value.dtype.kind in "fiu"}
    for name in [name for name in held if axes.is_cell_area(name, held[name])] + [
        name for name in held if is_list and is_area_name(name) and name not in space.dims
    ]:
        return held[name].astype(float), f"cell area ({name})", True
    if geography.kind == "curvilinear":
        return geography.areas(), "area derived from the 2-D coordinates", False
    if geography.is_located and len(geography.dims) == 3:
        return _tile_areas(space, geography), "area derived from the 2-D coordinates", False
    if len(geography.dims) == 1 and (corners := cell_corners(space)):
        areas = polygon_areas(*corners)
        if (areas > 0).any():
            return xr.Variable(geography.dims, areas), "area within the cells' corners", True
    if is_list and geography.is_located and len(geography.dims) == 1:
        lon, lat = geography.mesh()
        if (rows := _row_areas(lon, lat)) is not None:
            return xr.Variable(geography.dims, rows), "cos(latitude) x spacing", True
        if (unstacked := _unstacked_areas(space, geography)) is not None:
            return xr.Variable(geography.dims, unstacked), "area derived from the 2-D coordinates", False
        if is_mesh(space) and (nearest := _voronoi_areas(lon, lat)) is not None:
            return xr.Variable(geography.dims, nearest), "area nearest to each cell's centre", False
    for name, value in held.items():
        if value.ndim == 1 and (value.attrs.get("standard_name") == "grid_latitude" or name == "rlat"):
            return Geography(value.astype(float), None).areas(), "cos(rotated latitude) x spacing", True
    return xr.Variable((), 1.0), "equal", not space.dims


def _tile_areas(space: Layout, geography: Geography) -> xr.Variable:
    """Of several curvilinear grids along one dimension, such as the faces of a cubed sphere."""
    sizes = [space.sizes[dim] for dim in geography.dims]
    along = min(range(3), key=lambda axis: (sizes.count(sizes[axis]), sizes[axis]))  # faces are usually square
    dims = geography.dims[:along] + geography.dims[along + 1 :]
    tiles = zip(*(np.moveaxis(each, along, 0) for each in geography.mesh()), strict=True)
    areas = [Geography(xr.Variable(dims, lat), xr.Variable(dims, lon)).areas() for lon, lat in tiles]
    return xr.Variable.concat(areas, geography.dims[along])


def _voronoi_areas(lon: np.ndarray, lat: np.ndarray) -> np.ndarray | None:
    """Of cells that cover the globe. Where they leave a hole, those round it would be given its area."""
    from scipy.spatial import QhullError, SphericalVoronoi

    try:
        mesh = SphericalVoronoi(unit_vectors(lon, lat))
    except (QhullError, ValueError):  # too few places, or unknown or repeated ones
        return None
    owners = np.repeat(np.arange(len(lon)), list(map(len, mesh.regions)))
    reach = np.linalg.norm(mesh.vertices[np.concatenate(mesh.regions)] - mesh.points[owners], axis=1)
    return mesh.calculate_areas() if reach.max() < min(_HOLE * np.median(reach), 1) else None


def _row_areas(lon: np.ndarray, lat: np.ndarray) -> np.ndarray | None:
    """Of cells in rows of equal latitude: a stacked grid, with or without its land, or a reduced Gaussian one."""
    lats, row = np.unique(lat, return_inverse=True)
    lons = np.unique(lon := unwrapped(lon))
    places = np.unique(lat + 1j * lon)  # sorted by row, and then from west to east
    if min(len(lats), len(lons)) < 2 or len(places) < 2 * len(lats) or np.isnan(places).any():
        return None
    heights = Geography(xr.Variable("row", lats), None).areas().values
    is_repeat = lon >= lons[0] + 360 - DEGREE_TOLERANCE
    if len(places) == len(lats) * len(lons):
        return np.where(is_repeat, 0, heights[row] * spacing(lon))
    if _is_even(np.diff(lats), np.diff(lats).min()):  # whole rows may be missing
        heights = heights / spacing(lats)
    in_row = np.diff(places.real) == 0
    gaps, gap_row = np.diff(places.imag)[in_row], np.searchsorted(lats, places.real[1:][in_row])
    widths = np.full(len(lats), np.inf)
    np.minimum.at(widths, gap_row, gaps)
    filled, step = len(places) / len(lats) / len(lons), np.diff(lons).min()
    if filled >= _LEAST_FILLED and _is_even(np.diff(lons), step) and np.mean(gaps < 1.5 * step) > 0.25:
        return np.where(is_repeat, 0, heights[row])
    if _is_even(gaps, widths[gap_row]) and np.mean(gaps < 1.5 * widths[gap_row]) > 0.5 and len(gaps) > 3 * len(lats):
        known = np.isfinite(widths)
        return (heights * np.interp(lats, lats[known], widths[known]))[row]
    return heights[row] * spacing(lon) if filled > 0.5 else None


def _is_even(gaps: np.ndarray, step: np.ndarray | float) -> bool:
    """Whether all gaps are whole steps, but for single precision."""
    steps = gaps / step
    return bool((np.abs(steps - steps.round()) < 0.01 + 1e-3 * steps).all())


def _unstacked_areas(space: Layout, geography: Geography) -> np.ndarray | None:
    """Of a stacked curvilinear grid, whose rows and columns are still among the coordinates."""
    indices = [
        np.unique(value.values, return_inverse=True)[1]
        for name, value in space.coords.items()
        if value.dims == geography.dims
        and value.dtype.kind in "fiu"
        and not any(axes.is_geographic(role, name, value) for role in axes.ROLES)
    ]
    for row, column in combinations(indices, 2):
        shape = row.max() + 1, column.max() + 1
        if min(shape) < 2 or len(row) < max(2 * max(shape), _LEAST_FILLED * shape[0] * shape[1]):
            continue
        if len(np.unique(row * shape[1] + column)) == len(row):
            lon, lat = grids = np.full((2, *shape), np.nan)
            grids[:, row, column] = geography.mesh()
            areas = Geography(xr.Variable(("j", "i"), lat), xr.Variable(("j", "i"), lon)).areas().values[row, column]
            return areas if np.isfinite(areas).any() else None
    return None
