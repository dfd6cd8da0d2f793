"""The band of latitudes or longitudes that a mean is over, and the weights with which a grid's cells make it up."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eofkit._checks import Box
from eofkit._coordinates.grids.coarsening import cell_edges
from eofkit._coordinates.grids.geography import DEGREE_TOLERANCE, Geography, unwrapped

NEAR_MIDDLE = 5  # degrees, within which a single row or a station stands for a band's mean
_USUAL_WIDTH = 2.5  # degrees, of cells that are not known


class Extent(NamedTuple):
    """A band's edges in degrees, and the width of the wider of its two outer cells, or 0 if those are not known."""

    first: float
    last: float
    width: float = 0

    @property
    def middle(self) -> float:
        return (self.first + self.last) / 2

    @property
    def span(self) -> float:
        return self.last - self.first

    @property
    def has_cells(self) -> bool:
        """Not so if the mean was given as such."""
        return self.width > 0

    @property
    def is_place(self) -> bool:
        return self.span == 0

    @property
    def is_circle(self) -> bool:
        return self.span > 360 - DEGREE_TOLERANCE - self.width / 2

    def apart(self, other: "Extent") -> np.ndarray:
        """From each edge to the other band's, the short way round."""
        return (np.subtract(other[:2], self[:2]) + 180) % 360 - 180

    def is_like(self, other: "Extent") -> bool:
        """But for where each grid's edges fall."""
        if self.is_place or other.is_place:
            return self.is_circle or other.is_circle or bool(abs(self.apart(other).mean()) <= NEAR_MIDDLE)
        if self.is_circle and other.is_circle:
            return True
        width = np.mean([each.width or _USUAL_WIDTH for each in (self, other)])
        is_near = abs(self.apart(other)).max() < width - DEGREE_TOLERANCE
        return bool(is_near and abs(self.span - other.span) < 180)

    def shortfall(self, other: "Extent") -> float:
        """How far outer cells that stand for the rest of the other band move its mean, in its largest departures.

        Each strip counts with its distance from that cell, under a parabola, which is steepest at the edges.
        """
        if self.is_circle or not (self.has_cells and other.has_cells):
            return 0
        strips = abs(self.apart(other)) / other.span
        return float(strips @ np.minimum(3 * (strips + self.width / other.span), 1))


@dataclass(frozen=True)
class Band:
    """Its arrays have a value for each of `cells`, the positions along the grid's axis."""

    cells: np.ndarray
    weights: np.ndarray
    edges: np.ndarray  # (low or high, cell), with distances in proportion to area
    extent: Extent

    @staticmethod
    def of(axis: str, line: Geography, areas: np.ndarray, box: Box, fitted: Extent | None) -> "Band | None":
        """The parts of the cells that lie in the fitted band, if its edges are known; else whole cells in the box."""
        centres: np.ndarray = getattr(line, axis).values
        distinct = np.flatnonzero(~np.broadcast_to(line.repeated().values, centres.shape))
        centres, areas = centres[distinct], areas[distinct]
        band = None
        if fitted and fitted.has_cells and not fitted.is_circle:
            band = _trimmed(axis, _around(axis, centres, fitted.middle), areas, fitted)
        band = band or _whole_cells(axis, centres, areas, line.inside(box).values[distinct])
        return band and replace(band, cells=distinct[band.cells])


def _whole_cells(axis: str, centres: np.ndarray, areas: np.ndarray, is_inside: np.ndarray) -> Band | None:
    if not is_inside.any():
        return None
    inside = unwrapped(centres[is_inside]) if axis == "lon" else centres[is_inside]
    edges = _edges(axis, _around(axis, centres, (inside.min() + inside.max()) / 2))[:, is_inside]
    extent = _extent(edges, edges)
    if extent.is_circle:  # all circles start at Greenwich, so that their masks can be compared
        edges = edges - 360 * ((edges.mean(axis=0) + DEGREE_TOLERANCE) // 360)
    return Band(np.flatnonzero(is_inside), areas[is_inside], _by_area(axis, edges), extent)


def _trimmed(axis: str, centres: np.ndarray, areas: np.ndarray, fitted: Extent) -> Band | None:
    """A part of a cell is interpolated to its own middle. Outer cells that end short also stand for the rest."""
    whole = _edges(axis, centres)
    parts = whole.clip(fitted.first, fitted.last)
    is_held = parts[1] - parts[0] > DEGREE_TOLERANCE
    if not is_held.any():
        return None
    extent, rising = _extent(parts[:, is_held], whole[:, is_held]), centres.argsort()
    first, last = rising[is_held[rising]][[0, -1]]
    parts[0, first], parts[1, last] = fitted.first, fitted.last
    parts = np.where(abs(parts - whole) > DEGREE_TOLERANCE, parts, whole)  # the fitted grid keeps its weights exactly
    edges = _by_area(axis, parts)
    shares = np.ptp(edges, axis=0) / np.ptp(_by_area(axis, whole), axis=0)
    places = np.interp((centres + (parts - whole).mean(axis=0))[is_held], centres[rising], np.arange(len(centres)))
    weights = np.zeros(len(centres))
    for neighbour, nearness in ((np.floor(places), 1 - places % 1), (np.ceil(places), places % 1)):
        np.add.at(weights, rising[neighbour.astype(int)], nearness * (areas * shares)[is_held])
    cells = np.flatnonzero(is_held | (weights > 0))
    return Band(cells, weights[cells], edges[:, cells], extent)


def _around(axis: str, centres: np.ndarray, middle: float) -> np.ndarray:
    return centres - 360 * np.round((centres - middle) / 360) if axis == "lon" else centres


def _edges(axis: str, centres: np.ndarray) -> np.ndarray:
    edges = np.array(cell_edges(centres))
    return edges.clip(-90, 90) if axis == "lat" else edges


def _extent(parts: np.ndarray, whole: np.ndarray) -> Extent:
    width = np.ptp(whole, axis=0)[[whole[0].argmin(), whole[0].argmax()]].max()
    return Extent(float(parts.min()), float(parts.max()), float(width))


def _by_area(axis: str, degrees: np.ndarray) -> np.ndarray:
    return np.sin(np.deg2rad(degrees)) if axis == "lat" else degrees
