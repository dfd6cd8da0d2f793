"""Natural Earth's coastlines and land: the shipped ones, or finer ones from cartopy's folders."""

from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import cartopy
import numpy as np
import shapely
from cartopy import crs, feature
from cartopy.io import shapereader
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from eofkit._errors import EofError

Coastlines = str | bool

_SHIPPED = "110m"
# The widest domain, in degrees, on which each finer resolution is worth its time.
_FINER = {"10m": 15, "50m": 60}
_LINE: dict[str, Any] = {"edgecolor": "0.15", "facecolor": "none", "linewidth": 0.5, "zorder": 2}


def resolution(coastlines: Coastlines, degrees: float) -> str | None:
    """What the `coastlines=` option means on a domain so many degrees across."""
    if coastlines is True:
        usable = (name for name, widest in _FINER.items() if degrees <= widest and _is_on_disk(name))
        return next(usable, _SHIPPED)
    if coastlines and coastlines not in (_SHIPPED, *_FINER):
        raise EofError(f"coastlines={coastlines!r} is unknown. Use '110m', '50m', '10m', True or False.")
    return coastlines or None


def add_coastlines(ax: Any, scale: str, with_land: bool) -> None:
    if with_land:
        ax.add_feature(_feature(scale, "land"), facecolor="0.8", edgecolor="none", zorder=0.5)
    ax.add_feature(_feature(scale, "coastline"), **_LINE)


def add_plain_coastlines(ax: Axes, scale: str) -> None:
    """On ordinary axes of longitude, in either convention, and latitude."""
    lines = [
        np.asarray(line.coords)
        for geometry in _feature(scale, "coastline").geometries()
        for line in getattr(geometry, "geoms", [geometry])
    ]
    turned = [line + np.array([turn, 0]) for turn in (-360, 0, 360) for line in lines]
    ax.add_collection(LineCollection(turned, **_LINE), autolim=False)


def _is_on_disk(scale: str) -> bool:
    folders = [Path(cartopy.config[key]) for key in ("pre_existing_data_dir", "data_dir")]
    return all(
        any((folder / f"shapefiles/natural_earth/physical/ne_{scale}_{name}.shp").exists() for folder in folders)
        for name in ("coastline", "land")
    )


@cache  # cartopy keeps a geometry's projection for as long as the geometry lives
def _feature(scale: str, name: str) -> feature.Feature:
    if scale == _SHIPPED:
        shipped = (resources.files("eofkit._data") / f"ne_{scale}_{name}.wkb").read_bytes()
        return feature.ShapelyFeature(list(shapely.from_wkb(shipped).geoms), crs.PlateCarree())
    try:
        path = shapereader.natural_earth(scale, "physical", name)
    except OSError as error:
        raise EofError(
            f"The {scale} {name} is not in cartopy's data folder, and could not be fetched ({error}). "
            "Use coastlines='110m', which needs no network."
        ) from error
    return feature.ShapelyFeature(list(shapereader.Reader(path).geometries()), crs.PlateCarree())
