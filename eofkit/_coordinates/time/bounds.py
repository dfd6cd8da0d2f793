"""What time bounds add to timestamps: which interval each mean is of, and whether it is dated at its end."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.time.cdo import moved_back, with_last_month
from eofkit._coordinates.time.dates import MONTH, Dates, decoded, holds_dates, time_units_of
from eofkit._coordinates.time.intervals import AVERAGING, Averaging, Window
from eofkit._coordinates.time.periods import ENOUGH
from eofkit._errors import EofError, counted, notice
from eofkit._locking import NETCDF_LOCK

CENTRED_NOTE = "Each timestamp is the end of its averaging period; the period's middle is used."
CENTRED = "moved from the end of the averaging period to its middle"
_IS_WHOLE = "is_whole_mean"
_BOUNDS_NAME = re.compile(r".*(bnd|bound).*", re.IGNORECASE)
_FILL = 1e19  # larger numbers are fill values, in any unit of time
_STEPS_READ = 3000  # of a DataArray's file


@dataclass(frozen=True)
class Bounds:
    starts: Dates
    stamps: Dates
    ends: Dates

    @staticmethod
    def of(stamps: np.ndarray, edges: np.ndarray, history: object = "") -> "Bounds":
        """From dates, and their edges as (step, 2). The file's `history` tells whether CDO made them."""
        starts, dates, ends = map(Dates.of, (edges[:, 0], stamps, edges[:, 1]))
        starts, ends = moved_back(starts, dates, ends, str(history))
        return Bounds(starts, dates, with_last_month(starts, ends, str(history)))

    @property
    def lengths(self) -> np.ndarray:
        """In days."""
        return self.ends.ordinal - self.starts.ordinal

    @property
    def are_climatological(self) -> bool:
        """Whether they follow the annual cycle, and each spans years, as the Januaries of a record do."""
        step = self.stamps.step
        if len(self.lengths) == 1:
            return bool(self.lengths[0] > 400)
        if step >= 300 or np.median(self.lengths) < 360:
            return False
        # Running means go on evenly for years. Climatologies make one cycle, or several that lie years apart.
        return bool(len(self.lengths) * step < 400 or np.diff(self.stamps.distinct.ordinal).max() > 360)

    @cached_property
    def are_whole(self) -> np.ndarray:
        """A mean at the end of a record, or where two were joined, may lack a month or too much of one."""
        everything = np.ones(len(self.lengths), bool)
        if len(everything) < 4 or np.median(self.lengths) < 28 or self.are_climatological:
            return everything
        months = self.ends.fractional_months - self.starts.fractional_months
        usual = np.median(months)
        slack = 1 - ENOUGH + abs(usual - round(usual))  # means of weeks do not fill their months
        is_short = months < usual - slack
        is_uneven = (months > usual + slack).any() or (is_short[2:] & is_short[1:-1] & is_short[:-2]).any()
        return everything if is_uneven or is_short.mean() > 0.4 else ~is_short

    @cached_property
    def whole(self) -> "Bounds":
        return Bounds(*(each.take(self.are_whole) for each in (self.starts, self.stamps, self.ends)))

    @property
    def are_dated_in_next(self) -> bool:
        """Whether the timestamps are at or just past the ends of months or days, and so lie in the next."""
        if self.are_climatological:
            return False
        lengths, ends = self.whole.lengths, self.whole.ends
        late = self.whole.stamps.ordinal - ends.ordinal
        if (lengths > 27).all():
            return bool(((ends.day == 1) & (late >= 0) & (late < 1)).all())
        are_days = (lengths[1:] == 1).all() and lengths.max() == 1 and not (ends.ordinal % 1).any()
        return bool(are_days and ((late >= 0) & (late < 0.5)).all())


def is_centred(timestamps: xr.Variable | None) -> bool:
    return timestamps is not None and timestamps.attrs.get("comment") == CENTRED


def time_bounds(name: Hashable, timestamps: xr.Variable, units: str, dataset: xr.Dataset) -> np.ndarray | None:
    """The time bounds as dates, whether or not the timestamps point to them."""
    bounds = axes.bounds_of(name, dataset)
    if bounds is None:
        along = [(key, value) for key, value in dataset.variables.items() if value.dims[:1] == timestamps.dims]
        bounds = next((value for key, value in along if value.ndim == 2 and _BOUNDS_NAME.fullmatch(str(key))), None)
    if bounds is None or bounds.shape != (timestamps.size, 2):
        return None
    calendar = getattr(timestamps.values[0], "calendar", dataset.variables[name].encoding.get("calendar", "standard"))
    own = bounds.attrs.get("units", "")
    attrs = {"units": own if " since " in str(own) else units, "calendar": calendar}
    is_missing = (~(abs(bounds) < _FILL) if bounds.dtype.kind == "f" else bounds.isnull()).values.any(axis=1)
    edges = decoded(xr.Variable(bounds.dims, bounds.values[~is_missing], attrs))
    if not holds_dates(edges) or not edges.size or edges.dtype.kind != timestamps.dtype.kind:
        return None
    return _completed(edges.values, np.flatnonzero(~is_missing), timestamps.values)


def with_time_dim(name: Hashable, dataset: xr.Dataset) -> xr.Dataset:
    """Of a Dataset whose date is a scalar, that date and its bounds as one time step. Any other as it is."""
    variables = dataset.variables
    if name not in variables or variables[name].ndim:
        return dataset
    kept = [key for key in (name, *axes.pointed_to(variables[name], "bounds")) if key in variables]
    steps = {key: variables[key].to_base_variable().set_dims((name, *variables[key].dims)) for key in kept}
    return xr.Dataset(steps, attrs=dataset.attrs)


def _completed(edges: np.ndarray, rows: np.ndarray, stamps: np.ndarray) -> np.ndarray | None:
    """From the edges of some `rows`. Bounds that were never written are missing or zero, and follow another step's."""
    starts, ends = edges.T
    is_written = ends > starts
    if len(instants := np.flatnonzero(ends == starts)):
        is_written[instants] = np.abs(Dates.of(ends[instants]).ordinal - Dates.of(stamps[rows[instants]]).ordinal) < 0.5
    edges, rows = edges[is_written], rows[is_written]
    if len(rows) in (0, len(stamps)):
        return edges if len(rows) else None
    completed = stamps[:, None] + (edges[len(rows) // 2] - stamps[rows[len(rows) // 2]])
    completed[rows] = edges
    return completed


def bounds_in_file(name: Hashable, source: object) -> Bounds | None:
    """A DataArray has lost its bounds, but xarray notes its file, or the first of its files."""
    path = Path(str(source))
    try:
        return _read_bounds(path, path.stat().st_mtime_ns, name) if source and path.is_file() else None
    except (OSError, ValueError, KeyError, RuntimeError):
        return None


def with_bounds(timestamps: xr.Variable, bounds: Bounds) -> xr.Variable:
    """Timestamps that lie within their intervals, say which those are, and no longer point to their bounds."""
    if bounds.are_dated_in_next:
        notice(CENTRED_NOTE)
        lengths = bounds.ends.values - bounds.starts.values
        # A run's first step may be its initial state, which then stands for the step before.
        lengths[0] = lengths[0] or lengths[-1]
        middles = bounds.ends.values - lengths / 2
        timestamps = xr.Variable(timestamps.dims, middles, decoded(timestamps).attrs | {"comment": CENTRED})
        bounds = replace(bounds, stamps=Dates.of(middles))
    return _with_means(timestamps, bounds.whole, bounds.whole.starts.step)


def with_bounds_like(timestamps: xr.Variable, bounds: Bounds) -> xr.Variable:
    """As `with_bounds`, from the bounds of some steps of the same record."""
    dates, n_months = Dates.of(decoded(timestamps).values), round(float(np.median(bounds.whole.lengths)) / MONTH)
    # Timestamps from before the file's first, or on other days or hours, have been moved already.
    is_early = dates.ordinal.min() < bounds.stamps.ordinal[0]
    if is_early or (dates.day != 1 if n_months else dates.ordinal % 1).any() or not bounds.are_dated_in_next:
        return _with_means(timestamps, bounds.whole, dates.step)
    starts = dates.shifted(-n_months, MONTH) if n_months else dates.shifted(-1, 1)
    return with_bounds(timestamps, Bounds(Dates.of(starts), dates, dates))


def marking_partial_means(field: xr.DataArray, dated: xr.Variable, bounds: Bounds) -> xr.DataArray:
    """For `without_partial_means`, since the readers need every step."""
    if bounds.are_whole.all():
        return field
    is_partial = np.isin(Dates.of(dated.values).ordinal, bounds.stamps.ordinal[~bounds.are_whole])
    return field.assign_coords({_IS_WHOLE: (dated.dims, ~is_partial)})


def without_partial_means(field: xr.DataArray) -> xr.DataArray:
    if (is_whole := field.coords.variables.get(_IS_WHOLE)) is None:
        return field
    if is_whole.ndim and (count := int((~is_whole).sum())):
        partial = f"{counted(count, 'mean')} of only a part of a month, a season or a year"
        if not is_whole.any():
            raise EofError(f"By its time bounds, the field holds nothing but {partial}. Select complete ones.")
        notice(f"Left out {partial}.")
        field = field.isel({is_whole.dims[0]: is_whole.values})
    return field.drop_vars(_IS_WHOLE)


@lru_cache(maxsize=64)
def _read_bounds(path: Path, modified: int, name: Hashable) -> Bounds | None:
    with NETCDF_LOCK, xr.open_dataset(path, engine="netcdf4", decode_cf=False) as dataset:
        first = with_time_dim(name, dataset.isel(dict.fromkeys(dataset.variables[name].dims, slice(_STEPS_READ))))
        dated = decoded(first.variables[name])
        edges = time_bounds(name, dated, str(time_units_of(dated)), first) if holds_dates(dated) else None
    return None if edges is None else Bounds.of(dated.values, edges, dataset.attrs.get("history"))


def _with_means(timestamps: xr.Variable, bounds: Bounds, step: float) -> xr.Variable:
    """Note what some steps' bounds say. Once they have been heeded, nothing looks for them again."""
    starts, stamps, ends = bounds.starts, bounds.stamps, bounds.ends
    attrs = {key: value for key, value in timestamps.attrs.items() if key != "bounds"}
    encoding = {key: value for key, value in timestamps.encoding.items() if key not in ("bounds", "source")}
    averaging = Averaging.from_bounds(starts, ends) if (bounds.lengths > 27).all() else None
    if means := averaging or Window.from_bounds(starts.ordinal, stamps.ordinal, ends.ordinal, step):
        attrs[AVERAGING] = str(means)
    return xr.Variable(timestamps.dims, timestamps.values, attrs, encoding)
