"""Even intervals of hours, days, months or years, into which a record's steps are sorted for their means."""

from dataclasses import dataclass
from datetime import timedelta

import cftime
import numpy as np

from eofkit._coordinates.time.dates import MONTH, Dates
from eofkit._coordinates.time.intervals import Averaging, Intervals, Window

_HOURS = 24


@dataclass(frozen=True)
class Bins:
    """Each lasts `length` units, and one begins at `origin`, in units from the start of the calendar's own count.

    A bin is dated by the start of its middle month, day or hour. A single month or day is so dated at its start.
    """

    length: int
    in_months: bool  # or else in hours
    origin: int = 0

    @property
    def days(self) -> float:
        return self.length * MONTH if self.in_months else self.length / _HOURS

    @property
    def text(self) -> str:
        units = ((12, "year"), (1, "month")) if self.in_months else ((_HOURS, "day"), (1, "hour"))
        size, unit = next(each for each in units if self.length % each[0] == 0)
        return f"{self.length // size}-{unit}"

    @property
    def _to_middle(self) -> int:
        unit = _HOURS if not self.in_months and self.length % _HOURS == 0 else 1
        return self.length // unit // 2 * unit

    def placed(self, record: Intervals, partner: Intervals | None) -> "Bins":
        """Those that fill a day or a year start with it. Others follow the partner's, or start with the record."""
        cycle = 12 if self.in_months else _HOURS
        if cycle % self.length == 0:
            return self
        if partner and (np.isinf(partner.dates.step) or abs(partner.dates.step / self.days - 1) < 0.1):
            return Bins(self.length, self.in_months, self._start_of(partner, record.dates))
        first = int(self.units(record).min())
        if self.in_months:
            return Bins(self.length, True, first + (-first % 12 if self.length % 12 == 0 else 0))
        return Bins(self.length, False, first // _HOURS * _HOURS)

    def _start_of(self, partner: Intervals, own: Dates) -> int:
        """Of the partner's first mean, in this record's calendar."""
        dates = partner.dates.distinct
        if self.in_months:
            start = int(dates.months[0]) - self._to_middle
            return start if self.length % 12 else start // 12 * 12
        day = own.month_start(int(dates.year[0]), int(dates.month[0])) + int(dates.day[0]) - 1
        return day * _HOURS + int(dates.minutes[0]) // 60 - self._to_middle

    def units(self, record: Intervals) -> np.ndarray:
        """The month or hour that each step lies in. A mean that is dated at its end lies before its timestamp."""
        dates, window = record.dates, record.window
        shift = {"start": 0.5, "middle": 0, "end": -0.5}[window.dated] * window.length if window else 0
        if not self.in_months:
            return np.floor((dates.ordinal + shift) * _HOURS + 1e-3).astype(int)
        if shift:
            return np.floor(dates.fractional_months + shift / dates.days_in_month).astype(int)
        return record.months[:, 0]

    def numbers(self, units: np.ndarray) -> np.ndarray:
        return (units - self.origin) // self.length

    def timestamps(self, numbers: np.ndarray, like: Dates) -> np.ndarray:
        """In the calendar and the type of these dates."""
        units, first = self.origin + numbers * self.length + self._to_middle, like.values[0]
        if like.values.dtype.kind == "M":
            start = first.astype("M8[M]" if self.in_months else "M8[D]")
            steps = units - (like.months[0] if self.in_months else int(like.ordinal[0]) * _HOURS)
            return (start + steps.astype("m8[M]" if self.in_months else "m8[h]")).astype(like.values.dtype)
        midnight: cftime.datetime = first.replace(hour=0, minute=0, second=0, microsecond=0)
        if self.in_months:
            return np.array([midnight.replace(year=each // 12, month=each % 12 + 1, day=1) for each in units.tolist()])
        return np.array([midnight + timedelta(hours=each) for each in (units - int(like.ordinal[0]) * _HOURS).tolist()])

    @property
    def note(self) -> Averaging | Window | None:
        """What the spacing of the timestamps would not tell."""
        if self.in_months:
            return averaging if (averaging := Averaging(self.length, 1, self.length)).is_useful else None
        return None if self.length == _HOURS else Window(self.days, self.days, "middle" if self._to_middle else "start")
