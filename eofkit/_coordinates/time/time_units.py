"""From CF time units, and from times written as text, to dates.

The libraries are called so that they have nothing to warn of, since silencing them is not safe on threads.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import accumulate
from typing import Any

import cftime
import dateutil.parser
import numpy as np

from eofkit._errors import Code, EofError

UNIX_EPOCH = 2440588  # as a Julian day, which is what cftime's ordinals count
SINCE = re.compile(r"\s*([a-z_]+)\s+(?:since|after)\s+(.*\S)\s*", re.IGNORECASE)
_MICROSECONDS = {
    unit: length
    for units, length in {
        "microsecond us": 1,
        "millisecond msec ms": 10**3,
        "second sec s": 10**6,
        "minute min": 60 * 10**6,
        "hour hr h": 3600 * 10**6,
        "day d": 86400 * 10**6,
        "week": 7 * 86400 * 10**6,
    }.items()
    for unit in units.split()
}
_DAY = _MICROSECONDS["day"]
_MONTHS = {"month": 1, "mon": 1, "calendar_month": 1, "year": 12, "yr": 12, "common_year": 12, "calendar_year": 12}
_CALENDARS = {
    "standard": ("gregorian", ""),
    "360_day": ("360", "360day", "360_days"),
    "noleap": ("365", "365day", "365_day", "365_days", "no_leap", "gregorian_noleap"),
    "all_leap": ("366", "366_day"),
}
# xarray's index needs these types, rather than their common base.
_TYPES = {
    "standard": cftime.DatetimeGregorian,
    "proleptic_gregorian": cftime.DatetimeProlepticGregorian,
    "julian": cftime.DatetimeJulian,
    "noleap": cftime.DatetimeNoLeap,
    "all_leap": cftime.DatetimeAllLeap,
    "360_day": cftime.Datetime360Day,
}
# CF's own form, which may name a day that only some calendars have, such as 30 February or any day of year 0.
_CF_DATE = re.compile(
    r"(?P<year>[+-]?\d{1,9}(?=-)|[+-]?\d{1,4})(?:-(?P<month>\d\d?)(?:-(?P<day>\d\d?)"
    r"(?:[\sT_]+(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?))?)?)?"
    r"\s*(?:Z|UTC|GMT)?(?:(?P<sign>[+-]|(?<=\s))(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)?)?)?",
    re.IGNORECASE | re.ASCII,
)
_GRADS_HOUR = re.compile(r"^(\d\d?)(?::(\d\d))?Z(?=\w)", re.IGNORECASE)
# NumPy's nanosecond dates, which xarray prefers, reach this many days from 1970.
_NUMPY_DAYS = 106_750


def calendar_name(label: Any) -> str:
    text = str(label).strip().lower()
    return next((name for name, others in _CALENDARS.items() if text in others), text)


def decode(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    """Flat numbers as dates. Raises ValueError or OverflowError unless all of `units` is understood."""
    since = SINCE.fullmatch(units)
    if since is None:
        return as_array(_absolute_dates(values, units, calendar))
    unit, origin = since[1].lower(), parse_date(since[2], calendar)
    if unit in ("nanosecond", "nanoseconds", "ns"):
        unit, values = "us", values // 1000
    unit = unit if unit in _MICROSECONDS else unit.removesuffix("s")
    if unit in _MONTHS:
        # Rounding keeps 1/12 of a year, stored inexactly, from landing in the month before.
        return as_array([add_months(origin, round(value * _MONTHS[unit], 2)) for value in values.tolist()])
    if unit not in _MICROSECONDS or np.abs(values.astype(float)).max() > 2.0**62 / _MICROSECONDS[unit]:
        raise ValueError(f"cannot count in {units!r}")
    fraction, whole = np.modf(values.astype(float)) if values.dtype.kind == "f" else (0, values)
    length = _MICROSECONDS[unit]
    return _dates_after(origin, whole.astype(np.int64) * length + np.round(fraction * length).astype(np.int64))


def parse_date(text: str, calendar: str) -> cftime.datetime:
    """The date that the whole text names, in UTC. Raises ValueError or OverflowError if there is none."""
    if parts := _CF_DATE.fullmatch(text):
        year, month, day = (int(parts[name] or 1) for name in ("year", "month", "day"))
        hour, minute, second, zone_hour, zone_minute = (
            float(parts[name] or 0) for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
        )
        if hour > 24 or zone_hour > 14 or max(minute, second, zone_minute) > 60:
            raise ValueError(f"{text!r} has no valid time of day")
        zone = timedelta(hours=zone_hour, minutes=zone_minute) * (-1 if parts["sign"] == "-" else 1)
        clock = timedelta(hours=hour, minutes=minute, seconds=second) - zone
    else:
        date = _spelled_date(text)
        year, month, day = date.year, date.month, date.day
        clock = date - date.replace(hour=0, minute=0, second=0, microsecond=0) - (date.utcoffset() or timedelta())
    if year <= 0 and calendar == "standard":
        calendar = "proleptic_gregorian"  # the standard calendar has no year 0
    return date_in(year, month, day, calendar) + clock


@lru_cache(maxsize=64)
def _spelled_date(text: str) -> datetime:
    """Any spelling that dateutil knows, if it has a full year, and day and month cannot be swapped."""
    spaced = _GRADS_HOUR.sub(lambda found: f"{found[1]}:{found[2] or '00'} ", text)
    try:
        date, swapped = (
            dateutil.parser.parse(spaced, default=datetime(2000, 1, 1), dayfirst=first, tzinfos=_known_zone)
            for first in (False, True)
        )
    except ArithmeticError as error:
        raise ValueError(f"{text!r} is no date") from error
    if f"{date.year:04d}" not in text:
        raise ValueError(f"{text!r} has no year of four digits")
    if date != swapped and not text.startswith(f"{date.year:04d}"):
        raise EofError(
            f"The time origin {text!r} is ambiguous: it may be {date:%Y-%m-%d} or {swapped:%Y-%m-%d}. Write it with the"
            " year first: ",
            Code(
                "xr.open_dataset(path, decode_times=False), then ds.time.attrs['units'] = '... since YYYY-MM-DD'",
                "ncatted -a units,time,o,c,'... since YYYY-MM-DD' FILE",
            ),
            ".",
        )
    return date


def _known_zone(name: str | None, offset: int | None) -> Any:
    if name and offset is None:
        raise ValueError(f"unknown time zone {name!r}")
    return offset


def date_in(year: int, month: int, day: int, calendar: str) -> cftime.datetime:
    if calendar not in _TYPES or abs(year) > 10**6:
        raise ValueError(f"no year {year} in a calendar {calendar!r}")
    return _TYPES[calendar](year, month, day)


def _absolute_dates(values: np.ndarray, units: str, calendar: str) -> list[cftime.datetime]:
    """CDO's absolute time."""
    if not re.fullmatch(r"\s*(day as %Y%m%d|month as %Y%m)(\.%f)?\s*", units):
        raise ValueError(f"{units!r} are no time units")
    days = values.astype(float) if "%d" in units else np.floor(values.astype(float)) * 100 + 15
    return [
        date_in(int(v // 10000), int(v // 100 % 100), int(v % 100), calendar) + timedelta(v % 1) for v in days.tolist()
    ]


def from_digits(values: np.ndarray, calendar: str) -> np.ndarray | None:
    """Numbers such as 198001, 1980015, 19800115.5 or 1980011506, or None unless all are such dates, of one form."""
    if not np.isfinite(values).all() or values.min() < 100_000:
        return None
    scale = 10 ** (len(f"{int(values.min())}") - 6)
    # Julian day numbers have seven digits too, and begin with 24.
    if scale not in (1, 10, 100, 10_000) or values.max() >= (230_000 if scale == 10 else 300_000) * scale:
        return None
    whole, fraction = np.divmod(values.astype(float), 1)
    years, rest = np.divmod(whole.astype(np.int64), 100 * scale)
    if scale == 10:  # the day of the year
        months, days, hours = 0 * rest + 1, 0 * rest + 1, 24 * (rest - 1 + fraction)
        is_date = 0 < rest.min() <= rest.max() <= 366
    else:
        months, rest = np.divmod(rest, scale)
        days, hours = np.divmod(rest, 100) if scale > 100 else (rest + (scale == 1), 24 * fraction)
        is_date = hours.max() <= 24 and (scale == 100 or not fraction.any())
    parts = np.c_[years, months, days, np.rint(60 * hours)].astype(int).tolist()
    for own in (calendar, "360_day") if is_date else ():  # only that calendar has a 30 February
        with suppress(ValueError):
            return as_array([date_in(y, m, d, own) + timedelta(minutes=minutes) for y, m, d, minutes in parts])
    return None


def from_text(texts: np.ndarray, calendar: str) -> np.ndarray | None:
    """Times such as WRF's and MPAS's ``0001-01-01_00:00:00``, or None if any is not a full date."""
    dates = []
    for each in texts.tolist():
        text = (each.decode("latin-1") if isinstance(each, bytes) else str(each)).strip(" \0")
        parts = _CF_DATE.fullmatch(text)
        if parts is None or parts["day"] is None or len(parts["year"]) < 4:
            return None
        try:
            dates.append(parse_date(text, "proleptic_gregorian" if calendar == "standard" else calendar))
        except (ValueError, OverflowError):
            return None
    return as_array(dates) if dates else None


def add_months(date: Any, months: float) -> Any:
    year, month = divmod(date.year * 12 + date.month - 1 + int(np.floor(months)), 12)
    first = date.replace(year=year, month=month + 1, day=1)
    return first + timedelta(days=min(date.day, first.daysinmonth) - 1 + months % 1 * first.daysinmonth)


def as_array(dates: list[cftime.datetime]) -> np.ndarray:
    """In NumPy's type, where the calendar and the years allow it."""
    return _dates_after(
        dates[0], np.array([(date - dates[0]) // timedelta(microseconds=1) for date in dates], np.int64)
    )


def _dates_after(origin: cftime.datetime, microseconds: np.ndarray) -> np.ndarray:
    if origin.calendar in ("standard", "proleptic_gregorian"):
        seconds = (origin.toordinal() - UNIX_EPOCH) * 86400 + origin.hour * 3600 + origin.minute * 60 + origin.second
        start = seconds * 10**6 + origin.microsecond
        if all(abs(start + int(end)) < _NUMPY_DAYS * _DAY for end in (microseconds.min(), microseconds.max())):
            return (start + microseconds).astype("M8[us]").astype("M8[ns]")
    # Short steps from one date to the next are much cheaper for cftime than long ones from the origin.
    steps = np.diff(microseconds, prepend=0).astype("m8[us]").tolist()
    return np.array(list(accumulate(steps, initial=origin))[1:], object)
