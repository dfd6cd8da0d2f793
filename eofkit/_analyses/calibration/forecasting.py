"""A calibrated forecast from this month's model output."""

from typing import Any

import numpy as np
import xarray as xr

from eofkit._analyses.calibration import verifying
from eofkit._analyses.calibration.calibrated import CalibratedModel, Calibration
from eofkit._analyses.calibration.climatology import is_rain
from eofkit._analyses.calibration.inputs import naming
from eofkit._analyses.calibration.predictors import as_predictor, by_model, one_field
from eofkit._analyses.calibration.seasons import implied_season, season_of, season_years
from eofkit._analyses.coupled.hindcasts import restored
from eofkit._analyses.coupled.prediction import target_samples
from eofkit._analyses.coupled.terciles import training_rows
from eofkit._analyses.forecasts.categories import CATEGORIES
from eofkit._coordinates.grids.matching import match
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.quantity import Quantity
from eofkit._coordinates.time.periods import months_label
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.time.seasons import season_text
from eofkit._coordinates.time.timestamps import START
from eofkit._errors import Code, EofError, Option, counted, notes, notice, recording, silence
from eofkit._model.projection import project
from eofkit._model.reconstruction import labelled_series
from eofkit._preprocessing.step import NO_AXES
from eofkit._storage.budget import budget

_LEAST_COVERAGE = 0.5


@recording()
def forecast(calibration: Calibration, given: Any, memory: str | int | None) -> xr.Dataset:
    limit, fields = budget(memory), _known_models(calibration, given)
    silence(calibration.attrs["notes"].splitlines())
    found = {}
    for name, field in fields.items():
        with naming(name):
            samples, pcs = _pcs(calibration.models[name], field, limit)
        if not np.isnan(pcs).all():
            found[name] = _dated(calibration, calibration.models[name], samples), pcs
    if not found:
        raise EofError(
            f"No model's forecast has values in {_LEAST_COVERAGE:.0%} of its hindcasts' area. Check the files."
        )
    if lacking := [name for name in calibration.models if name not in found]:
        notice(f"There is no forecast from {', '.join(lacking)}; it is the mean of {', '.join(found)}.")
    samples = _same_samples({name: each[0] for name, each in found.items()})
    baseline = restored(calibration.target, samples, 0, limit)[:, calibration.cells]
    parts = [
        _of_model(calibration, calibration.models[name], samples, pcs, baseline) for name, (_, pcs) in found.items()
    ]
    values, probability = (_mean_of_known(np.array(each)) for each in zip(*parts, strict=True))

    target, title = calibration.target, calibration.target.variables[0].quantity.title.strip()
    says_something = np.any([calibration.models[name].spread < 1 for name in found], axis=0)
    rpss = verifying.scores(calibration, list(found))["rpss"]
    has_skill = verifying.labelled(calibration, rpss * says_something, NO_AXES, "") > 0
    is_dry: Any = target.label(calibration.is_dry, NO_AXES, "", "")
    variables = {
        "forecast": verifying.labelled(calibration, values, samples, f"forecast {title}"),
        "probability": verifying.labelled(
            calibration, probability, samples + CATEGORIES, "probability of the tercile", "1"
        ),
        "has_skill": has_skill.drop_attrs(deep=False).assign_attrs(long_name="the hindcasts have a positive RPSS"),
        "dry": (is_dry > 0).drop_attrs(deep=False).assign_attrs(long_name="usually dry, and not forecast"),
    }
    attrs = {"target": title, "season": season(calibration), "models": ", ".join(found), "notes": notes()}
    variables["probability"].attrs["quantity"] = "rain" if is_rain(target.variables[0].quantity) else title
    return xr.Dataset(variables, attrs={key: value for key, value in attrs.items() if value})


def _known_models(calibration: Calibration, given: Any) -> dict[str, xr.DataArray]:
    fields, names = by_model(given, "forecasts"), list(calibration.models)
    if len(names) == 1 == len(fields) and "" in (*names, *fields):
        fields = dict(zip(names, fields.values(), strict=True))
    if unknown := [name for name in fields if name not in names]:
        raise EofError(
            f"The calibrated models are {', '.join(names)}, and " if names != [""] else "One model is calibrated, and ",
            f"{unknown[0]!r} is not among them. " if unknown[0] else "the field does not say which it is. ",
            "Name each, as in ",
            Code(f"forecast({{{names[0]!r}: field}})", f"{names[0]}=FILE"),
            ".",
        )
    return {name: one_field(fields[name], "A forecast") for name in names if fields.get(name) is not None}


def _pcs(model: CalibratedModel, given: xr.DataArray, limit: int) -> tuple[Samples, np.ndarray]:
    fitted, (field, timing) = model.eofs.preprocessing, as_predictor(given, limit)
    if not timing.agrees(model.timing):
        raise EofError(
            f"The forecast {timing}, but each hindcast {model.timing}. Give a forecast of that start and lead, or"
            " calibrate on the hindcasts of this one."
        )
    steps = Samples.time_axis(field)
    if fitted.samples.dates and not steps.dates:
        raise EofError("The forecast has no date, so its season is not known. Give it a time coordinate.")
    _require_fitted_quantity(model, field, steps.time)
    try:
        pcs = project(model.eofs, field, "fitted", limit, min_coverage=_LEAST_COVERAGE)
    except EofError as error:
        if not any(isinstance(part, Option) and part.name == "mean" for part in error.args):
            raise
        # A projection could take another climatology, and a forecast cannot.
        raise EofError(f"{str(error).partition('. ')[0]}. Give a field like the hindcasts.") from None
    samples, values = labelled_series(model.eofs, pcs.compute())
    if len(samples.dims) > (samples.time is not None):
        raise EofError(f"The forecast also varies along {samples.dims[0]!r}, and the hindcasts did not. Select one.")
    if fitted.other_seasons(samples).any():
        raise EofError(
            f"The hindcasts are {season_text(fitted.samples)}, and the forecast has {season_text(samples)}. Give those"
            " months alone, or calibrate for the others."
        )
    if START in field.coords and START not in samples.coords and not field[START].ndim:
        samples = Samples(samples.dims, samples.shape, samples.coords | {START: field[START].variable}, samples.time)
    return samples, np.asarray(values)


def _require_fitted_quantity(model: CalibratedModel, field: xr.DataArray, time: str | None) -> None:
    """A calibration corrects one model's errors, so nothing else may stand in, as it could in a projection."""
    fitted, own = model.eofs.preprocessing, Quantity.of(field)
    part = fitted.variables[0]
    own.require_kind_of(part.quantity)
    if (
        None not in (own.name, part.quantity.name)
        and own.name != part.quantity.name
        and not (own.kind and part.quantity.kind)
    ):
        raise EofError(
            f"The forecast is of {own.name!r}, and the hindcasts of {part.quantity.name!r}. If that is the same"
            " quantity, rename it: ",
            Code(f"field.rename({part.quantity.name!r})", f"ncrename -v {own.name},{part.quantity.name} FILE"),
            ".",
        )
    if any(step.changes_grid for step in fitted.steps):
        return
    space = Layout.of(field, [dim for dim in field.dims if dim != time], scalars=True)
    found = match(space, part.quantity.space, "The forecast", coarsen=True)
    if found.interpolates or (found.sources[part.cells, 0] < 0).any():
        raise EofError(
            f"The forecast is on another grid ({space.sizes}) than the hindcasts ({part.quantity.space.sizes}), or on a"
            " part of theirs. Regrid both alike, and calibrate again."
        )


def _dated(calibration: Calibration, model: CalibratedModel, samples: Samples) -> Samples:
    """By the season that is forecast, on the observations' dimension, and with the start where there is one."""
    left, right = model.eofs.preprocessing.samples, calibration.target.samples
    moved = target_samples(samples, left, right, model.lag, left.step)
    dims = (str(right.time),) if samples.time else ()
    name, own = right.date_name or str(right.time), moved.coords.get(samples.date_name or str(left.time))
    coords = (
        {}
        if own is None
        else {name: xr.Variable(dims, own.values, right.coords[name].attrs if name in right.coords else {})}
    )
    for each in samples.coords.values():
        if each.attrs.get("standard_name") == START:
            coords[START] = xr.Variable(dims[: each.ndim], each.values, {"standard_name": START})
    months = implied_season(left, right) if model.timing.start_month else ()
    if months and own is not None and samples.intervals:
        # The season is named after the hindcasts', and the observations' dates may lie in another year than its end.
        observed = Samples(dims, samples.shape, {name: coords[name]}, right.time if dims else None)
        years = np.maximum(season_years(observed, months), samples.intervals.keys("yearly"))
        coords["season_year"] = xr.Variable(
            dims, years.reshape(samples.shape), {"long_name": "year in which the season ends"}
        )
    return Samples(dims, samples.shape, coords, right.time if dims else None)


def _same_samples(by_name: dict[str, Samples]) -> Samples:
    """One model may give its forecast as a single map, and another with a time axis."""
    first, *_ = by_name
    times = {
        name: [np.ravel(each.values).tolist() for key, each in own.coords.items() if key not in (START, "season_year")]
        for name, own in by_name.items()
    }
    if other := next(
        (name for name, own in by_name.items() if times[name] != times[first] or own.size != by_name[first].size), None
    ):
        spans = [
            each.dates.span() if each.dates else counted(each.size, "sample")
            for each in (by_name[first], by_name[other])
        ]
        raise EofError(f"{first} forecasts {spans[0]}, and {other} {spans[1]}. Give forecasts of the same season.")
    return by_name[first]


def _of_model(
    calibration: Calibration, model: CalibratedModel, samples: Samples, pcs: np.ndarray, baseline: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    score = np.c_[np.nan_to_num(pcs), np.ones(len(pcs))] @ model.coefficients
    values = (baseline + calibration.climatology.expected(score, model.spread)).clip(*calibration.limits)
    probability = calibration.climatology.probability(score, model.spread)
    rows = training_rows(model.eofs, samples, pcs, calibration.target.samples, calibration.rows)
    if (is_trained := rows >= 0).any():
        notice("Years that the calibration has seen get their hindcasts, which show no false skill.")
        values[is_trained], probability[is_trained] = (
            model.hindcast[rows[is_trained]],
            model.probability[rows[is_trained]],
        )
    values[np.isnan(pcs[:, 0])] = probability[np.isnan(pcs[:, 0])] = np.nan
    return values, probability


def _mean_of_known(values: np.ndarray) -> np.ndarray:
    count = np.count_nonzero(~np.isnan(values), axis=0)
    return np.nansum(values, axis=0) / np.where(count, count, np.nan)


def season(calibration: Calibration) -> str:
    """The months of the observations if they say, or else those that the hindcasts are for."""
    observed = calibration.target.samples
    hindcasts = [each.eofs.preprocessing.samples for each in calibration.models.values() if each.timing.start_month]
    seasons = [season_of(observed), *(implied_season(each, observed) for each in hindcasts)]
    return next((months_label(each) for each in seasons if each), "")
