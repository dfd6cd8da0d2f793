"""From PCs back to the field, with what was removed put back."""

import uuid
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout, scatter
from eofkit._coordinates.pairing import pair, runs, shifted, usual_step
from eofkit._errors import Code, EofError, counted, notes, recording, warn
from eofkit._io.chunking import block_bytes, slab_shape
from eofkit._linalg.least_squares import evaluate
from eofkit._linalg.rows import windows
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import FittedVariable, Labelled
from eofkit._storage.budget import budget
from eofkit._storage.plan import wrap
from eofkit._storage.reading import computed


def reconstruct(
    model: Model, pcs: xr.DataArray | None, anomalies: bool, chunks: Any, memory: str | int | None
) -> Labelled:
    preprocessing = model.preprocessing
    samples, time, series = preprocessing.samples, preprocessing.time, model.pcs
    if pcs is not None:
        model, pcs = _named_modes(model, pcs)
        samples, time, series = labelled_series(model, pcs)
    maps = model.patterns
    if model.method.is_coupled:  # each pattern is the regression on one PC alone, and the PCs are correlated
        maps = np.tensordot(np.linalg.inv(model.pc_covariance), maps, 1)
    if model.method.is_lagged:
        samples, series, maps = _unfolded(model, samples, time, series, is_given=pcs is not None)
    return synthesize(model, samples, time, series, maps.reshape(-1, maps.shape[-1]), anomalies, chunks, budget(memory))


@recording()
def synthesize(
    model: Model,
    samples: Layout,
    time: str | None,
    series: Any,
    maps: np.ndarray,
    anomalies: bool,
    chunks: Any,
    limit: int,
) -> Labelled:
    """The field `series @ maps` on these samples, plus the baseline and the spatial mean unless `anomalies`."""
    preprocessing = model.preprocessing
    restores = not anomalies and preprocessing.terms.constant
    basis, groups = (
        preprocessing.baseline_at(samples, time)
        if restores
        else (np.zeros((samples.size, 1)), np.zeros(samples.size, int))
    )
    size = samples.size * sum(
        part.quantity.space.size * part.quantity.float_type.itemsize for part in preprocessing.variables
    )
    is_lazy = chunks is not None or isinstance(series, da.Array) or size > limit // 2
    fields = []
    for part, own in zip(preprocessing.variables, preprocessing.split(maps), strict=True):
        quantity, space = part.quantity, part.quantity.space
        spatial_mean = np.zeros(samples.size) if anomalies else _spatial_mean(model, part, samples, time)
        lead = slab_shape(samples.shape, 8 * space.size, block_bytes(limit))
        lead_axes = tuple(f"sample {axis}" for axis in range(len(lead)))
        space_axes = {f"space {axis}": length for axis, length in enumerate(space.shape)}

        def by_sample(values: Any, lead: tuple[int, ...] = lead) -> da.Array:
            values = values.reshape(*samples.shape, -1)
            return values.rechunk((*lead, -1)) if isinstance(values, da.Array) else wrap(values, (*lead, -1))

        terms = part.terms if restores else np.zeros((len(part.cells), 1, 1))
        data = da.blockwise(
            partial(_block, space.shape, quantity.float_type), (*lead_axes, *space_axes),
            by_sample(series), (*lead_axes, "k"), by_sample(basis), (*lead_axes, "t"),
            by_sample(groups), (*lead_axes, "1"), by_sample(spatial_mean), (*lead_axes, "1"),
            wrap(own, own.shape), "kc", wrap(terms, terms.shape), "cgt", wrap(part.cells, (-1,)), "c",
            new_axes=space_axes, concatenate=True, name=f"reconstruct-{uuid.uuid4().hex}",
            meta=np.empty((0,) * (len(lead) + len(space_axes)), quantity.float_type),
        )  # fmt: skip
        attrs = (quantity.anomaly_attrs if anomalies else quantity.attrs) | ({"notes": notes()} if notes() else {})
        field = quantity.field(data if is_lazy else computed(data), samples, attrs)
        fields.append(field if chunks is None else field.chunk(_own_chunks(chunks, field)))
    return preprocessing.combine(fields)


def _own_chunks(chunks: Any, field: xr.DataArray) -> Any:
    return {dim: size for dim, size in chunks.items() if dim in field.dims} if isinstance(chunks, dict) else chunks


def _block(
    shape: tuple[int, ...],
    dtype: np.dtype,
    series: np.ndarray,
    basis: np.ndarray,
    groups: np.ndarray,
    spatial_mean: np.ndarray,
    maps: np.ndarray,
    terms: np.ndarray,
    cells: np.ndarray,
) -> np.ndarray:
    values = series.reshape(groups.size, -1) @ maps + spatial_mean.reshape(-1, 1)
    values = values + evaluate(basis.reshape(groups.size, -1), groups.ravel(), terms)
    values = (values if dtype.kind == "c" else values.real).astype(dtype)
    return scatter(values, cells, int(np.prod(shape))).reshape(*series.shape[:-1], *shape)


def _named_modes(model: Model, pcs: xr.DataArray) -> tuple[Model, xr.DataArray]:
    """The modes that `pcs` names, and its values for them."""
    if not isinstance(pcs, xr.DataArray) or ("mode" not in pcs.dims and "mode" not in pcs.coords):
        raise EofError(
            "pcs must be a DataArray with a 'mode' dimension or coordinate, as modes.pcs and modes.project() are."
        )
    pcs = pcs if "mode" in pcs.dims else pcs.expand_dims("mode")
    numbers = pcs["mode"].values if "mode" in pcs.coords else model.numbers
    if len(numbers) != pcs.sizes["mode"]:
        raise EofError(
            f"pcs has {pcs.sizes['mode']} unnumbered modes for {len(numbers)}. Number them: ",
            Code("pcs.assign_coords(mode=[1, 2, ...])"),
            ".",
        )
    shared = np.isin(numbers, model.numbers)  # all of a fit's PCs may be given to a subset of its modes
    return model.take(model.index_of(numbers[shared] if shared.sum() == len(model.numbers) else numbers)), pcs.isel(
        mode=shared
    )


def labelled_series(model: Model, pcs: xr.DataArray) -> tuple[Layout, str | None, Any]:
    """The samples of `pcs`, their time dimension, and its values as (sample, mode)."""
    free = tuple(str(dim) for dim in pcs.dims if dim != "mode")
    time = axes.find_time(free, pcs.coords.variables, strict=False, known=model.preprocessing.time)
    dims = sorted(free, key=lambda dim: dim == time)
    samples = Layout.of(pcs, dims, scalars=True)
    return samples, time, pcs.transpose(*dims, "mode").data.reshape(samples.size, -1)


def _spatial_mean(model: Model, part: FittedVariable, samples: Layout, time: str | None) -> np.ndarray:
    if part.spatial_mean is None:
        return np.zeros(samples.size)
    fitted = model.preprocessing
    values = np.full(samples.size, np.nan, part.spatial_mean.dtype)
    own = samples
    if time is None and fitted.time in samples.coords:  # a single map's date
        time = str(fitted.time)
        own = samples + Layout((time,), (1,), {})
        own = replace(own, coords=own.coords | {time: samples.coords[time].set_dims(time)})
    with suppress(EofError):
        mine, theirs = pair(own, time, fitted.samples, fitted.time, report=False)
        values[own.positions(mine)] = part.spatial_mean[fitted.samples.positions(theirs)]
    if samples is not fitted.samples and np.isnan(values).any():
        warn(
            "The spatial mean that was removed is known for the fitted samples only;"
            f" {counted(int(np.isnan(values).sum()), 'other')} come without it."
        )
    return np.nan_to_num(values)


def _unfolded(
    model: Model, samples: Layout, time: str | None, series: Any, is_given: bool
) -> tuple[Layout, Any, np.ndarray]:
    """Diagonal averaging as one product: each step is the mean of what the windows that cover it say."""
    if time is None:
        raise EofError("Extended modes reconstruct a record, so pcs needs a time dimension.")
    starts = np.arange(samples.size)
    if is_given:
        samples, steps = _lengthened(model, samples, time)
        starts = samples.positions({time: steps})
    at = windows(runs(samples, time, np.arange(samples.size)), len(model.lags), model.attrs["step"])
    offset = np.zeros_like(model.patterns[0]) if model.offset is None else model.offset
    maps = np.concatenate([model.patterns, offset[None]])

    def shares(pcs: np.ndarray) -> np.ndarray:
        first = scatter(np.c_[pcs, np.ones(len(pcs))].T, starts, samples.size).T[at[0]]
        known = ~np.isnan(first).any(axis=1)
        spread = np.zeros((samples.size, *maps.shape[:2]), first.dtype)
        for lag, rows in enumerate(at):
            spread[rows[known], :, lag] = first[known]
        count = spread[:, -1].real.sum(axis=1)
        return spread.reshape(samples.size, -1) / np.where(count > 0, count, np.nan)[:, None]

    if isinstance(series, da.Array):
        chunks = ((samples.size,), (maps.shape[0] * maps.shape[1],))
        return samples, series.rechunk(-1).map_blocks(shares, chunks=chunks, meta=series._meta), maps
    return samples, shares(series), maps


def _lengthened(model: Model, samples: Layout, time: str) -> tuple[Layout, np.ndarray]:
    """Add the steps that the last windows reach. Also gives where the old steps now stand."""
    span, size = int(model.lags[-1]), samples.sizes[time]
    others = samples.only(dim for dim in samples.dims if dim != time)
    name = axes.time_name(samples.coords, time) or time
    if name not in samples.coords:
        return others + Layout((time,), (size + span,), {}), np.arange(size)
    own, fitted = Layout((time,), (size,), {name: samples.coords[name]}), model.preprocessing.samples
    step = usual_step(fitted, model.preprocessing.time)
    stamps = [own.coords[name].values]
    known = np.sort(fitted.coords[name].values) if name in fitted.coords else stamps[0][:0]
    for run in runs(own, time, np.arange(size)):
        # Stamps in mid-month follow no simple rule, so the fitted record's own are used where it has them.
        place = np.flatnonzero(known.astype(str) == stamps[0][run[-1:]].astype(str))
        if len(place) and place[0] + span < len(known):
            stamps.append(known[place[0] + 1 :][:span])
        else:
            last = own.isel({time: run[-1:]})
            stamps += [shifted(last, time, lag, step).coords[name].values for lag in range(1, span + 1)]
    values, steps = np.unique(np.concatenate(stamps), return_inverse=True)
    return (
        others + Layout((time,), values.shape, {name: xr.Variable(time, values, own.coords[name].attrs)}),
        steps[:size],
    )
