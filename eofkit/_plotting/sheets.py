"""Figures sized to what they hold, so that a thin strip and a square domain both fill theirs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from cartopy import crs
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from eofkit._plotting.figures import Size, new_figure
from eofkit._plotting.panels import Panel
from eofkit._plotting.text import wrapped
from eofkit._plotting.views import View

Projection: TypeAlias = crs.Projection | None

# Inches.
_SERIES_WIDTH, _SPECTRUM_HEIGHT = 3.3, 1.2
_TICKS, _BAR, _TITLE_LINE, _HEADING = 0.6, 0.8, 0.18, 0.35


@dataclass(frozen=True)
class Sheet:
    figure: Figure
    panels: list[list[Axes]]  # by mode
    series: list[Axes]
    spectrum: Axes | None

    @property
    def in_reading_order(self) -> list[Axes]:
        rows = [row + self.series[index : index + 1] for index, row in enumerate(self.panels)]
        return [ax for row in rows for ax in row] + ([self.spectrum] if self.spectrum else [])


def shape_of(panel: Panel, projection: Projection) -> float:
    """Width over height."""
    return 1.6 if panel.cells is None else View.of(panel.cells, projection).shape


def _room_for_names(panel: Panel) -> float:
    """The height that a chart's slanted tick labels take."""
    labels = [panel.field[dim].values for dim in panel.field.dims if panel.cells is None]
    lengths = [len(str(name)) for names in labels if names.dtype.kind in "OUS" for name in names]
    return 0.055 * min(max(lengths), 24) if sum(lengths) > 25 else 0


def add_axes(figure: Figure, place: SubplotSpec, panel: Panel, projection: Projection) -> Axes:
    if panel.cells is None:
        return figure.add_subplot(place)
    return figure.add_subplot(place, projection=View.of(panel.cells, projection).projection)


def sheet(
    modes: Sequence[Sequence[Panel]],
    projection: Projection,
    figsize: Size | None = None,
    *,
    series: bool = False,
    spectrum: bool = False,
) -> Sheet:
    """A block of panels for each mode, with its series on the right, and the spectrum at the foot."""
    first = modes[0]
    shapes = np.array([shape_of(panel, projection) for panel in first])
    columns = len(first) if len(first) <= 3 else 2 if len(first) == 4 else 3 + (len(first) % 4 == 0)
    columns = 1 if shapes.min() > 2.6 and len(first) == 2 else columns  # strips are stacked
    rows = -(-len(first) // columns)
    area = (5.5 if len(first) == 1 else 3.6) * (1 if series else 1.5)
    height = float(np.clip(np.sqrt(area / shapes.mean()), 1.0, 2.0 if series else 2.8))
    widths = [max(height * shapes[column::columns].max(), 1.9 if len(first) == 1 else 2.2) for column in range(columns)]
    # Alone, narrow maps stand side by side.
    abreast = 1 if series or len(first) > 1 or shapes[0] > 1.45 else min(len(modes), 3)
    abreast = 2 if abreast == 1 and not series and len(first) == 1 and len(modes) > 4 else abreast
    bars = min(len({(panel.scale, panel.kind) for panel in first}), columns)
    lines = max(len(wrapped(panel.title, min(widths) + 0.6).splitlines()) for panel in first)
    n_rows = rows * -(-len(modes) // abreast)
    size = (
        abreast * (sum(widths) + columns * _TICKS + bars * _BAR) + series * (_SERIES_WIDTH + _TICKS),
        n_rows * (height + 0.42 + lines * _TITLE_LINE + max(map(_room_for_names, first)))
        + spectrum * (_SPECTRUM_HEIGHT + 0.8)
        + _HEADING,
    )
    figure = new_figure(figsize or size)
    # Until the layout is settled, the axes should have about their final size, by which text is fitted.
    room: dict[str, Any] = {
        "left": 0.06,
        "right": 0.94,
        "bottom": 0.08,
        "top": 0.92,
        "wspace": 0.25,
        "hspace": 0.3,
    }
    figure.subplotpars.update(**room)
    # The spectrum stands apart: across the columns, it would give them all the widest one's margins.
    foot = _SPECTRUM_HEIGHT + 0.8
    halves = figure.add_gridspec(1 + spectrum, height_ratios=[size[1] - _HEADING - foot, foot][: 1 + spectrum])
    grid = halves[0].subgridspec(
        n_rows, abreast * columns + series, width_ratios=widths * abreast + [_SERIES_WIDTH] * series
    )
    panels, beside = [], []
    for index, mode in enumerate(modes):
        top, left = index // abreast * rows, index % abreast * columns
        places = [grid[top + at // columns, left + at % columns] for at in range(len(mode))]
        panels.append([add_axes(figure, *each, projection) for each in zip(places, mode, strict=True)])
        if series:
            beside.append(figure.add_subplot(grid[top : top + rows, -1]))
    return Sheet(figure, panels, beside, figure.add_subplot(halves[1].subgridspec(1, 1)[0]) if spectrum else None)
