"""Meridians and parallels, and their labels, which stand outside the map."""

from typing import Any

import numpy as np
import shapely
from cartopy import crs
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from eofkit._plotting.labels.text import font, points, size_of, width_of
from eofkit._plotting.labels.ticks import round_degrees, style_ticks
from eofkit._plotting.labels.units import latitude, longitude
from eofkit._plotting.maps.placement import DEGREES, Placement

_LINES: dict[str, Any] = {"color": "0.3", "alpha": 0.4, "linewidth": 0.35, "linestyle": ":"}


def add_ticks(ax: Axes, centre: float = 0) -> None:
    """For a map whose x is degrees east of `centre`, and whose y is latitude."""
    width, height = size_of(ax)
    west, east = np.add(ax.get_xlim(), centre)
    lon, lat = round_degrees(west, east, width * 2.1), round_degrees(*ax.get_ylim(), height * 4.5)
    Axes.set_xticks(ax, lon - centre, [longitude(value) for value in lon], **font())
    Axes.set_yticks(ax, lat, [latitude(value) for value in lat], **font())
    ax.xaxis.set_visible(True)
    ax.yaxis.set_visible(True)
    style_ticks(ax)


def add_graticule(ax: Any, outline: np.ndarray | None) -> None:
    """Labelled here, along the frame: cartopy's own labels take most of a second a map."""
    placement = Placement(ax.projection)
    if isinstance(ax.projection, crs.PlateCarree):
        add_ticks(ax, placement.centre)
        return
    frame = _frame(ax, outline)
    middle = frame.mean(axis=0)
    lon, lat, _ = DEGREES.transform_points(ax.projection, *(middle + (frame - middle) * (1 - 1e-4)).T).T
    if not np.isfinite(lon + lat).all() or isinstance(ax.projection, crs.Orthographic) or not placement.is_known:
        ax.gridlines(xlocs=range(-180, 180, 30), ylocs=range(-60, 90, 30), **_LINES)
        return
    lon = np.unwrap(lon, period=360)
    width, height = size_of(ax)
    is_cap = abs(lon[-1] - lon[0]) > 180  # the frame goes round a pole
    if is_cap or np.ptp(lon) > 330:
        meridians = np.arange(-180.0, 180, 60)
        parallels = np.arange(-60.0, 90, 30) if abs(lat).min() < 35 else np.arange(-80.0, 90, 20)
    else:
        meridians, parallels = (
            round_degrees(lon.min(), lon.max(), 2.6 * width),
            round_degrees(lat.min(), lat.max(), 3 * height),
        )
    ax.gridlines(xlocs=np.sort((meridians + 180) % 360 - 180), ylocs=parallels, **_LINES)

    inches = ax.transLimits.transform(frame) * (width, height)
    along = np.diff(inches, axis=0)
    turn = np.sign(np.sum(inches[:-1, 0] * inches[1:, 1] - inches[1:, 0] * inches[:-1, 1]))
    outwards = turn * along[:, ::-1] * (1, -1) / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-12)
    # Parallels are labelled on the left and meridians below, or round a cap except under its title.
    is_round_world = np.ptp(lon) > 330 and not is_cap
    sides = [
        (lat, parallels, latitude, (outwards[:, 0] < -0.3) & (np.ptp(lat) > 0.1)),
        (
            lon,
            np.concatenate([meridians + turns for turns in (-720, -360, 0, 360, 720)]),
            longitude,
            outwards[:, 1] < (0.7 if is_cap else -0.98 if is_round_world else -0.45),
        ),
    ]
    taken: list[Bbox] = []
    for values, ticks, name, is_labelled in sides:
        for tick in sorted(ticks, key=lambda tick: (tick % 180 != 0, tick % 60 != 0, tick)):
            for at in np.flatnonzero(is_labelled & ((values[:-1] < tick) != (values[1:] < tick)))[:1]:
                share = (tick - values[at]) / (values[at + 1] - values[at])
                half = np.array([width_of(name(tick)), 1.1 * points() / 72]) / 2
                offset = outwards[at] * (np.abs(outwards[at]) @ half + 0.025)
                if name is latitude and is_round_world:
                    offset = np.array([offset @ offset / offset[0], 0])  # level with its parallel
                centre = inches[at] + share * along[at] + offset
                box = Bbox([centre - half, centre + half]).padded(0.025)
                if box.y1 < height + 0.04 and not box.count_overlaps(taken):
                    taken.append(box)
                    spot = tuple(frame[at] + share * (frame[at + 1] - frame[at]))
                    place: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "center_baseline"}
                    ax.annotate(name(tick), spot, tuple(72 * offset), annotation_clip=False, **place, **font())


def _frame(ax: Any, outline: np.ndarray | None) -> np.ndarray:
    """The map's edge, as a closed line of short steps."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    visible = shapely.box(left, bottom, right, top)
    shape = shapely.Polygon(outline) if outline is not None else ax.projection.domain.intersection(visible)
    if not isinstance(shape, shapely.Polygon) or shape.is_empty:
        shape = visible
    return shapely.get_coordinates(shape.exterior.segmentize(visible.length / 400))
