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


def default_lag(predictor: xr.DataArray, observed: Samples, options: Mapping[str, Any]) -> int:
    """Hindcasts that are dated by their start meet the next such season. `options` are those of the observations."""
    starts = Samples.time_axis(predictor)
    if starts.timestamps is None or starts.timestamps.attrs.get("standard_name") != START or not starts.dates:
        return 0
    asked, start = options.get("season") or options.get("months"), starts.dates.month[0]
    if months := parse_months("season", asked) if asked else season_of(observed):
        if start not in months[1:]:
            return int(months[-1] < start and start not in months)
    elif observed.dates and (observed.is_subannual or observed.dates.month[0] >= start):
        return 0
    raise EofError(
        f"The hindcasts start in {MONTH_NAMES[start - 1]} and do not give one lead, so they may be for"
        " that year's observations or the next's. Say which, with ",
        Option("lag", 0),
        " or ",
        Option("lag", 1),
        ". A season belongs to the year in which it ends.",
    )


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
