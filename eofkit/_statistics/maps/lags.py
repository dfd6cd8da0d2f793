"""The `lags` argument: its checks, its coordinate, and the dates with which a lagged field is paired."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Integral

import numpy as np
import xarray as xr

from eofkit._coordinates.axes import refuse_name
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option
from eofkit._preprocessing.selection import Selection

LagsLike = int | Sequence[int] | np.ndarray
MOST_LAGS = 1000
# With "days" or "hours", xarray would open a saved lag as a timedelta.
_UNITS = {"1 year": "years", "1 month": "months", "1 day": "d", "1 hour": "h"}


@dataclass(frozen=True)
class Lags:
    """In time steps of the field, which comes later where they are positive."""

    steps: tuple[int, ...]
    is_listed: bool

    @staticmethod
    def parse(given: LagsLike) -> "Lags":
        values = given.values if isinstance(given, xr.DataArray) else given
        values = values[()] if isinstance(values, np.ndarray) else values
        listed = list(islice(values, MOST_LAGS + 1)) if isinstance(values, Iterable) else [values]
        if len(listed) > MOST_LAGS:
            raise EofError(Option("lags"), f" lists more than {MOST_LAGS:,} lags, which is the limit. Give fewer.")
        is_whole = all(isinstance(lag, Integral) and not isinstance(lag, bool) for lag in listed)
        if not listed or not is_whole or len(set(listed)) < len(listed):
            raise EofError(
                Option("lags"),
                f" must be a whole number of time steps, or a list of different ones, not {given!r:.60}.",
            )
        return Lags(tuple(map(int, listed)), isinstance(values, Iterable))

    def check(self, selection: Selection, series_steps: int) -> None:
        """Raise, before any work, if the lags cannot apply to this field and a series of that many time steps."""
        samples, longest = selection.samples, max(self.steps, key=abs)
        if longest and not samples.is_ordered:
            raise EofError(
                Option("lags"), f" needs samples in time order, and those along {selection.samples.time!r} are not."
            )
        if abs(longest) >= samples.shape[-1] + series_steps:
            raise EofError(
                Option("lags", longest),
                f" is longer than the records: the field has {samples.shape[-1]:,} time steps. Give a shorter lag.",
            )
        if self.is_listed or longest:
            refuse_name("lag", selection.names)

    def axis(self, samples: Samples) -> Layout:
        """A dimension for a list, a scalar coordinate for one lag, and nothing for the default."""
        step = _step_length(samples)
        steps = f"time steps of {step}" if step else "time steps"
        attrs = {"long_name": f"{steps} by which the field follows the series"}
        attrs |= {"units": _UNITS[step]} if step in _UNITS else {}
        if self.is_listed:
            return Layout(("lag",), (len(self.steps),), {"lag": xr.Variable("lag", np.array(self.steps), attrs)})
        return Layout((), (), {"lag": xr.Variable((), self.steps[0], attrs)} if self.steps[0] else {})


def lagged(lookup: Callable[[Samples], np.ndarray], samples: Samples, lag: int, missing: float) -> np.ndarray:
    """For each sample, what `lookup` finds `lag` steps earlier. It gets the samples under those earlier timestamps."""
    if any(samples.time in each.dims for each in samples.coords.values()):
        return lookup(samples.shifted(-lag))
    steps = np.arange(samples.n_steps) - lag  # without labels, positions are all there is
    rows = samples.positions({samples.dims[-1]: np.where(steps < len(steps), steps, -1)})
    return np.where(rows < 0, missing, lookup(samples)[rows])


def at_lag(lag: int) -> str:
    """For messages."""
    return f" at lag {lag}" if lag else ""


def _step_length(samples: Samples) -> str:
    """`1 month`, `6 hours`, or nothing if it is not known."""
    if samples.intervals is None:
        return "1 year" if samples.years is not None and samples.step == 1 else ""
    if months := samples.intervals.months_per_step:
        amount, unit = (months / 12, "year") if months % 12 == 0 else (months, "month")
    else:
        amount, unit = (samples.step, "day") if samples.step > 0.99 else (samples.step * 24, "hour")
    return f"1 {unit}" if round(amount, 3) == 1 else f"{amount:.4g} {unit}s"
