"""Maps of another field's regression on the PCs, with the false discovery rate controlled (Wilks 2016)."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
import xarray as xr

from eofkit._checks import fraction
from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.pairing import pair
from eofkit._coordinates.variables import pick
from eofkit._errors import Code, EofError, notes, recording
from eofkit._model.model import Model, neighbours, persistence
from eofkit._preprocessing.frames import table_field
from eofkit._preprocessing.options import FILTERS, Options
from eofkit._preprocessing.pipeline import finish, read
from eofkit._preprocessing.replay import fitted_options, own_options
from eofkit._preprocessing.selection import select


@recording()
def regress(model: Model, field: Any, alpha: float, prepare: bool, memory: str | int | None) -> xr.Dataset:
    model.require_real("regress")
    alpha, fitted = fraction("alpha", alpha), model.preprocessing
    field = _one_field(model, field)
    if field.dtype.kind == "c":
        raise EofError("regress needs a real field. Regress field.real and field.imag apart.")
    options = _options(model, field, prepare, memory)
    selection = select(field, options)
    starts = model.window_starts(fitted.samples, fitted.time)
    samples, pcs = fitted.samples.isel(starts), model.pcs[fitted.samples.positions(starts)]
    mine, theirs = pair(samples, fitted.time, selection.analysed, selection.time)
    pcs = pcs[samples.positions(mine)]
    selection = selection.narrowed(theirs, options)
    options = own_options(options, selection)
    with read(selection, options, 4 * len(model.numbers), keep_gaps=True) as data:
        rows = data.has_samples & ~np.isnan(pcs[:, 0])
        if rows.sum() < 4:
            raise EofError(
                f"The field and the PCs share {rows.sum()} samples with values, and a regression needs 4. Give a longer"
                " overlap."
            )
        prepared = finish(data.only_samples(rows))
    with prepared:
        preprocessing, pcs = prepared.preprocessing, pcs[prepared.rows]
        earlier, later = neighbours(preprocessing.samples, preprocessing.time, prepared.rows)
        pieces = prepared.store.scan(partial(_moments, pcs, earlier, later))[1]
    slope, correlation, count, memory_of_cell = (
        np.concatenate(each, axis=-1)[..., prepared.order] for each in zip(*pieces, strict=True)
    )
    is_constant = np.isinf(preprocessing.variables[0].scale)
    slope[:, is_constant], correlation[:, is_constant] = 0, np.nan

    shared_memory = np.clip(persistence(pcs, preprocessing, prepared.rows)[:, None] * memory_of_cell, 0, 1)
    effective = count * (1 - shared_memory) / (1 + shared_memory)
    p_value = scipy.special.betainc(np.maximum(effective - 2, 1e-6) / 2, 0.5, np.clip(1 - correlation**2, 0, 1))

    def label(values: np.ndarray, long_name: str, units: str | None = "1") -> Any:
        return preprocessing.label(values, model.mode_axis, "", long_name, units)

    discovered = np.array([_discoveries(each, alpha) for each in p_value])
    maps = {
        "slope": label(slope, f"regression of {field.name or 'the field'} on the PC", None),
        "correlation": label(correlation, "correlation with the PC"),
        "p_value": label(p_value, "two-sided p-value, from the effective sample size"),
        "significant": (
            (label(discovered, "") == 1).assign_attrs(long_name=f"significant at a false discovery rate of {alpha:g}")
        ),
    }
    return xr.Dataset(maps, attrs={"alpha": alpha, "n_samples": len(pcs), "notes": notes()})


def _one_field(model: Model, field: Any) -> xr.DataArray:
    if isinstance(field, xr.Dataset):
        name = model.preprocessing.variables[0].quantity.name
        return pick(field, name if name in field and not model.preprocessing.is_joint else None)
    if isinstance(field, pd.Series):
        return xr.DataArray(
            field.to_numpy(),
            {str(model.preprocessing.time): field.index.to_numpy()},
            model.preprocessing.time,
            field.name,
        )
    if isinstance(field, xr.DataArray):
        return field
    if model.preprocessing.samples.dims != ("sample",):
        raise EofError(f"A {type(field).__name__} has no dates to pair by. Pass an xarray DataArray.")
    return table_field(field)


def _options(model: Model, field: xr.DataArray, prepare: bool, memory: str | int | None) -> Options:
    """The field gets the steps in time that the PCs had, fitted to itself."""
    fitted = model.preprocessing
    time = axes.find_time(field.dims, field.coords.variables, known=fitted.time)
    if time is None:
        raise EofError(
            f"The field has no time dimension among {field.dims}. Rename its sample dimension to {fitted.time!r}."
        )
    if lacking := [dim for dim in fitted.samples.dims[:-1] if dim not in field.dims]:
        raise EofError(
            f"The PCs also run along {lacking}, which the field lacks. If it is the same for each, say so: ",
            Code("field.broadcast_like(modes.pcs.isel(mode=0, drop=True))"),
            ". Each copy then counts as a sample.",
        )
    options = Options(dim=(*fitted.samples.dims[:-1], time), weights=None, memory=memory)
    dates = axes.dates_of(Layout.of(field, [time]), time)
    if dates and dates.resolution != "yearly":
        options = replace(options, season=fitted.options.season, months=fitted.options.months)
    if not prepare:
        return options
    center = (fitted.options.center if fitted.time in fitted.group_dims else time) if fitted.group_dims else True
    shared = ("deseason", "detrend", "base_period", "regress_out", *FILTERS)
    return replace(options, center=center, **{name: getattr(fitted_options(fitted, memory), name) for name in shared})


def _moments(
    pcs: np.ndarray, earlier: np.ndarray, later: np.ndarray, panel: np.ndarray
) -> tuple[None, tuple[np.ndarray, ...]]:
    """Slope, correlation, count and lag-1 autocorrelation of each column, over the samples that it has."""
    known = ~np.isnan(panel)
    count = known.sum(axis=0)
    values = np.where(known, panel - np.sum(panel, axis=0, where=known, dtype=float) / count, 0)
    pcs = pcs - pcs.mean(axis=0)
    present = known[:, :1] if known.all() else known
    pc_squares = (pcs**2).T @ present - (pcs.T @ present) ** 2 / count
    products, squares = pcs.T @ values, (values**2).sum(axis=0)
    before, after = values[earlier] * known[later], values[later] * known[earlier]
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = np.where(count > 2, products / pc_squares, np.nan)
        correlation = np.clip(slope * np.sqrt(pc_squares / squares), -1, 1)
        memory = (before * after).sum(axis=0) / (np.linalg.norm(before, axis=0) * np.linalg.norm(after, axis=0))
    return None, (slope, correlation, count, np.nan_to_num(memory))


def _discoveries(p_values: np.ndarray, alpha: float) -> np.ndarray:
    """The procedure of Benjamini and Hochberg."""
    ordered = np.sort(p_values[~np.isnan(p_values)])
    passing = ordered[ordered <= alpha * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)]
    return p_values <= passing.max(initial=-1)
