"""One panel that is no map: bars for named things, a line for a profile, a mesh for a section."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from eofkit._coordinates.axes import is_geographic, is_level
from eofkit._coordinates.geography import unwrapped
from eofkit._coordinates.units import same_units
from eofkit._plotting.cells import edges
from eofkit._plotting.colours import BLUE, NO_VALUE, RED
from eofkit._plotting.figures import tidy
from eofkit._plotting.maps import stipple
from eofkit._plotting.panels import Panel
from eofkit._plotting.text import SMALL, axis_label, name_ticks, power_of_ten, size_of, wrapped

_MOST_BARS = 60


def draw_section(ax: Axes, panel: Panel, style: dict[str, Any]) -> ScalarMappable:
    up, across = sorted(map(str, panel.field.dims), key=lambda dim: not _is_vertical(panel.field, dim))
    field = _rising(panel.field).transpose(up, across)
    x, y = _positions(field, across), _positions(field, up)
    mesh = _edges(field, across), _edges(field, up), np.ma.masked_invalid(field.values)
    style = {"rasterized": True} | style
    drawn = ax.pcolormesh(*mesh, **style)
    ax.set_facecolor(NO_VALUE)
    ax.tick_params(labelsize="small")
    _describe(ax, "x", field, across)
    _describe(ax, "y", field, up)
    if panel.significant is not None:
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
        stipple(ax, x, y[:, None], field["significant"].transpose(up, across).values)
    return drawn


def draw_profile(ax: Axes, panel: Panel, style: dict[str, Any]) -> None:
    field = _rising(panel.field) if panel.field.ndim else panel.field.expand_dims({" ": [""]})
    dim = str(field.dims[0])
    factor, label = power_of_ten(float(abs(field).fillna(0).max()), panel.label)
    positions, values = _positions(field, dim), field.values / factor
    is_vertical = _is_vertical(field, dim)
    points = (values, positions) if is_vertical else (positions, values)
    is_named = not _is_measured(field, dim) or dim in ("variable", "member", "member_id", "realization")
    if is_named and not is_vertical and len(values) <= _MOST_BARS:
        ax.bar(*points, **{"color": np.where(values < 0, BLUE, RED).tolist()} | style)
        if len(values) == 1:
            ax.set_xlim(-2, 2)
    else:
        look = {"linestyle": "none"} if panel.kind == "phase" else {}
        marker = "." if look or len(values) <= 30 else ""
        style = {"color": "0.15", "marker": marker} | look | normalize_kwargs(style, Line2D)
        ax.plot(*points, **style)
    if panel.significant is not None:
        marked = np.atleast_1d(field["significant"].values)
        ax.scatter(points[0][marked], points[1][marked], s=25, color="black", zorder=3, gid="significant")
    (ax.axvline if is_vertical else ax.axhline)(0, color="0.5", linewidth=0.6)
    (ax.set_xlabel if is_vertical else ax.set_ylabel)(wrapped(label, 1.3 * size_of(ax)[not is_vertical]), **SMALL)
    tidy(ax)
    _describe(ax, "y" if is_vertical else "x", field, dim)


def _describe(ax: Axes, side: str, field: xr.DataArray, dim: str) -> None:
    axis = ax.xaxis if side == "x" else ax.yaxis
    axis.set_label_text(axis_label(field, dim), **SMALL)
    if dim in field.coords and not _is_measured(field, dim):
        name_ticks(ax, side, field[dim].values)
    elif side == "y" and _is_deep_atmosphere(field, dim):
        ax.set_yscale("log")
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_locator(NullLocator())
    elif field[dim].dtype.kind in "iu":
        ax.locator_params(axis=side, integer=True)  # type: ignore[arg-type]
    if side == "y" and _points_down(field, dim):
        axis.set_inverted(True)


def _rising(field: xr.DataArray) -> xr.DataArray:
    for dim in map(str, field.dims):
        if _is_measured(field, dim):
            if is_geographic("longitude", dim, field[dim].variable):
                field = field.assign_coords({dim: field[dim].copy(data=unwrapped(field[dim].values))})
            field = field.sortby(dim)
    return field


def _positions(field: xr.DataArray, dim: str) -> np.ndarray:
    return (field[dim].values if _is_measured(field, dim) else np.arange(field.sizes[dim])).astype(float)


def _edges(field: xr.DataArray, dim: str) -> np.ndarray:
    positions = _positions(field, dim)
    if _is_deep_atmosphere(field, dim):
        return np.exp(edges(np.log(positions)))
    is_latitude = is_geographic("latitude", dim, field[dim].variable) and abs(positions).max() <= 90
    return edges(positions).clip(-90, 90) if is_latitude else edges(positions)


def _is_measured(field: xr.DataArray, dim: str) -> bool:
    """Whether the labels are places along an axis, and not names."""
    labels = field[dim].values
    if labels.dtype.kind not in "fiu" or not np.isfinite(labels).all() or len(set(labels)) < len(labels):
        return False
    return not dim.lower().startswith(("member", "realization", "station", "variable")) or dim not in field.coords


def _is_vertical(field: xr.DataArray, dim: str) -> bool:
    return is_level(dim, field.coords.variables)


def _is_pressure(field: xr.DataArray, dim: str) -> bool:
    return any(same_units(str(field[dim].attrs.get("units")), units) for units in ("Pa", "hPa"))


def _is_deep_atmosphere(field: xr.DataArray, dim: str) -> bool:
    levels = _positions(field, dim)
    return _is_pressure(field, dim) and bool(0 < 20 * levels.min() < levels.max())


def _points_down(field: xr.DataArray, dim: str) -> bool:
    named = dim.lower().startswith(("depth", "plev", "pres")) and (_positions(field, dim) >= 0).all()
    return bool(named) or _is_pressure(field, dim) or field[dim].attrs.get("positive") == "down"
