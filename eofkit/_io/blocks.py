"""A variable in any number of files as one dask array, with a task for each block rather than for each file."""

import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise
from math import lcm, prod
from typing import Any

import dask.array as da
import numpy as np
from dask.utils import format_bytes

from eofkit._errors import EofError
from eofkit._io.chunking import block_bytes, slab_shape
from eofkit._io.decoding import Decoding
from eofkit._io.masking import Tally, ValidRange
from eofkit._io.readers import File, Reader
from eofkit._storage.plan import MB

# Enough blocks to keep the threads busy, and for a selection to skip most of what it does not need.
_BLOCKS = 16
_MOST_TILES = 32
_SAMPLE = 50_000
# Real data does not pack this many bytes into one. A small variable may still be mostly unwritten.
_MOST_PACKED, _SMALL_VARIABLE, _SHORT_AXIS = 10**4, 10**11, 10**7


@dataclass(frozen=True)
class Stored:
    """A variable in one file."""

    file: File
    shape: tuple[int, ...]
    reader: Reader
    decoding: Decoding

    def __post_init__(self) -> None:
        declared, held = prod(self.shape) * self.decoding.stored.itemsize, (self.file.state or (-1,))[0]
        is_large = declared > _SMALL_VARIABLE or max(self.shape, default=0) > _SHORT_AXIS
        if is_large and declared > _MOST_PACKED * held >= 0:
            raise EofError(
                f"{self.file.path} has {format_bytes(held)}, but its header declares a variable of shape {self.shape},"
                f" or {format_bytes(declared)}. It is damaged or was never filled: write or copy it again."
            )


class JoinedArray:
    """Step `i` along `axis` is step `steps[i]` of `parts[owners[i]]`. Single maps lack that axis, which is then 0."""

    def __init__(
        self,
        parts: Sequence[Stored],
        shape: Sequence[int],
        axis: int,
        owners: np.ndarray,
        steps: np.ndarray,
        tally: Tally,
    ) -> None:
        self.shape, self.ndim = tuple(shape), len(shape)
        self.dtype = np.result_type(*{part.decoding.dtype for part in parts})
        self._parts, self._axis, self._owners, self._steps, self._tally = parts, axis, owners, steps, tally
        self._believed: set[ValidRange] = set()

    def on_dask(self, budget: int) -> da.Array:
        meta = np.empty((0,) * self.ndim, self.dtype)
        return da.from_array(self, self._blocks(budget), name=f"open-{uuid.uuid4().hex}", meta=meta)

    def _blocks(self, budget: int) -> tuple[Any, ...]:
        """Blocks that split no stored chunk, so that each is read once.

        They grow in time and keep to the chunks in space, so that a region or level skips the others whole.
        """
        axis, itemsize = self._axis, self.dtype.itemsize
        limit = max(1, min(block_bytes(budget), prod(self.shape) * itemsize // _BLOCKS))
        slab = min(block_bytes(budget), max(limit, MB))
        forms = {(part.reader.chunks, part.shape) for part in self._parts}
        chunks = {
            form: (1,) * (self.ndim - len(form[1])) + (form[0] or slab_shape(form[1], itemsize, slab)) for form in forms
        }
        tile = [min(size, lcm(*each)) for size, *each in zip(self.shape, *chunks.values(), strict=True)]
        space = self.shape[:axis] + self.shape[axis + 1 :]
        del tile[axis]
        lengths = np.array([chunks[part.reader.chunks, part.shape][axis] for part in self._parts])
        most_cells = min(prod(space) // _MOST_TILES, limit // (itemsize * min(lengths.max(), self.shape[axis])))
        blocks: list[Any] = list(slab_shape(space, 1, int(most_cells), tile))

        most_steps = limit // (prod(blocks) * itemsize)
        is_edge = (np.diff(self._owners) != 0) | (np.diff(self._steps // lengths[self._owners]) != 0)
        cuts = [0]
        for edge, following in pairwise([*(np.flatnonzero(is_edge) + 1).tolist(), self.shape[axis]]):
            if following - cuts[-1] > most_steps:
                cuts.append(edge)
        blocks.insert(axis, tuple(np.diff([*cuts, self.shape[axis]]).tolist()))
        return tuple(blocks)

    def __getitem__(self, key: Any) -> np.ndarray:
        """Any NumPy index, since dask folds the user's selection into a block's."""
        box: list[range] = []
        rest: list[Any] = []
        for item in key if isinstance(key, tuple) else (key,):
            if item is None:
                rest.append(None)
            elif isinstance(item, slice):
                wanted = range(self.shape[len(box)])[item]
                rest.append(slice(None, None, 1 if wanted.step > 0 else -1))
                box.append(wanted[rest[-1]])
            else:
                positions = np.arange(self.shape[len(box)])[item]
                box.append(range(positions.min(), positions.max() + 1) if positions.size else range(0))
                rest.append(positions - box[-1].start)
        box += map(range, self.shape[len(box) :])
        counts: Counter[str] = Counter()
        values = self._read(box, lambda cause, number: counts.update({cause: number}))
        for cause, number in counts.items():
            self._tally.add((id(self), *box), values.size, cause, number)
        return values[(*rest, ...)]

    def _read(self, box: list[range], report: Callable[[str, int], None] | None) -> np.ndarray:
        """With no `report`, values outside the valid range are left as they are."""
        out = np.empty([len(each) for each in box], self.dtype)
        if not out.size:
            return out
        wanted = slice(box[self._axis].start, box[self._axis].stop, box[self._axis].step)
        owners, steps = self._owners[wanted], self._steps[wanted].tolist()
        edges = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(steps)]
        spans = [(self._parts[owners[start]], start, stop) for start, stop in pairwise(edges)]
        # Neighbouring files that are packed alike are decoded together, and in place where the type allows.
        for decoding, group in groupby(spans, lambda span: span[0].decoding):
            alike = list(group)
            first = alike[0][1]
            target = self._along(out, first, alike[-1][2])
            raw = target if decoding.stored == out.dtype else np.empty(target.shape, decoding.stored)
            for part, start, stop in alike:
                with part.file.reading():
                    self._read_part(part, box, steps[start:stop], self._along(raw, start - first, stop - first))
            (decoding if report else replace(decoding, valid=None)).apply_into(raw, target, report, self._judge)
        return out

    def _judge(self, valid: ValidRange) -> None:
        """The range masks most of one block. A sample of all its files tells a bad month from a wrong range."""
        if valid in self._believed:
            return
        steps = np.flatnonzero(np.array([part.decoding.valid == valid for part in self._parts])[self._owners])
        per_axis = int(_SAMPLE ** (1 / self.ndim))
        box = [range(size) for size in self.shape]
        box[self._axis] = range(steps[0], steps[-1] + 1)
        sample = self._read([each[:: len(each) // per_axis + 1] for each in box], None)
        if (outside := valid.outside(sample)) is not None:
            path = self._parts[self._owners[steps[0]]].file.path
            valid.require_plausible(sample, outside, f"{self._tally.label} in {path}")
        self._believed.add(valid)

    def _read_part(self, part: Stored, box: list[range], steps: list[int], out: np.ndarray) -> None:
        axis, read = self._axis, partial(part.reader.read, part.file.path)
        if len(part.shape) < self.ndim:
            read(box[1:], out[0, ...])
            return
        even = range(steps[0], steps[-1] + 1, max(1, steps[1] - steps[0]) if len(steps) > 1 else 1)
        if steps == list(even):
            read([*box[:axis], even, *box[axis + 1 :]], out)
            return
        box = [*box[:axis], range(min(steps), max(steps) + 1), *box[axis + 1 :]]
        covering = np.empty([len(each) for each in box], out.dtype)
        read(box, covering)
        out[...] = covering.take(np.subtract(steps, min(steps)), axis)

    def _along(self, array: np.ndarray, start: int, stop: int) -> np.ndarray:
        return array[(slice(None),) * self._axis + (slice(start, stop),)]
