"""A model's modes against observed ones, by common basis functions (Lee et al. 2019)."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.layout import scatter
from eofkit._errors import EofError, Option, notes, notice, recording, warn
from eofkit._linalg.matrix import Matrix
from eofkit._methods.decomposition import DEFAULT_MODES, Truncation, leading
from eofkit._model.model import Model
from eofkit._preprocessing.alignment import conform
from eofkit._preprocessing.periods import month_names
from eofkit._preprocessing.replay import fitted_options, own_anomalies, own_options
from eofkit._preprocessing.selection import in_months
from eofkit._storage.budget import budget
from eofkit._storage.threads import serial_blas

_LEAST_COVERAGE = 0.5


@serial_blas()
@recording()
def compare(observed: Model, field: Any, memory: str | int | None, member: str | None = None) -> xr.Dataset:
    observed.require_real("compare")
    fitted = observed.preprocessing
    if len(fitted.variables) > 1 or observed.method.is_lagged:
        raise EofError(
            "compare needs modes with one map each, so neither joint nor extended ones. Fit each variable on its own."
        )
    part = fitted.variables[0]
    selection = conform(fitted, field, budget(memory))
    dates = axes.dates_of(fitted.samples, fitted.time), axes.dates_of(selection.samples, selection.time)
    if dates[0] and dates[1] and dates[0].resolution != dates[1].resolution:
        warn(
            f"The observed record is {dates[0].resolution} and the model's {dates[1].resolution}, so their amplitudes"
            " do not compare. Resample one."
        )
    count = max(DEFAULT_MODES, int(observed.numbers.max()) + 2)
    options = own_options(fitted_options(fitted, memory), selection)
    if (
        dates[0]
        and dates[1]
        and dates[0].resolution != "yearly"
        and np.ptp(dates[0].ordinal) > 365
        and not options.months
        and np.setdiff1d(dates[1].month, dates[0].month).size
    ):
        options = replace(options, months=tuple(np.unique(dates[0].month).tolist()))
        selection = replace(selection, kept=in_months(selection.samples, selection.time, options.months))
        notice(f"The observed record has only {month_names(options.months)}, so the model is compared in those months.")
    with own_anomalies(fitted, selection, options, count + len(observed.numbers)) as prepared:
        prepared = prepared.centred()
        shared = np.searchsorted(part.cells, prepared.preprocessing.variables[0].cells)
        coverage = part.weights[shared].sum() / part.weights.sum()
        if coverage < _LEAST_COVERAGE:
            raise EofError(
                f"The model has values over {coverage:.0%} of the observed domain, and a comparison needs half. Fit "
                "a smaller ",
                Option("region"),
                ".",
            )
        if coverage < 1 - 1e-9:
            warn(f"The model has values over {coverage:.1%} of the observed domain; the metrics are over that part.")
        columns = np.argsort(prepared.order)
        metric = fitted.metric[shared]
        prepared = replace(prepared, metric=metric[columns])
        own = leading(prepared, prepared.matrix(), Truncation(variance=1.0), most=count)

        patterns, filters = observed.patterns[:, 0], observed.filters[:, 0]
        # Least squares on the shared cells; over the whole domain this is the identity.
        correction = np.linalg.pinv(patterns[:, shared] @ filters[:, shared].T) @ (patterns @ filters.T)
        plain = Matrix(prepared.store, np.ones(len(columns)), prepared.energy)
        series = plain.times(filters[:, shared][:, columns].T) * plain.norm @ correction
        degrees = len(series) - 1
        amplitude = np.linalg.norm(series, axis=0) / np.sqrt(degrees)
        maps = plain.product_and_maps(series / amplitude)[1][prepared.order, 0].T.astype(float) / degrees
        total = prepared.energy @ prepared.metric**2 / degrees

    area = part.weights[shared] / part.weights[shared].sum()
    patterns = patterns[:, shared]
    matches = np.abs(_correlations(patterns, own.maps[:, 0, prepared.order], area))
    spreads = [np.sqrt((each - (each @ area)[:, None]) ** 2 @ area) for each in (maps, patterns)]
    units = {"units": part.quantity.attrs["units"]} if "units" in part.quantity.attrs else {}
    metrics = {
        "pattern_correlation": (
            np.diag(_correlations(patterns, maps, area)).copy(),
            "centred, area-weighted correlation of the patterns",
        ),
        "rmse": (np.sqrt((maps - patterns) ** 2 @ area), "area-weighted root mean square difference of the patterns"),
        "amplitude_ratio": (amplitude, "deviation of the model's series over that of the observed PC"),
        "pattern_std_ratio": (
            spreads[0] / spreads[1],
            "spatial deviation of the model's pattern over that of the observed",
        ),
        "variance_fraction": (
            ((maps * metric) ** 2).sum(axis=1) / total,
            "share of the model's variance that its pattern holds",
        ),
        "best_match": (matches.argmax(axis=1) + 1, "the model's own EOF that is most like the observed pattern"),
        "best_match_correlation": (matches.max(axis=1), "pattern correlation of that EOF, up to its sign"),
    }
    arrays = {
        name: observed.mode_axis.label(values, name, {"long_name": text} | (units if name == "rmse" else {}))
        for name, (values, text) in metrics.items()
    }
    arrays["pattern"] = prepared.preprocessing.variables[0].label(
        maps, observed.mode_axis, None, {"long_name": "the model's regression on its series", **units}
    )
    series = scatter(series.T, prepared.rows, selection.analysed.size).T
    arrays["pc"] = (selection.analysed + observed.mode_axis).label(
        series, None, {"long_name": "the model's projection, in observed standard deviations", "units": "1"}
    )
    return xr.Dataset(arrays, attrs={"coverage": float(coverage), "notes": notes()})


def _correlations(first: np.ndarray, second: np.ndarray, area: np.ndarray) -> np.ndarray:
    first, second = ((maps - (maps @ area)[:, None]) * np.sqrt(area) for maps in (first, second))
    return np.clip(first @ second.T / np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1)), -1, 1)
