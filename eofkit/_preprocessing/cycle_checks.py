"""Whether the fitted mean and annual cycle hold for the times of the year, and the intervals, of new samples."""

import numpy as np

from eofkit._coordinates.time.dates import Dates
from eofkit._coordinates.time.intervals import Intervals, are_same_windows
from eofkit._coordinates.time.periods import month_names
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.time.seasons import season_text
from eofkit._errors import EofError, Option
from eofkit._preprocessing.fitted import Preprocessing

_FEWEST_STEPS = 3  # that show a spacing


def no_climatology(cause: str) -> EofError:
    return EofError(
        f"{cause}, so a cycle would stay in the PCs. Give data like the fit's, remove the field's own climatology"
        " with ",
        Option("mean", "own"),
        ", or give anomalies with ",
        Option("mean", None),
        ".",
    )


def other_season(fitted: Preprocessing, samples: Samples) -> EofError:
    return no_climatology(
        f"The fit is of {season_text(fitted.samples)}, and the field has {season_text(samples.at_valid_times())}"
    )


def require_known_cycle(fitted: Preprocessing, samples: Samples) -> None:
    """For a fit that removed an annual cycle: the new samples' intervals must be known, and the cycle over them."""
    own, new = fitted.record.intervals, samples.at_valid_times().intervals
    if own is None or new is None:
        return
    is_single, step = np.isinf(new.dates.step), new.months_per_step
    if not are_same_windows(own.long_running, new.long_running):
        texts = [each.long_running.text if each.long_running else "no bounds of running means" for each in (new, own)]
        raise no_climatology(f"The field has {texts[0]}, and the fitted record had {texts[1]}")
    if own.n_months not in (0, 1):  # the cycle is that of quarters, say
        is_other_length = new.n_months not in (None, own.n_months or own.months_per_step)
        if is_other_length or not (is_single or step == own.months_per_step or (new.averaging and step == 12)):
            raise no_climatology(f"The fitted cycle is of steps {own.months_per_step} months apart, unlike the field's")
    elif new.averaging:
        if len(unknown := np.setdiff1d(new.months % 12 + 1, own.dates.month)):
            raise no_climatology(f"The field's means include {month_names(unknown)}, which the fitted record lacks")
    elif step in (2, 3, 4, 6, 12) and _may_be_longer_means(new.dates, own):
        analysed = fitted.samples.intervals
        if not (analysed and analysed.months_per_step == step and not fitted.other_seasons(samples).any()):
            raise no_climatology(
                f"The field's steps are {step} months apart, and without time bounds they may be single months or"
                " longer means (to get single months, project the whole record and select them)"
            )
    elif own.n_months == 1 and 4 < new.dates.step < 27 and len(new.dates.values) >= _FEWEST_STEPS:
        raise no_climatology(
            f"The field's steps are {new.dates.step:.3g} days apart, and each may be dated at the start, the middle"
            " or the end of its mean"
        )
    elif fitted.options.deseason == "diurnal" and new.resolution == "daily":
        raise no_climatology("The fitted cycle is diurnal, and one step a day may be an instant or the day's mean")


def _may_be_longer_means(dates: Dates, fitted: Intervals) -> bool:
    """Evenly spaced, and dated as means are. A few samples, or days within their months, are a selection."""
    steps = np.diff(np.unique(dates.months))
    inner = steps[1:-1] if len(steps) > 4 else steps  # the first or last mean may be of a part of a season
    if len(dates.values) < _FEWEST_STEPS or np.ptp(inner):
        return False
    is_label = np.isin(dates.day, (1, 2, 14, 15, 16, 17)) | (dates.day >= dates.days_in_month - 1)
    return bool(fitted.n_months or is_label.all())
