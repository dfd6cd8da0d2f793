"""Panels on axes, with the colour bars that they share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from eofkit._plotting.charts import draw_profile, draw_section
from eofkit._plotting.coastlines import Coastlines
from eofkit._plotting.colours import SCALE_OPTIONS, Scale, add_colour_bar
from eofkit._plotting.maps import draw_map
from eofkit._plotting.panels import Panel
from eofkit._plotting.text import set_title


def is_coloured(panel: Panel) -> bool:
    return panel.cells is not None or panel.field.ndim == 2


def shared_scale(panels: Sequence[Panel], options: dict[str, Any]) -> Scale:
    return Scale.of(np.concatenate([panel.field.values.ravel() for panel in panels]), panels[0].kind, options)


def draw_mode(axes: Sequence[Axes], panels: Sequence[Panel], coastlines: Coastlines, options: dict[str, Any]) -> None:
    style = {key: value for key, value in options.items() if key not in SCALE_OPTIONS}
    for key in dict.fromkeys((panel.scale, panel.kind) for panel in panels):
        group = {ax: panel for ax, panel in zip(axes, panels, strict=True) if (panel.scale, panel.kind) == key}
        scale = shared_scale(list(group.values()), options)
        for ax, panel in group.items():
            drawn = draw_panel(ax, panel, scale, coastlines, style)
        if drawn is not None:
            add_colour_bar(drawn, scale, list(group), panel.label)


def draw_panel(
    ax: Axes, panel: Panel, scale: Scale, coastlines: Coastlines, style: dict[str, Any], labelled: bool = True
) -> ScalarMappable | None:
    set_title(ax, panel.title)
    if panel.cells is not None:
        return draw_map(ax, panel, coastlines, scale.style | style, labelled)
    if is_coloured(panel):
        return draw_section(ax, panel, scale.style | style)
    draw_profile(ax, panel, style)
    return None
