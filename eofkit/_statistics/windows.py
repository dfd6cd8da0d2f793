"""The `window` argument: sliding windows of some duration, or a list of periods."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from eofkit._coordinates.axes import refuse_name
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.time.periods import Duration, in_period, parse_period, steps_in
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, counted

WindowLike = Duration | Sequence[tuple[str | int, str | int] | slice]

MOST_PERIODS = 100
_MOST_SLIDING = 25
_FEWEST_SAMPLES = 8


class TimeWindows(NamedTuple):
    inside: np.ndarray  # (window, row)
    axis: Layout


def time_windows(samples: Samples, rows: np.ndarray, window: WindowLike) -> TimeWindows:
    if not samples.is_ordered:
        raise EofError(f"stability needs samples in time order, and those along {samples.time!r} have none.")
    refuse_name("window", samples.names)
    step = rows % samples.n_steps
    if isinstance(window, Sequence) and not isinstance(window, str):
        inside = _periods(samples, step, window)
    else:
        inside = _sliding(samples, step, window)
    n_steps = [len(np.unique(step[each])) for each in inside]
    if min(n_steps) < _FEWEST_SAMPLES:
        raise EofError(
            f"Period {np.argmin(n_steps) + 1} of " if isinstance(window, list | tuple) else "",
            Option("window", window),
            f" holds only {counted(min(n_steps), 'time step')} of the fit, and at least {_FEWEST_SAMPLES} are needed."
            " Give a longer one, inside the record.",
        )
    in_order = [own[np.argsort(samples.clock[own], kind="stable")] for own in (step[each] for each in inside)]
    first, middle, last = np.array([own[[0, len(own) // 2, -1]] for own in in_order]).T
    own = samples.coords.get(str(samples.time))
    times = samples.dates.values if samples.dates else np.arange(samples.n_steps) if own is None else own.values
    names = _names(samples) if samples.dates else times
    coords = {
        "window": (times[middle], "middle of the window"),
        "start": (times[first], "first time step of the window"),
        "end": (times[last], "last time step of the window"),
        "period": (np.array([f"{names[a]} to {names[b]}" for a, b in zip(first, last, strict=True)]), "the window"),
    }
    variables = {name: xr.Variable("window", values, {"long_name": text}) for name, (values, text) in coords.items()}
    return TimeWindows(inside, Layout(("window",), (len(inside),), variables))


def _names(samples: Samples) -> list[str]:
    """Each time step's year, month or day."""
    dates, length = (
        samples.require_intervals("stability").dates,
        {"yearly": 1, "monthly": 2}.get(str(samples.resolution), 3),
    )
    days = zip(dates.year, dates.month, dates.day, strict=True)
    return ["-".join(f"{part:02}" for part in day[:length]) for day in days]


def _sliding(samples: Samples, step: np.ndarray, window: Duration) -> np.ndarray:
    """Evenly spread from the start of the record to its end. Those that a break leaves half empty are dropped."""
    length = round(steps_in("window", window, samples))
    times = np.unique(samples.clock[step])
    jumps = np.maximum(np.round(np.diff(times) / (samples.step or 1)), 1)
    elapsed = np.r_[0, np.cumsum(jumps)][np.searchsorted(times, samples.clock[step])]
    if (room := elapsed.max() + 1 - length) < 1:
        raise EofError(
            Option("window", window),
            f" is {length:,} time steps, and must be shorter than the record, which spans {elapsed.max() + 1:,.0f}.",
        )
    count = int(min(room + 1, _MOST_SLIDING, np.ceil(10 * room / max(length, 1)) + 1))
    starts = np.linspace(0, room, count).round()[:, None]
    inside = (elapsed >= starts) & (elapsed < starts + length)
    return np.asarray(inside[2 * inside.sum(axis=1) > inside.sum(axis=1).max()])


def _periods(samples: Samples, step: np.ndarray, periods: Sequence[object]) -> np.ndarray:
    if not 0 < len(periods) <= MOST_PERIODS or not all(isinstance(each, list | tuple | slice) for each in periods):
        raise EofError(
            Option("window"),
            f" must be a duration, or a list of up to {MOST_PERIODS} periods, as in ",
            Option("window", [("1950", "1979"), ("1980", "2009")]),
            ".",
        )
    closed = [(each.start or 0, each.stop or 999_999) if isinstance(each, slice) else each for each in periods]
    return np.array([in_period(samples, parse_period("window", each), "A list of periods")[step] for each in closed])
