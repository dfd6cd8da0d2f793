"""Cutting a field of any shape into pieces that fit a panel, each with words for where it was cut."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.axes import is_level
from eofkit._errors import EofError, Option
from eofkit._plotting.labels.names import position_name
from eofkit._plotting.maps.cells import map_dims
from eofkit._plotting.options import Sel

_MOST_LAGS = 4


def check_sel(sel: Sel, dims: set[str]) -> None:
    if sel is not None and not isinstance(sel, Mapping):
        raise EofError(Option("sel", sel), " must map dimensions to labels, as in ", Option("sel", {"level": 500}), ".")
    if unknown := set(sel or ()) - dims:
        raise EofError(Option("sel"), f" names {sorted(unknown)}, and the patterns lie on {sorted(dims)}. Use those.")


def slices(field: xr.DataArray, sel: Sel, strength: xr.DataArray | None = None) -> list[tuple[xr.DataArray, list[str]]]:
    """The field in pieces that fit a panel, with words for where each was cut.

    Along a dimension too many, the cut is where `strength` is greatest, unless `sel` says otherwise.
    """
    strength = field if strength is None else strength
    picks = {dim: positions_of(field, dim, labels) for dim, labels in (sel or {}).items() if dim in field.dims}
    lone = {str(dim): [0] for dim, size in field.sizes.items() if size == 1}
    rest = field.isel(dict.fromkeys(picks | lone, 0))
    by_rank = sorted(map(str, rest.dims), key=lambda dim: is_level(dim, field.coords.variables))
    shown = map_dims(rest) or by_rank[-2:]
    spare = [dim for dim in by_rank if dim not in shown]
    if "lag" in spare:
        spare.remove("lag")
        picks["lag"] = list(range(0, field.sizes["lag"], -(-field.sizes["lag"] // _MOST_LAGS)))
    energy = (abs(strength.isel(picks)).fillna(0) ** 2).sum([dim for dim in field.dims if dim not in spare])
    best = np.unravel_index(energy.values.argmax(), energy.shape)
    picks = {str(dim): [int(at)] for dim, at in zip(energy.dims, best, strict=True)} | picks
    # A lone level is worth naming; a lone member or an unlabelled dimension is not.
    named = [*picks, *(dim for dim in lone if dim in field.coords and is_level(dim, field.coords.variables))]
    picks = lone | picks
    pieces = []
    for positions in product(*picks.values()):
        cut = dict(zip(picks, positions, strict=True))
        words = [
            where(field, dim, cut[dim]) + (f" (strongest of {field.sizes[dim]})" if dim in spare else "")
            for dim in dict.fromkeys(named)
        ]
        pieces.append((field.isel(cut), words))
    return pieces


def positions_of(field: xr.DataArray, dim: str, labels: Any) -> list[int]:
    counted = xr.DataArray(np.arange(field.sizes[dim]), {dim: field[dim].values}, dim)
    try:
        positions = np.atleast_1d(counted.sel({dim: labels})).tolist()
    except (KeyError, TypeError, ValueError):
        positions = []
    if not positions:
        known = np.array2string(field[dim].values, threshold=30, separator=", ", max_line_width=999)
        raise EofError(Option("sel"), f" asks for {dim}={labels!r}, and {dim} holds {known}. Pick from those.")
    return positions


def where(field: xr.DataArray, dim: str, position: int) -> str:
    return position_name(field[dim][position]) if dim in field.coords else f"{dim} index {position}"
