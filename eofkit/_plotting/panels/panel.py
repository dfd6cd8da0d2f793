"""One piece of a field that fits on one axes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import xarray as xr

from eofkit._plotting.maps.cells import Cells, map_dims
from eofkit._plotting.maps.views import View
from eofkit._plotting.options import Projection

Palette = Literal["signed", "amplitude", "speed", "sequential", "correlation", "phase", "terciles"]
# Coordinates that travel with a field through slicing and sorting, and are drawn over it or cut out of it.
SIGNIFICANT, ARROWS, HIDDEN = "_significant", "_arrows", "_hidden"

# A field is polar if it is this small, relative to its largest value, everywhere within so many degrees of the equator.
_NEGLIGIBLE, _LOW_LATITUDES = 1e-4, 30
_FEWEST_CELLS = 100  # a thinned grid may have no cell at low latitudes at all


@dataclass(frozen=True, eq=False)
class Panel:
    """A map if it has `cells`, a section if it has two other dimensions, and else a profile or bars."""

    field: xr.DataArray
    cells: Cells | None
    title: str
    label: str  # of the colour bar
    scale: str = ""  # a block's panels that agree in this and in `palette` share a colour bar
    palette: Palette = "signed"
    cap: float | None = None  # the latitude at the rim, where the panel shows only one polar cap

    @staticmethod
    def of(field: xr.DataArray, title: str, label: str, scale: str = "", palette: Palette = "signed") -> "Panel":
        if not map_dims(field):
            return Panel(field, None, title, label, scale, palette)
        cells, field = Cells.of(field)
        return Panel(field, cells, title, label, scale, palette)

    @cached_property
    def _views(self) -> dict[Any, View]:
        return {}

    @property
    def is_coloured(self) -> bool:
        return self.cells is not None or self.field.ndim == 2

    @cached_property
    def values(self) -> np.ndarray:
        """Those that are drawn."""
        values, hidden = self.field.values.astype(float), self.layer(HIDDEN)
        return np.where(np.isfinite(values) & (True if hidden is None else ~hidden), values, np.nan)

    def layer(self, name: str) -> np.ndarray | None:
        """`SIGNIFICANT`, `ARROWS` or `HIDDEN`, in the shape of the field, if the field has it."""
        layer = self.field.coords.variables.get(name)
        return None if layer is None else layer.set_dims(self.field.sizes).transpose(*self.field.dims).values

    def view(self, projection: Projection) -> View | None:
        if self.cells is not None and projection not in self._views:
            view = View.of(self.cells, projection, self.cap)
            self._views[projection] = self._views[view.projection] = view
        return self._views.get(projection)

    def shape(self, projection: Projection) -> float | None:
        """Width over height, for a map."""
        view = self.view(projection)
        return view.shape if view else None


def titled(title: str, words: list[str]) -> str:
    """The title, and on a line of its own the words that say where the field was cut."""
    return f"{title}\n{', '.join(words)}".strip()


def by_hemisphere(blocks: list[list[Panel]]) -> list[list[Panel]]:
    """Global maps that hold nothing at low latitudes, such as sea ice, become a map of each polar cap."""
    latitudes: dict[str, list[np.ndarray]] = {}
    for panel in (panel for block in blocks for panel in block):
        if panel.cells is not None and panel.cells.is_ring and panel.field.size >= _FEWEST_CELLS:
            size = np.nan_to_num(np.abs(panel.values))
            latitudes.setdefault(panel.scale, []).append(panel.cells.lat[size > _NEGLIGIBLE * size.max()])
    caps: dict[str, list[float]] = {}
    for scale, pieces in latitudes.items():
        lat = np.concatenate(pieces)
        if len(lat) and np.nanmin(np.abs(lat)) > _LOW_LATITUDES:
            sides = [side for side in (1, -1) if (side * lat > 0).any()]
            caps[scale] = [side * 5 * np.floor(((side * lat)[side * lat > 0].min() - 1) / 5) for side in sides]
    return [[each for panel in block for each in _split(panel, caps.get(panel.scale, []))] for block in blocks]


def _split(panel: Panel, caps: list[float]) -> list[Panel]:
    if not caps or panel.cells is None or (len(caps) == 1 and panel.cells.box[2] * panel.cells.box[3] > 0):
        return [panel]
    names = [f"{'Northern' if cap > 0 else 'Southern'} Hemisphere" for cap in caps]
    return [replace(panel, cap=cap, title=titled(panel.title, [name])) for cap, name in zip(caps, names, strict=True)]
