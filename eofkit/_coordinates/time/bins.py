"""Even intervals of hours, days, months or years, into which a record's steps are sorted for their means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import cftime
import numpy as np

from eofkit._coordinates.time.dates import MONTH, Dates
from eofkit._coordinates.time.intervals import Averaging, Intervals, Window

_HOURS = 24
# The attribute of a time coordinate that holds its `Taken`. It outlasts later means, such as a season's.
TAKEN = "averaged_over"
_TAKEN = re.compile(
    r"(\d+) (month|hour)s for (.+?)(?:, one dated (-?\d+)-(\d+)-(\d+) (\d+):00)?(?:, of (\d+)-day steps)?"
)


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

    @property
    def is_single(self) -> bool:
        """Whether they are single days, months or years, which mean the same to everyone."""
        return self.length in ((1, 12) if self.in_months else (_HOURS,))

    def placed(self, record: Intervals, date: tuple[int, ...] | None = None) -> "Bins":
        """Those that fill a day or a year start with it. Of others, one has this date, or starts with the record."""
        cycle = 12 if self.in_months else _HOURS
        if cycle % self.length == 0:
            return self
        if date:
            year, month, day, hour = date
            if self.in_months:
                return Bins(self.length, True, 12 * year + month - 1 - self._to_middle)
            return Bins(
                self.length, False, (record.dates.month_start(year, month) + day - 1) * _HOURS + hour - self._to_middle
            )
        first = int(self.units(record).min())
        if self.in_months:
            return Bins(self.length, True, first + (-first % 12 if self.length % 12 == 0 else 0))
        if (window := record.window) and window.step > 1.01:
            first = round((record.dates.ordinal.min() - window.elapsed) * _HOURS)
            length, step = round(window.length * _HOURS), round(window.step * _HOURS)
            # Shorter bounds are those of the first and the last timestamp in a mean of whole days, as CDO writes them.
            if length == step or step % _HOURS:
                return Bins(self.length, False, first)
        return Bins(self.length, False, first // _HOURS * _HOURS)

    def units(self, record: Intervals) -> np.ndarray:
        """The month or hour that each step lies in. A mean that is dated at its end lies before its timestamp."""
        dates, window = record.dates, record.window
        shift = window.length / 2 - window.elapsed if window else 0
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
        return None if self.length == _HOURS else Window(self.days, self.days, self._to_middle / _HOURS)


@dataclass(frozen=True)
class Taken:
    """The bins that an option came to in one record, so that other records can be given the same."""

    bins: Bins
    option: str
    date: tuple[int, ...] | None  # year, month, day and hour of one mean, if the times that it covers are known
    step: int = 0  # in days, of steps that did not say which days they cover; the date then holds only for their like

    @staticmethod
    def from_attrs(attrs: Mapping[Any, Any]) -> "Taken | None":
        if not (parts := _TAKEN.fullmatch(str(attrs.get(TAKEN)))):
            return None
        date = tuple(map(int, parts.groups()[3:7])) if parts[4] else None
        return Taken(Bins(int(parts[1]), parts[2] == "month"), parts[3], date, int(parts[8] or 0))

    def __str__(self) -> str:
        date = ", one dated {}-{:02}-{:02} {:02}:00".format(*self.date) if self.date else ""
        date += f", of {self.step}-day steps" if self.step else ""
        return f"{self.bins.length} {'months' if self.bins.in_months else 'hours'} for {self.option}{date}"
