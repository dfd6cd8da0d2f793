"""Joint variables whose producers put their timestamps on different days."""

import numpy as np
import xarray as xr

from eofkit._coordinates import axes
from eofkit._coordinates.layout import Layout
from eofkit._errors import notice

_MOST_TIMESTAMPS = 4  # in one period


def on_common_timestamps(fields: list[xr.DataArray]) -> list[xr.DataArray]:
    """Pair the variables of one Dataset by year, month or day, if each is empty at the others' timestamps.

    An outer ``xr.merge`` of means dated the 1st and the 15th leaves them so. Other fields are returned as they are,
    and nothing is read unless a few timestamps share a period.
    """
    time = axes.find_time(fields[0].dims, fields[0].coords.variables, strict=False)
    if len(fields) < 2 or time is None or any(time not in field.dims or not field.size for field in fields):
        return fields
    dates = axes.dates_of(Layout.of(fields[0], [time]), time)
    if dates is None:
        return fields
    for period, keys in {"year": dates.year, "month": dates.months, "day": np.floor(dates.ordinal)}.items():
        _, first, group, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        if not 1 < counts.max() <= _MOST_TIMESTAMPS:
            continue
        probe = np.flatnonzero(group == counts.argmax())
        if any(_has_values(field.isel({time: probe}), time).sum() > 1 for field in fields):
            continue
        present = np.array([_has_values(field, time) for field in fields])
        if present.all(axis=0).any() or any(np.bincount(group, each).max() > 1 for each in present):
            continue
        steps = np.tile(first, (len(fields), 1))
        for own, has_values in zip(steps, present, strict=True):
            own[group[has_values]] = np.flatnonzero(has_values)
        labels = Layout.of(fields[0], [time]).isel({time: steps[0]}).coords
        notice(
            f"The variables have their timestamps on different dates or hours. They are paired by {period}, and take"
            f" the timestamps of {fields[0].name!r}."
        )
        return [field.isel({time: own}).assign_coords(labels) for field, own in zip(fields, steps, strict=True)]
    return fields


def _has_values(field: xr.DataArray, time: str) -> np.ndarray:
    return field.notnull().any([dim for dim in field.dims if dim != time]).values
