"""Opening NetCDF files and Zarr stores as one lazy field."""

import glob
import os
import uuid
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.dates import Dates, decoded, holds_dates
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.units import same_units
from eofkit._coordinates.variables import pick
from eofkit._errors import EofError, counted, warn
from eofkit._io.chunking import file_chunks
from eofkit._storage.budget import budget

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
# Puts a variable that lies in a file on dask, in these chunks.
Chunker = Callable[[xr.Variable, Mapping[Any, int]], Any]


def expand(paths: Paths) -> list[Path]:
    """A name that exists is taken as it is, brackets and all; any other is a glob."""
    found = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise EofError(f"No file matches {str(given)!r}. Check the path.")
        found += matches
    if not found:
        raise EofError("The list of files is empty. Give at least one path.")
    return found


def open_file(path: Path) -> xr.Dataset:
    """One lazily opened file, with whichever of its times can be decoded as dates."""
    if path.is_dir() and not any((path / name).exists() for name in ("zarr.json", ".zgroup")):
        raise EofError(f"{path} is a folder, not a Zarr store. Name its files, as in '{path}/*.nc'.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", xr.SerializationWarning)  # several fill values are all decoded
            warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated")
            dataset = xr.open_dataset(
                path, engine="zarr" if path.is_dir() else "netcdf4", decode_times=False, decode_timedelta=False
            )
    except (OSError, ValueError, ImportError) as error:
        remedy = "Zarr needs eofkit's 'zarr' extra." if path.is_dir() else "Is it complete, and NetCDF?"
        raise EofError(f"{path} cannot be opened ({getattr(error, 'strerror', None) or error}). {remedy}") from error
    _refuse_truncated(dataset, path)
    # Bounds take their units from their coordinate, so they are decoded first.
    for name, variable in dataset.variables.items():
        bounds = dataset.variables.get(variable.attrs.get("bounds"))
        if bounds is not None and " since " in str(dataset.variables[name].attrs.get("units")):
            bounds.attrs = {
                key: variable.attrs[key] for key in ("units", "calendar") if key in variable.attrs
            } | bounds.attrs
    dated = {name: dates for name, value in dataset.coords.variables.items() if (dates := decoded(value)) is not value}
    decoded_dataset = dataset.assign_coords(dated)
    decoded_dataset.set_close(dataset.close)
    return decoded_dataset


def _refuse_truncated(dataset: xr.Dataset, path: Path) -> None:
    """HDF5 notices a cut file by itself; the classic format would hand out zeros for what is missing."""
    if path.is_dir():
        return
    with path.open("rb") as file:
        is_classic = file.read(3) == b"CDF"
    needed = sum(
        value.size * np.dtype(value.encoding.get("dtype", "i1")).itemsize for value in dataset.variables.values()
    )
    if is_classic and path.stat().st_size < needed:
        raise EofError(
            f"{path} is truncated: it has {path.stat().st_size:,} bytes, and its variables need {needed:,}. Copy it"
            " again."
        )


def open_field(paths: Paths, variable: str | None = None, *, memory: str | int | None = None) -> xr.DataArray:
    """Open a path, a glob or a list of NetCDF files or Zarr stores as one lazy field, joined in time order.

    `variable` may be left out where the files hold only one real field. `memory`, the budget of the analysis
    to come, keeps the chunks small enough for it.
    """
    return joined_field(expand(paths), variable, memory, in_threads)


def in_threads(variable: xr.Variable, chunks: Mapping[Any, int]) -> Any:
    return variable.chunk(chunks, name=f"open-{uuid.uuid4().hex}").data


def joined_field(
    files: Sequence[Path], variable: str | None, memory: str | int | None, chunker: Chunker
) -> xr.DataArray:
    pieces = []
    for path in files:
        try:
            field = pick(open_file(path), variable)
        except EofError as error:
            raise EofError("" if str(path) in str(error) else f"{path}: ", *error.args) from error
        variable = str(field.name)
        pieces.append(field.copy(deep=False, data=chunker(field.variable, file_chunks(field, budget(memory)))))
    time = axes.find_time(pieces[0].dims, pieces[0].coords.variables, strict=False)
    field = pieces[0] if len(pieces) == 1 else _join(pieces, files, time)
    if dates := axes.dates_of(Layout.of(field, [time]), time) if time else None:
        report_gaps(dates)
    return field


def _join(pieces: list[xr.DataArray], files: Sequence[Path], time: str | None) -> xr.DataArray:
    if time is None:
        time = axes.time_name(pieces[0].coords.variables, None)
        if time is None:
            raise EofError(
                f"{files[0]} has no time to join the files along. Open them with xarray, and concatenate them."
            )
        pieces = [piece.expand_dims(time) if time in piece.coords else piece for piece in pieces]
    stamp = axes.time_name(pieces[0].coords.variables, time) or time
    for piece, path in zip(pieces, files, strict=True):
        _require_alike(pieces[0], files[0], piece, path, time, stamp)
    clocks = [_clock(piece.coords[stamp].variable) for piece in pieces]
    order = sorted(range(len(pieces)), key=lambda index: clocks[index].min())
    for earlier, later in pairwise(order):
        if clocks[later].min() <= clocks[earlier].max():
            raise EofError(
                f"{files[earlier]} and {files[later]} overlap or repeat times, from"
                f" {pieces[later][stamp].values.min()}. Leave one out; to analyse each file on its own, use `eofkit"
                " batch`."
            )
    for clock, path in zip(clocks, files, strict=True):
        if len(np.unique(clock)) < len(clock):
            raise EofError(f"{path} repeats times, so it cannot be joined. Mend its {stamp!r} coordinate.")
    if len({piece[stamp].dtype.kind for piece in pieces} & {"M", "O"}) > 1:  # some years are out of NumPy's range
        calendar = next(piece[stamp].values[0].calendar for piece in pieces if piece[stamp].dtype == object)
        pieces = [piece.convert_calendar(calendar, dim=time, use_cftime=True) for piece in pieces]
    shared = set.intersection(*(set(piece.coords) for piece in pieces))
    ordered = [pieces[index].drop_vars(set(pieces[index].coords) - shared) for index in order]
    joined = xr.concat(ordered, time, coords="minimal", compat="override", join="override")
    return joined if joined[stamp].to_index().is_monotonic_increasing else joined.sortby(stamp)


def _clock(stamps: xr.Variable) -> np.ndarray:
    return Dates.of(stamps.values).ordinal if holds_dates(stamps) else stamps.values


def _require_alike(
    first: xr.DataArray, first_path: Path, piece: xr.DataArray, path: Path, time: str, stamp: str
) -> None:
    def refuse(what: str, one: object, other: object) -> EofError:
        return EofError(
            f"{first_path} and {path} have different {what}: {one} and {other}. Files that are joined must agree; "
            "to analyse each on its own, use `eofkit batch`."
        )

    if stamp not in piece.coords or time not in piece.dims:
        raise EofError(
            f"{path} has no {stamp!r} coordinate to put it in order by. Open the files with xarray, and concatenate"
            " them."
        )
    sizes = [{dim: size for dim, size in each.sizes.items() if dim != time} for each in (first, piece)]
    if sizes[0] != sizes[1]:
        raise refuse("grids", *sizes)
    units = [str(each.attrs.get("units", "")) for each in (first, piece)]
    if not same_units(*units):
        raise refuse("units", *map(repr, units))
    calendars = [_calendar(each.coords[stamp].variable) for each in (first, piece)]
    if calendars[0] != calendars[1]:
        raise refuse("calendars or time units", *calendars)
    for name, one in first.coords.variables.items():
        other = piece.coords.variables.get(name)
        is_place = one.dims or axes.is_level(str(name), first.coords.variables)
        if time in one.dims or not is_place or holds_dates(one) or piece is first or axes.is_cell_area(name, one):
            continue
        numeric = other is not None and one.dtype.kind == "f" and other.dtype.kind in "fiu" and one.shape == other.shape
        if other is None or not (
            np.allclose(one.values, other.values, rtol=1e-6, atol=1e-5, equal_nan=True)
            if numeric
            else one.equals(other)
        ):
            raise refuse(
                f"grids in {name!r}", one.values.ravel()[:3], "none" if other is None else other.values.ravel()[:3]
            )


def _calendar(stamps: xr.Variable) -> str:
    if not holds_dates(stamps):
        return f"numbers in {stamps.attrs.get('units', 'no units')}"
    return Dates.of(stamps.values[:1]).calendar.replace("proleptic_gregorian", "standard")


def report_gaps(dates: Dates) -> None:
    order = np.argsort(dates.ordinal)
    steps = np.diff(dates.ordinal[order])
    gaps = np.flatnonzero(steps > 1.5 * dates.step)
    if len(gaps):
        widest = Dates.of(dates.values[order[steps.argmax() : steps.argmax() + 2]])
        missing = int(np.round(steps[gaps] / dates.step - 1).sum())
        warn(
            f"The record has {counted(len(gaps), 'gap')} in time, of about {counted(missing, 'step')} in all; the"
            f" widest is from {widest.span()}."
        )
