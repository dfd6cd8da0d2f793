"""The recipes that give a pair of modes, through which a wave travels: the MJO's and the QBO's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.finding import candidates, pressures_of
from eofkit._coordinates.grids.bands import NEAR_MIDDLE, Extent
from eofkit._coordinates.grids.geography import Geography
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.quantity import Quantity
from eofkit._coordinates.time.alignment import on_common_timestamps
from eofkit._coordinates.time.samples import Samples, lagged_pairs
from eofkit._errors import Code, EofError, notice, warn
from eofkit._methods.decomposition import Truncation, decompose
from eofkit._methods.eof import Eof
from eofkit._methods.recipes.definitions import MARITIME_CONTINENT, QBO_LEVELS, Recipe
from eofkit._methods.recipes.indices import box_means
from eofkit._model.method import Method
from eofkit._model.model import Model
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._preprocessing.steps.mean_over import EXTENT

_RMM_FIELDS = ("outgoing longwave radiation", "eastward wind at 850 hPa", "eastward wind at 200 hPa")
_PACIFIC, _INDIAN_OCEAN = (150, 180, -15, 15), (60, 90, -15, 15)
_FEWEST_LEVELS = 3
_LONGEST_STEP = 5.5  # days
_LEAST_RADIATION = -50  # W m-2; the mean of anomalies is near zero
# The correlation of one PC with the other a quarter of a period later is 0.56 for the observed MJO.
_QUARTER_DAYS, _TRAVELLING = {"rmm": 10, "qbo": 210}, 0.25


class Rmm(Method):
    name, title, mode_name, index_names = "rmm", "Real-time multivariate MJO index", "RMM", ("RMM1", "RMM2")


def rmm_fields(given: Sequence[xr.DataArray]) -> list[xr.DataArray]:
    fields = on_common_timestamps([_only(given, wanted, "rmm") for wanted in _RMM_FIELDS])
    if (steps := Samples.time_axis(fields[0])).dates and steps.step > _LONGEST_STEP:
        raise EofError(f"The rmm recipe needs daily fields, and these have a step of {steps.step:.3g} days.")
    return fields


def qbo_field(given: Sequence[xr.DataArray]) -> xr.DataArray:
    is_unnamed = len(given) == 1 and Quantity.of(given[0]).kind is None and Quantity.of(given[0]).may_be_in(["m s-1"])
    field = given[0] if is_unnamed else _only(given, "eastward wind", "qbo")
    levels = pressures_of(field)
    held = np.atleast_1d([] if levels is None else levels.values)
    is_wanted = np.isclose(held[:, None], QBO_LEVELS, rtol=1e-3)
    if levels is None or is_wanted.sum() < _FEWEST_LEVELS:
        raise EofError(
            f"The qbo recipe needs the wind at {_FEWEST_LEVELS} or more of {_listed(QBO_LEVELS)} hPa, and the field has"
            f" {f'{_listed(held)} hPa' if len(held) else 'no pressure levels'}. Interpolate it to those."
        )
    if not is_wanted.any(axis=0).all():
        notice(
            f"The field lacks {_listed(np.compress(~is_wanted.any(axis=0), QBO_LEVELS))} hPa; the rest are used. Phases"
            " depend on the levels, so to compare two records, project one on the other's modes."
        )
    return field.isel({levels.dims[0]: np.flatnonzero(is_wanted.any(axis=1))})


def as_band(field: xr.DataArray, entry: Recipe) -> xr.DataArray:
    """A field that has one place along an axis, or none, stands for the recipe's mean. New data then gets that mean."""
    geography = Geography.of(Layout.of(field, [dim for dim in field.dims if dim != Samples.time_axis(field).time]))
    if (lat := geography.lat) is not None and lat.size == 1 and abs(lat.values.item()) > NEAR_MIDDLE:
        raise EofError(
            f"The recipe's mean is over the equator, and {field.name} is at the latitude {lat.values.item():g} alone."
            " To use it there, drop that coordinate."
        )
    edges = {"lon": entry.region[:2], "lat": entry.region[2:]}
    lacking = [axis for axis in entry.options["mean_over"] if np.size(getattr(geography, axis)) == 1]
    return field.assign_attrs({EXTENT.format(axis): list(Extent(*edges[axis])) for axis in lacking} | field.attrs)


def options_for(key: str, entry: Recipe, field: xr.DataArray) -> dict[str, Any]:
    is_daily = key == "rmm" and (steps := Samples.time_axis(field)).dates and steps.step < 1.5
    return {**entry.options, "deseason": True, "region": entry.region, "average": "1D" if is_daily else None}


def pair_of_modes(anomalies: Anomalies, key: str) -> Model:
    """Signed so that the path of the two PCs turns anticlockwise as the wave moves east, or down."""
    model = decompose(anomalies, Truncation(2), Eof())
    if key == "rmm":
        model = _turned_to_convection(model)
    else:
        model = model.signed(np.array([1, 1 if _quadrature(model, key) >= 0 else -1]))
    if (quadrature := _quadrature(model, key)) < _TRAVELLING:
        warn(
            f"The two leading EOFs are not clearly the {key} recipe's travelling mode: the second PC follows the first"
            f" with a correlation of {quadrature:.2f}. Look at the patterns."
        )
    return model


def _turned_to_convection(model: Model) -> Model:
    """The two EOFs hold nearly the same variance, so chance decides where in the wave each lies."""
    radiation, patterns = model.preprocessing.variables[0], model.preprocessing.split(model.patterns[:, 0])[0]
    if np.nanmean(model.preprocessing.split(model.preprocessing.mean.T)[0]) < _LEAST_RADIATION:
        raise EofError(
            "The radiation is negative, as a downward flux is, and the rmm recipe needs it upward. Negate it."
        )
    means = box_means(radiation, dict.fromkeys([MARITIME_CONTINENT, _PACIFIC, _INDIAN_OCEAN], 1))
    if not means.any(axis=1).all():
        raise EofError("The rmm recipe needs radiation that varies from 60°E to 180°E, where it finds the phases.")
    over_continent, east, west = means @ patterns.T
    first = -over_continent / np.linalg.norm(over_continent)  # deep clouds emit less
    second = np.array([-first[1], first[0]])
    second *= 1 if second @ (east - west) < 0 else -1
    return replace(model.remix(np.column_stack([first, second])), method=Rmm())


def _quadrature(model: Model, key: str) -> float:
    """How closely the second PC follows the first, and the negative first the second, a quarter of a period later."""
    samples, pcs = model.preprocessing.samples, model.pcs[model.rows]
    segments = samples.segments(model.rows)
    lag = max(1, min(round(_QUARTER_DAYS[key] / samples.step), max(map(len, segments)) // 2))
    earlier, later = (pcs[side] for side in lagged_pairs(segments, lag))
    return float(np.mean(earlier[:, 0] * later[:, 1] - earlier[:, 1] * later[:, 0]) / 2) if len(earlier) else 0.0


def _only(given: Sequence[xr.DataArray], wanted: str, key: str) -> xr.DataArray:
    found = candidates(given, wanted)
    if len(found) != 1:
        names = ", ".join(str(each.name) for each in found or given)
        example = Code("ds.eof.recipe(['olr', 'u850', 'u200'], 'rmm')", "--var olr --var u850 --var u200")
        raise EofError(
            f"The {key} recipe needs {'one' if found else 'the'} {wanted}, and {'finds' if found else 'there is only'}"
            f" {names}. It goes by standard names and usual names",
            *((", as in ", example) if key == "rmm" else (", such as 'ua'",)),
            ".",
        )
    return found[0]


def _listed(levels: Any) -> str:
    return ", ".join(f"{level:g}" for level in levels)
