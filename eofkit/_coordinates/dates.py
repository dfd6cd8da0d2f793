"""Dates in any CF calendar as plain numbers, and time units that xarray cannot decode."""

import re
import warnings
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from eofkit._errors import Code, EofError, Part, counted

_YEAR_LENGTH = {"360_day": 360.0, "noleap": 365.0, "all_leap": 366.0, "julian": 365.25}
_CALENDAR_NAMES = {"360": "360_day", "365": "noleap", "no_leap": "noleap", "366": "all_leap"}
_UNIX_EPOCH = 2440588  # as a Julian day, which is what cftime's ordinals count
_REDATE = Code("field.assign_coords(time=xr.date_range(..., freq='MS'))")
_SINCE = re.compile(r"\s*(\w+)\s+since\s+(-?\d+)(?:-(\d+))?(?:-(\d+))?", re.IGNORECASE)


def holds_dates(variable: xr.Variable) -> bool:
    if variable.dtype == object and variable.size:
        return isinstance(variable.values.flat[0], cftime.datetime)
    return variable.dtype.kind == "M"


@dataclass(frozen=True)
class Dates:
    values: np.ndarray
    calendar: str
    year: np.ndarray
    month: np.ndarray
    day: np.ndarray
    ordinal: np.ndarray  # in days, with the time of day

    @staticmethod
    def of(values: np.ndarray) -> "Dates":
        values = np.atleast_1d(values)
        if values.dtype.kind == "M":
            months = values.astype("M8[M]")
            year, month = np.divmod(months.astype(int) + 1970 * 12, 12)
            day = (values.astype("M8[D]") - months).astype(int) + 1
            ordinal = values.astype("M8[ms]").astype(int) / 86_400_000 + _UNIX_EPOCH
            return Dates(values, "proleptic_gregorian", year, month + 1, day, ordinal)
        parts = np.array(
            [(d.year, d.month, d.day, d.toordinal(), d.hour * 3600 + d.minute * 60 + d.second) for d in values]
        )
        return Dates(
            values,
            values[0].calendar,
            parts[:, 0],
            parts[:, 1],
            parts[:, 2],
            parts[:, 3] + parts[:, 4] / 86400,
        )

    @cached_property
    def step(self) -> float:
        """The usual spacing in days; infinite for a single date."""
        steps = np.diff(np.unique(self.ordinal))
        return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else np.inf

    @property
    def resolution(self) -> str:
        return next(
            name
            for name, least in (("yearly", 300), ("monthly", 27), ("daily", 0.99), ("sub-daily", 0))
            if self.step >= least
        )

    @cached_property
    def distinct(self) -> "Dates":
        """In order, and each only once."""
        index = np.unique(self.ordinal, return_index=True)[1]
        year, month, day, ordinal = (each[index] for each in (self.year, self.month, self.day, self.ordinal))
        return Dates(self.values[index], self.calendar, year, month, day, ordinal)

    @cached_property
    def slips(self) -> np.ndarray:
        """Which steps between the distinct dates of a monthly record last a month, yet repeat or skip one."""
        steps = np.diff(self.distinct.ordinal)
        is_month = (steps >= 27) & (steps <= 32)
        return is_month & (np.diff(self.distinct.months) != 1) & (2 * is_month.sum() >= len(steps))

    @cached_property
    def drifts(self) -> bool:
        """Whether steps of about a month are a fixed number of days, and so slide through the calendar."""
        if not 27 <= self.step <= 32:
            return False
        steps = np.diff(self.distinct.ordinal)
        is_even = np.ptp(steps[steps < 1.5 * self.step]) <= 1
        return bool(is_even and (self.slips.any() or (self.step < 29 and len(steps) > 1)))

    def calendar_doubt(self) -> tuple[Part, ...]:
        """The message for a monthly record that `slips`."""
        moves = np.diff(self.distinct.months)[self.slips]
        first = Dates.of(self.distinct.values[self.slips.argmax() :][:2])
        return (
            f"The steps are a month apart, but in the {self.calendar} calendar they repeat"
            f" {counted(int((moves == 0).sum()), 'month')} and skip {(moves > 1).sum():,}, first from {first.span()}."
            " The file's calendar label is probably wrong. Correct it, or date the steps: ",
            _REDATE,
            ".",
        )

    def require_own_months(self, option: str) -> None:
        message = f"{option} needs each step in a month of its own"
        if self.drifts:
            raise EofError(
                f"{message}, but even steps of {self.step:g} days slide through the {self.calendar} calendar. If they"
                " are monthly means, correct the file's calendar label, or date them: ",
                _REDATE,
                ".",
            )
        if self.slips.any():
            raise EofError(f"{message}. ", *self.calendar_doubt())

    def years_since(self, origin: int) -> np.ndarray:
        """Real time since the start of a year, in this calendar's mean years."""
        return (self.ordinal - self._start(origin, 1)) / _YEAR_LENGTH.get(self.calendar, 365.2425)

    @property
    def phase(self) -> np.ndarray:
        """The fraction of its year that each date has reached."""
        start, end = self._starts(self.year * 12), self._starts(self.year * 12 + 12)
        return (self.ordinal - start) / (end - start)

    @property
    def months(self) -> np.ndarray:
        """Months since the start of year 0."""
        return self.year * 12 + self.month - 1

    @property
    def days_in_month(self) -> np.ndarray:
        return self._starts(self.months + 1) - self._starts(self.months)

    def shifted(self, steps: int, step: float) -> np.ndarray:
        """The dates some steps later: by whole months where a step is a month or more."""
        if not steps:
            return self.values
        if step < 27:
            seconds = round(steps * step * 86400)
            return self.values + (
                np.timedelta64(seconds, "s") if self.values.dtype.kind == "M" else timedelta(seconds=seconds)
            )
        months = steps * round(step / 30.3)
        if self.values.dtype.kind == "M":
            return (pd.DatetimeIndex(self.values) + pd.DateOffset(months=months)).to_numpy()
        return np.array([_add_months(date, months) for date in self.values])

    def span(self) -> str:
        return " to ".join(
            f"{self.year[i]:04d}-{self.month[i]:02d}-{self.day[i]:02d}"
            for i in (self.ordinal.argmin(), self.ordinal.argmax())
        )

    def _start(self, year: int, month: int) -> int:
        zero = getattr(self.values[0], "has_year_zero", True)
        return cftime.datetime(year, month, 1, calendar=self.calendar, has_year_zero=zero).toordinal()

    def _starts(self, months: np.ndarray) -> np.ndarray:
        distinct, index = np.unique(months, return_inverse=True)
        return np.array([self._start(month // 12, month % 12 + 1) for month in distinct.tolist()])[index]


def _add_months(date: Any, months: float) -> Any:
    year, month = divmod(date.year * 12 + date.month - 1 + int(np.floor(months)), 12)
    first = date.replace(year=year, month=month + 1, day=1)
    return first + timedelta(days=min(date.day, first.daysinmonth) - 1 + months % 1 * first.daysinmonth)


def decoded(variable: xr.Variable) -> xr.Variable:
    """The variable as dates if its units say how, else as it is."""
    units = str(variable.attrs.get("units", ""))
    if variable.dtype.kind not in "fiu" or not (_SINCE.match(units) or "%Y%m" in units) or not variable.size:
        return variable
    values = variable.values
    if not np.isfinite(values).all():
        return variable
    calendar = str(variable.attrs.get("calendar", "standard")).lower()
    try:
        with warnings.catch_warnings():
            # Both libraries warn of early years, which are as welcome here as any.
            warnings.simplefilter("ignore")
            dates = _decode(values.ravel(), units, _CALENDAR_NAMES.get(calendar, calendar))
    except (ValueError, OverflowError):
        return variable
    attrs = {key: value for key, value in variable.attrs.items() if key not in ("units", "calendar")}
    return xr.Variable(variable.dims, dates.reshape(variable.shape), attrs)


def _decode(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    since = _SINCE.match(units)
    if since is None:  # CDO's absolute time, "day as %Y%m%d.%f" or "month as %Y%m.%f"
        days = values.astype(float) if "%d" in units else np.floor(values) * 100 + 15
        dates = [
            cftime.datetime(int(v // 10000), int(v // 100 % 100), int(v % 100), calendar=calendar) + timedelta(v % 1)
            for v in days.tolist()
        ]
    else:
        unit, year = since[1].lower().rstrip("s"), int(since[2])
        if year <= 0 and calendar in ("standard", "gregorian"):
            calendar = "proleptic_gregorian"  # the standard calendar has no year 0
        if unit not in ("month", "year", "common_year"):
            return _xarray_dates(values, units, calendar)
        origin = cftime.datetime(year, int(since[3] or 1), int(since[4] or 1), calendar=calendar)
        # Rounding keeps 1/12 of a year, stored inexactly, from landing in the month before.
        dates = [_add_months(origin, round(v * (1 if unit == "month" else 12), 2)) for v in values.tolist()]
    reference = f"seconds since {dates[0].year:04d}-01-01"
    return _xarray_dates(cftime.date2num(dates, reference, calendar), reference, calendar)


def _xarray_dates(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    # Single precision would round the dates themselves.
    numbers = xr.Variable(
        "time",
        values.astype(float) if values.dtype.kind == "f" else values,
        {"units": units, "calendar": calendar},
    )
    return xr.coders.CFDatetimeCoder().decode(numbers).values
