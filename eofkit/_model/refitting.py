"""Running a fit's preprocessing anew: on its own field, for the tests, or on another with its own climatology."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from eofkit._coordinates.pairing import pair
from eofkit._errors import EofError, Option, silence, warn
from eofkit._model.model import Model
from eofkit._preprocessing.alignment import conform
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.pipeline import Anomalies, Pipeline
from eofkit._preprocessing.selection import Selection
from eofkit._preprocessing.steps.terms import base_rows

_SAME_VARIANCE = 0.01


@contextmanager
def refitted(
    model: Model, field: Any, what: str, memory: str | int | None, n_maps: int, share: float = 1.0
) -> Iterator[Anomalies]:
    """The field as the fit saw it, centred. Any other field is refused."""
    fitted = model.preprocessing
    options = replace(fitted.options, memory=memory)
    silence(model.notes)

    def refusal(cause: str) -> EofError:
        return EofError(
            f"{what} needs the field that these modes were fitted to, and this one {cause}. Pass the fit's own input."
        )

    selection = conform(fitted, field, options.budget)
    mine, theirs = pair(fitted.samples, fitted.time, selection.samples, selection.time, report=False)
    if (shared := fitted.samples.isel(mine).size) < fitted.samples.size:
        raise refusal(f"has only {shared:,} of their {fitted.samples.size:,} samples")
    selection = replace(selection.take(theirs, options.budget), samples=fitted.samples, time=fitted.time)
    with Pipeline(selection, options) as pipeline:
        rows = pipeline.read(n_maps, share=share) & ~np.isnan(model.pcs[:, 0])
        if rows.sum() < len(model.rows):
            raise refusal(f"has values in only {rows.sum():,} of their {len(model.rows):,} samples")
        pipeline.keep(rows)
        pipeline.fill()
        prepared = pipeline.finish()
    with prepared:
        prepared = prepared.centred()
        if len(prepared.order) != model.patterns.shape[-1]:
            raise refusal(f"has values in only {len(prepared.order):,} of their {model.patterns.shape[-1]:,} cells")
        ratio = prepared.energy @ prepared.metric**2 / (len(prepared.rows) - 1) / model.total_variance
        if abs(ratio - 1) > _SAME_VARIANCE:
            raise refusal(f"has {ratio:.3g} times their variance")
        first = model.filters[0, 0, np.argsort(prepared.order)]
        series = prepared.store.scan(lambda panel, part: (panel @ part.astype(panel.dtype), None), first)[0]
        if not (likeness := np.corrcoef(series, model.pcs[model.rows, 0])[0, 1]) > 1 - _SAME_VARIANCE:
            raise refusal(f"gives a first series that correlates {likeness:.2f} with theirs")
        yield prepared


def own_pipeline(preprocessing: Preprocessing, selection: Selection, memory: str | int | None) -> Pipeline:
    """The fitted steps, with the baseline taken from the new data itself. Its scale is left as it is."""
    options = replace(preprocessing.options, standardize=False, memory=memory, gaps="fill")
    if options.base_period:
        try:
            base_rows(selection.samples, selection.time, options.base_period)
        except EofError:
            warn(
                "The field does not reach ",
                Option("base_period", options.base_period),
                "; its climatology is that of its whole record.",
            )
            options = replace(options, base_period=None)
    if selection.time is None:
        raise EofError(
            "A single map has no climatology of its own. Give a record in time, or project with ",
            Option("mean", "fitted"),
            " or None.",
        )
    pooled = set(preprocessing.samples.dims) - set(preprocessing.group_dims) | {selection.time}
    return Pipeline(selection, options, tuple(dim for dim in selection.samples.dims if dim not in pooled))
