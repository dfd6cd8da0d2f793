"""What the stores on this machine share, and the one that lives in memory."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from eofkit._storage.store import Scan, Store, Update, add
from eofkit._storage.threads import share_out, thread_count

Job = tuple[int, list[np.ndarray]]
# What one thread may hold while it works on a panel, in panels: copies, masks and double precision.
WORKING_PANELS = 6


class LocalStore(Store):
    """Runs the functions on threads; subclasses say where a panel is kept."""

    @abstractmethod
    def _get(self, index: int) -> np.ndarray: ...

    @abstractmethod
    def _put(self, index: int, panel: np.ndarray) -> None: ...

    def scan(self, function: Scan, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        return self._run(lambda index, args: function(self._get(index), *args), self._jobs(per_column))

    def update(self, function: Update, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        heights = set()

        def replace(index: int, args: list[np.ndarray]) -> tuple[Any, Any]:
            old = self._get(index)
            panel, summand, piece = function(old, *args)
            panel = panel.astype(self.dtype, copy=False)
            if not _is_same(panel, old):  # or else it stays shared with copies, and is not written again
                self._put(index, panel)
            self.widths[index] = panel.shape[1]
            heights.add(len(panel))
            return summand, piece

        results = self._run(replace, self._jobs(per_column))
        self.n_rows = heights.pop() if heights else self.n_rows
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the values themselves, since neither a scratch file nor the source need outlive it."""
        panels = self.scan(lambda panel: (None, panel))[1]
        return MemoryStore, (panels or [np.empty((self.n_rows, 0))], self.dtype, self.budget)

    def _run(self, function: Scan, jobs: Sequence[Job]) -> tuple[Any, list[Any]]:
        pieces = {}

        def work(share: Iterator[Job]) -> Any:
            total = None
            for index, args in share:
                summand, pieces[index] = function(index, args)
                total = add(total, summand)
                del summand  # a Gram matrix, say, which would stay beside the next one
            return total

        total = None
        for partial in share_out(work, jobs, self._threads()):
            total = add(total, partial)
        return total, [pieces[index] for index, _ in jobs]

    def _threads(self) -> int:
        if len(self.widths) == 1:
            return 1
        working = WORKING_PANELS * self.n_rows * max(self.widths) * self.dtype.itemsize
        return max(1, min(thread_count(), min(self.budget // 2, self.workspace) // (working + 1)))


def _is_same(new: np.ndarray, old: np.ndarray) -> bool:
    if new is old or new.shape != old.shape or new.flags.c_contiguous != old.flags.c_contiguous:
        return new is old
    # The first row nearly always tells.
    return all(np.array_equal(new[rows], old[rows], equal_nan=True) for rows in (slice(1), slice(None)))


class MemoryStore(LocalStore):
    place = "memory"

    def __init__(self, panels: Sequence[np.ndarray], dtype: np.dtype, budget: int) -> None:
        super().__init__(min(map(len, panels)), [panel.shape[1] for panel in panels], dtype, budget)
        self._panels = list(panels)

    def write(self, index: int, first_row: int, values: np.ndarray) -> None:
        self._panels[index][first_row : first_row + len(values)] = values

    def read_rows(self, rows: slice) -> np.ndarray:
        return np.hstack([panel[rows] for panel in self._panels if panel.shape[1]], dtype=self.dtype)

    def copy(self) -> Self:
        twin = self._twin()
        twin._panels = list(self._panels)
        return twin

    def close(self) -> None:
        super().close()
        self._panels = []

    def _get(self, index: int) -> np.ndarray:
        return self._panels[index].astype(self.dtype, copy=False)

    def _put(self, index: int, panel: np.ndarray) -> None:
        self._panels[index] = panel
