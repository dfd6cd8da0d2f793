"""Joining files along time, with the checks that they belong together."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.grids.corners import is_corner
from eofkit._coordinates.layout import same_coordinate
from eofkit._coordinates.quantity import Conversion, Quantity, conversion_between
from eofkit._coordinates.time.bounds import without_partial_means
from eofkit._coordinates.time.dates import Dates, holds_dates
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, counted, muted, notice
from eofkit._io.decoding import DECODING_ATTRS
from eofkit._io.file_groups import FileGroup
from eofkit._io.masking import APPLIED_RANGE, RANGE_ATTRS, Tally
from eofkit._io.overlaps import kept_steps
from eofkit._io.remote.urls import InputPath


def join(groups: list[FileGroup], overlap: str, budget: int) -> xr.DataArray:
    """One lazy field, in time order if it has several files."""
    first, paths = groups[0].field, [path for group in groups for path in group.paths]
    time = axes.find_time(first.dims, first.coords.variables, strict=False)
    tally = Tally(first.name, sum(group.field.size for group in groups))
    if len(paths) == 1 and (overlap == "raise" or not _may_repeat(first, time)):
        if not first.ndim:
            raise EofError(f"{first.name!r} in {paths[0]} is a single number, not a field. Name another variable.")
        field = without_partial_means(_merged_versions(groups[0].lazy(time, None, budget, tally)))
        return _described(field, groups, [None])

    time = time or axes.time_name(first.coords.variables, None)
    if time is None:
        raise EofError(f"{paths[0]} has no time to join the files along. Open them with xarray, and concatenate them.")
    groups = [
        replace(group, field=group.field.expand_dims(time))
        if time in group.field.coords and not group.field[time].ndim
        else group
        for group in groups
    ]
    clock = axes.time_name(groups[0].field.coords.variables, time) or time
    for group in groups:
        _require_alike(groups[0], group, time, clock)
    conversions = _conversions(groups, lambda group: group.lazy(time, None, budget, Tally(None, group.field.size)))
    groups = _on_one_kind_of_date(groups, clock)

    times = xr.Variable(time, np.concatenate([group.field.coords.variables[clock].values for group in groups]))
    owners = np.repeat(np.arange(len(paths)), [n_steps for group in groups for n_steps in group.n_steps])
    kept = kept_steps(times, owners, paths, overlap, clock)
    edges = np.cumsum([0, *(group.field.sizes[time] for group in groups)])
    group_of = np.searchsorted(edges, kept, "right") - 1
    fields = []
    for steps, index in zip(
        np.split(kept, cuts := np.flatnonzero(np.diff(group_of)) + 1), group_of[[0, *cuts]], strict=True
    ):
        field = without_partial_means(_merged_versions(groups[index].lazy(time, steps - edges[index], budget, tally)))
        convert = conversions[index]
        fields.append(convert.of_field(field, first.attrs["units"]) if convert else field)
    if len(fields) > 1:
        shared = set.intersection(*(set(field.coords) for field in fields))
        shared -= {name for name in ("step", "forecastMonth") if name in shared and _differs(fields, name, time)}
        fields = [field.drop_vars(set(field.coords) - shared) for field in fields]
        fields = [xr.concat(fields, time, coords="minimal", compat="override", join="override")]
    return _described(fields[0], groups, conversions)


def _may_repeat(field: xr.DataArray, time: str | None) -> bool:
    """Whether some step is much shorter than the usual one, as where overlapping records were saved in one file."""
    dates = Samples.time_axis(field, time).dates if time else None
    return dates is not None and bool((np.diff(np.sort(dates.ordinal)) < 0.75 * dates.step).any())


def _differs(fields: list[xr.DataArray], name: str, time: str) -> bool:
    """Whether a coordinate has one value in each file, but not the same."""
    values = [field.coords.variables[name] for field in fields]
    return all(time not in each.dims for each in values) and not all(each.equals(values[0]) for each in values)


def _described(field: xr.DataArray, groups: list[FileGroup], conversions: Sequence[Conversion | None]) -> xr.DataArray:
    """With no attribute or encoding that held only for the stored numbers, or only for the first file."""
    first, is_single = groups[0].field, len(groups) == len(groups[0].paths) == 1
    dropped = {*RANGE_ATTRS} if is_single else {*RANGE_ATTRS, "actual_range"}
    field.attrs = {key: value for key, value in first.attrs.items() if key not in dropped}
    field.encoding = {
        key: value
        for key, value in first.encoding.items()
        if key == "coordinates" or (is_single and field.shape == first.shape and key not in (*DECODING_ATTRS, "dtype"))
    }
    limits = [
        convert.factor * limit + convert.offset if convert else limit
        for group, convert in zip(groups, conversions, strict=True)
        for valid in {part.decoding.valid for part in group.parts}
        for limit in ((valid.low, valid.high) if valid else (-np.inf, np.inf))
    ]
    if np.isfinite([min(limits), max(limits)]).any():
        field.encoding[APPLIED_RANGE] = min(limits), max(limits)
    return field


def _has_versions(field: xr.DataArray) -> bool:
    return "expver" in field.indexes and {str(each).lstrip("0") for each in field.expver.values} <= {"1", "5"}


def _merged_versions(field: xr.DataArray) -> xr.DataArray:
    """ERA5 has final values under expver 1, and those of the last months under 5, each missing where the other is."""
    if not _has_versions(field):
        return field
    final, *others = (field.isel(expver=int(index), drop=True) for index in np.argsort(field.expver.values))
    if not others:
        return final
    notice("ERA5's final values (expver 1) and preliminary ones (expver 5) are merged; the final ones are preferred.")
    return final.copy(data=np.where(np.isnan(final.data), others[0].data, final.data))


def _disagreement(first: FileGroup, group: FileGroup, what: str, one: object, other: object) -> EofError:
    return EofError(
        f"{first.paths[0]} and {group.paths[0]} have different {what}: {one} and {other}. Files that are joined must"
        " agree; to analyse each on its own, use `eofkit batch`."
    )


def _require_alike(first: FileGroup, group: FileGroup, time: str, clock: str) -> None:
    fields = [
        each.field.isel(expver=0, drop=True) if _has_versions(each.field) else each.field for each in (first, group)
    ]
    coords, others = (field.coords.variables for field in fields)
    if clock not in others or others[clock].dims != (time,):
        raise EofError(
            f"{group.paths[0]} has no {clock!r} coordinate to put it in order by. Open the files with xarray, and"
            " concatenate them."
        )
    if pd.isna(others[clock].values).any():
        raise EofError(
            f"{_with_missing_time(group, clock)} has a step with no time, so it cannot be joined. Fix its {clock!r}"
            " coordinate."
        )
    if group is first:
        return
    sizes = [{dim: size for dim, size in field.sizes.items() if dim != time} for field in fields]
    if sizes[0] != sizes[1]:
        raise _disagreement(first, group, "grids", *sizes)
    if (calendar := _calendar(coords[clock])) != (other_calendar := _calendar(others[clock])):
        raise _disagreement(first, group, "calendars or time units", calendar, other_calendar)
    for name, one in coords.items():
        other = others.get(name)
        is_place = one.dims or axes.is_level(str(name), coords)
        # These follow from the grid, and only some files may give them.
        is_measure = axes.is_cell_area(name, one) or is_corner(name) or str(name).endswith("_thickness")
        if time in one.dims or not is_place or holds_dates(one) or is_measure:
            continue
        if other is not None and set(other.dims) == set(one.dims):
            other = other.transpose(*one.dims)
        if not same_coordinate(one, other):
            found = "none" if other is None else other.values.ravel()[:3]
            raise _disagreement(first, group, f"grids in {name!r}", one.values.ravel()[:3], found)


def _with_missing_time(group: FileGroup, clock: str) -> InputPath:
    step = pd.isna(group.field.coords.variables[clock].values).argmax()
    return group.paths[np.searchsorted(np.cumsum(group.n_steps), step, "right")]


def _calendar(times: xr.Variable) -> str:
    if not holds_dates(times):
        return f"numbers in {times.attrs.get('units', 'no units')}"
    return Dates.of(times.values[:1]).calendar.replace("proleptic_gregorian", "standard")


def _conversions(groups: list[FileGroup], lazy: Callable[[FileGroup], xr.DataArray]) -> list[Conversion | None]:
    """What brings each group to the units of the first. `lazy` gives a group's field with its values."""
    first, units = groups[0], [Quantity.of(group.field).units for group in groups]
    found: list[Conversion | None] = []
    for group, own in zip(groups, units, strict=True):
        try:
            with muted():  # what is masked is reported when the whole field is read
                found.append(None if own == units[0] else conversion_between(lazy(group), lazy(first)))
        except EofError as error:
            cause = _disagreement(first, group, "units", repr(units[0]), repr(own))
            raise EofError(*cause.args, " ", *error.args) from None
    for source in dict.fromkeys(own for own, each in zip(units, found, strict=True) if each):
        paths = [path for group, own in zip(groups, units, strict=True) if own == source for path in group.paths]
        notice(
            f"The values of {counted(len(paths), 'file')}, starting with {paths[0]}, are converted from {source!r} to"
            f" {units[0]!r}, the units of {first.paths[0]}."
        )
    return found


def _on_one_kind_of_date(groups: list[FileGroup], clock: str) -> list[FileGroup]:
    """Where some files' years are beyond NumPy's range, all dates become cftime's, in one calendar."""
    times = [group.field.coords.variables[clock] for group in groups]
    kinds = [type(each.values[0]) for each in times]
    if len(set(kinds)) == 1:
        return groups
    date_type = next(kind for kind in kinds if kind is not np.datetime64)

    def converted(group: FileGroup, own: xr.Variable) -> FileGroup:
        dates = pd.DatetimeIndex(own.values) if own.dtype.kind == "M" else own.values
        values = [date_type(*date.timetuple()[:6]) for date in dates]
        return replace(group, field=group.field.assign_coords({clock: (own.dims, values, own.attrs)}))

    return [
        group if kind is date_type else converted(group, own)
        for group, own, kind in zip(groups, times, kinds, strict=True)
    ]
