"""The PCs of other data: the preprocessing is replayed, and the filters are applied."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.layout import Layout
from eofkit._errors import counted, deferred, notes, notice, recording, warn
from eofkit._io.masking import counting
from eofkit._model.fitted_season import require_fitted_season, require_no_cycle, require_no_diurnal_cycle
from eofkit._model.interpolation import DIAGNOSTICS, MaskedProduct
from eofkit._model.magnitudes import Size, far_from_zero, require_fitted_size
from eofkit._model.method import Projected
from eofkit._model.model import Model
from eofkit._model.unfiltered import Unfiltered, row_sums
from eofkit._preprocessing.replay import Mean, replay
from eofkit._preprocessing.unit_changes import refuse_unit_change
from eofkit._storage.reading import compute_here


def project(model: Model, field: Any, mean: Mean, memory: str | int | None, **settings: Any) -> xr.DataArray:
    pcs = apply_filters(
        model, field, mean, memory, model.filters, lambda found: found.values, model.named_axis, **settings
    )
    return described(pcs, "pcs", "principal component")


def described(array: xr.DataArray, name: str, long_name: str) -> xr.DataArray:
    array.name, array.attrs = name, {"long_name": long_name, "units": "1"} | array.attrs
    return array


@recording()
def apply_filters(
    model: Model,
    field: Any,
    mean: Mean,
    memory: str | int | None,
    filters: np.ndarray,
    conclude: Callable[[Projected], np.ndarray],
    trailing: Layout,
    min_coverage: float = 0,
    **settings: Any,
) -> xr.DataArray:
    """Apply `filters`, and label what `conclude` makes of them. On dask input, some warnings wait for the values."""
    new = replay(model.preprocessing, field, mean, memory, partial(row_sums, model.preprocessing, mean), **settings)
    samples = new.anomalies.samples
    model.method.check_projection(samples)
    if mean == "fitted":
        require_fitted_season(model, samples)
    product = MaskedProduct.of(model, filters)
    width, dtype = len(product.filters) + len(DIAGNOSTICS), np.result_type(filters, new.anomalies.data.dtype)
    sums = [new.anomalies.map(product, width=width, dtype=dtype).data.rechunk(-1)]
    unfiltered = None
    if new.raw and new.anomalies.carried is not None:
        unfiltered = Unfiltered(model, new.raw, mean, new.has_units, new.is_filtered)
        sums.append(new.anomalies.carried.sum(axis=0, keepdims=True))
    elif new.raw and mean == "fitted":
        sums.append(
            new.raw.map(partial(_raw_energy, product, far_from_zero(model)), width=4, dtype=float).data.sum(
                axis=0, keepdims=True
            )
        )
    if new.lacking:
        notice(f"The data lacks {' and '.join(new.lacking)}, so optimal interpolation of the rest gives the PCs.")
    present = np.array([str(each.quantity.name) not in new.lacking for each in model.preprocessing.variables])
    expected = product.area[present[model.preprocessing.owner]].sum() / product.area.sum()
    has_units, has_valid_range, every_step = new.has_units, new.has_valid_range, bool(settings.get("every_step"))

    def finish(sums: np.ndarray, raw: np.ndarray | None = None) -> np.ndarray:
        if unfiltered and raw is not None:
            unfiltered.check(raw)
            raw = None
        values = sums[:, : -len(DIAGNOSTICS)].reshape(len(sums), len(filters), -1)
        coverage, energy = sums[:, -len(DIAGNOSTICS) :].real.T
        is_sparse = coverage / expected < min_coverage - 1e-9
        values = np.where(is_sparse[:, None, None], np.nan, values)
        rows = np.flatnonzero(~np.isnan(values[:, 0, 0]))
        _report_coverage(model, coverage / expected, rows, min_coverage)
        if len(rows):
            if mean == "fitted":
                require_no_cycle(model, samples, rows, values[rows, 0, 0])
            require_no_diurnal_cycle(model, samples, rows, values[rows, :, 0])
            raw_energy, has_negatives = (np.inf, True) if raw is None else (raw[0, 0] / raw[0, 1], raw[0, 2] > 0)
            size = Size(energy[rows] / coverage[rows], raw_energy, has_negatives, has_units, every_step)
            require_fitted_size(model, samples, size, mean, n_zeros=0 if raw is None else int(raw[0, 3]))
            if raw is not None and not has_valid_range:
                largest = np.sqrt(size.energy.max() / (product.metric**2).sum())
                may_spike = all(each.quantity.may_spike(largest) for each in model.preprocessing.variables)
                refuse_unit_change("The field", samples, rows, size.energy, may_spike=may_spike)
        return conclude(model.method.combine(model, filters, Projected(values, energy, coverage), samples))

    if new.anomalies.is_lazy:
        chunks, meta = ((samples.size,), (trailing.size,)), np.empty((0, 0), dtype)
        values = sums[0].map_blocks(
            deferred(finish), *sums[1:], chunks=chunks, meta=meta, name=f"pcs-{uuid.uuid4().hex}"
        )
    else:
        with counting():
            computed = compute_here(*sums)
        values = finish(*computed)
    labelled = (samples + trailing).label(values, None, {"notes": notes()} if notes() else {})
    return labelled.isel(model.method.dated_steps(samples))


def _raw_energy(product: MaskedProduct, nonzero: np.ndarray, block: np.ndarray, _: np.ndarray) -> np.ndarray:
    """Each row's weighted sum of squares, share of the area, having negative values, and zeros in `nonzero` cells."""
    lowest = block.real.min(axis=1)
    n_zeros = np.zeros(len(block)) if (lowest > 0).all() else ((block == 0) & nonzero).sum(axis=1)
    if not np.isnan(lowest).any():
        return np.c_[product.energy(block), np.ones(len(block)), lowest < 0, n_zeros]
    missing = np.isnan(block)
    values = np.where(missing, 0, block)
    area = ~missing @ product.area / product.area.sum()
    return np.c_[product.energy(values), area, values.real.min(axis=1) < 0, n_zeros]


def _report_coverage(model: Model, coverage: np.ndarray, rows: np.ndarray, min_coverage: float) -> None:
    partial_rows = rows[coverage[rows] < 1 - 1e-9]
    if len(partial_rows):
        warn(
            f"Cells are missing in {counted(len(partial_rows), 'sample')} of {len(coverage):,}: the coverage there is"
            f" {coverage[partial_rows].mean():.1%} of the fitted area on average, and"
            f" {coverage[partial_rows].min():.1%} at least. Their PCs come from optimal interpolation of the rest,"
            " which damps those that it hardly determines."
            + (
                " Coupled modes are more sensitive to gaps than EOFs; fill the gaps first, with .eof.fill()."
                if model.method.is_coupled
                else ""
            )
        )
    if len(rows) < len(coverage):
        lack = f"values in under {min_coverage:.0%} of the fitted area" if min_coverage else "no values"
        warn(f"{counted(len(coverage) - len(rows), 'sample')} of {len(coverage):,} had {lack}; they give NaN.")
