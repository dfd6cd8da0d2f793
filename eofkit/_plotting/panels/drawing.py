"""Panels on axes, with the colour bar that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.contour import ContourSet
from matplotlib.transforms import Bbox

from eofkit._plotting.labels.text import set_title, size_of
from eofkit._plotting.maps.drawing import draw_map
from eofkit._plotting.options import Look
from eofkit._plotting.panels.colours import SCALE_OPTIONS, Scale, label_colour_bar
from eofkit._plotting.panels.panel import ARROWS, Panel
from eofkit._plotting.panels.sections import draw_profile, draw_section

_CONTOUR_OPTIONS = {"alpha", "rasterized", "zorder", "gid", "label"}
# Beyond this, a cell is smaller than a printed dot: contours look the same, and take seconds and megabytes.
_MOST_CONTOURED = 500_000
_FEWEST_CONTOURED_ROWS = 3
_ARROW_KEY_POINTS = 9
_SHORTEST_BAR = 0.9  # inches


def draw_group(
    axes: Sequence[Axes],
    panels: Sequence[Panel],
    look: Look,
    bar_axes: Axes | None = None,
    is_bar_below: bool = False,
    with_graticule: bool = True,
) -> None:
    """Panels on one colour scale. On the user's own axes, the colour bar takes its room from them."""
    values = np.concatenate([panel.values.ravel() for panel in panels])
    scale = Scale.of(values, panels[0].palette, look.style)
    style = {name: value for name, value in look.style.items() if name not in SCALE_OPTIONS}
    # Options such as `edgecolors` describe cells, and so ask for them.
    suits_contours = set(style) <= _CONTOUR_OPTIONS and panels[0].field.size <= _MOST_CONTOURED
    suits_contours &= isinstance(scale.norm, BoundaryNorm)  # other norms ask for continuous colours
    suits_contours &= min(panels[0].field.shape, default=0) >= _FEWEST_CONTOURED_ROWS
    contoured = scale.is_continuous and (look.kind == "contour" or (look.kind is None and suits_contours))
    if contoured and panels[0].is_coloured:
        style = {name: value for name, value in style.items() if name in _CONTOUR_OPTIONS}
    drawn = None
    for ax, panel in zip(axes, panels, strict=True):
        if panel.cells is not None:
            drawn = draw_map(ax, panel, scale, look.coastlines, style, contoured, with_graticule)
        elif panel.is_coloured:
            drawn = draw_section(ax, panel, scale, style, contoured)
        else:
            draw_profile(ax, panel, style)
        set_title(ax, panel.title, _ARROW_KEY_POINTS * (panel.cells is not None and ARROWS in panel.field.coords))
    if drawn is None or not look.colorbar:
        if len(axes) > 1 and drawn is None:
            _share_limits(axes)
        return
    place: dict[str, Any] = {} if isinstance(drawn, ContourSet) else {"extend": scale.extend}
    if bar_axes is None:
        width, height = size_of(axes[0])
        is_bar_below = width > 3.2 * height or scale.palette == "terciles"
        place |= {"ax": list(axes), "aspect": 30 if is_bar_below else 20, "shrink": 0.8}
    else:
        place["cax"] = bar_axes
    bar = axes[0].figure.colorbar(drawn, location="bottom" if is_bar_below else "right", **place)
    is_floating = bar_axes is None and not is_bar_below
    if is_floating:
        bar.ax.set_axes_locator(_Beside(axes))
    label_colour_bar(bar, scale, panels[0].label, 1.4 * _SHORTEST_BAR if is_floating else None)


@dataclass(frozen=True)
class _Beside:
    """Keeps a bar at its maps' side and height: a map of fixed shape is smaller than the room it is given."""

    panels: Sequence[Axes]

    def __call__(self, bar: Any, _: Any) -> Bbox:
        maps = Bbox.union([ax.get_position() for ax in self.panels])
        inch = bar.figure.dpi / bar.figure.bbox.width
        labels = [text.get_window_extent().x1 for ax in self.panels for text in ax.texts]
        left = max(maps.x1, (max(labels, default=0) - bar.figure.bbox.x0) / bar.figure.bbox.width)
        bar.set_box_aspect(None)
        height = max(0.9 * maps.height, _SHORTEST_BAR * bar.figure.dpi / bar.figure.bbox.height)
        return Bbox.from_bounds(left + 0.07 * inch, maps.intervaly.mean() - height / 2, 0.085 * inch, height)


def _share_limits(axes: Sequence[Axes]) -> None:
    """Profiles have no colours to share, so they share their range."""
    corners = np.concatenate([ax.dataLim.get_points() for ax in axes])
    for ax in axes:
        ax.update_datalim(corners)
        ax.autoscale_view()
