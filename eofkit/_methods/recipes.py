"""Named climate modes: a table of domains, preparations and signs."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import xarray as xr

from eofkit._checks import Box, whole_number
from eofkit._coordinates import axes
from eofkit._coordinates.geography import Geography, box_width
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.matching import match
from eofkit._coordinates.units import same_units
from eofkit._coordinates.variables import tidy
from eofkit._errors import Code, EofError, Option, warn
from eofkit._methods.decomposition import Truncation
from eofkit._methods.eof import eofs
from eofkit._methods.input import Input
from eofkit._model.model import Model
from eofkit._model.orientation import orient
from eofkit._preprocessing.options import Options, OptionValues
from eofkit._preprocessing.selection import select

_PRESSURE, _SST = "pressure or height", "SST"
_UNITS = {_PRESSURE: ("Pa", "hPa", "m", "m2 s-2"), _SST: ("K", "degC")}
_PMP = "PCMDI Metrics Package (Lee et al. 2019) and NCAR's CVDP"
_NORTH_CAP, _SOUTH_CAP = (0, 360, 70, 90), (0, 360, -90, -70)
_SOUTH, _NORTH_PACIFIC = (0, 360, -90, -20), (120, 240, 20, 85)
_UNROTATED = "CPC's index is a rotated EOF of standardised 500 hPa height over the whole hemisphere"
_WHOLE_BOX = 0.98


@dataclass(frozen=True)
class Recipe:
    title: str
    field: str
    region: Box
    mode: int
    sign: str
    anchor: tuple[float, ...]  # a box, or a (lon, lat) point
    authority: str
    departure: str
    remove_spatial_mean: Box | bool = False


RECIPES = {
    "nao": Recipe(
        "North Atlantic Oscillation",
        _PRESSURE,
        (-90, 40, 20, 80),
        1,
        "negative",
        (-90, 40, 60, 80),
        _PMP,
        f"{_UNROTATED}; station indices differ too",
    ),
    "nam": Recipe(
        "Northern Annular Mode",
        _PRESSURE,
        (0, 360, 20, 90),
        1,
        "negative",
        _NORTH_CAP,
        _PMP,
        "CPC's AO takes 1000 hPa height, and a pattern fixed on 1979-2000",
    ),
    "sam": Recipe(
        "Southern Annular Mode",
        _PRESSURE,
        _SOUTH,
        1,
        "negative",
        _SOUTH_CAP,
        _PMP,
        "the EOF of the field given; published indices take one fixed level, or stations",
    ),
    "psa1": Recipe(
        "Pacific-South American pattern 1",
        _PRESSURE,
        _SOUTH,
        2,
        "negative",
        (210, -62),
        _PMP,
        "the second EOF, which may mix with the third; see north()",
    ),
    "psa2": Recipe(
        "Pacific-South American pattern 2",
        _PRESSURE,
        _SOUTH,
        3,
        "negative",
        (280, -60),
        _PMP,
        "the third EOF, which may mix with the second; see north()",
    ),
    "pna": Recipe(
        "Pacific-North American pattern", _PRESSURE, _NORTH_PACIFIC, 1, "negative", (185, 50), _PMP, _UNROTATED
    ),
    "npo": Recipe(
        "North Pacific Oscillation",
        _PRESSURE,
        _NORTH_PACIFIC,
        2,
        "negative",
        (185, 65),
        _PMP,
        "the second EOF, unrotated, where CPC's teleconnections are rotated",
    ),
    "pdo": Recipe(
        "Pacific Decadal Oscillation",
        _SST,
        (110, 260, 20, 70),
        1,
        "negative",
        (150, 180, 30, 40),
        _PMP,
        "NCEI's index is a regression on a fixed pattern; here the EOF is the record's own",
        (0, 360, -60, 70),
    ),
    "enso": Recipe(
        "El Niño-Southern Oscillation",
        _SST,
        (120, 280, -20, 20),
        1,
        "positive",
        (190, 240, -5, 5),
        "eofkit's own box, signed by Niño 3.4",
        "the official indices are means over a box, and no EOF",
    ),
}
ALIASES = {"ao": "nam", "aao": "sam"}


def recipe(source: Input, name: str, *, n_modes: int | None = None, **options: Unpack[OptionValues]) -> Model:
    """Compute a named climate mode, with its accepted domain, preprocessing and sign.

    Parameters
    ----------
    name : str
        One of nao, nam (ao), sam (aao), psa1, psa2, pna, npo, pdo and enso.
    n_modes : int, optional
        How many modes to compute, of which the named one is kept.
    {options}

    Returns
    -------
    Modes
        The named mode.

    Examples
    --------
    >>> import eofkit
    >>> eofkit.sample("sst").eof.recipe("enso", region=(120, 280, -4, 4)).pcs.sizes["mode"]
    1
    """
    field = source.fields
    if not isinstance(field, xr.DataArray):
        raise EofError("A recipe takes one variable. Give its name, not a list.")
    key = ALIASES.get(str(name).lower(), str(name).lower())
    if key not in RECIPES:
        raise EofError(f"There is no recipe {name!r}. The recipes are {', '.join([*RECIPES, *ALIASES])}.")
    entry, given = RECIPES[key], dict(options)
    count = max(whole_number("n_modes", n_modes or entry.mode, 1), entry.mode)
    standard = {"region": entry.region, "deseason": True, "remove_spatial_mean": entry.remove_spatial_mean}
    parsed = source.options(standard | given)
    _check_field(field, key, entry, parsed)
    model = eofs(select(field, parsed), Truncation(count), parsed)
    model = model.take(model.index_of(entry.mode))
    try:
        model = orient(model, {entry.sign: entry.anchor}, None)
    except EofError as error:
        raise EofError(
            f"The {key} recipe cannot set its sign at its anchor. ",
            *error.args,
            " Use ",
            Code(".eof.fit()"),
            " and ",
            Code(".orient()"),
            " instead.",
        ) from None
    overridden = sorted(given.keys() - {"memory", "progress", "solver", "seed"})
    departure = entry.departure + (f"; overridden here: {', '.join(overridden)}" if overridden else "")
    details = {"recipe": key, "title": entry.title, "recipe_authority": entry.authority, "recipe_departure": departure}
    return replace(model, attrs=model.attrs | details, index_name=entry.title)


def _check_field(field: xr.DataArray, key: str, entry: Recipe, options: Options) -> None:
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
            f"The {key} recipe takes one map a time, and the field also varies along {extra}. Select one value, "
            "or name members in ",
            Option("dim"),
            ".",
        )
    units = str(field.attrs.get("units", ""))
    if any(same_units(units, other) for kind, listed in _UNITS.items() if kind != entry.field for other in listed):
        warn(f"The {key} recipe is for {entry.field}, and the field is in {units!r}.")
    for what, box in (("box", options.region), ("box for the spatial mean", options.remove_spatial_mean)):
        if isinstance(box, tuple):
            edges = tuple(f"{edge:g}" for edge in box)
            if not geography.inside(box).any():
                raise EofError(
                    f"The field ({geography.extent()}) misses the {key} recipe's {what}, ({', '.join(edges)}). Give"
                    " data that cover it."
                )
            if (share := _covered(space.only(geography.dims), box)) < _WHOLE_BOX:
                warn(
                    f"The field covers only {share:.0%} of the {key} recipe's {what}, ({', '.join(edges)}), so the"
                    " index may differ from the usual one."
                )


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
