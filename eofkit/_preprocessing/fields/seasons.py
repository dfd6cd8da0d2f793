"""One mean a year over some months."""

import uuid
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from eofkit._coordinates.axes import dates_of, require_dates
from eofkit._coordinates.layout import Layout, as_slice
from eofkit._coordinates.time.dates import Dates
from eofkit._errors import EofError, Option, counted, notice, warn
from eofkit._preprocessing.fields.codes import outliers, report_codes
from eofkit._preprocessing.fields.periods import month_names, months_of
from eofkit._preprocessing.fields.screening import bad_value_error, bad_value_in_block


def as_seasons(field: xr.DataArray, dim: str | None, season: str, fitted: Dates | None) -> xr.DataArray:
    """New data for modes of a season. A single map, or one a year, is expected to be that season's mean already."""
    if dim and field.sizes[dim] > 1:
        return seasonal_means(field, dim, season, expect_means=True)
    dates = dates_of(Layout.of(field, [dim] if dim else [], scalars=True), dim)
    if dates and not (fitted and ((fitted.month == dates.month[0]) & (fitted.day == dates.day[0])).any()):
        warn(
            f"The modes are of {season} means, and this map is dated in {month_names(dates.month)}. It is"
            " taken to be the season's mean; for a single day or month, pass ",
            Option("every_step", True),
            ".",
        )
    return field


def seasonal_means(
    field: xr.DataArray, dim: str | None, season: str, *, expect_means: bool = False, quiet: bool = False
) -> xr.DataArray:
    """A season with a missing value is missing. Each is dated by a step near its middle, in its last year."""
    dates = require_dates(Layout.of(field, [dim] if dim else []), dim, f"season={season!r}")
    dates.require_own_months(f"season={season!r}")
    months = months_of(season)
    year = dates.year + (dates.month > months[-1])
    inside = np.isin(dates.month, months)
    seasons = [np.flatnonzero(inside & (year == each)) for each in np.unique(year[inside])]
    days = dates.days_in_month
    complete = [rows for rows in seasons if _is_complete(dates, days, rows, months)]
    if not complete:
        raise EofError(
            f"The record ({dates.span()}, {dates.resolution}) holds no complete {season} season. Change ",
            Option("season"),
            ".",
        )
    if dates.step > 45 and not (expect_means and dates.resolution == "yearly"):
        _report_long_steps(dates, season, len(months))
    if len(complete) < len(seasons) and not quiet:
        notice(
            f"Dropped {counted(len(seasons) - len(complete), f'incomplete {season} season')}; {len(complete)} remain."
        )

    stamps = []
    for rows in complete:
        ordered = rows[np.argsort(dates.ordinal[rows])]
        later = ordered[len(ordered) // 2 :]
        stamps.append(later[np.argmax(dates.year[later] == year[later])])
    axis, data = field.get_axis_num(str(dim)), field.data
    screen = partial(_screened, Layout.of(field, field.dims), axis)
    data = (
        data.map_blocks(screen, meta=data._meta, name=f"screen-{uuid.uuid4().hex}")
        if isinstance(data, da.Array)
        else screen(data)
    )
    means = [
        data[(slice(None),) * axis + (as_slice(rows),)].mean(axis, dtype=np.result_type(data.dtype, float))
        for rows in complete
    ]
    stacked = (da if isinstance(data, da.Array) else np).stack(means, axis)
    return field.isel({dim: stamps}).copy(deep=False, data=stacked)


def _screened(labels: Layout, axis: int, block: np.ndarray, block_info: Any = None) -> np.ndarray:
    """A mean would hide a fill value from the screening that comes later."""
    if bad := bad_value_in_block(block, axis):
        corner = [start for start, _ in block_info[0]["array-location"]] if block_info else 0
        place = labels.spell(int(np.ravel_multi_index(np.add(bad[0], corner), labels.shape)))
        raise bad_value_error("The field", place, bad[1])
    if block.size and block.shape[axis] > 1:
        values = np.moveaxis(block.real, axis, 0).reshape(block.shape[axis], -1)
        report_codes("The field", [outliers(values, np.fmin.reduce(values), np.fmax.reduce(values))], with_counts=False)
    return block


def _report_long_steps(dates: Dates, season: str, n_months: int) -> None:
    length = min(round(dates.step / 30.4), 12)
    if length < 12 and n_months % length:
        raise EofError(
            f"The record's steps are {length} months apart, so they cannot make a mean of {season}. Give monthly data."
        )
    warn(
        f"The record's steps are {length} months apart. Those dated in {season} are taken to average just that"
        " season, which their dates cannot confirm."
    )


def _is_complete(dates: Dates, days: np.ndarray, rows: np.ndarray, months: list[int]) -> bool:
    if dates.step > 45:  # already means of seasons or years
        return len(rows) >= max(1, round(len(months) * 30.4 / dates.step))
    for month in months:
        steps = rows[dates.month[rows] == month]
        # Many daily records leave out 29 February.
        length = 0 if not len(steps) else days[steps[0]] - (days[steps[0]] == 29)
        if len(steps) < max(1, np.floor(length / dates.step + 1e-3)):
            return False
    return True
