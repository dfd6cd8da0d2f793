"""The models' hindcasts and the observations on the years that they share, each read once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from eofkit._analyses.calibration.predictors import Timing, as_predictor, by_model, one_field
from eofkit._analyses.calibration.seasons import (
    GIVE_SEASON,
    default_lag,
    hindcast_season,
    require_one_origin,
    require_start_before,
    years_since_start,
)
from eofkit._analyses.coupled.paired_fields import PairedFields, merged_options
from eofkit._analyses.forecasts.folds import read_once
from eofkit._checks import whole_number
from eofkit._coordinates.time.alignment import common_steps
from eofkit._coordinates.time.periods import months_label
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.variables import tidy
from eofkit._errors import EofError, Option, counted, notice
from eofkit._methods.input import Input
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.selection import Selection
from eofkit._storage.budget import budget

_LONGEST_LAG = 100  # years


@dataclass(frozen=True)
class Field:
    selection: Selection
    options: Options
    timing: Timing
    lag: int  # from the year of its dates


@contextmanager
def naming(model: str) -> Iterator[None]:
    try:
        yield
    except EofError as error:
        raise EofError(f"{model}: " if model else "", *error.args) from None


def paired(
    hindcasts: Any, observed: Any, lag: int | None, options: Mapping[str, Any], other_options: Any
) -> tuple[dict[str, Field], Field]:
    """The predictors by name, and the target."""
    limit, target = budget(options.get("memory")), one_field(observed, "The observations")
    models, fields, timings, pairs = by_model(hindcasts, "hindcasts"), {}, {}, {}
    for name, given in models.items():
        with naming(name):
            fields[name], timings[name] = as_predictor(one_field(given, "The hindcasts"), limit)
    steps = Samples.time_axis(tidy(target, ()))
    own = _target_options(fields, steps, options, other_options)
    for name, field in fields.items():
        with naming(name):
            source = Input(field, models[name] if isinstance(models[name], xr.Dataset) else None)
            # A lag counts from a hindcast's start, and the pairing counts from its date.
            offset, years = years_since_start(field), lag
            if years is None:
                years = 0 if offset is None else default_lag(field, timings[name], steps, merged_options(options, own))
            steps_later = whole_number("lag", years, -_LONGEST_LAG, _LONGEST_LAG) - (offset or 0)
            pairs[name] = _pair(source, target, steps_later, options, own, has_starts=offset is not None)
    if lag is not None:
        require_one_origin(fields)
    targets = {name: pair.selections[1].analysed for name, pair in pairs.items()}
    shared = common_steps(targets) if len(pairs) > 1 else {name: np.arange(each.size) for name, each in targets.items()}
    if any(len(shared[name]) < each.size for name, each in targets.items()):
        notice(f"The models are calibrated on the {counted(len(next(iter(shared.values()))), 'year')} that all have.")
    share = limit // (4 * (len(pairs) + 1))

    def side(name: str, index: int) -> Field:
        selection, own = pairs[name].selections[index], pairs[name].options[index]
        with naming(name if index == 0 else ""):
            narrowed = selection.narrowed({selection.samples.dims[-1]: shared[name]}, own)
            return Field(read_once(narrowed, share), own.changed(memory=2 * share), timings[name], pairs[name].lag)

    return {name: side(name, 0) for name in pairs}, side(next(iter(pairs)), 1)


def _pair(
    source: Input, target: xr.DataArray, lag: int, options: Mapping[str, Any], own: dict[str, Any], *, has_starts: bool
) -> PairedFields:
    shared = {"standardize": True, **options}
    if has_starts and (season := shared.pop("season", None)):  # hindcasts have one sample a year already
        own = merged_options({"season": season}, own)
    pair = PairedFields.of("calibrate", source, target, lag, shared, own, by_year=has_starts)
    samples = [selection.analysed for selection in pair.selections]
    for each in samples:
        _require_one_a_year(each)
    require_start_before(*samples)
    return pair


def _target_options(
    predictors: Mapping[str, xr.DataArray], target: Samples, options: Mapping[str, Any], given: Any
) -> dict[str, Any]:
    """Monthly or daily observations are averaged over the season that the hindcasts are for."""
    if not isinstance(given, Mapping | None):
        raise EofError(Option("other_options", given), " must be a dict, as in ", GIVE_SEASON, ".")
    given = dict(given or {})
    if given.get("standardize") is not None:
        raise EofError(
            "The observations are always standardized. Leave ",
            Option("standardize"),
            " out of ",
            Option("other_options"),
            ".",
        )
    given["standardize"] = False
    asked = {**options, **given}
    if asked.get("season") or asked.get("months") or not target.is_subannual:
        return given
    if season := hindcast_season(predictors):
        notice(f"Averaged the observations over {months_label(season)}, the season of the hindcasts.")
        given["season"] = months_label(season)
    elif not asked.get("average"):
        raise EofError(
            f"A calibration takes one sample a year, and the observations are {target.resolution}. Give their season,"
            " as in ",
            GIVE_SEASON,
            ".",
        )
    return given


def _require_one_a_year(samples: Samples) -> None:
    if samples.is_subannual or len(samples.dims) > 1:
        raise EofError(
            f"A calibration takes one sample a year, and a field has {samples.resolution or 'other'} samples along"
            f" {samples.dims}. Select one start month, with ",
            Option("months"),
            ", and give the observed season as ",
            GIVE_SEASON,
            ".",
        )
