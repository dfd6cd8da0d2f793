"""The one check for values that are not data, wherever values enter: a fit, a projection, a seasonal mean or an index.

Infinities and undeclared codes for missing values are errors. A usual code, such as -999, is judged against its own
cell. Any other value is judged against the whole field, and must also be round or repeat.
"""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import product
from operator import or_
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr

from eofkit._coordinates.quantity import Quantity
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, deferred
from eofkit._io.masking import NO_RANGE, Limits, declared_range, is_usual_code

# Large enough that no physical field holds exactly these.
_HUGE_FILLS = np.array([1e20, 9.999e20, 1e30, 1e32, 9.99e33, 1e34, 1e35, 1e36, 9.96921e36, 9.97e36, 1e37, 1e38])
# A cell that holds nothing else is refused outright.
_SMALL_FILLS = np.array([-99.9, -99.99, -999, -999.9, -9999, -9999.9, -99999, -32767, -32768, 9999, 99999, 32767])
_ENOUGH_VALUES = 8  # without so many, there is no range to stand far from
_MANY_VALUES = 32
_VERY_FAR = 10  # times the width of the other values' range
_MOST_CODES = 8  # at each end of the range
_LONG_ROW, _CACHED_VALUES = 2**12, 2**18
_SAMPLE = 251  # cells; a prime, so that they do not lie along a column of the grid
_BLANK = 0.4  # the share of a map


class BadValueError(Exception):
    """Carries the row, column and value to the layer that can name them."""


class Screening(NamedTuple):
    """What some cells hold: how often each suspected code occurs, and the range of their other values."""

    n_steps: Counter[float]
    n_values: Counter[float]
    low: float
    high: float

    @staticmethod
    def of(values: np.ndarray, low: np.ndarray, high: np.ndarray, valid: Limits = NO_RANGE) -> "Screening":
        """For real values as (time, cell), with each cell's extremes. Raises `BadValueError` for a certain code.

        What lies inside the `valid` range is data.
        """
        if len(values) > _ENOUGH_VALUES or not len(low):
            bad = _first_bad_value(values, low, high, valid)
        else:  # too short a record to judge by, so all cells count as one
            bad = _first_bad_value(values.reshape(-1, 1), np.fmin.reduce(low)[None], np.fmax.reduce(high)[None], valid)
            bad = bad and (*divmod(bad[0], len(low)), bad[2])
        if bad := bad or _first_blank_map(values, low, high, valid):
            raise BadValueError(*bad)
        found = _outliers(values, low, high)
        # Interpolation would spread the code of a cell that holds nothing else.
        constant = low[low == high]
        found.n_steps.update(np.unique(constant[is_usual_code(constant)]).tolist())
        suspects = {code: count for code, count in found.n_steps.items() if not _is_declared(code, valid)}
        return found._replace(n_steps=Counter(suspects))


def extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's lowest and highest value, both from one pass over the memory."""
    width = values.shape[1]
    # Short rows are laid end to end, since each costs NumPy a call.
    fold = max(1, min(_LONG_ROW // width, len(values))) if values.flags.c_contiguous else 1
    whole = len(values) // fold * fold
    folded = values[:whole].reshape(whole // fold, -1)
    columns = min(folded.shape[1], 4 * _LONG_ROW)
    rows = max(1, _CACHED_VALUES // columns)
    low, high = np.empty((2, folded.shape[1]), np.result_type(values, np.float32))
    for first, start in product(range(0, folded.shape[1], columns), range(0, len(folded), rows)):
        own = slice(first, first + columns)
        for found, pick in ((low[own], np.fmin), (high[own], np.fmax)):
            extreme = pick.reduce(folded[start : start + rows, own])
            found[:] = pick(found, extreme) if start else extreme
    if fold == 1:
        return low, high
    low, high = (np.vstack([each.reshape(fold, width), values[whole:]]) for each in (low, high))
    return np.fmin.reduce(low), np.fmax.reduce(high)


def known_data(field: xr.DataArray) -> Limits:
    """The range that is data. Whole maps of ice, rain or sunshine may be zero, for which a lower limit vouches."""
    declared, kind = declared_range(field), Quantity.of(field).kind or ""
    has_nights = "shortwave" in kind and Samples.time_axis(field).resolution == "sub-daily"
    may_be_zero = has_nights or kind in ("sea ice cover", "snow", "precipitation")
    return (0, np.inf) if declared == NO_RANGE and may_be_zero else declared


def screened(
    data: Any,
    time_axis: int | None,
    label: str,
    spell: Callable[[tuple[int, ...]], str],
    valid: Limits = NO_RANGE,
    *,
    is_regridded: bool = False,
) -> Any:
    """The array, checked now or, if it is lazy, as each block is computed. `spell` names the place of an index."""
    check = partial(_checked_block, time_axis, label, spell, valid, is_regridded)
    if not isinstance(data, da.Array):
        return check(data)
    resumed = deferred(check)

    def in_task(block: np.ndarray, block_info: Any = None) -> np.ndarray:
        return resumed(block, [start for start, _ in block_info[0]["array-location"]])

    return data.map_blocks(in_task, meta=data._meta, name=f"screen-{uuid.uuid4().hex}")


def bad_value_error(label: str, place: str, value: float, is_series: bool = False) -> EofError:
    if np.isinf(value):
        return EofError(
            f"{label} is infinite at {place}. Mark such values as missing: ",
            Code(
                "field.where(np.isfinite(field))", "an empty value in the file" if is_series else f"--missing={value}"
            ),
            ".",
        )
    cause = f"{label} holds {_spelt(value)} at {place}, which looks like an undecoded fill value."
    return _code_error(cause, [value], is_series)


def report_codes(label: str, parts: Iterable[Screening], is_series: bool = False) -> None:
    """Raise for the suspects that are codes, by the range of all parts."""
    parts = list(parts)
    low, high = min((each.low for each in parts), default=0), max((each.high for each in parts), default=0)
    # Parts hold different cells at the same steps, and one storm may cover many.
    n_steps = reduce(or_, (each.n_steps for each in parts), Counter[float]())
    n_values = sum((each.n_values for each in parts), Counter[float]())

    def codes_beyond(low: float, high: float) -> list[float]:
        return [each for each in sorted(n_steps) if _is_code(each, n_steps[each], n_values[each], low, high)]

    if not low < high or not (codes := codes_beyond(low, high)):
        return
    # The other suspects are data, and so may show that these are only a part of its tail.
    data = [low, high, *(each for each in n_steps if each not in codes)]
    low, high = min(data), max(data)
    if codes := codes_beyond(low, high):
        raise _code_error(
            f"{label} holds {' and '.join(map(_spelt, codes))}, far from all its other values, which lie between"
            f" {low:.4g} and {high:.4g}. That looks like a code for missing values, land or ice.",
            codes,
            is_series,
        )


def _is_code(value: float, n_steps: int, n_values: int, low: float, high: float) -> bool:
    distance = max(low - value, value - high) / (high - low)
    if _is_cover(low, high) and value > high and n_steps >= _ENOUGH_VALUES:
        return True
    if distance <= 1 or (min(value, low), max(value, high)) in ((0, 1), (0, 100)):  # no and full cover, as of ice
        return False
    if is_usual_code(np.array([value]))[0]:
        return True
    is_round = len(set(f"{abs(value):.5e}".partition("e")[0].replace(".", "").rstrip("0"))) <= 1
    if value > high and _is_like_rain(low, high):  # a storm may fill a map, and a rounded amount may recur
        return n_steps >= _ENOUGH_VALUES or (distance > _VERY_FAR and n_steps >= (2 if is_round else 3))
    return n_values > 1 or (is_round and (value < low or distance > _VERY_FAR))


def _is_cover(low: Any, high: Any) -> Any:
    """Whether values run from none to all, as a fraction or in percent. Whatever lies above is a flag."""
    return (low == 0) & ((high == 1) | (high == 100))


def _is_like_rain(low: Any, high: Any) -> Any:
    """Amounts that start at about zero have a long upper tail."""
    return (low >= -0.01 * high) & (low <= 0.25 * high)


def _is_declared(values: Any, valid: Limits) -> Any:
    """A lower limit alone says nothing for 9999, nor an upper one for -9999."""
    low, high = valid
    return (values >= low) & (values <= high) & np.isfinite(np.where(values > 0, high, low))


def _spelt(value: float) -> str:
    """The fewest digits that give the stored number."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return repr(float(str(single)) if float(single) == value else value).removesuffix(".0")


def _code_error(cause: str, codes: list[float], is_series: bool) -> EofError:
    spelt = list(map(_spelt, codes))
    if is_series:
        test = " & ".join(f"(series != {code})" for code in spelt)
        fix = Code(f"series.where({test})", "an empty value in the file")
        keep = Code("series.assign_attrs(valid_range=[LOW, HIGH])", "valid_range in a NetCDF file")
        return EofError(
            cause, " Mark such values as missing, with ", fix, ". If they are data, say so with ", keep, "."
        )
    listed, test = ", ".join(spelt), " & ".join(f"(field != {code})" for code in spelt)
    return EofError(
        cause,
        " Mark such values as missing, with ",
        Code(f"open_field(..., missing=[{listed}]) or field.where({test})", f"--missing {' '.join(spelt)}"),
        ". If they are data, declare a range that holds them: ",
        Code("field.assign_attrs(valid_range=[LOW, HIGH])", "ncatted -a valid_range,VARIABLE,o,d,LOW,HIGH FILE"),
        ".",
    )


def _checked_block(
    time_axis: int | None,
    label: str,
    spell: Callable[[tuple[int, ...]], str],
    valid: Limits,
    is_regridded: bool,
    block: np.ndarray,
    corner: Any = 0,
) -> np.ndarray:
    if not block.size:
        return block
    for part in (block.real, block.imag) if np.iscomplexobj(block) else (block,):
        by_time = part[None] if time_axis is None else np.moveaxis(part, time_axis, 0)
        values = by_time.reshape(len(by_time), -1)
        try:
            low, high = extremes(values)
            found = Screening.of(values, low, high, valid)
        except BadValueError as error:
            row, column, value = error.args
            cell = np.array(np.unravel_index(column, by_time.shape[1:]), int)
            place = spell(tuple((cell if time_axis is None else np.insert(cell, time_axis, row)) + corner))
            raise bad_value_error(label, place, value, time_axis is not None and block.ndim == 1) from None
        report_codes(label, [found], time_axis is not None and block.ndim == 1)
        if is_regridded and not _is_declared(0, valid) and _has_zeros_for_land(low, high, len(values)):
            cause = f"{label} is always 0 in some cells, as if for land, and a change of grid would spread those zeros."
            raise _code_error(cause, [0.0], is_series=False)
    return block


def _first_bad_value(
    strip: np.ndarray, low: np.ndarray, high: np.ndarray, valid: Limits
) -> tuple[int, int, float] | None:
    """The row, column and value of an infinity or a fill value, given each column's extremes."""
    for extreme in (high, low):
        columns = _suspects(extreme)
        value, size = extreme[columns].astype(float), np.abs(extreme[columns])
        suspect = ~_is_declared(value, valid) | (size > 9e19)
        is_constant = high[columns] == low[columns]
        is_fill = _is_one_of(value, _SMALL_FILLS) & is_constant
        is_fill &= (len(strip) > 1) | (value < 0)  # a lone 99999 may be a pressure
        bad = suspect & (np.isinf(size) | _is_one_of(size, _HUGE_FILLS) | is_fill)
        if len(doubtful := np.flatnonzero(suspect & ~bad & ~is_constant)):
            bad[doubtful] = _stands_apart(strip[:, columns[doubtful]], extreme[columns[doubtful]])
        if bad.any():
            column = int(columns[np.argmax(bad)])
            return int(np.argmax(strip[:, column] == extreme[column])), column, float(extreme[column])
    return None


def _suspects(extreme: np.ndarray) -> np.ndarray:
    """The columns whose extreme may be a code, a flag or a fill value."""
    is_suspect = is_usual_code(extreme) | (np.abs(extreme) > 9e19)
    if len(negative := np.flatnonzero((extreme < 0) & (extreme > -100))):
        is_suspect[negative] |= _is_small_flag(extreme[negative])
    return np.flatnonzero(is_suspect)


def _first_blank_map(
    strip: np.ndarray, low: np.ndarray, high: np.ndarray, valid: Limits
) -> tuple[int, int, float] | None:
    """A step at which many cells are zero that never come near it, as where writing a map failed."""
    if len(strip) < 4 or _is_declared(0, valid) or not ((low == 0) | (high == 0)).any():
        return None
    varying = np.flatnonzero(high > low)
    cells = varying[:: len(varying) // _MANY_VALUES + 1]
    if len(cells) < _ENOUGH_VALUES or np.mean((low[cells] == 0) | (high[cells] == 0)) <= _BLANK:
        return None
    sample = strip[:, cells]
    others = np.where(sample == 0, np.nan, sample)
    is_odd = (sample == 0) & (np.fmin.reduce(np.abs(others)) > np.fmax.reduce(others) - np.fmin.reduce(others))
    is_blank = is_odd.mean(axis=1) > _BLANK
    n_stretches = np.count_nonzero(np.diff(is_blank, prepend=False) & is_blank)
    # Nights, and summers without snow, come again and again.
    if not 0 < n_stretches <= max(1, len(strip) // 50) or is_blank.mean() >= 0.5:
        return None
    row = int(is_blank.argmax())
    return row, int(cells[is_odd[row].argmax()]), 0.0


def _has_zeros_for_land(low: np.ndarray, high: np.ndarray, n_steps: int) -> bool:
    """Whether some cells are always zero, though most others never come near it."""
    is_zero, is_short = (low == 0) & (high == 0), n_steps <= _ENOUGH_VALUES
    others = ~is_zero & ~np.isnan(low) if is_short else high > low
    if not is_zero.any() or not others.any():
        return False
    low, high = low[others], high[others]
    # In a few steps, any anomaly may stay clear of zero, and a rounded value may hit it.
    if is_short and not (
        is_zero.sum() > 0.05 * len(low)
        and max(np.mean(low > 0), np.mean(high < 0)) > 0.8
        and len(np.unique(_some(low))) > _ENOUGH_VALUES
    ):
        return False
    falls_to_zero = 0 <= low.min() < 0.1 * np.median(high)  # as sunshine does towards the polar night
    return not falls_to_zero and bool(np.mean(np.maximum(low, -high) > high - low) > 0.5)


def _some(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // _SAMPLE + 1]


def _is_small_flag(values: np.ndarray) -> np.ndarray:
    """Such as -1, -5 or -0.99, which are data as a rule, and so need more evidence than a usual code."""
    is_flag = (values == np.round(values)) | _is_one_of(values, np.array([-0.99, -0.999]))
    is_flag &= (values < 0) & (values > -100)
    is_flag[is_flag] = ~is_usual_code(values[is_flag])
    return is_flag


def _is_one_of(values: np.ndarray, fills: np.ndarray) -> np.ndarray:
    return (np.abs(values - fills[:, None]) <= 1e-7 * np.abs(fills[:, None])).any(axis=0)


def _stands_apart(values: np.ndarray, extreme: np.ndarray) -> np.ndarray:
    others = np.where(values == extreme, np.nan, values.astype(float))
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    distance = np.minimum(np.abs(low - extreme), np.abs(high - extreme))
    size, is_repeated = np.abs(extreme), (values == extreme).sum(axis=0) > 1
    # Among few values, one may stand apart by chance, and the more so a short code such as -9.9.
    count = np.isfinite(others).sum(axis=0)
    are_many = count >= _MANY_VALUES
    far = distance > 2 * (high - low)
    may_be_storm = (extreme > 0) & (extreme < 999.5) & _is_like_rain(low, high)  # 99.9 mm, in a dry cell
    far = np.where(may_be_storm, far & is_repeated, far | (is_repeated & are_many & (distance > (high - low) / 2)))
    far &= distance > np.where(count >= _ENOUGH_VALUES, 0.2, 0.5) * size  # 999.9 hPa is a storm too
    far &= (size > 90) | are_many
    is_often_dry = (others == 0).sum(axis=0) > count / 10
    is_negative_amount = are_many & (extreme < 0) & (low >= 0) & ((size > 90) | is_often_dry)
    is_flag = is_negative_amount | (are_many & is_repeated & (distance > 2 * (high - low)))
    is_flag &= (np.nan_to_num(others) % 1 != 0).any(axis=0)  # -1 is data among whole numbers
    far = np.where(_is_small_flag(extreme), is_flag, far | is_negative_amount)
    return np.where(size > 9e19, distance > 1e8 * np.maximum(np.abs(low), np.abs(high)), far)


def _outliers(strip: np.ndarray, low: np.ndarray, high: np.ndarray) -> Screening:
    """`low` and `high` are the columns' extremes. A constant column has no variance to spoil, and is passed over."""
    is_varying = high > low
    if not is_varying.any():
        return Screening(Counter(), Counter(), np.inf, -np.inf)
    ends = (low[is_varying], high[is_varying]) if (low == high).any() else (low, high)
    whole = Screening(Counter(), Counter(), float(np.fmin.reduce(ends[0])), float(np.fmax.reduce(ends[1])))
    if _is_one_cluster(np.concatenate([_some(each) for each in ends]), whole.low, whole.high):
        return whole
    varying = np.flatnonzero(is_varying)
    low, high = low[varying], high[varying]
    # The extremes and two whole columns rule nearly all other data out.
    sample = strip[:, varying[[low.argmin(), high.argmax()]]]
    inner = _inner_range(np.concatenate([sample.ravel(), low, high]))
    if inner is None:
        return whole
    suspects = strip[:, varying[(low < inner[0]) | (high > inner[1])]]
    inner = _inner_range(np.concatenate([suspects.ravel(), low, high]))
    if inner is None:
        return whole
    is_outside = (suspects < inner[0]) | (suspects > inner[1])
    # A column with one value inside, such as 0, may be another quantity in a table.
    inside = np.where(is_outside, np.nan, suspects)
    among_data = np.fmax.reduce(inside) > np.fmin.reduce(inside)
    codes, counts = np.unique(suspects[is_outside & among_data], return_counts=True)
    n_values = Counter(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
    n_steps = Counter({code: int((suspects == code).any(axis=1).sum()) for code in n_values})
    return Screening(n_steps, n_values, *inner)


def _is_one_cluster(some: np.ndarray, low: float, high: float) -> bool:
    """Whether a few of the values already span so much that `_inner_range` could leave nothing out."""
    distinct = np.unique(some[~np.isnan(some)]).astype(float)
    if len(distinct) < 2 * _MOST_CODES + 2:
        return False
    first, last = distinct[_MOST_CODES], distinct[-1 - _MOST_CODES]
    may_be_cover = low <= 0 <= first and last <= 100
    return bool(max(first - low, high - last) <= last - first and not may_be_cover)


def _inner_range(values: np.ndarray) -> tuple[float, float] | None:
    """The range without a few values at its ends, if these stand further from it than it is wide."""
    distinct = np.unique(values)
    distinct = distinct[~np.isnan(distinct)].astype(float)
    ends = np.arange(min(_MOST_CODES, len(distinct) - _ENOUGH_VALUES) + 1)
    if len(ends) < 2:
        return None
    lows, highs = distinct[ends], distinct[-1 - ends]
    below, above = np.r_[np.inf, np.diff(lows)], np.r_[np.inf, -np.diff(highs)]
    dropped = np.add.outer(ends, ends)
    apart = np.minimum.outer(below, above) > highs - lows[:, None]
    apart |= _is_cover(lows[:, None], highs) & (above > np.maximum(0.05 * highs, 3 * (highs - distinct[-2 - ends])))
    dropped = np.where(apart & (len(distinct) - dropped >= _ENOUGH_VALUES), dropped, 0)
    first, last = np.unravel_index(dropped.argmax(), dropped.shape)
    return (float(lows[first]), float(highs[last])) if dropped.any() else None
