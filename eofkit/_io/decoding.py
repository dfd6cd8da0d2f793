"""From the numbers that a file stores to the values that they stand for: missing values, then packing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from netCDF4 import default_fillvals

from eofkit._errors import EofError
from eofkit._io.masking import RANGE_ATTRS, ValidRange, numbers, outside_message, true_type

PACKING_ATTRS = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")
DECODING_ATTRS = (*PACKING_ATTRS, *RANGE_ATTRS)
_LOOKED_UP_AT_ONCE = 2**15
_UNWRITTEN = "with NetCDF's default fill value, the mark of what was never written, will be treated as missing."


@dataclass(frozen=True)
class Decoding:
    stored: np.dtype  # in this machine's byte order
    meant: np.dtype  # the same bytes, signed or unsigned as the attributes say
    dtype: np.dtype  # of the values
    fills: tuple[Any, ...]
    scale: Any
    offset: Any
    default_fill: Any = None
    valid: ValidRange | None = None

    @staticmethod
    def of(
        stored: np.dtype, attrs: Mapping[Any, Any], *, is_field: bool = False, prefilled: bool = False
    ) -> "Decoding":
        """As xarray decodes, but `prefilled` adds the NetCDF library's default fill.

        What `is_field` also keeps to its valid range, and is unpacked in the least precision that loses no bit.
        """
        stored = np.dtype(f"{stored.kind}{stored.itemsize}")
        meant = true_type(stored, attrs)
        declared = [fill for key in ("_FillValue", "missing_value") for fill in numbers(attrs, key) if fill == fill]
        fills = {_as_stored(fill, stored, meant) for fill in declared} - {None}
        default = None
        # Bytes need all their values for data, so the NetCDF conventions give them no default.
        if prefilled and "_FillValue" not in attrs and stored.itemsize > 1 and stored.str[1:] in default_fillvals:
            default = _as_stored(default_fillvals[stored.str[1:]], stored, meant)
        valid = ValidRange.of(attrs, stored) if is_field else None
        scale, offset = (_packing(attrs, key) for key in ("scale_factor", "add_offset"))
        packing = [number for number in (scale, offset) if number is not None]
        dtype = meant
        if packing or declared or valid or default is not None:
            dtype = np.result_type(meant, np.float32, *packing)
        if is_field and packing and meant.kind in "iu" and meant.itemsize <= 2:
            dtype = _unpacked_type(meant, float(scale or 1), float(offset or 0))
        default = None if default in fills else default
        return Decoding(stored, meant, dtype, tuple(sorted(fills)), scale, offset, default, valid)

    def with_missing(self, codes: tuple[float, ...]) -> "Decoding":
        """With more fill values, given as the user sees them: unpacked."""
        stored = [(code - float(self.offset or 0)) / float(self.scale or 1) for code in codes]
        if self.meant.kind in "fc":
            with np.errstate(over="ignore"):  # a code may have passed through single precision
                stored += [float(np.float32(each)) for each in stored]
            if self.scale or self.offset:
                stored += [float(f"{each:.6g}") for each in stored]
        elif self.scale not in (None, 1) or self.offset:
            stored = np.round(stored).tolist()
        fills = {_as_stored(each, self.meant, self.meant) for each in stored} - {None}
        return replace(self, fills=tuple(sorted({*self.fills, *fills})), dtype=np.result_type(self.dtype, np.float32))

    def apply_into(
        self,
        raw: np.ndarray,
        out: np.ndarray,
        report: Callable[[str, int], None] | None,
        doubt: Callable[[ValidRange], None] | None,
    ) -> None:
        """Many short integers are looked up, in one pass, where there is nothing to report."""
        is_short = self.stored.itemsize <= 2 and self.dtype.kind == "f" and raw.size > 8 * _LOOKED_UP_AT_ONCE
        if is_short and self.valid is None and self.default_fill is None and out.flags.c_contiguous:
            table = self.apply(np.arange(256**raw.itemsize, dtype=f"u{raw.itemsize}")).astype(out.dtype)
            places, values = raw.reshape(-1).view(f"u{raw.itemsize}"), out.reshape(-1)
            for start in range(0, raw.size, _LOOKED_UP_AT_ONCE):
                part = slice(start, start + _LOOKED_UP_AT_ONCE)
                table.take(places[part], out=values[part], mode="wrap")
        elif not np.may_share_memory(values := self.apply(raw, report, doubt), out):
            out[...] = values

    def apply(
        self,
        raw: np.ndarray,
        report: Callable[[str, int], None] | None = None,
        doubt: Callable[[ValidRange], None] | None = None,
    ) -> np.ndarray:
        """The values; `raw` may be overwritten.

        `report` is told of those that are masked although no fill value declares them, and `doubt` of a range that
        seems to mask data.
        """
        raw = raw.view(self.meant)
        masks = [mask for fill in self.fills if (mask := raw == fill).any()]
        if self.default_fill is not None and (unwritten := raw == self.default_fill).any():
            masks.append(unwritten)
            if report:
                report(_UNWRITTEN, int(np.count_nonzero(unwritten)))
        outside = self.valid.packed(self.scale, self.offset).outside(raw) if self.valid else None

        # Packing in double precision is undone in that, and rounded once.
        packing = [number for number in (self.scale, self.offset) if number is not None]
        values = raw.astype(np.result_type(self.dtype, *packing), copy=False)
        for mask in masks:
            np.copyto(values, np.nan, where=mask)
        if self.scale is not None and self.scale != 1:
            values *= self.scale
        if self.offset:
            values += self.offset
        if self.valid and outside is not None and (outside := outside & (values == values)).any():
            if doubt and not self.valid.is_plausible(values, outside):
                doubt(self.valid)
            np.copyto(values, np.nan, where=outside)
            if report:
                report(outside_message(self.valid), int(np.count_nonzero(outside)))
        return values.astype(self.dtype, copy=False)


def _unpacked_type(packed: np.dtype, scale: float, offset: float) -> np.dtype:
    """Single precision, if its last bit is at most a quarter of a step of the packing, and it spans all values."""
    largest, single = abs(offset) + abs(scale) * max(-np.iinfo(packed).min, np.iinfo(packed).max), np.finfo(np.float32)
    is_enough = 4 * max(largest * float(single.eps), float(single.tiny)) <= abs(scale) and largest < float(single.max)
    return np.dtype(np.float32 if is_enough else np.float64)


def _packing(attrs: Mapping[Any, Any], key: str) -> Any:
    found = numbers(attrs, key)
    if key in attrs and not len(found) and np.size(attrs[key]) and str(attrs[key]).strip():
        raise EofError(
            f"The {key} is {attrs[key]!r}, which is no number, so the values cannot be unpacked. Correct it in the"
            f" file: ncatted -a {key},VARIABLE,o,d,NUMBER FILE."
        )
    return next(iter(found), None)


def _as_stored(fill: Any, stored: np.dtype, meant: np.dtype) -> Any:
    """A fill value in the variable's own type, which its attribute need not have, or None if it cannot occur."""
    if meant.kind in "fc":
        with np.errstate(over="ignore"):
            return meant.type(fill)
    if not np.isfinite(fill) or fill != int(fill):
        return None
    fitting = (dtype for dtype in (meant, stored) if np.iinfo(dtype).min <= int(fill) <= np.iinfo(dtype).max)
    return next((dtype.type(int(fill)).view(meant) for dtype in fitting), None)
