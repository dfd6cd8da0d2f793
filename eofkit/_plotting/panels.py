"""Cutting a pattern of any shape into panels that can be drawn, each saying what it shows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.axes import is_level
from eofkit._errors import EofError
from eofkit._model.model import Model
from eofkit._plotting.cells import Cells, map_dims
from eofkit._plotting.text import mode_name, percent, spelled

Sel = Mapping[str, Any] | None
_MOST_LAGS = 4


@dataclass(frozen=True)
class Panel:
    """A map if it has `cells`, else a chart of up to two dimensions. `field` may carry `significant`."""

    field: xr.DataArray
    cells: Cells | None
    title: str
    label: str
    scale: str = ""  # a mode's panels that agree in this and in `kind` share a colour bar
    kind: str = "signed"

    @property
    def significant(self) -> np.ndarray | None:
        marks = self.field.coords.get("significant")
        return None if marks is None else marks.transpose(*self.field.dims).values


def mode_panels(model: Model, index: int, sel: Sel = None, title: str | None = None) -> list[Panel]:
    """One for each variable and lag; of a complex mode, two."""
    one, preprocessing = model.take(np.array([index])), model.preprocessing
    title = title or f"{mode_name(model, index)}: {percent(model.variance_fraction[index])} of variance"
    known = {dim for part in preprocessing.variables for dim in part.quantity.space.dims}
    check_sel(sel, known | set(one.pattern_axes.dims[1:]))
    panels = []
    parts = zip(
        preprocessing.variables, preprocessing.split(one.patterns), preprocessing.split(one.vectors), strict=True
    )
    for part, values, vector in parts:
        pattern, loading = (part.label(each, one.pattern_axes, None, {})[0] for each in (values, vector))
        name = str(part.quantity.name or "")
        label = units_label(part.quantity.attrs.get("units"), name)
        for field, where in slices(pattern, loading, sel):
            words = [name] * preprocessing.is_joint + where
            if model.is_complex:
                phase = field.copy(data=np.where(field == 0, np.nan, np.angle(field)))
                panels += [
                    panel_of(abs(field), title, ["amplitude", *words], label, name, "amplitude"),
                    panel_of(phase, title, ["phase", *words], "radians", name, "phase"),
                ]
            else:
                panels.append(panel_of(field, title, words, label, name))
    return sorted(panels, key=lambda panel: panel.kind) if model.method.is_lagged else panels


def panel_of(
    field: xr.DataArray, title: str, words: list[str], label: str, scale: str = "", kind: str = "signed"
) -> Panel:
    panel = Panel(field, None, f"{title}\n{', '.join(words)}".strip(), label, scale, kind)
    if not map_dims(field):
        return panel
    cells, field = Cells.of(field)
    return replace(panel, field=field, cells=cells)


def units_label(units: Any, name: str = "") -> str:
    return f"{units if units and units != '1' else name or 'change'} per s.d."


def check_sel(sel: Sel, dims: set[str]) -> None:
    if unknown := set(sel or ()) - dims:
        raise EofError(f"sel= names {sorted(unknown)}, and the patterns lie on {sorted(dims)}. Use those.")


def slices(field: xr.DataArray, strength: xr.DataArray, sel: Sel) -> list[tuple[xr.DataArray, list[str]]]:
    """The field in pieces that fit a panel, with words for where each was cut.

    Along a dimension too many, the cut is where `strength` is greatest, unless `sel` says otherwise.
    """
    picks = {dim: _positions(field, dim, labels) for dim, labels in (sel or {}).items() if dim in field.dims}
    lone = {str(dim): [0] for dim, size in field.sizes.items() if size == 1}
    rest = field.isel(dict.fromkeys(picks | lone, 0))
    by_rank = sorted(map(str, rest.dims), key=lambda dim: is_level(dim, field.coords.variables))
    shown = map_dims(rest) or by_rank[-2:]
    spare = [dim for dim in by_rank if dim not in shown]
    if "lag" in spare:
        spare.remove("lag")
        picks["lag"] = list(range(0, field.sizes["lag"], -(-field.sizes["lag"] // _MOST_LAGS)))
    energy = (abs(strength.isel(picks)) ** 2).sum([dim for dim in field.dims if dim not in spare])
    best = np.unravel_index(energy.values.argmax(), energy.shape)
    picks = {str(dim): [int(at)] for dim, at in zip(energy.dims, best, strict=True)} | picks
    # A lone level is worth naming; a lone member or an unlabelled dimension is not.
    named = [*picks, *(dim for dim in lone if dim in field.coords and is_level(dim, field.coords.variables))]
    picks = lone | picks
    pieces = []
    for positions in product(*picks.values()):
        cut = dict(zip(picks, positions, strict=True))
        words = [
            _where(field, dim, cut[dim]) + (f" (strongest of {field.sizes[dim]})" if dim in spare else "")
            for dim in dict.fromkeys(named)
        ]
        pieces.append((field.isel(cut), words))
    return pieces


def _positions(field: xr.DataArray, dim: str, labels: Any) -> list[int]:
    counted = xr.DataArray(np.arange(field.sizes[dim]), {dim: field[dim].values}, dim)
    try:
        positions = np.atleast_1d(counted.sel({dim: labels})).tolist()
    except (KeyError, TypeError, ValueError):
        positions = []
    if not positions:
        known = np.array2string(field[dim].values, threshold=30, separator=", ", max_line_width=999)
        raise EofError(f"sel= asks for {dim}={labels!r}, and {dim} holds {known}. Pick from those.")
    return positions


def _where(field: xr.DataArray, dim: str, position: int) -> str:
    if dim not in field.coords:
        return f"{dim} index {position}"
    units = field[dim].attrs.get("units", "1")
    return f"{dim} = {spelled(field[dim].values[position])}" + (f" {units}" if units != "1" else "")
