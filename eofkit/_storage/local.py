"""Stores on this machine: in memory, in a scratch file, or read again from the source."""

import tempfile
import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from dask.utils import format_bytes

from eofkit._errors import EofError, Option
from eofkit._storage.store import Scan, Store, Update, add
from eofkit._storage.threads import share_out, thread_count

Job = tuple[int, list[np.ndarray]]
# What one thread may hold while it works on a panel, in panels: copies, masks and double precision.
WORKING_PANELS = 6


class LocalStore(Store):
    """Runs the functions on threads; subclasses say where a panel is kept."""

    def __init__(self, n_rows: int, widths: Sequence[int], dtype: np.dtype, budget: int) -> None:
        super().__init__(n_rows, widths, dtype, budget)
        self._lock = threading.Lock()

    @abstractmethod
    def _get(self, index: int) -> np.ndarray: ...

    @abstractmethod
    def _put(self, index: int, panel: np.ndarray) -> None: ...

    def scan(self, function: Scan, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        return self._run(lambda index, args: function(self._get(index), *args), self._jobs(per_column))

    def update(self, function: Update, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        heights = set()

        def replace(index: int, args: list[np.ndarray]) -> tuple[Any, Any]:
            panel, summand, piece = function(self._get(index), *args)
            self._put(index, panel.astype(self.dtype, copy=False))
            self.widths[index] = panel.shape[1]
            heights.add(len(panel))
            return summand, piece

        results = self._run(replace, self._jobs(per_column))
        self.n_rows = heights.pop() if heights else self.n_rows
        return results

    def _run(self, function: Scan, jobs: Sequence[Job]) -> tuple[Any, list[Any]]:
        pieces = {}

        def work(share: Iterator[Job]) -> Any:
            total = None
            for index, args in share:
                summand, pieces[index] = function(index, args)
                total = add(total, summand)
            return total

        total = None
        for partial in share_out(work, jobs, self._threads()):
            total = add(total, partial)
        return total, [pieces[index] for index, _ in jobs]

    def _threads(self) -> int:
        if len(self.widths) == 1:
            return 1
        working = WORKING_PANELS * self.n_rows * max(self.widths) * self.dtype.itemsize
        return max(1, min(thread_count(), self.budget // (2 * working + 1)))


class MemoryStore(LocalStore):
    place = "memory"

    def __init__(self, panels: Sequence[np.ndarray], dtype: np.dtype, budget: int) -> None:
        super().__init__(min(map(len, panels)), [panel.shape[1] for panel in panels], dtype, budget)
        self._panels = list(panels)

    def write(self, index: int, first_row: int, values: np.ndarray) -> None:
        self._panels[index][first_row : first_row + len(values)] = values

    def read_rows(self, rows: slice) -> np.ndarray:
        return np.hstack([panel[rows] for panel in self._panels if panel.shape[1]], dtype=self.dtype)

    def copy(self) -> Store:
        return MemoryStore(self._panels, self.dtype, self.budget)

    def close(self) -> None:
        super().close()
        self._panels = []

    def _get(self, index: int) -> np.ndarray:
        return self._panels[index].astype(self.dtype, copy=False)

    def _put(self, index: int, panel: np.ndarray) -> None:
        self._panels[index] = panel


class ScratchStore(LocalStore):
    """The file has no name, so the system frees it however the process ends.

    It is read and written, not mapped: mapped pages would count against the process's memory.
    """

    place = "scratch file"

    def __init__(self, n_rows: int, widths: Sequence[int], dtype: np.dtype, budget: int, folder: str) -> None:
        super().__init__(n_rows, widths, dtype, budget)
        self._offsets = np.cumsum([0, *widths]) * n_rows * dtype.itemsize
        self._folder = folder
        self._file = tempfile.TemporaryFile(prefix="eofkit-", dir=folder, buffering=0)  # noqa: SIM115

    def write(self, index: int, first_row: int, values: np.ndarray) -> None:
        data = np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8)
        offset = int(self._offsets[index]) + first_row * values.shape[1] * self.dtype.itemsize
        try:
            with self._lock:
                self._file.seek(offset)
                while len(data):
                    data = data[self._file.write(data.data) :]
        except OSError as error:
            raise EofError(
                f"The scratch file in {self._folder} cannot be written ({error.strerror}); it needs "
                f"{format_bytes(int(self._offsets[-1]))} of disk space. Free some, point dask's "
                "'temporary-directory' setting at a larger disk, or raise ",
                Option("memory"),
                ".",
            ) from error

    def read_rows(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.n_rows)
        return np.hstack([self._read(index, start, stop) for index in range(len(self.widths))])

    def copy(self) -> Store:
        twin = ScratchStore(self.n_rows, self.widths, self.dtype, self.budget, self._folder)
        for index in range(len(self.widths)):
            twin._put(index, self._get(index))
        return twin

    def close(self) -> None:
        super().close()
        self._file.close()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def _read(self, index: int, start: int, stop: int) -> np.ndarray:
        values = np.empty((stop - start, self.widths[index]), self.dtype)
        data = values.reshape(-1).view(np.uint8)
        with self._lock:
            self._file.seek(int(self._offsets[index]) + start * self.widths[index] * self.dtype.itemsize)
            while len(data):
                count = self._file.readinto(data.data)
                if not count:
                    raise EofError(f"The scratch file in {self._folder} ends early. Check that disk.")
                data = data[count:]
        return values

    def _get(self, index: int) -> np.ndarray:
        return self._read(index, 0, self.n_rows)

    def _put(self, index: int, panel: np.ndarray) -> None:
        self.write(index, 0, panel)
