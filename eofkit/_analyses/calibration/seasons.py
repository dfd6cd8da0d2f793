"""Which season of the observations, and of which year, a model's hindcasts are for."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.time.dates import Dates
from eofkit._coordinates.time.intervals import MONTH_NAMES
from eofkit._coordinates.time.periods import months_label, parse_months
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


def is_dated_by_start(predictor: xr.DataArray) -> bool:
    steps = Samples.time_axis(predictor)
    return bool(steps.time and steps.dates and steps.coords[str(steps.date_name)].attrs.get("standard_name") == START)


def default_lag(predictor: xr.DataArray, observed: Samples, options: Mapping[str, Any]) -> int:
    """The years from a hindcast's start to the end of the season that it is for. `options` are the observations'."""
    starts = Samples.time_axis(predictor)
    start, leads = int(starts.require_intervals("calibrate").dates.month[0]), _leads(predictor, starts)
    asked = options.get("season") or options.get("months")
    season = parse_months("season", asked) if asked else season_of(observed)
    if observed.is_subannual and not season:
        return 0  # they are refused when they are paired
    months = season or _month_of_dates(observed)
    lag = int(months[-1] < start) if months else 0
    if months and leads:
        ahead = months[-1] - start - (months[-1] - np.array(months)) % 12  # of the season that ends in the same year
        overlaps = [np.isin(ahead + 12 * years, leads).sum() for years in range(max(leads) // 12 + 2)]
        is_clear = any(overlaps)
        lag = int(np.argmax(overlaps)) if is_clear else lag
    elif season:
        is_clear = start not in season[1:]
    elif months:
        is_clear = 0 <= months[0] - start < _FAR_AHEAD
    else:
        is_clear = start == 1 and max(leads, default=0) < 12
    if not is_clear:
        raise EofError(
            f"The hindcasts start in {MONTH_NAMES[start - 1]}, and it is not clear which year's observations they are"
            " for. Give the years from a start to the end of its season, as in ",
            Option("lag", lag),
            " or ",
            Option("lag", lag + 1),
            ".",
        )
    return lag


def _month_of_dates(yearly: Samples) -> Months:
    """None for a date in January or on 31 December, which may only name the year."""
    dates = yearly.dates
    if dates is None or dates.month[0] == 1 or (dates.month[0] == 12 and dates.day[0] == dates.days_in_month[0]):
        return ()
    return (int(dates.month[0]),)


def _leads(predictor: xr.DataArray, starts: Samples) -> list[int]:
    """In months, where they are known."""
    first = predictor.isel({starts.time: [0]})
    name = Samples.from_field(first, first.dims, starts.time, scalars=True).lead_name
    if name is None:
        return []
    runs = Samples.from_field(first, {*first[name].dims, starts.time}, starts.time, scalars=True)
    valid = runs.at_valid_times()
    if valid is runs or valid.dates is None or runs.dates is None:
        return []
    return (valid.dates.months - runs.dates.months[0]).tolist()


def require_forecast_of(hindcasts: Samples, observed: Samples, *, has_lag: bool) -> None:
    """For samples that are paired. With a lag of the user's, the hindcasts may be for another season."""
    starts = next((each for each in hindcasts.coords.values() if each.attrs.get("standard_name") == START), None)
    if starts is None or not (season := season_of(observed)):
        return
    months, own = observed.require_intervals("calibrate").months[0], season_of(hindcasts)
    start = Dates.of(starts.values)
    started = f"{MONTH_NAMES[start.month[0] - 1]} {start.year[0]}"
    met = f"The hindcast from {started} would meet {months_label(season)} {months[-1] // 12}"
    later = "If it is meant to predict the next such season, pass ", Option("lag", 1), "."
    if months[-1] < start.months[0]:
        raise EofError(f"{met}, which lies before it. ", *later)
    if own and not has_lag and not np.isin(months, hindcasts.require_intervals("calibrate").months[0]).any():
        raise EofError(
            f"{met}, but is for {months_label(own)}. Give observations of that season, or confirm this with ",
            Option("lag", 0),
            ".",
        )
