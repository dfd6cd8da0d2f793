"""The baseline's terms in time (constant, annual cycle, trend), so that they can be evaluated at any dates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eofkit._coordinates.time.intervals import Intervals
from eofkit._coordinates.time.periods import month_names
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Option
from eofkit._linalg.least_squares import Design
from eofkit._preprocessing.options import Options

HARMONICS = 3
MAX_TIMES_OF_DAY = 48
# How far a trend's highest term may grow beyond the record, at whose ends it is 1. Its error grows alike.
_REACH_OF_LINE, _REACH_OF_CURVE = 11, 3


@dataclass(frozen=True)
class Terms:
    constant: bool
    cycle: str = "none"  # or "monthly", "harmonic" or "diurnal"
    months: tuple[int, ...] = ()  # those for which the cycle is known
    degree: int = 0
    origin: int | None = None  # the year from which trend time counts; None where time is plain numbers
    middle: float = 0.0
    half_span: float = 1.0
    harmonics: int = HARMONICS
    minutes: tuple[int, ...] = ()  # the times of day of a diurnal cycle
    limits_reach: bool = True  # whether the trend is refused far beyond the record

    @staticmethod
    def choose(samples: Samples, options: Options, base: np.ndarray) -> "Terms":
        is_one_mean_a_year = samples.resolution == "yearly" and samples.intervals and samples.intervals.averaging
        cycle = _choose_cycle(samples, options, base) if options.deseason and not is_one_mean_a_year else {}
        if not options.detrend:
            return Terms(bool(options.center), **cycle)
        dates = samples.dates
        origin = None if dates is None else int(dates.year.min())
        elapsed = _elapsed(samples, origin)
        if len(np.unique(elapsed)) <= options.detrend + 1:
            raise EofError(
                Option("detrend", options.detrend),
                f" needs at least {options.detrend + 2} different times, but {samples.time!r} has"
                f" {len(np.unique(elapsed))}. Leave the option out, or fix that coordinate.",
            )
        middle, half_span = float(elapsed.max() + elapsed.min()) / 2, float(np.ptp(elapsed)) / 2
        return Terms(True, degree=options.detrend, origin=origin, middle=middle, half_span=half_span, **cycle)

    @staticmethod
    def from_saved(saved: Any) -> "Terms":
        return Terms(**saved | {"months": tuple(saved["months"]), "minutes": tuple(saved["minutes"])})

    @property
    def names(self) -> list[str]:
        waves = ["cycle_0", *(f"{wave}_{n}" for wave in ("cos", "sin") for n in range(1, self.harmonics + 1))]
        cycles = {
            "monthly": [f"month_{month}" for month in range(1, 13)],
            "harmonic": waves,
            "diurnal": [f"{wave}_at_{minute // 60:02}{minute % 60:02}" for minute in self.minutes for wave in waves],
        }
        trend = [f"trend_{n}" for n in range(self.degree + 1)] if self.degree else []
        return (["mean"] if self.constant else []) + cycles.get(self.cycle, []) + trend

    def design(self, samples: Samples, base: np.ndarray, groups: np.ndarray, n_groups: int) -> Design:
        """Mean and cycle are fitted in the base period, then the trend to what they leave of the whole record."""
        stages = [(np.ones((samples.size, 1)), base)] if self.constant else []
        if self.cycle != "none":
            bases = self._cycle(samples.require_intervals("The annual cycle"))
            stages += [(samples.by_sample(basis), base) for basis in bases]
        if self.degree:
            scaled = (_elapsed(samples, self.origin) - self.middle) / self.half_span
            basis = np.polynomial.legendre.legvander(scaled, self.degree)
            if self.limits_reach:
                self._require_within_reach(basis[:, -1], scaled)
            stages.append((samples.by_sample(basis), np.ones(samples.size, bool)))
        return Design(stages, groups, n_groups)

    def cycle_variance(self, samples: Samples, coefficients: np.ndarray) -> np.ndarray:
        """Over the samples, for each row of coefficients of all the terms."""
        if self.cycle == "none":
            return np.zeros(len(coefficients))
        basis = np.hstack(self._cycle(samples.require_intervals("The annual cycle")))
        own = coefficients[:, 1 : 1 + basis.shape[1]]
        return ((own @ np.cov(basis.T, bias=True)) * own.conj()).real.sum(axis=1)

    def _require_within_reach(self, highest: np.ndarray, scaled: np.ndarray) -> None:
        if np.abs(highest).max() > (_REACH_OF_LINE if self.degree == 1 else _REACH_OF_CURVE):
            raise EofError(
                "The trend of ",
                Option("detrend", self.degree),
                f" would be extrapolated {(np.abs(scaled).max() - 1) / 2:.2g} times the fitted record's length beyond"
                " it, where it means nothing. Fit with a lower degree, project with ",
                Option("mean", "own"),
                ", or ask for anomalies.",
            )

    def _cycle(self, intervals: Intervals) -> list[np.ndarray]:
        """The cycle's mean over each sample's interval, as (time step, term)."""
        dates, months = intervals.dates, intervals.months % 12
        if not np.isin(months + 1, self.months).all():  # a cycle that was fitted to such means goes by their dates
            months = dates.month[:, None] - 1
        if unknown := sorted(set(dates.month.tolist()) - set(self.months)):
            raise EofError(
                f"The annual cycle is not known for {month_names(unknown)}, which the fitted record or its base period"
                " lacks. Leave those months out, or fit with them."
            )
        if self.cycle == "monthly":
            if intervals.n_months == 0:
                return [_between_months(dates.phase, self.months)]
            dates.require_own_months("The annual cycle")
            return [np.eye(12)[months].mean(axis=1)]
        phases, lengths = dates.phase[:, None], np.zeros((1, 1))
        is_monthly = intervals.averaging or (intervals.n_months == 1 and not dates.drifts)
        if is_monthly:  # a month's mean loses the cycle's mean over that month, whatever its timestamp
            days = np.array(
                [30] * 12 if dates.calendar == "360_day" else [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
            )
            phases, lengths = ((days.cumsum() - days / 2) / days.sum())[months], (days / days.sum())[months]
        numbers = np.arange(1, self.harmonics + 1)
        means = np.exp(2j * np.pi * phases[..., None] * numbers) * np.sinc(lengths[..., None] * numbers)
        waves = np.hstack([np.ones((len(means), 1)), means.real.mean(axis=1), means.imag.mean(axis=1)])
        if self.cycle == "harmonic":
            return [waves]
        if is_monthly:
            return [waves / len(self.minutes)] * len(self.minutes)
        if not np.isin(dates.minutes, self.minutes).all():
            hours = ", ".join(f"{minute // 60:02}:{minute % 60:02}" for minute in self.minutes)
            raise EofError(f"The diurnal cycle is known at {hours} only. Give a field at those times of day.")
        return [waves * (dates.minutes == minute)[:, None] for minute in self.minutes]


def _choose_cycle(samples: Samples, options: Options, base: np.ndarray) -> dict:
    dates, option = samples.require_intervals("deseason").dates, Option("deseason", options.deseason)
    cycle = {"yearly": "none", "monthly": "monthly"}.get(str(samples.resolution), "harmonic")
    span = np.ptp(samples.by_sample(dates.ordinal)[base]) + dates.step
    if cycle != "none" and span < (360 if cycle == "harmonic" else 380):
        raise EofError(
            option,
            f" needs more than a year to tell the cycle from the anomalies, but has {span:.0f} days. Leave the option"
            " out, or give a longer record or base period.",
        )
    months, counts = np.unique(samples.by_sample(dates.month)[base], return_counts=True)
    if cycle == "monthly" and len(once := months[counts <= (samples.n_members if options.center == "time" else 1)]):
        raise EofError(
            option,
            f" has only one year of {month_names(once)}, whose anomalies would be zero. Leave the option out, or give"
            " a record and base period of at least two years, without a part of a season at either end.",
        )
    # Three harmonics over one season would take weather for the cycle.
    chosen: dict = {"cycle": cycle, "months": tuple(months.tolist())}
    chosen |= {"harmonics": -(-HARMONICS * len(months) // 12)} if cycle == "harmonic" else {}
    if options.deseason != "diurnal":
        return chosen
    minutes = np.unique(dates.minutes)
    if samples.resolution != "sub-daily" or len(minutes) > MAX_TIMES_OF_DAY:
        raise EofError(
            option,
            f" needs 2 to {MAX_TIMES_OF_DAY} steps a day, at the same times each day, but the record is"
            f" {samples.resolution}, with {len(minutes)} times of day. Use ",
            Option("deseason", True),
            ".",
        )
    return chosen | {"cycle": "diurnal", "minutes": tuple(minutes.tolist())}


def _between_months(phase: np.ndarray, months: tuple[int, ...]) -> np.ndarray:
    """Weights of the twelve monthly means that give an unbroken line through the year with those same means."""
    known = np.array(months) - 1

    def lines(at: np.ndarray) -> np.ndarray:
        return np.array([np.interp(at, (known + 0.5) / 12, node, period=1) for node in np.eye(len(known))]).T

    means = lines((np.arange(360) + 0.5) / 360).reshape(12, 30, -1).mean(axis=1)[known]
    weights = np.zeros((len(phase), 12))
    weights[:, known] = lines(phase) @ np.linalg.inv(means)
    return weights


def _elapsed(samples: Samples, origin: int | None) -> np.ndarray:
    if origin is not None:
        return samples.require_intervals("The trend").dates.years_since(origin)
    time = samples.time
    if time is None or samples.dates is not None:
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
