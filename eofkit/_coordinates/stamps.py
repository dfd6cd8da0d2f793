"""CESM and others date January's mean 1 February, which would put every month in the wrong season."""

import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.dates import Dates, decoded, holds_dates
from eofkit._errors import warn

CENTRED_NOTE = "Each time stamp is the end of its averaging period, in the next month; the period's middle is used."
_CENTRED = "moved from the end of the averaging period to its middle"


def is_centred(stamps: xr.Variable | None) -> bool:
    return stamps is not None and stamps.attrs.get("comment") == _CENTRED


def centre_stamps(field: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray:
    """Date by the Dataset's bounds where they are needed. Stamps that were checked no longer point to them."""
    for dim in field.dims:
        stamps = dataset.variables.get(dim)
        bounds = dataset.variables.get("".join(axes.pointed_to(stamps, "bounds"))) if stamps is not None else None
        if stamps is None or bounds is None or bounds.shape != (stamps.size, 2):
            continue
        dated = decoded(stamps)
        if not holds_dates(dated) or (Dates.of(dated.values).day != 1).any():
            continue
        edges = decoded(xr.Variable(bounds.dims, bounds.data, stamps.attrs | bounds.attrs))
        if not holds_dates(edges) or dated.dtype.kind != edges.dtype.kind:
            continue
        start, end = edges.values.T
        if (dated.values == end).all() and (Dates.of(end).ordinal - Dates.of(start).ordinal > 27).all():
            warn(CENTRED_NOTE)
            stamps = xr.Variable(dim, start + (end - start) / 2, dated.attrs | {"comment": _CENTRED})
        attrs, encoding = (
            {key: value for key, value in each.items() if key != "bounds"} for each in (stamps.attrs, stamps.encoding)
        )
        field = field.assign_coords({dim: xr.Variable(dim, stamps.values, attrs, encoding)})
    return field


def report_end_stamps(field: xr.DataArray, time: str, expected: bool = False) -> None:
    """A DataArray has lost its bounds. Whole years from February to January give such stamps away."""
    stamps = field.coords.variables.get(time)
    if stamps is None or not axes.pointed_to(stamps, "bounds") or not holds_dates(decoded(stamps)):
        return
    dates = Dates.of(decoded(stamps).values)
    if (
        dates.resolution == "monthly"
        and (dates.day == 1).all()
        and (expected or dates.month[[0, -1]].tolist() == [2, 1])
    ):
        warn(
            "The time stamps may be the ends of their months, as in CESM, which would shift the seasons by one. The"
            " bounds that tell are in the Dataset: pass that, or use eofkit.open_field."
        )
