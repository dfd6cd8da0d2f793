"""The groups of a remote NetCDF file or Zarr store, as lazy Datasets that hold no connection."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from eofkit._errors import EofError
from eofkit._io.headers import classic_header
from eofkit._io.readers import NetcdfReader, Reader
from eofkit._io.remote.files import stream
from eofkit._io.remote.requests import EXTRA
from eofkit._io.remote.urls import Url


def remote_groups(url: Url, kind: str, undecoded: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    if kind == "zarr":
        from eofkit._io.remote.zarr_store import UrlStore  # needs the extra

        store: Any = UrlStore(url)
        return xr.open_groups(store, engine="zarr", consolidated=store.is_consolidated(), **undecoded)
    if kind == "classic":
        entries, attrs = classic_header(url)
        variables = {
            name: (each.dims, _lazy(url, each.reader(), each.shape, each.dtype), _plain(each.attrs(each.stored_attrs)))
            for name, each in entries.items()
        }
        return {"/": xr.Dataset(variables, attrs=_plain(attrs))}
    if kind != "hdf5":
        raise EofError(
            f"{url} is neither a NetCDF file nor a Zarr store. It may be GRIB, which must be downloaded first, or a"
            " page to log in on, or an OPeNDAP service, which xarray opens."
        )
    if not find_spec("h5netcdf"):
        raise EofError(f"{url} needs an extra package. {EXTRA}")
    with stream(url) as file:
        groups = xr.open_groups(file, engine="h5netcdf", phony_dims="sort", **undecoded)
        detached = {name: _detached(url, name, dataset) for name, dataset in groups.items()}
        for dataset in groups.values():
            dataset.close()
    return detached


def _detached(url: Url, group: str, dataset: xr.Dataset) -> xr.Dataset:
    variables = {}
    for name, each in dataset.variables.items():
        if name in dataset.indexes or each.dtype.kind not in "fiu" or not each.ndim:
            data = each.values
        else:
            data = _lazy(url, NetcdfReader(str(PurePosixPath(group, str(name))), None), each.shape, each.dtype)
        each.attrs.pop("least_significant_digit", None)  # as the NetCDF library's backend does
        variables[name] = xr.Variable(each.dims, data, each.attrs, each.encoding | {"source": str(url)})
    return xr.Dataset(variables, attrs=dataset.attrs)


def _plain(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """As the NetCDF library gives them: in this machine's byte order, and one number as a scalar."""
    return {
        key: value if isinstance(value, str) else value.astype(value.dtype.newbyteorder("=")).squeeze()[()]
        for key, value in attrs.items()
    }


def _lazy(url: Url, reader: Reader, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    return indexing.LazilyIndexedArray(_RemoteArray(url, reader, shape, dtype.newbyteorder("=")))


class _RemoteArray(BackendArray):
    def __init__(self, url: Url, reader: Reader, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype, self._url, self._reader = shape, dtype, url, reader

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        wanted = [range(size)[item] for size, item in zip(self.shape, key, strict=True)]
        box = [each if isinstance(each, range) else range(each, each + 1) for each in wanted]
        values = np.empty([len(each) for each in box], self.dtype)
        if values.size:
            self._reader.read(self._url, box, values)
        return values.reshape([len(each) for each in wanted if isinstance(each, range)])
