"""Fitting the steps of a fit anew: to its own field, to some of its samples, or to other data."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.time.alignment import align
from eofkit._errors import EofError
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.matching import matched
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.pipeline import Anomalies, finish, read
from eofkit._preprocessing.selection import Selection


def fitted_selection(fitted: Preprocessing, field: Any, budget: int, what: str) -> Selection:
    """The fit's own input, on the fit's cells and samples. `what` is the call that needs it."""
    record = fitted.record
    if isinstance(field, xr.DataArray | xr.Dataset):
        field = field.transpose(*record.dims[:-1], ..., missing_dims="ignore")
    selection = matched(fitted, field, budget)
    mine, theirs = align(record, selection.samples, report=False)
    if (shared := record.isel(mine).size) < record.size:
        raise other_field(what, f"has only {shared:,} of their {record.size:,} samples")
    return replace(selection.take(theirs, budget), samples=record, kept=fitted.kept)


def other_field(what: str, cause: str) -> EofError:
    return EofError(
        f"{what} needs the field that these modes were fitted to, and this one {cause}. Pass the fit's own input."
    )


def refit(
    fitted: Preprocessing,
    selection: Selection,
    options: Options,
    n_maps: int,
    *,
    rows: np.ndarray | None = None,
    keep_record: bool = False,
    **reading: Any,
) -> Anomalies:
    """The anomalies of the selection, or of these `rows` among its analysed samples. `reading` goes to `read`.

    Each label of a dimension that the fit did not pool has a baseline of its own.
    """
    samples, group_dims = selection.samples, fitted.group_dims
    if samples.dims != fitted.samples.dims:
        pooled = set(fitted.samples.dims) - set(fitted.group_dims) | {samples.time}
        group_dims = tuple(dim for dim in samples.dims if dim not in pooled)
    copies = 2 if keep_record else 1
    with read(selection, options, n_maps, group_dims=group_dims, copies=copies, **reading) as data:
        if rows is not None:
            data = data.only_samples(data.has_samples & np.isin(np.arange(selection.analysed.size), rows))
        return finish(data, keep_record=keep_record)
