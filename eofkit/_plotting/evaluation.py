"""Many runs against the observations. Each run is the Dataset that `observed.compare(field)` gave."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import xarray as xr
from matplotlib.figure import Figure

from eofkit._errors import Code, EofError
from eofkit._model.model import Model
from eofkit._plotting.charts.metrics import metrics_table
from eofkit._plotting.charts.taylor import taylor_figure
from eofkit._plotting.fields import panels_figure
from eofkit._plotting.labels import names
from eofkit._plotting.labels.text import MINUS
from eofkit._plotting.labels.units import per_deviation, percent
from eofkit._plotting.options import PANEL_ARTISTS, FigureOptions, Look, PanelOptions, plot_call
from eofkit._plotting.panels.panel import Panel
from eofkit._plotting.panels.slicing import slices


@plot_call(PanelOptions, *PANEL_ARTISTS)
def panel(observed: Any, runs: Mapping[str, xr.Dataset], **kwargs: Unpack[PanelOptions]) -> Figure:
    """The observed pattern of the first kept mode and each run's, on one scale. `observed` is a Model, or has one."""
    model, look = getattr(observed, "_model", observed), Look.of(kwargs)
    metrics = _first_mode(model, runs)
    pattern = model.preprocessing.label(model.patterns, model.pattern_axes, "patterns", "").isel(mode=0)
    titles = [f"Observed\n{percent(model.variance_fraction[0])} of variance"]
    for name, run in metrics.items():
        correlation = f"{float(run['pattern_correlation']):.2f}".replace("-", MINUS)
        titles.append(f"{name}\n{percent(float(run['variance_fraction']))}, r = {correlation}")
    # Every run is cut where the observed pattern is, and shown on the observed domain.
    cuts = [slices(each, None, pattern)[0] for each in (pattern, *(run["pattern"] for run in metrics.values()))]
    label = per_deviation(pattern.attrs.get("units"))
    panels = [Panel.of(field, title, label) for title, (field, _) in zip(titles, cuts, strict=True)]
    panels = [replace(each, cells=panels[0].cells) for each in panels]
    look = replace(look, letters=bool(look.letters))
    return panels_figure([panels], look, ", ".join([_heading(model), *cuts[0][1]]))


@plot_call(FigureOptions)
def taylor(observed: Any, runs: Mapping[str, xr.Dataset], **kwargs: Unpack[FigureOptions]) -> Figure:
    """Each run's pattern correlation and relative standard deviation, for the first kept mode (Taylor 2001)."""
    model = getattr(observed, "_model", observed)
    table = metrics_table(_first_mode(model, runs), ["pattern_correlation", "pattern_std_ratio"])
    return taylor_figure(table.assign(mode=""), Look.of(kwargs), _heading(model))


def _first_mode(observed: Model, runs: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    if not runs:
        raise EofError("There are no runs to draw. Pass ", Code("{name: observed.compare(field)}"), " for one or more.")
    number = observed.numbers[0]
    return {str(name): run.sel(mode=number) if "mode" in run.dims else run for name, run in runs.items()}


def _heading(observed: Model) -> str:
    return ": ".join(filter(None, [names.mode_name(observed, 0), names.heading(observed)]))
