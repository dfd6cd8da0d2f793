"""The package's functions that are no method of the accessor, such as `open_modes`, `calibrate` and `pca`."""

import os
import pkgutil
import warnings
from functools import cache
from importlib import import_module
from typing import Any, Unpack

import pandas as pd
import xarray as xr

import eofkit._api.accessor  # noqa: F401  (importing the methods registers them)
from eofkit import _analyses
from eofkit._analyses.calibration import fitting as calibration
from eofkit._analyses.evaluation import evaluating
from eofkit._api.registration import documented
from eofkit._errors import EofError, recording
from eofkit._files import SHIPPED_DATA
from eofkit._format import netcdf
from eofkit._locking import NETCDF_LOCK
from eofkit._methods.eof import fit
from eofkit._methods.input import Input
from eofkit._preprocessing.frames import table_field
from eofkit._preprocessing.options import OptionValues
from eofkit._progress import showing
from eofkit._results.modes import Modes
from eofkit._results.result import KINDS

SAMPLES = {
    "sst": "ostia_monthly.nc",
    "winds": "navy_winds.nc",
    "a1b": "A1B_north_america.nc",
    "e1": "E1_north_america.nc",
    "soi": "SOI_Darwin.nc",
    "letters": "letters.csv",
}


def sample(name: str = "sst") -> xr.Dataset:
    """Load one of the small real datasets that ship with eofkit.

    Parameters
    ----------
    name : str, default: "sst"
        ``"sst"`` is monthly equatorial sea surface temperature, 2006 to 2010. ``"winds"`` is monthly global surface
        wind, ``u`` and ``v``, 1982 to 1992. ``"a1b"`` and ``"e1"`` are yearly air temperature over North America in
        two scenario runs. ``"soi"`` is the Darwin Southern Oscillation index, and ``"letters"`` a table of letter
        frequencies. A sample's file name also works.

    Returns
    -------
    Dataset
        The data, in memory.

    Examples
    --------
    >>> import eofkit
    >>> eofkit.sample("sst").surface_temperature.shape
    (54, 18, 432)
    >>> eofkit.sample("winds").u.shape
    (132, 73, 144)
    """
    known = {alias.lower(): file for key, file in SAMPLES.items() for alias in (key, file, file.split(".")[0])}
    if str(name).lower() not in known:
        raise EofError(f"There is no sample {name!r}. The samples are {', '.join(map(repr, SAMPLES))}.")
    path = SHIPPED_DATA / known[name.lower()]
    if path.suffix == ".csv":
        return pd.read_csv(path, index_col=0).to_xarray()
    with NETCDF_LOCK, warnings.catch_warnings():
        return xr.load_dataset(path, engine="netcdf4")


def open_modes(path: str | os.PathLike[str]) -> Any:
    """Open a result that was saved with ``to_netcdf``, by this or any earlier release.

    Parameters
    ----------
    path : str or Path
        The file. It is read whole, and closed.

    Returns
    -------
    Modes, CoupledModes, Forecaster, Filled, LinearInverseModel, Regimes or Completion
        The result, of the type that was saved.

    Examples
    --------
    >>> import tempfile, eofkit
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     eofkit.sample("sst").eof.fit(n_modes=2).to_netcdf(f"{folder}/modes.nc")
    ...     eofkit.open_modes(f"{folder}/modes.nc").pcs.shape
    (54, 2)
    """
    _register_results()
    dataset = netcdf.read(path)
    try:
        return KINDS[dataset.attrs["eofkit_kind"]]._from_dataset(dataset)
    except netcdf.DAMAGE as error:
        raise netcdf.changed(path, error) from error


@cache
def _register_results() -> None:
    """A result type registers itself when its module, the `result.py` of its analysis, is imported."""
    for module in pkgutil.walk_packages(_analyses.__path__, f"{_analyses.__name__}."):
        if module.name.endswith(".result"):
            import_module(module.name)


calibrate = documented(calibration.calibrate)
evaluate = documented(evaluating.evaluate)


@documented
def pca(
    table: Any, *, n_modes: int | None = None, variance: float | None = None, **options: Unpack[OptionValues]
) -> Modes[xr.DataArray]:
    """Find the principal components of a table, whose rows are samples and whose columns are variables.

    ``standardize=True`` analyses the correlation matrix, and ``remove_spatial_mean=True`` removes the rows' means
    as well as the columns'.

    Parameters
    ----------
    table : DataFrame or 2-D array
        Numbers, with NaN where a value is missing.
    {truncation}
    {options}

    Returns
    -------
    Modes
        The modes, on the dimensions `sample` and `variable`.

    Examples
    --------
    >>> import eofkit
    >>> eofkit.pca([[0, 0], [1, 1], [2, 2], [3, 3]]).vectors.values.round(3)
    array([[0.707, 0.707]])
    """
    options.setdefault("dim", "sample")
    with recording(), showing(options.get("progress")):
        return Modes(fit(Input(table_field(table)), n_modes=n_modes, variance=variance, **options))
