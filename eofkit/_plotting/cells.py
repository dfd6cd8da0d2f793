"""The cells of a map: their centres, their corners, and the domain that they cover."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from eofkit._checks import Box
from eofkit._coordinates.geography import Geography, unit_vectors, unwrapped
from eofkit._coordinates.layout import Layout


def geography_of(field: xr.DataArray) -> Geography:
    return Geography.of(Layout.of(field, field.dims, scalars=True))


def map_dims(field: xr.DataArray) -> tuple[str, ...]:
    """The dimensions that make a map; none if the field has no map, as a zonal mean or a transect has not."""
    geography = geography_of(field)
    if not geography.is_located or (geography.kind == "rectilinear" and len(geography.dims) < 2):
        return ()
    return geography.dims if np.isfinite(sum(geography.mesh())).any() else ()


@dataclass(frozen=True)
class Cells:
    """Degrees, on the field's own dimensions. Points have no corners."""

    lon: np.ndarray
    lat: np.ndarray
    used: np.ndarray
    corners: tuple[np.ndarray, np.ndarray] | None
    is_rectilinear: bool = False

    @staticmethod
    def of(field: xr.DataArray) -> tuple["Cells", xr.DataArray]:
        """Also the field, in the order in which it is drawn."""
        geography = geography_of(field)
        field = field.transpose(*geography.dims)
        lon, lat = geography.mesh()
        located = np.isfinite(lon + lat)
        if geography.kind == "rectilinear":
            lat, rows = np.unique(lat[:, 0], return_index=True)
            lon, columns = np.unique(unwrapped(lon[0]), return_index=True)
            once = lon < lon[0] + 360 - 1e-3
            field = field[rows, columns[once]]
            lon = lon[once]
            x, y = np.meshgrid(edges(lon), edges(lat).clip(-90, 90))
            lon, lat = np.meshgrid(lon, lat)
            return Cells(lon, lat, _used(field.values, np.isfinite(lon)), (x, y), True), field
        corners = _corners(lon, lat) if geography.kind == "curvilinear" and located.all() else None
        return Cells(lon, lat, _used(field.values, located), corners), field

    @cached_property
    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        """Longitudes and latitudes that a map must hold to show every cell with a value."""
        if self.corners is None:
            return self.lon[self.used], self.lat[self.used]
        touched = np.any(quarters(np.pad(self.used, 1)), axis=0)
        return self.corners[0][touched], self.corners[1][touched]

    @cached_property
    def box(self) -> Box:
        """West, east, south, north, with east the greater."""
        lon, lat = self.outline
        south, north = float(lat.min()), float(lat.max())
        if self.is_rectilinear:
            return float(lon.min()), float(min(lon.max(), lon.min() + 360)), south, north
        lon = np.unique(lon % 360)
        gaps = np.diff(lon, append=lon[0] + 360)
        if gaps.max() < 30:
            return 0, 360, south, north
        west = (lon[(gaps.argmax() + 1) % len(lon)] + 180) % 360 - 180
        return float(west), float(west + 360 - gaps.max()), south, north


def edges(centres: np.ndarray) -> np.ndarray:
    """Halfway between neighbours along the first axis, and as far again beyond the ends."""
    if len(centres) == 1:
        return np.concatenate([centres - 0.5, centres + 0.5])
    padded = np.concatenate([2 * centres[:1] - centres[1:2], centres, 2 * centres[-1:] - centres[-2:-1]])
    return (padded[:-1] + padded[1:]) / 2


def quarters(corners: np.ndarray) -> list[np.ndarray]:
    """The values at each cell's four corners, in order round it."""
    return [corners[:-1, :-1], corners[:-1, 1:], corners[1:, 1:], corners[1:, :-1]]


def _used(values: np.ndarray, located: np.ndarray) -> np.ndarray:
    used = np.isfinite(values) & located
    return used if used.any() else located


def _corners(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Found on the sphere, since a mean of longitudes smears cells at the date line and the poles."""
    centres = unit_vectors(lon, lat)
    points = edges(edges(centres).swapaxes(0, 1)).swapaxes(0, 1)
    sizes = np.linalg.norm(np.ptp(quarters(points), axis=0), axis=-1)
    if (sizes > 10 * np.median(sizes)).any():
        return None  # neighbours in the array are not neighbours on the globe, as between a cube's faces
    x, y, z = np.moveaxis(points, -1, 0)
    return np.rad2deg(np.arctan2(y, x)), np.rad2deg(np.arctan2(z, np.hypot(x, y)))
