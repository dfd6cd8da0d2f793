"""One mean a year over some months, of a field or of a series."""

from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from eofkit._coordinates.layout import Layout, as_slice
from eofkit._coordinates.time.dates import MONTH, Dates
from eofkit._coordinates.time.intervals import AVERAGING, Averaging, Intervals
from eofkit._coordinates.time.periods import ENOUGH, months_of
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.time.seasons import is_dated_as_means, is_dated_as_years, may_be_years
from eofkit._errors import Code, EofError, Option, counted, notice
from eofkit._preprocessing.screening import known_data, screened


def seasonal_means(
    field: xr.DataArray, steps: Samples, season: str, *, is_new: bool = False, quiet: bool = False
) -> xr.DataArray:
    """A season needs all its months, and a month `ENOUGH` of its steps. The field `is_new` if modes take it.

    Each is dated by a step near its middle, in its last year.
    """
    complete, n_incomplete = season_steps(steps, season, is_new)
    if n_incomplete and not quiet:
        notice(f"Dropped {counted(n_incomplete, f'incomplete {season} season')}; {len(complete)} remain.")
    intervals, months, dating = steps.require_intervals(season), months_of(season), []
    dates = intervals.dates
    for rows in complete:
        later = rows[np.argsort(dates.ordinal[rows])][len(rows) // 2 :]
        dating.append(later[np.argmax(dates.month[later] <= months[-1])])
    axis, labels = field.get_axis_num(str(steps.time)), Layout.of(field, field.dims)
    # A mean would hide a fill value.
    data = screened(field.data, axis, "The field", labels.spell, known_data(field))
    if intervals.n_months == 0:
        parts = [_by_month(dates, rows) for rows in complete]
        if (absent := sum(size - len(rows) for each in parts for rows, size in each)) and not quiet:
            notice(f"The {season} seasons lack {counted(absent, 'time step')}; their months are means of the rest.")
        means = [_mean_of_months(data, axis, each) for each in parts]
    else:
        means = [_take(data, axis, rows).mean(axis, dtype=np.result_type(data.dtype, float)) for rows in complete]
    stacked = (da if isinstance(data, da.Array) else np).stack(means, axis)
    seasons = field.isel({steps.time: dating}).copy(deep=False, data=stacked)
    timestamps = seasons.coords[steps.date_name].assign_attrs({AVERAGING: str(Averaging(len(months), months[0]))})
    return seasons.assign_coords({steps.date_name: timestamps.variable})


def _take(data: Any, axis: int, rows: np.ndarray) -> Any:
    return data[(slice(None),) * axis + (as_slice(rows),)]


def _by_month(dates: Dates, rows: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """The steps of each month, and how many it would have without holes."""
    found = []
    for month in np.unique(dates.month[rows]):
        steps = rows[dates.month[rows] == month]
        length = dates.days_in_month[steps[0]]
        # Many daily records leave out 29 February.
        found.append((steps, max(len(steps), int((28 if length == 29 else length) / dates.step + 1e-3))))
    return found


def _mean_of_months(data: Any, axis: int, months: list[tuple[np.ndarray, int]]) -> Any:
    """Each month keeps its full weight, so that its holes do not shift the mean along the annual cycle."""
    total = 0
    for rows, size in months:
        part = _take(data, axis, rows)
        if isinstance(part, da.Array):
            chunks = (*part.chunks[:axis], (1,) * part.numblocks[axis], *part.chunks[axis + 1 :], (2,))
            meta = np.empty((0,) * len(chunks), np.result_type(part.dtype, float))
            tallies = part.map_blocks(_sum_and_count, axis, new_axis=part.ndim, chunks=chunks, meta=meta)
        else:
            tallies = _sum_and_count(part, axis)
        tally = tallies.sum(axis)
        count = tally[..., 1].real
        total = total + tally[..., 0] * (size / np.where(count >= ENOUGH * size - 1e-9, count, np.nan))
    return total / sum(size for _, size in months)


def _sum_and_count(block: np.ndarray, axis: int) -> np.ndarray:
    """Of the values that are not missing, side by side on a new last axis."""
    total = block.sum(axis, np.result_type(block, float), keepdims=True)
    count = np.full(total.shape, block.shape[axis])
    if np.isnan(total).any():
        known = ~np.isnan(block)
        total, count = block.sum(axis, total.dtype, keepdims=True, where=known), known.sum(axis, keepdims=True)
    return np.stack([total, count], axis=-1)


def season_steps(steps: Samples, season: str, is_new: bool) -> tuple[list[np.ndarray], int]:
    """The time steps of each complete season, and how many seasons are incomplete."""
    option, months = f"season={season!r}", months_of(season)
    intervals = steps.require_intervals(option)
    dates = intervals.dates
    dates.require_own_months(option)
    if intervals.long_running:
        raise EofError(
            f"The record has {intervals.long_running.text}, which reach beyond the months of {option}. Give the record"
            " before it was smoothed, or select the mean that is centred on the season, with ",
            Option("months"),
            ".",
        )
    if steps.n_repeated:
        raise EofError(
            f"{steps.time!r} repeats {counted(steps.n_repeated, 'date')}, which would bias the seasons. Drop them: ",
            Code(f"field.drop_duplicates({steps.time!r})", "--overlap first"),
            ".",
        )
    # Each month's year is that of the season's end. A sample belongs to a season if all its months do.
    years = (intervals.months + 12 - months[-1]) // 12
    inside = np.isin(intervals.months % 12 + 1, months).all(axis=1) & (years[:, 0] == years[:, -1])
    seasons = [np.flatnonzero(inside & (years[:, 0] == each)) for each in np.unique(years[inside, 0])]
    complete = [rows for rows in seasons if _is_complete(intervals, rows, months)]
    if intervals.n_months is None and (complete or steps.n_steps == 1):
        _require_dates_of_season(dates, season, is_new)
    if not complete:
        kind = f"means of {intervals.averaging}" if intervals.averaging else intervals.resolution
        raise EofError(
            f"The record ({dates.span()}, {kind}) holds no complete {season} season. ",
            *(
                ("To take its steps as they are, pass ", Option("every_step", True))
                if is_new
                else ("Change ", Option("season"))
            ),
            ".",
        )
    return complete, len(seasons) - len(complete)


def _require_dates_of_season(dates: Dates, season: str, is_new: bool) -> None:
    """Without bounds, only their timestamps can show that long steps are means of the season or of parts of it."""
    months, step, is_single = months_of(season), round(min(dates.step / MONTH, 12)), np.isinf(dates.step)
    if step < 12 and len(months) % step:
        raise EofError(
            f"The record's steps are {step} months apart, so they cannot make a mean of {season}. Give monthly data."
        )
    length = min(step, len(months))
    if step == 12 and months == months_of("annual"):
        is_season = may_be_years(dates)
    elif step == 12 and not is_single and is_dated_as_years(dates):
        is_season = False
    else:
        is_season = is_dated_as_means(dates, months[0], length, step)
    if not is_season:
        found = "The map has no time bounds" if is_single else f"The steps are {step} months apart, without time bounds"
        raise EofError(
            f"{found}, and the dates ({dates.span()}) do not show means of {season}. Give monthly data, or a file with"
            " time bounds. To take the steps as they are, ",
            *(("pass ", Option("every_step", True)) if is_new else ("leave out ", Option("season"))),
            ".",
        )
    if not is_new:
        notice(
            f"The steps are {step} months apart, and by their dates are taken as means of {counted(length, 'month')}."
        )


def _is_complete(intervals: Intervals, rows: np.ndarray, months: list[int]) -> bool:
    dates = intervals.dates
    if intervals.n_months is None:
        return len(rows) >= max(1, round(len(months) * MONTH / dates.step))
    if intervals.n_months:
        return len(np.unique(intervals.months[rows])) == len(months)
    parts = _by_month(dates, rows)
    return len(parts) == len(months) and all(len(steps) >= ENOUGH * size - 1e-9 for steps, size in parts)
