"""Timestamps that would put monthly means in the wrong month.

CESM and others date January's mean 1 February, and some files name another calendar than they count in.
"""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.time.calendars import in_calendar, true_calendar
from eofkit._coordinates.time.dates import Dates, decoded, holds_dates, time_units_of
from eofkit._errors import remember, warn

CENTRED_NOTE = "Each timestamp is the end of its averaging period, in the next month; the period's middle is used."
_CENTRED = "moved from the end of the averaging period to its middle"
_CALENDAR_NOTE = "calendar_correction"
_BOUNDS_NAME = re.compile(r".*(bnd|bound).*", re.IGNORECASE)


def is_centred(timestamps: xr.Variable | None) -> bool:
    return timestamps is not None and timestamps.attrs.get("comment") == _CENTRED


def remember_corrections(timestamps: xr.Variable) -> None:
    """A result's notes also tell of what was corrected when its field was opened."""
    if is_centred(timestamps):
        remember(CENTRED_NOTE)
    if _CALENDAR_NOTE in timestamps.attrs:
        remember(timestamps.attrs[_CALENDAR_NOTE])


def correct_timestamps(field: xr.DataArray, dataset: xr.Dataset | None = None) -> xr.DataArray:
    """Date by the true calendar, and by the Dataset's bounds where they are needed."""
    for name, stored in field.coords.variables.items():
        is_time = holds_dates(stored) or " since " in str(stored.attrs.get("units"))
        if stored.ndim != 1 or not stored.size or not is_time or not holds_dates(dated := decoded(stored)):
            continue
        units = str(time_units_of(stored))
        calendar = true_calendar(dated.values, units)
        timestamps = _recounted(dated, units, calendar) if calendar else stored
        is_first = dataset is not None and Dates.of((timestamps if calendar else dated).values[:1]).day[0] == 1
        if dataset is not None and is_first and (edges := _edges(name, dated, units, dataset)) is not None:
            if calendar:
                edges = edges.copy(data=in_calendar(edges.values.ravel(), units, calendar).reshape(edges.shape))
            timestamps = _centred(timestamps, edges)
        if timestamps is not stored:
            field = field.assign_coords({name: timestamps})
    return field


def _recounted(timestamps: xr.Variable, units: str, calendar: str) -> xr.Variable:
    labelled, values = Dates.of(timestamps.values), in_calendar(timestamps.values, units, calendar)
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
    return edges if holds_dates(edges) and edges.dtype.kind == timestamps.dtype.kind else None


def _centred(timestamps: xr.Variable, edges: xr.Variable) -> xr.Variable:
    """Timestamps that were checked no longer point to their bounds."""
    dated = decoded(timestamps)
    start, end = edges.values.T
    ends = Dates.of(end)
    lengths = ends.ordinal - Dates.of(start).ordinal
    if (ends.day == 1).all() and (lengths > 27).all() and np.array_equal(Dates.of(dated.values).ordinal, ends.ordinal):
        warn(CENTRED_NOTE)
        timestamps = xr.Variable(dated.dims, start + (end - start) / 2, dated.attrs | {"comment": _CENTRED})
    attrs, encoding = (
        {key: value for key, value in each.items() if key != "bounds"}
        for each in (timestamps.attrs, timestamps.encoding)
    )
    return xr.Variable(timestamps.dims, timestamps.values, attrs, encoding)


def report_end_stamps(field: xr.DataArray, time: str, expected: bool = False) -> None:
    """A DataArray has lost its bounds. Whole years from February to January give such timestamps away."""
    timestamps = field.coords.variables.get(time)
    if timestamps is None or not axes.pointed_to(timestamps, "bounds") or not holds_dates(decoded(timestamps)):
        return
    dates = Dates.of(decoded(timestamps).values)
    if (
        dates.resolution == "monthly"
        and (dates.day == 1).all()
        and (expected or dates.month[[0, -1]].tolist() == [2, 1])
    ):
        warn(
            "The timestamps may be the ends of their months, as in CESM, which would shift the seasons by one. The"
            " time bounds, which would show that, are in the Dataset: pass that, or use eofkit.open_field."
        )
