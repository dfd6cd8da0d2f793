"""One file, of any format that eofkit reads, as a lazy Dataset."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from eofkit._coordinates.time.dates import decoded
from eofkit._coordinates.variables import field_names
from eofkit._errors import Code, EofError
from eofkit._io.cpt import is_cpt, open_cpt
from eofkit._io.decoding import PACKING_ATTRS, Decoding
from eofkit._io.headers import classic_header
from eofkit._io.readers import File, open_binary
from eofkit._io.remote.opening import remote_groups
from eofkit._io.remote.urls import ZARR_ROOTS, InputPath, Url
from eofkit._locking import NETCDF_LOCK

_SIGNATURES = {
    "hdf5": (b"\x89HDF",),
    "classic": (b"CDF\x01", b"CDF\x02", b"CDF\x05"),
    "grib": (b"GRIB",),
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}
# For formats with no signature, or with one that may come after a bulletin's heading.
_SUFFIXES = {"grib": (".grib", ".grib1", ".grib2", ".grb", ".grb1", ".grb2"), "table": (".csv", ".tsv")}
_EXTRAS = {"zarr": ("zarr", "Zarr"), "grib": ("cfgrib", "GRIB")}
_MOST_NAMES = 8
# Spelt out, since xarray's open_groups ignores decode_cf=False.
_UNDECODED: dict[str, Any] = dict.fromkeys(
    ["mask_and_scale", "decode_times", "decode_timedelta", "concat_characters", "decode_coords"], False
)


@dataclass(frozen=True)
class RawFile:
    """One group of a file, with nothing decoded. Its variables can still be read after `close`, which reopens it."""

    file: File
    kind: str
    group: str
    dataset: xr.Dataset
    locations: dict[Hashable, str]  # a group inherits coordinates from the groups above it
    closer: Callable[[], None]

    @property
    def is_netcdf(self) -> bool:
        return self.kind not in (*_EXTRAS, "cpt")

    def close(self) -> None:
        with NETCDF_LOCK:
            self.closer()

    def decoded(self, variables: Mapping[Any, xr.Variable] | None = None) -> xr.Dataset:
        """As xarray would open the file, or these variables in its place, with dates wherever they can be decoded."""
        unpacked = {name: self._unpacked(value) for name, value in (variables or self.dataset.variables).items()}
        with NETCDF_LOCK if self.is_netcdf else nullcontext(), self.file.reading():
            dataset = xr.Dataset(unpacked, attrs=self.dataset.attrs).set_coords(self.dataset.coords.keys() & unpacked)
            dataset = xr.decode_cf(dataset, mask_and_scale=False, decode_times=False, decode_timedelta=False)
            for value in dataset.variables.values():
                if value.dtype.kind in "SUO":  # not wrapped below, so it is read while the lock is held
                    value.load()
        # Bounds take their units from their coordinate, so they get them before it is decoded.
        for value in dataset.variables.values():
            bounds = dataset.variables.get(str(value.attrs.get("bounds")))
            if bounds is not None and " since " in str(value.attrs.get("units")):
                bounds.attrs = time_attrs(value.attrs) | bounds.attrs
        coords = dataset.coords.variables
        dataset = dataset.assign_coords({k: dates for k, v in coords.items() if (dates := decoded(v)) is not v})
        dataset.encoding = {"source": str(self.file.path)}
        dataset.set_close(self.close)
        return dataset

    def _unpacked(self, raw: xr.Variable) -> xr.Variable:
        if raw.dtype.kind not in "fiuc":
            return raw
        array = _UnpackedArray(raw, Decoding.of(raw.dtype, raw.attrs), self.file, self.is_netcdf)
        packing = {key: value for key, value in raw.attrs.items() if key in PACKING_ATTRS}
        attrs = {key: value for key, value in raw.attrs.items() if key not in packing}
        return xr.Variable(raw.dims, indexing.LazilyIndexedArray(array), attrs, raw.encoding | packing)


def time_attrs(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    return {key: attrs[key] for key in ("units", "calendar") if key in attrs}


class _UnpackedArray(BackendArray):
    """Reads under eofkit's lock. xarray's own unpacking warns of what is harmless, and filters are not thread-safe."""

    def __init__(self, raw: xr.Variable, decoding: Decoding, file: File, locks: bool) -> None:
        self.shape, self.dtype = raw.shape, decoding.dtype
        self._raw, self._decoding, self._file, self._locks = raw.to_base_variable(), decoding, file, locks

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        with NETCDF_LOCK if self._locks else nullcontext(), self._file.reading():
            raw = np.array(self._raw[key].values, self._decoding.stored)
        return self._decoding.apply(raw)


def open_file(path: InputPath, variable: str | None = None) -> xr.Dataset:
    """One lazily opened file. With groups, `variable` says which is wanted; if nothing does, it is the root."""
    raw = open_raw(path, variable, or_root=variable is None)
    try:
        return raw.decoded()
    except BaseException:
        raw.close()
        raise


def open_raw(path: InputPath, variable: str | None, or_root: bool = False) -> RawFile:
    file, kind = File.of(path), kind_of(path)
    _require_readable(path, kind)
    try:
        with NETCDF_LOCK:
            groups = _open_groups(file.path, kind, variable)
    except EofError:
        raise
    except Exception as error:  # each format's library has errors of its own
        cause = str(getattr(error, "strerror", None) or error).partition("\n")[0][:200]
        name = _EXTRAS[kind][1] if kind in _EXTRAS else "NetCDF"
        raise EofError(f"{path} cannot be opened ({cause}). Is it complete, and {name}?") from error
    closer = partial(_close, list(groups.values()))
    try:
        group = _chosen_group(groups, path, variable)
    except EofError:
        if not or_root:
            with NETCDF_LOCK:
                closer()
            raise
        group = "/"
    dataset = groups[group]
    locations = {name: str(PurePosixPath(group, str(name))) for name in dataset.variables}
    for parent in map(str, PurePosixPath(group).parents):
        inherited = {
            name: value
            for name, value in groups[parent].variables.items()
            if name not in locations and all(dataset.sizes.get(dim, size) == size for dim, size in value.sizes.items())
        }
        own_fields = set(field_names(groups[parent])) if any(value.ndim > 1 for value in inherited.values()) else set()
        inherited = {name: value for name, value in inherited.items() if name not in own_fields}
        dataset = dataset.assign(inherited)
        locations |= {name: str(PurePosixPath(parent, str(name))) for name in inherited}
    return RawFile(file, kind, group, dataset, locations, closer)


def _close(datasets: list[xr.Dataset]) -> None:
    for dataset in datasets:
        dataset.close()


def kind_of(path: InputPath) -> str:
    if path.is_dir():
        return "zarr"
    try:
        with open_binary(path) as file:
            start = file.read(64)
    except OSError:
        return "unknown"
    for kind, signatures in _SIGNATURES.items():
        if start.startswith(signatures):
            return kind
    if is_cpt(start):
        return "cpt"
    return next((kind for kind, suffixes in _SUFFIXES.items() if path.suffix.lower() in suffixes), "unknown")


def is_folder(path: InputPath) -> bool:
    """A Zarr store counts as a file."""
    if isinstance(path, Url):
        return path.is_dir() and not path.is_zarr
    return path.is_dir() and not any((path / name).is_file() for name in ZARR_ROOTS)


def _require_readable(path: InputPath, kind: str) -> None:
    if kind == "zarr" and is_folder(path):
        raise EofError(f"{path} is a folder, not a Zarr store. Name its files, as in '{path}/*.nc'.")
    if kind in _EXTRAS and not find_spec(_EXTRAS[kind][0]):
        raise EofError(
            f"{path} is {_EXTRAS[kind][1]}, which needs an extra package. "
            f'Install it with the path of your clone of eofkit: pip install "path/to/eofkit[{kind}]".'
        )
    if kind == "tiff":
        raise EofError(
            f"{path} is a GeoTIFF, which has no time axis. Open it with ",
            Code("rioxarray.open_rasterio(path, masked=True)"),
            ", join the maps or bands along 'time', and analyse that DataArray or save it as NetCDF.",
        )
    if kind == "table":
        raise EofError(
            f"{path} is a text table, not NetCDF. With a row for each date and a column for each station, use ",
            Code("xr.DataArray(pd.read_csv(path, index_col=0, parse_dates=True), dims=('time', 'station'))"),
            ", and analyse that DataArray or save it as NetCDF.",
        )
    if kind == "classic":
        classic_header(path)


def _open_groups(path: InputPath, kind: str, variable: str | None) -> dict[str, xr.Dataset]:
    if kind == "cpt":
        return open_cpt(path)
    if isinstance(path, Url):
        return remote_groups(path, kind, _UNDECODED)
    if kind == "grib":
        from eofkit._io.grib import open_grib  # needs the extra

        return {"/": open_grib(str(path), variable)}
    if kind == "zarr":
        return xr.open_groups(str(path), engine="zarr", consolidated=False, **_UNDECODED)
    return xr.open_groups(str(path), engine="netcdf4", **_UNDECODED)


def _chosen_group(groups: Mapping[str, xr.Dataset], path: InputPath, variable: str | None) -> str:
    """The one that `variable` names; else the root if it has the variable or a field, or the only group that has."""
    named, _, name = (variable or "").rpartition("/")
    if f"/{named.strip('/')}" in groups and (named or len(groups) == 1 or name in groups["/"].variables):
        return f"/{named.strip('/')}"
    fields = [
        PurePosixPath(group, each)
        for group, dataset in groups.items()
        for each in field_names(dataset)
        if dataset[each].ndim > 1 or each == name
    ]
    holders = {str(field.parent) for field in fields if not named and name in ("", field.name)}
    if len(holders) == 1:
        return holders.pop()
    if not named and ("/" in holders or not fields):
        return "/"
    names = [str(field)[1:] for field in fields]
    problem = f"has no group {named!r}" if named else f"has no variable {name!r}"
    listed = ", ".join(names[:_MOST_NAMES]) + (", ..." if len(names) > _MOST_NAMES else "")
    example = names[0] if names else "Grid/t"
    raise EofError(
        f"{path} {'has fields in several groups' if holders else problem}. Its fields are: {listed}. Name one, as in ",
        Code(f"open_field(path, {example!r})", f"--var {example}"),
        ".",
    )
