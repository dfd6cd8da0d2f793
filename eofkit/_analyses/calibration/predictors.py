"""A model's output as a predictor: its ensemble's mean, dated by the season that it forecasts."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from eofkit._analyses.coupled.paired_fields import as_field
from eofkit._coordinates import axes
from eofkit._coordinates.time.dates import MONTH, Dates, decoded, holds_dates
from eofkit._coordinates.time.intervals import AVERAGING, MONTH_NAMES, Averaging
from eofkit._coordinates.time.samples import Samples, lead_in_days
from eofkit._coordinates.time.timestamps import START
from eofkit._coordinates.variables import pick, tidy
from eofkit._errors import Code, EofError, counted, notice
from eofkit._io.chunking import streamable
from eofkit._io.masking import masked
from eofkit._preprocessing.block_means import Means, means_of

_START_NAMES = {START, "s", "init", "init_time", "initialization", "start", "start_date", "reftime", "ref_time"}
_MODEL_DIMS = ("model", "source_id")


class Timing(NamedTuple):
    """What is known of a model's forecasts. An observed predictor has no start and no lead."""

    start_month: int | None = None
    leads: tuple[int, ...] = ()  # the months that are forecast, where that of the start is 0
    lead_label: str | None = None  # empty for whole months, and None if no lead is given

    def agrees(self, other: "Timing") -> bool:
        """Where one gives only its target and no lead, the months are compared."""
        if self.leads and None in (self.lead_label, other.lead_label):
            return (self.start_month, self.leads) == (other.start_month, other.leads)
        return self == other

    def __str__(self) -> str:
        start = f"starts in {MONTH_NAMES[self.start_month - 1]}" if self.start_month else "gives no start date"
        if self.lead_label or not self.leads:
            lead = self.lead_label or ""
        elif len(self.leads) > 1 and (np.diff(self.leads) == 1).all():
            lead = f"{self.leads[0]} to {self.leads[-1]} months"
        else:
            lead = ", ".join(counted(each, "month") for each in self.leads)
        return f"{start} with {'a lead of ' + lead if lead else 'no lead'}"


def by_model(given: Any, what: str) -> dict[str, Any]:
    """A lone field has no name."""
    if isinstance(given, xr.DataArray) and (dim := next((each for each in _MODEL_DIMS if each in given.dims), None)):
        return {str(name): given.isel({dim: index}, drop=True) for index, name in enumerate(given[dim].values)}
    if not isinstance(given, dict):
        return {"": given}
    models = {str(name): field for name, field in given.items()}
    if not models or len(models) < len(given):
        raise EofError(f"The dict of {what} must have a name of its own for each model, and has {list(given)}.")
    return models


def one_field(given: Any, what: str) -> xr.DataArray:
    if isinstance(given, pd.Series) and given.index.name is None and given.index.dtype.kind == "i":
        given = given.rename_axis("year") if given.index.min() > 1000 else given
    field = pick(given, None) if isinstance(given, xr.Dataset) else as_field(given)
    if not isinstance(field, xr.DataArray):
        raise EofError(
            f"{what} must be a DataArray, a Dataset or a Series, not a {type(given).__name__}. Open files with"
            " eofkit.open_field."
        )
    return field


def as_predictor(field: xr.DataArray, budget: int) -> tuple[xr.DataArray, Timing]:
    field = _along_start(field)
    time = Samples.time_axis(field).time
    field = tidy(field, (time,) if time else ())
    for dim in [str(dim) for dim in field.dims if dim != time and axes.is_member(str(dim), field.coords.variables)]:
        field = _ensemble_mean(field, dim, time, budget)
    return _dated_by_target(field, time)


def _along_start(field: xr.DataArray) -> xr.DataArray:
    """A single run's leads would pass for its time steps."""
    coords, steps = field.coords.variables, Samples.time_axis(field)
    start = next((name for name, each in coords.items() if not each.ndim and _is_start(name, each)), None)
    if start is None or steps.time is None or steps.time != steps.lead_name:
        return field
    valid = {name: each.set_dims((start, *each.dims)) for name, each in steps.coords.items() if holds_dates(each)}
    return field.expand_dims(start).assign_coords(valid)


def _ensemble_mean(field: xr.DataArray, dim: str, time: str | None, budget: int) -> xr.DataArray:
    """Over the members that have values, since hindcasts often have fewer than forecasts."""
    size, field = field.sizes[dim], masked(streamable(field, budget))
    if size == 1:
        return field.isel({dim: 0}, drop=True)
    notice(f"Took the mean of the ensemble along {dim!r}.")
    values = means_of(field, (dim,), Means.of_one_part_each(sparse.csr_array(np.ones((1, size))), (1,)), time, budget)
    coords = field.coords.to_dataset().drop_dims(dim, errors="ignore").coords
    return xr.DataArray(values[0], coords, [each for each in field.dims if each != dim], field.name, field.attrs)


def _dated_by_target(field: xr.DataArray, time: str | None) -> tuple[xr.DataArray, Timing]:
    """By its start alone, a forecast from November would be paired with the winter before it."""
    coords = field.coords.variables
    start = next((str(name) for name, each in coords.items() if _is_start(name, each)), None)
    steps = Samples.time_axis(field, time)
    others = Samples.from_field(field, [dim for dim in field.dims if dim != time], None, scalars=True)
    lead = others.coords[others.lead_name] if others.lead_name else None
    start = start or (steps.date_name if lead is not None and lead.ndim else None)
    if start is None or steps.dates is None:
        return field, Timing()
    starts = decoded(coords[start]).to_base_variable()
    started = Dates.of(starts.values)
    month = int(started.month[0])
    if (started.month != month).any():
        months = ", ".join(MONTH_NAMES[each - 1] for each in np.unique(started.month))
        raise EofError(
            f"The runs start in {months}, and a calibration is for one month. Select it, as with ",
            Code(f"field[field[{start!r}].dt.month == {month}]", f"cdo selmon,{month}"),
            ".",
        )
    field = field.assign_coords({start: (starts.dims, starts.values, starts.attrs | {"standard_name": START})})
    if start != steps.date_name:  # it is dated by its target already
        leads = steps.require_intervals("calibrate").months - started.months[:, None]
        return field, Timing(month, tuple(np.unique(leads).tolist()), _label_in_days(lead))
    if lead is None:
        return field, Timing(month)
    return _dated_by_lead(field, time, start, str(others.lead_name))


def _dated_by_lead(field: xr.DataArray, time: str | None, start: str, lead_name: str) -> tuple[xr.DataArray, Timing]:
    """Several leads have no one target, and stay dated by their start."""
    starts, lead = field[start].variable, field[lead_name].variable
    started = Dates.of(starts.values)
    month = int(started.month[0])
    dims = (*map(str, lead.dims), *([time] if time else []))
    runs = Samples.from_field(field, dims, time, scalars=True).with_time_dim(start)
    valid = runs.at_valid_times()
    if valid is runs or valid.dates is None:
        return field, Timing(month, lead_label=", ".join(map(str, np.ravel(lead))))
    ahead = np.unique(valid.dates.months.reshape(lead.size, -1)[:, 0] - started.months[0]).tolist()
    # The IRI's lead is the middle of as many months as its `pointwidth`.
    length = round(float(lead.attrs.get("pointwidth", 0))) if lead.attrs.get("units") == "months" else 0
    if lead.size > 1 or (ahead == [0] and not length):
        return field, Timing(month, tuple(ahead), _label_in_days(lead))
    first = round(lead.values.item() - length / 2) if length else ahead[0]
    attrs = {AVERAGING: str(Averaging(length, (month - 1 + first) % 12 + 1))} if length else {}
    field = field.isel(dict.fromkeys(lead.dims, 0)).drop_vars([lead_name, start])
    field, along = (field.rename({time: "time"}), ("time",)) if time else (field, ())
    middles = started.shifted(first + length // 2, MONTH) if length else valid.dates.values
    dated = {
        "time": (along, middles.reshape(starts.shape), attrs),
        START: (along, starts.values, {"standard_name": START}),
    }
    return field.assign_coords(dated), Timing(month, tuple(range(first, first + max(length, 1))), _label_in_days(lead))


def _label_in_days(lead: xr.Variable | None) -> str | None:
    """Empty for whole months, whose lengths vary."""
    if lead is None:
        return None
    if "month" in str(lead.attrs.get("units")) or (days := lead_in_days(lead)) is None:
        return ""
    months = np.round(days / MONTH)
    is_whole = np.abs(days - months * MONTH) <= np.where(months, 3, 0)
    return "" if is_whole.all() else ", ".join(f"{each:g}" for each in days) + " d"


def _is_start(name: Any, variable: xr.Variable) -> bool:
    is_named = variable.attrs.get("standard_name") == START or str(name).lower() in _START_NAMES
    return is_named and variable.ndim <= 1 and holds_dates(decoded(variable))
