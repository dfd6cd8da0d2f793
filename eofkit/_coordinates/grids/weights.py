"""Cell weights: areas, before any square root or scaling."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.grids.areas import MISSING_AREAS, are_stations, cell_areas, is_mesh
from eofkit._coordinates.grids.geography import Geography
from eofkit._coordinates.grids.grid_mapping import is_count, is_mapping
from eofkit._coordinates.grids.matching import match
from eofkit._coordinates.layout import Layout
from eofkit._errors import Code, EofError, Option, counted, notice

# In the description of a fit's weights, which is saved, this says that its samples are weighted too.
SAMPLES_BY = "samples by "
_Y_NAME, _X_NAME = re.compile(r"[yY][cthquv]?|nlat|phi"), re.compile(r"[xX][cthquv]?|nlon|lam(bda)?")
_EQUAL_AREA = re.compile(r".*equal_area|healpix|sinusoidal")


def automatic(space: Layout, geography: Geography, mapping: Sequence[str] = ()) -> tuple[xr.Variable, str]:
    """The weights of a whole grid, and their description. `mapping` is the field's `grid_mapping`, word by word."""
    areas, description, is_exact = cell_areas(space, geography)
    if geography.lat is None and description in ("equal", "longitude spacing"):
        _refuse_false_latitude(space)
    if cause := _doubtful_latitude(space, geography):
        raise EofError(
            f"{cause}, so the cells' areas are not known. Give the latitudes and longitudes their values and their true"
            " units, which are 'degrees_north' and 'degrees_east', or 'radians': ",
            Code("field.assign_coords(NAME=(DIM, VALUES, {'units': UNITS}))", "ncatted -a units,NAME,o,c,UNITS FILE"),
            ". If all cells are to count alike, pass ",
            Option("weights", None),
            ".",
        )
    if description == "equal" and (cause := _lost_grid(space, geography, mapping)):
        raise EofError(
            f"{cause}, so the cells' areas are not known. Pass the Dataset that holds the grid, or ",
            Code("weights=areas", "--weights NAME"),
            ". If all cells are to count alike, pass ",
            Option("weights", None),
            ".",
        )
    if not is_exact and description != "equal" and (lacking := space.coords.get(MISSING_AREAS)) is not None:
        notice(
            f"The field names {lacking.attrs['long_name']!r} as its cell areas, but does not come with them, so they"
            " are estimated from the coordinates. To use them, pass the Dataset that holds both, or ",
            Code("weights=areas", "--weights NAME"),
            ".",
        )
    return areas, description


def _refuse_false_latitude(space: Layout) -> None:
    """The grid has no usable latitude. That is a fault if one of its coordinates is meant as such."""
    for name, value in space.coords.items():
        if name.lower() in ("lat", "latitude") and value.ndim and value.dtype.kind in "OSU":
            raise EofError(
                f"{name!r} holds text, so the cells' areas are not known. Make it numbers, as with ",
                Code(f"field.assign_coords({name}=field[{name!r}].astype(float))"),
                ". If all cells are to count alike, pass ",
                Option("weights", None),
                ".",
            )
        is_meant = axes.is_geographic("latitude", name, value) or name.lower() in ("colat", "colatitude")
        if is_meant and value.ndim and value.dtype.kind in "fiu" and not are_stations(space.coords):
            raise EofError(
                f"{name!r} runs from {np.nanmin(value.values):g} to {np.nanmax(value.values):g} and is no latitude, so"
                " the cells' areas are not known. Correct it; for a colatitude, use ",
                Code(f"field.assign_coords(lat=90 - field[{name!r}])", f"ncap2 -s 'lat=90-{name}'"),
                ". If all cells are to count alike, pass ",
                Option("weights", None),
                ".",
            )


def _doubtful_latitude(space: Layout, geography: Geography) -> str | None:
    """What may be a latitude that has lost its values or its units."""
    if are_stations(space.coords) or any(
        is_mapping(value) or (axes.is_cell_area(name, value) and value.ndim) for name, value in space.coords.items()
    ):
        return None
    bare = {
        name: value.values.astype(float)
        for name, value in space.coords.items()
        if value.size > 1 and value.dtype.kind in "fiu" and not value.attrs.keys() & {"units", "standard_name"}
    }
    if geography.lat is not None:
        lat, lon = (
            next((values for name, values in bare.items() if axes.is_geographic(role, name, space.coords[name])), None)
            for role in ("latitude", "longitude")
        )
        is_in_degrees = lat is not None and np.allclose(geography.lat.values.ravel()[0], lat.ravel()[0])
        if lat is not None and lon is not None and is_in_degrees and _are_like_radians(lat, lon):
            return "The latitudes and longitudes have no units, and look like radians"
        return None
    for dim, size in space.sizes.items():
        if size > 1 and dim not in space.coords and re.fullmatch(r"[nr]?lat(itude)?s?", dim.lower()):
            return f"{dim!r} has no coordinate"
    name, other = (next(filter(names.fullmatch, bare), "") for names in (_Y_NAME, _X_NAME))
    y, x = bare.get(name), bare.get(other)
    if y is None or is_count(y.ravel()) or np.abs(y).max() > 90.001 or np.ptp(np.cos(np.deg2rad(y))) < 0.1:
        return None
    if space.coords[name].dtype.kind in "iu" and (np.diff(y.ravel()) == 1).all() and y.min() >= 0:  # a cropped index
        return None
    if x is None:
        spans_the_globe = y.min() < -75 and y.max() > 75
        return f"{name!r} has no units, and may be a latitude" if name == "Y" or spans_the_globe else None
    is_circle = np.isclose(np.ptp(x) + np.diff(np.unique(x)).max(initial=0), 360)
    is_plane = np.abs(x).max() > 360.001 or (x.min() == y.min() and not is_circle)  # as from one origin
    return None if is_plane else f"{other!r} and {name!r} have no units, and may be longitude and latitude"


def _are_like_radians(lat: np.ndarray, lon: np.ndarray) -> bool:
    """As degrees, they would lie in the Gulf of Guinea, and be far from round numbers."""
    is_within = np.nanmax(np.abs(lat)) < 1.571 and np.nanmax(np.abs(lon)) < 6.284
    return bool(is_within and np.ptp(np.cos(lat)) > 0.1 and not np.allclose(lat, lat.round(3), rtol=0, atol=1e-6))


def _lost_grid(space: Layout, geography: Geography, named: Sequence[str]) -> str | None:
    """What shows that cells with no areas are a grid. Stations, scattered points and tables need none."""
    unnamed = [dim for dim in space.dims if dim not in space.coords or space.coords[dim].dtype.kind in "fiu"]
    across = [
        dim
        for dim in unnamed
        if space.sizes[dim] > 1 and not axes.is_level(dim, space.coords) and not axes.is_member(dim, space.coords)
    ]
    mappings = {name: value for name, value in space.coords.items() if is_mapping(value)}
    if not across or any(_EQUAL_AREA.fullmatch(str(each.attrs.get("grid_mapping_name"))) for each in mappings.values()):
        return None
    if are_stations(space.coords):
        return None
    if (lacking := space.coords.get(MISSING_AREAS)) is not None:
        if geography.dims or len(across) > 1 or is_mesh(space.only(across)):
            return f"The field names {lacking.attrs['long_name']!r} as its cell areas, but does not come with them"
    elif is_mesh(space):
        return f"The mesh on {tuple(across)} comes without its cells' corners"
    if (mappings or named) and not geography.dims and len(across) > 1:
        if not mappings:
            return f"The field names the grid mapping {named[0]!r}, but lacks its CF attributes and its WKT"
        return f"The grid mapping {next(iter(mappings))!r} gives no positions with these attributes and x and y axes"
    if len(geography.dims) > 1:
        return f"The positions on {geography.dims} do not make a grid of latitude and longitude"
    return None


def of_samples(samples: Layout) -> tuple[np.ndarray, str] | None:
    """Where places are among the samples: their areas, unless those are equal, and their description."""
    places = samples.only(dim for dim in samples.dims if not axes.has_time((dim,), samples.coords))
    if not places.dims:
        return None
    areas, description = automatic(places, Geography.of(places))
    values = np.nan_to_num(samples.flat(areas * ~Geography.of(places).repeated()))
    return None if np.ptp(values) <= 1e-6 * values.max() else (values, SAMPLES_BY + description)


def unequal_samples(what: str) -> EofError:
    return EofError(
        f"{what} counts all samples alike, but these are places of different areas. Leave latitude out of ",
        Option("dim"),
        ", or make them equal with ",
        Option("weights", None),
        ".",
    )


def given(weights: Any, space: Layout) -> tuple[np.ndarray, bool]:
    """The user's weights, one a cell and NaN where they do not reach; and whether they lack the axis of latitude."""
    if not isinstance(weights, xr.DataArray):
        raise EofError(
            f"weights must be 'auto', None, a DataArray or a variable's name, not {type(weights).__name__}: "
            "they are matched by coordinates. Wrap them in xr.DataArray."
        )
    found = match(Layout.of(weights, weights.dims), space, "The weights array", broadcast=True)
    weights = weights.squeeze([dim for dim in weights.dims if dim not in found.source.dims and weights.sizes[dim] == 1])
    if extra := [dim for dim in weights.dims if dim not in found.source.dims]:
        raise EofError(
            f"The weights vary along {extra}, which is not among the space dimensions {space.dims}. Select one value"
            " of it."
        )
    values = weights.transpose(*found.source.dims).values.astype(float).ravel()
    # Single-precision cos(90) is a little under zero.
    negative = values < -1e-6 * np.nanmax(np.abs(values), initial=0)
    if negative.any() or np.isinf(values).any():
        bad = negative | np.isinf(values)
        raise EofError(
            f"The weights are negative or infinite in {counted(int(bad.sum()), 'place')}, first at "
            f"{found.source.spell(int(bad.argmax()))} ({values[bad.argmax()]:g}). Weights are areas; correct them, "
            "or pass ",
            Option("weights", "auto"),
            ".",
        )
    source = found.sources[np.arange(space.size), found.shares.argmax(axis=1)]
    lat = Geography.of(space).lat
    along = () if lat is None else tuple(space.dims.index(str(dim)) for dim in lat.dims if space.sizes[str(dim)] > 1)
    lack_latitude = bool(along) and not np.ptp(source.reshape(space.shape), axis=along).any()
    values = np.where((source >= 0) & (found.shares.max(axis=1) == 1), np.maximum(values[source], 0), np.nan)
    return values, lack_latitude
