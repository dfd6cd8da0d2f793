"""The two fields of a coupled method, each with its own options, and their samples paired. Nothing is read yet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from eofkit._coordinates.time.alignment import align
from eofkit._coordinates.time.intervals import are_same_windows
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Option
from eofkit._methods.input import Input, Other
from eofkit._preprocessing.options import Options, Setting, declared
from eofkit._preprocessing.selection import Fields, Selection, select
from eofkit._preprocessing.series import Series
from eofkit._preprocessing.steps import STEPS

SecondField: TypeAlias = Other | pd.Series


@dataclass(frozen=True)
class PairedFields:
    selections: list[Selection]
    options: list[Options]
    lag: int
    step: float  # of the first field, in days where it has dates

    @staticmethod
    def of(
        method: str,
        source: Input,
        other: Any,
        lag: Any,
        shared: Mapping[str, Any],
        other_options: Any,
        *,
        by_year: bool = False,
    ) -> "PairedFields":
        second = source.other(as_field(other), method)
        if not isinstance(other_options, Mapping | None):
            raise EofError(
                Option("other_options", other_options),
                " must be a dict, as in ",
                Option("other_options", {"deseason": True}),
                ".",
            )
        if isinstance(lag, bool) or not isinstance(lag, int | np.integer):
            raise EofError(
                Option("lag", lag),
                " must be a whole number of time steps; a positive one makes the second field lag the first.",
            )
        first_is_map, second_is_map = (not _is_series(each.fields, shared.get("dim")) for each in (source, second))
        options = (
            source.options(_for_series(source.fields, shared) if second_is_map and not first_is_map else shared),
            second.options(
                merged_options(shared if second_is_map else _for_series(second.fields, shared), other_options or {})
            ),
        )
        left = select(source.fields, options[0])
        right = select(second.fields, options[1].paired_with(left.samples))
        if left.is_complex or right.is_complex:
            raise EofError(
                f"{method} needs real fields. Give the real and imaginary parts as two variables, in a list."
            )
        if first_is_map and second_is_map:
            _require_same_smoothing(left.samples, right.samples)
        step = left.analysed.step
        try:
            indexers = align(left.analysed, right.analysed, lag=int(lag), by_year=by_year)
        except (EofError, OverflowError, pd.errors.OutOfBoundsDatetime) as error:
            if abs(int(lag)) < left.analysed.shape[-1]:
                raise
            raise EofError(
                Option("lag", lag),
                f" is longer than the record, which has {left.analysed.shape[-1]:,} steps. Lower it.",
            ) from error
        selections = [
            each.narrowed(index, own) for each, index, own in zip((left, right), indexers, options, strict=True)
        ]
        return PairedFields(selections, list(options), int(lag), step)

    @property
    def is_series(self) -> list[bool]:
        return [sum(source.quantity.space.size for source in each.sources) == 1 for each in self.selections]


def as_field(field: Any) -> Any:
    """A pandas Series as a DataArray, and anything else as it is."""
    if not isinstance(field, pd.Series):
        return field
    series = Series.of(field, "other", "index")
    return series.samples.label(series.values, series.name)


def merged_options(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Of options that exclude each other, such as season and months, a field's own replaces the shared one."""
    groups = {each.group for name, each in declared(STEPS).items() if each.group and own.get(name) is not None}
    return _without(shared, lambda each: each.group in groups) | dict(own)


def _without(options: Mapping[str, Any], is_unwanted: Callable[[Setting], bool]) -> dict[str, Any]:
    unwanted = [name for name, each in declared(STEPS).items() if is_unwanted(each)]
    return {name: value for name, value in options.items() if name not in unwanted}


def _is_series(fields: Fields, sample_dims: Any) -> bool:
    if not isinstance(fields, xr.DataArray):
        return False
    named = sample_dims if isinstance(sample_dims, list | tuple) else [sample_dims]
    long = [dim for dim, size in fields.sizes.items() if size > 1]
    return len(long) <= 1 or set(long) <= set(named)


def _for_series(series: Any, shared: Mapping[str, Any]) -> dict[str, Any]:
    """The shared options that mean something for a series. One with a value a year is its season's mean already."""
    kept = _without(shared, lambda each: each.needs_map)
    if series.ndim == 1:
        time = str(series.dims[0])
        if not Samples.time_axis(series, time).is_subannual:
            kept = _without(kept, lambda each: each.needs_months)
            kept |= {"standardize": True} if kept.get("standardize") == "month" else {}
        kept["dim"] = time
    return kept


def _require_same_smoothing(*records: Samples) -> None:
    """An index is often smoothed on purpose, and has no bounds to say so."""
    first, second = (each.intervals.running if each.intervals else None for each in records)
    if (window := first or second) and not are_same_windows(first, second):
        raise EofError(
            f"One field has {window.text}, and the other has no time bounds that say the same. Give both before they"
            " were smoothed; or smooth the other alike, and give it the first one's times: ",
            Code("other.sel(time=field.time).assign_coords(time=field.time)", "cdo runmean"),
            ".",
        )
