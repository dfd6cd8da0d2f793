"""The dates for which a forecast is valid: its start plus its lead."""

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.time.dates import holds_dates
from eofkit._coordinates.units import conversion

_LEAD_NAMES = ("forecast_period", "lead", "lead_time", "leadtime", "step")


def valid_times(samples: Layout, time: str | None) -> tuple[Layout, str | None]:
    """A forecast's samples along one dimension of valid times, in the same order. Other samples stay as they are."""
    stamps = next((each for each in samples.coords.values() if each.ndim > 1 and holds_dates(each)), None)
    if stamps is None:
        stamps = _start_plus_lead(samples, time)
    if stamps is None:
        return samples, time
    flat = xr.Variable("time", samples.flat(stamps))
    return Layout(("time",), flat.shape, {"time": flat}), "time"


def lead_name(samples: Layout) -> str | None:
    named = (name for name, each in samples.coords.items() if {name, each.attrs.get("standard_name")} & {*_LEAD_NAMES})
    return next((name for name in named if samples.coords[name].ndim <= 1), None)


def _start_plus_lead(samples: Layout, time: str | None) -> xr.Variable | None:
    name, dates = lead_name(samples), axes.dates_of(samples, time)
    if name is None or dates is None or time in samples.coords[name].dims:
        return None
    lead, start = samples.coords[name], samples.coords[str(axes.time_name(samples.coords, time))]
    # A scalar lead usually stands beside a time that is the valid time already.
    if not lead.ndim and start.attrs.get("standard_name") != "forecast_reference_time":
        return None
    if lead.dtype.kind == "m":
        days = np.ravel(lead.values / np.timedelta64(1, "D"))
    elif lead.dtype.kind in "fiu" and (to_days := conversion(str(lead.attrs.get("units", "?")), "day")):
        days = np.ravel(lead.values * to_days[0])
    else:
        return None
    if dates.step >= 27 and np.diff(np.unique(days)).min(initial=30) >= 27:  # monthly means, whatever the day
        valid = [dates.shifted(int(each / 30.44 + 0.25), 30.4) for each in days]
    else:
        valid = [dates.shifted(round(each * 24), 1 / 24) for each in days]
    return xr.Variable((*lead.dims, *start.dims), np.array(valid).reshape(*lead.shape, *start.shape))
