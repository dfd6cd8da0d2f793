"""The `contours=` option: a second field as labelled lines over the shading."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from cartopy.mpl.geoaxes import GeoAxes
from matplotlib.axes import Axes
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from eofkit._errors import Code, EofError, Option
from eofkit._plotting.datasets import chosen_variables
from eofkit._plotting.labels import number, per_deviation, power_of_ten, spelled, typeset
from eofkit._plotting.maps.cells import Cells, map_dims
from eofkit._plotting.maps.drawing import placement_on
from eofkit._plotting.maps.overlays import frame_of
from eofkit._plotting.maps.shading import line_grid
from eofkit._plotting.panels import Panel
from eofkit._plotting.sections import on_axes_of
from eofkit._plotting.text import font, points, size_of, width_of

_OPTION = Option("contours")
_N_LEVELS, _MOST_LABELS_OF_LEVEL = 10, 4
_LABEL: dict[str, Any] = {"ha": "center", "va": "center_baseline", "zorder": 2.6, "gid": "contour label"}
_LABEL |= {"in_layout": False, "bbox": {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.4}}
_SHORTEST_LABELLED, _BETWEEN_LABELS = 0.5, 0.09  # inches


@dataclass(frozen=True, eq=False)
class _Grid:
    """The part of the second field that lies on one panel. On a map, `x` and `y` are longitude and latitude."""

    x: np.ndarray
    y: np.ndarray
    values: np.ndarray
    cells: Cells | None = None


@dataclass(frozen=True)
class Contours:
    """The same levels on every panel."""

    grids: dict[Panel, _Grid]
    levels: np.ndarray
    factor: float  # the labels are the levels over it
    note: str

    @staticmethod
    def of(given: Any, levels: Any, panels: Sequence[Panel]) -> "Contours":
        """`levels` is their rough number, a list of them, or None."""
        field = _one_field(given)
        grids = {panel: _grid_on(panel, field) for panel in panels if panel.is_coloured}
        values = np.concatenate([grid.values[np.isfinite(grid.values)] for grid in grids.values()])
        if not len(values) or not np.ptp(values):
            raise EofError(_OPTION, " has no values that vary within the domain that is drawn. Pass a field that does.")
        chosen, spacing = _levels(values, levels)
        units = field.attrs.get("units")
        is_slope = str(field.name).rpartition("_")[2] in ("slope", "patterns", "pattern")
        largest = np.abs(chosen).max()
        size = spacing if spacing >= 1 and largest < 1e6 else largest  # 101200 Pa reads better than 1.012
        factor, units = power_of_ten(size, per_deviation(units) if is_slope else typeset(units))
        name = str(field.attrs.get("long_name") or field.name or "")
        times = "" if factor == 1 else "\N{MULTIPLICATION SIGN} "
        amounts = f"every {number(spacing / factor)} {times}" if spacing else "in "
        words = [name, f"{amounts}{units}".strip() if spacing or units else ""]
        if (chosen < 0).any():
            words.append("negative dashed")
        if spacing and values.min() < 0 < values.max():
            words.append("zero left out")
        return Contours(grids, chosen, factor, f"Contours: {', '.join(filter(None, words))}" if any(words) else "")

    def draw(self, ax: Axes, panel: Panel) -> None:
        grid = self.grids[panel]
        x, y, values = grid.x, grid.y, grid.values
        if grid.cells is not None:
            placement = placement_on(ax, panel)
            if not placement.can_contour(x, y):
                raise EofError(_OPTION, " crosses an interruption of this projection. Choose another projection.")
            x, y, values = line_grid(placement, grid.cells, values)
        if not np.isfinite(values).any():
            return
        limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        dashes: Any = [(0, (4, 2)) if level < 0 else "solid" for level in self.levels]
        style = {"colors": "0.1", "linewidths": 0.55, "linestyles": dashes, "zorder": 2.1, "corner_mask": False}
        # cartopy's own would project every line again.
        lines = Axes.contour(ax, x, y, np.ma.masked_invalid(values), self.levels, **style)
        lines.set_gid("contours")
        ax.set(**limits)
        names = [number(round(level / self.factor, 9)) for level in self.levels]
        _label(ax, panel, [(name, line) for name, own in zip(names, lines.allsegs, strict=True) for line in own])


def _one_field(given: Any) -> xr.DataArray:
    fields = chosen_variables(given, None) if isinstance(given, xr.DataArray | xr.Dataset) else []
    if len(fields) != 1 or fields[0].dtype.kind not in "fiub":
        held = ", ".join(f"{each.name} ({each.dtype})" for each in fields) or f"a {type(given).__name__}"
        raise EofError(
            _OPTION,
            f" takes one field of real numbers, not {held}. Pass a DataArray, such as ",
            Code("maps.slope"),
            ".",
        )
    return fields[0]


def _grid_on(panel: Panel, field: xr.DataArray) -> _Grid:
    field = field.isel({dim: 0 for dim, size in field.sizes.items() if size == 1})
    cuts = {
        dim: panel.field[dim].values[()]
        for dim in field.dims
        if dim in panel.field.coords and not panel.field[dim].ndim
    }
    for dim, label in cuts.items():
        if not (found := np.flatnonzero(field[dim].values == label)).size:
            raise EofError(_OPTION, f" has no {dim} {spelled(label)}, which a panel shows. Give it the same labels.")
        field = field.isel({dim: found[0]})
    if panel.cells is None:
        if section := on_axes_of(panel, field):
            return _Grid(*section)
    elif len(map_dims(field)) == field.ndim == 2:
        cells, field = Cells.of(field)
        if cells.corners is not None:
            values = np.where(_is_near(cells, panel.cells), field.values.astype(float), np.nan)
            return _Grid(cells.lon, cells.lat, values, cells)
    shown = "a grid of latitude and longitude" if panel.cells else f"{panel.field.dims}, in the same calendar"
    raise EofError(_OPTION, f" lies on {dict(field.sizes)}, and its lines need {shown}. Pick or average the rest.")


def _is_near(cells: Cells, shown: Cells) -> np.ndarray:
    """The levels should suit the part of the field that can be seen."""
    west, east, south, north = shown.box
    margin = cells.spacing + (0.1 * (north - south) if shown.is_points else 0)
    is_within = (cells.lon - west + margin) % 360 <= east - west + 2 * margin
    return is_within & (south - margin <= cells.lat) & (cells.lat <= north + margin)


def _levels(values: np.ndarray, asked: Any) -> tuple[np.ndarray, float]:
    """And their spacing, which is 0 for the user's own list."""
    if np.ndim(asked):
        return np.asarray(asked, float), 0
    locator = MaxNLocator(asked or _N_LEVELS, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3)
    levels = np.asarray(locator.tick_values(values.min(), values.max()))
    spacing = float(levels[1] - levels[0])
    # The zero line of an anomaly follows its noise.
    return levels[np.abs(levels) > 1e-6 * spacing], spacing


def _label(ax: Axes, panel: Panel, lines: list[tuple[str, np.ndarray]]) -> None:
    """Each line once, if it is long enough and has a free place. matplotlib's labels overlap and leave the frame."""
    size = np.array(size_of(ax))
    to_inches = ax.transScale + ax.transLimits
    placed = [(name, line, to_inches.transform(line) * size) for name, line in lines if len(line) > 1]
    lengths = [np.linalg.norm(np.diff(inches, axis=0), axis=1).sum() for _, _, inches in placed]
    taken: list[Bbox] = []
    counts: Counter[str] = Counter()
    frame = Path(Bbox.unit().corners()[[0, 1, 3, 2]] * size)
    if isinstance(ax, GeoAxes) and (view := panel.view(ax.projection)):
        frame = Path(to_inches.transform(frame_of(ax, view.outline)) * size)
    for index in np.argsort(lengths)[::-1]:
        if lengths[index] < _SHORTEST_LABELLED:
            break
        name, line, inches = placed[index]
        if counts[name] == _MOST_LABELS_OF_LEVEL:
            continue
        half = np.array([width_of(name), points() / 72]) / 2
        for share in (0.5, 0.35, 0.65, 0.2, 0.8, 0.1, 0.9):
            at = int(share * len(line))
            box = Bbox([inches[at] - half, inches[at] + half])
            if frame.contains_points(box.padded(0.02).corners()).all() and not box.count_overlaps(taken):
                taken.append(box.padded(_BETWEEN_LABELS))
                style: dict[str, Any] = font() | {"fontsize": max(points() - 1, 6)} | _LABEL
                ax.text(line[at, 0], line[at, 1], name, **style)
                counts[name] += 1
                break
