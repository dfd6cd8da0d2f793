"""A model's record as means over the observed intervals, since a longer mean varies less."""

import numpy as np
import xarray as xr

from eofkit._coordinates.time.intervals import AVERAGING, Intervals, are_same_windows
from eofkit._coordinates.time.periods import months_label
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Option, notice
from eofkit._preprocessing.seasonal_means import seasonal_means


def like_observed(field: xr.DataArray, time: str, observed: Intervals | None, budget: int) -> xr.DataArray:
    """Raises `EofError` where the model's steps cannot make those means."""
    own = Samples.time_axis(field, time).intervals
    if not own or not observed or _are_alike(own, observed):
        return field
    if not observed.n_months or own.n_months not in (0, 1) or own.averaging or own.running or observed.running:
        raise EofError(
            f"The observed record has {_text(observed)}, and the model's {_text(own)}, so their amplitudes are not"
            " comparable. Fit the observations with ",
            Option("season"),
            ", which is then applied to the model too, or average the finer record to the other's steps, with ",
            Code("field.resample(time=STEP).mean()", "cdo daymean, monmean, yearmean or timselmean"),
            ".",
        )
    means = []
    for months in sorted(_periods(observed)):
        if len(rows := np.flatnonzero(np.isin(own.dates.month, months))):
            # Taken alone, one month of each year would pass for a yearly record.
            part = field if own.n_months else field.isel({time: rows})
            means.append(seasonal_means(part, Samples.time_axis(part, time), months_label(months), budget, quiet=True))
    if not means:
        raise EofError(f"The model ({own.dates.span()}) has none of the observed months. Give a record that has.")
    joined = xr.concat(means, time, coords="minimal", compat="override", join="override")
    name = str(Samples.time_axis(field, time).date_name)
    attrs = {key: value for key, value in joined[name].attrs.items() if key != AVERAGING}
    attrs |= {AVERAGING: str(observed.averaging)} if observed.averaging else {}
    notice(f"Averaged the model, which has {_text(own)}, as the observed record is: to {_text(observed)}.")
    return joined.assign_coords({name: (time, joined[name].values, attrs)}).sortby(name)


def _are_alike(first: Intervals, second: Intervals) -> bool:
    shorter, longer = sorted((first.dates.step, second.dates.step))
    if not are_same_windows(first.running, second.running):
        return False
    if first.averaging and second.averaging:
        return _periods(first) == _periods(second)
    # Steps under a day are instants as a rule, and a single step has no length.
    return longer < 0.99 or longer == np.inf or longer < 1.3 * shorter


def _periods(intervals: Intervals) -> set[tuple[int, ...]]:
    """The calendar months of each kind of sample."""
    return set(map(tuple, (intervals.months % 12 + 1).tolist()))


def _text(intervals: Intervals) -> str:
    if intervals.running:
        return intervals.running.text
    if intervals.averaging:
        return f"means of {intervals.averaging}"
    if intervals.resolution in ("monthly", "yearly") and intervals.months_per_step in (1, 12):
        return f"{intervals.resolution} steps"
    return f"{intervals.dates.step:.3g}-day steps"
