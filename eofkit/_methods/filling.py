"""A field with its gaps filled, each filled value with a standard error."""

import uuid
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np

from eofkit._errors import EofError, Option, counted, warn
from eofkit._io.chunking import block_rows
from eofkit._linalg.least_squares import evaluate
from eofkit._methods.decomposition import Truncation, decompose
from eofkit._model.model import Model
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.pipeline import Anomalies, Pipeline
from eofkit._preprocessing.selection import Fields, select
from eofkit._preprocessing.table import on_grid, on_rows
from eofkit._storage.plan import wrap
from eofkit._storage.reading import computed
from eofkit._storage.store import Store


@dataclass(frozen=True)
class Filling:
    """`fields` and `errors` hold a table for each variable, as (sample, cell of its whole space)."""

    model: Model
    fields: list[Any]
    errors: list[Any]
    cv_rmse: float


def fill(fields: Fields, wanted: Truncation, options: Options) -> Filling:
    for name, is_set in (
        ("season", options.season),
        ("remove_spatial_mean", options.remove_spatial_mean),
        ("gaps", options.gaps != "fill"),
    ):
        if is_set:
            raise EofError(
                "fill returns the field itself, so ",
                Option(name),
                " has no place here. Pass it to the analysis of the filled field.",
            )
    selection = select(fields, options)
    with Pipeline(selection, options) as pipeline:
        pipeline.keep(pipeline.read(wanted.first(selection), copies=3, keep_raw=True))
        raw, errors = pipeline.copies[0], pipeline.store.copy()
        pipeline.copies.append(errors)
        report = pipeline.fill(errors)
        if report is None:
            errors.update(lambda panel: (np.zeros_like(panel), None, None))
        prepared = pipeline.finish()
        unknown = np.isnan(pipeline.columns.terms)
        if lacking := int((unknown & ~unknown.all(axis=0)).any(axis=(1, 2)).sum()):
            warn(
                f"In {counted(lacking, 'cell')}, a calendar month or a member has no value at all, and so no baseline."
                " Those gaps stay open."
            )
        # The modes may centre their store, and the filled field is still to be read from this one.
        own = replace(prepared, store=prepared.store.copy()) if options.base_period else prepared
        model = decompose(own, wanted)

    cv_rmse = np.nan if report is None else report.cv_rmse
    if report is not None and not selection.is_joint:
        cv_rmse *= float(np.sqrt(np.mean(pipeline.fill_scale**-2.0)))
    edges = np.cumsum([0, *(source.quantity.space.size for source in selection.sources)])
    places = edges[pipeline.owner] + pipeline.cell
    tables = _tables(prepared, raw, errors, places, places[pipeline.columns.position], int(edges[-1]))
    sliced = [
        [
            table[:, start:stop].astype(source.quantity.float_type)
            for source, start, stop in zip(selection.sources, edges, edges[1:], strict=False)
        ]
        for table in tables
    ]
    if not selection.is_lazy and (
        raw.place == "memory" or all(isinstance(source.table.data, np.ndarray) for source in selection.sources)
    ):
        sliced = [[computed(table) for table in each] for each in sliced]
    return Filling(model, sliced[0], sliced[1], cv_rmse)


def _tables(
    prepared: Anomalies, raw: Store, errors: Store, raw_places: np.ndarray, places: np.ndarray, size: int
) -> tuple[da.Array, da.Array]:
    """Observed values come from the raw copy, so that they are the input's to the last bit."""
    height = block_rows(size, raw.budget)
    terms = np.concatenate([part.terms for part in prepared.preprocessing.variables])[np.argsort(prepared.order)]
    filled, design = prepared.store.lazy(height), prepared.design
    if terms.size:
        filled = da.blockwise(
            _with_baseline, "ij", filled, "ij",
            wrap(design.basis, (height, -1)), "it", wrap(design.groups, (height,)), "i",
            wrap(terms, terms.shape), "jgt",
            concatenate=True, meta=filled._meta, name=f"filled-{uuid.uuid4().hex}",
        )  # fmt: skip
    observed = on_grid(raw.lazy(height), raw_places, size)
    estimate, spread = (
        on_rows(on_grid(each, places, size), prepared.rows, raw.n_rows) for each in (filled, errors.lazy(height))
    )
    missing = da.isnan(observed)
    return da.where(missing, estimate, observed), da.where(missing, spread + 0 * estimate, 0)


def _with_baseline(anomalies: np.ndarray, basis: np.ndarray, groups: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return (anomalies + evaluate(basis, groups, terms)).astype(anomalies.dtype)
