"""Maps of any field: a DataArray, or the Dataset of a regression, a composite or a cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from eofkit._coordinates.axes import find_time, is_level
from eofkit._coordinates.time.dates import holds_dates
from eofkit._errors import Code, EofError, Option, counted
from eofkit._plotting.colours import TERCILES
from eofkit._plotting.compose import panels_figure
from eofkit._plotting.forecasts import forecast_figure, is_forecast
from eofkit._plotting.labels import capitalised, per_deviation, position_name, typeset
from eofkit._plotting.maps.cells import map_dims
from eofkit._plotting.options import PlotSettings, Sel
from eofkit._plotting.panels import ARROWS, Palette, Panel, check_sel, most_likely, positions_of, where
from eofkit._plotting.significance import caption, marked, masks_in

_MOST_PANELS = 48
_MOST_WINDOWS = 4  # of a mode's stability, unless `sel` names them
_PANEL_DIMS = ("mode", "index", "window", "regime", "lag", "lead", "member", "run", "category")
# What is drawn of a Dataset by default: the variables that it has from the first of these lists that it has any of.
_DEFAULTS = (
    ("slope",),
    ("composite",),
    ("patterns",),
    ("correlation", "persistence_correlation", "rmse", "skill_score", "rpss", "roc_below", "roc_above"),
)
TITLES = {
    "correlation": "Correlation",
    "roc_below": "ROC area, below normal",
    "roc_above": "ROC area, above normal",
    "rmse": "RMSE",
    "rpss": "RPSS",
    "skill_score": "Skill score",
    "persistence_correlation": "Persistence correlation",
}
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
        groups += field_panels(marked(field, significant, str(field.name)), sel, name)
    heading = (
        str(capitalised(str(fields[0].attrs.get("long_name", ""))) or fields[0].name or "") if len(fields) == 1 else ""
    )
    if "category" in fields[0].dims:
        dated = [each for each in fields[0].coords.values() if not each.ndim and holds_dates(each.variable)]
        heading = ", ".join(["Most likely tercile", *map(position_name, dated[:1])])
    if sum(map(len, groups)) == 1 and not groups[0][0].title:
        groups, heading = (
            [[replace(groups[0][0], title=heading if settings.title is None or settings.axes else "")]],
            "",
        )
    return panels_figure(
        groups, settings, heading, "" if significant is None or significant is False else caption(significant)
    )


def chosen_variables(data: Any, variable: str | Sequence[str] | None) -> list[xr.DataArray]:
    if isinstance(data, xr.DataArray) and variable is None:
        return [data]
    if not isinstance(data, xr.Dataset):
        what = (
            "A DataArray has no variables to pick"
            if isinstance(data, xr.DataArray)
            else f"A {type(data).__name__} has no coordinates to draw by"
        )
        raise EofError(f"{what}. Pass a DataArray, or a Dataset such as that of ", Code("modes.regress(field)"), ".")
    known = [str(name) for name, each in data.data_vars.items() if each.dtype.kind in "fiuc"]
    if variable is None:
        # Joint results put each variable's name first, as in `u_slope`.
        found = (
            [each for name in names for each in known if name in (each, each.rpartition("_")[2])] for names in _DEFAULTS
        )
        maps = [name for name in known if map_dims(data[name])]
        names = next(map(_once, filter(None, found)), maps or [name for name in known if data[name].ndim])
    else:
        names = [variable] if isinstance(variable, str) else list(variable)
    if not names or not set(names) <= set(data.data_vars):
        raise EofError(Option("variable", variable), f" picks nothing to draw. The Dataset's fields are {known}.")
    return [data[name] for name in names]


def _once(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


def field_panels(field: xr.DataArray, sel: Sel = None, name: str = "") -> list[list[Panel]]:
    """A panel for each label of the dimensions that a map cannot show, as one group for each mode.

    Each title starts with `name`.
    """
    if field.dtype.kind not in "fiucb":
        raise EofError(f"The field holds {field.dtype} values, and a map needs numbers.")
    field = field.isel(
        {dim: positions_of(field, dim, labels) for dim, labels in (sel or {}).items() if dim in field.dims}
    )
    is_terciles = "category" in field.coords and sorted(map(str, np.atleast_1d(field["category"]))) == sorted(TERCILES)
    shown = _shown_dims(field)
    others = sorted((str(dim) for dim in field.dims if dim not in shown), key=lambda dim: dim != "mode")
    others = [dim for dim in others if not (is_terciles and dim == "category")]
    if (count := prod(field.sizes[dim] for dim in others)) > _MOST_PANELS or not field.size:
        raise EofError(
            f"The field on {dict(field.sizes)} would take {counted(count, 'panel')}, and a figure holds 1 to "
            f"{_MOST_PANELS}. Pick some with ",
            Option("sel"),
            ", or average first.",
        )
    field, label, palette = most_likely(field.compute()) if is_terciles else described(field.compute())
    # A lone mode, lag or level is worth naming. Other dimensions of size 1 are not.
    named = [
        dim
        for dim in others
        if field.sizes[dim] > 1 or dim in (sel or {}) or dim in _PANEL_DIMS or is_level(dim, field.coords.variables)
    ]
    groups: dict[int, list[Panel]] = {}
    for positions in product(*(range(field.sizes[dim]) for dim in others)):
        cut = dict(zip(others, positions, strict=True))
        piece, words = field.isel(cut), ", ".join(where(field, dim, cut[dim]) for dim in named)
        title = f"{name}\n{words}".strip() if name or not words.startswith(("mode", "regime")) else capitalised(words)
        groups.setdefault(cut.get("mode", 0), []).append(Panel.of(piece, title, label, str(field.name), palette))
    return list(groups.values())


def _shown_dims(field: xr.DataArray) -> tuple[str, ...]:
    """Those of the map, or else of a section or a profile."""
    lone = {dim: 0 for dim, size in field.sizes.items() if size == 1}
    if dims := map_dims(field.isel(lone)):
        return dims
    if find_time(field.isel(lone).dims, field.coords.variables, strict=False) not in (None, *_PANEL_DIMS):
        raise EofError(
            f"The field on {dict(field.sizes)} varies in time, and has no latitude and longitude to map. Pick one time "
            "step, or draw it with xarray's ",
            Code("field.plot()"),
            ".",
        )
    dims = tuple(str(dim) for dim in field.dims if dim not in (*lone, *_PANEL_DIMS))
    return dims[-2:] or tuple(str(dim) for dim in field.dims if dim in ("lag", "lead"))[:1]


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
