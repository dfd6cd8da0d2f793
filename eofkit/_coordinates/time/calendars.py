"""Files that name another calendar than the one that they count in."""

from datetime import timedelta

import numpy as np
import xarray as xr

from eofkit._coordinates.time.dates import Dates, period_of
from eofkit._coordinates.time.time_units import SINCE, as_array, date_in, decode, parse_date
from eofkit._errors import warn

CALENDAR_NOTE = "calendar_correction"
# Not 360_day: its months are even steps of 30 days, which a record in any calendar may truly have.
_CANDIDATES = ("standard", "noleap")
_FEWEST_STEPS = 6


def true_calendar(values: np.ndarray, units: str) -> str | None:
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


def recounted(timestamps: xr.Variable, units: str, calendar: str) -> xr.Variable:
    labelled, values = Dates.of(timestamps.values), in_calendar(timestamps.values, units, calendar)
    note = (
        f"The file's calendar is {labelled.calendar.replace('proleptic_gregorian', 'standard')}, but its times keep"
        f" their place in each month only in the {calendar} calendar, which is used instead."
    )
    warn(note)
    return xr.Variable(timestamps.dims, values, timestamps.attrs | {CALENDAR_NOTE: note})


def in_calendar(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    """The dates that the same numbers stand for in the true calendar.

    Between the standard and noleap calendars they keep their old type, because the first files of a run, before any
    leap day, need no correction and must still join the rest.
    """
    counted, labelled = _decoded_in(values, units, calendar), _calendar_of(values)
    if labelled == "360_day":
        return counted
    dates = Dates.of(counted)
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
