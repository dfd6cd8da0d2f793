"""The baseline's terms in time (constant, annual cycle, trend), so that they can be evaluated at any dates."""

import calendar
import re
from dataclasses import dataclass

import numpy as np

from eofkit._coordinates.axes import dates_of, require_dates, years_of
from eofkit._coordinates.dates import Dates
from eofkit._coordinates.layout import Layout
from eofkit._errors import Code, EofError, Option, warn
from eofkit._linalg.least_squares import Design
from eofkit._preprocessing.options import Options

HARMONICS = 3


@dataclass(frozen=True)
class Terms:
    constant: bool
    cycle: str  # "none", "monthly" or "harmonic"
    months: list[int]  # those for which the cycle is known
    degree: int
    origin: int | None  # the year from which trend time counts; None where time is plain numbers
    middle: float
    half_span: float

    @staticmethod
    def choose(samples: Layout, time: str | None, options: Options, base: np.ndarray) -> "Terms":
        cycle, months = "none", []
        if options.deseason and not options.season:
            dates = require_dates(samples, time, "deseason")
            cycle = {"yearly": "none", "monthly": "monthly"}.get(dates.resolution, "harmonic")
            span = np.ptp(_by_row(samples, time, dates.ordinal)[base]) + dates.step
            if cycle != "none" and span < (360 if cycle == "harmonic" else 380):
                raise EofError(
                    f"deseason needs more than a year to tell the cycle from the anomalies, but has {span:.0f} "
                    "days. Leave deseason out, or give a longer record or base_period."
                )
            months = np.unique(_by_row(samples, time, dates.month)[base]).tolist()
        origin, middle, half_span = None, 0.0, 1.0
        if options.detrend:
            trend_dates = dates_of(samples, time)
            origin = None if trend_dates is None else int(trend_dates.year.min())
            elapsed = _elapsed(samples, time, origin)
            if len(np.unique(elapsed)) <= options.detrend + 1:
                raise EofError(
                    Option("detrend", options.detrend),
                    f" needs at least {options.detrend + 2} different times, but {time!r} has {len(np.unique(elapsed))}"
                    ". Leave detrend out, or mend that coordinate.",
                )
            middle, half_span = float(elapsed.max() + elapsed.min()) / 2, float(np.ptp(elapsed)) / 2
        return Terms(bool(options.center), cycle, months, options.detrend, origin, middle, half_span)

    @property
    def names(self) -> list[str]:
        cycles = {
            "monthly": [f"month_{month}" for month in range(1, 13)],
            "harmonic": ["cycle_0", *(f"{wave}_{n}" for wave in ("cos", "sin") for n in range(1, HARMONICS + 1))],
        }
        trend = [f"trend_{n}" for n in range(self.degree + 1)] if self.degree else []
        return ["mean"] * self.constant + cycles.get(self.cycle, []) + trend

    def design(self, samples: Layout, time: str | None, base: np.ndarray, groups: np.ndarray, n_groups: int) -> Design:
        """Mean and cycle are fitted in the base period, then the trend to what they leave of the whole record."""
        stages = [(np.ones((samples.size, 1)), base)] if self.constant else []
        if self.cycle != "none":
            stages.append((_by_row(samples, time, self._cycle(require_dates(samples, time, "The annual cycle"))), base))
        if self.degree:
            scaled = (_elapsed(samples, time, self.origin) - self.middle) / self.half_span
            basis = np.polynomial.legendre.legvander(scaled, self.degree)
            stages.append((_by_row(samples, time, basis), np.ones(samples.size, bool)))
        return Design(stages, groups, n_groups)

    def _cycle(self, dates: Dates) -> np.ndarray:
        if unknown := sorted(set(dates.month.tolist()) - set(self.months)):
            raise EofError(
                f"The annual cycle is not known for {', '.join(calendar.month_name[month] for month in unknown)}, "
                "which the fitted record or its base_period lacks. Leave those months out, or fit with them."
            )
        if self.cycle == "monthly":
            dates.require_own_months("The annual cycle")
            return np.eye(12)[dates.month - 1]
        # A month's mean belongs to its middle, whatever its stamp.
        is_monthly = dates.resolution == "monthly" and not dates.drifts
        angles = 2 * np.pi * np.outer((dates.month - 0.5) / 12 if is_monthly else dates.phase, range(1, HARMONICS + 1))
        return np.hstack([np.ones((len(angles), 1)), np.cos(angles), np.sin(angles)])


def base_rows(samples: Layout, time: str | None, period: tuple[str, str] | None) -> np.ndarray:
    if period is None:
        return np.ones(samples.size, bool)
    start, end = _day_number(period[0], 1, 1), _day_number(period[1], 12, 31)
    years = years_of(samples, time)
    if years is None or dates_of(samples, time):
        dates = require_dates(samples, time, "base_period")
        years, days, span = dates.year, dates.year * 10000 + dates.month * 100 + dates.day, dates.span()
    else:
        days, span = years.astype(int) * 10000 + 701, f"{years.min()} to {years.max()}"
    inside = (days >= start) & (days <= end)
    if inside.sum() < 2:
        raise EofError(
            Option("base_period", period),
            f" holds {inside.sum()} steps of the record, which runs from {span}. Choose a period inside it.",
        )
    if start // 10000 < years.min() or end // 10000 > years.max():
        warn(
            Option("base_period", period),
            f" reaches beyond the record ({span}); its {inside.sum()} steps inside are used.",
        )
    return _by_row(samples, time, inside)


def _day_number(text: str, month: int, day: int) -> int:
    parts = re.fullmatch(r"(\d{1,6})(?:-(0?\d|1[0-2]))?(?:-(\d\d?))?([ T].*)?", text.strip())
    if parts is None:
        raise EofError(f"{text!r} in base_period is not a date. Write it as '1981', '1981-01' or '1981-01-01'.")
    return int(parts[1]) * 10000 + int(parts[2] or month) * 100 + int(parts[3] or day)


def _elapsed(samples: Layout, time: str | None, origin: int | None) -> np.ndarray:
    if origin is not None:
        return require_dates(samples, time, "The trend").years_since(origin)
    if time is None or dates_of(samples, time) is not None:
        raise EofError(
            "A trend needs a time dimension, with plain numbers on it if it was fitted to such. Name it with ",
            Option("dim"),
            ", or project with ",
            Option("mean", "own"),
            ".",
        )
    values = samples.coords[time].values if time in samples.coords else None
    if values is not None and values.dtype.kind in "fmM" and np.isnan(values).any():
        raise EofError(
            f"A trend needs every time, and {time!r} lacks {np.isnan(values).sum()}. Drop those steps: ",
            Code(f"field.isel({time}=field[{time!r}].notnull())"),
            ".",
        )
    if values is None or values.dtype.kind not in "fium":
        return np.arange(samples.sizes[time], dtype=float)
    return values / np.timedelta64(1, "D") if values.dtype.kind == "m" else values.astype(float)


def _by_row(samples: Layout, time: str | None, values: np.ndarray) -> np.ndarray:
    """Values by time step, repeated for each member."""
    return values[samples.along(time, np.arange(len(values))) if time else np.zeros(samples.size, int)]
