"""Timestamps that would put means in the wrong month.

CESM and others date January's mean 1 February, forecasts are dated by their start, and some files name another calendar
than they count in, or write their dates as plain numbers.
"""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.time.bounds import (
    CENTRED,
    CENTRED_NOTE,
    Bounds,
    bounds_in_file,
    is_centred,
    marking_partial_means,
    time_bounds,
    with_bounds,
    with_bounds_like,
    with_time_dim,
)
from eofkit._coordinates.time.calendars import CALENDAR_NOTE, in_calendar, recounted, true_calendar
from eofkit._coordinates.time.dates import Dates, decoded, holds_dates, time_units_of
from eofkit._coordinates.time.intervals import AVERAGING, Averaging
from eofkit._coordinates.time.time_units import SINCE, calendar_name, from_digits
from eofkit._errors import Code, EofError, notice, remember

START = "forecast_reference_time"
_DATE_NAME = re.compile(r"t|.*(time|date|month|day|yyyymm).*", re.IGNORECASE)
_DIGIT_UNITS = re.compile(r"|1|none|months?|dates?|.*y+-?mm.*", re.IGNORECASE)


def remember_corrections(timestamps: xr.Variable) -> None:
    """A result's notes also tell of what was corrected when its field was opened."""
    if is_centred(timestamps):
        remember(CENTRED_NOTE)
    if CALENDAR_NOTE in timestamps.attrs:
        remember(timestamps.attrs[CALENDAR_NOTE])


def correct_timestamps(field: xr.DataArray, dataset: xr.Dataset | None = None) -> xr.DataArray:
    """Date by the valid time and the true calendar. Bounds count too, where they say more than the timestamps do."""
    field = _at_valid_time(_in_forecast_month(_with_digits_as_dates(field)))
    for name, stored in field.coords.variables.items():
        is_time = holds_dates(stored) or " since " in str(stored.attrs.get("units"))
        if is_time and not stored.ndim and axes.pointed_to(stored, "bounds"):
            field = field.assign_coords({name: _single_map_corrected(name, stored, dataset)})
        if stored.ndim != 1 or not stored.size or not is_time or not holds_dates(dated := decoded(stored)):
            continue
        units = str(time_units_of(stored))
        if dated is stored and SINCE.fullmatch(units):  # xarray guesses at an ambiguous origin, which raises here
            decoded(xr.Variable((), 0, {"units": units}))
        calendar = true_calendar(dated.values, units)
        true = recounted(dated, units, calendar) if calendar else dated
        timestamps, first = true if calendar else stored, Dates.of(true.values[:2])
        may_have_bounds = (first.day[0] == 1 and first.step >= 27) or axes.pointed_to(stored, "bounds")
        if dataset is not None and (edges := time_bounds(name, dated, units, dataset)) is not None:
            edges = in_calendar(edges.ravel(), units, calendar).reshape(edges.shape) if calendar else edges
            bounds = Bounds.of(true.values, edges, dataset.attrs.get("history"))
            field, timestamps = marking_partial_means(field, true, bounds), with_bounds(timestamps, bounds)
        elif may_have_bounds and (in_file := bounds_in_file(name, stored.encoding.get("source"))):
            field, timestamps = marking_partial_means(field, dated, in_file), with_bounds_like(timestamps, in_file)
        if timestamps is not stored:
            field = field.assign_coords({name: timestamps})
    return field


def _single_map_corrected(name: Hashable, stored: xr.Variable, dataset: xr.Dataset | None) -> xr.Variable:
    step = xr.Variable([name], stored.values[None], stored.attrs, stored.encoding)
    beside = None if dataset is None else with_time_dim(name, dataset)
    corrected = correct_timestamps(xr.DataArray([0], {name: step}, [name]), beside)
    return corrected.coords.variables[name].to_base_variable()[0]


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
    return field.assign_coords(valid_time=(valid.dims, middles, valid.attrs | {"comment": CENTRED}))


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
