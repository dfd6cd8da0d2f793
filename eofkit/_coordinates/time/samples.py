"""The samples of a record: their labels, their order in time, and the interval that each stands for."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.time.dates import MONTH, Dates, decoded, holds_dates
from eofkit._coordinates.time.intervals import AVERAGING, Averaging, Intervals, Window
from eofkit._coordinates.units import conversion
from eofkit._errors import Code, EofError, Option

# Months, and the thirds of months that some archives use, differ in length by less than this share.
EVEN = 0.25
_LEAD_NAMES = {"forecast_period", "forecastMonth", "L", "lead", "lead_time", "leadtime", "step"}
SET_DATES = "cdo settaxis,DATE,TIME,STEP IN OUT"  # as a fix in messages


@dataclass(frozen=True)
class Samples(Layout):
    """`time` is the last dimension, and any before it are members. It is None for a single map of each member."""

    time: str | None

    @staticmethod
    def from_layout(layout: Layout, time: str | None) -> "Samples":
        return Samples(layout.dims, layout.shape, layout.coords, time)

    @staticmethod
    def from_field(field: xr.DataArray, dims: Iterable[Hashable], time: str | None, scalars: bool = False) -> "Samples":
        return Samples.from_layout(Layout.of(field, sorted(dims, key=lambda dim: dim == time), scalars), time)

    @staticmethod
    def time_axis(field: xr.DataArray, time: str | None = None) -> "Samples":
        """The field's time steps alone, along `time` if it has that dimension."""
        time = axes.find_time(field.dims, field.coords.variables, strict=False, known=time)
        return Samples.from_field(field, [time] if time else [], time, scalars=time is None)

    @property
    def n_steps(self) -> int:
        return self.shape[-1] if self.time else 1

    @property
    def n_members(self) -> int:
        return self.size // self.n_steps

    @property
    def steps(self) -> "Samples":
        """Without the members."""
        return Samples.from_layout(self.only(self.dims[-1:] if self.time else ()), self.time)

    @cached_property
    def date_name(self) -> str | None:
        """The coordinate that holds the dates."""
        return axes.time_name(self.coords, self.time)

    @property
    def timestamps(self) -> xr.Variable | None:
        return self.coords.get(str(self.date_name))

    @cached_property
    def dates(self) -> Dates | None:
        """The timestamp of each time step, if all have one."""
        if self.date_name is None or not self.size:
            return None
        values = decoded(self.coords[self.date_name]).values
        return None if values.dtype.kind == "M" and np.isnat(values).any() else Dates.of(values)

    @cached_property
    def intervals(self) -> Intervals | None:
        if self.dates is None:
            return None
        attrs = self.coords[str(self.date_name)].attrs
        averaging = Averaging.from_attrs(attrs)
        if averaging is None and "forecastMonth" in self.coords:  # however far apart the starts are
            averaging = Averaging.of_single_months(self.dates.month)
        return Intervals.of(self.dates, averaging, Window.from_attrs(attrs))

    @property
    def years(self) -> np.ndarray | None:
        """Plain years as labels, which `groupby("time.year")` leaves."""
        labels = self.coords.get(str(self.time))
        is_year = str(self.time).lower() == "year" and labels is not None and labels.dtype.kind in "iu"
        return labels.values if is_year and labels is not None else None

    @property
    def resolution(self) -> str | None:
        """Such as "monthly"; None without dates."""
        return self.intervals.resolution if self.intervals else None

    @property
    def is_subannual(self) -> bool:
        """Whether there are several dates a year, and so seasons and an annual cycle."""
        return self.resolution not in (None, "yearly")

    @property
    def n_repeated(self) -> int:
        """How many timestamps are the same as an earlier one."""
        return len(self.dates.values) - len(self.dates.distinct.values) if self.dates else 0

    @property
    def is_ordered(self) -> bool:
        """Whether neighbouring samples follow one another, as a table's rows and named members do not."""
        if self.dates:
            return True
        labels = self.coords.get(str(self.time))
        is_named = labels is not None and labels.dtype.kind in "OUS"
        return self.time not in ("sample", "member", "realization") and not is_named

    @cached_property
    def step(self) -> float:
        """The usual spacing: in days where there are dates, infinite for a single date, and 0 without numbers."""
        if self.dates:
            return self.dates.step
        labels = self.coords.get(str(self.time))
        if labels is None or labels.dtype.kind not in "fiu" or len(distinct := np.unique(labels.values)) < 2:
            return 0.0
        return float(np.median(np.diff(distinct)))

    @property
    def clock(self) -> np.ndarray:
        """A number for each time step, in the units of `step`. Without times, it is the position."""
        if self.intervals:
            return self.intervals.clock
        return self.coords[str(self.time)].values.astype(float) if self.step else np.arange(self.n_steps, dtype=float)

    def require_intervals(self, option: str) -> Intervals:
        if self.intervals is not None:
            return self.intervals
        if self.time in self.coords:
            units = self.coords[str(self.time)].attrs.get("units")
            found = f"{self.time!r} does not hold a date for every step" + (
                f" (its units are {units!r})" if units else ""
            )
        else:
            found = f"{self.time!r} has no coordinate" if self.time else "the field has no time coordinate"
        raise EofError(
            f"{option} needs dates, but {found}. Leave the option out, or give dates, as in ",
            Code(f"field.assign_coords({self.time or 'time'}=xr.date_range(...))", SET_DATES),
            ".",
        )

    def years_spanned(self, rows: np.ndarray | None = None) -> str:
        """The first and the last year, of all samples or of these. It is empty without dates or years."""
        if (years := self.dates.year if self.dates else self.years) is None:
            return ""
        years = years if rows is None else years[rows % self.n_steps]
        return "\N{EN DASH}".join(dict.fromkeys(map(str, (years.min(), years.max()))))

    def by_sample(self, values: np.ndarray) -> np.ndarray:
        """Values by time step, repeated for each member."""
        return values[np.arange(self.size) % self.n_steps]

    def time_ranks(self, rows: np.ndarray) -> np.ndarray:
        """Each row's place among the distinct times of these rows, from 0. Members share theirs."""
        return np.unique(self.by_sample(self.clock)[rows], return_inverse=True)[1]

    def segments(self, rows: np.ndarray | None = None) -> list[np.ndarray]:
        """Positions in `rows`, split into stretches that go forward in time, a step at a time, within one member."""
        rows = np.arange(self.size) if rows is None else rows
        member, when = rows // self.n_steps, self.clock[rows % self.n_steps]
        order = np.lexsort((when, member))
        is_break = (np.diff(member[order]) != 0) | (np.diff(when[order]) > 1.5 * (self.step or 1))
        return np.split(order, np.flatnonzero(is_break) + 1)

    def even_segments(self, option: Option, rows: np.ndarray | None = None) -> list[np.ndarray]:
        """The same, for an option that counts time steps, which must then all be of one length."""
        if not self.is_ordered:
            raise EofError(
                option, f" needs samples that follow one another in time, and those along {self.time!r} do not."
            )
        segments, clock = self.segments(rows), self.by_sample(self.clock)[slice(None) if rows is None else rows]
        steps = np.concatenate([np.diff(clock[segment]) for segment in segments])
        if self.step and not steps.all():
            order = np.argsort(self.clock)
            repeated = order[np.diff(self.clock[order]).argmin()]
            raise EofError(
                option,
                f" needs each time step once, and {self.steps.spell(int(repeated))} is repeated. Drop one, with ",
                Code(f"field.drop_duplicates({self.time!r})"),
                ".",
            )
        if self.step and (np.abs(steps - self.step) > EVEN * self.step).any():
            raise EofError(
                option,
                f" needs evenly spaced time steps, and these are uneven: they range from {steps.min():g} to"
                f" {steps.max():g}{' days' if self.dates else ''}. Make them even, with ",
                Code("field.resample()", "cdo daymean or cdo monmean"),
                ".",
            )
        return segments

    def neighbours(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions in `rows` of each pair of samples that are one step apart."""
        return lagged_pairs(self.segments(rows) if self.is_ordered else [rows[:0]], 1)

    def with_times(self, values: np.ndarray, attrs: Mapping[Hashable, object]) -> Self:
        """The same samples under other timestamps."""
        name = self.date_name or str(self.time)
        old = self.coords[name]
        return replace(self, coords=self.coords | {name: xr.Variable(old.dims, values.reshape(old.shape), attrs)})

    def averaged(self, averaging: Averaging) -> Self:
        """The same samples, known to be these means."""
        timestamps = self.coords[str(self.date_name)]
        return self.with_times(timestamps.values, timestamps.attrs | {AVERAGING: str(averaging)})

    def subset(self, indexers: Mapping[str, np.ndarray]) -> Self:
        """Like `isel`. One month a year is still a month's mean, which its spacing would no longer tell."""
        chosen = self.isel(indexers)
        if self.intervals and self.intervals.n_months == 1 and chosen.intervals:
            averaging = Averaging(1, int(chosen.intervals.dates.month[0]), chosen.intervals.months_per_step)
            return chosen.averaged(averaging) if averaging.is_useful else chosen
        return chosen

    def shifted(self, lag: int, step: float | None = None) -> Self:
        """The samples, dated `lag` steps later. By default the steps are their own."""
        step, name = self.step if step is None else step, self.date_name or str(self.time)
        if not lag:
            return self
        if name not in self.coords or not step:
            raise EofError(
                Option("lag", lag),
                " needs dates or numbers along time. Add them with ",
                Code("assign_coords", SET_DATES),
                ".",
            )
        timestamps = decoded(self.coords[name])
        if self.dates:
            return self.with_times(self.dates.shifted(lag, step), timestamps.attrs)
        values = timestamps.values.astype(int) if timestamps.dtype.kind == "u" else timestamps.values
        return self.with_times(values + np.asarray(lag * step).astype(values.dtype), timestamps.attrs)

    def with_time_dim(self, default: str) -> "Samples":
        """The samples, with a single map's date as a dimension of length 1."""
        if self.time is not None:
            return self
        name = self.date_name or default
        dated = {name: self.coords[name].set_dims(name)} if name in self.coords else {}
        return Samples((*self.dims, name), (*self.shape, 1), self.coords | dated, name)

    @property
    def lead_name(self) -> str | None:
        """The coordinate that holds a forecast's lead."""
        for name, each in self.coords.items():
            if each.ndim <= 1 and {name, each.attrs.get("standard_name")} & _LEAD_NAMES:
                return name
        return None

    def at_valid_times(self) -> "Samples":
        """A forecast's samples along one dimension of valid times, in the same order. Others stay as they are."""
        valid = next((each for each in self.coords.values() if each.ndim > 1 and holds_dates(each)), None)
        if valid is None and (valid := self._start_plus_lead()) is None:
            return self
        return Samples(("time",), (self.size,), {"time": xr.Variable("time", self.flat(valid))}, "time")

    def _start_plus_lead(self) -> xr.Variable | None:
        if self.lead_name is None or self.intervals is None or self.time in self.coords[self.lead_name].dims:
            return None
        lead, start, dates = self.coords[self.lead_name], self.coords[str(self.date_name)], self.intervals.dates
        # A scalar lead usually stands beside a time that is the valid time already.
        if not lead.ndim and start.attrs.get("standard_name") != "forecast_reference_time":
            return None
        if self.lead_name == "forecastMonth":  # ECMWF's, which is 1 in the month of the start
            days = np.ravel((lead.values - 1) * 30.44)
        elif (converted := lead_in_days(lead)) is not None:
            days = converted
        else:
            return None
        if self.intervals.n_months != 0 and np.diff(np.unique(days)).min(initial=30) >= 27:  # monthly means
            valid = [dates.shifted(int(each / 30.44 + 0.25), MONTH) for each in days]
        else:
            valid = [dates.shifted(round(each * 24), 1 / 24) for each in days]
        return xr.Variable((*lead.dims, *start.dims), np.array(valid).reshape(*lead.shape, *start.shape))


def lead_in_days(lead: xr.Variable) -> np.ndarray | None:
    """None if its units are no length of time."""
    if lead.dtype.kind == "m":
        return np.ravel(lead.values / np.timedelta64(1, "D"))
    if lead.dtype.kind in "fiu" and (to_days := conversion(str(lead.attrs.get("units", "?")), "day")):
        return np.ravel(lead.values * to_days[0])
    return None


def lagged_pairs(segments: list[np.ndarray], lag: int) -> tuple[np.ndarray, np.ndarray]:
    """The earlier and the later position of every pair that is `lag` steps apart within one segment."""
    earlier = np.concatenate([segment[: max(len(segment) - lag, 0)] for segment in segments])
    return earlier, np.concatenate([segment[lag:] for segment in segments])
