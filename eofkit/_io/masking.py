"""Masking the values outside a variable's valid range, and reporting how many they are."""

import re
import sys
import uuid
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from eofkit._errors import Code, EofError, EofNotice, counted, notice
from eofkit._io.chunking import streamable
from eofkit._locking import NETCDF_LOCK
from eofkit._storage.budget import budget

Limits = tuple[float, float]
NO_RANGE: Limits = (-np.inf, np.inf)
RANGE_ATTRS = ("valid_range", "valid_min", "valid_max")
# Where open_field keeps the range that it has applied. Unlike an attribute, it does not outlive arithmetic.
APPLIED_RANGE = "applied_range"
# Flags for land, coast or ice are a few values, however much of a map they cover. Real data has many.
_MOST_FLAGS = 16
# A range is not believed if it would mask the first share of the data, or cut off the second as a tail.
_MOST, _MOST_OF_TAIL = 0.5, 0.01
_ARITHMETIC = ("add-", "sub-", "mul-", "truediv-", "pow-", "neg-")
_VALUES_AT_ONCE = 2**22
_NINES = [
    999, 9999, 99999, 999999, 9999999,
    9.99, 9.999, 99.9, 99.99, 99.999, 999.9, 999.99, 999.999, 9999.9, 9999.99, 99999.9,
]  # fmt: skip
_INTEGER_ENDS = [2**31 - 1, *(end / scale for end in (32766, 32767, 32768, 65535) for scale in (1, 10, 100, 1000))]
_NEGATIVE_ONLY = [9, 9.9, 99, 777, 777.7, 7777, 888, 888.8, 8888, 1e3, 1e4, 1e5, 1e6, 1e9, 1e10]
_USUAL_CODES = np.sort([*_NINES, *_INTEGER_ENDS, *np.negative([*_NINES, *_INTEGER_ENDS, *_NEGATIVE_ONLY])])

_counts: ContextVar[dict[str, dict[Hashable, int]] | None] = ContextVar("masked", default=None)


def numbers(attrs: Mapping[Any, Any], key: str) -> np.ndarray:
    """An attribute's numbers, which some producers store as text; none if it is absent or other text."""
    values = np.ravel(attrs.get(key, ()))
    if values.dtype.kind in "SU":
        words = [word.removesuffix("f") for word in re.findall(r"[^\s,\[\]]+", " ".join(values.astype(str)))]
        for kind in (int, float):
            with suppress(ValueError, OverflowError):
                return np.array(list(map(kind, words)), kind)
    return values if values.dtype.kind in "fiu" else np.empty(0)


def is_usual_code(values: np.ndarray) -> np.ndarray:
    """Whether each value is one that producers often write for a missing one. It may be data all the same."""
    found = np.zeros(np.shape(values), bool)
    lows, highs = (_USUAL_CODES + sign * 1e-7 * np.abs(_USUAL_CODES) for sign in (-1, 1))
    if not found.size or not ((highs >= np.fmin.reduce(values, None)) & (lows <= np.fmax.reduce(values, None))).any():
        return found
    ordered = np.sort(values, axis=None).astype(float)
    is_held = np.searchsorted(ordered, highs, "right") > np.searchsorted(ordered, lows)
    for low, high in zip(lows[is_held], highs[is_held], strict=True):
        found |= (values >= low) & (values <= high)
    return found


def true_type(stored: np.dtype, attrs: Mapping[Any, Any]) -> np.dtype:
    """NetCDF3 has no unsigned integers, so an attribute says how integers are meant."""
    kind = {"true": "u", "false": "i"}.get(str(attrs.get("_Unsigned")).lower(), stored.kind)
    return np.dtype(f"{kind if stored.kind in 'iu' else stored.kind}{stored.itemsize}")


@dataclass(frozen=True)
class ValidRange:
    """In unpacked units. `slack` is half a step of the packing, so that unpacking moves no value across a limit."""

    low: float
    high: float
    slack: float = 0

    @staticmethod
    def of(attrs: Mapping[Any, Any], stored: np.dtype) -> "ValidRange | None":
        """From the attributes of a variable as it is stored, those of its packing included."""
        if not any(key in attrs for key in RANGE_ATTRS):
            return None
        both = numbers(attrs, "valid_range")
        given = [both[:1], both[1:]] if len(both) == 2 else [numbers(attrs, key)[:1] for key in RANGE_ATTRS[1:]]
        scale, offset = (float([*numbers(attrs, key), no][0]) for key, no in (("scale_factor", 1), ("add_offset", 0)))
        is_packed = stored.kind in "iu" and (scale, offset) != (1, 0)
        limits = [-np.inf, np.inf]
        for side, limit in enumerate(given):
            if not np.isfinite(limit).any():
                continue
            if is_packed and limit.dtype.kind == "f":  # its type shows that the producer has unpacked it
                limits[side] = float(limit[0])
                continue
            if limit.dtype.kind == stored.kind == "i" and true_type(stored, attrs).kind == "u":
                limit = limit.astype(true_type(stored, attrs))
            limits[1 - side if scale < 0 else side] = float(limit[0]) * scale + offset
        if not limits[0] < limits[1] or np.isinf(limits).all():
            return None
        return ValidRange(limits[0], limits[1], abs(scale) / 2 if is_packed else 0)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"

    def packed(self, scale: float | None, offset: float | None) -> "ValidRange":
        """The same range in stored numbers."""
        scale, offset = float(scale or 1), float(offset or 0)
        low, high = sorted((limit - offset) / scale for limit in (self.low, self.high))
        return ValidRange(low, high, self.slack / abs(scale))

    def outside(self, values: np.ndarray) -> np.ndarray | None:
        """Where the values are outside, or None if none is, which is found without a copy."""
        low, high = self.low - self.slack, self.high + self.slack
        with np.errstate(over="ignore"):  # Python's floats are compared in the values' own precision
            if not values.size or not (np.fmin.reduce(values, None) < low or np.fmax.reduce(values, None) > high):
                return None
            return (values < low) | (values > high)

    def is_plausible(self, values: np.ndarray, outside: np.ndarray) -> bool:
        """Faulty values lie well outside. Those of a calculation that kept its source's range run across a limit."""
        share = _share_of_data(values, outside)
        return share <= _MOST_OF_TAIL or (share <= _MOST and self.lie_far_outside(values, outside))

    def lie_far_outside(self, values: np.ndarray, outside: np.ndarray) -> bool:
        found = values[outside].astype(float)
        return bool(np.median(np.maximum(self.low - found, found - self.high)) > 2 * np.nanstd(values[~outside]))

    def require_plausible(self, values: np.ndarray, outside: np.ndarray, label: str) -> None:
        if not self.is_plausible(values, outside):
            raise EofError(
                f"The valid range of {label}, {self}, would mask {_share_of_data(values, outside):.0%} of the values"
                f" read, which run from {np.nanmin(values):g} to {np.nanmax(values):g}. It may date from before a"
                " calculation or a change of units. Correct or delete valid_range, valid_min and valid_max: ",
                Code(
                    "del field.attrs['valid_range'], after opening it with xarray",
                    "ncatted -a valid_range,VARIABLE,d,, FILE",
                ),
                ".",
            )


def _are_flags(values: np.ndarray, outside: np.ndarray) -> bool:
    """Whether those outside are what no calculation gives: a few codes or whole numbers, apart from the rest."""
    flags = np.unique(values[outside]).astype(float)
    if len(flags) > _MOST_FLAGS or not (is_usual_code(flags) | (flags == np.round(flags))).all():
        return False
    rest = np.unique(values[~outside & (values == values)]).astype(float)
    if len(rest) < 2:
        return len(flags) == 1
    gap = np.maximum(rest[0] - flags, flags - rest[-1]).min()
    return bool(gap >= 1 and gap > 1.5 * np.diff(rest).min())


def _share_of_data(values: np.ndarray, outside: np.ndarray) -> float:
    """The share of the values that is outside, or zero if those are only flags."""
    found = values[outside]
    distinct = len(np.unique(found[:: len(found) // 4096 + 1]))
    is_data = distinct > _MOST_FLAGS or distinct == len(found) > 2
    return len(found) / np.count_nonzero(values == values) if is_data else 0.0


class Tally:
    """Reports what is masked in one field, whose blocks are read at different times and on different threads."""

    def __init__(self, name: Hashable, size: int) -> None:
        self.label = "the field" if name is None else repr(name)
        self._size = size
        self._reported: dict[str, object] = {}

    def add(self, block: Hashable, n_read: int, cause: str, count: int) -> None:
        """Outside `counting`, only the first block with such values is reported."""
        counts, mine, message = _counts.get(), object(), f"of {self.label} {cause}"
        if counts is not None:
            counts.setdefault(message, {})[id(self), block] = count
        elif self._reported.setdefault(message, mine) is mine:
            _tell_user(f"{'At least ' if n_read < self._size else ''}{counted(count, 'value')} {message}")


def _tell_user(message: str) -> None:
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # not on a worker
            distributed.get_worker()
            distributed.warn(message, EofNotice)
            return
    notice(message)


@contextmanager
def counting() -> Iterator[None]:
    """Add up what is masked in all the blocks that are read inside, and report the totals at the end.

    It reaches the threads that inherit this one's context variables, as those of a recent dask do.
    """
    counts: dict[str, dict[Hashable, int]] = {}
    token = _counts.set(counts)
    try:
        yield
    finally:
        _counts.reset(token)
    for message, blocks in counts.items():
        notice(f"{counted(sum(blocks.values()), 'value')} {message}")


def outside_message(valid: ValidRange) -> str:
    return f"outside its valid range, {valid}, will be treated as missing."


def _range_of(field: xr.DataArray) -> ValidRange | None:
    if field.dtype.kind not in "fiu":
        return None
    return ValidRange.of(field.encoding | field.attrs, np.dtype(field.encoding.get("dtype", field.dtype)))


def declared_range(field: xr.DataArray) -> Limits:
    """The valid range in the field's own units, infinite where it has no limit.

    Attributes outlive arithmetic, so rely on it only if the field's values keep to it.
    """
    valid = _range_of(field)
    return (valid.low, valid.high) if valid else field.encoding.get(APPLIED_RANGE, NO_RANGE)


def masked(field: xr.DataArray) -> xr.DataArray:
    """The field with NaN outside its valid_range, valid_min and valid_max. A lazy field stays lazy."""
    valid = _range_of(field)
    if valid is None or "scale_factor" in field.attrs or "add_offset" in field.attrs:
        return field
    data = streamable(field, budget(None)).data
    # Arithmetic keeps the attributes and drops the encoding. Where that was put back, dask's graph still shows it.
    steps = field.data.dask.layers if field.chunks else ()
    is_as_read = "dtype" in field.encoding and not any(str(step).startswith(_ARITHMETIC) for step in steps)
    mask = _Mask(valid, is_as_read, np.result_type(field.dtype, np.float32), Tally(field.name, field.size))
    if isinstance(data, da.Array):
        meta = np.empty((0,) * data.ndim, mask.dtype)
        return field.copy(deep=False, data=data.map_blocks(mask.block, meta=meta, name=f"mask-{uuid.uuid4().hex}"))
    if mask.is_as_read:
        _refuse_changed_tail(field, np.asarray(data), valid, mask.tally.label)
    values = mask(np.asarray(data))
    if values is data and valid.outside(values) is not None:
        field = field.copy(deep=False)
        field.attrs = {key: value for key, value in field.attrs.items() if key not in RANGE_ATTRS}
    return field if values is data else field.copy(deep=False, data=values)


def _refuse_changed_tail(field: xr.DataArray, values: np.ndarray, valid: ValidRange, label: str) -> None:
    """A change in place keeps the encoding, so only the file shows whether it held the values just beyond a limit."""
    outside, path = valid.outside(values), Path(str(field.encoding.get("source")))
    if outside is None or not path.is_file() or _are_flags(values, outside) or valid.lie_far_outside(values, outside):
        return
    valid.require_plausible(values, outside, label)
    try:
        with NETCDF_LOCK, xr.open_dataset(path, engine="netcdf4", decode_times=False, cache=False) as dataset:
            stored, unseen = dataset.variables[field.name], np.unique(values[outside])
            height = max(1, _VALUES_AT_ONCE * len(stored) // stored.size)
            for start in range(0, len(stored), height):
                block = stored[start : start + height].values.astype(values.dtype)
                unseen = np.setdiff1d(unseen, block[(block < valid.low) | (block > valid.high)])
    except (OSError, ValueError, KeyError):  # with no file to ask, the range is believed
        return
    if len(unseen):
        raise EofError(
            f"The valid range of {label}, {valid}, would mask values that {path.name} does not hold, such as"
            f" {unseen[0]:g}. If they were computed, delete valid_range, valid_min and valid_max from field.attrs. If"
            " they come from other files, open those with eofkit.open_field."
        )


@dataclass(frozen=True)
class _Mask:
    valid: ValidRange
    is_as_read: bool
    dtype: np.dtype
    tally: Tally

    def block(self, values: np.ndarray, block_id: Hashable = None) -> np.ndarray:
        return self(values, block_id).astype(self.dtype, copy=False)

    def __call__(self, values: np.ndarray, block: Hashable = None) -> np.ndarray:
        outside = self.valid.outside(values)
        if outside is None:
            return values
        count = int(np.count_nonzero(outside))
        if not self.is_as_read and not _are_flags(values, outside):  # the range is that of the calculation's input
            return values
        self.valid.require_plausible(values, outside, self.tally.label)
        self.tally.add(block, values.size, outside_message(self.valid), count)
        return np.where(outside, self.dtype.type(np.nan), values)
