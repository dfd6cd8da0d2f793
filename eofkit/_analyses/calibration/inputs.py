"""The models' hindcasts and the observations on the years that they share, each read once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from eofkit._analyses.calibration.predictors import Timing, as_predictor, by_model, one_field
from eofkit._analyses.coupled.paired_fields import PairedFields
from eofkit._analyses.forecasts.folds import read_once
from eofkit._coordinates.time.alignment import common_steps
from eofkit._coordinates.time.periods import months_label
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.time.timestamps import START
from eofkit._coordinates.variables import tidy
from eofkit._errors import Code, EofError, Option, counted, notice
from eofkit._methods.input import Input
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.selection import Selection
from eofkit._storage.budget import budget


@dataclass(frozen=True)
class Field:
    selection: Selection
    options: Options
    timing: Timing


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
    pairs, timings = {}, {}
    for name, given in by_model(hindcasts, "hindcasts").items():
        with naming(name):
            field, timings[name] = as_predictor(one_field(given, "The hindcasts"), limit)
            own = _target_options(field, target, options, other_options)
            source = Input(field, given if isinstance(given, xr.Dataset) else None)
            if lag is None:
                _require_known_order(field, target)
            pairs[name] = PairedFields.of("calibrate", source, target, lag or 0, {"standardize": True, **options}, own)
            for selection in pairs[name].selections:
                _require_one_a_year(selection.analysed)
    targets = {name: pair.selections[1].analysed for name, pair in pairs.items()}
    shared = common_steps(targets) if len(pairs) > 1 else {name: np.arange(each.size) for name, each in targets.items()}
    if any(len(shared[name]) < each.size for name, each in targets.items()):
        notice(f"The models are calibrated on the {counted(len(next(iter(shared.values()))), 'year')} that all have.")
    share = limit // (4 * (len(pairs) + 1))

    def side(name: str, index: int) -> Field:
        selection, own = pairs[name].selections[index], pairs[name].options[index]
        with naming(name if index == 0 else ""):
            narrowed = selection.narrowed({selection.samples.dims[-1]: shared[name]}, own)
            return Field(read_once(narrowed, share), own.changed(memory=2 * share), timings[name])

    return {name: side(name, 0) for name in pairs}, side(next(iter(pairs)), 1)


def _target_options(predictor: xr.DataArray, target: xr.DataArray, options: Mapping[str, Any], given: Any) -> Any:
    """Monthly or daily observations are averaged over the season that the hindcasts are for."""
    if not isinstance(given, Mapping | None):
        return given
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
    if any((options | given).get(name) for name in ("season", "months")) or not Samples.time_axis(target).is_subannual:
        return given
    intervals = Samples.time_axis(predictor).intervals
    if intervals is None or intervals.averaging is None or intervals.resolution != "yearly":
        return given
    season = months_label(tuple(intervals.months[0] % 12 + 1))
    notice(f"Averaged the observations over {season}, the season of the hindcasts.")
    return given | {"season": season}


def _require_known_order(predictor: xr.DataArray, target: xr.DataArray) -> None:
    """Years are paired as they are, which is wrong for a season that begins in the year after the start."""
    starts, observed = Samples.time_axis(predictor), Samples.time_axis(tidy(target, ()))
    if starts.timestamps is None or starts.timestamps.attrs.get("standard_name") != START or not starts.dates:
        return
    if (
        observed.intervals
        and not observed.is_subannual
        and observed.intervals.months[0, -1] % 12 + 1 < starts.dates.month[0]
    ):
        raise EofError(
            "The hindcasts start later in the year than the observations are dated, and do not give one lead. If each"
            " is for the next year's season, pass ",
            Option("lag", 1),
            ", and else ",
            Option("lag", 0),
            ".",
        )


def _require_one_a_year(samples: Samples) -> None:
    if samples.is_subannual or len(samples.dims) > 1:
        raise EofError(
            f"A calibration takes one sample a year, and a field has {samples.resolution or 'other'} samples along"
            f" {samples.dims}. Select one start month, with ",
            Option("months"),
            ", and give the observed season as ",
            Code("other_options={'season': 'OND'}", "--observed-season OND"),
            ".",
        )
