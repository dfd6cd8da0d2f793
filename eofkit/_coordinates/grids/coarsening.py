"""Area means of a fine grid over the cells of a coarse one. Sampling it would keep its small-scale variance."""

import numpy as np
import xarray as xr

from eofkit._coordinates.grids.areas import cell_areas
from eofkit._coordinates.grids.geography import DEGREE_TOLERANCE, Geography, spacing, unit_vectors, unwrapped
from eofkit._coordinates.layout import Layout

# The sources of each target cell and their shares, as (target cell, neighbour). A cell without any has no shares.
Means = tuple[np.ndarray, np.ndarray]
# A source counts as much finer from twice as fine, with some room for uneven grids.
_FINER = 1.9
# Every cell's row is as long as the fullest one, so a cell at a pole keeps at most this many times the usual count.
_FULLEST = 8


def axis_means(have: np.ndarray, want: np.ndarray, is_longitude: bool) -> Means | None:
    """The exact overlaps along one axis of two rectilinear grids, or None if the source is not much finer."""
    if is_longitude:
        have, want = unwrapped(have), unwrapped(want)
    if min(len(have), len(want)) < 2 or np.median(spacing(want)) < _FINER * np.median(spacing(have)):
        return None
    return _table(*overlaps(have, *cell_edges(want), is_longitude), len(want))


def overlaps(
    have: np.ndarray, start: np.ndarray, end: np.ndarray, is_longitude: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The target, the source and the area of each overlap of cells with these centres and those with these edges."""
    (low, high), start, end = cell_edges(have), start[:, None], end[:, None]
    if is_longitude:
        turns = 360 * np.round((have - (start + end) / 2) / 360)
        overlap = np.minimum(high - turns, end) - np.maximum(low - turns, start)
        overlap[:, have >= have.min() + 360 - DEGREE_TOLERANCE] = 0  # a repeated longitude counts once
    else:
        north, south = (np.deg2rad(each.clip(-90, 90)) for each in (np.minimum(high, end), np.maximum(low, start)))
        overlap = np.sin(north) - np.sin(south)
    cells, sources = np.nonzero(overlap > 1e-6 * np.abs(overlap.max(axis=1, keepdims=True)))
    return cells, sources, overlap[cells, sources]


def cell_means(source: Layout, here: Geography, there: Geography) -> Means | None:
    """Each source cell counts, with its area, for the target cell that holds its centre."""
    shape = there.mesh()[0].shape
    if there.kind == "points" or len(shape) != 2 or min(shape) < 2:
        return None
    lon, lat = (values.ravel() for values in here.mesh())
    grid = source.only(here.dims)
    areas = cell_areas(grid, here)[0] * ~here.repeated()
    weights = grid.flat(xr.Variable(areas.dims, areas.values))
    sources = np.flatnonzero(np.isfinite(lon + lat) & (weights > 0))
    holding = _rectilinear_cells if there.kind == "rectilinear" else _curvilinear_cells
    cells = holding(there, lon[sources], lat[sources])
    cells, sources = cells[cells >= 0], sources[cells >= 0]
    if not len(cells) or np.median(np.unique(cells, return_counts=True)[1]) < _FINER**2:
        return None
    return _table(cells, sources, weights[sources], shape[0] * shape[1])


def cell_edges(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Halfway to each neighbour, and half a step at an end or beside a hole."""
    ordered, index = np.unique(centres, return_inverse=True)
    step = spacing(ordered)
    before, after = (
        np.where(gap < 1.9 * step, gap, step)
        for gap in (np.diff(ordered, prepend=-np.inf), np.diff(ordered, append=np.inf))
    )
    return (ordered - before / 2)[index], (ordered + after / 2)[index]


def _rectilinear_cells(there: Geography, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    assert there.lat is not None and there.lon is not None
    found = []
    for centres, values in ((there.lat.values, lat), (unwrapped(there.lon.values), lon)):
        low, high = cell_edges(centres)
        values = (values - low.min()) % 360 + low.min()
        order = np.argsort(low)
        index = order[np.searchsorted(low[order], values, side="right") - 1]
        found.append(np.where(values <= high[index], index, -1))
    return np.where((found[0] < 0) | (found[1] < 0), -1, found[0] * there.lon.size + found[1])


def _curvilinear_cells(there: Geography, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """The nearest centre. A ring of made-up centres round the grid takes what lies outside it."""
    from scipy.spatial import KDTree

    grid = unit_vectors(*there.mesh())
    known = np.flatnonzero(np.isfinite(grid).all(axis=-1))
    centres = grid.reshape(-1, 3)[known]
    rim, inner = (np.concatenate([grid[i], grid[-1 - i], grid[:, i], grid[:, -1 - i]]) for i in (0, 1))
    ring, step = 2 * rim - inner, np.linalg.norm(rim - inner, axis=1)
    ring, step = ring[np.isfinite(step)], step[np.isfinite(step)]
    ring = ring[KDTree(centres).query(ring)[0] > step / 2]  # a global grid closes on itself
    nearest = KDTree(np.concatenate([centres, ring])).query(unit_vectors(lon, lat))[1]
    return np.append(known, -1)[np.minimum(nearest, len(known))]


def _table(cells: np.ndarray, sources: np.ndarray, weights: np.ndarray, n_cells: int) -> Means | None:
    """From (cell, source, weight) triples. Short rows are padded with their own first source, at a share of zero."""
    if not len(cells):
        return None
    order = np.argsort(cells, kind="stable")
    cells, sources, weights = cells[order], sources[order], weights[order]
    counts = np.bincount(cells, minlength=n_cells)
    width = min(counts.max(), _FULLEST * int(np.median(counts[counts > 0])))
    rank = np.arange(len(cells)) - (np.cumsum(counts) - counts)[cells]
    # In an overfull cell, a few neighbouring sources pool their weights on one of them.
    column = rank * np.minimum(counts, width)[cells] // counts[cells]
    table, shares = np.zeros((n_cells, width), int), np.zeros((n_cells, width))
    table[cells[rank == 0]] = sources[rank == 0, None]
    table[cells, column] = sources
    np.add.at(shares, (cells, column), weights)
    return table, shares / np.where(counts > 0, shares.sum(axis=1), 1)[:, None]
