"""EOF analysis for xarray. Importing eofkit registers ``.eof`` on Dataset and DataArray.

>>> import eofkit
>>> modes = eofkit.sample("sst").eof.fit(deseason=True)
>>> round(float(modes.variance_fraction[0]), 3)
0.659
"""

import lazy_loader as _lazy_loader
import xarray as _xr

# The names in __init__.pyi load on first use, so that the command's --help need not wait for dask and SciPy.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


@_xr.register_dataarray_accessor("eof")
@_xr.register_dataset_accessor("eof")
def _accessor(obj: _xr.DataArray | _xr.Dataset) -> object:
    return __getattr__("eof")(obj)
