"""The projection that suits a domain, and the part of it to show."""

from dataclasses import dataclass

import numpy as np
from cartopy import crs

from eofkit._coordinates.geography import unit_vectors
from eofkit._errors import EofError
from eofkit._plotting.cells import Cells

DEGREES = crs.PlateCarree()
_POLAR = (crs.NorthPolarStereo, crs.SouthPolarStereo)
# Width over height. A strip beyond these is stretched, since it would be a line.
_NARROWEST, _WIDEST = 0.5, 3.2


@dataclass(frozen=True)
class View:
    projection: crs.Projection
    limits: tuple[float, float, float, float]  # left, right, bottom, top, as projected
    shape: float  # width over height, as drawn
    is_round: bool = False

    @staticmethod
    def of(cells: Cells, projection: crs.Projection | None = None) -> "View":
        if projection is not None and not isinstance(projection, crs.Projection):
            raise EofError(f"projection={projection!r} is no cartopy projection. Pass one like cartopy.crs.Robinson().")
        projection = suited(cells) if projection is None else projection
        left, right, bottom, top = limits = _limits(cells, projection)
        if isinstance(projection, _POLAR) and _is_ring(cells):
            radius = max(map(abs, limits))
            return View(projection, (-radius, radius, -radius, radius), 1, True)
        shape = (right - left) / (top - bottom)
        if isinstance(projection, crs.PlateCarree):
            true_shape = shape * max(np.cos(np.deg2rad((bottom + top) / 2)), 0.3)
            shape = float(np.clip(true_shape, _NARROWEST, _WIDEST))
        return View(projection, limits, shape)

    @property
    def is_global(self) -> bool:
        return self.limits == (*self.projection.x_limits, *self.projection.y_limits)

    @property
    def aspect(self) -> float:
        left, right, bottom, top = self.limits
        return (right - left) / (top - bottom) / self.shape


def suited(cells: Cells) -> crs.Projection:
    west, east, south, north = cells.box
    if _is_ring(cells):
        if south > -5 and north > 65:
            return crs.NorthPolarStereo()
        if north < 5 and south < -60:
            return crs.SouthPolarStereo()
        # An ocean field, known by its holes, is cut through Africa's side and not through the Pacific.
        centre = 180 if east > 270 or cells.used.mean() < 0.85 else 0
        return crs.Robinson(centre) if _is_globe(cells) else crs.PlateCarree(centre)
    if cells.corners is not None and not cells.is_rectilinear and east - west < 150 and north - south < 90:
        # A regional model's grid is nearly a rectangle when seen from above its middle.
        x, y, z = unit_vectors(*cells.outline).mean(axis=0)
        lon, lat = np.rad2deg([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        if abs(lat) > 25:
            return crs.Stereographic(round(lat, 1), round(lon, 1))
    return crs.PlateCarree(0 if west >= -180 and east <= 180 else round((west + east) / 2))


def central_longitude(projection: crs.Projection) -> float:
    return float(DEGREES.transform_point(0, 0, projection)[0])


def _is_ring(cells: Cells) -> bool:
    return cells.box[1] - cells.box[0] > 330


def _is_globe(cells: Cells) -> bool:
    return _is_ring(cells) and cells.box[3] - cells.box[2] > 130


def _limits(cells: Cells, projection: crs.Projection) -> tuple[float, float, float, float]:
    (left, right), (bottom, top) = projection.x_limits, projection.y_limits
    points = projection.transform_points(DEGREES, *cells.outline)[:, :2]
    seen = np.isfinite(points).all(axis=1)
    if _is_globe(cells) or not seen.all():
        return left, right, bottom, top
    low, high = points.min(axis=0), points.max(axis=0)
    if cells.corners is None:  # room for the markers, and some coast to tell where a few stations are
        margin = max(0.12 * (high - low).max(), (right - left) / 720)
        low, high = low - margin, high + margin
    if _is_ring(cells) and isinstance(projection, crs.PlateCarree):
        low[0], high[0] = left, right
    return max(low[0], left), min(high[0], right), max(low[1], bottom), min(high[1], top)
