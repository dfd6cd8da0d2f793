"""Weighted means over some axes of a field, taken block by block as it is read. The whole field is never held.

Each block adds to the sums that it has a part in, and a mean is finished once all its blocks are in.
"""

import uuid
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from dask.array.core import slices_from_chunks
from dask.highlevelgraph import HighLevelGraph
from scipy import sparse

from eofkit._coordinates.layout import Layout, as_slice, scatter
from eofkit._io.chunking import block_bytes, slab_shape
from eofkit._io.masking import counting
from eofkit._preprocessing.screening import known_data, screened
from eofkit._storage.plan import working_type, wrap
from eofkit._storage.reading import computed, reporting_damage

_CACHED_VALUES = 2**17
_FAN_IN = 4


@dataclass(frozen=True)
class Means:
    """Each mean is a mix of parts, and each part is a weighted mean of the values that are not missing.

    A part is missing where those hold less than its `least` weight, and a mean is missing if any of its parts is.
    """

    weights: sparse.csr_array  # (part, flat position along the axes)
    least: np.ndarray
    mix: sparse.csr_array  # (mean, part); each takes the parts that follow those of the mean before it
    shape: tuple[int, ...]

    @staticmethod
    def of_one_part_each(weights: sparse.csr_array, shape: tuple[int, ...]) -> "Means":
        return Means(weights, np.zeros(prod(shape)), sparse.eye_array(prod(shape), format="csr"), shape)


class _Sums(NamedTuple):
    parts: np.ndarray
    total: np.ndarray  # (part, the other axes in one)
    weight: np.ndarray


def means_of(
    field: xr.DataArray,
    dims: tuple[str, ...],
    means: Means,
    time: str | None,
    budget: int,
    *,
    is_regridded: bool = False,
) -> Any:
    """The values of the means over `dims`, whose axes come first. They are lazy if the field is."""
    lazy = in_blocks(axes_first(field, dims, time, budget, is_regridded), len(dims), means, budget)
    if field.chunks is not None:
        return lazy
    with counting():
        return computed(lazy)


def axes_first(field: xr.DataArray, dims: tuple[str, ...], time: str | None, budget: int, is_regridded: bool) -> Any:
    with reporting_damage():
        data = field.data
    # A mean would hide a fill value.
    axis = field.dims.index(time) if time in field.dims else None
    spell = Layout.of(field, field.dims).spell
    data = screened(data, axis, "The field", spell, known_data(field), is_regridded=is_regridded)
    if field.chunks is None:
        data = np.asarray(data)
        data = wrap(data, slab_shape(data.shape, data.itemsize, block_bytes(budget)))
    axes = field.get_axis_num(dims)
    return data.transpose(*axes, *(each for each in range(data.ndim) if each not in axes))


def in_blocks(data: da.Array, n_axes: int, means: Means, budget: int) -> da.Array:
    name, others = f"means-{uuid.uuid4().hex}", data.chunks[n_axes:]
    dtype = working_type(prod((*means.shape, *data.shape[n_axes:])), data.dtype)
    positions, by_position = np.arange(means.weights.shape[1]).reshape(data.shape[:n_axes]), means.weights.tocsc()
    graph: dict[Any, Any] = {}
    tiles: dict[tuple[int, ...], np.ndarray] = {}  # the parts that each block along the axes adds to
    for tile, box in zip(np.ndindex(data.numblocks[:n_axes]), slices_from_chunks(data.chunks[:n_axes]), strict=True):
        if (weights := by_position[:, positions[box].ravel()]).nnz:
            tiles[tile], rows = np.unique(weights.indices, return_inverse=True)
            compact = sparse.csc_array((weights.data, rows.astype(weights.indptr.dtype), weights.indptr))
            # As a value of its own in the graph, it travels once to each worker.
            graph[f"weights-{name}", *tile] = _Weights(tiles[tile], compact.tocsr())

    # The result is cut along its first axis. A chunk ends where a block does, unless it would grow too large.
    per_row = prod(means.shape[1:])
    first_parts = means.mix.indptr[::per_row]
    height = max(1, block_bytes(budget) // (16 * per_row * prod(map(max, others))))
    starts = {int(np.searchsorted(first_parts, parts[0], "right")) - 1 for parts in tiles.values()}
    cuts = [row for ends in pairwise(sorted({0, *starts, means.shape[0]})) for row in range(*ends, height)]
    cuts.append(means.shape[0])
    sources: list[list[tuple[int, ...]]] = [[] for _ in cuts[1:]]
    for tile, touched in tiles.items():
        for chunk in np.unique(np.searchsorted(first_parts[cuts], touched, "right") - 1):
            sources[chunk].append(tile)

    for chunk, (start, stop) in enumerate(pairwise(cuts)):
        own = range(first_parts[start], first_parts[stop])
        mix = means.mix[start * per_row : stop * per_row, own.start : own.stop]
        shape = (stop - start, *means.shape[1:])
        graph[f"chunk-{name}", chunk] = _Chunk(own, means.least[own.start : own.stop], mix, shape, dtype)
    for rest in product(*(range(len(sizes)) for sizes in others)):
        sizes = tuple(each[index] for each, index in zip(others, rest, strict=True))
        for tile in tiles:
            graph[f"sums-{name}", *tile, *rest] = (_sums, (f"weights-{name}", *tile), (data.name, *tile, *rest))
        for chunk, own_tiles in enumerate(sources):
            key, sums = (f"chunk-{name}", chunk), [(f"sums-{name}", *tile, *rest) for tile in own_tiles]
            # They are added up in a tree, so that a year of hourly maps is never held at once.
            while len(sums) > _FAN_IN:
                groups = [sums[start : start + _FAN_IN] for start in range(0, len(sums), _FAN_IN)]
                sums = [(f"added-{name}", chunk, *rest, len(groups), number) for number in range(len(groups))]
                graph.update((each, (_added, key, *group)) for each, group in zip(sums, groups, strict=True))
            graph[name, chunk, *[0] * len(means.shape[1:]), *rest] = (partial(_finished, sizes), key, *sums)
    chunks = (tuple(np.diff(cuts).tolist()), *((size,) for size in means.shape[1:]), *others)
    layers = HighLevelGraph.from_collections(name, graph, dependencies=[data])  # type: ignore[list-item]
    return da.Array(layers, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


@dataclass(eq=False)
class _Weights:
    parts: np.ndarray
    matrix: sparse.csr_array  # (one of those parts, flat position in the block)
    _last: tuple[np.ndarray, sparse.csr_array, np.ndarray] | None = None

    def at(self, positions: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """The matrix with only the positions of this mask, and its rows' sums. Land is the same in every block."""
        last = self._last
        if last is None or not np.array_equal(last[0], positions):
            matrix = self.matrix
            if not positions.all():
                matrix = matrix.copy()
                matrix.data *= positions[matrix.indices]
                matrix.eliminate_zeros()
            last = self._last = positions, matrix, matrix.sum(axis=1)
        return last[1:]


@dataclass(frozen=True, eq=False)
class _Chunk:
    """Of the result: its parts, and how they make its means."""

    parts: range
    least: np.ndarray
    mix: sparse.csr_array
    shape: tuple[int, ...]
    dtype: np.dtype


def _sums(weights: _Weights, block: np.ndarray) -> _Sums:
    values = block.reshape(weights.matrix.shape[1], -1).astype(np.result_type(block, np.float32), copy=False)
    known = values == values
    rows, columns = known.any(axis=1), known.any(axis=0)
    # Land and empty maps are whole rows or columns, which need no mask: a column's NaN stays in that column.
    has_gaps = np.count_nonzero(known) < np.count_nonzero(rows) * np.count_nonzero(columns)
    matrix, full = (weights.matrix, np.empty(0)) if has_gaps else weights.at(rows)
    total = np.empty((len(weights.parts), values.shape[1]), np.result_type(values, float))
    weight = np.empty(total.shape) if has_gaps else np.outer(full, columns)
    width = max(1, _CACHED_VALUES // len(values))
    for start in range(0, values.shape[1], width):
        own = np.s_[:, start : start + width]
        if has_gaps:
            total[own], weight[own] = matrix @ _zero_filled(values[own], known[own]), matrix @ known[own]
        else:
            sums = matrix @ values[own]
            total[own] = sums if columns[own[1]].all() else _zero_filled(sums, columns[own[1]])
    return _Sums(weights.parts, total, weight)


def _zero_filled(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Multiplying the bits by 0 or 1 takes no branch, and so a third of the time of `where`."""
    if values.itemsize > 8:
        return np.where(known, values, 0)
    return (values.view(f"i{values.itemsize}") * known).view(values.dtype)


def _added(chunk: _Chunk, *sums: _Sums) -> _Sums:
    """For those of the chunk's parts that any of the sums holds."""
    parts = chunk.parts
    owns = [
        _Sums(*(values[slice(*np.searchsorted(each.parts, [parts.start, parts.stop]))] for values in each))
        for each in sums
    ]
    if len(owns) == 1:
        return owns[0]
    is_held = np.zeros(len(parts), bool)
    for each in owns:
        is_held[each.parts - parts.start] = True
    held = parts.start + np.flatnonzero(is_held)
    shape = len(held), owns[0].total.shape[1]
    total, weight = np.zeros(shape, owns[0].total.dtype), np.zeros(shape)
    for each in owns:
        rows = as_slice(np.searchsorted(held, each.parts))
        total[rows] += each.total
        weight[rows] += each.weight
    return _Sums(held, total, weight)


def _finished(sizes: tuple[int, ...], chunk: _Chunk, *sums: _Sums) -> np.ndarray:
    if not sums:
        return np.full(chunk.shape + sizes, np.nan, chunk.dtype)
    held, total, weight = _added(chunk, *sums)
    rows = held - chunk.parts.start
    is_enough = weight >= chunk.least[rows, None] - 1e-9
    with np.errstate(invalid="ignore"):  # too little weight makes it zero by zero
        means = total * is_enough / (weight * is_enough)
    if len(held) < len(chunk.parts):
        means = scatter(means.T, rows, len(chunk.parts)).T
    if chunk.mix.shape[0] < len(chunk.parts):
        means = chunk.mix @ means
    return means.astype(chunk.dtype, copy=False).reshape(chunk.shape + sizes)
