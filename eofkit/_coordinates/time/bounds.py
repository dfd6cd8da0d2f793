"""What time bounds add to timestamps: which interval each mean is of, and whether it is dated at its end."""

import re
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.time.dates import Dates, decoded, holds_dates, time_units_of
from eofkit._coordinates.time.intervals import AVERAGING, Averaging, Window
from eofkit._errors import counted, notice
from eofkit._locking import NETCDF_LOCK

CENTRED_NOTE = "Each timestamp is the end of its averaging period; the period's middle is used."
CENTRED = "moved from the end of the averaging period to its middle"
IS_WHOLE = "is_whole_mean"
_BOUNDS_NAME = re.compile(r".*(bnd|bound).*", re.IGNORECASE)
# The usual correction of timestamps at the end. It moves the bounds too, which must be moved back.
_REDATED = re.compile(r"shifttime,-1 ?(mo|d)")


def is_centred(timestamps: xr.Variable | None) -> bool:
    return timestamps is not None and timestamps.attrs.get("comment") == CENTRED


def time_bounds(name: Hashable, timestamps: xr.Variable, units: str, dataset: xr.Dataset) -> xr.Variable | None:
    """The time bounds as dates, whether or not the timestamps point to them."""
    bounds = axes.bounds_of(name, dataset)
    if bounds is None:
        along = [(key, value) for key, value in dataset.variables.items() if value.dims[:1] == timestamps.dims]
        bounds = next((value for key, value in along if value.ndim == 2 and _BOUNDS_NAME.fullmatch(str(key))), None)
    if bounds is None or bounds.shape != (timestamps.size, 2):
        return None
    calendar = getattr(timestamps.values[0], "calendar", dataset.variables[name].encoding.get("calendar", "standard"))
    own = bounds.attrs.get("units", "")
    edges = decoded(
        xr.Variable(
            bounds.dims, bounds.values, {"units": own if " since " in str(own) else units, "calendar": calendar}
        )
    )
    if not holds_dates(edges) or edges.dtype.kind != timestamps.dtype.kind:
        return None
    if shift := _REDATED.search(str(dataset.attrs.get("history"))):
        step = 1 if shift[1] == "d" else 30.4
        return edges.copy(data=np.stack([Dates.of(each).shifted(1, step) for each in edges.values.T], axis=1))
    return edges


def with_bounds(timestamps: xr.Variable, edges: xr.Variable) -> xr.Variable:
    """Timestamps that lie within their intervals, say which those are, and no longer point to their bounds."""
    dated = decoded(timestamps)
    starts, ends = map(Dates.of, edges.values.T)
    if _are_in_next(starts, Dates.of(dated.values), ends):
        notice(CENTRED_NOTE)
        lengths = ends.values - starts.values
        # A run's first step may be its initial state, which then stands for the day before.
        lengths[0] = lengths[0] or lengths[-1]
        timestamps = xr.Variable(dated.dims, ends.values - lengths / 2, dated.attrs | {"comment": CENTRED})
    is_whole = are_whole(edges)
    starts, stamps, ends = (Dates.of(each.values[is_whole]) for each in (edges[:, 0], decoded(timestamps), edges[:, 1]))
    return _with_means(timestamps, starts, stamps, ends, starts.step)


def with_bounds_in_file(timestamps: xr.Variable, name: Hashable, path: Path) -> xr.Variable:
    """A DataArray has lost its bounds, but xarray notes its file, or the first of its files."""
    try:
        known = _first_steps(path, path.stat().st_mtime_ns, name) if path.is_file() else None
    except (OSError, ValueError, KeyError, RuntimeError):
        return timestamps
    if known is None:
        return timestamps
    (starts, stamps, ends), dates = known, Dates.of(decoded(timestamps).values)
    n_months = round((ends.ordinal[-1] - starts.ordinal[-1]) / 30.4)
    # Timestamps from before the file's first, or on other days or hours, have been moved already.
    is_moved = dates.ordinal.min() < stamps.ordinal[0] or (dates.day != 1 if n_months else dates.ordinal % 1).any()
    if is_moved or not _are_in_next(starts, stamps, ends):
        return _with_means(timestamps, starts, stamps, ends, dates.step)
    edges = np.c_[dates.shifted(-n_months, 30.4) if n_months else dates.shifted(-1, 1), dates.values]
    return with_bounds(timestamps, xr.Variable((*timestamps.dims, "bound"), edges))


def are_whole(edges: xr.Variable) -> np.ndarray:
    """A record of seasonal or annual means may begin or end with a mean of fewer months, as from ``cdo seasmean``."""
    is_whole = np.ones(len(edges), bool)
    if len(edges) >= 4:
        starts, ends = map(Dates.of, edges.values[[0, 1, -2, -1]].T)
        first, second, third, last = np.round((ends.ordinal - starts.ordinal) / 30.4)
        if second == third > 1:
            is_whole[[0, -1]] = first >= second, last >= second
    return is_whole


def without_partial_means(field: xr.DataArray) -> xr.DataArray:
    if (is_whole := field.coords.variables.get(IS_WHOLE)) is None:
        return field
    if is_whole.ndim and (count := int((~is_whole).sum())):
        notice(f"Left out {counted(count, 'mean')} of only a part of a season or a year.")
        field = field.isel({is_whole.dims[0]: is_whole.values})
    return field.drop_vars(IS_WHOLE)


@lru_cache(maxsize=64)
def _first_steps(path: Path, modified: int, name: Hashable) -> tuple[Dates, Dates, Dates] | None:
    """The starts, the timestamps and the ends of the file's first two steps."""
    with NETCDF_LOCK, xr.open_dataset(path, engine="netcdf4", decode_cf=False) as dataset:
        first = dataset.isel(dict.fromkeys(dataset.variables[name].dims, slice(2)))
        dated = decoded(first.variables[name])
        edges = time_bounds(name, dated, str(time_units_of(dated)), first) if holds_dates(dated) else None
    if edges is None:
        return None
    return Dates.of(edges.values[:, 0]), Dates.of(dated.values), Dates.of(edges.values[:, 1])


def _are_in_next(starts: Dates, stamps: Dates, ends: Dates) -> bool:
    """Whether the timestamps are at or just past the ends of months or days, and so lie in the next."""
    lengths, late = ends.ordinal - starts.ordinal, stamps.ordinal - ends.ordinal
    if (lengths > 27).all():
        return bool(((ends.day == 1) & (late >= 0) & (late < 1)).all())
    are_days = (lengths[1:] == 1).all() and lengths.max() == 1 and not (ends.ordinal % 1).any()
    return bool(are_days and ((late >= 0) & (late < 0.5)).all())


def _with_means(timestamps: xr.Variable, starts: Dates, stamps: Dates, ends: Dates, step: float) -> xr.Variable:
    """Note what some steps' bounds say. Once they have been heeded, nothing looks for them again."""
    attrs = {key: value for key, value in timestamps.attrs.items() if key != "bounds"}
    encoding = {key: value for key, value in timestamps.encoding.items() if key not in ("bounds", "source")}
    averaging = Averaging.from_bounds(starts, ends) if (ends.ordinal - starts.ordinal > 27).all() else None
    if means := averaging or Window.from_bounds(starts.ordinal, stamps.ordinal, ends.ordinal, step):
        attrs[AVERAGING] = str(means)
    return xr.Variable(timestamps.dims, timestamps.values, attrs, encoding)
