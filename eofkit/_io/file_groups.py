"""Files that differ only in their times and their packing, opened as one.

Only the first is opened with xarray. Of the others, a few variables' headers are read and compared with its own.
Their times are then laid end to end, so that dates are decoded, and coordinates gathered, once for them all.
"""

import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.time.dates import decoded, holds_dates
from eofkit._coordinates.variables import field_names, pick
from eofkit._errors import EofError
from eofkit._io.blocks import JoinedArray, Stored
from eofkit._io.chunking import file_chunks
from eofkit._io.datasets import kind_of, open_raw, time_attrs
from eofkit._io.decoding import DECODING_ATTRS, Decoding
from eofkit._io.headers import HEADER_ERRORS, Entry, header
from eofkit._io.masking import Tally
from eofkit._io.readers import File, NetcdfReader, Reader, XarrayReader
from eofkit._io.remote.urls import InputPath

_FIELD_ATTRS = frozenset({"units", *DECODING_ATTRS})
_TIME_ATTRS = frozenset({"units", "calendar", "scale_factor", "add_offset"})


@dataclass
class _Member:
    path: InputPath
    stored: Stored
    n_steps: int
    times: dict[Hashable, np.ndarray] = field(default_factory=dict)  # of each variable that goes with time
    units: dict[Hashable, Any] = field(default_factory=dict)
    form: Any = None  # all that must be the same in each file


@dataclass(frozen=True)
class FileGroup:
    """Some files' field, with its coordinates but with a placeholder for its values."""

    field: xr.DataArray
    paths: list[InputPath]
    parts: list[Stored]
    n_steps: list[int]

    def lazy(self, time: str | None, steps: np.ndarray | None, budget: int, tally: Tally) -> xr.DataArray:
        """The field on dask, with only these steps if any are given."""
        axis = self.field.dims.index(time) if time else 0
        lengths = [self.field.shape[axis]] if len(self.parts) == 1 else self.n_steps
        owners = np.repeat(np.arange(len(lengths)), lengths)
        within = np.arange(len(owners)) - np.cumsum([0, *lengths])[owners]
        chosen = slice(None) if steps is None else steps
        # Selecting from the placeholder would allocate the whole field.
        coords = self.field.coords.to_dataset().isel({time: chosen}, missing_dims="ignore").coords
        shape = [len(owners[chosen]) if index == axis else size for index, size in enumerate(self.field.shape)]
        data = JoinedArray(self.parts, shape, axis, owners[chosen], within[chosen], tally).on_dask(budget)
        lazy = xr.DataArray(data, coords, self.field.dims, self.field.name, self.field.attrs)
        lazy.encoding = self.field.encoding
        return lazy


class _AlikeFiles:
    def __init__(self, path: InputPath, variable: str | None) -> None:
        self._path, self._raw = path, open_raw(path, variable)
        with self._using_first():
            self._dataset = self._raw.decoded()
            self._name = _field_name(self._dataset, variable)
            self.location = str(PurePosixPath(self._raw.group, self._name)).lstrip("/")
            self._field = self._raw.dataset.variables[self._name]
            dims, coords = self._field.dims, self._dataset[self._name].coords.variables
            if self._field.dtype.kind not in "fiucb" or not self._field.size:
                raise EofError(
                    f"{self._name!r} is not a field: it holds {self._field.dtype}, and its sizes are"
                    f" {dict(self._field.sizes)}. Name another variable, or leave this file out."
                )
            self._time = axes.find_time(dims, coords, strict=False) or axes.time_name(coords, None)
            self._axis = dims.index(self._time) if self._time in dims else None
            n_steps = self._field.sizes.get(self._time, 1)
            self._members = [_Member(path, self._stored(), n_steps)]
        self._decodings: dict[Any, Decoding] = {}
        self._is_dated = False  # whether the members' times are dates already, since each has its own origin

    @contextmanager
    def _using_first(self) -> Iterator[None]:
        try:
            yield
        except EofError as error:
            is_named = str(self._path) in str(error) or str(self._raw.file.path) in str(error)
            raise EofError("" if is_named else f"{self._path}: ", *error.args) from error
        finally:
            self._raw.close()

    def _stored(self) -> Stored:
        raw, name, variable = self._raw, self._name, self._field
        preferred = variable.encoding.get("preferred_chunks")
        chunks = tuple(int(np.max(preferred[dim])) for dim in variable.dims) if preferred else None
        reader: Reader = NetcdfReader(raw.locations[name], chunks)
        if raw.kind == "grib":  # a message is one map, on one dimension if the grid is reduced
            n_space = 1 if variable.dims[-1] == "values" else 2
            reader = XarrayReader(variable, (1,) * (variable.ndim - n_space) + variable.shape[-n_space:])
        elif not raw.is_netcdf:
            reader = XarrayReader(variable, chunks)
        elif raw.kind != "unknown":
            with suppress(*HEADER_ERRORS), header(raw.file.path, raw.kind) as entry:
                # A variable may be shorter than its unlimited dimension, and the library then pads it.
                if (own := entry(raw.locations[name])).shape == variable.shape:
                    reader = own.reader()
        decoding = Decoding.of(variable.dtype, variable.attrs, is_field=True, prefilled=raw.is_netcdf)
        return Stored(raw.file, variable.shape, reader, decoding)

    def add(self, path: InputPath) -> bool:
        """Take the file in if it is like the first. If it is not, or cannot be read, opening it in full tells why."""
        kind, first = self._raw.kind, self._members[0]
        if kind not in ("hdf5", "classic") or self._time is None or kind_of(path) != kind:
            return False
        try:
            if first.form is None:
                if not self._plan():
                    return False
                again = self._read_member(first.path, first.stored.file)
                first.times, first.units, first.form = again.times, again.units, again.form
            member = self._read_member(path, File.of(path))
            if member.form != first.form or not self._share_clock(member):
                return False
        except HEADER_ERRORS:
            return False
        self._members.append(member)
        return True

    def _plan(self) -> bool:
        """Find the variables that place the field in space and in time. False if the grid itself goes with time."""
        raw, dims = self._raw.dataset.variables, set(self._field.dims)
        places = [
            name
            for name, value in self._dataset.variables.items()
            if set(value.dims) <= dims
            and name != self._name
            and not axes.is_cell_area(name, value)
            and (name in self._dataset.coords or any(axes.is_geographic(role, name, value) for role in axes.ROLES))
        ]
        if self._axis is None:
            self._timed = [name for name in (self._time, raw[self._time].attrs.get("bounds")) if name in raw]
        else:
            self._timed = [
                name
                for name, value in raw.items()
                if name != self._name
                and value.dims[:1] == (self._time,)
                and (value.ndim == 1 or (value.ndim == 2 and (value.shape[1] == 2 or value.dtype.kind == "S")))
            ]
        self._fixed = {
            name: raw[name].attrs.keys() & {"scale_factor", "add_offset"} for name in places if name not in self._timed
        }
        return not any(self._time in raw[name].dims for name in self._fixed)

    def _read_member(self, path: InputPath, file: File) -> _Member:
        locations = self._raw.locations
        with header(file.path, self._raw.kind) as entry:
            own = entry(locations[self._name])
            attrs, space = own.attrs(_FIELD_ATTRS), list(own.shape)
            n_steps = 1 if self._axis is None else space.pop(min(self._axis, len(space) - 1))
            # The names are slow to read, and needed only where the sizes do not tell the order of the axes.
            sizes = [size for size in own.shape if size > 1]
            if len(set(sizes)) < len(sizes) and own.dims != self._field.dims:
                raise ValueError("the axes are in another order")
            form: list[Any] = [space, str(attrs.pop("units", ""))]
            form += [_fingerprint(entry(locations[name]), keys) for name, keys in self._fixed.items()]
            member = _Member(path, Stored(file, own.shape, own.reader(), self._decoding(own.dtype, attrs)), n_steps)
            for name in self._timed:
                timed = entry(locations[name])
                if self._axis is not None and (not n_steps or timed.shape[:1] != (n_steps,)):
                    raise ValueError("the variables differ in length")
                attrs, values = timed.attrs(_TIME_ATTRS), timed.values()
                member.times[name] = values[None] if self._axis is None else values
                member.units[name] = attrs.pop("units", None)
                form += [values.dtype, member.times[name].shape[1:], _hashable(attrs)]
        member.form = form
        return member

    def _decoding(self, dtype: np.dtype, attrs: Mapping[str, Any]) -> Decoding:
        key = dtype, _hashable(attrs)
        if key not in self._decodings:
            if dtype.kind not in "fiu":
                raise TypeError("not real numbers")
            self._decodings[key] = Decoding.of(dtype, attrs, is_field=True, prefilled=True)
        return self._decodings[key]

    def _share_clock(self, member: _Member) -> bool:
        """Whether the member's times can follow the others'. If each file counts from its own origin, decode them."""
        first = self._members[0]
        if not self._is_dated and member.units == first.units:
            return True
        if not self._is_dated and len(self._members) > 1:
            return False
        times, first_times = self._dates(member), first.times if self._is_dated else self._dates(first)
        for name, values in times.items():
            is_dates = values is not member.times[name]
            if values.dtype.kind != first_times[name].dtype.kind or not (
                is_dates or member.units[name] == first.units[name]
            ):
                return False
        member.times, first.times, self._is_dated = times, first_times, True
        return True

    def _dates(self, member: _Member) -> dict[Hashable, np.ndarray]:
        raw, times = self._raw.dataset.variables, dict(member.times)
        clock = next((name for name, units in member.units.items() if " since " in str(units)), None)
        clock = self._time if self._time in times else clock
        for name, values in member.times.items():
            if raw[name].attrs.keys() & {"scale_factor", "add_offset"}:
                raise ValueError("packed times")
            # Bounds need not repeat their coordinate's units.
            source = clock if values.ndim == 2 and clock and " since " not in str(member.units[name]) else name
            inherited = time_attrs(raw[clock].attrs) if clock and values.ndim == 2 else {}
            attrs = inherited | time_attrs(raw[source].attrs) | {"units": member.units[source] or ""}
            if holds_dates(dates := decoded(xr.Variable("time", values.ravel(), attrs))):
                times[name] = dates.values.reshape(values.shape)
        return times

    def group(self, budget: int) -> FileGroup:
        members = self._members
        with self._using_first():
            picked = pick(self._dataset if len(members) == 1 else self._joined(), self._name)
            coords = {name: self._detached(name, value, budget) for name, value in picked.coords.variables.items()}
        placeholder = np.broadcast_to(np.zeros((), members[0].stored.decoding.dtype), picked.shape)
        skeleton = xr.DataArray(placeholder, coords, picked.dims, picked.name, picked.attrs)
        skeleton.encoding = picked.encoding
        return FileGroup(skeleton, *([getattr(each, key) for each in members] for key in ("path", "stored", "n_steps")))

    def _detached(self, name: Hashable, coordinate: xr.Variable, budget: int) -> xr.Variable:
        """A coordinate that needs no open file. Positions that are given at every step, as in WRF, stay lazy."""
        raw = self._raw.dataset.variables.get(name)
        if raw is None or raw.ndim < 3 or raw.dims != coordinate.dims or raw.dims[0] != self._time:
            return coordinate.load()
        return coordinate.chunk(file_chunks(coordinate, budget), name=f"open-{uuid.uuid4().hex}")

    def _joined(self) -> xr.Dataset:
        """The first file, as it would be if it held the times of all."""
        time, raw = self._time, self._raw.dataset.variables
        variables = {name: value for name, value in raw.items() if time not in value.dims}
        added = (time,) if self._axis is None else ()
        for name in self._timed:
            values, attrs = np.concatenate([member.times[name] for member in self._members]), raw[name].attrs
            if values.dtype.kind in "MO" and raw[name].dtype.kind in "fiu":
                attrs = {key: value for key, value in attrs.items() if key not in _TIME_ATTRS | _FIELD_ATTRS}
            variables[name] = xr.Variable(added + raw[name].dims, values, attrs)
        sizes = dict.fromkeys(added, 0) | dict(self._field.sizes) | {time: sum(m.n_steps for m in self._members)}
        placeholder = np.broadcast_to(np.zeros((), self._field.dtype), tuple(sizes.values()))
        variables[self._name] = xr.Variable(tuple(sizes), placeholder, self._field.attrs)
        return self._raw.decoded(variables)


def _field_name(dataset: xr.Dataset, variable: str | None) -> str:
    name = variable.rpartition("/")[2] if variable else None
    if name is None and "eofkit_field" not in dataset.attrs and len(names := field_names(dataset)) == 1:
        name = names[0]
    return name if name and name in dataset.data_vars else str(pick(dataset, name).name)


def _fingerprint(entry: Entry, packing: set[str]) -> Any:
    values = entry.values()
    content = values.tolist() if values.dtype.kind == "O" else values.tobytes()
    return values.shape, values.dtype, content, _hashable(entry.attrs(packing)) if packing else None


def _hashable(attrs: Mapping[str, Any]) -> frozenset[Any]:
    return frozenset(
        (key, value if isinstance(value, str) else (value.dtype, value.tobytes())) for key, value in attrs.items()
    )


def open_groups(
    files: list[InputPath], variable: str | None, budget: int, opened: Callable[[], Any]
) -> Iterator[FileGroup]:
    alike = None
    for path in files:
        if alike is None or not alike.add(path):
            if alike is not None:
                yield alike.group(budget)
            alike = _AlikeFiles(path, alike.location if alike else variable)
        opened()
    if alike is not None:
        yield alike.group(budget)
