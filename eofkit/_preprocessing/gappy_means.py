"""A mean over space whose gaps take their own climate and the anomaly of the other cells."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from scipy import sparse

from eofkit._coordinates.time.samples import Samples
from eofkit._io.chunking import block_bytes, slab_shape
from eofkit._io.masking import counting
from eofkit._preprocessing.block_means import Means, axes_first, in_blocks
from eofkit._storage.plan import wrap
from eofkit._storage.reading import compute_here, computed

_N_SECTORS = {1: 8, 2: 4}  # along each axis, by the number of axes


class CellsInTime(NamedTuple):
    """Each cell's mean and standard deviation in time, and when it has values."""

    mean: xr.DataArray
    std: xr.DataArray
    months: xr.DataArray  # a bit for each calendar month in which it has values
    month_shares: np.ndarray  # of the time steps


class GappyMeans(NamedTuple):
    values: Any
    coverage: np.ndarray | None  # of each mean's unmasked area, if gaps come and go
    cells: CellsInTime


def means_of_anomalies(field: xr.DataArray, areas: xr.DataArray, steps: Samples, budget: int) -> GappyMeans:
    """Over the dimensions of `areas`, computed now.

    Gaps that come and go would turn a gradient into variance, so where there are such, the field is read twice more:
    for each cell's monthly means, and for the mean of the departures from them. A mean is missing where it has under
    half of its median area, and that lies in at most half of its sectors: one side says little about the rest.
    """
    time, dims = steps.time, tuple(map(str, areas.dims))
    data = axes_first(field, dims, time, budget, is_regridded=True)
    whole = sparse.csr_array(areas.values.reshape(1, -1) / (areas.values.sum() or 1))
    mean = partial(in_blocks, n_axes=len(dims), means=Means.of_one_part_each(whole, (1,)), budget=budget)
    order, known = [*dims, *(dim for dim in field.dims if dim not in dims)], ~da.isnan(data)
    weights, filled = _month_weights(steps), da.where(known, data, 0)
    sums = [_sum_in_time(each, weights, order, time) for each in ([filled], [filled, filled.conj()], [known])]
    with counting():
        values, shares, *totals, count = compute_here(mean(data)[0], mean(known.astype("f4"))[0], *sums)
    in_time, squares = (each / np.where(count, count, np.nan) for each in totals)
    std = np.sqrt(np.maximum(squares.real - abs(in_time) ** 2, 0))
    usual = da.from_array(in_time.astype(values.dtype), sums[0].chunks)
    usual = usual[tuple(None if dim == time else slice(None) for dim in order)]
    month = steps.dates.month - 1 if steps.dates else np.zeros(steps.n_steps, int)
    months, index = np.unique(month, return_inverse=True)
    bits = (1 << months).astype("i2")
    seen = np.where(count > 0, bits.sum(dtype="i2"), 0)
    is_unmasked = (~da.isnan(usual)).astype("f4")
    unmasked_share = computed(mean(is_unmasked)[0])
    coverage = None
    if ((shares > 0) & (shares < unmasked_share - 1e-6)).any():
        axis = order.index(time)
        monthly = _monthly_means(data, index, axis, values.dtype)
        seen = np.moveaxis(~np.isnan(monthly), axis, -1) @ bits
        cycle = da.from_array(monthly, (*data.chunks[:axis], -1, *data.chunks[axis + 1 :]))
        sectors = _sectors(areas.shape).multiply(whole).tocsr()
        by_sector = partial(mean, means=Means.of_one_part_each(sectors, sectors.shape[:1]))
        unmasked = da.nan_to_num(by_sector(is_unmasked))
        reached = da.tensordot(sectors.sum(axis=1), unmasked * (by_sector(known.astype("f4")) > 0), 1)
        values, climate, reach = compute_here(
            mean(_departures(data, cycle, index, axis))[0], mean(cycle - usual)[0] + mean(usual)[0], reached
        )
        values = values + climate.take(index, axis - len(dims))
        median = np.median(shares, axis - len(dims), keepdims=True)
        values[(shares < 0.4999 * median) & (reach < 0.5001 * unmasked_share)] = np.nan
        coverage = np.where(shares > 0, shares, np.nan) / unmasked_share
    if field.chunks is not None:
        values = wrap(values, slab_shape(values.shape, values.itemsize, block_bytes(budget)))
    by_cell = partial(xr.DataArray, dims=[dim for dim in order if dim != time])
    month_shares = np.bincount(month, minlength=12) / len(month)
    return GappyMeans(values, coverage, CellsInTime(by_cell(in_time), by_cell(std), by_cell(seen), month_shares))


def _monthly_means(data: da.Array, index: np.ndarray, axis: int, dtype: np.dtype) -> np.ndarray:
    """`index` numbers each time step's calendar month."""
    means = []
    for month in range(index.max() + 1):
        own = da.take(data, np.flatnonzero(index == month), axis)
        count = (~da.isnan(own)).sum(axis)
        means.append((da.nansum(own, axis, np.result_type(own, float)) / da.where(count, count, np.nan)).astype(dtype))
    return np.stack(compute_here(*means), axis)


def _sectors(shape: tuple[int, ...]) -> sparse.csr_array:
    """Which runs of neighbouring cells each cell belongs to, as (sector, flat position)."""
    counts = [min(size, _N_SECTORS[len(shape)]) for size in shape]
    along = [np.arange(size) * count // size for size, count in zip(shape, counts, strict=True)]
    sector = np.ravel_multi_index(np.ix_(*along), counts).ravel()
    return sparse.csr_array((np.ones(len(sector)), (sector, np.arange(len(sector)))))


def _departures(data: da.Array, monthly: da.Array, index: np.ndarray, axis: int) -> da.Array:
    def of_block(block: np.ndarray, means: np.ndarray, months: np.ndarray) -> np.ndarray:
        return block - means.take(months.ravel(), axis)

    months = da.from_array(index, (data.chunks[axis],))[(..., *[None] * (data.ndim - 1 - axis))]
    return da.map_blocks(of_block, data, monthly, months, chunks=data.chunks, dtype=np.result_type(data, monthly))


def _sum_in_time(factors: list[da.Array], weights: np.ndarray, order: list[Hashable], time: str | None) -> da.Array:
    """The weighted sum of their product, in double precision. `einsum` needs no copy of a block for that."""
    axes = list(range(len(order)))
    along = [order.index(time)] if time in order else []
    operands = [each for factor in factors for each in (factor, axes)]
    kept = [axis for axis in axes if axis not in along]
    dtype = np.result_type(*factors, float)
    return da.einsum(*operands, weights if along else weights[0], along, kept, dtype=dtype)


def _month_weights(steps: Samples) -> np.ndarray:
    """Weights with which every calendar month counts the same, unless the record has only part of one."""
    if not steps.time or not steps.dates:
        return np.ones(steps.n_steps)
    month = steps.dates.month
    steps_per_month = np.median(np.unique(steps.dates.months, return_counts=True)[1])
    return 1 / np.maximum(np.bincount(month)[month], steps_per_month)
