"""One panel as a map, on cartopy's axes or on plain ones."""

from typing import Any

import numpy as np
from cartopy.mpl.geoaxes import GeoAxes
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.path import Path

from eofkit._plotting import coastlines as coasts
from eofkit._plotting.cells import Cells
from eofkit._plotting.colours import NO_VALUE
from eofkit._plotting.graticule import add_graticule, add_ticks
from eofkit._plotting.mesh import draw_mesh
from eofkit._plotting.panels import Panel
from eofkit._plotting.text import label_points, size_of, spelled
from eofkit._plotting.views import DEGREES, View

STIPPLE: dict[str, Any] = {"color": "black", "linewidths": 0, "zorder": 3, "gid": "significant"}
_DOTS_PER_INCH = 18
_MOST_NAMES, _FEW_POINTS = 12, 300


def draw_map(
    ax: Axes, panel: Panel, coastlines: coasts.Coastlines, style: dict[str, Any], labelled: bool = True
) -> ScalarMappable:
    cells, values = panel.cells, panel.field.values
    assert cells is not None
    west, east, south, north = cells.box
    scale = coasts.resolution(coastlines, max(east - west, north - south))
    is_points = cells.corners is None
    if isinstance(ax, GeoAxes):
        view = _frame(ax, cells, labelled)
        x, y, _ = np.moveaxis(view.projection.transform_points(DEGREES, cells.lon, cells.lat), -1, 0)
        if scale:
            is_covered = cells.used.all() and view.is_global and (not is_points or values.size > _FEW_POINTS)
            coasts.add_coastlines(ax, scale, with_land=not is_covered)
    else:
        x, y = west + (cells.lon - west + 1e-6) % 360, cells.lat
        margin = is_points * max(0.1 * (east - west), 0.1 * (north - south), 0.5)
        ax.set(xlim=(west - margin, east + margin), ylim=(max(south - margin, -90), min(north + margin, 90)))
        add_ticks(ax)
        if scale:
            coasts.add_plain_coastlines(ax, scale)
    if is_points:
        return _draw_points(ax, panel, x, y, style)
    ax.set_facecolor(NO_VALUE)
    drawn = draw_mesh(ax, cells, values, style)
    if panel.significant is not None:
        stipple(ax, x, y, panel.significant)
    return drawn


def stipple(ax: Axes, x: np.ndarray, y: np.ndarray, significant: np.ndarray) -> None:
    """Dots on a grid's significant cells, thinned where they would hide the colours."""
    x, y, significant = np.broadcast_arrays(x, y, significant)
    inches = (ax.transScale + ax.transLimits).transform(np.c_[x.ravel(), y.ravel()]) * size_of(ax)
    inches = np.where(np.isfinite(inches), inches, np.nan).reshape(*x.shape, 2)
    steps = [np.linalg.norm(np.diff(inches, axis=axis), axis=-1) for axis in (0, 1)]
    usual = [np.median(step[step > 0]) if (step > 0).any() else 1.0 for step in steps]
    thinned = tuple(slice(None, None, max(round(1 / (_DOTS_PER_INCH * step)), 1)) for step in usual)
    marked = significant[thinned] & np.isfinite(inches[thinned]).all(axis=-1)
    # Meridians meet at a pole, where even a thinned grid is black.
    _, apart = np.unique((inches[thinned][marked] * _DOTS_PER_INCH * 1.6).round(), axis=0, return_index=True)
    dots = ax.scatter(x[thinned][marked][apart], y[thinned][marked][apart], **STIPPLE)
    dots.set_sizes([np.clip(30 * min(usual), 1.5, 9)])


def _frame(ax: Any, cells: Cells, labelled: bool) -> View:
    view = View.of(cells, ax.projection)
    if ax.get_autoscale_on():
        ax.set(xlim=view.limits[:2], ylim=view.limits[2:], aspect=view.aspect)
        if view.is_round:
            rim = 0.5 + 0.5j + 0.5 * np.exp(np.linspace(0, 2j * np.pi, 181))
            ax.set_boundary(Path(np.c_[rim.real, rim.imag]), transform=ax.transAxes)
    else:  # the user has set an extent
        view = View(ax.projection, (*ax.get_xlim(), *ax.get_ylim()), view.shape)
    if labelled:
        add_graticule(ax, view)
    return view


def _draw_points(ax: Axes, panel: Panel, x: np.ndarray, y: np.ndarray, style: dict[str, Any]) -> ScalarMappable:
    shown = np.isfinite(panel.field.values + x + y)
    count = max(int(shown.sum()), 1)
    area = float(np.clip(0.45 * np.prod(size_of(ax)) * 72**2 / count, 0.6, 70))
    is_sparse = count <= _FEW_POINTS
    look: dict[str, Any] = {
        "s": area,
        "edgecolors": "0.2",
        "linewidths": 0.5 * is_sparse,
        "zorder": 2.5 if is_sparse else 1,
    }
    style = look | {"rasterized": not is_sparse} | style
    drawn = ax.scatter(x[shown], y[shown], c=panel.field.values[shown], **style)
    if panel.significant is not None:
        marked = shown & panel.significant
        ax.scatter(x[marked], y[marked], **STIPPLE).set_sizes([area / 10])
    names = panel.field[panel.field.dims[0]].values
    if panel.field.ndim == 1 and count <= _MOST_NAMES and names.dtype.kind in "OUS":
        label_points(ax, x[shown], y[shown], [spelled(name) for name in names[shown]])
    return drawn
