"""Recognising time, position, level and member, from CF attributes where present and from names where not."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.time.dates import decoded, holds_dates
from eofkit._errors import Code, EofError, Option

Coords = Mapping[Any, xr.Variable]

ROLES = ("longitude", "latitude")
_MPAS_POSITION = re.compile(r"(lat|lon)(Cell|Edge|Vertex)")
_NAMES = {
    "latitude": re.compile(r"(.*_)?([xytuvce]|geo)?lat(itude)?s?\d*(_.*)?|gphi[tuv]|lat(cell|edge|vertex)"),
    "longitude": re.compile(r"(.*_)?([xtuvce]|geo)?lon(g|gitude)?s?\d*(_.*)?|glam[tuv]|lon(cell|edge|vertex)"),
    "time": re.compile(
        r"(.*_)?(n|num|valid|fcst|forecast|obs)?times?(steps?|stamps?|index|axis|counter|dim)?\d*(_.*)?"
        r"|t|mt|nt|t_?steps?|t_?ax(is)?\d*|dates?|datetime|years?|yr|winter|months?|days?|record|sample"
    ),
    "level": re.compile(
        r"[pio]?lev(el)?s?\d*|pres(sure)?(_level)?|isobaric.*|depth[tuvw]?|height|altitude|z|z_[tlw]|zlev|sigma"
        r"|bottom_top|st_ocean|nvertlevels"
    ),
}
_MEMBER = re.compile(
    r"(?i:(n_?|ens(emble)?_?|forecast_)?(mem(bers?)?|reali[sz]ations?|runs?|sim(ulation)?s?)(_?(id|index|num(ber)?))?"
    r"|(n_?)?ens(embles?)?(_?(id|index|num(ber)?|\d))?|number|perturbation(_?number)?"
    r"|variant_label|ripf?|models?|source_id)|M"  # M is the IRI's
)
_VARIANT = re.compile(r"r\d+i\d+p\d+")
_PRESSURE = re.compile(r"[hkd]?pa|(hecto|kilo)?pascals?|([mcd]|milli|centi|deci)?bars?|mb|atm", re.IGNORECASE)
_VERTICAL = re.compile(
    r"(air|sea_water)_pressure|depth|height|altitude|model_level_number|(atmosphere|ocean)_.*_coordinate.*"
)
_UNITS = {
    "latitude": re.compile(r"deg(ree)?s?(n|north)"),
    "longitude": re.compile(r"deg(ree)?s?(e|east)"),
}
_NOT_GEOGRAPHIC = re.compile(r"grid_l(at|ong)itude|projection_[xy](_angular)?_coordinate")
_LENGTH = re.compile(r"[kc]?m|(kilo|centi)?met(er|re)s?|(nautical)?miles?|f(ee|oo)?t")


def is_geographic(role: str, name: Hashable, variable: xr.Variable) -> bool:
    """Whether this is a true `latitude` or `longitude`."""
    attrs = variable.attrs
    if variable.dtype.kind not in "fiu" or _NOT_GEOGRAPHIC.fullmatch(str(attrs.get("standard_name"))):
        return False
    units = re.sub(r"[\s_]", "", str(attrs.get("units", "")).lower())
    if _LENGTH.fullmatch(units):  # idealised models keep the names of the sphere on a plane
        return False
    named = role in (str(attrs.get("standard_name")).lower(), str(attrs.get("long_name")).lower())
    return named or bool(_UNITS[role].fullmatch(units) or _NAMES[role].fullmatch(str(name).lower()))


def positions(field: xr.DataArray, role: str) -> dict[Hashable, xr.Variable]:
    """The field's coordinates that are a true `latitude` or `longitude`."""
    return {name: value for name, value in field.coords.variables.items() if is_geographic(role, name, value)}


def is_in_radians(name: Hashable, variable: xr.Variable) -> bool:
    """MPAS's positions are in radians, and its older files do not say so."""
    units = str(variable.attrs.get("units", "")).lower()
    if not units and _MPAS_POSITION.fullmatch(str(name)):
        return not (np.abs(variable.values) > (1.571 if str(name).startswith("lat") else 6.284)).any()
    return units.startswith("rad")


def bounds_of(name: Hashable, dataset: xr.Dataset) -> xr.Variable | None:
    """A 1-D coordinate's bounds, as (step, vertex): those that it points to, or else those named after it."""
    centres = dataset.variables.get(name)
    if centres is None or centres.ndim != 1:
        return None
    usual = [f"{name}_{suffix}" for suffix in ("bnds", "bounds", "bound", "bnd", "vertices")]
    for candidate in (*pointed_to(centres, "bounds"), *usual, f"bounds_{name}"):
        bounds = dataset.variables.get(candidate)
        if bounds is not None and bounds.ndim == 2 and centres.dims[0] in bounds.dims:
            return bounds if bounds.dims[0] == centres.dims[0] else bounds.transpose()
    return None


def pointed_to(variable: xr.Variable, key: str) -> list[str]:
    """The names in a CF attribute such as `bounds`, which decoding may have moved."""
    return str(variable.attrs.get(key, variable.encoding.get(key, ""))).split()


def keyed_names(variable: xr.Variable, key: str) -> dict[str, list[str]]:
    """A CF attribute of the form ``"area: areacello volume: volcello"``. Names before any key come under ""."""
    found: dict[str, list[str]] = {}
    names = found[""] = []
    for word in re.findall(r"[^\s:]+:?", re.sub(r"\s+:", ":", " ".join(pointed_to(variable, key)))):
        if word.endswith(":"):
            names = found.setdefault(word[:-1], [])
        else:
            names.append(word)
    return found


def is_level(dim: str, coords: Coords) -> bool:
    attrs = coords[dim].attrs if dim in coords else {}
    is_named = _VERTICAL.fullmatch(str(attrs.get("standard_name"))) or _NAMES["level"].fullmatch(dim.lower())
    return is_marked_vertical(attrs) or is_pressure(attrs) or bool(is_named)


def is_marked_vertical(attrs: Mapping[Any, Any]) -> bool:
    return str(attrs.get("axis")).upper() == "Z" or "positive" in attrs


def is_pressure(attrs: Mapping[Any, Any]) -> bool:
    """By its units, which in CF are enough to make a coordinate vertical."""
    return bool(_PRESSURE.fullmatch(str(attrs.get("units")).strip()))


def is_member(dim: str, coords: Coords) -> bool:
    """Whether the dimension lists the members of an ensemble. Things that have positions are places."""
    along = {name: value for name, value in coords.items() if value.dims == (dim,)}
    if any(is_geographic(role, *each) for role in ROLES for each in along.items()):
        return False
    attrs = along[dim].attrs if dim in along else {}
    return (
        bool(_MEMBER.fullmatch(dim))
        or (dim == "record" and not along)  # ncecat stacks files so
        or attrs.get("axis") == "E"
        or (dim in along and along[dim].size > 0 and bool(_VARIANT.search(str(along[dim].values[0]))))
        or "ensemble member" in str(attrs.get("long_name")).lower()
        or any(value.attrs.get("standard_name") == "realization" for value in along.values())
    )


def is_cell_area(name: Hashable, variable: xr.Variable) -> bool:
    names = ("areacella", "areacello", "cell_area", "areaCell")
    return variable.attrs.get("standard_name") == "cell_area" or name in names


def _time_score(dim: str, coords: Coords) -> float:
    own = coords.get(dim)
    attrs = own.attrs if own is not None else {}
    along = [value for value in coords.values() if value.dims == (dim,)]
    dated = [value for value in along if holds_dates(value) or " since " in str(value.attrs.get("units"))]
    evidence = {
        8: any(value is own for value in dated),
        4: str(attrs.get("axis")).upper() == "T" or attrs.get("standard_name") == "time",
        3: dim.lower() == "time",
        2: _NAMES["time"].fullmatch(dim.lower()),
        1: dated,
        0.5: dim.lower() in ("step", "steps") or str(attrs.get("long_name")).lower() in ("time", "time step"),
    }
    return sum(weight for weight, is_found in evidence.items() if is_found)


def has_time(dims: tuple[Hashable, ...], coords: Coords) -> bool:
    return any(_time_score(str(dim), dict(coords)) for dim in dims)


def find_time(dims: tuple[Hashable, ...], coords: Coords, strict: bool = True, known: str | None = None) -> str | None:
    """`known` if it is there, else the dimension most like time, or None. If two are alike, `strict` raises."""
    if known in dims:
        return known
    coords = dict(coords)
    scores = {str(dim): _time_score(str(dim), coords) for dim in dims}
    best = [dim for dim, score in scores.items() if score and score == max(scores.values())]
    if len(best) > 1 and strict:
        raise EofError(f"Any of {best} could be time. Name the sample dimension, as in ", Option("dim", best[0]), ".")
    return best[-1] if best else None


def time_name(coords: Coords, dim: str | None) -> str | None:
    """The coordinate that dates a dimension, or the scalar one that dates a single map."""
    dims = (dim,) if dim else ()
    dated = [str(name) for name, value in coords.items() if value.dims == dims and holds_dates(decoded(value))]

    # A forecast's start, the same at every lead, dates none of them.
    dated = [
        name for name in dated if name == dim or coords[name].size == 1 or len(set(coords[name].values.tolist())) > 1
    ]

    def rank(name: str) -> tuple[bool, ...]:
        standard = coords[name].attrs.get("standard_name")
        return (
            name == dim,
            standard == "time",
            "forecast_reference_time" not in (standard, name),
            "time" in name.lower(),
        )

    return max(dated, key=rank, default=None)


def refuse_name(name: str, taken: Iterable[Hashable]) -> None:
    """For the name of a result's own dimension."""
    if name in taken:
        # In a NetCDF4 file, renaming a coordinate wipes its values.
        rename = f"ncks -5 IN OUT; ncrename -d .{name},old_{name} -v .{name},old_{name} OUT"
        raise EofError(
            f"The field has a dimension or coordinate called {name!r}, which the result needs. Rename it: ",
            Code(f"field.rename({name}='old_{name}')", rename),
            ".",
        )
