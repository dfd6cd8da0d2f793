"""Monthly timestamps whose bounds are lost, and which may be the ends of their months as well as the starts."""

from collections.abc import Hashable

import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.time.dates import Dates, decoded, holds_dates
from eofkit._coordinates.time.intervals import Intervals
from eofkit._errors import Code, EofError

_DOUBT = "the starts or the ends of the months; the time bounds are missing"


def noting_lost_bounds(field: xr.DataArray, expected: bool = False) -> xr.DataArray:
    """Mark timestamps that look like CESM's: by their attributes, or by whole years from February to January.

    They are `expected` to be ends where the fitted ones were.
    """
    for name, timestamps in field.coords.variables.items():
        if timestamps.ndim != 1 or not axes.pointed_to(timestamps, "bounds"):
            continue
        # The first date rules most records out, and a long one is slow to convert.
        if not holds_dates(dated := decoded(timestamps)) or (Dates.of(dated.values[:1]).day != 1).any():
            continue
        dates = Dates.of(dated.values)
        # Archives that redate CESM's output also give its time a standard name or an axis.
        is_raw = timestamps.attrs.get("long_name") == "time" and not timestamps.attrs.keys() & {"standard_name", "axis"}
        is_stored = "units" in timestamps.encoding  # resampling keeps the attributes alone
        is_like_cesm = expected or dates.month[[0, -1]].tolist() == [2, 1]
        is_like_cesm |= is_raw and is_stored and dates.calendar == "noleap"
        if is_like_cesm and Intervals(dates).resolution == "monthly" and (dates.day == 1).all():
            marked = xr.Variable(timestamps.dims, timestamps.values, timestamps.attrs | {"comment": _DOUBT})
            field = field.assign_coords({name: marked})
    return field


def may_be_ends(timestamps: xr.Variable | None) -> bool:
    return timestamps is not None and timestamps.attrs.get("comment") == _DOUBT


def refuse_end_stamps(name: Hashable, timestamps: xr.Variable | None) -> None:
    """For whatever depends on which month a sample is of."""
    if may_be_ends(timestamps):
        raise EofError(
            "The timestamps may be the ends of their months, as in CESM, which would shift the months by one. The"
            " time bounds that would tell are missing: pass a Dataset or file that has them. If the timestamps are"
            " the starts of their months, say that there are no bounds, before any fit: ",
            Code(f"del field[{name!r}].attrs['bounds']", f"ncatted -a bounds,{name},d,, FILE"),
            ".",
        )
