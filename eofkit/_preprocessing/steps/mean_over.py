"""``mean_over``: the area-weighted mean along latitude, longitude or both, taken as the field is read."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import xarray as xr

from eofkit._checks import Box
from eofkit._coordinates.axes import is_member
from eofkit._coordinates.grids import coverage
from eofkit._coordinates.grids.areas import MISSING_AREAS, cell_areas
from eofkit._coordinates.grids.bands import Band, Extent
from eofkit._coordinates.grids.geography import Geography, box_width
from eofkit._coordinates.grids.matching import match
from eofkit._coordinates.layout import PRIVATE, Layout, as_slice
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Option, Part, warn
from eofkit._preprocessing.fitted import FittedVariable, Preprocessing
from eofkit._preprocessing.gappy_means import CellsInTime, means_of_anomalies
from eofkit._preprocessing.matching import interpolated
from eofkit._preprocessing.options import Options, Setting
from eofkit._preprocessing.step import Fitted, MeanOnReading, Treatment

_AXES = {"lat": "latitude", "lon": "longitude"}
EXTENT = "eofkit_mean_over_{}"  # an attribute of the mean, which holds its `Extent` along that axis
_LARGEST_OFFSET = 0.1  # of the anomalies' root mean square
# Private coordinates of each mean: its cells, and the largest departure of one's mean and standard deviation in time.
_SUMMARY = ("coverage", "spread_of_means", "spread_of_stds")


def _axes(name: str, value: Any) -> tuple[str, ...]:
    given = value.split(",") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
    found = [axis for axis, word in _AXES.items() if axis in given or word in given]
    if len(found) != len(given) or not found:
        raise EofError(Option(name, value), " must be 'lat', 'lon' or a list of both.")
    return tuple(found)


class MeanOver(MeanOnReading):
    name, changes_grid = "mean_over", True
    settings = (
        Setting(
            "mean_over", None, _axes, '"lat", "lon" or both',
            "Analyse the area-weighted mean along that axis, within `region`. It is taken as the data is read.",
            needs_map=True,
        ),
    )  # fmt: skip

    @classmethod
    def check(cls, options: Options) -> None:
        if any(step.further_box(options) for step in options.steps):
            raise EofError(Option("mean_over"), " leaves no box to take another mean over. Leave one of the two out.")

    @classmethod
    def before_reading(
        cls, field: xr.DataArray, steps: Samples, options: Options, fitted: Fitted | None
    ) -> xr.DataArray:
        """A field with one place along the axis, or none, is taken to be such a mean already."""
        space = Layout.of(field, [dim for dim in field.dims if dim != steps.time], scalars=True)
        geography, option = Geography.of(space), Option("mean_over", list(options.mean_over))
        if geography.kind in ("curvilinear", "points"):
            if all(field.sizes[dim] == 1 for dim in geography.dims):  # one station
                return cls.before_reading(field.squeeze(geography.dims), steps, options, fitted)
            raise EofError(
                option,
                " needs a grid whose rows follow the latitudes. To make one, also pass ",
                Option("resolution"),
                ".",
            )
        bands, box, areas = {}, _box(field, options), cell_areas(space, geography)[0]
        for axis in options.mean_over:
            line = Geography(geography.lat, None) if axis == "lat" else Geography(None, geography.lon)
            centres, is_space = getattr(line, axis), bool(set(line.dims) - set(options.dim or ()))
            if not is_space and fitted is None and EXTENT.format(axis) not in field.attrs:
                raise EofError(option, f" needs that as an axis of space, and the field lies on {field.dims}.")
            if is_space and centres.size > 1:
                wanted = _extent(fitted.quantity.attrs, axis) if fitted else None
                own = areas.mean([dim for dim in areas.dims if dim not in line.dims]).set_dims(centres.sizes)
                if not (band := Band.of(axis, line, own.values, box, wanted)):
                    raise _outside(line, box)
                bands[axis, line.dims[0]] = band
            elif centres is not None and centres.size == 1:
                if not line.inside(box).any():
                    raise _outside(line, box, *_as_mean(axis))
                place = float(centres.values.item())
                is_zonal_mean = axis == "lon" and line.dims and place == 0  # as CDO writes it
                extent = Extent(*box[:2]) if is_zonal_mean and box_width(box) == 360 else Extent(place, place)
                field = field.squeeze(line.dims, drop=True).assign_attrs({EXTENT.format(axis): [*extent]} | field.attrs)
        return _mean(field, bands, steps, options) if bands else field

    def require_like_fitted(self, field: xr.DataArray, fitted: FittedVariable, treatment: Treatment) -> None:
        shortfalls, extents = {}, {}
        for axis in _AXES:
            own, wanted = _extent(field.attrs, axis), _extent(fitted.quantity.attrs, axis)
            if own is None or wanted is None:
                continue
            if not own.is_like(wanted):
                raise _other_band(axis, own, wanted)
            if treatment.loses_fitted_mean and own.is_place != wanted.is_place:
                _require_typical_place(field, fitted, treatment, axis, own, wanted)
            shortfalls[axis], extents[axis] = own.shortfall(wanted), (own, wanted)
        unlike_area, offset = _differences(field, fitted, treatment)
        if not treatment.loses_fitted_mean:
            _report_other_cells(unlike_area)
        # Even among like cells, the anomalies of much of the area must not be lacking.
        elif offset(0) + unlike_area > _LARGEST_OFFSET:
            raise EofError(
                "The field's mean is over other cells than the fit's: some are missing in only one of the two, always"
                " or for whole months. Their climate would pass for an anomaly. Use one grid for both, as a fit with ",
                Option("resolution"),
                " does, and mask in both every cell that either lacks for a month. Or give anomalies with ",
                Option("mean", None),
                ". For a long record, ",
                Option("mean", "own"),
                " also works.",
            )
        elif offset(sum(shortfalls.values())) + unlike_area > _LARGEST_OFFSET:
            axis = max(shortfalls, key=shortfalls.__getitem__)
            raise _other_band(axis, *extents[axis])

    def describe(self, fitted: Preprocessing) -> list[str]:
        return [f"means over {' and '.join(_AXES[axis] for axis in fitted.options.mean_over)}"]


def _extent(attrs: Mapping[Any, Any], axis: str) -> Extent | None:
    numbers = attrs.get(EXTENT.format(axis))
    return None if numbers is None else Extent(*map(float, numbers))


def _outside(line: Geography, box: Box, *advice: Part) -> EofError:
    return EofError(f"The field has {line.extent()}, and the mean is over ", Option("region", box), ".", *advice)


def _as_mean(axis: str) -> tuple[Part, ...]:
    code = Code(f"field.squeeze().drop_vars({axis!r})", f"ncks -C -x -v {axis} FILE NEW")
    return f" If it is that mean already, drop the coordinate of {_AXES[axis]}, as in ", code, "."


def _other_band(axis: str, own: Extent, wanted: Extent) -> EofError:
    return EofError(
        f"The field's mean is over the {_AXES[axis]}s {own.first:g} to {own.last:g}, and that of the fit over"
        f" {wanted.first:g} to {wanted.last:g}. Give a field whose cells reach that far; it need not be cut to size.",
        *(_as_mean(axis) if own.is_place else ()),
    )


def _require_typical_place(
    field: xr.DataArray, fitted: FittedVariable, treatment: Treatment, axis: str, own: Extent, wanted: Extent
) -> None:
    """One of the two has a single place. It may be a row of a map, and not the band's mean."""
    place, band, whose = (own, wanted, "The field") if own.is_place else (wanted, own, "The fitted field")
    coords, factor = (fitted.quantity.space.coords, 1) if own.is_place else (field.coords, treatment.unit_factor)
    if not band.has_cells or PRIVATE + "coverage" not in coords:
        return
    gradient, annual_cycle = (factor * coords[PRIVATE + name].values for name in _SUMMARY[1:])
    off_middle = 1 if band.is_circle else abs(own.apart(wanted).sum()) / band.span
    offsets = treatment.filter_gain * gradient + off_middle * annual_cycle
    if np.nanmean(offsets**2) > _LARGEST_OFFSET**2 * np.mean(fitted.rms**2):
        raise EofError(
            f"{whose} lies at the {_AXES[axis]} {place.first:g} alone, and the other is a mean from {band.first:g} to"
            f" {band.last:g}, where the climate varies. The difference would pass for an anomaly. Give the same band"
            " in both, or for a long record pass ",
            Option("mean", "own"),
            ".",
            *_as_mean(axis),
        )


def _report_other_cells(unlike_area: float) -> None:
    text = f"In the means over space, {unlike_area:.1%} of the area has values in only one of the field and the fit."
    if unlike_area > 0.5:
        raise EofError(text, " Give a field with the fitted cells, or mask both alike.")
    if unlike_area > 0.01:
        warn(text, " Each mean is over its own cells.")


def _summary(cells: CellsInTime, areas: xr.DataArray, edges: dict[str, np.ndarray]) -> xr.Dataset:
    """`_SUMMARY` for each mean."""

    def spread(values: xr.DataArray) -> xr.DataArray:
        return abs(values - values.weighted(areas).mean(areas.dims)).max(areas.dims)

    months = cells.months.transpose(..., *areas.dims)
    maps = np.expand_dims(months.values, [place for place, axis in enumerate(_AXES, -2) if axis not in edges])
    texts = months.dims[: -areas.ndim], coverage.encoded(maps, [edges.get(axis) for axis in _AXES])
    return xr.Dataset({"coverage": texts, "spread_of_means": spread(cells.mean), "spread_of_stds": spread(cells.std)})


def _over_members(summary: xr.Dataset, dims: Sequence[Hashable]) -> xr.Dataset:
    """Each member counts in full, since an average would dilute one member's mask."""
    if not dims:
        return summary
    texts = xr.apply_ufunc(
        coverage.joined, summary["coverage"], input_core_dims=[dims], vectorize=True, output_dtypes=[object]
    )
    return summary.drop_vars("coverage").max(dims).assign(coverage=texts)


def _differences(
    field: xr.DataArray, fitted: FittedVariable, treatment: Treatment
) -> tuple[float, Callable[[float], float]]:
    """The share of the area that only one of the two has, and roughly how far other cells could move the means.

    The second is relative to the fitted anomalies, and depends on the band's `shortfall`.
    """
    space = fitted.quantity.space
    if any(PRIVATE + "coverage" not in each.coords for each in (field, space)):
        return 0, lambda _: 0  # a mean that was given as such
    found = match(Layout.of(field, field.dims, scalars=True), space, "The field", coarsen=True)
    cells = fitted.cells[found.sources[fitted.cells, 0] >= 0]
    sources, shares = found.sources[cells], found.shares[cells]
    summary = xr.Dataset({name: field.coords[PRIVATE + name].variable for name in _SUMMARY})
    summary = _over_members(summary, [dim for dim in summary.dims if dim not in found.source.dims])
    new = {name: found.source.flat(summary[name].variable)[sources] for name in _SUMMARY}
    old = {name: space.flat(space.coords[PRIVATE + name])[cells, None] for name in _SUMMARY}

    month_shares = np.array(field.coords[PRIVATE + "coverage"].attrs["month_shares"])
    masked, seasonal = coverage.unlike_areas(new["coverage"], old["coverage"], month_shares)
    # Only the field that has a cell knows how unlike the others it is.
    gradient = np.maximum(new["spread_of_means"] * treatment.unit_factor, old["spread_of_means"])
    annual_cycle = np.maximum(new["spread_of_stds"] * treatment.unit_factor, old["spread_of_stds"])

    def on_fitted_cells(values: np.ndarray) -> np.ndarray:
        return interpolated(values.reshape(1, -1), np.arange(sources.size).reshape(sources.shape), shares)

    def offset(shortfall: float) -> float:
        offsets = (masked + shortfall) * (treatment.filter_gain * gradient + annual_cycle) + seasonal * annual_cycle
        return float(np.sqrt(np.nansum(on_fitted_cells(offsets) ** 2)) / np.linalg.norm(fitted.rms))

    return np.nansum(on_fitted_cells(masked)) / len(fitted.cells), offset


def _box(field: xr.DataArray, options: Options) -> Box:
    region = options.region
    if isinstance(region, dict):  # new data for a single variable may have another name
        region = region.get(
            str(field.name), next(iter(region.values())) if options.partner and len(region) == 1 else None
        )
    return region or (0, 360, -90, 90)


def _mean(field: xr.DataArray, bands: dict[tuple[str, str], Band], steps: Samples, options: Options) -> xr.DataArray:
    """`bands` has the cells along each axis that is averaged, by the axis and its dimension."""
    attrs = {key: value for key, value in field.attrs.items() if key != "cell_measures"}
    attrs |= {EXTENT.format(axis): [*band.extent] for (axis, _), band in bands.items()}
    dims = tuple(dim for _, dim in bands)
    field = field.isel({dim: as_slice(band.cells) for (_, dim), band in bands.items()})
    areas = xr.DataArray(reduce(np.outer, [band.weights for band in bands.values()]), dims=dims)
    values, covered, cells = means_of_anomalies(field, areas, steps, options.budget)
    coords = {name: each for name, each in field.coords.variables.items() if set(dims).isdisjoint(each.dims)}
    coords.pop(MISSING_AREAS, None)
    members = [dim for dim in cells.mean.dims if dim in (options.dim or ()) or is_member(str(dim), coords)]
    edges = {axis: band.edges for (axis, _), band in bands.items()}
    for name, each in _over_members(_summary(cells, areas, edges), members).items():
        coords[f"{PRIVATE}{name}"] = each.assign_attrs(long_name="summary of the cells in the mean").variable
    coords[f"{PRIVATE}coverage"].attrs["month_shares"] = cells.month_shares.tolist()
    mean = xr.DataArray(values, coords, [dim for dim in field.dims if dim not in dims], field.name, attrs)
    mean.encoding = field.encoding
    if covered is not None:
        is_inside = Geography.of(Layout.of(mean, mean.dims)).inside(_box(field, options))
        _report_gaps(xr.Variable(mean.dims, covered).where(is_inside).values)
    return mean


def _report_gaps(covered: np.ndarray) -> None:
    """Later steps see only the means, and cannot tell that cells were missing."""
    if len(partial := covered[covered < 1 - 1e-6]):
        warn(
            f"Cells are missing in {len(partial):,} of the {np.count_nonzero(covered > 0):,} means over space: the"
            f" coverage there is {partial.mean():.1%} of the area on average, and {partial.min():.1%} at least. The"
            " missing cells take the mean anomaly of the others. If few are left, all on one side, the mean is missing."
        )
