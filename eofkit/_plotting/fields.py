"""Figures of any field: a DataArray, or the Dataset of a regression, a composite or a cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from eofkit._coordinates.axes import is_level
from eofkit._coordinates.time.dates import holds_dates
from eofkit._errors import Code, EofError, Option, counted
from eofkit._plotting.categories import Categories
from eofkit._plotting.colours import TERCILES
from eofkit._plotting.compose import panels_figure
from eofkit._plotting.datasets import chosen_variables
from eofkit._plotting.forecasts import forecast_figure, is_forecast
from eofkit._plotting.labels import capitalised, per_deviation, period_of, position_name, typeset
from eofkit._plotting.maps.cells import map_dims
from eofkit._plotting.options import PlotSettings, Sel
from eofkit._plotting.panels import (
    ARROWS,
    SEQUENCES,
    Palette,
    Panel,
    check_sel,
    is_diagram_axis,
    most_likely,
    positions_of,
    time_dim,
    where,
)
from eofkit._plotting.significance import marked, masks_in

_MOST_PANELS = 48
_MOST_WINDOWS = 4  # of a mode's stability, unless `sel` names them
_PANEL_DIMS = ("mode", "index", "window", "group", "regime", "lag", "lead", "member", "run", "category")
TITLES = {
    "correlation": "Correlation",
    "roc_below": "ROC area, below normal",
    "roc_above": "ROC area, above normal",
    "rmse": "RMSE",
    "rpss": "RPSS",
    "skill_score": "Skill score",
    "persistence_correlation": "Persistence correlation",
}
_EVENTS = "_events"
_SCORES = ("correlation", "persistence_correlation", "skill_score")  # no greater than 1, and 0 for no skill


def map_figure(
    data: Any, significant: Any, variable: str | Sequence[str] | None, sel: Sel, settings: PlotSettings
) -> Figure:
    if variable is None and is_forecast(data):
        return forecast_figure(data, sel, settings)
    fields = chosen_variables(data, variable)
    if significant is None and isinstance(data, xr.Dataset) and masks_in(data):
        significant = data
    check_sel(sel, {str(dim) for field in fields for dim in field.dims})
    if (
        isinstance(data, xr.Dataset)
        and "period" in data.coords
        and "window" in data.dims
        and "window" not in (sel or {})
    ):
        some = np.unique(np.linspace(0, data.sizes["window"] - 1, _MOST_WINDOWS).round().astype(int))
        fields = [field.isel(window=some, missing_dims="ignore") for field in fields]
    is_skill = isinstance(data, xr.Dataset) and "rpss" in data  # contours would lose an island's one cell
    if is_skill or all(
        field.dtype == bool or field.name in ("forecast", "rpss", "roc_below", "roc_above") for field in fields
    ):
        settings = replace(settings, kind=settings.kind or "cells")
    groups = []
    for field in fields:
        name = TITLES.get(str(field.name), capitalised(str(field.name).replace("_", " "))) if len(fields) > 1 else ""
        field = _with_events(marked(field, significant, str(field.name)), data)
        groups += field_panels(field, sel, name, None if settings.kind == "contour" else settings.style)
    heading = (
        str(capitalised(str(fields[0].attrs.get("long_name", ""))) or fields[0].name or "") if len(fields) == 1 else ""
    )
    lag = position_name(fields[0]["lag"]) if "lag" in fields[0].coords and not fields[0]["lag"].ndim else ""
    heading = ", ".join(filter(None, [heading, period_of(data), lag]))
    if groups[0][0].categories:  # the key names them, and an `idxmax` keeps the long name of what it compared
        heading = heading if fields[0].name != "mode" else ""
    if "category" in fields[0].dims:
        dated = [each for each in fields[0].coords.values() if not each.ndim and holds_dates(each.variable)]
        heading = ", ".join(["Most likely tercile", *map(position_name, dated[:1])])
    if sum(map(len, groups)) == 1 and not groups[0][0].title:
        groups, heading = (
            [[replace(groups[0][0], title=heading if settings.title is None or settings.axes else "")]],
            "",
        )
    return panels_figure(groups, settings, heading, significant=significant)


def _with_events(field: xr.DataArray, data: Any) -> xr.DataArray:
    """The size of each of a composite's groups, for the titles."""
    if isinstance(data, xr.Dataset) and "group" in field.coords and "n_events" in data:
        return field.assign_coords({_EVENTS: data["n_events"].variable})
    return field


def field_panels(
    field: xr.DataArray, sel: Sel = None, name: str = "", style: dict[str, Any] | None = None
) -> list[list[Panel]]:
    """A panel for each label of the dimensions that a map cannot show, as one group for each mode.

    Each title starts with `name`. Only with the user's `style` may the values be taken for categories.
    """
    field = field.isel(
        {dim: positions_of(field, dim, labels) for dim, labels in (sel or {}).items() if dim in field.dims}
    )
    is_terciles = "category" in field.coords and sorted(map(str, np.atleast_1d(field["category"]))) == sorted(TERCILES)
    shown = _shown_dims(field, sel)
    others = sorted(
        (str(dim) for dim in field.dims if dim not in shown), key=lambda dim: (dim != "mode", dim != "group")
    )
    others = [dim for dim in others if not (is_terciles and dim == "category")]
    if (count := prod(field.sizes[dim] for dim in others)) > _MOST_PANELS or not field.size:
        raise EofError(
            f"The field on {dict(field.sizes)} would take {counted(count, 'panel')}, and a figure holds 1 to "
            f"{_MOST_PANELS}. Pick some with ",
            Option("sel"),
            ", or average first.",
        )
    field = field.compute()
    is_coloured = len(shown) > 1 or bool(map_dims(field.isel(dict.fromkeys(others, 0))))
    categories = Categories.of(field, style) if style is not None and is_coloured and not is_terciles else None
    palette: Palette
    if categories:
        field, label, palette = field.copy(data=categories.codes), categories.title, "categories"
    elif field.dtype.kind not in "fiucb":
        raise EofError(
            f"The field holds {field.dtype} values. Labels can be drawn as the cells of a map or a diagram; "
            "anything else needs numbers."
        )
    else:
        field, label, palette = most_likely(field) if is_terciles else described(field)
    # A lone mode, lag or level is worth naming. Other dimensions of size 1 are not.
    named = [
        dim
        for dim in others
        if field.sizes[dim] > 1 or dim in (sel or {}) or dim in _PANEL_DIMS or is_level(dim, field.coords.variables)
    ]
    groups: dict[int, list[Panel]] = {}
    for positions in product(*(range(field.sizes[dim]) for dim in others)):
        cut = dict(zip(others, positions, strict=True))
        piece = field.isel(cut)
        panel = Panel.of(piece, _title(field, cut, named, name), label, str(field.name), palette)
        groups.setdefault(cut.get("mode", 0), []).append(
            replace(panel, categories=categories.names) if categories else panel
        )
    return list(groups.values())


def _title(field: xr.DataArray, cut: dict[str, int], named: list[str], name: str) -> str:
    words = {dim: where(field, dim, cut[dim]) for dim in named}
    if "group" in field.coords and not field["group"].ndim:
        words = {"group": position_name(field["group"])} | words
    text = ", ".join(words.values())
    if "group" in words and _EVENTS in field.coords:
        events = field[_EVENTS].isel(cut, missing_dims="ignore")
        words["group"] += f" ({counted(int(events.max()), 'event')})"  # a lag may lose one at the record's end
        parts, end = list(words.values()), list(words).index("group") + 1
        text = f"{', '.join(parts[:end])}\n{', '.join(parts[end:])}".strip()
    is_named_thing = next(iter(words), "") in ("mode", "regime", "group")
    return capitalised(text) if is_named_thing and not name else f"{name}\n{text}".strip()


def _shown_dims(field: xr.DataArray, sel: Sel) -> tuple[str, ...]:
    """Those of the map, or else of a section, a Hovmöller diagram or a profile."""
    field = field.isel({dim: 0 for dim, size in field.sizes.items() if size == 1})
    time = time_dim(field)
    if dims := map_dims(field):
        return dims
    space = tuple(str(dim) for dim in field.dims if dim not in (time, *_PANEL_DIMS))
    if time and not space:
        raise EofError(
            f"The field on {dict(field.sizes)} varies in time, and has no axis in space to draw it against. Pick one "
            "time step, or draw it with xarray's ",
            Code("field.plot()"),
            ".",
        )
    sequences = tuple(dim for dim in (time, *SEQUENCES) if dim and dim in field.dims)
    if len(space) == 1:
        return (*[dim for dim in sequences if is_diagram_axis(dim, field.sizes[dim], sel)][:1], *space)
    return space[-2:] or sequences[:1]


def described(field: xr.DataArray) -> tuple[xr.DataArray, str, Palette]:
    """The values to colour, the colour bar's label, and the kind of scale."""
    name, units = str(field.name), field.attrs.get("units")
    if field.dtype.kind == "c":  # u + iv
        return abs(field).assign_coords({ARROWS: field.variable}), typeset(units), "speed"
    if name in _SCORES:
        return field, TITLES[name] if name == "skill_score" else "Correlation", "correlation"
    if name == "rpss":  # a tenth is good, which a scale to 1 would leave blank
        return field, "RPSS", "signed"
    if name in ("roc_below", "roc_above"):
        return field, "ROC area", "roc"
    if name.rpartition("_")[2] in ("slope", "patterns", "pattern") and "regime" not in field.coords:
        return field, per_deviation(units), "signed"
    if name == "phase":
        return field, "radians", "phase"
    known = field.values[np.isfinite(field.values)].astype(float)
    if name.endswith("composite") or not known.any() or min(-known.min(), known.max()) > 0.08 * np.ptp(known):
        return field, typeset(units), "signed"
    return field, typeset(units), "amplitude" if name in ("rmse", "amplitude") else "sequential"
