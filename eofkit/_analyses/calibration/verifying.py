"""The skill and the reliability of a calibration's hindcasts, for any set of its models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from eofkit._analyses.calibration.calibrated import Calibration
from eofkit._analyses.forecasts.categories import CATEGORIES, ranked_probability_score, roc_area
from eofkit._analyses.forecasts.skill import skill
from eofkit._coordinates.layout import Layout, scatter
from eofkit._preprocessing.step import NO_AXES

SCORES = {
    "correlation": "anomaly correlation",
    "rmse": "root-mean-square error",
    "rpss": "ranked probability skill score",
    "roc_below": "ROC area for the lowest tercile",
    "roc_above": "ROC area for the highest tercile",
}
_N_BINS = 10
_DIGITS = 6  # of a probability; round-off must not rank the forecasts of thirds


def combined(calibration: Calibration, names: Sequence[str] | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The hindcasts and their probabilities, as the means over these models."""
    models = [calibration.models[name] for name in names or calibration.models]
    hindcast = np.mean([each.hindcast for each in models], axis=0)
    probability = np.mean([each.probability for each in models], axis=0)
    return hindcast, probability.round(12)


def scores(calibration: Calibration, names: Sequence[str] | None = None) -> dict[str, np.ndarray]:
    """For each forecast cell."""
    known, (hindcast, probability) = calibration.verification, combined(calibration, names)
    anomaly = known.observed - known.climatology
    predicted = hindcast - known.climatology
    predicted[np.abs(predicted) < 1e-9 * np.nanstd(anomaly, axis=0)] = 0
    correlation, mean_square_error = skill(predicted, anomaly)
    score, reference = (
        ranked_probability_score([each[:, 0], each[:, 0] + each[:, 1]], known.category)
        for each in (probability, known.usual)
    )
    rpss = 1 - score / np.where(reference > 0, reference, np.nan)
    areas = [roc_area(probability[:, each].round(_DIGITS), happened(calibration, each)) for each in (0, 2)]
    return dict(
        zip(SCORES, [np.nan_to_num(correlation), np.sqrt(mean_square_error), rpss.round(12), *areas], strict=True)
    )


def happened(calibration: Calibration, category: int) -> np.ndarray:
    observed = calibration.verification.category
    return np.where(np.isnan(observed), np.nan, observed == category)


def labelled(
    calibration: Calibration, values: np.ndarray, leading: Layout, long_name: str, units: Any = None
) -> xr.DataArray:
    """Values as (..., forecast cell) on the target's grid, by default in its units."""
    target = calibration.target
    found = target.label(scatter(values, calibration.cells, target.n_cells), leading, "", long_name, units)
    assert isinstance(found, xr.DataArray)
    return found


def skill_maps(calibration: Calibration, names: Sequence[str] | None = None) -> xr.Dataset:
    return xr.Dataset(
        {
            name: labelled(calibration, values, NO_AXES, SCORES[name], None if name == "rmse" else "1")
            for name, values in scores(calibration, names).items()
        }
    )


def area_mean(calibration: Calibration, values: np.ndarray) -> float:
    weights = calibration.target.weights[calibration.cells] * ~np.isnan(values)
    return float(np.nan_to_num(values) @ weights / weights.sum()) if weights.any() else np.nan


def pooled(calibration: Calibration, category: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The probability, the outcome and the area of every hindcast of this category that has an observation."""
    outcome = happened(calibration, category)
    areas = np.broadcast_to(calibration.target.weights[calibration.cells], outcome.shape)
    is_known = ~np.isnan(outcome)
    return combined(calibration)[1][:, category][is_known].round(_DIGITS), outcome[is_known], areas[is_known]


def roc_curve(calibration: Calibration, category: int) -> tuple[np.ndarray, np.ndarray]:
    """The false-alarm rates and the hit rates, as the probability that counts as a warning falls."""
    probability, outcome, areas = pooled(calibration, category)
    steps = np.unique(-probability.round(3), return_inverse=True)[1]
    false_alarms, hits = (np.r_[0, np.bincount(steps, areas * each).cumsum()] for each in (1 - outcome, outcome))
    return false_alarms / (false_alarms[-1] or np.nan), hits / (hits[-1] or np.nan)


def reliability(calibration: Calibration) -> xr.Dataset:
    table = np.empty((3, 3, _N_BINS))
    for category in range(3):
        probability, outcome, areas = pooled(calibration, category)
        bins = np.minimum((probability * _N_BINS).astype(int), _N_BINS - 1)
        total = np.bincount(bins, areas, _N_BINS)
        means = [
            np.bincount(bins, areas * each, _N_BINS) / np.where(total > 0, total, np.nan)
            for each in (probability, outcome)
        ]
        table[:, category] = [*means, np.bincount(bins, minlength=_N_BINS)]
    centres = xr.Variable("bin", (np.arange(_N_BINS) + 0.5) / _N_BINS, {"long_name": "middle of the probabilities"})
    axes = CATEGORIES + Layout(("bin",), (_N_BINS,), {"bin": centres})
    return xr.Dataset(
        {
            "forecast_probability": axes.label(
                table[0], None, {"long_name": "mean forecast probability", "units": "1"}
            ),
            "observed_frequency": axes.label(table[1], None, {"long_name": "observed frequency", "units": "1"}),
            "count": axes.label(table[2].astype(int), None, {"long_name": "number of hindcasts"}),
        }
    )
