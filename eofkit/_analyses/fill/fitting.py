"""A field with its gaps filled, each filled value with a standard error."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Unpack

import dask.array as da
import numpy as np
import xarray as xr

from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, counted, warn
from eofkit._io.chunking import block_rows
from eofkit._io.masking import declared_range
from eofkit._methods.decomposition import Truncation, decompose
from eofkit._methods.eof import Eof
from eofkit._methods.input import Input
from eofkit._model.model import Model
from eofkit._preprocessing.blocks import Blocks
from eofkit._preprocessing.options import OptionValues
from eofkit._preprocessing.pipeline import finish, read
from eofkit._preprocessing.selection import select
from eofkit._preprocessing.steps import missing
from eofkit._preprocessing.table import on_grid, on_rows
from eofkit._preprocessing.working import WorkingField
from eofkit._storage.reading import computed
from eofkit._storage.store import Store


@dataclass(frozen=True)
class Filling:
    """`fields` and `errors` hold a table for each variable, as (sample, cell of its whole space)."""

    model: Model
    fields: list[Any]
    errors: list[Any]
    cv_rmse: float

    @property
    def samples(self) -> Samples:
        """Those of the tables. The modes may be of some months only."""
        return self.model.preprocessing.record


def fill(
    source: Input, *, n_modes: int | None = None, variance: float | None = None, **options: Unpack[OptionValues]
) -> Filling:
    """Fill scattered gaps by probabilistic PCA, with a number of modes that cross-validation chooses.

    Filled values keep to the field's declared valid range. `n_modes`, `variance`, `months`, `regress_out` and the
    filters apply to the result's `modes` alone. `season`, `remove_spatial_mean` and `gaps` cannot be given.

    Parameters
    ----------
    {truncation}
    {options}

    Returns
    -------
    Filled
        The filled field, the standard error of each filled value, and the EOFs of the filled field.

    References
    ----------
    Tipping, M. E. and C. M. Bishop (1999). Probabilistic principal component analysis. Journal of the Royal
    Statistical Society B, 61, 611-622.

    Examples
    --------
    >>> import warnings, eofkit
    >>> air = eofkit.sample("a1b").air_temperature[:40, ::4, ::4].copy()
    >>> air[10, 2:4, 3:6] = float("nan")
    >>> with warnings.catch_warnings(action="ignore", category=eofkit.EofWarning):
    ...     filled = air.eof.fill()
    >>> int(filled.field.isnull().sum())
    0
    """
    parsed, wanted = source.options(options), Truncation.parse(n_modes, variance)
    for step in parsed.steps:
        if step.mixes_cells or step.changes_grid or (step.defines_samples and step.is_fitted_on_reading):
            raise _not_for_fill(step.settings[0].name)
    if parsed.gaps != "fill":
        raise _not_for_fill("gaps")
    selection, copies = select(source.fields, parsed), list[WorkingField]()
    with ExitStack() as stack, ExitStack() as reader:

        def copied(data: WorkingField) -> WorkingField:
            return replace(data, store=stack.enter_context(data.store.copy()))

        reading = read(
            selection, parsed, wanted.first(selection), copies=3, on_raw=lambda raw: copies.append(copied(raw))
        )
        # One variable may supply another's missing steps.
        data = missing.drop_missing(reader.enter_context(reading), any_variable=True)
        errors = copied(data).store
        data, report, size = missing.fill(data, errors)
        if report is None:
            errors.update(_zeros)
        # Later steps and the centring change their store, and the filled field is still to be read from this one.
        complete = replace(copied(data), has_values=np.ones_like(data.has_values), keep_gaps=True)
        field, error = _tables(data, copies[0], errors)
        model = decompose(finish(complete), wanted, Eof())
        stack.pop_all()  # the copies are freed only if something failed

    cv_rmse = np.nan if report is None else report.cv_rmse * (1 if selection.is_joint else np.sqrt(np.mean(size**2)))
    in_memory = errors.place == "memory" or all(isinstance(each.table.data, np.ndarray) for each in selection.sources)
    finished: Any = computed if in_memory and not selection.is_lazy else lambda table: table
    fields, spreads, first = [], [], 0
    for given, each in zip(
        [source.fields] if isinstance(source.fields, xr.DataArray) else source.fields, selection.sources, strict=True
    ):
        own, dtype = slice(first, first + each.quantity.space.size), each.quantity.float_type
        low, high = declared_range(given)
        values = field[:, own]
        if np.isfinite([low, high]).any():
            # A range may be left over from other units, so the observed values widen it.
            observed = da.where(error[:, own] > 0, np.nan, values)
            values = da.minimum(
                da.maximum(values, da.minimum(low, da.nanmin(observed))), da.maximum(high, da.nanmax(observed))
            )
        fields.append(finished(values.astype(dtype)))
        spreads.append(finished(error[:, own].astype(dtype)))
        first = own.stop
    return Filling(model, fields, spreads, float(cv_rmse))


def _not_for_fill(name: str) -> EofError:
    return EofError(
        "fill returns the field itself, so ",
        Option(name),
        " does not apply. Pass it to the analysis of the filled field.",
    )


def _tables(data: WorkingField, raw: WorkingField, errors: Store) -> tuple[da.Array, da.Array]:
    """Observed values come from the raw copy, so that they are the input's to the last bit."""
    lacking = np.zeros(len(data.columns.cell), bool)
    for values in (getattr(step, name) for step in data.steps for name in step.by_cell):
        unknown = np.isnan(values).reshape(len(values), -1)
        lacking |= (unknown & ~unknown.all(axis=0)).any(axis=1)
    if lacking.any():
        warn(
            f"In {counted(int(lacking.sum()), 'cell')}, a calendar month or a member has no value at all, and so no"
            " mean. Those gaps stay open."
        )
    edges = np.cumsum([0, *(each.quantity.space.size for each in data.selection.sources)])
    size, budget = int(edges[-1]), data.store.budget
    height = block_rows(size, budget)

    def on_samples(store: Store) -> Any:
        return on_rows(store.lazy(height), data.rows, data.samples.size)

    filled = Blocks(on_samples(data.store).astype(np.result_type(data.store.dtype, float)), data.samples, budget)
    for step in reversed(data.steps):
        filled = step.invert(filled)
    places, raw_places = (edges[each.columns.variable] + each.columns.cell for each in (data, raw))
    observed = on_grid(raw.store.lazy(height), raw_places, size)
    estimate, spread = (on_grid(each, places, size) for each in (filled.data, on_samples(errors)))
    is_gap = da.isnan(observed)
    return da.where(is_gap, estimate, observed), da.where(is_gap, spread + 0 * estimate, 0)


def _zeros(strip: np.ndarray) -> tuple[np.ndarray, None, None]:
    return np.zeros_like(strip), None, None
