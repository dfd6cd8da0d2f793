"""Finding undeclared codes for missing values, land or ice: values that repeat, far from all the others."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eofkit._errors import Code, counted, warn

_MOST_CODES = 8  # at each end of the range
_LEAST_OTHERS = 8  # different values, without which there is no range to stand far from
_LEAST_REPEATS = 3


class Outliers(NamedTuple):
    """How often each suspect occurs in some cells, and the range of their other values."""

    counts: Counter[float]
    low: float
    high: float


def outliers(panel: np.ndarray, low: np.ndarray, high: np.ndarray) -> Outliers:
    """`low` and `high` are the columns' extremes. A constant column has no variance to spoil, and is passed over."""
    varying = np.flatnonzero(high > low)
    if not len(varying):
        return Outliers(Counter(), np.inf, -np.inf)
    low, high = low[varying], high[varying]
    whole = Outliers(Counter(), float(low.min()), float(high.max()))
    # The extremes and two whole columns rule nearly all data out, at no cost.
    sample = panel[:, varying[[low.argmin(), high.argmax()]]]
    inner = _inner_range(np.concatenate([sample.ravel(), low, high]))
    if inner is None:
        return whole
    suspects = panel[:, varying[(low < inner[0]) | (high > inner[1])]]
    inner = _inner_range(np.concatenate([suspects.ravel(), low, high]))
    if inner is None:
        return whole
    is_outside = (suspects < inner[0]) | (suspects > inner[1])
    among_data = (~is_outside & ~np.isnan(suspects)).any(axis=0)
    values, counts = np.unique(suspects[is_outside & among_data], return_counts=True)
    return Outliers(Counter(dict(zip(values.tolist(), counts.tolist(), strict=True))), *inner)


def report_codes(label: str, found: Iterable[Outliers], *, with_counts: bool = True) -> None:
    """Warn about the suspects of all parts of a field that stand far from the range of the whole."""
    parts = list(found)
    low, high = min((each.low for each in parts), default=0), max((each.high for each in parts), default=0)
    counts = sum((each.counts for each in parts), Counter[float]())
    codes = [code for code in sorted(counts) if max(low - code, code - high) > high - low]
    codes = [code for code in codes if counts[code] >= _LEAST_REPEATS]
    if codes:
        times = f" {counted(sum(counts[code] for code in codes), 'time')}" * with_counts
        others = f", which lie between {low:.4g} and {high:.4g}" * with_counts
        test = f"field > {(codes[0] + low) / 2:.4g}" if codes[0] < low else f"field < {(codes[0] + high) / 2:.4g}"
        warn(
            f"{label} holds {' and '.join(f'{code:g}' for code in codes)}{times}, far from all its other values"
            f"{others}. That looks like a code for missing values, land or ice, and it was analysed as data. If so,"
            " mask it, as in ",
            Code(f"field.where({test})" if with_counts else f"field.where(field != {codes[0]!r})"),
            ".",
        )


def _inner_range(values: np.ndarray) -> tuple[float, float] | None:
    """The range without a few values at its ends, if these stand further from it than it is wide."""
    distinct = np.unique(values)
    distinct = distinct[~np.isnan(distinct)].astype(float)
    ends = np.arange(min(_MOST_CODES, len(distinct) - _LEAST_OTHERS) + 1)
    if len(ends) < 2:
        return None
    lows, highs = distinct[ends], distinct[-1 - ends]
    below, above = np.r_[np.inf, np.diff(lows)], np.r_[np.inf, -np.diff(highs)]
    dropped = np.add.outer(ends, ends)
    apart = np.minimum.outer(below, above) > highs - lows[:, None]
    dropped = np.where(apart & (len(distinct) - dropped >= _LEAST_OTHERS), dropped, 0)
    first, last = np.unravel_index(dropped.argmax(), dropped.shape)
    return (float(lows[first]), float(highs[last])) if dropped.any() else None
