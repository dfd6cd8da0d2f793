"""From degrees to a map's own coordinates, for whole arrays at once.

cartopy can transform any artist, but it cuts each polygon at the map's edge on its own, which takes seconds a map.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from cartopy import crs

from eofkit._coordinates.grids.geography import unit_vectors

DEGREES = crs.PlateCarree()
# These are cut along the meridian opposite their centre.
_CUT = (
    crs.PlateCarree, crs.Robinson, crs.Mollweide, crs.EqualEarth, crs.Mercator, crs.Miller, crs.Sinusoidal,
    crs.LambertCylindrical, crs.LambertConformal, crs.AlbersEqualArea, crs.EquidistantConic,
)  # fmt: skip
# These have no cut, but cannot show the point opposite their centre.
_AZIMUTHAL = (crs.Stereographic, crs.Orthographic, crs.LambertAzimuthalEqualArea, crs.AzimuthalEquidistant)
_EDGE = 180 - 1e-6
_FARTHEST = np.cos(np.deg2rad(168))


@dataclass(frozen=True)
class Placement:
    """`projection` is None for plain axes of longitude and latitude, which are centred on `plain_centre`."""

    projection: crs.Projection | None
    plain_centre: float = 0

    @property
    def is_cut(self) -> bool:
        return self.projection is None or isinstance(self.projection, _CUT)

    @property
    def is_known(self) -> bool:
        """For other projections, such as interrupted ones, the edges are left to cartopy."""
        return self.is_cut or isinstance(self.projection, _AZIMUTHAL)

    @cached_property
    def centre(self) -> float:
        if self.projection is None:
            return self.plain_centre
        if isinstance(self.projection, crs.PlateCarree):
            return float(DEGREES.transform_point(0, 0, self.projection)[0])
        return float(self.projection.proj4_params.get("lon_0", 0))

    def east(self, lon: np.ndarray) -> np.ndarray:
        """Degrees east of the centre, from -180 to 180."""
        return (lon - self.centre + 180) % 360 - 180

    def place(self, east: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """As (..., 2). Points beyond the cut are moved onto it, and those that cannot be shown are NaN."""
        lon = self.centre + east.clip(-_EDGE, _EDGE)
        if self.projection is None:
            return np.stack([lon, lat], axis=-1)
        points = self.projection.transform_points(DEGREES, lon.ravel(), lat.ravel())[:, :2].reshape(*lon.shape, 2)
        if isinstance(self.projection, _AZIMUTHAL):
            middle = unit_vectors(np.array(self.centre), np.array(self.projection.proj4_params.get("lat_0", 0)))
            points[unit_vectors(lon, lat) @ middle < _FARTHEST] = np.nan
        return np.where(np.isfinite(points).all(axis=-1, keepdims=True), points, np.nan)

    def can_contour(self, lon: np.ndarray, lat: np.ndarray) -> bool:
        """On a projection whose edges are not known here, only a grid that crosses none of them."""
        if self.is_known:
            return True
        points = self.points(lon, lat)
        steps = [np.linalg.norm(np.diff(points, axis=axis), axis=-1) for axis in (0, 1)]
        return all(np.isfinite(each).all() and each.max() <= 4 * np.median(each) for each in steps)

    def points(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return self.place(self.east(lon), lat)
