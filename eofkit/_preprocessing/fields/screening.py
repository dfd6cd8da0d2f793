"""Finding values that are not data: infinities, and fill values that nobody decoded."""

import numpy as np

from eofkit._errors import Code, EofError

# Large enough that no physical field holds exactly these.
_HUGE_FILLS = np.array([1e20, 9.999e20, 1e30, 1e32, 9.99e33, 1e34, 1e35, 1e36, 9.96921e36, 9.97e36, 1e37, 1e38])
# These could be data, so they count only where they stand far from the column's other values.
_SMALL_FILLS = np.array([-99.9, -99.99, -999, -999.9, -9999, -9999.9, -99999, -32767, -32768, 9999, 99999, 32767])
_ENOUGH_VALUES = 8


class BadValueError(Exception):
    """Carries the row, column and value to the layer that can name them."""


def first_bad_value(panel: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[int, int, float] | None:
    """The row, column and value of an infinity or a fill value, given each column's extremes."""
    for extreme in (high, low):
        size = np.abs(extreme)
        suspect = _is_suspect(extreme)
        if not suspect.any():
            continue
        bad = np.isinf(size) | _is_one_of(size, _HUGE_FILLS) | (_is_one_of(extreme, _SMALL_FILLS) & (high == low))
        suspects = np.flatnonzero(suspect & ~bad & (high > low))
        if len(suspects):
            bad[suspects] = _stands_apart(panel[:, suspects], extreme[suspects])
        if bad.any():
            column = int(np.argmax(bad))
            return int(np.argmax(panel[:, column] == extreme[column])), column, float(extreme[column])
    return None


def bad_value_in_block(block: np.ndarray, time_axis: int) -> tuple[tuple[int, ...], float] | None:
    """The place and value of one. Where the cells' records are too short to judge by, the block is judged as one."""
    if not block.size:
        return None
    values = np.moveaxis(block.real, time_axis, 0)
    axis = 0 if len(values) > _ENOUGH_VALUES else None
    low, high = (np.ravel(each.reduce(values, axis)).astype(float) for each in (np.fmin, np.fmax))
    if not (_is_suspect(low) | _is_suspect(high)).any():
        return None
    bad = first_bad_value(values.reshape(-1, len(low)), low, high)
    if bad is None:
        return None
    first, *rest = map(int, np.unravel_index(bad[0] * len(low) + bad[1], values.shape))
    return (*rest[:time_axis], first, *rest[time_axis:]), bad[2]


def bad_value_error(name: str, place: str, value: float) -> EofError:
    if np.isinf(value):
        return EofError(
            f"{name} is infinite at {place}. Mark such values as missing: ",
            Code("field.where(np.isfinite(field))"),
            ".",
        )
    return EofError(
        f"{name} holds {value:g} at {place}, which looks like an undecoded fill value. Mark such values as "
        "missing, as in ",
        Code(f"field.where(field != {value!r})"),
        ", or set the file's _FillValue.",
    )


def huge_bad_value(values: np.ndarray) -> float | None:
    """An infinity or a huge fill value: those that can be told from data without a record to compare with."""
    huge = values[np.abs(values) > 9e19]
    bad = huge[np.isinf(huge) | _is_one_of(np.abs(huge), _HUGE_FILLS)]
    return float(bad[0].real) if len(bad) else None


def _is_suspect(extremes: np.ndarray) -> np.ndarray:
    return _is_one_of(extremes, _SMALL_FILLS) | (np.abs(extremes) > 9e19)


def _is_one_of(values: np.ndarray, fills: np.ndarray) -> np.ndarray:
    return (np.abs(values[:, None] - fills) <= 1e-7 * np.abs(fills)).any(axis=1)


def _stands_apart(values: np.ndarray, extreme: np.ndarray) -> np.ndarray:
    others = np.where(values == extreme, np.nan, values.astype(float))
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    distance = np.minimum(np.abs(low - extreme), np.abs(high - extreme))
    huge = np.abs(extreme) > 9e19
    far = np.where(huge, distance > 1e8 * np.maximum(np.abs(low), np.abs(high)), distance > 2 * (high - low))
    # Among few values, one may stand apart by chance.
    return far & (huge | (np.isfinite(others).sum(axis=0) >= _ENOUGH_VALUES) | (distance > 0.5 * np.abs(extreme)))
