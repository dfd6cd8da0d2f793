"""``resolution``: area means on a coarser latitude-longitude grid, taken as the field is read."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.grids import weights
from eofkit._coordinates.grids.areas import MISSING_AREAS, cell_areas
from eofkit._coordinates.grids.geography import Geography
from eofkit._coordinates.grids.grid_mapping import is_mapping
from eofkit._coordinates.grids.regular import RegularGrid
from eofkit._coordinates.layout import Layout, same_coordinate
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Option
from eofkit._preprocessing.block_means import Means, means_of
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import Options, Setting
from eofkit._preprocessing.step import Fitted, MeanOnReading

_GRID_ATTRS = ("cell_measures", "coordinates", "grid_mapping", "mesh", "location")


def _degrees(name: str, value: Any) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and 1e-3 <= value <= 90
    if not is_number or abs(360 / value - round(360 / value)) > 1e-6 * 360 / value:
        raise EofError(
            Option(name, value), " must be a number of degrees, up to 90, that divides 360, such as 1 or 2.5."
        )
    return 360 / round(360 / value)


class Resolution(MeanOnReading):
    name, changes_grid = "resolution", True
    settings = (
        Setting(
            "resolution", None, _degrees, "float",
            "Analyse area-weighted means on a latitude-longitude grid of this many degrees, with edges at its "
            "multiples. They are taken as the data is read, over the cells that have values.",
            needs_map=True,
        ),
    )  # fmt: skip

    @classmethod
    def before_reading(
        cls, field: xr.DataArray, steps: Samples, options: Options, fitted: Fitted | None
    ) -> xr.DataArray:
        """New data that is coarser stays as it is, and is interpolated like any other."""
        option = Option("resolution", options.resolution)
        space = Layout.of(field, [dim for dim in field.dims if dim != steps.time], scalars=True)
        geography = Geography.of(space)
        is_placed = geography.dims and (geography.is_located or geography.kind == "rectilinear")
        grid = _grid(field, space, geography, options) if is_placed else None
        if grid is None and fitted is not None:
            return field
        if not is_placed:
            raise EofError(
                option,
                " needs latitudes and longitudes, and the field has none. Add them with ",
                Code("assign_coords", "cdo setgrid"),
                ", or leave it out.",
            )
        if grid is None:
            raise EofError(option, " is finer than the field's own grid. Raise it, or leave it out.")
        if grid.layout.dims == geography.dims and all(
            same_coordinate(each, space.coords.get(name)) for name, each in grid.layout.coords.items()
        ):
            return field
        if fitted is None:
            _refuse_options_of_old_grid(field, geography, grid.layout, options)
        means = Means.of_one_part_each(grid.areas, grid.layout.shape)
        values = means_of(field, geography.dims, means, steps.time, options.budget, is_regridded=True)
        others = [dim for dim in field.dims if dim not in geography.dims]
        coords = {
            name: each
            for name, each in field.coords.variables.items()
            if set(each.dims) <= set(others) and not is_mapping(each) and name != MISSING_AREAS
        }
        attrs = {key: value for key, value in field.attrs.items() if key not in _GRID_ATTRS}
        coarse = xr.DataArray(values, coords | grid.layout.coords, (*grid.layout.dims, *others), field.name, attrs)
        coarse.encoding = {key: value for key, value in field.encoding.items() if key not in _GRID_ATTRS}
        return coarse.transpose(*(field.dims if set(field.dims) == set(coarse.dims) else (*others, ...)))

    def describe(self, fitted: Preprocessing) -> list[str]:
        return [f"means on a {fitted.options.resolution:g}° grid"]


def _grid(field: xr.DataArray, space: Layout, geography: Geography, options: Options) -> RegularGrid | None:
    degrees = options.resolution
    if options.weights is None:  # the user has no need of areas, or this is new data
        areas, description, _ = cell_areas(space, geography)
    else:
        areas, description = weights.automatic(space, geography, axes.pointed_to(field.variable, "grid_mapping"))
    if geography.kind == "rectilinear":
        return RegularGrid.from_rectilinear(space, geography, degrees)
    cells, areas = space.only(geography.dims), areas * ~geography.repeated()
    flat = cells.flat(areas.max([dim for dim in areas.dims if dim not in cells.dims]))
    return RegularGrid.from_cells(geography, flat, degrees, is_mesh=description != "equal")


def _refuse_options_of_old_grid(field: xr.DataArray, old: Geography, new: Layout, options: Options) -> None:
    given = options.weights.get(field.name) if isinstance(options.weights, Mapping) else options.weights
    given = field.coords.get(given) if isinstance(given, str) else given
    if isinstance(given, xr.DataArray) and any(
        dim not in new.dims
        or (not same_coordinate(given[dim].variable, new.coords[dim]) and given.sizes[dim] >= field.sizes[dim])
        for dim in old.dims
        if dim in given.dims
    ):
        raise EofError(
            Option("weights"),
            " are on the field's own grid, which ",
            Option("resolution"),
            " replaces. Leave them out, since cells count by their areas anyway, or give them on the new grid.",
        )
    if lost := [dim for dim in options.dim or () if dim in old.dims and dim not in new.dims]:
        raise EofError(Option("resolution"), f" replaces {lost[0]!r}, so that cannot be in ", Option("dim"), ".")
