"""Pairing the samples of two records by date or label, never by position."""

from calendar import month_name
from dataclasses import replace

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.grids.matching import label_index
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.time.dates import Dates, decoded
from eofkit._errors import Code, EofError, Option, counted, notice, warn

Indexers = dict[str, np.ndarray]
_LAG = "shifted_by_steps"


def pair(
    left: Layout, left_time: str | None, right: Layout, right_time: str | None, *, report: bool = True
) -> tuple[Indexers, Indexers]:
    """Indexers that put the two records' shared samples in the same order. `report` gives notice of the rest."""
    others = [dim for dim in left.dims if dim != left_time]
    if left_time is None or right_time is None or others != [dim for dim in right.dims if dim != right_time]:
        raise EofError(
            f"The samples run along {left.dims} in one record and {right.dims} in the other. Give both the same sample"
            " dimensions."
        )
    mine, theirs = {}, {}
    for dim in others:
        index = label_index(right, dim, left, dim, "The second record")
        mine[dim], theirs[dim] = np.flatnonzero(index >= 0), index[index >= 0]
    dates = axes.dates_of(left, left_time), axes.dates_of(right, right_time)
    is_dated = all(dates)
    if (dates[0] is None) != (dates[1] is None):
        dates = dates[0] or _dated_years(left, left_time), dates[1] or _dated_years(right, right_time)
    if dates[0] is not None and dates[1] is not None:
        index = _date_index(dates[0], dates[1], report)
        if report and is_dated and dates[0].resolution == dates[1].resolution == "yearly":
            is_lagged = any(_LAG in value.encoding for layout in (left, right) for value in layout.coords.values())
            _report_yearly_order(dates[0].month[index >= 0], dates[1].month[index[index >= 0]], is_lagged)
    elif dates[0] is None and dates[1] is None:
        index = label_index(right, right_time, left, left_time, "The second record")
    else:
        raise EofError(
            "One record has dates and the other has none, so their samples cannot be paired. Give both dates, with ",
            Code("assign_coords"),
            ".",
        )
    mine[left_time], theirs[right_time] = np.flatnonzero(index >= 0), index[index >= 0]
    shared = left.isel(mine).size
    if report and shared < max(left.size, right.size):
        notice(
            f"Paired {counted(shared, 'shared sample')}; left out {left.size - shared:,} of the first record and "
            f"{right.size - shared:,} of the second."
        )
    return mine, theirs


def _dated_years(samples: Layout, time: str) -> Dates | None:
    years = axes.years_of(samples, time)
    return None if years is None else Dates.of((years.astype(int) - 1970).astype("M8[Y]") + np.timedelta64(6, "M"))


def _date_index(left: Dates, right: Dates, report: bool) -> np.ndarray:
    """Where each of the left dates stands in the right record, or -1."""
    if (
        left.values.dtype == right.values.dtype
        and left.calendar == right.calendar
        and np.array_equal(left.values, right.values)
    ):
        return np.arange(len(left.values))
    names = ("yearly", "monthly", "daily", "sub-daily")
    for resolution in names[names.index(_shared_resolution(left, right, report)) :]:
        keys = [_keys(dates, resolution) for dates in (left, right)]
        if all(len(np.unique(each)) == len(each) for each in keys):
            break
    else:
        raise EofError(
            "A record repeats dates, so its samples cannot be paired. Drop them with ", Code(".drop_duplicates()"), "."
        )
    _, mine, theirs = np.intersect1d(keys[0], keys[1], assume_unique=True, return_indices=True)
    if not len(mine):
        raise EofError(
            f"The records do not overlap: they share no date, running from {left.span()} and from {right.span()}. Give"
            " records of the same period."
        )
    index = np.full(len(left.values), -1)
    index[mine] = theirs
    return index


def _shared_resolution(left: Dates, right: Dates, report: bool) -> str:
    """The longest period of the calendar within which two dates count as the same."""
    finer, coarser = sorted((left, right), key=lambda dates: dates.step)
    remedy = " Bring them to one step, with ", Option("season"), " or ", Code(".resample()"), "."
    if 2.5 * finer.step < coarser.step < np.inf:
        if left.resolution != right.resolution:
            raise EofError(
                f"One record is {left.resolution} and the other {right.resolution}, so their samples do not"
                " correspond.",
                *remedy,
            )
        if report and finer.resolution != "sub-daily":
            warn(
                f"The records' steps are {left.step:g} and {right.step:g} days. Samples are paired by date, though"
                " they may be means over different lengths of time.",
                *remedy,
            )
    if left.drifts or right.drifts:
        if coarser.step < np.inf and not (
            abs(left.step - right.step) <= 1 and all(each.drifts or each.has_fixed_step for each in (left, right))
        ):
            raise EofError(
                f"One record has even steps of {(left if left.drifts else right).step:g} days, which slide through the"
                " calendar, so its samples do not correspond to the other's.",
                *remedy,
            )
        return "daily"
    for dates in (left, right):
        if dates.slips.any():
            raise EofError("The records cannot be paired by month. ", *dates.calendar_doubt())
    return finer.resolution


def _report_yearly_order(first: np.ndarray, second: np.ndarray, is_lagged: bool) -> None:
    """Yearly samples are paired by calendar year. `first` and `second` are the months of their timestamps."""
    later = np.median(second - first)
    if later <= -3 and not is_lagged:
        warn(
            f"Samples are paired by calendar year, so the second record's ({month_name[second[0]]}) come {-later:g}"
            f" months before the first's ({month_name[first[0]]}). If they are seasons, and the second should follow"
            " the first, pass ",
            Option("lag", 1),
            ".",
        )
    elif later >= 9:
        warn(
            "The yearly records are paired by calendar year, though their timestamps are at opposite ends of it. "
            "If a timestamp in December means the coming winter, shift it or pass ",
            Option("lag"),
            ".",
        )


def _keys(dates: Dates, resolution: str) -> np.ndarray:
    day = dates.months * 32 + dates.day
    second = day * 86400 + np.round(dates.ordinal % 1 * 86400).astype(int)
    return {"yearly": dates.year, "monthly": dates.months, "daily": day, "sub-daily": second}[resolution]


def usual_step(samples: Layout, time: str | None) -> float:
    """In days where there are dates."""
    if dates := axes.dates_of(samples, time):
        return dates.step
    labels = samples.coords.get(str(time))
    numeric = labels is not None and labels.dtype.kind in "fiu" and len(np.unique(labels.values)) > 1
    return float(np.median(np.diff(np.unique(labels.values)))) if labels is not None and numeric else 0.0


def shifted(samples: Layout, time: str | None, lag: int, step: float) -> Layout:
    """The samples, dated `lag` steps later."""
    if not lag:
        return samples
    name = axes.time_name(samples.coords, time) or str(time)
    if name not in samples.coords or not step:
        raise EofError(
            Option("lag", lag), " needs dates or numbers along time. Add them with ", Code("assign_coords"), "."
        )
    timestamps = decoded(samples.coords[name])
    dates = axes.dates_of(samples, time)
    values = (
        timestamps.values + np.asarray(lag * step).astype(timestamps.dtype)
        if dates is None
        else dates.shifted(lag, step)
    )
    moved = xr.Variable(timestamps.dims, values.reshape(timestamps.shape), timestamps.attrs, {_LAG: lag})
    return replace(samples, coords=samples.coords | {name: moved})


def is_ordered(samples: Layout, time: str | None) -> bool:
    """Whether neighbouring samples follow one another, as a table's rows and named members do not."""
    if axes.dates_of(samples, time):
        return True
    labels = samples.coords.get(str(time))
    return time not in ("sample", "member", "realization") and (labels is None or labels.dtype.kind not in "OUS")


def runs(samples: Layout, time: str | None, rows: np.ndarray) -> list[np.ndarray]:
    """Positions in `rows`, split into runs that go forward in time, a step at a time, within one member."""
    n_steps = samples.shape[-1]
    dates, step = axes.dates_of(samples, time), usual_step(samples, time)
    if not 0 < step < np.inf:
        dates, step = None, 0
    clock = dates.ordinal if dates else samples.coords[str(time)].values.astype(float) if step else np.arange(n_steps)
    member, when = rows // n_steps, clock[rows % n_steps]
    order = np.lexsort((when, member))
    broken = (np.diff(member[order]) != 0) | (np.diff(when[order]) > 1.5 * (step or 1))
    return np.split(order, np.flatnonzero(broken) + 1)
