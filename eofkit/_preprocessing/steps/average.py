"""``average``: means over hours, days, months or years, taken as the field is read."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.time.bins import TAKEN, Bins, Taken
from eofkit._coordinates.time.dates import Dates
from eofkit._coordinates.time.intervals import AVERAGING, Intervals
from eofkit._coordinates.time.lost_bounds import refuse_end_stamps
from eofkit._coordinates.time.periods import Duration, months_and_days, parse_duration
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, Part, counted, notice
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import Options, Setting
from eofkit._preprocessing.step import Fitted, MeanOnReading
from eofkit._preprocessing.time_means import Stretch, by_month, n_absent, require_plain_steps, time_means

_SEVERAL_DAYS = 1.5


def _duration(name: str, value: Any) -> Duration:
    duration = parse_duration(name, value)
    months, days = months_and_days(name, duration)
    if not _is_whole(months or 24 * days or float(duration)):
        raise EofError(Option(name, value), " must be whole hours, days, months or years, as in '1D' or '1M'.")
    return duration


def _is_whole(number: float) -> bool:
    return round(number) >= 1 and abs(number - round(number)) < 1e-3


class Average(MeanOnReading):
    name, defines_samples = "average", True
    settings = (
        Setting(
            "average", None, _duration, "str or int",
            'Analyse means over days (``"1D"``, ``"5D"``), months (``"1M"``) or years (``"1Y"``), which are taken as '
            "the data is read. A month, or a shorter interval, needs 80% of its steps.",
            needs_months=True,
        ),
    )  # fmt: skip

    @classmethod
    def before_reading(
        cls, field: xr.DataArray, steps: Samples, options: Options, fitted: Fitted | None
    ) -> xr.DataArray:
        """In new data, a single map must be a mean already."""
        if fitted is not None and steps.n_steps == 1:
            return field
        refuse_end_stamps(steps.time, steps.timestamps)
        advice = (
            ("Change ", Option("average"))
            if fitted is None
            else ("To take its steps as they are, pass ", Option("every_step", True))
        )
        return _averaged(field, steps, options, advice, quiet=False)

    @classmethod
    def series_like_samples(cls, series: xr.DataArray, steps: Samples, options: Options) -> xr.DataArray:
        if steps.intervals is None or steps.step > 0.9 * _bins(options, steps.intervals).days:
            return series
        return _averaged(series, steps, options, ("Give a series of more, or shorter, steps",), quiet=True)

    def describe(self, fitted: Preprocessing) -> list[str]:
        taken = _taken(fitted.record)
        return [f"{taken.bins.text} means" if taken else f"means over {fitted.options.average}"]


def _taken(samples: Samples | None) -> Taken | None:
    return Taken.from_attrs(samples.timestamps.attrs) if samples and samples.timestamps is not None else None


def _bins(options: Options, record: Intervals) -> Bins:
    """Not yet placed. A number counts the steps of the first record that it was applied to."""
    if (taken := _taken(options.partner)) and taken.option == str(options.average):
        return taken.bins
    months, days = months_and_days("average", options.average)
    if not months and not days:
        months, days = float(options.average) * record.months_per_step, float(options.average) * record.dates.step
    if not months and not (np.isfinite(days) and _is_whole(24 * days)):
        raise EofError(Option("average", options.average), f" comes to {24 * days:g} hours. Give whole hours.")
    return Bins(round(months or 24 * days), bool(months))


def _placed(bins: Bins, record: Intervals, partner: Samples | None) -> Bins:
    """Where the partner's lie, if it has such means."""
    taken = _taken(partner)
    if taken and taken.bins == bins and taken.date and taken.step in (0, round(record.dates.step)):
        theirs = bins.placed(record, taken.date)
        _require_nested(theirs, record, is_like_first=bool(taken.step))
        return theirs
    has_such = (taken and taken.bins == bins) or (partner and abs(partner.step / bins.days - 1) < 0.1)
    if has_such and not bins.is_single:
        raise EofError(
            "The first record came as means already, so ",
            Option("average"),
            " cannot tell which times the other's must cover. Give both before they were averaged, or both after.",
        )
    return bins.placed(record)


def _require_nested(bins: Bins, record: Intervals, *, is_like_first: bool) -> None:
    """Steps of several days must each lie within one of the first record's intervals."""
    if bins.in_months or record.dates.step < _SEVERAL_DAYS:
        return
    is_known = bool(record.window) or is_like_first
    if not is_known or (bins.placed(record).origin - bins.origin) % round(24 * record.dates.step):
        problem = "straddle" if is_known else "have no time bounds to show that they lie within"
        raise EofError(
            f"The steps are {_apart(record)}, and {problem} the first record's {bins.text} intervals. Give"
            " them before they were averaged, or give both records the same means and leave out ",
            Option("average"),
            ".",
        )


def _averaged(
    field: xr.DataArray, steps: Samples, options: Options, advice: tuple[Part, ...], *, quiet: bool
) -> xr.DataArray:
    option = str(Option("average", options.average))
    record = steps.require_intervals(option)
    bins, dates = _bins(options, record), record.dates
    if bins.in_months and record.n_months != 0:
        dates.require_own_months(option)
    per_bin = _steps_per_bin(bins, record)
    if per_bin is None or not steps.time:
        raise EofError(f"The record's steps are {_apart(record)}, and make no {bins.text} means. ", *advice, ".")
    name = str(steps.date_name)
    if per_bin == 1 and (record.n_months or 0) in (0, bins.length):
        before, taken = _taken(steps), Taken(bins, str(options.average), None)
        if before and before.bins == bins and before.date:
            own = bins.placed(record, before.date)  # the note outlives a change of the dates
            if (own.timestamps(own.numbers(own.units(record)), dates) == dates.values).all():
                taken = replace(before, option=taken.option)
        return field.assign_coords({name: field[name].assign_attrs({TAKEN: str(taken)})})
    bins = _placed(bins, record, options.partner)
    require_plain_steps(steps, option)
    units, order = bins.units(record), np.argsort(dates.ordinal, kind="stable")
    numbers, firsts = np.unique(bins.numbers(units[order]), return_index=True)
    groups = np.split(order, firsts[1:])
    if bins.in_months and record.n_months == 0:
        found = [by_month(dates, rows, units) for rows in groups]
    else:
        found = [[Stretch(rows, max(len(rows), per_bin), needs_all=bins.in_months)] for rows in groups]
    n_stretches = bins.length if bins.in_months and record.n_months == 0 else 1
    kept = [index for index, own in enumerate(found) if len(own) == n_stretches and all(each.is_enough for each in own)]
    if not kept:
        raise EofError(f"The record ({dates.span()}) holds no complete {bins.text} interval. ", *advice, ".")
    means, timestamps = [found[index] for index in kept], bins.timestamps(numbers[kept], dates)
    if len(kept) < len(found) and not quiet:
        notice(f"Dropped {counted(len(found) - len(kept), f'incomplete {bins.text} mean')}; {len(kept):,} remain.")
    if (absent := n_absent(means)) and not quiet:
        notice(f"The {bins.text} means lack {counted(absent, 'time step')}, and are taken over the rest.")
    averaged = time_means(field, steps.time, means, np.array([groups[index][0] for index in kept]), options.budget)
    # Other labels of the steps, such as the hour, are not those of a mean.
    stale = [name for name, each in averaged.coords.variables.items() if steps.time in each.dims]
    attrs = {key: value for key, value in steps.coords[name].attrs.items() if key in ("standard_name", "axis")}
    attrs |= {AVERAGING: str(bins.note)} if bins.note else {}
    vague_step = round(dates.step) if dates.step >= _SEVERAL_DAYS and not (bins.in_months or record.window) else 0
    attrs[TAKEN] = str(Taken(bins, str(options.average), _first_date(timestamps), vague_step))
    return averaged.drop_vars(stale).assign_coords({name: (steps.time, timestamps, attrs)})


def _first_date(timestamps: np.ndarray) -> tuple[int, ...]:
    dates = Dates.of(timestamps[:1])
    return int(dates.year[0]), int(dates.month[0]), int(dates.day[0]), int(dates.minutes[0]) // 60


def _steps_per_bin(bins: Bins, record: Intervals) -> int | None:
    """None if the steps do not fill the bins. Months vary in length, so for their shorter steps it is a rough count."""
    step = record.dates.step
    if not bins.in_months:
        return round(bins.days / step) if _is_whole(bins.days / step) else None
    if record.n_months == 0:
        return max(2, round(bins.days / step))
    length = _whole_months(record)
    if not length or bins.length % length or (record.n_months or length) != length:
        return None
    if record.n_months is None and length not in (12, bins.length):  # seasons, which may reach into the next year
        return None
    return None if ((record.months[:, 0] - bins.origin) % length).any() and record.averaging else bins.length // length


def _whole_months(record: Intervals) -> int:
    """From one step to the next, or 0."""
    months = 12 * record.dates.step / record.dates.year_length
    return record.months_per_step if abs(months - record.months_per_step) < 0.15 else 0


def _apart(record: Intervals) -> str:
    if months := _whole_months(record):
        covered = record.averaging or ("" if months in (1, 12) else "no time bounds say which months they cover")
        return f"{counted(months, 'month')} apart" + (f" ({covered})" if covered else "")
    if not np.isfinite(step := record.dates.step):
        return "of unknown length, since there is only one"
    return f"{step:,.4g} days apart" if step > 1.01 else f"{24 * step:.3g} hours apart"
