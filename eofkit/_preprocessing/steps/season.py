"""``season``: one mean a year over some months."""

import xarray as xr

from eofkit._coordinates.time.lost_bounds import refuse_end_stamps
from eofkit._coordinates.time.periods import parse_season
from eofkit._coordinates.time.samples import Samples
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import Options, Setting
from eofkit._preprocessing.seasonal_means import season_steps, seasonal_means
from eofkit._preprocessing.step import Fitted, MeanOnReading


class Season(MeanOnReading):
    name, defines_samples = "season", True
    settings = (
        Setting(
            "season", None, parse_season, "str",
            'Analyse one mean a year over these months, such as ``"DJF"``, ``"NDJFM"`` or ``"annual"``. '
            "A season needs all its months, and a month 80% of its steps. Time steps count equally.",
            needs_months=True, group="months",
        ),
    )  # fmt: skip

    @classmethod
    def before_reading(
        cls, field: xr.DataArray, steps: Samples, options: Options, fitted: Fitted | None
    ) -> xr.DataArray:
        """In new data, a single map, or one a year, must be the season's mean already."""
        if fitted is None:
            refuse_end_stamps(steps.time, steps.timestamps)
            return seasonal_means(field, steps, options.season, options.budget)
        averaging = fitted.samples.intervals and fitted.samples.intervals.averaging
        if averaging and steps.intervals and steps.intervals.averaging == averaging:
            return field
        if steps.n_steps > 1:
            return seasonal_means(field, steps, options.season, options.budget, is_new=True)
        if steps.dates:
            season_steps(steps, options.season, is_new=True)  # raises if it is of other months
        return field

    @classmethod
    def series_like_samples(cls, series: xr.DataArray, steps: Samples, options: Options) -> xr.DataArray:
        if not steps.is_subannual:
            return series
        return seasonal_means(series, steps, options.season, options.budget, quiet=True)

    def describe(self, fitted: Preprocessing) -> list[str]:
        return [f"{fitted.options.season} means"]
