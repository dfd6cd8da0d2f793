"""A grid's cells as colour, with no seam or smear where the map's edge cuts through them."""

from typing import Any

import numpy as np
from cartopy import crs
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection

from eofkit._plotting.cells import Cells, quarters
from eofkit._plotting.views import DEGREES, central_longitude

# Projections that are cut along one meridian. On these, cartopy's own mending takes seconds on an ocean grid.
_CUT_ONCE = (crs.PlateCarree, crs.Robinson, crs.Mollweide, crs.EqualEarth)
_EDGE = 180 - 1e-6
_LONGEST_SIDE = 5.0  # degrees; sides are drawn straight, where a projection bends them


def draw_mesh(ax: Any, cells: Cells, values: np.ndarray, style: dict[str, Any]) -> ScalarMappable:
    assert cells.corners is not None
    lon, lat = cells.corners
    style = {"rasterized": True} | style
    if cells.is_rectilinear:
        (lon, columns), (lat, rows) = _divided(lon[0]), _divided(lat[:, 0])
        (lon, lat), values = np.meshgrid(lon, lat), values[np.ix_(rows, columns)]
    projection = getattr(ax, "projection", None)
    if projection is not None and not isinstance(projection, _CUT_ONCE):
        return ax.pcolormesh(lon, lat, np.ma.masked_invalid(values), transform=DEGREES, **style)
    centre = sum(cells.box[:2]) / 2 if projection is None else central_longitude(projection)

    def placed(east: np.ndarray, north: np.ndarray) -> np.ndarray:
        east = centre + east.clip(-_EDGE, _EDGE)
        if projection is None:
            return np.stack([east, north], axis=-1)
        points = projection.transform_points(DEGREES, east.ravel(), north.ravel())
        return points[:, :2].reshape(*east.shape, 2)

    lon = (lon - centre + 180) % 360 - 180
    is_cut = np.ptp(quarters(lon), axis=0) > 180
    x, y = np.moveaxis(placed(lon, lat), -1, 0)
    drawn = Axes.pcolormesh(ax, x, y, np.ma.masked_invalid(np.where(is_cut, np.nan, values)), **style)
    # A cut cell is drawn twice, up to either edge. One that holds a pole has no such halves.
    is_cut &= np.isfinite(values) & (np.ptp(quarters(lon % 360), axis=0) < 180)
    if is_cut.any():
        east, north = (np.stack([each[is_cut] for each in quarters(axis)], axis=1) for axis in (lon % 360, lat))
        halves = np.concatenate([placed(east, north), placed(east - 360, north)])
        look: dict[str, Any] = {"linewidths": 0, "antialiaseds": False, "rasterized": drawn.get_rasterized()}
        look |= {"cmap": drawn.cmap, "norm": drawn.norm, "alpha": drawn.get_alpha(), "zorder": drawn.zorder}
        seam = PolyCollection(list(halves), array=np.tile(values[is_cut], 2), **look)
        ax.add_collection(seam, autolim=False)
    return drawn


def _divided(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges with wide cells divided, and the cell that each piece belongs to."""
    pieces = np.maximum(np.ceil(np.diff(edges) / _LONGEST_SIDE - 1e-3), 1).astype(int)
    finer = np.interp(np.arange(pieces.sum() + 1), np.r_[0, np.cumsum(pieces)], edges)
    return finer, np.repeat(np.arange(len(pieces)), pieces)
