"""Reading a box of one variable's stored numbers: by byte range where possible, and through a library where not.

The byte-range readers hold no lock and no open file, and reading, inflating and copying all release Python's own lock.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, Protocol

import deflate
import netCDF4
import numpy as np
import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from eofkit._errors import EofError
from eofkit._io.remote.files import RemoteFile, stream
from eofkit._io.remote.urls import InputPath, Url
from eofkit._locking import NETCDF_LOCK

Box = Sequence[range]  # a rising, non-empty range on each axis
# Reading this many unwanted bytes costs about as much as one more request.
_CHEAP_BYTES = 2**15
OWN_FILTERS = DEFLATE, SHUFFLE, FLETCHER32 = 1, 2, 3  # HDF5's numbers
_CHECKSUM_BYTES = 4
_CACHED_ITEMS = 2**17


@dataclass(frozen=True)
class File:
    """A file as it was when it was opened. A local Zarr store is a folder, and has no such state."""

    path: InputPath
    state: tuple[int, object] | None

    @staticmethod
    def of(path: InputPath) -> "File":
        if isinstance(path, Url):
            return File(path, path.state())
        return File(Path(os.path.abspath(path)), _state(path))  # noqa: PTH100

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Whatever goes wrong inside becomes an error that names the file."""
        try:
            yield
        except (MemoryError, Warning):
            raise
        except EofError:
            self._require_unchanged()
            raise
        except Exception as error:  # each format and codec has errors of its own
            self._require_unchanged()
            cause = str(getattr(error, "strerror", None) or error).partition("\n")[0].rstrip(".")
            raise EofError(f"{self.path} cannot be read ({cause}). It may be damaged: copy it again.") from error
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if _state(self.path) != self.state:
            raise EofError(f"{self.path} has been changed, moved or deleted since it was opened. Open it again.")


def _state(path: InputPath) -> tuple[int, object] | None:
    if isinstance(path, Url):
        return path.state(anew=True)
    try:
        status = path.stat()
    except OSError:
        return -1, -1
    return None if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_mtime_ns)


def open_binary(path: InputPath) -> Any:
    """A file object, as a context manager."""
    return stream(path) if isinstance(path, Url) else path.open("rb")


class Reader(Protocol):
    @property
    def chunks(self) -> tuple[int, ...] | None:
        """The shape of the pieces that can only be read whole, if there are such."""

    def read(self, path: InputPath, box: Box, out: np.ndarray) -> None: ...


@dataclass(frozen=True)
class ContiguousReader:
    """An uncompressed array. Its first axis may be interleaved with other variables, as NetCDF3's records are."""

    dtype: np.dtype
    offset: int
    strides: tuple[int, ...]
    chunks = None

    def read(self, path: InputPath, box: Box, out: np.ndarray) -> None:
        strides = [stride * each.step for stride, each in zip(self.strides, box, strict=True)]
        start = self.offset + sum(stride * each.start for stride, each in zip(self.strides, box, strict=True))
        # One request covers as many of the last axes as it can without much waste.
        split, span = len(box), self.dtype.itemsize
        while split:
            wider = span + strides[split - 1] * (len(box[split - 1]) - 1)
            if wider > 2 * span * len(box[split - 1]) + _CHEAP_BYTES:
                break
            split, span = split - 1, wider
        indices = list(np.ndindex(out.shape[:split]))
        offsets = [start + sum(i * stride for i, stride in zip(index, strides, strict=False)) for index in indices]
        if out.dtype == self.dtype and out.flags.c_contiguous and span * len(indices) == out.nbytes:
            list(_filled(path, zip(offsets, out.reshape(len(indices), -1).view(np.uint8), strict=True)))
            return
        spans = ((offset, np.empty(span, np.uint8)) for offset in offsets)
        for index, data in zip(indices, _filled(path, spans), strict=True):
            out[index] = np.ndarray(out.shape[split:], self.dtype, data, strides=strides[split:])


def c_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class ChunkReader:
    """HDF5 chunks. `index` has each one's offset, size (0 if never written) and a bit for each skipped filter."""

    dtype: np.dtype
    chunks: tuple[int, ...]
    index: np.ndarray
    filters: tuple[int, ...]  # among `OWN_FILTERS`, in the order in which they were applied
    fill: Any

    def read(self, path: InputPath, box: Box, out: np.ndarray) -> None:
        itemsize, written = self.dtype.itemsize, []
        for parts in product(*map(_crossed, box, self.chunks)):
            position, inside, target = zip(*parts, strict=True)
            offset, size, skipped = self.index[position].tolist()
            if size:
                written.append((offset, size, skipped, inside, target))
            else:
                out[target] = self.fill
        out_bytes = out[..., None].view(np.uint8)
        if not self.dtype.isnative:
            out_bytes = out_bytes[..., ::-1]
        spans = ((offset, np.empty(size, np.uint8)) for offset, size, *_ in written)
        for (_, _, skipped, inside, target), stored in zip(written, _filled(path, spans), strict=True):
            filters = [each for place, each in enumerate(self.filters) if not skipped >> place & 1]
            if filters[:1] == [SHUFFLE]:  # undone on the way into `out`
                planes = self._unfiltered(stored, filters[1:]).reshape(itemsize, *self.chunks)
                _unshuffle(planes[(slice(None), *inside)], out_bytes[target])
            else:
                out[target] = self._unfiltered(stored, filters).view(self.dtype).reshape(self.chunks)[inside]

    def _unfiltered(self, data: np.ndarray, filters: list[int]) -> np.ndarray:
        itemsize = self.dtype.itemsize
        n_bytes = prod(self.chunks) * itemsize
        for each in reversed(filters):
            if each == DEFLATE:  # which verifies the stream's own checksum
                data = np.frombuffer(deflate.zlib_decompress(data, n_bytes + _CHECKSUM_BYTES), np.uint8)
            elif each == FLETCHER32:
                from numcodecs.fletcher32 import Fletcher32  # slow to import

                data = np.frombuffer(Fletcher32().decode(data), np.uint8)
            else:  # a checksum that fills no whole item stays at the end
                shuffled, data, whole = data, np.empty_like(data), len(data) // itemsize * itemsize
                _unshuffle(shuffled[:whole].reshape(itemsize, -1), data[:whole].reshape(-1, itemsize))
                data[whole:] = shuffled[whole:]
        if len(data) != n_bytes:
            raise OSError(f"a chunk has {len(data):,} bytes instead of {n_bytes:,}")
        return data


def _unshuffle(planes: np.ndarray, out: np.ndarray) -> None:
    """All first bytes come first, then all second bytes. A copy for each is far faster than a transpose."""
    if planes[0].size > _CACHED_ITEMS and planes.ndim > 2:
        step = max(1, _CACHED_ITEMS * len(out) // planes[0].size)
        for start in range(0, len(out), step):
            rows = start if step == 1 else slice(start, start + step)
            _unshuffle(planes[:, rows], out[rows])
        return
    for byte, plane in enumerate(planes):
        out[..., byte] = plane


def _crossed(wanted: range, size: int) -> list[tuple[int, slice, slice]]:
    """Each chunk that holds some of the range: its number, the part of it, and that part's place in the range."""
    parts, done = [], 0
    while done < len(wanted):
        chunk, first = divmod(wanted[done], size)
        count = min(len(range(first, size, wanted.step)), len(wanted) - done)
        parts.append((chunk, slice(first, first + count * wanted.step, wanted.step), slice(done, done + count)))
        done += count
    return parts


def _filled(path: InputPath, spans: Iterable[tuple[int, np.ndarray]]) -> Iterator[np.ndarray]:
    """Each buffer, once it holds the bytes from its offset on."""
    if isinstance(path, Url):
        yield from RemoteFile.of(path).fill(spans)
        return
    with path.open("rb") as file:
        for offset, buffer in spans:
            file.seek(offset)
            if file.readinto(buffer.data) < len(buffer):
                raise OSError("it ends early")
            yield buffer


@dataclass(frozen=True)
class NetcdfReader:
    """Any other filter or layout. The file is closed after each read, which frees the library's chunk cache."""

    location: str
    chunks: tuple[int, ...] | None

    def read(self, path: InputPath, box: Box, out: np.ndarray) -> None:
        if isinstance(path, Url):
            import h5netcdf  # needs the extra

            with NETCDF_LOCK, stream(path) as file, h5netcdf.File(file, phony_dims="sort") as remote:
                out[...] = remote[self.location][_slices(box)]
            return
        # xarray's lock as well, since xarray may be writing these very values to another file.
        with NETCDF_LOCK, NETCDF4_PYTHON_LOCK, netCDF4.Dataset(path) as dataset:
            variable = dataset[self.location]
            variable.set_auto_maskandscale(False)
            out[...] = variable[_slices(box)]


@dataclass(frozen=True)
class XarrayReader:
    """Zarr and GRIB."""

    variable: xr.Variable
    chunks: tuple[int, ...] | None

    def read(self, path: InputPath, box: Box, out: np.ndarray) -> None:
        out[...] = self.variable[_slices(box)].values


def _slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(each.start, each[-1] + 1, each.step) for each in box)
