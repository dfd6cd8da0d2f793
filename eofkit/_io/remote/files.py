"""The bytes of a remote file. What was fetched for its header is kept, so that nothing is fetched twice."""

import gc
import io
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import numpy as np

from eofkit._io.remote.urls import Url

_BLOCK = 2**15
_MOST_KEPT = 256  # blocks
_REQUESTS_AT_ONCE = 8
_PAUSING = threading.Lock()
_paused: list[bool] = []


class RemoteFile:
    def __init__(self, url: Url) -> None:
        self._url, self._lock = url, threading.RLock()
        self._blocks: dict[int, bytes] = {}
        self._copy: Path | None = None
        self.size = url.state()[0]

    @staticmethod
    def of(url: Url) -> "RemoteFile":
        file = url.fetched.get("file") or url.fetched.setdefault("file", RemoteFile(url))
        with file._lock:
            if not file._blocks and not file._copy:
                file._start()
        return file

    def _start(self) -> None:
        """A server that knows no byte ranges sends the whole file, which is then kept in a scratch file."""
        data = (
            self._fetch(0, _BLOCK) if self.size > _BLOCK else self._url.ask(lambda system, path: system.cat_file(path))
        )
        self._blocks[0] = data[:_BLOCK]
        if len(data) != _BLOCK:
            self.size = len(data)
        if len(data) > _BLOCK:
            folder = dask.config.get("temporary-directory", None)
            # It is closed between reads, since a record may have more files than a process may hold open.
            with tempfile.NamedTemporaryFile(prefix="eofkit-", dir=folder, delete=False) as copy:
                weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
                copy.write(data)
            self._copy = Path(copy.name)

    def _fetch(self, start: int, stop: int) -> bytes:
        def whole(system: Any, path: str) -> bytes:
            if len(data := system.cat_file(path, start, stop)) < stop - start:
                raise EOFError
            return data

        return self._url.ask(whole)

    def read(self, start: int, size: int, *, keep: bool = False) -> bytes:
        stop = min(start + size, self.size)
        if self._copy:
            with self._copy.open("rb") as copy:
                copy.seek(start)
                return copy.read(size)
        if keep and size <= _BLOCK and start < stop and len(self._blocks) < _MOST_KEPT:
            for number in {start // _BLOCK, (stop - 1) // _BLOCK} - self._blocks.keys():
                self._blocks[number] = self._fetch(number * _BLOCK, min((number + 1) * _BLOCK, self.size))
        parts = []
        while start < stop:
            number, within = divmod(start, _BLOCK)
            if number in self._blocks:
                end = min((number + 1) * _BLOCK, stop)
                parts.append(self._blocks[number][within : within + end - start])
            else:
                end = min([stop, *(kept * _BLOCK for kept in list(self._blocks) if kept > number)])
                parts.append(self._fetch(start, end))
            if len(parts[-1]) != end - start:
                raise OSError(f"the server sent {len(parts[-1]):,} bytes where {end - start:,} were asked for")
            start = end
        return b"".join(parts)

    def fill(self, spans: Iterable[tuple[int, np.ndarray]]) -> Iterator[np.ndarray]:
        """Fill each buffer from its offset. Several requests wait for the network at once."""

        def one(span: tuple[int, np.ndarray]) -> np.ndarray:
            offset, buffer = span
            if len(data := self.read(offset, len(buffer))) < len(buffer):
                raise OSError("it ends early")
            buffer[:] = np.frombuffer(data, np.uint8)
            return buffer

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            yield from pool.map(one, spans)


class _Stream(io.RawIOBase):
    def __init__(self, file: RemoteFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(self._position, len(buffer), keep=True)
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)


@contextmanager
def stream(url: Url) -> Iterator[Any]:
    """A file object for reading the header.

    h5py holds a lock while it waits for bytes. Were the thread that fetches them to collect an h5py object as
    garbage, it would wait for that lock for ever.
    """
    with _PAUSING:
        _paused.append(gc.isenabled())
        gc.disable()
    try:
        yield _Stream(RemoteFile.of(url))
    finally:
        with _PAUSING:
            if _paused.pop():  # only the last to leave gets what the first found
                gc.enable()
