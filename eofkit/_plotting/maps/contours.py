"""Filled contours that cover exactly the cells with values, with no seam at the map's edge or at a pole.

They are drawn on a grid twice as fine as the field's, made of its cells' centres, sides and corners. A missing cell
lacks only its centre, and so takes away its own area and none of its neighbours'.
"""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable

from eofkit._coordinates.grids.geography import unit_vectors
from eofkit._plotting.maps.cells import Cells, degrees_of, edges
from eofkit._plotting.maps.placement import Placement
from eofkit._plotting.panels.colours import Scale

_LONGEST_STEP = 3.0  # degrees; a step is drawn straight, where a projection bends it
_OVERLAP = 30.0  # degrees by which the map's two halves reach past the middle and the cut


def draw_contours(
    ax: Any, placement: Placement, cells: Cells, values: np.ndarray, scale: Scale, style: dict[str, Any]
) -> ScalarMappable:
    lon, lat, values = _fine_grid(cells, values)
    east = placement.east(lon)
    if placement.is_cut and any(np.abs(np.diff(east, axis=axis)).max() > 180 for axis in (0, 1)):
        east, lat, values = _in_halves(east, lat, values)
    points = np.zeros((*values.shape, 2))
    points[np.isfinite(values)] = placement.place(east[np.isfinite(values)], lat[np.isfinite(values)])
    x, y = np.moveaxis(np.nan_to_num(points), -1, 0)
    return scale.contour(ax, x, y, np.where(np.isnan(points[..., 0]), np.nan, values), **style)


def with_edges(centres: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Edges and centres in turn, along the first axis."""
    both = np.empty((len(centres) + len(bounds), *centres.shape[1:]))
    both[::2], both[1::2] = bounds, centres
    return both


def with_edge_values(values: np.ndarray, is_cyclic: bool = False) -> np.ndarray:
    """The values on the fine grid. Between cells, it is the mean of those that have a value."""
    for wraps in (False, is_cyclic):
        padded = np.pad(values, ((1, 1), (0, 0)), "wrap" if wraps else "edge")
        before, after = padded[:-1], padded[1:]
        values = with_edges(values, (np.fmin(before, after) + np.fmax(before, after)) / 2).T
    return values


def _fine_grid(cells: Cells, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    assert cells.corners is not None
    values = with_edge_values(values, cells.is_cyclic)
    if not cells.is_rectilinear:
        vectors = unit_vectors(cells.lon, cells.lat)
        for wraps in (False, cells.is_cyclic):
            bounds = edges(np.concatenate([vectors[-1:], vectors, vectors[:1]]))[1:-1] if wraps else edges(vectors)
            vectors = with_edges(vectors, bounds).swapaxes(0, 1)
        return *degrees_of(vectors), values
    lon, lat = with_edges(cells.lon[0], cells.corners[0][0]), with_edges(cells.lat[:, 0], cells.corners[1][:, 0])
    if cells.is_cyclic:
        lon[-1] = lon[0] + 360
        for row in np.flatnonzero((np.abs(lat) == 90) & np.isfinite(values).any(axis=1)):
            values[row] = np.where(np.isnan(values[row]), np.nan, np.nanmean(values[row]))  # a pole is one point
    while np.diff(lat).max() > _LONGEST_STEP:
        lat, values = _halved(lat), _halved(values)
    while np.diff(lon).max() > _LONGEST_STEP:
        lon, values = _halved(lon), _halved(values.T).T
    lon, lat = np.meshgrid(lon, lat)
    return lon, lat, values


def _halved(values: np.ndarray) -> np.ndarray:
    return with_edges((values[:-1] + values[1:]) / 2, values)


def _in_halves(east: np.ndarray, lat: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The grid once for the map's western half and once for its eastern, so that no step jumps across the map."""
    halves = []
    for side in (-1, 1):
        own = side * ((side * east + 90) % 360 - 90)
        is_near = np.abs(own - side * 90) <= 90 + _OVERLAP
        half = np.stack([own, lat, np.where(is_near, values, np.nan)])
        halves.append(np.pad(half, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan))
    east, lat, values = np.concatenate(halves, axis=1)
    return east, lat, values
