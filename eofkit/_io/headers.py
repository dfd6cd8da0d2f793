"""What a NetCDF file says of a few named variables, and where their bytes lie, without the cost of a full opening."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any, BinaryIO, Protocol

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5l, h5s, h5t
from netCDF4 import default_fillvals

from eofkit._errors import EofError
from eofkit._io.readers import OWN_FILTERS, ChunkReader, ContiguousReader, NetcdfReader, Reader, c_strides, open_binary
from eofkit._io.remote.urls import InputPath, Url
from eofkit._locking import NETCDF_LOCK

# What h5py raises for a file, or a part of one, that it cannot read.
HEADER_ERRORS = (OSError, LookupError, ValueError, RuntimeError, TypeError)
_CLASSIC_TYPES = dict(enumerate(["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"], start=1))
# Where fewer than one chunk in so many was written, a table of them all is not worth its memory.
_SPARSEST = 1000


class Entry(Protocol):
    """One variable in a header."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def dims(self) -> tuple[str, ...]: ...

    def attrs(self, keys: Collection[str]) -> dict[str, Any]: ...

    def values(self) -> np.ndarray: ...

    def reader(self) -> Reader: ...


@contextmanager
def header(path: InputPath, kind: str) -> Iterator[Callable[[str], Entry]]:
    """Yield a function from a variable's location, such as "/Grid/t", to its entry."""
    if kind == "classic":
        entries = classic_header(path)[0]
        yield lambda location: entries[location.lstrip("/")]
        return
    # Outside of wheels, h5py shares one HDF5 library with netCDF4.
    with NETCDF_LOCK, ExitStack() as stack:
        if isinstance(path, Url):
            file = stack.enter_context(h5py.File(stack.enter_context(open_binary(path)))).id
        else:
            file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY)
        opened: list[_Hdf5Entry] = []

        def entry(location: str) -> Entry:
            opened.append(_Hdf5Entry(file, location))
            return opened[-1]

        try:
            yield entry
        finally:
            # HDF5 closes a file with its last handle. h5py's `close` would look through all handles of the process.
            for each in opened:
                del each.id, each.file
            file = None


class _Hdf5Entry:
    """Through h5py's low-level interface, which costs a third of its usual one."""

    def __init__(self, file: h5f.FileID, location: str) -> None:
        self._location, self.file = location, file
        # A variable that has a dimension's name, and is not its coordinate, is stored under another.
        group, _, name = location.rpartition("/")
        renamed = f"{group}/_nc4_non_coord_{name}".encode()
        self._link = renamed if file.links.exists(renamed) else location.encode()
        self.id = h5d.open(file, self._link)
        self.shape, self.dtype = self.id.shape, self.id.dtype

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(scales[0].name.rpartition("/")[2] for scales in h5py.Dataset(self.id).dims)

    def attrs(self, keys: Collection[str]) -> dict[str, Any]:
        names: list[bytes] = []
        h5a.iterate(self.id, names.append)
        return {key: self._attribute(name) for name in names if (key := name.decode()) in keys}

    def _attribute(self, name: bytes) -> Any:
        attribute = h5a.open(self.id, name)
        if (shape := attribute.shape) is None:
            return ""
        values = np.empty(shape, attribute.dtype)
        attribute.read(values)
        return _text(b"".join(values.flat)) if values.dtype.kind in "SO" else values

    def values(self) -> np.ndarray:
        values = np.empty(self.shape, self.dtype)
        self.id.read(h5s.ALL, h5s.ALL, values)
        if values.dtype.kind == "O":
            return np.array([_text(item) for item in values.flat], object).reshape(self.shape)
        return values

    def reader(self) -> Reader:
        storage = self.id.get_create_plist()
        chunks = storage.get_chunk() if storage.get_layout() == h5d.CHUNKED else None
        filters = tuple(storage.get_filter(number)[0] for number in range(storage.get_nfilters()))
        if len(set(filters) & set(OWN_FILTERS)) < len(filters) or not self._is_plain(storage):
            return NetcdfReader(self._location, chunks)
        if chunks is None:
            if (offset := self.id.get_offset()) is None:  # never written, or kept in the header or in other files
                return NetcdfReader(self._location, None)
            return ContiguousReader(self.dtype, offset, c_strides(self.shape, self.dtype.itemsize))
        if not hasattr(self.id, "chunk_iter"):  # h5py was built on an old HDF5
            return NetcdfReader(self._location, chunks)
        found: list[Any] = []
        self.id.chunk_iter(found.append)
        grid = [-(-size // chunk) for size, chunk in zip(self.shape, chunks, strict=True)]
        if not found or prod(grid) > _SPARSEST * len(found):
            return NetcdfReader(self._location, chunks)
        table = np.array([(each.byte_offset, each.size, each.filter_mask, *each.chunk_offset) for each in found])
        positions = table[:, 3:] // chunks
        # HDF5 can be told to leave the chunks at the edges unfiltered, and does not mark them.
        edge_sizes = table[((positions + 1) * chunks > self.shape).any(axis=1), 1]
        has_raw_edges = filters and set(edge_sizes.tolist()) == {prod(chunks) * self.dtype.itemsize}
        if (positions >= grid).any() or has_raw_edges:
            return NetcdfReader(self._location, chunks)
        index = np.zeros([*grid, 3], np.int64)
        index[tuple(positions.T)] = table[:, :3]
        fill = self._fill(storage) if 3 * len(found) < index.size else None
        return ChunkReader(self.dtype, chunks, index, filters, fill)

    def _is_plain(self, storage: Any) -> bool:
        """Whether the bytes are in this file, are those of the NumPy type, and lie where HDF5 reports them."""
        # With one unlimited dimension that is not the first, HDF5 reports the chunks' places in another order.
        unlimited = [size == h5s.UNLIMITED for size in self.id.get_space().get_simple_extent_dims(True)]
        return (
            self.file.links.get_info(self._link).type == h5l.TYPE_HARD
            and storage.get_layout() in (h5d.CONTIGUOUS, h5d.CHUNKED)
            and self.dtype.kind in "fiu"
            and self.id.get_type() == h5t.py_create(np.dtype(self.dtype.str))
            and not any(unlimited[1:])
        )

    def _fill(self, storage: Any) -> Any:
        """Where filling was switched off, the library would hand out arbitrary numbers for an unwritten chunk."""
        fill = np.zeros(1, self.dtype)
        if storage.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
            storage.get_fill_value(fill)
        else:
            fill[:] = self.attrs(["_FillValue"]).get("_FillValue", default_fillvals.get(self.dtype.str[1:], np.nan))
        return fill[0]


def _text(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "")


@dataclass
class _ClassicEntry:
    path: InputPath
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    stored_attrs: dict[str, tuple[str, bytes]]
    offset: int
    strides: tuple[int, ...]

    def attrs(self, keys: Collection[str]) -> dict[str, Any]:
        return {key: _classic_value(*stored) for key, stored in self.stored_attrs.items() if key in keys}

    def values(self) -> np.ndarray:
        values = np.empty(self.shape, self.dtype)
        if values.size:
            self.reader().read(self.path, [range(size) for size in self.shape], values)
        return values

    def reader(self) -> Reader:
        return ContiguousReader(self.dtype, self.offset, self.strides)

    @property
    def end(self) -> int:
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + last + self.dtype.itemsize if all(self.shape) else 0


def _classic_value(dtype: str, data: bytes) -> Any:
    return _text(data) if dtype == "S1" else np.frombuffer(data, dtype)


def classic_header(path: InputPath) -> tuple[dict[str, _ClassicEntry], dict[str, Any]]:
    """The variables and global attributes of a NetCDF3 file, which must reach the end that its header implies.

    The NetCDF library tells neither where they lie nor that a file is cut short: it hands out zeros for the rest.
    """
    with open_binary(path) as file:
        parser = _ClassicParser(path, file)
        entries, attrs = parser.contents()
    needed = max((entry.end for entry in entries.values()), default=0)
    if parser.size < needed:
        raise EofError(
            f"{path} is truncated: it has {parser.size:,} bytes, and its variables need {needed:,}. Copy it again."
        )
    return entries, {key: _classic_value(*stored) for key, stored in attrs.items()}


class _ClassicParser:
    """The header of the classic, 64-bit offset and 64-bit data formats, by the NetCDF User's Guide's grammar."""

    def __init__(self, path: InputPath, file: BinaryIO) -> None:
        self._path, self._file, self.size = path, file, file.seek(0, os.SEEK_END)
        file.seek(0)
        version = self._take(4)[3]
        self._count_width, self._offset_width = 8 if version == 5 else 4, 4 if version == 1 else 8

    def contents(self) -> tuple[dict[str, _ClassicEntry], dict[str, tuple[str, bytes]]]:
        n_records = self._number()
        dimensions = dict(enumerate((self._name(), self._number()) for _ in self._list()))
        global_attrs = self._attributes()
        entries, records = {}, []
        for _ in self._list():
            name = self._name()
            own = [self._look_up(dimensions, self._number()) for _ in range(self._number())]
            attrs, dtype = self._attributes(), np.dtype(self._look_up(_CLASSIC_TYPES, self._number(4)))
            self._number()  # the size, which overflows for large variables
            dims, shape = tuple(dim for dim, _ in own), tuple(size or n_records for _, size in own)
            offset, strides = self._number(self._offset_width), c_strides(shape, dtype.itemsize)
            entries[name] = _ClassicEntry(self._path, dims, shape, dtype, attrs, offset, strides)
            if own and not own[0][1]:
                records.append(entries[name])
        if len(records) > 1:  # a lone record variable is not padded
            record_bytes = sum(entry.strides[0] + -entry.strides[0] % 4 for entry in records)
            for entry in records:
                entry.strides = (record_bytes, *entry.strides[1:])
        return entries, global_attrs

    def _attributes(self) -> dict[str, tuple[str, bytes]]:
        attrs = {}
        for _ in self._list():
            name, dtype = self._name(), self._look_up(_CLASSIC_TYPES, self._number(4))
            attrs[name] = dtype, self._take(self._number() * int(dtype[-1]))
        return attrs

    def _list(self) -> range:
        self._take(4)  # the tag
        return range(self._number())

    def _name(self) -> str:
        return _text(self._take(self._number()))

    def _number(self, width: int | None = None) -> int:
        return int.from_bytes(self._take(width or self._count_width))

    def _take(self, size: int) -> bytes:
        data = self._file.read(size + -size % 4) if size <= self.size else b""
        if len(data) < size:
            raise self._broken()
        return data[:size]

    def _look_up(self, table: dict[int, Any], key: int) -> Any:
        if key not in table:
            raise self._broken()
        return table[key]

    def _broken(self) -> EofError:
        return EofError(f"{self._path} is truncated or damaged: its header cannot be read. Copy it again.")
