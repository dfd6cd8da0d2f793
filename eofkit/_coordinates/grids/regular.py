"""A regular latitude-longitude grid over a field's domain, and the area that each old cell gives to each new one."""

from dataclasses import dataclass
from math import prod

import numpy as np
import xarray as xr
from scipy import sparse

from eofkit._coordinates import axes
from eofkit._coordinates.grids.areas import BAND_AREAS
from eofkit._coordinates.grids.coarsening import overlaps
from eofkit._coordinates.grids.geography import DEGREE_TOLERANCE, Geography, unwrapped
from eofkit._coordinates.grids.matching import nearest_cells
from eofkit._coordinates.layout import Layout

# A new grid may have this many times the cells of the old, as where 2.5 degrees become 2.
_MOST_CELLS = 2
_LEAST_COVER = 1 / 16  # of the box around a mesh, such as a basin's
_MOST_STATION_CELLS = 10**7
_ALL_ROUND = 0.98  # of the columns; a global mesh may by chance have no centre in a few
_ATTRS = {
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
}


@dataclass(frozen=True)
class RegularGrid:
    """Its cells have their edges at the multiples of the spacing."""

    layout: Layout
    areas: sparse.csr_array  # (new cell, old cell), the old ones flat over their geography's dimensions

    @staticmethod
    def from_rectilinear(space: Layout, geography: Geography, degrees: float) -> "RegularGrid | None":
        """By the exact overlaps. None if the new grid would be much finer."""
        given = {"latitude": geography.lat, "longitude": geography.lon}
        values = {role: each for role, each in given.items() if each is not None and each.ndim}
        centres = {
            role: unwrapped(each.values) if role == "longitude" else each.values for role, each in values.items()
        }
        numbers = {role: _covering(each, degrees, role == "longitude") for role, each in centres.items()}
        if prod(np.ptp(each) / (len(each) - 1) / degrees for each in centres.values() if len(each) > 1) > _MOST_CELLS:
            return None
        layout, areas = Layout((), (), {}), sparse.csr_array([[1.0]])
        for role, own in numbers.items():
            edges = np.array(own) * degrees
            new, old, overlap = overlaps(centres[role], edges, edges + degrees, role == "longitude")
            areas = sparse.kron(areas, sparse.csr_array((overlap, (new, old)), (len(own), len(centres[role]))), "csr")
            dim = str(values[role].dims[0])
            is_named = dim in space.coords and axes.is_geographic(role, dim, space.coords[dim])
            layout += _axis(dim if is_named else role[:3], role, own, degrees)
        return RegularGrid(layout, areas)

    @staticmethod
    def from_cells(geography: Geography, areas: np.ndarray, degrees: float, *, is_mesh: bool) -> "RegularGrid | None":
        """Each old cell counts where its centre lies. A new cell that holds no centre takes a mesh's nearest cells.

        Towards the poles the new cells narrow, and many hold none. None if the new grid would be much finer.
        """
        lon, lat = (each.ravel() for each in geography.mesh())
        old = np.flatnonzero(np.isfinite(lon + lat) & (areas > 0))
        n_columns, top = round(360 / degrees), int(np.ceil(90 / degrees - 1e-9))
        row = np.floor(lat[old] / degrees + 1e-6).astype(int).clip(-top, top - 1)
        first = -(n_columns // 2) if lon[old].min() < 0 else 0
        column = (np.floor(lon[old] / degrees + 1e-6).astype(int) - first) % n_columns + first
        rows = range(row.min(), row.max() + 1)
        held = np.floor(unwrapped((np.unique(column) + 0.5) * degrees) / degrees).astype(int)
        columns = range(held.min(), held.max() + 1)
        if len(columns) > _ALL_ROUND * n_columns and is_mesh:
            columns = range(first, first + n_columns)
        size = len(rows) * len(columns)
        if size > (_MOST_CELLS * len(old) / _LEAST_COVER if is_mesh else _MOST_STATION_CELLS):
            return None
        layout = _axis("lat", "latitude", rows, degrees) + _axis("lon", "longitude", columns, degrees)
        new, weights = (row - rows.start) * len(columns) + (column - columns.start) % n_columns, areas[old]
        if is_mesh and len(empty := np.setdiff1d(np.arange(size), new)):
            sources, shares = nearest_cells(geography, *(each.ravel()[empty] for each in Geography.of(layout).mesh()))
            is_near = (sources >= 0) & (shares > 0)
            new = np.r_[new, np.broadcast_to(empty[:, None], sources.shape)[is_near]]
            if len(np.unique(new)) > _MOST_CELLS * len(old):
                return None
            old, weights = np.r_[old, sources[is_near]], np.r_[weights, shares[is_near]]
        return RegularGrid(layout, sparse.csr_array((weights, (new, old)), (size, len(lon))))


def _covering(centres: np.ndarray, degrees: float, is_longitude: bool) -> range:
    """The numbers of the new cells between the outermost centres. Beyond those, a cell would hold only a sliver."""
    first = int(np.floor((centres.min() + DEGREE_TOLERANCE) / degrees))
    last = max(int(np.ceil((centres.max() - DEGREE_TOLERANCE) / degrees)), first + 1)
    step = np.median(np.diff(np.unique(centres))) if len(centres) > 1 else 0
    if is_longitude and np.ptp(centres) + 1.5 * step > 360:
        return range(first, first + round(360 / degrees))
    return range(first, last) if first * degrees < 90 or is_longitude else range(first - 1, first)


def _axis(name: str, role: str, numbers: range, degrees: float) -> Layout:
    edges = np.arange(numbers.start, numbers.stop + 1) * degrees
    cut = edges.clip(-90, 90) if role == "latitude" else edges
    coords = {name: xr.Variable(name, ((cut[1:] + cut[:-1]) / 2).round(9), _ATTRS[role])}
    if not np.allclose(cut, edges):  # a pole cuts a row short, which its centre would not show
        coords[BAND_AREAS] = xr.Variable(name, np.diff(np.sin(np.deg2rad(cut))), {"standard_name": "cell_area"})
    return Layout((name,), (len(numbers),), coords)
