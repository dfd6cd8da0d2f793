"""Timestamps that would put means in the wrong month, and what time bounds add to them.

CESM and others date January's mean 1 February, forecasts are dated by their start, and some files name another calendar
than they count in, or write their dates as plain numbers.
"""

import re
from collections.abc import Hashable
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from types import EllipsisType

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.time.dates import Dates, decoded, holds_dates, period_of, time_units_of
from eofkit._coordinates.time.intervals import AVERAGING, Averaging, Window
from eofkit._coordinates.time.time_units import SINCE, as_array, calendar_name, date_in, decode, from_digits, parse_date
from eofkit._errors import Code, EofError, counted, notice, remember, warn
from eofkit._locking import NETCDF_LOCK

CENTRED_NOTE = "Each timestamp is the end of its averaging period; the period's middle is used."
_CENTRED = "moved from the end of the averaging period to its middle"
START = "forecast_reference_time"
_DATE_NAME = re.compile(r"t|.*(time|date|month|day|yyyymm).*", re.IGNORECASE)
_DIGIT_UNITS = re.compile(r"|1|none|months?|dates?|.*y+-?mm.*", re.IGNORECASE)
_IS_WHOLE = "is_whole_mean"
_CALENDAR_NOTE = "calendar_correction"
_BOUNDS_NAME = re.compile(r".*(bnd|bound).*", re.IGNORECASE)
# The usual correction of timestamps at the end. It moves the bounds too, which must be moved back.
_REDATED = re.compile(r"shifttime,-1 ?(mo|d)")
# Not 360_day: its months are even steps of 30 days, which a record in any calendar may truly have.
_CANDIDATES = ("standard", "noleap")
_FEWEST_STEPS = 6


def is_centred(timestamps: xr.Variable | None) -> bool:
    return timestamps is not None and timestamps.attrs.get("comment") == _CENTRED


def remember_corrections(timestamps: xr.Variable) -> None:
    """A result's notes also tell of what was corrected when its field was opened."""
    if is_centred(timestamps):
        remember(CENTRED_NOTE)
    if _CALENDAR_NOTE in timestamps.attrs:
        remember(timestamps.attrs[_CALENDAR_NOTE])


def correct_timestamps(field: xr.DataArray, dataset: xr.Dataset | None = None) -> xr.DataArray:
    """Date by the valid time and the true calendar. Bounds count too, where they say more than the timestamps do."""
    field = _at_valid_time(_in_forecast_month(_with_digits_as_dates(field)))
    for name, stored in field.coords.variables.items():
        is_time = holds_dates(stored) or " since " in str(stored.attrs.get("units"))
        if is_time and not stored.ndim and dataset is None and axes.pointed_to(stored, "bounds"):
            field = field.assign_coords({name: _single_map_corrected(name, stored)})
        if stored.ndim != 1 or not stored.size or not is_time or not holds_dates(dated := decoded(stored)):
            continue
        units = str(time_units_of(stored))
        if dated is stored and SINCE.fullmatch(units):  # xarray guesses at an ambiguous origin, which raises here
            decoded(xr.Variable((), 0, {"units": units}))
        calendar = _true_calendar(dated.values, units)
        timestamps = _recounted(dated, units, calendar) if calendar else stored
        first = Dates.of((timestamps if calendar else dated).values[:2])
        if dataset is not None and (edges := _edges(name, dated, units, dataset)) is not None:
            if calendar:
                edges = edges.copy(data=_in_calendar(edges.values.ravel(), units, calendar).reshape(edges.shape))
            is_whole = _are_whole(edges)
            if not is_whole.all():  # the readers need every step, so these are only marked here
                field = field.assign_coords({_IS_WHOLE: (stored.dims, is_whole)})
            timestamps = _with_bounds(timestamps, edges, is_whole)
        elif "source" in stored.encoding and (
            (first.day[0] == 1 and first.step >= 27) or axes.pointed_to(stored, "bounds")
        ):
            timestamps = _as_in_file(timestamps, name, Path(str(stored.encoding["source"])))
        if timestamps is not stored:
            field = field.assign_coords({name: timestamps})
    return field


def without_partial_means(field: xr.DataArray) -> xr.DataArray:
    if (is_whole := field.coords.variables.get(_IS_WHOLE)) is None:
        return field
    if is_whole.ndim and (count := int((~is_whole).sum())):
        notice(f"Left out {counted(count, 'mean')} of only a part of a season or a year.")
        field = field.isel({is_whole.dims[0]: is_whole.values})
    return field.drop_vars(_IS_WHOLE)


def _single_map_corrected(name: Hashable, stored: xr.Variable) -> xr.Variable:
    step = xr.Variable([name], stored.values[None], stored.attrs, stored.encoding)
    return correct_timestamps(xr.DataArray([0], {name: step}, [name])).coords.variables[name].to_base_variable()[0]


def _with_digits_as_dates(field: xr.DataArray) -> xr.DataArray:
    coords = field.coords.variables
    for name, stored in coords.items():
        if stored.dtype.kind not in "fiu" or stored.ndim > 1 or not stored.size:
            continue
        is_named = stored.attrs.get("axis") == "T" or _DATE_NAME.fullmatch(str(name))
        if not is_named or not _DIGIT_UNITS.fullmatch(str(stored.attrs.get("units", ""))):
            continue
        if axes.time_name(coords, str(stored.dims[0]) if stored.ndim else None):
            continue
        dates = from_digits(stored.values.ravel(), calendar_name(stored.attrs.get("calendar", "standard")))
        if dates is not None:
            attrs = {key: value for key, value in stored.attrs.items() if key in ("axis", "standard_name")}
            field = field.assign_coords({name: (stored.dims, dates.reshape(stored.shape), attrs)})
    return field


def _in_forecast_month(field: xr.DataArray) -> xr.DataArray:
    """Where xarray has opened GRIB, the valid time of a monthly forecast is the end of its month."""
    valid = field.coords.variables.get("valid_time")
    is_statistic = str(field.attrs.get("GRIB_dataType")) in ("fcmean", "fcmax", "fcmin", "fcstdev", "hcmean")
    if not is_statistic or valid is None or valid.dtype.kind != "M" or "step" not in field.coords or is_centred(valid):
        return field
    months = valid.values.astype("M8[M]")
    if np.mean(months == valid.values) < 0.5:  # weekly means
        return field
    notice(CENTRED_NOTE)
    middles = (months - 1).astype(valid.dtype) + np.timedelta64(15, "D")
    return field.assign_coords(valid_time=(valid.dims, middles, valid.attrs | {"comment": _CENTRED}))


def _at_valid_time(field: xr.DataArray) -> xr.DataArray:
    """Forecasts of one lead are a record of the times that they are for."""
    coords = field.coords.variables
    for dim in field.dims:
        if dim not in coords or coords[dim].attrs.get("standard_name") != START:
            continue
        others = {name: value for name, value in coords.items() if name != dim and value.dims == (dim,)}
        valid = [
            each for name, each in others.items() if name == "valid_time" or each.attrs.get("standard_name") == "time"
        ]
        if not valid or not holds_dates(dates := decoded(valid[0])):
            continue
        if not np.array_equal(dates.values, decoded(coords[dim]).values):
            notice(f"{dim!r} holds the starts of forecasts; they are dated by their valid times instead.")
            starts = {} if dim == START else {START: coords[dim].to_base_variable()}
            attrs = {"standard_name": "time"}
            if "forecastMonth" in coords and (averaging := Averaging.of_single_months(Dates.of(dates.values).month)):
                attrs[AVERAGING] = str(averaging)
            field = field.assign_coords(starts | {dim: (dim, dates.values, attrs)})
    return field


def as_one_record(field: xr.DataArray) -> xr.DataArray:
    """Where xarray has opened GRIB, the hours of a reanalysis are split into starts and the steps between them."""
    valid = field.coords.variables.get("valid_time")
    if valid is None or valid.dtype.kind != "M" or set(valid.dims) != {"time", "step"}:
        return field
    times = valid.transpose("time", "step").values
    if len(times) < 2 or (times[1:, 0] <= times[:-1, -1]).any() or np.diff(times[:, 0]).min() > np.timedelta64(1, "D"):
        return field  # forecasts, which overlap or lie far apart
    if field.sizes["step"] > 1 and field.attrs.get("GRIB_stepType", "instant") != "instant":
        raise EofError(
            f"The steps of {field.name!r} are sums or means, and may each run from the start, so they are no record"
            " of equal intervals. Select one, as in ",
            Code("field.isel(step=-1)", "--sel step=24"),
            ", or take their differences. For GRIB messages of equal intervals, use ",
            Code("eofkit.open_field", "the GRIB file itself"),
            ".",
        )
    notice("The steps continue one another, so they are one record on 'time', dated by their valid times.")
    field = field.drop_vars(START, errors="ignore")
    stacked = field.rename(time=START).stack(time=(START, "step"), create_index=False).transpose("time", ...)
    return stacked.assign_coords(time=times.ravel())


def _as_in_file(timestamps: xr.Variable, name: Hashable, path: Path) -> xr.Variable:
    """A DataArray has lost its bounds, but xarray notes its file, or the first of its files."""
    try:
        known = _first_steps(path, path.stat().st_mtime_ns, name) if path.is_file() else None
    except (OSError, ValueError, KeyError, RuntimeError):
        return timestamps
    if known is None:
        return timestamps
    (starts, stamps, ends), dates = known, Dates.of(decoded(timestamps).values)
    n_months = round((ends.ordinal[-1] - starts.ordinal[-1]) / 30.4)
    # Timestamps from before the file's first, or on other days or hours, have been moved already.
    is_moved = dates.ordinal.min() < stamps.ordinal[0] or (dates.day != 1 if n_months else dates.ordinal % 1).any()
    if is_moved or not _are_in_next(starts, stamps, ends):
        return _with_means(timestamps, starts, stamps, ends, dates.step)
    edges = np.c_[dates.shifted(-n_months, 30.4) if n_months else dates.shifted(-1, 1), dates.values]
    return _with_bounds(timestamps, xr.Variable((*timestamps.dims, "bound"), edges))


@lru_cache(maxsize=64)
def _first_steps(path: Path, modified: int, name: Hashable) -> tuple[Dates, Dates, Dates] | None:
    """The starts, the timestamps and the ends of the file's first two steps."""
    with NETCDF_LOCK, xr.open_dataset(path, engine="netcdf4", decode_cf=False) as dataset:
        first = dataset.isel(dict.fromkeys(dataset.variables[name].dims, slice(2)))
        dated = decoded(first.variables[name])
        edges = _edges(name, dated, str(time_units_of(dated)), first) if holds_dates(dated) else None
    if edges is None:
        return None
    return Dates.of(edges.values[:, 0]), Dates.of(dated.values), Dates.of(edges.values[:, 1])


def _recounted(timestamps: xr.Variable, units: str, calendar: str) -> xr.Variable:
    labelled, values = Dates.of(timestamps.values), _in_calendar(timestamps.values, units, calendar)
    note = (
        f"The file's calendar is {labelled.calendar.replace('proleptic_gregorian', 'standard')}, but its times keep"
        f" their place in each month only in the {calendar} calendar, which is used instead."
    )
    warn(note)
    return xr.Variable(timestamps.dims, values, timestamps.attrs | {_CALENDAR_NOTE: note})


def _edges(name: Hashable, timestamps: xr.Variable, units: str, dataset: xr.Dataset) -> xr.Variable | None:
    """The time bounds as dates, whether or not the timestamps point to them."""
    bounds = axes.bounds_of(name, dataset)
    if bounds is None:
        along = [(key, value) for key, value in dataset.variables.items() if value.dims[:1] == timestamps.dims]
        bounds = next((value for key, value in along if value.ndim == 2 and _BOUNDS_NAME.fullmatch(str(key))), None)
    if bounds is None or bounds.shape != (timestamps.size, 2):
        return None
    calendar = getattr(timestamps.values[0], "calendar", dataset.variables[name].encoding.get("calendar", "standard"))
    own = bounds.attrs.get("units", "")
    edges = decoded(
        xr.Variable(
            bounds.dims, bounds.values, {"units": own if " since " in str(own) else units, "calendar": calendar}
        )
    )
    if not holds_dates(edges) or edges.dtype.kind != timestamps.dtype.kind:
        return None
    if shift := _REDATED.search(str(dataset.attrs.get("history"))):
        step = 1 if shift[1] == "d" else 30.4
        return edges.copy(data=np.stack([Dates.of(each).shifted(1, step) for each in edges.values.T], axis=1))
    return edges


def _are_whole(edges: xr.Variable) -> np.ndarray:
    """A record of seasonal or annual means may begin or end with a mean of fewer months, as from ``cdo seasmean``."""
    is_whole = np.ones(len(edges), bool)
    if len(edges) >= 4:
        starts, ends = map(Dates.of, edges.values[[0, 1, -2, -1]].T)
        first, second, third, last = np.round((ends.ordinal - starts.ordinal) / 30.4)
        if second == third > 1:
            is_whole[[0, -1]] = first >= second, last >= second
    return is_whole


def _with_bounds(timestamps: xr.Variable, edges: xr.Variable, is_whole: np.ndarray | EllipsisType = ...) -> xr.Variable:
    """Timestamps that lie within their intervals, say which those are, and no longer point to their bounds."""
    dated = decoded(timestamps)
    starts, ends = map(Dates.of, edges.values.T)
    if _are_in_next(starts, Dates.of(dated.values), ends):
        notice(CENTRED_NOTE)
        lengths = ends.values - starts.values
        # A run's first step may be its initial state, which then stands for the day before.
        lengths[0] = lengths[0] or lengths[-1]
        timestamps = xr.Variable(dated.dims, ends.values - lengths / 2, dated.attrs | {"comment": _CENTRED})
    starts, stamps, ends = (Dates.of(each.values[is_whole]) for each in (edges[:, 0], decoded(timestamps), edges[:, 1]))
    return _with_means(timestamps, starts, stamps, ends, starts.step)


def _are_in_next(starts: Dates, stamps: Dates, ends: Dates) -> bool:
    """Whether the timestamps are at or just past the ends of months or days, and so lie in the next."""
    lengths, late = ends.ordinal - starts.ordinal, stamps.ordinal - ends.ordinal
    if (lengths > 27).all():
        return bool(((ends.day == 1) & (late >= 0) & (late < 1)).all())
    are_days = (lengths[1:] == 1).all() and lengths.max() == 1 and not (ends.ordinal % 1).any()
    return bool(are_days and ((late >= 0) & (late < 0.5)).all())


def _with_means(timestamps: xr.Variable, starts: Dates, stamps: Dates, ends: Dates, step: float) -> xr.Variable:
    """Note what some steps' bounds say. Once they have been heeded, nothing looks for them again."""
    attrs = {key: value for key, value in timestamps.attrs.items() if key != "bounds"}
    encoding = {key: value for key, value in timestamps.encoding.items() if key not in ("bounds", "source")}
    averaging = Averaging.from_bounds(starts, ends) if (ends.ordinal - starts.ordinal > 27).all() else None
    if means := averaging or Window.from_bounds(starts.ordinal, stamps.ordinal, ends.ordinal, step):
        attrs[AVERAGING] = str(means)
    return xr.Variable(timestamps.dims, timestamps.values, attrs, encoding)


def _true_calendar(values: np.ndarray, units: str) -> str | None:
    """Another calendar, if the dates wander through their months and keep to one place in that calendar's."""
    if (
        len(values) < _FEWEST_STEPS
        or not SINCE.fullmatch(units)
        or (values.dtype.kind == "M" and np.isnat(values).any())
    ):
        return None
    if period_of(Dates.of(values[:_FEWEST_STEPS]).step) != "monthly" or _keeps_its_place(dates := Dates.of(values)):
        return None
    if dates.has_fixed_step or SINCE.sub(r"\1", units).lower().startswith(("mon", "y", "c")):
        return None
    for calendar in _CANDIDATES:
        try:
            if _keeps_its_place(Dates.of(_decoded_in(values, units, calendar))):
                return calendar
        except (ValueError, OverflowError):  # the origin is no date in that calendar
            continue
    return None


def _in_calendar(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    """The dates that the same numbers stand for in the true calendar.

    Between the standard and noleap calendars they keep their old type, because the first files of a run, before any
    leap day, need no correction and must still join the rest.
    """
    recounted, labelled = _decoded_in(values, units, calendar), _calendar_of(values)
    if labelled == "360_day":
        return recounted
    dates = Dates.of(recounted)
    days = np.where(dates.month == 2, np.minimum(dates.day, 28), dates.day) - 1 + dates.ordinal % 1
    return as_array(
        [
            date_in(year, month, 1, labelled) + timedelta(seconds=round(day * 86400))
            for year, month, day in zip(dates.year.tolist(), dates.month.tolist(), days.tolist(), strict=True)
        ]
    )


def _calendar_of(values: np.ndarray) -> str:
    return getattr(values[0], "calendar", "standard")


def _decoded_in(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    text = SINCE.sub(r"\2", units)
    origin = Dates.of(np.array([parse_date(text, _calendar_of(values))]))
    return decode(np.round((Dates.of(values).ordinal - origin.ordinal) * 86400), f"seconds since {text}", calendar)


def _keeps_its_place(dates: Dates) -> bool:
    """Whether every date is as far as the others from the start, the middle or the end of its month."""
    days, lengths = dates.day + dates.ordinal % 1, dates.days_in_month
    is_central = (np.abs(days - 1 - lengths / 2) <= 0.5).all()  # some producers round the middle to whole days
    return bool(is_central or np.ptp(days) < 1e-3 or np.ptp(days - lengths) < 1e-3)
