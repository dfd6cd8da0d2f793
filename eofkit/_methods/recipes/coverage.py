"""Whether a field suits a recipe: its dimensions, its units, and how much of the recipe's boxes it covers."""

from typing import Any

import numpy as np
import xarray as xr

from eofkit._checks import Box
from eofkit._coordinates import axes
from eofkit._coordinates.grids.geography import Geography, box_width
from eofkit._coordinates.grids.matching import match
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.units import same_units
from eofkit._coordinates.variables import tidy
from eofkit._errors import Code, EofError, Option, warn
from eofkit._methods.recipes.definitions import HEIGHT, PRESSURE_OR_HEIGHT, SST, Recipe
from eofkit._preprocessing.fitted import box_text
from eofkit._preprocessing.options import Options

_UNITS = {PRESSURE_OR_HEIGHT: ("Pa", "hPa", "m", "m2 s-2"), HEIGHT: ("m", "m2 s-2"), SST: ("K", "degC")}
_WHOLE_BOX = 0.98


def check_field(field: xr.DataArray, key: str, entry: Recipe, options: Options) -> None:
    if field.dtype.kind == "c":
        raise EofError(f"The {key} recipe needs a real field, and this one is complex. Pass ", Code("field.real"), ".")
    samples: Any = options.dim or (axes.find_time(field.dims, field.coords.variables),)
    field = tidy(field, samples)
    space = Layout.of(field, [dim for dim in field.dims if dim not in samples], scalars=True)
    geography = Geography.of(space)
    if not geography.is_located:
        raise EofError(
            f"The {key} recipe needs latitude and longitude, and the field lacks them. Add them with ",
            Code("assign_coords"),
            ".",
        )
    if samples[0] and (extra := [dim for dim, size in space.sizes.items() if size > 1 and dim not in geography.dims]):
        raise EofError(
            f"The {key} recipe takes one map at each time, and the field also varies along {extra}. Select one value, "
            "or name members in ",
            Option("dim"),
            ".",
        )
    units = str(field.attrs.get("units", ""))
    others = {each for listed in _UNITS.values() for each in listed} - set(_UNITS[entry.field])
    if any(same_units(units, other) for other in others):
        warn(f"The {key} recipe is for {entry.field}, and the field is in {units!r}.")
    boxes = [("box", box) for box in (entry.centres if entry.kind == "box" else [options.region])]
    for what, box in (*boxes, ("box for the spatial mean", options.remove_spatial_mean)):
        if isinstance(box, tuple):
            _check_box(space.only(geography.dims), geography, box, f"the {key} recipe's {what}, {box_text(box)}")
    if entry.kind == "box" and isinstance(region := options.region, tuple):
        for box in entry.centres:
            inside = geography.inside(box)
            if (inside & ~geography.inside(region)).any() and (inside & geography.inside(region)).any():
                warn(
                    Option("region", region),
                    f" cuts off part of the {key} recipe's box, {box_text(box)}, so the index differs from the usual"
                    " one.",
                )


def _check_box(space: Layout, geography: Geography, box: Box, what: str) -> None:
    if not geography.inside(box).any():
        raise EofError(f"The field ({geography.extent()}) misses {what}. Give data that cover it.")
    if (share := _covered(space, box)) < _WHOLE_BOX:
        warn(f"The field covers only {share:.0%} of {what}, so the index may differ from the usual one.")


def _covered(space: Layout, box: Box) -> float:
    """The share of the box's area that the grid reaches, land included."""
    steps = (np.arange(60) + 0.5) / 60
    lat, lon = box[2] + steps * (box[3] - box[2]), box[0] + steps * box_width(box)
    probes = Layout(("y", "x"), (60, 60), {"lat": xr.Variable("y", lat), "lon": xr.Variable("x", lon)})
    try:
        reached = match(space, probes, "The field").sources[:, 0] >= 0
    except EofError:
        return 0.0
    return float(np.average(reached, weights=probes.along("y", np.cos(np.deg2rad(lat)))))
