"""Durations such as ``"13Y"`` or ``"10 days"``, as numbers of time steps."""

import re
from typing import Any

import numpy as np

from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.time.dates import Dates
from eofkit._errors import EofError, Option

Duration = float | str
_MONTHS = {"y": 12, "yr": 12, "year": 12, "M": 1, "mon": 1, "month": 1}
_DAYS = {"w": 7, "week": 7, "d": 1, "day": 1, "h": 1 / 24, "hr": 1 / 24, "hour": 1 / 24, "min": 1 / 1440}
_DAYS["minute"] = _DAYS["min"]
_DAYS_IN_YEAR = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}


def parse_duration(name: str, duration: Any) -> Duration:
    """The duration as it was given, once it is known to be one."""
    _amount_and_unit(name, duration)
    return duration.item() if isinstance(duration, np.generic) else duration


def steps_in(name: str, duration: Duration, samples: Layout, time: str | None) -> float:
    """How many of the record's time steps the duration spans."""
    amount, unit = _amount_and_unit(name, duration)
    if unit is None:
        return amount
    years = axes.years_of(samples, time)
    if years is not None and len(years) > 1 and axes.dates_of(samples, time) is None:
        days_in_month, step = 30.436875, 365.2425 * float(np.median(np.abs(np.diff(years))))
    else:
        dates = axes.require_dates(samples, time, f"{name}={duration!r}")
        days_in_month = _DAYS_IN_YEAR.get(dates.calendar, 365.2425) / 12
        step = days_in_month * months if (months := months_per_step(dates)) else dates.step
    return round(amount * (_DAYS.get(unit) or _MONTHS[unit] * days_in_month) / step, 9)


def months_per_step(dates: Dates) -> int:
    """The step in calendar months, or 0 where the steps do not follow the months."""
    if not 27 <= dates.step < np.inf or dates.drifts:
        return 0
    months = round(dates.step / 30.4)
    return months if np.median(np.diff(np.unique(dates.months))) == months else 0


def _amount_and_unit(name: str, duration: Any) -> tuple[float, str | None]:
    amount, unit = np.nan, None
    if isinstance(duration, int | float | np.integer | np.floating) and not isinstance(duration, bool):
        amount = float(duration) if -1e300 < duration < 1e300 else np.inf
    elif isinstance(duration, str) and (found := re.fullmatch(r" *([0-9]+\.?[0-9]*)[ -]?([A-Za-z]*) *", duration)):
        # A small "m" could be minutes as well as months.
        unit = found[2] if found[2] == "M" else found[2].lower().removesuffix("s") if found[2] else None
        amount = float(found[1]) if unit is None or unit in _MONTHS | _DAYS else np.nan
    if not 0 < amount < np.inf:
        raise EofError(
            Option(name, duration),
            " is not a duration. Give a number of time steps, or text such as '13Y', '18M' (months), '10D' or '12h'.",
        )
    return amount, unit
