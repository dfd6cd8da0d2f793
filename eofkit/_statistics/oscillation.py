"""The amplitude and phase of a travelling mode, from the two PCs that describe it."""

from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from eofkit._coordinates.layout import Layout
from eofkit._errors import Code, EofError
from eofkit._io.indices.codes import without_codes
from eofkit._io.masking import declared_range, masked
from eofkit._preprocessing.screening import screened

N_PHASES = 8
_FEWEST_SCREENED = 30  # among fewer values, a real one may look like a code


def oscillation(pcs: Any) -> xr.Dataset:
    """Find the amplitude, angle and phase of a pair of modes, such as those of the rmm and qbo recipes.

    Parameters
    ----------
    pcs : DataArray, Modes, Dataset, DataFrame or a pair of series
        Two series, in order: PCs with two modes, or a table with two columns. One complex PC is its two parts.
        Series named RMM1 and RMM2 may come in either order.

    Returns
    -------
    Dataset
        `amplitude`, the distance from the origin; `angle`, in radians anticlockwise from the positive first axis; and
        `phase`, from 1 to 8 anticlockwise from the negative first axis. All are NaN where either series is,
        or holds a code for a missing value, such as 999. Another suspect value, far from the rest, raises
        `EofError` in a series of 30 or more. Series on dask are computed.

    References
    ----------
    Wheeler, M. C. and Hendon, H. H. (2004). An all-season real-time multivariate MJO index: Development of an index
    for monitoring and prediction. Monthly Weather Review, 132, 1917-1932.

    Examples
    --------
    >>> import pandas as pd, eofkit
    >>> rmm = pd.DataFrame({"RMM1": [-1.0, 0.5, 1.6], "RMM2": [-0.2, -1.5, 1.2]})
    >>> eofkit.oscillation(rmm).phase.values.tolist()
    [1.0, 3.0, 5.0]
    """
    first, second = (each.drop_vars("mode", errors="ignore").astype(float) for each in two_series(pcs))
    angle = xr.DataArray(np.arctan2(second, first))
    found = {
        "amplitude": (xr.DataArray(np.hypot(first, second)), "amplitude", first.attrs.get("units")),
        "angle": (angle, "angle, anticlockwise from the positive first axis", "radians"),
        "phase": ((angle + np.pi) // (2 * np.pi / N_PHASES) % N_PHASES + 1, "phase", None),
    }
    return xr.Dataset(
        {
            name: values.drop_attrs(deep=False).assign_attrs({"long_name": text} | ({"units": units} if units else {}))
            for name, (values, text, units) in found.items()
        }
    )


def two_series(pcs: Any) -> tuple[xr.DataArray, xr.DataArray]:
    """On the same samples. Each keeps its name, or its number as the coordinate `mode`."""
    pcs = pcs if isinstance(pcs, xr.DataArray | xr.Dataset | pd.DataFrame) else getattr(pcs, "pcs", pcs)
    series: list[Any] = []
    if isinstance(pcs, xr.DataArray):
        series = list(pcs.transpose("mode", ...)) if "mode" in pcs.dims else [pcs]
        if len(series) == 1 and pcs.dtype.kind == "c":
            series = [series[0].real.rename("real part"), series[0].imag.rename("imaginary part")]
    elif isinstance(pcs, xr.Dataset) and {"amplitude", "angle"} <= set(pcs):  # a result of `oscillation`
        series = [pcs["amplitude"] * np.cos(pcs["angle"]), pcs["amplitude"] * np.sin(pcs["angle"])]
        series = [each.drop_attrs(deep=False).rename(None) for each in series]
    elif isinstance(pcs, xr.Dataset | pd.DataFrame):
        series = [pcs[name] for name in pcs]
    elif isinstance(pcs, list | tuple):
        series = list(pcs)
    series = [_from_pandas(each) if isinstance(each, pd.Series) else each for each in series]
    if len(series) != 2 or not all(isinstance(each, xr.DataArray) and each.dtype.kind in "fiu" for each in series):
        raise EofError(
            f"An oscillation needs two real series, and this {type(pcs).__name__} holds {len(series)} of any kind."
            " Choose two, as in ",
            Code("modes.pcs.sel(mode=[1, 2])"),
            " or ",
            Code("table[['RMM1', 'RMM2']]"),
            ".",
        )
    if [str(each.name).upper() for each in series] == ["RMM2", "RMM1"]:
        series.reverse()
    # A code for a missing value would pass for a strong event.
    first, second = xr.align(*map(_screened, without_codes(list(dask.compute(*map(masked, series))))))
    if set(first.dims) != set(second.dims) or not first.size:
        raise EofError(f"The two series share no samples: they lie on {series[0].dims} and {series[1].dims}.")
    return first, second


def _from_pandas(series: pd.Series) -> xr.DataArray:
    plain = series.astype(float) if series.dtype.kind in "fiu" else series  # a nullable type has no NumPy dtype
    return xr.DataArray(plain.rename_axis(series.index.name or "time"))


def _screened(series: xr.DataArray) -> xr.DataArray:
    if series.size >= _FEWEST_SCREENED:
        layout, label = Layout.of(series, series.dims), f"The series {series.name!r}"
        screened(series.values.ravel(), 0, label, lambda index: layout.spell(index[0]), declared_range(series))
    return series
