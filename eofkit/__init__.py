"""EOF analysis for xarray. Importing eofkit registers ``.eof`` on Dataset and DataArray.

>>> import eofkit
>>> modes = eofkit.sample("sst").eof.fit(deseason=True)
>>> round(float(modes.variance_fraction[0]), 3)
0.659
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import xarray as _xr

from eofkit._errors import EofError, EofNotice, EofWarning
from eofkit._version import __version__

if _TYPE_CHECKING:
    from eofkit._api.samples import sample
    from eofkit._api.saved import open_modes
    from eofkit._api.tables import pca
    from eofkit._completion.fitting import complete
    from eofkit._completion.result import Completion
    from eofkit._io.opening import open_field
    from eofkit._results.coupled import CoupledModes
    from eofkit._results.filled import Filled
    from eofkit._results.modes import Modes

__all__ = [
    "Completion",
    "CoupledModes",
    "EofError",
    "EofNotice",
    "EofWarning",
    "Filled",
    "Modes",
    "__version__",
    "complete",
    "open_field",
    "open_modes",
    "pca",
    "sample",
]

# Loaded on first use, so that the command's --help need not wait for dask and SciPy.
_HOMES = {
    "Completion": "_completion.result",
    "CoupledModes": "_results.coupled",
    "Filled": "_results.filled",
    "Modes": "_results.modes",
    "complete": "_completion.fitting",
    "open_field": "_io.opening",
    "open_modes": "_api.saved",
    "pca": "_api.tables",
    "sample": "_api.samples",
}


def __getattr__(name: str) -> _Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eofkit' has no attribute {name!r}")
    return getattr(_import_module(f"eofkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


@_xr.register_dataarray_accessor("eof")
def _field_accessor(field: _xr.DataArray) -> _Any:
    return _import_module("eofkit._api.accessor").FieldAccessor(field)


@_xr.register_dataset_accessor("eof")
def _dataset_accessor(dataset: _xr.Dataset) -> _Any:
    return _import_module("eofkit._api.accessor").DatasetAccessor(dataset)
