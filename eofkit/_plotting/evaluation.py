"""Many runs against the observations. Each run is the Dataset that `observed.compare(field)` gave."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from eofkit._errors import EofError
from eofkit._model.model import Model
from eofkit._plotting import text
from eofkit._plotting.colours import add_colour_bar
from eofkit._plotting.figures import new_figure
from eofkit._plotting.panels import panel_of, slices, units_label
from eofkit._plotting.patterns import draw_panel, shared_scale
from eofkit._plotting.sheets import add_axes, shape_of
from eofkit._plotting.taylor import draw_taylor

_MOST_WITH_GRATICULE = 9


def panel(observed: Any, runs: Mapping[str, xr.Dataset]) -> Figure:
    """The observed pattern of the first kept mode and each run's, on one scale."""
    observed = getattr(observed, "_model", observed)
    metrics = _first_mode(observed, runs)
    pattern = observed.preprocessing.label(observed.patterns, observed.pattern_axes, "patterns", "").isel(mode=0)
    label = units_label(pattern.attrs.get("units"))
    titles = [f"Observed\n{text.percent(observed.variance_fraction[0])} of variance"]
    for name, run in metrics.items():
        share = text.percent(float(run["variance_fraction"]))
        titles.append(f"{name}\n{share}, r = {float(run['pattern_correlation']):.2f}")
    # Every run is cut where the observed pattern is, and shown on the observed domain.
    cuts = [slices(each, pattern, None)[0] for each in (pattern, *(run["pattern"] for run in metrics.values()))]
    panels = [panel_of(field, title, [], label) for title, (field, _) in zip(titles, cuts, strict=True)]
    panels = [replace(each, cells=panels[0].cells) for each in panels]

    shape, is_few = shape_of(panels[0], None), len(panels) <= _MOST_WITH_GRATICULE
    # Runs' names are dense with capitals and digits, which are wider than prose.
    longest = 1.2 * max(map(len, metrics)) / text.LETTERS_PER_INCH
    width = max(np.sqrt((4.5 if is_few else 2.2) * shape), np.clip(longest + 0.05, 1.7, 2.3))
    lines = max(len(text.wrapped(title, width / 1.2).splitlines()) for title in titles)
    ticks = 0.5 if is_few or panels[0].cells is None else 0.1
    cell = (width + ticks + 0.05, width / shape + 0.6 * ticks + 0.18 * lines + 0.1)
    columns = int(np.clip(round(np.sqrt(len(panels) * cell[1] / cell[0] * 1.2)), 1, len(panels)))
    rows = -(-len(panels) // columns)
    columns = -(-len(panels) // rows)
    figure = new_figure((max(columns * cell[0], 4.5), rows * cell[1] + 1.2))
    grid, scale = figure.add_gridspec(rows, columns), shared_scale(panels, {})
    axes = [add_axes(figure, grid[index], each, None) for index, each in enumerate(panels)]
    for ax, each in zip(axes, panels, strict=True):
        drawn = draw_panel(ax, each, scale, True, {}, labelled=is_few)
        text.set_title(ax, each.title, width / 1.2)
    if drawn is None:
        limits = np.array([(ax.get_xlim(), ax.get_ylim()) for ax in axes])
        for ax in axes:
            ax.update_datalim(limits.transpose(0, 2, 1).reshape(-1, 2))
            ax.autoscale_view()
    else:
        add_colour_bar(drawn, scale, axes, label, below=True)
    text.set_heading(figure, ", ".join([_heading(observed), *cuts[0][1]]))
    return figure


def taylor(observed: Any, runs: Mapping[str, xr.Dataset]) -> Figure:
    """Each run's pattern correlation and relative spread, for the first kept mode (Taylor 2001)."""
    observed = getattr(observed, "_model", observed)
    points = {
        name: (float(run["pattern_correlation"]), float(run["pattern_std_ratio"]))
        for name, run in _first_mode(observed, runs).items()
    }
    figure = draw_taylor(points)
    text.set_heading(figure, _heading(observed))
    return figure


def _first_mode(observed: Model, runs: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    if not runs:
        raise EofError("There are no runs to draw. Pass {name: observed.compare(field)} for one or more.")
    number = observed.numbers[0]
    return {str(name): run.sel(mode=number) if "mode" in run.dims else run for name, run in runs.items()}


def _heading(observed: Model) -> str:
    return ": ".join(filter(None, [text.mode_name(observed, 0), text.heading(observed)]))
