"""Meridians and parallels, and their labels."""

from typing import Any

import numpy as np
from cartopy import crs
from matplotlib.axes import Axes

from eofkit._plotting.text import SMALL, size_of
from eofkit._plotting.views import DEGREES, View, central_longitude

_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 4, 5, 10, 20, 30, 60, 90, 120, 180)
_LINES: dict[str, Any] = {"color": "0.3", "alpha": 0.4, "linewidth": 0.4, "linestyle": ":"}


def add_ticks(ax: Axes, centre: float = 0) -> None:
    """For a map whose x is degrees east of `centre`, and whose y is latitude."""
    width, height = size_of(ax)
    if (aspect := ax.get_aspect()) != "auto":
        shape = 1 / (float(aspect) * ax.get_data_ratio())
        width, height = min(width, height * shape), min(height, width / shape)
    west, east = np.add(ax.get_xlim(), centre)
    lon, lat = _round_degrees(west, east, width * 2.1), _round_degrees(*ax.get_ylim(), height * 3.5)
    Axes.set_xticks(ax, lon - centre, [_longitude(value) for value in lon], **SMALL)
    Axes.set_yticks(ax, lat, [_latitude(value) for value in lat], **SMALL)
    ax.xaxis.set_visible(True)
    ax.yaxis.set_visible(True)
    ax.tick_params(length=2)


def add_graticule(ax: Any, view: View) -> None:
    centre = view.projection.proj4_params.get("lon_0", 0)
    if isinstance(view.projection, crs.PlateCarree):
        add_ticks(ax, central_longitude(view.projection))
    elif view.is_round:
        # Labelled here and below by hand: cartopy's own labels take most of a second a map.
        ax.gridlines(xlocs=range(-180, 180, 60), ylocs=range(-60, 90, 30), **_LINES)
        pole = np.sign(view.projection.proj4_params["lat_0"])
        for lon in range(0, 360, 60):
            direction = np.array(view.projection.transform_point(lon, 60 * pole, DEGREES))
            direction /= np.linalg.norm(direction)
            if direction.max() < 0.9:  # the top is the title's, and the right the colour bar's
                turn = (np.rad2deg(np.arctan2(direction[1], direction[0])) % 180) - 90
                _label(ax, _longitude(lon), direction * view.limits[1], 6 * direction, rotation=turn)
        for lat in (30 * pole, 60 * pole):
            spot = view.projection.transform_point(centre + 150, lat, DEGREES)
            if np.hypot(*spot) < 0.9 * view.limits[1]:
                _label(ax, _latitude(lat), spot, (0, 0), color="0.2")
    elif view.is_global and isinstance(view.projection, crs.Robinson):
        ax.gridlines(xlocs=range(-180, 180, 60), ylocs=range(-60, 90, 30), **_LINES)
        for lat in range(-60, 90, 30):
            spot = view.projection.transform_point(centre - 179.99, lat, DEGREES)
            _label(ax, _latitude(lat), spot, (-3 - abs(lat) / 9, 0), ha="right")
        for lon in (centre - 120, centre, centre + 120):
            spot = view.projection.transform_point(lon, -90, DEGREES)
            _label(ax, _longitude(lon), spot, (0, -8))
    else:
        small = {"size": "x-small"}
        lines = ax.gridlines(
            draw_labels=not view.is_global and {"bottom": "x", "left": "y"},
            x_inline=False,
            y_inline=False,
            rotate_labels=False,
            xlabel_style=small,
            ylabel_style=small,
            **_LINES,
        )
        lines.xlocator.set_params(nbins=5)
        lines.ylocator.set_params(nbins=5)


def _label(ax: Axes, text: str, spot: Any, offset: Any, **style: Any) -> None:
    style = SMALL | {"fontsize": "x-small", "ha": "center", "va": "center"} | style
    ax.annotate(text, tuple(spot), tuple(offset), textcoords="offset points", annotation_clip=False, **style)


def _round_degrees(low: float, high: float, most: float) -> np.ndarray:
    step = next((step for step in _STEPS if (high - low) / step <= np.clip(most, 3, 6)), _STEPS[-1])
    return np.arange(np.ceil(low / step - 1e-6), np.floor(high / step + 1e-6) + 1) * step


def _longitude(value: float) -> str:
    value = round((value + 180) % 360 - 180, 4)
    return f"{abs(value):g}°" + ("" if value % 180 == 0 else "E" if value > 0 else "W")


def _latitude(value: float) -> str:
    value = round(value, 4)
    return f"{abs(value):g}°" + ("" if value == 0 else "N" if value > 0 else "S")
