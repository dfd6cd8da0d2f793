"""Checks of a time axis that would pass for an ordinary one, and give a wrong result."""

from itertools import pairwise

import numpy as np

from eofkit._coordinates.time.dates import PERIODS, Dates
from eofkit._coordinates.time.intervals import Intervals
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Part, counted, warn

ONE_FREQUENCY = (
    " Analyse each part on its own, or average them to one step: ",
    Code("field.resample(time='MS').mean()", "cdo monmean IN OUT"),
    ".",
)


def check_record(samples: Samples, *, is_new_data: bool = False) -> None:
    """Refuse mixed frequencies, and one period under two timestamps; warn of a wrong calendar. Holes pass.

    New data may mix steps of less than a day, as forecasts do: they are instants, and nothing is fitted to them.
    """
    if samples.dates is None or len((dates := samples.dates.distinct).values) < 3:
        return
    mixed, is_slipping = _mixed_steps(dates), dates.slips.any()
    if not (dates.drifts or is_slipping or _is_stacked(samples)):
        _refuse_repeated_periods(samples.dates, str(samples.time), is_mixed=bool(mixed))
    if mixed and not (is_new_data and np.diff(dates.ordinal).max() < 1):
        raise EofError(
            f"{samples.time!r} mixes frequencies: {mixed}. The frequent steps would dominate.", *ONE_FREQUENCY
        )
    if is_slipping and not dates.drifts:
        warn(*dates.calendar_doubt())


def check_repeats(samples: Samples) -> None:
    if not (count := samples.n_repeated):
        return
    found = f"{samples.time!r} repeats {counted(count, 'date')}"
    if count == samples.n_steps - 1 > 1 or _is_stacked(samples):  # one date for all steps says nothing about them
        warn(f"{found}; each step counts as a sample.")
        return
    raise EofError(
        f"{found}, which would count twice.",
        *_drop_repeats(f"field.drop_duplicates({samples.time!r})"),
        " If they are different runs, give each its own place along a dimension of members.",
    )


def _is_stacked(samples: Samples) -> bool:
    """Whether the dates are only one label of the samples, as where members or leads are stacked with time."""
    if samples.dates is None or samples.date_name == samples.time:
        return False
    labels = [each.values for name, each in samples.steps.coords.items() if name != samples.time]
    return samples.time == "sample" or len(set(zip(*labels, strict=True))) == samples.n_steps


def report_gaps(samples: Samples) -> None:
    if samples.dates is None or len(segments := samples.segments()) == 1:
        return
    edges = np.array([(before[-1], after[0]) for before, after in pairwise(segments)])
    missing = np.round(np.diff(samples.clock[edges]).ravel() / samples.step - 1)
    widest = Dates.of(samples.dates.values[edges[np.diff(samples.clock[edges]).argmax()]])
    warn(
        f"The record has {counted(len(edges), 'gap')} in time, of about {counted(int(missing.sum()), 'step')} in all;"
        f" the widest is from {widest.span()}."
    )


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
    differing = np.flatnonzero(((ratio > 4.5) & (counts >= 3)) | ((ratio > 1.3) & (counts >= 8)))
    if not len(differing):
        return None
    return ", but ".join(
        f"steps of {_duration(lengths[each])} from {Dates.of(dates.values[starts[each] :][: counts[each] + 1]).span()}"
        for each in sorted((main, differing[counts[differing].argmax()]))
    )


def _duration(days: float) -> str:
    return counted(round(days), "day") if days > 0.99 else f"{days * 24:.3g} h"


def _refuse_repeated_periods(stored: Dates, time: str, *, is_mixed: bool) -> None:
    dates = stored.distinct
    steps = np.diff(dates.ordinal)
    for period, (resolution, (shortest, longest)) in zip(("year", "month", "day"), PERIODS.items(), strict=True):
        repeats = np.flatnonzero(Intervals(dates).repeats(resolution) & (steps < shortest))
        if not len(repeats) or (is_mixed and (np.diff(repeats) == 1).any()):
            continue
        # Two records that overlap for most of their length show their step only in the order that they are stored in.
        if any(np.mean((each >= shortest) & (each <= longest)) >= 0.5 for each in (steps, np.diff(stored.ordinal))):
            first, second = (str(value).replace("T", " ")[:16] for value in dates.values[repeats[0] :][:2])
            found = (
                f"{time!r} has one step a {period}, but holds {counted(len(repeats), period)} twice under different"
                f" timestamps, first {first} and {second}."
            )
            # One more month at an end of a yearly record is a sample of its own, and no second record.
            if period != "year" or repeats.tolist() not in ([0], [len(steps) - 1]) or first[:7] == second[:7]:
                raise EofError(found, *_drop_repeats(f"field.drop_isel({time}=...)"))
            warn(f"{found} Each counts as a sample.")


def _drop_repeats(call: str) -> tuple[Part, ...]:
    fix = Code(f"{call}, or open_field(..., overlap='first')", "--overlap first, or --overlap last")
    return " If records overlap, keep one of each with ", fix, "."
