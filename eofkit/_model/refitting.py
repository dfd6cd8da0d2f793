"""Repeating a fit's preprocessing on its own field, for the tests that need the data again."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from eofkit._coordinates.layout import scatter
from eofkit._errors import silence
from eofkit._model.method import Projected
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._preprocessing.refitting import fitted_selection, other_field, refit

_SAME_VARIANCE = 0.01


@contextmanager
def refitted(
    model: Model,
    field: Any,
    what: str,
    *,
    memory: str | int | None,
    n_maps: int,
    gaps: Literal["filled", "zeros"] = "filled",
    **settings: Any,
) -> Iterator[Anomalies]:
    """The field as the fit saw it, centred. Any other field raises `EofError`. `settings` go to `refit`."""
    fitted, options = model.preprocessing, model.preprocessing.options.changed(memory=memory)
    fitted.variables[0].quantity.require_equal_samples(what)
    silence(model.notes)
    selection = fitted_selection(fitted, field, options.budget, what)
    rows = None if model.method.is_lagged else model.rows  # the last steps of a window have no PCs
    with refit(fitted, selection, options, n_maps, rows=rows, for_test=gaps, **settings) as anomalies:
        n_windows = model.method.row_map(fitted, anomalies.rows).height(len(anomalies.rows))
        require_fitted_shape(fitted, len(model.rows), n_windows, len(anomalies.order), what)
        anomalies = anomalies.centred()
        _require_fitted_values(model, anomalies, what, are_zeros=gaps == "zeros")
        yield anomalies


def require_fitted_shape(fitted: Preprocessing, n_fitted: int, n_samples: int, n_cells: int, what: str) -> None:
    for found, wanted, noun in ((n_samples, n_fitted, "samples"), (n_cells, fitted.n_cells, "cells")):
        if found != wanted:
            raise other_field(what, f"has values in only {found:,} of their {wanted:,} {noun}")


def _require_fitted_values(model: Model, anomalies: Anomalies, what: str, *, are_zeros: bool) -> None:
    n_filled = anomalies.counts["filled_values"]
    if model.attrs.get("filled_values") and not n_filled:
        raise other_field(what, "has none of their gaps")
    tolerance = _SAME_VARIANCE + (3 * n_filled / (len(anomalies.rows) * len(anomalies.order)) if are_zeros else 0)
    variance = anomalies.energy @ anomalies.metric**2 / (len(anomalies.rows) - 1) * model.method.variance_factor
    # Windows and the Hilbert transform count the ends of a record otherwise.
    if abs(np.log(variance / model.total_variance)) > tolerance + (model.method.variance_factor > 1):
        raise other_field(what, f"has {variance / model.total_variance:.3g} times their variance")
    first, samples = model.filters[:1], model.preprocessing.samples
    parts = first[0].T[np.argsort(anomalies.order)]
    by_lag = anomalies.store.scan(_product, parts)[0]
    values = scatter(by_lag.T, anomalies.rows, samples.size).T[:, None]
    series = model.method.combine(model, first, Projected(values, *np.ones((2, samples.size))), samples).values
    if not (correlation := np.corrcoef(series[model.rows, 0], model.pcs[model.rows, 0])[0, 1].real) > 1 - tolerance:
        raise other_field(what, f"gives a first series that correlates {correlation:.2f} with theirs")


def _product(strip: np.ndarray, filters: np.ndarray) -> tuple[np.ndarray, None]:
    real = strip @ filters.real.astype(strip.dtype)
    return real + 1j * (strip @ filters.imag.astype(strip.dtype)) if np.iscomplexobj(filters) else real, None
