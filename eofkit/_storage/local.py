"""What the stores on this machine share, and the one that lives in memory."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from eofkit._storage.store import Scan, Store, Update, add
from eofkit._storage.threads import share_out, thread_count

Job = tuple[int, list[np.ndarray]]
# What one thread may hold while it works on a strip, in strips: copies, masks and double precision.
WORKING_STRIPS = 6


class LocalStore(Store):
    """Runs the functions on threads; subclasses say where a strip is kept."""

    def __init__(self, n_rows: int, widths: Sequence[int], dtype: np.dtype, budget: int) -> None:
        super().__init__(n_rows, widths, dtype, budget)
        self._own: set[int] = set()  # the strips in memory that no one else holds, which may be overwritten

    @abstractmethod
    def _get(self, index: int) -> np.ndarray: ...

    @abstractmethod
    def _put(self, index: int, strip: np.ndarray) -> None: ...

    def scan(self, function: Scan, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        return self._run(lambda index, args: function(self._get(index), *args), self._jobs(per_column))

    def update(self, function: Update, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        heights = set()

        def replace(index: int, args: list[np.ndarray]) -> tuple[Any, Any]:
            old = self._get(index)
            strip, summand, piece = function(old, *args)
            strip = strip.astype(self.dtype, copy=False)
            if not _is_same(strip, old):  # or else it stays shared with copies, and is not written again
                self._put(index, strip)
            self.widths[index] = strip.shape[1]
            heights.add(len(strip))
            return summand, piece

        results = self._run(replace, self._jobs(per_column))
        self.n_rows = heights.pop() if heights else self.n_rows
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the values themselves, since neither a scratch file nor the source need outlive it."""
        strips = self.scan(lambda strip: (None, strip.copy()))[1]
        return MemoryStore, (strips or [np.empty((self.n_rows, 0))], self.dtype, self.budget)

    def _twin(self) -> Self:
        twin = super()._twin()
        self._own, twin._own = set(), set()
        return twin

    def _run(self, function: Scan, jobs: Sequence[Job]) -> tuple[Any, list[Any]]:
        pieces = {}

        def work(share: Iterator[Job]) -> Any:
            total, n_summands = None, 0
            for index, args in share:
                summand, pieces[index] = function(index, args)
                total = add(total, summand, in_place=n_summands > 1)  # until then it may be the function's own
                n_summands += summand is not None
                del summand  # a Gram matrix, say, which would stay beside the next one
            return total

        total = None
        for partial in share_out(work, jobs, self._threads()):
            total = add(total, partial)
        return total, [pieces[index] for index, _ in jobs]

    def _threads(self) -> int:
        if len(self.widths) == 1:
            return 1
        working = WORKING_STRIPS * self.n_rows * max(self.widths) * self.dtype.itemsize
        return max(1, min(thread_count(), min(self.budget // 2, self.workspace) // (working + 1)))


def _is_same(new: np.ndarray, old: np.ndarray) -> bool:
    if new is old or new.shape != old.shape or new.flags.c_contiguous != old.flags.c_contiguous:
        return new is old
    # The first row nearly always tells.
    return all(np.array_equal(new[rows], old[rows], equal_nan=True) for rows in (slice(1), slice(None)))


def in_place_of(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The new strip in the old one's memory. What one thread frees, the C library does not give to another."""
    if not (old.flags.c_contiguous and new.flags.c_contiguous and old.size // 2 < new.size <= old.size):
        return new
    reused = old.reshape(-1)[: new.size].reshape(new.shape)
    reused[...] = new
    return reused


class MemoryStore(LocalStore):
    place = "memory"

    def __init__(self, strips: Sequence[np.ndarray], dtype: np.dtype, budget: int) -> None:
        super().__init__(min(map(len, strips)), [strip.shape[1] for strip in strips], dtype, budget)
        self._strips = list(strips)

    @classmethod
    def unfilled(cls, n_rows: int, widths: Sequence[int], dtype: np.dtype, budget: int) -> Self:
        return cls([np.broadcast_to(np.zeros((), dtype), (n_rows, width)) for width in widths], dtype, budget)

    def allocate(self, index: int, width: int) -> None:
        self._strips[index], self.widths[index] = np.empty((self.n_rows, width), self.dtype), width
        self._own.add(index)

    def write(self, index: int, first_row: int, values: np.ndarray) -> None:
        self._strips[index][first_row : first_row + len(values)] = values

    def read(self, index: int, rows: slice) -> np.ndarray:
        return self._strips[index][rows]

    def read_rows(self, rows: slice) -> np.ndarray:
        return np.hstack([strip[rows] for strip in self._strips if strip.shape[1]], dtype=self.dtype)

    def copy(self) -> Self:
        twin = self._twin()
        twin._strips = list(self._strips)
        return twin

    def close(self) -> None:
        super().close()
        self._strips = []

    def _get(self, index: int) -> np.ndarray:
        return self._strips[index].astype(self.dtype, copy=False)

    def _put(self, index: int, strip: np.ndarray) -> None:
        self._strips[index] = in_place_of(self._strips[index], strip) if index in self._own else strip
