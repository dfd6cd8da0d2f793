"""Which season of the observations, and of which year, a model's hindcasts are for."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np
import xarray as xr

from eofkit._analyses.calibration.predictors import Timing
from eofkit._coordinates.time.dates import Dates
from eofkit._coordinates.time.intervals import MONTH_NAMES
from eofkit._coordinates.time.periods import ends_next_year, months_label, parse_months
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.time.timestamps import START
from eofkit._errors import Code, EofError, Option

Months = tuple[int, ...]
GIVE_SEASON = Code("other_options={'season': 'OND'}", "--observed-season OND")
_FAR_AHEAD = 9  # months; observations that are dated so late may be those of the season that is under way


def season_of(samples: Samples) -> Months:
    """The months of yearly means, if they say."""
    intervals = samples.intervals
    if intervals is None or intervals.averaging is None or intervals.averaging.step != 12:
        return ()
    return tuple((intervals.months[0] % 12 + 1).tolist())


def hindcast_season(predictors: Mapping[str, xr.DataArray]) -> Months:
    seasons = {name: own for name, field in predictors.items() if (own := season_of(Samples.time_axis(field)))}
    if len(set(seasons.values())) > 1:
        listed = ", ".join(f"{name} {months_label(own)}" for name, own in seasons.items())
        raise EofError(
            f"The hindcasts are for different seasons: {listed}. Give the observed one, as in ", GIVE_SEASON, "."
        )
    return next(iter(seasons.values()), ())


def years_since_start(predictor: xr.DataArray) -> int | None:
    """From a hindcast's start to the year that it is dated in. None unless it has starts, and one sample a year."""
    steps = Samples.time_axis(predictor)
    starts = _starts(steps)
    if starts is None or steps.intervals is None or steps.is_subannual:
        return None
    return int(steps.intervals.keys("yearly")[0] - starts.year[0])


def default_lag(predictor: xr.DataArray, timing: Timing, observed: Samples, options: Mapping[str, Any]) -> int:
    """The years from a hindcast's start to the observations that it is for. `options` are the observations'."""
    steps, asked = Samples.time_axis(predictor), options.get("season")
    if observed.is_subannual:
        asked = options.get("months") or asked
    starts, season = _starts(steps), parse_months("season", asked) if asked else season_of(observed)
    assert starts is not None
    start = int(starts.month[0])
    if season:
        lag, is_clear = _lag_to_season(start, timing.leads, season)
    elif month := _dated_month(observed):
        lag, is_clear = _lag_to_season(start, timing.leads, month)
        is_soon = 0 <= month[0] - start < _FAR_AHEAD
        may_be_over = month[0] == start and observed.require_intervals("calibrate").dates.are_month_ends
        is_clear = is_clear and (bool(timing.leads) or is_soon) and not may_be_over
    else:
        lag, is_clear = _lag_to_year(start, timing.leads, observed, is_one_season=bool(season_of(steps)))
    if is_clear:
        return lag
    year, name = starts.year[0] + lag, f"{months_label(season)} " if season else ""
    raise EofError(
        f"The hindcast of {starts.year[0]} {timing}, and it is not clear whether it is for the observations of"
        f" {name}{year} or of {name}{year + 1}. Say which, with ",
        Option("lag", lag),
        " or ",
        Option("lag", lag + 1),
        ".",
    )


def _lag_to_season(start: int, leads: Months, season: Months) -> tuple[int, bool]:
    """To the season that the leads cover most of, or else to the next; and whether that is beyond doubt."""
    lag = int(season[-1] < start)
    if not leads:
        return lag, start not in season[1:]
    same_year = season[-1] - start - (season[-1] - np.array(season)) % 12  # in months from the start
    overlaps = [np.isin(same_year + 12 * years, leads).sum() for years in range(max(leads) // 12 + 2)]
    if not any(overlaps):
        return lag, False
    lag = int(np.argmax(overlaps))
    return lag, bool(np.mean(same_year + 12 * lag < 0) <= 0.5)  # unless most of it is over


def _lag_to_year(start: int, leads: Months, observed: Samples, *, is_one_season: bool) -> tuple[int, bool]:
    """For observations that only name their year, which is that in which their season ends."""
    if not leads:
        return 0, False
    years, months = np.divmod(start - 1 + np.array(leads), 12)  # January is 0
    # A date in January may also mean January, or the end of an autumn.
    may_be_january = observed.dates is not None and observed.dates.month[0] == 1 and not observed.is_subannual
    if may_be_january and 0 not in months:
        return int(years[-1]), False
    if is_one_season and len(leads) > 1:
        return int(years[-1]), True
    # A month from October on may be part of a winter, which ends in the next year.
    return int(years[0]), bool(years[0] == years[-1] and months[-1] < 9)


def implied_season(hindcasts: Samples, observed: Samples) -> Months:
    """That of the hindcasts, for observations that do not say theirs and whose dates do not speak against it."""
    season = season_of(hindcasts)
    is_implied = len(season) > 1 and not season_of(observed) and set(_dated_month(observed)) <= set(season)
    return season if is_implied else ()


def season_years(dated: Samples, season: Months) -> np.ndarray:
    """The years in which the season ends, for observations that do not say which months they cover."""
    if dated.dates is None:
        return np.asarray(next(iter(dated.coords.values())).values)
    return dated.dates.year + any(ends_next_year(season, month) for month in _dated_month(dated))


def _dated_month(observed: Samples) -> Months:
    """Of yearly dates. None for January or 31 December, which may only name the year."""
    if observed.dates is None or observed.is_subannual:
        return ()
    month = int(observed.dates.month[0])
    return () if month == 1 or observed.dates.are_year_ends else (month,)


def _starts(hindcasts: Samples) -> Dates | None:
    starts = next((each for each in hindcasts.coords.values() if each.attrs.get("standard_name") == START), None)
    return None if starts is None else Dates.of(starts.values)


def require_one_origin(predictors: Mapping[str, xr.DataArray]) -> None:
    """A lag counts from a start, and else from the season's end, which may lie in the next year."""
    offsets = {name: years_since_start(field) for name, field in predictors.items()}
    seasons = {name: season_of(Samples.time_axis(field)) for name, field in predictors.items()}
    for started, other in permutations(predictors, 2):
        if offsets[started] and offsets[other] is None and seasons[started] == seasons[other]:
            raise EofError(
                f"{started} gives its starts and {other} does not, so ",
                Option("lag"),
                " would count from different years. Leave it out, or give both a forecast_reference_time.",
            )


def require_start_before(predictor: Samples, observed: Samples) -> None:
    """For samples that are paired. A predictor without starts begins with its season."""
    starts, season = _starts(predictor), season_of(observed)
    if not season or not (starts or season_of(predictor)):
        return
    months = starts.months[:1] if starts else predictor.require_intervals("calibrate").months[0]
    first, last = months[0], observed.require_intervals("calibrate").months[0, -1]
    if last < first:
        next_end = first + (last - first) % 12
        raise EofError(
            f"The predictor from {MONTH_NAMES[first % 12]} {first // 12} would meet {months_label(season)}"
            f" {last // 12}, which lies before it. For the next such season, pass ",
            Option("lag", int(next_end // 12 - months[-1] // 12)),
            ".",
        )
