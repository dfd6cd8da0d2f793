"""Checks of a time axis that would pass for an ordinary one, and give a wrong result."""

import numpy as np

from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.time.dates import Dates
from eofkit._errors import Code, counted, warn

# The shortest and longest length, in days, of each period that a record's steps can stand for.
_PERIODS = {"year": (359, 367), "month": (27, 32), "day": (0.99, 1.01)}


def check_record(samples: Layout, time: str | None) -> None:
    """Warn of mixed frequencies, a wrong calendar, or one period under two timestamps. Holes are not reported."""
    dates = axes.dates_of(samples, time)
    if dates is None or len(dates.distinct.values) < 3:
        return
    dates = dates.distinct
    if mixed := _mixed_steps(dates):
        warn(
            f"{time!r} mixes frequencies: {mixed}. Every step counts as one sample, so the frequent ones dominate."
            " Bring them to one step, as in ",
            Code(f"field.resample({time}='MS').mean()"),
            ".",
        )
    elif dates.slips.any() and not dates.drifts:
        warn(*dates.calendar_doubt())
    elif not dates.drifts:
        _report_repeated_periods(dates, str(time))


def _mixed_steps(dates: Dates) -> str | None:
    """Describes two stretches with different steps. A hole is one long step, and makes no stretch."""
    steps = np.diff(dates.ordinal)
    starts = np.r_[0, np.flatnonzero(np.abs(np.diff(np.log(steps))) > np.log(1.3)) + 1]
    counts = np.diff(np.r_[starts, len(steps)])
    lengths = np.add.reduceat(steps, starts) / counts
    if counts[counts >= 3].sum() < 0.8 * len(steps):  # an irregular record has even stretches by chance
        return None
    main = counts.argmax()
    ratio = np.maximum(lengths / lengths[main], lengths[main] / lengths)
    differing = np.flatnonzero(((ratio > 4.5) & (counts >= 3)) | ((ratio > 1.8) & (counts >= 8)))
    if not len(differing):
        return None
    return ", but ".join(
        f"steps of {_duration(lengths[each])} from {Dates.of(dates.values[starts[each] :][: counts[each] + 1]).span()}"
        for each in sorted((main, differing[counts[differing].argmax()]))
    )


def _duration(days: float) -> str:
    return counted(round(days), "day") if days > 0.99 else f"{days * 24:.3g} h"


def _report_repeated_periods(dates: Dates, time: str) -> None:
    steps = np.diff(dates.ordinal)
    keys = {"year": dates.year, "month": dates.months, "day": np.floor(dates.ordinal)}
    for period, (shortest, longest) in _PERIODS.items():
        repeats = np.flatnonzero((np.diff(keys[period]) == 0) & (steps < shortest))
        if len(repeats) and np.mean((steps >= shortest) & (steps <= longest)) >= 0.5:
            first, second = (str(value).replace("T", " ")[:16] for value in dates.values[repeats[0] :][:2])
            warn(
                f"{time!r} has one step a {period}, but holds {counted(len(repeats), period)} twice under different"
                f" timestamps, first {first} and {second}. Each counts as a sample. If records overlap, drop the"
                " repeats with ",
                Code(f"field.drop_isel({time}=...)"),
                ".",
            )
