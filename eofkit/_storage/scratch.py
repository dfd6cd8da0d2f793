"""The store for a matrix that exceeds the memory budget: the strips that do not fit are kept in scratch files."""

import os
import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from dask.utils import format_bytes

from eofkit._errors import EofError, Option
from eofkit._storage.local import LocalStore, in_place_of
from eofkit._storage.store import Update

# The system lets only one thread write to a file at a time, so the strips are dealt out to several.
_LANES = 4


class _File:
    """It has no name, so the system frees it however the process ends, and it closes with its last reference.

    It is read and written, not mapped: mapped pages would count against the process's memory.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(prefix="eofkit-", dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, offset: int, values: np.ndarray) -> None:
        data = values.reshape(-1).view(np.uint8)
        with self._lock:
            self._file.seek(offset)
            while len(data):
                data = data[self._file.write(data.data) :]

    def read(self, offset: int, values: np.ndarray) -> None:
        data = values.reshape(-1).view(np.uint8)
        while len(data):
            if hasattr(os, "preadv"):  # which lets threads read side by side; Windows lacks it
                count = os.preadv(self._file.fileno(), [data[: 2**30].data], offset)
            else:
                with self._lock:
                    self._file.seek(offset)
                    count = self._file.readinto(data.data)
            if not count:
                raise EofError(f"The scratch file in {self._folder} ends early. Check that disk.")
            data, offset = data[count:], offset + count


class ScratchStore(LocalStore):
    """Strips stay in memory up to `room` bytes, and the others go to disk.

    An update overwrites a strip where it lies, unless a copy of the store still needs it. Strips given as `views` of
    the user's arrays take no room until they are changed.
    """

    place = "scratch file"

    def __init__(
        self,
        n_rows: int,
        widths: Sequence[int],
        dtype: np.dtype,
        budget: int,
        folder: str,
        views: Sequence[np.ndarray] = (),
        room: int = 0,
    ) -> None:
        super().__init__(n_rows, widths, dtype, budget)
        # Every file of a lane has the same layout, with holes for land and for the strips that lie elsewhere.
        self._offsets = [0] * _LANES
        for width in widths:
            self._offsets.append(self._offsets[-_LANES] + width * n_rows * dtype.itemsize)
        self._folder, self._room, self._lock = folder, room, threading.Lock()
        self._sources: list[_File | np.ndarray] = [*views] or [np.empty(0)] * len(widths)
        self._targets = [] if views else self._new_files()
        self._held = [0] * len(widths)  # each strip's bytes of the room
        self._relatives = weakref.WeakSet([self])

    def allocate(self, index: int, width: int) -> None:
        self._sources[index] = np.empty(0)
        is_held = self._hold(index, self.n_rows * width * self.dtype.itemsize)
        self._sources[index] = np.empty((self.n_rows, width), self.dtype) if is_held else self._targets[index]
        self.widths[index] = width
        self._own.add(index)

    def write(self, index: int, first_row: int, values: np.ndarray) -> None:
        source = self._sources[index]
        if isinstance(source, np.ndarray):
            source[first_row : first_row + len(values)] = values
            return
        try:
            source.write(self._offset(index, first_row, values.shape[1]), np.ascontiguousarray(values, self.dtype))
        except OSError as error:
            raise EofError(
                f"The scratch file in {self._folder} cannot be written ({error.strerror}); it needs up to "
                f"{format_bytes(sum(self._offsets[-_LANES:]))} of disk space. Free some, point dask's "
                "'temporary-directory' setting at a larger disk, or raise ",
                Option("memory"),
                ".",
            ) from error

    def read(self, index: int, rows: slice) -> np.ndarray:
        source = self._sources[index]
        if isinstance(source, np.ndarray):
            return source[rows].astype(self.dtype, copy=False)
        start, stop, _ = rows.indices(self.n_rows)
        values = np.empty((stop - start, self.widths[index]), self.dtype)
        source.read(self._offset(index, start, values.shape[1]), values)
        return values

    def update(self, function: Update, *per_column: np.ndarray) -> tuple[Any, list[Any]]:
        others = [store._sources for store in self._relatives if store is not self and store._sources]
        self._targets = [
            source if isinstance(source, _File) and all(other[index] is not source for other in others) else fresh
            for index, (source, fresh) in enumerate(zip(self._sources, self._new_files(), strict=True))
        ]
        try:
            return super().update(function, *per_column)
        finally:
            self._targets = []

    def read_rows(self, rows: slice) -> np.ndarray:
        return np.hstack([self.read(index, rows) for index, width in enumerate(self.widths) if width])

    def copy(self) -> Self:
        twin = self._twin()
        twin._sources, twin._held, twin._targets = list(self._sources), list(self._held), []
        self._relatives.add(twin)
        return twin

    def close(self) -> None:
        super().close()
        self._sources, self._targets = [], []

    def _new_files(self) -> list[_File]:
        """One for each strip."""
        lanes = [_File(self._folder) for _ in range(_LANES)]
        return [lanes[index % _LANES] for index in range(len(self.widths))]

    def _hold(self, index: int, size: int) -> bool:
        """Whether a strip of this size may stay in memory, in which case its room is taken."""
        with self._lock:
            fits = size <= self._room + self._held[index]
            self._room += self._held[index] - (size if fits else 0)
            self._held[index] = size if fits else 0
        return fits

    def _offset(self, index: int, row: int, width: int) -> int:
        return self._offsets[index] + row * width * self.dtype.itemsize

    def _get(self, index: int) -> np.ndarray:
        return self.read(index, slice(None))

    def _put(self, index: int, strip: np.ndarray) -> None:
        old = self._sources[index]
        if index in self._own and isinstance(old, np.ndarray):
            self._sources[index] = in_place_of(old, strip)
        elif self._hold(index, strip.nbytes):
            self._sources[index] = strip
        else:
            self._sources[index] = self._targets[index]
            self.write(index, 0, strip)
