"""The codes that stand for a missing value in a published index, which its file often does not declare."""

import re

import numpy as np
import xarray as xr

from eofkit._errors import counted, notice

_CODE = re.compile(r"-[19]|-?9+\.9+|-?99+|-?([78])\1\1+(\.\1+)?|-1000+|-?3276[78]|.*e\+[2-9]\d")
_ENOUGH_VALUES, _MANY_VALUES = 8, 32


def without_codes(columns: list[xr.DataArray]) -> list[xr.DataArray]:
    """NaN for each value that is written like a code, and does not fit among the others. 999 hPa is data."""
    cleaned = []
    found: dict[str, list[str]] = {}
    for series in columns:
        if codes := _codes(series):
            is_code, listed = series.isin(codes), " and ".join(f"{code:g}" for code in codes)
            dates = counted(int(is_code.sum()), "date")
            found.setdefault(f"missing at {dates}, with the code {listed}", []).append(repr(series.name))
            series = series.copy(data=np.where(is_code, np.nan, series.values))
        cleaned.append(series)
    if found:
        notice(" ".join(f"{', '.join(names)}: {text}." for text, names in found.items()))
    return cleaned


def _codes(series: xr.DataArray) -> list[float]:
    if series.attrs.keys() & {"valid_range", "valid_min", "valid_max"}:
        return []
    values = series.values
    distinct = np.unique(values[np.isfinite(values)])
    suspects = [value for value in distinct if _CODE.fullmatch(f"{value:.7g}")]
    others = values[np.isfinite(values) & ~np.isin(values, suspects)].astype(float)
    return [code for code in suspects if _is_code(float(code), values == code, others)]


def _is_code(code: float, is_there: np.ndarray, others: np.ndarray) -> bool:
    # An amount, such as rain or sunspots, is never negative, however widely it varies.
    is_amount = len(others) >= _MANY_VALUES and 0 <= others.min() < others.max() / 50 and others.max() > 30
    if is_amount and code < 0 and (others.min() == 0 or code != round(code)):
        return True
    if code == -1:  # anywhere else it is an ordinary value
        return False
    if not len(others):
        return True
    gap, count = max(others.min() - code, code - others.max()), is_there.sum()
    if len(others) < _ENOUGH_VALUES:
        return gap > max(abs(code) / 2, np.ptp(others))
    # A lone high value may be an extreme, such as a day of 99.9 mm of rain.
    if gap > (2 * others.std() if count > 1 or code < 0 else np.ptp(others)):
        return True
    # Within the range, a code gives itself away by lasting, in a series whose values do not.
    lasts = (is_there[2:] & is_there[1:-1] & is_there[:-2]).any() and np.mean(np.diff(others) == 0) < 0.05
    return bool(lasts and code not in (9.9, 99, 99.9))
