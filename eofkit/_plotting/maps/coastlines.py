"""Land and sea, from Natural Earth: the shipped coastlines, or finer ones from cartopy's folders."""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import cartopy
import numpy as np
import scipy  # which imports ndimage when it is first used
import shapely
from cartopy import crs, feature
from cartopy.io import shapereader
from cartopy.mpl.geoaxes import GeoAxes
from matplotlib.collections import PathCollection
from matplotlib.path import Path as Outline

from eofkit._checks import Box
from eofkit._errors import EofError, Option, notice
from eofkit._files import SHIPPED_DATA
from eofkit._plotting.maps.cells import Cells
from eofkit._plotting.maps.projection import DEGREES
from eofkit._plotting.options import Coastlines

SHIPPED = "110m"
ACCURACY = {"110m": 0.5, "50m": 0.2, "10m": 0.04}  # degrees, roughly
# The widest domain, in degrees, on which each finer resolution is worth its time.
_FINER = {"10m": 15, "50m": 60}
_SMALL_DOMAIN = 20
_MOSTLY = 0.6
_WORLD = (-180, -90, 180, 90)
_CELLS_UNDER_COAST = 2
_ICE_SHELVES = -77  # south of this latitude, what Natural Earth has as sea is ice that ocean fields leave out


def resolution(coastlines: Coastlines, degrees: float) -> str | None:
    """What the `coastlines=` option means on a domain so many degrees across."""
    if coastlines is True:
        usable = (name for name, widest in _FINER.items() if degrees <= widest and _is_on_disk(name))
        return next(usable, SHIPPED)
    return coastlines or None


def suggest_finer(box: Box) -> None:
    """For a map that has fallen back on the shipped coastlines."""
    west, east, south, north = box
    turns = [shapely.box(west + turn, south, east + turn, north) for turn in (-360, 0, 360)]
    if (
        max(east - west, north - south) <= _SMALL_DOMAIN
        and shapely.intersects(_merged(SHIPPED, "coastline"), turns).any()
    ):
        notice(
            "The shipped coastlines (110m) are coarse on a domain this small. With ",
            Option("coastlines", "10m"),
            ", cartopy downloads finer ones once, and later maps use them. ",
            Option("coastlines", SHIPPED),
            " keeps these without this notice.",
        )


def is_land(scale: str, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    return shapely.contains_xy(_merged(scale, "land"), (lon + 180) % 360 - 180, lat.clip(-89.99, 89.99))


def add_coastlines(ax: Any, scale: str) -> None:
    _add(ax, scale, "coastline", edgecolor="0.15", facecolor="none", linewidth=0.4, zorder=2)


def add_borders(ax: Any) -> None:
    _add(ax, SHIPPED, "borders", edgecolor="0.25", facecolor="none", linewidth=0.3, zorder=2)


def fill(ax: Any, scale: str, surface: str, colour: str, zorder: float) -> None:
    """`surface` is "land" or "sea"."""
    _add(ax, scale, surface, facecolor=colour, edgecolor="none", zorder=zorder)


def _add(ax: Any, scale: str, name: str, **style: Any) -> None:
    if isinstance(ax, GeoAxes):
        shapes = _sea(scale, ax.projection, _in_view(ax, scale)) if name == "sea" else _feature(scale, name)
        ax.add_feature(shapes, gid=name, **style)
        return
    # Ordinary axes of longitude, in either convention, and latitude.
    paths = []
    for part in shapely.get_parts(list(_feature(scale, name).geometries())):
        lines = shapely.get_rings(shapely.normalize(part)) if isinstance(part, shapely.Polygon) else [part]
        for turn in (-360, 0, 360):
            paths.append(Outline.make_compound_path(*(Outline(np.add(line.coords, (turn, 0))) for line in lines)))
    ax.add_collection(PathCollection(paths, gid=name, **style), autolim=False)


def _in_view(ax: GeoAxes, scale: str) -> tuple[float, ...]:
    """The part of the world that is worth projecting. The finer coastlines take seconds for the whole."""
    if scale == SHIPPED:
        return _WORLD
    west, east, south, north = ax.get_extent(DEGREES)
    return west - 5, south - 5, east + 5, north + 5


@lru_cache(maxsize=8)
def _sea(scale: str, projection: crs.Projection, bounds: tuple[float, ...]) -> feature.Feature:
    """The map less its land. A polygon of sea may turn inside out when projected, and then hides the whole field."""
    land = shapely.get_parts(shapely.clip_by_rect(shapely.get_parts(_merged(scale, "land")), *bounds))
    projected = [projection.project_geometry(part.segmentize(1), DEGREES) for part in land if part.area > 1e-6]
    return feature.ShapelyFeature([projection.domain - shapely.union_all(shapely.make_valid(projected))], projection)


def _is_on_disk(scale: str) -> bool:
    folders = [Path(cartopy.config[key]) for key in ("pre_existing_data_dir", "data_dir")]
    return all(
        any((folder / f"shapefiles/natural_earth/physical/ne_{scale}_{name}.shp").exists() for folder in folders)
        for name in ("coastline", "land")
    )


@cache
def _merged(scale: str, name: str) -> shapely.Geometry:
    parts = shapely.get_parts(list(_feature(scale, name).geometries()))
    merged = shapely.multipolygons(parts) if name == "land" else shapely.multilinestrings(parts)
    shapely.prepare(merged)
    return merged


@cache  # cartopy keeps a geometry's projection for as long as the geometry lives
def _feature(scale: str, name: str) -> feature.Feature:
    if name == "sea":
        return feature.ShapelyFeature([shapely.box(*_WORLD) - shapely.make_valid(_merged(scale, "land"))], DEGREES)
    if scale == SHIPPED:
        shipped = (SHIPPED_DATA / f"ne_{scale}_{name}.wkb").read_bytes()
        return feature.ShapelyFeature(list(shapely.from_wkb(shipped).geoms), DEGREES)
    try:
        path = shapereader.natural_earth(scale, "physical", name)
    except OSError as error:
        raise EofError(
            f"The {scale} {name} is not in cartopy's data folder, and could not be fetched ({error}). Use ",
            Option("coastlines", SHIPPED),
            ", which needs no network.",
        ) from error
    return feature.ShapelyFeature(list(shapereader.Reader(path).geometries()), DEGREES)


@dataclass(frozen=True)
class Surface:
    """Why a cell has no value: it lies on land in an ocean field, at sea in a land field, or it is missing data.

    `excluded` is the surface that the field does not cover, "land" or "sea", if there is one.
    """

    missing: np.ndarray
    excluded: str | None = None
    shore: np.ndarray | None = None  # cells without a value that are on the excluded surface, close to its coast
    is_coast_finer: bool = False  # than the grid, so that the excluded surface may be drawn over the field

    @staticmethod
    def of(cells: Cells, has_value: np.ndarray, scale: str | None) -> "Surface":
        if has_value.all() or not has_value.any():
            return Surface(~has_value)
        scale = scale or SHIPPED
        land = is_land(scale, cells.lon, cells.lat) | (cells.lat < _ICE_SHELVES)
        for name, off in (("land", land), ("sea", ~land)):
            if not (off.any() and (~off).any()):
                continue
            lacking = (~has_value[off]).mean()
            if lacking > _MOSTLY and lacking > (~has_value[~off]).mean() + 0.1:
                if cells.corners is None:
                    return Surface(~has_value & ~off, name, ~has_value & off)
                # The field's own mask and the coastline differ by a cell, or by the coastline's error.
                accuracy = ACCURACY[scale]
                reach = 2 * int(np.ceil(accuracy / cells.spacing)) + 1
                near = scipy.ndimage.maximum_filter(
                    off, reach, mode=("nearest", "wrap" if cells.is_cyclic else "nearest")
                )
                is_coast_finer = cells.spacing >= 0.95 * accuracy
                if not is_coast_finer:  # on a fine grid, a hole near the coast that does not touch it is missing data
                    near = scipy.ndimage.binary_dilation(off, iterations=reach // 3 + 1, mask=~has_value)
                inland = scipy.ndimage.minimum_filter(off, reach, mode="nearest")
                return Surface(~has_value & ~near, name, ~has_value & near & ~inland, is_coast_finer)
        return Surface(~has_value)

    def reaching_under_coast(self, values: np.ndarray, is_cyclic: bool) -> np.ndarray:
        """The values, continued into the cells along the coast so that no fringe is left. The coast covers them."""
        if self.shore is None or not self.is_coast_finer:
            return values
        mode = ("constant", "wrap" if is_cyclic else "constant")
        for _ in range(_CELLS_UNDER_COAST):
            known = np.isfinite(values)
            total, count = (
                scipy.ndimage.uniform_filter(each, 3, mode=mode) for each in (np.nan_to_num(values), 1.0 * known)
            )
            values = np.where(self.shore & ~known & (count > 0.05), total / np.maximum(count, 0.05), values)
        return values
