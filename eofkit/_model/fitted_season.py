"""Refuse a projected field whose PCs would keep a cycle, because it has other months or hours than the fitted one."""

import numpy as np
from scipy.special import fdtrc

from eofkit._coordinates.time.periods import month_names
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError
from eofkit._model.model import Model
from eofkit._model.seasonal_variance import class_means
from eofkit._preprocessing.cycle_checks import no_climatology, other_season

_NEGLIGIBLE, _WITHIN_A_DAY = 0.05, 9  # of the variance of a fitted PC
_CHANCE = 1e-3


def require_fitted_season(model: Model, samples: Samples) -> None:
    """Without an annual cycle, the fitted mean holds for the fitted season alone, unless the field was anomalies."""
    fitted = model.preprocessing
    variance = model.total_variance / model.method.variance_factor
    if not fitted.has_cycle and fitted.other_seasons(samples).any() and fitted.mean_energy > variance:
        raise other_season(fitted, samples)


def require_no_cycle(model: Model, samples: Samples, rows: np.ndarray, pc: np.ndarray) -> None:
    """What only the values show: `pc` is the first PC in the `rows` that have one."""
    fitted, dates, own = model.preprocessing, samples.at_valid_times().dates, model.preprocessing.samples.dates
    if dates is None or own is None:
        return
    months = dates.month[rows % len(dates.month)]
    if fitted.has_cycle:
        empty = np.setdiff1d(own.month, own.month[model.rows % len(own.month)])
        if not model.method.is_lagged and len(unseen := np.intersect1d(months, empty)):
            raise no_climatology(f"The fitted record had no values in {month_names(unseen)}")
    elif np.ptp(dates.ordinal) > 1000 and fitted.other_seasons(samples).any():
        # The variance between the calendar months, against what chance gives from that within them.
        between, within = _variances(months, pc.real)
        if between > 5 * within / (np.ptp(dates.year) or 1):
            raise other_season(fitted, samples)


def require_no_diurnal_cycle(model: Model, samples: Samples, rows: np.ndarray, pcs: np.ndarray) -> None:
    """By an F test: pressure and height have hardly any, and their forecasts are often projected on daily modes."""
    dates, own = samples.at_valid_times().dates, model.preprocessing.samples.dates
    if dates is None or own is None or not dates.step < 0.99 <= own.step:
        return
    minutes = dates.minutes[rows % len(dates.month)]
    degrees = len(np.unique(minutes)) - 1, len(minutes) - len(np.unique(minutes))
    if degrees[0] < 1:
        return
    for pc in pcs.real.T:
        between, within = _variances(minutes, pc)
        if degrees[1] < 1:  # one day shows a cycle only by varying more than all the fitted days do
            is_cycle = between > _WITHIN_A_DAY
        else:
            ratio = between / degrees[0] / max(within / degrees[1], 1e-300)
            is_cycle = between > _NEGLIGIBLE and fdtrc(*degrees, ratio) < _CHANCE / pcs.shape[1]
        if is_cycle:
            raise EofError(
                "The field has several steps a day and the fitted one had not, so its diurnal cycle would stay in the"
                " PCs. Give daily means: ",
                Code("field.resample(time='D').mean()", "cdo daymean IN OUT"),
                ".",
            )


def _variances(labels: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Between the means of the groups with one label, and within those groups."""
    group = np.unique(labels, return_inverse=True)[1]
    means = class_means(values, group)[group]
    return float(means.var()), float((values - means).var())
