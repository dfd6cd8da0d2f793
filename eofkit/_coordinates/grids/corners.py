"""The corners of unstructured cells, from CF bounds, a UGRID mesh or an MPAS mesh.

A DataArray cannot hold a (cell, vertex) array beside its values, so each vertex travels as two coordinates on the
cells: `cell_corner_x0`, `cell_corner_y0` and so on. Their names and units are not those of a latitude or longitude.
"""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.grids.geography import in_degrees, unit_vectors
from eofkit._coordinates.layout import Layout

_NAME = re.compile(r".*_corner_([xy])(\d+)")
_MOST_VERTICES = 32
Corners = tuple[xr.Variable, xr.Variable]  # longitude and latitude, on (cell, vertex)


def is_corner(name: Hashable) -> bool:
    return bool(_NAME.fullmatch(str(name)))


def cell_corners(space: Layout) -> tuple[np.ndarray, np.ndarray] | None:
    """Longitudes and latitudes in degrees, as (cell, vertex). A cell with fewer corners repeats its last one."""
    found = {(parts[1], int(parts[2])): value for name, value in space.coords.items() if (parts := _NAME.match(name))}
    keys = [[(axis, vertex) for vertex in range(len(found) // 2)] for axis in "xy"]
    if len(found) < 6 or set(found) != {*keys[0], *keys[1]} or any(value.ndim != 1 for value in found.values()):
        return None
    lon, lat = (np.stack([in_degrees(found[key]) for key in each], axis=1) for each in keys)
    is_known = (np.abs(lon) <= 720) & (np.abs(lat) <= 90.001)
    last_known = np.maximum.accumulate(np.where(is_known, np.arange(lon.shape[1]), 0), axis=1)
    lon, lat = (np.take_along_axis(np.where(is_known, each, np.nan), last_known, axis=1) for each in (lon, lat))
    return lon, lat


def polygon_areas(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """On the unit sphere, as a fan of triangles, each by the formula of Van Oosterom and Strackee."""
    points = unit_vectors(lon, lat)
    a, b, c = points[:, :1], points[:, 1:-1], points[:, 2:]
    volume = np.vecdot(a, np.cross(b - a, c - a))
    return np.abs(2 * np.arctan2(volume, 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a)).sum(axis=1))


def corner_coords(field: xr.DataArray, dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """The coordinates that carry a field's corners, and its centres if the mesh gives only corners."""
    corners = _from_bounds(field, dataset) or _from_ugrid(field, dataset) or _from_mpas(field, dataset)
    if corners is None or not 3 <= corners[0].shape[1] <= _MOST_VERTICES:
        return {}
    dim, vertices = corners[0].dims
    coords = {}
    for axis, role, values in zip("xy", axes.ROLES, corners, strict=True):
        for vertex in range(values.shape[1]):
            column = values.isel({vertices: vertex})
            column.attrs = {"long_name": f"{role} of corner {vertex}", "units": values.attrs.get("units", "degrees")}
            column.encoding = {}
            coords[f"{dim}_corner_{axis}{vertex}"] = column
    if not axes.positions(field, "latitude") and (known := cell_corners(Layout((), (), coords))):
        x, y, z = unit_vectors(*known).sum(axis=1).T
        coords[f"{dim}_lon"] = xr.Variable(dim, np.rad2deg(np.arctan2(y, x)), {"units": "degrees_east"})
        coords[f"{dim}_lat"] = xr.Variable(dim, np.rad2deg(np.arctan2(z, np.hypot(x, y))), {"units": "degrees_north"})
    return coords


def _from_bounds(field: xr.DataArray, dataset: xr.Dataset) -> Corners | None:
    found = []
    for role in axes.ROLES:
        for name, centres in axes.positions(field, role).items():
            if centres.ndim == 1 and (bounds := axes.bounds_of(name, dataset)) is not None:
                found.append(_with_angle_units(bounds, axes.is_in_radians(name, centres)))
                break
    return (found[0], found[1]) if len(found) == 2 and found[0].sizes == found[1].sizes else None


def _from_ugrid(field: xr.DataArray, dataset: xr.Dataset) -> Corners | None:
    mesh = dataset.variables.get(str(field.attrs.get("mesh")))
    if mesh is None or field.attrs.get("location", "face") != "face":
        return None
    faces = dataset.variables.get(str(mesh.attrs.get("face_node_connectivity")))
    nodes = [name for name in axes.pointed_to(mesh, "node_coordinates") if name in dataset.variables]
    names = [name for role in axes.ROLES for name in nodes if axes.is_geographic(role, name, dataset.variables[name])]
    if faces is None or len(names) != 2:
        return None
    return _gathered(field, dataset, names, faces, int(faces.attrs.get("start_index", 0)))


def _from_mpas(field: xr.DataArray, dataset: xr.Dataset) -> Corners | None:
    if not {"verticesOnCell", "lonVertex", "latVertex", "nEdgesOnCell"} <= dataset.variables.keys():
        return None
    faces, counts = dataset.variables["verticesOnCell"], dataset.variables["nEdgesOnCell"]
    if faces.ndim != 2 or faces.dims[0] not in field.dims:
        return None
    is_used = xr.Variable(faces.dims[1], np.arange(faces.shape[1])) < counts
    return _gathered(field, dataset, ["lonVertex", "latVertex"], faces.where(is_used, 0), 1)


def _gathered(
    field: xr.DataArray, dataset: xr.Dataset, names: list[str], faces: xr.Variable, start: int
) -> Corners | None:
    """The positions of each face's nodes, with NaN where it has fewer than the rest."""
    cells = [dim for dim in faces.dims if dim in field.dims]
    if faces.ndim != 2 or len(cells) != 1:
        return None
    faces = faces.transpose(cells[0], ...)
    index = np.nan_to_num(faces.values.astype(float) - start, nan=-1).astype(int)
    found = []
    for name in names:
        nodes = dataset.variables[name]
        values = np.append(nodes.values, np.nan)[np.where((index >= 0) & (index < nodes.size), index, -1)]
        found.append(_with_angle_units(xr.Variable(faces.dims, values), axes.is_in_radians(name, nodes)))
    return found[0], found[1]


def _with_angle_units(values: xr.Variable, is_in_radians: bool) -> xr.Variable:
    values = values.copy(deep=False)
    values.attrs = {"units": "radians" if is_in_radians else "degrees"}
    return values
