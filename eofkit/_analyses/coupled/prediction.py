"""The second field of coupled modes, predicted from the first."""

from typing import Any

import numpy as np

from eofkit._analyses.coupled.fitting import Coupling
from eofkit._analyses.coupled.paired_fields import as_field
from eofkit._coordinates.time.dates import MONTH, Dates, decoded
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.time.seasons import season_text
from eofkit._errors import EofError, recording, warn
from eofkit._model.projection import project
from eofkit._model.reconstruction import labelled_series, synthesize
from eofkit._preprocessing.fitted import Labelled
from eofkit._preprocessing.replay import Mean
from eofkit._storage.budget import budget


@recording()
def predict(coupling: Coupling, field: Any, mean: Mean, anomalies: bool, memory: str | int | None) -> Labelled:
    targets, series = predicted_series(coupling, field, mean, memory)
    right = coupling.right.preprocessing
    steps = right.without(lambda step: step.mixes_cells)
    if len(steps.steps) < len(right.steps) and not anomalies:
        warn("The second field's spatial mean was removed, so it is not predicted, and is left out.")
    return synthesize(steps, targets, series, coupling.transfer, anomalies=anomalies, limit=budget(memory))


def predicted_series(coupling: Coupling, field: Any, mean: Mean, memory: str | int | None) -> tuple[Samples, Any]:
    """The forecast's samples, and the series that `coupling.transfer` turns into anomalies."""
    samples, series = labelled_series(coupling.left, project(coupling.left, as_field(field), mean, memory))
    left = coupling.left.preprocessing
    if left.other_seasons(samples).any():
        raise EofError(
            f"The model predicts from {season_text(left.samples)}, and the field has {season_text(samples)}. Give it"
            " those months alone, or fit a model for the others."
        )
    targets = target_samples(
        samples, left.samples, coupling.right.preprocessing.samples, coupling.lag, coupling.time_step
    )
    return targets, np.concatenate([series, np.ones((samples.size, 1))], axis=1)


def target_samples(samples: Samples, left: Samples, right: Samples, lag: int, step: float) -> Samples:
    """The predictor's samples at the dates of what they predict, which may lie in another season of the year."""
    lagged, first = samples.shifted(lag, step), left.shifted(lag, step)
    if lagged.intervals and right.dates is None and right.years is not None:
        return lagged.with_times(lagged.intervals.keys("yearly"), {})
    if first.dates is None or right.intervals is None or lagged.intervals is None:
        return lagged
    targets = lagged.shifted(int(np.median(right.intervals.dates.months - first.dates.months)), MONTH)
    is_monthly = all(each.n_months != 0 and not each.dates.drifts for each in (lagged.intervals, right.intervals))
    return _with_timestamps_like(right, targets) if is_monthly else targets


def _with_timestamps_like(target: Samples, samples: Samples) -> Samples:
    """The same months in the fitted calendar and on its days, so that forecasts align with observations."""
    fitted, dates = target.dates, samples.dates
    assert fitted is not None and dates is not None
    distance = np.abs(dates.months[:, None] - fitted.months)
    # The nearest fitted date in the same calendar month, or else the nearest of all.
    nearest = np.argmin(distance + distance.max() * (distance % 12 > 0), axis=1)
    values = dates.values
    if fitted.values.dtype.kind != "M" or 1678 <= dates.year.min() <= dates.year.max() <= 2261:  # NumPy's range
        moves = zip(fitted.values[nearest], dates.months - fitted.months[nearest], strict=True)
        values = np.concatenate([Dates.of(np.array([date])).shifted(int(move), MONTH) for date, move in moves])
    return samples.with_times(values, decoded(target.coords[str(target.date_name)]).attrs)
