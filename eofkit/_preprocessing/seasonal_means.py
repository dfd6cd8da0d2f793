"""One mean a year over some months, of a field or of a series."""

import numpy as np
import xarray as xr

from eofkit._coordinates.time.dates import MONTH, Dates
from eofkit._coordinates.time.intervals import AVERAGING, Averaging, Intervals
from eofkit._coordinates.time.periods import months_of
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.time.seasons import is_dated_as_means, is_dated_as_years, may_be_years
from eofkit._errors import EofError, Option, counted, notice
from eofkit._preprocessing.time_means import Stretch, by_month, n_absent, require_plain_steps, time_means


def seasonal_means(
    field: xr.DataArray, steps: Samples, season: str, budget: int, *, is_new: bool = False, quiet: bool = False
) -> xr.DataArray:
    """A season needs all its months, and a month most of its steps. The field `is_new` if modes take it.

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
    if intervals.n_months == 0:
        means = [by_month(dates, rows, dates.month) for rows in complete]
    else:
        means = [[Stretch(rows, len(rows), needs_all=True)] for rows in complete]
    if (absent := n_absent(means)) and not quiet:
        notice(f"The {season} seasons lack {counted(absent, 'time step')}; their months are means of the rest.")
    seasons = time_means(field, str(steps.time), means, np.array(dating), budget)
    timestamps = seasons.coords[steps.date_name].assign_attrs({AVERAGING: str(Averaging(len(months), months[0]))})
    return seasons.assign_coords({steps.date_name: timestamps.variable})


def season_steps(steps: Samples, season: str, is_new: bool) -> tuple[list[np.ndarray], int]:
    """The time steps of each complete season, and how many seasons are incomplete."""
    option, months = f"season={season!r}", months_of(season)
    intervals = steps.require_intervals(option)
    dates = intervals.dates
    dates.require_own_months(option)
    require_plain_steps(steps, option)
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
    parts = by_month(dates, rows, dates.month)
    return len(parts) == len(months) and all(each.is_enough for each in parts)
