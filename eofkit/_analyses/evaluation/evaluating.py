"""`eofkit.evaluate`: find the runs, fit the observations, and score each run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import xarray as xr

from eofkit._analyses.evaluation.result import Evaluation
from eofkit._analyses.evaluation.scoring import ObservedModes, Scorer, suffix_of
from eofkit._analyses.evaluation.variables import (
    KINDS,
    Named,
    as_members,
    choose_observed,
    find_records,
    require_coordinates,
    with_variables_joined,
)
from eofkit._coordinates.time.periods import parse_period
from eofkit._errors import EofError, EofNotice, EofWarning, Option, counted, notes, recording, warn, without_credentials
from eofkit._files import identities
from eofkit._io.archives.records import InputOptions
from eofkit._io.archives.run_tables import Rows, with_run_columns
from eofkit._io.opening import Paths
from eofkit._methods.recipes.definitions import key_of
from eofkit._preprocessing.options import OptionValues
from eofkit._preprocessing.steps import parse_options
from eofkit._progress import bar, showing
from eofkit._storage.budget import budget


@recording()
def evaluate(
    runs: Paths,
    observed: Paths,
    *,
    recipes: str | Sequence[str],
    period: tuple[str, str] | None = None,
    observed_period: tuple[str, str] | None = None,
    variables: Mapping[str, str | Sequence[str]] | None = None,
    sel: Mapping[str, Any] | None = None,
    overlap: str = "raise",
    missing: float | Sequence[float] | None = None,
    **options: Unpack[OptionValues],
) -> Evaluation:
    """Score an archive of model runs on named modes, by common basis functions.

    Each recipe is fitted to the observations, and each run is scored against it as by `Modes.compare`. A run or a
    recipe that fails stops no other: its row has the error. The runs are taken one after another; the command
    ``eofkit evaluate`` gives the same numbers in parallel, and can resume.

    Parameters
    ----------
    runs, observed : path, or a list of paths
        Files, globs or folders, which are grouped into runs as by `open_runs`. Each recipe takes from them the
        sea-level pressure, 500 hPa height or SST that it needs.
    recipes : str or list of str
        The named modes, as in ``["nao", "pdo"]``. The options below override that setting in each of them.
    period : (start, end), optional
        The dates to use, as in ``("1950", "2014")``. Both ends are included.
    observed_period : (start, end), optional
        The dates of the observations, if they differ from `period`.
    variables : dict, optional
        Unusual names of the "pressure", "height" or "sst", as in ``{"sst": "thetao_surface"}``.
    sel : dict, optional
        As in `open_runs`, for the fields that have these coordinates.
    overlap : "raise", "first" or "last"
        Which file supplies a time step that two files of a run hold.
    missing : float or list of float, optional
        Further values that mean missing, as in `open_field`.
    {options}

    Returns
    -------
    Evaluation
        `metrics` is the table, and `write` makes the report.

    References
    ----------
    Lee, J., Sperber, K. R., Gleckler, P. J., Bonfils, C. J. W. and Taylor, K. E. (2019). Quantifying the agreement
    between observed and simulated extratropical modes of interannual variability. Climate Dynamics, 52, 4057-4089.

    Examples
    --------
    >>> import tempfile, eofkit
    >>> sst = eofkit.sample("sst").surface_temperature
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sst.to_netcdf(f"{folder}/observed.nc")
    ...     sst.copy(data=2 * sst.values).to_netcdf(f"{folder}/model.nc")
    ...     evaluation = eofkit.evaluate(
    ...         f"{folder}/model.nc", f"{folder}/observed.nc", recipes="enso", region=(120, 280, -4, 4)
    ...     )
    >>> evaluation.metrics.amplitude_ratio.round(2).tolist()
    [2.0]
    """
    keys, named = _keys(recipes), _named(variables or {})
    inputs = InputOptions.of(None, period=period, sel=sel, overlap=overlap, missing=missing)
    observed_inputs = inputs
    if observed_period is not None:
        observed_inputs = replace(inputs, period=parse_period("observed_period", observed_period))
    parse_options(options)
    given = {"recipes": recipes, "period": period, "observed_period": observed_period, "variables": variables}
    reading = {"sel": sel, "overlap": None if overlap == "raise" else overlap, "missing": missing}
    call = _call(runs, observed, given | reading, options)
    memory, progress = budget(options.pop("memory", None)), options.pop("progress", None)

    found = with_variables_joined(find_records(_paths("runs", runs), named))
    records, fitted = find_records(_paths("observed", observed), named), []
    require_coordinates(inputs.sel, [*found, *records])
    chosen = choose_observed(keys, records, found, named)
    paths = identities(path for run in (*found, *records) for path in run.paths)
    found = as_members(found, chosen, named)
    for variable in chosen:
        try:
            fitted.append(ObservedModes.fit(variable, observed_inputs, options, memory))
        except EofError as error:
            raise EofError(f"Observations in {variable.run.paths[0]}: ", *error.args) from error
        fitted[-1].show_warnings()
    of_no_run = notes().splitlines()

    scorer = Scorer(fitted, inputs, named, options)
    rows: Rows = []
    warned: dict[str, list[EofWarning]] = {}
    results: dict[str, xr.Dataset] = {}
    with showing(progress), bar("scoring runs", len(found)) as done:
        for run in found:
            scores = dict(scorer.scores(run, keys, memory))
            warned[run.name] = [warning for each in scores.values() for warning in each.warnings]
            for key in keys:
                own = scores[key].rows(_worded)
                if (dataset := scores[key].dataset) is not None:
                    results[name := run.name + suffix_of(key)] = dataset
                    own = [row | {"output": name} for row in own]
                rows += with_run_columns(run, own)
            done.update()
    _report(rows, warned)
    return Evaluation(rows, results, fitted, keys, of_no_run, call, paths)


def _keys(recipes: Any) -> list[str]:
    names = recipes.split(",") if isinstance(recipes, str) else recipes
    if not isinstance(names, list | tuple) or not names:
        raise EofError(Option("recipes", recipes), " must name one or more, as in ", Option("recipes", ["nao"]), ".")
    return list(dict.fromkeys(key_of(str(name).strip()) for name in names))


def _named(variables: Any) -> Named:
    if not isinstance(variables, Mapping) or not variables.keys() <= KINDS.keys():
        raise EofError(Option("variables", variables), f" must be a dict with keys among {list(KINDS)}.")
    return {kind: [names] if isinstance(names, str) else list(names) for kind, names in variables.items()}


def _paths(name: str, given: Any) -> Paths:
    if not all(isinstance(each, str | os.PathLike) for each in (given if isinstance(given, list | tuple) else [given])):
        raise EofError(
            f"`{name}` must be files, globs or folders, not a {type(given).__name__}. To score fields that are open,"
            " use `compare` of the observed modes."
        )
    return given


def _call(runs: Any, observed: Any, arguments: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    """For the report."""
    keywords = {name: value for name, value in arguments.items() if value is not None} | dict(options)
    words = [repr(runs), repr(observed), *(f"{name}={value!r:.200}" for name, value in keywords.items())]
    return without_credentials(f"eofkit.evaluate({', '.join(words)})")


def _worded(problem: Exception) -> str:
    return str(problem) if isinstance(problem, EofError | EofWarning) else f"{type(problem).__name__}: {problem}"


def _report(rows: Rows, warned: Mapping[str, Sequence[EofWarning]]) -> None:
    """One message of each kind for all runs, since an archive may have hundreds."""
    if errors := {row["run"]: row["error"] for row in rows if row["error"]}:
        run, error = next(iter(errors.items()))
        warn(f"{counted(len(errors), 'run')} failed in one recipe or more; see `metrics.error`. {run}: {error}")
    for category, noun in ((EofWarning, "warnings"), (EofNotice, "notices")):
        having = {run: each for run, own in warned.items() for each in own if type(each) is category}
        if having:
            run, example = next(iter(having.items()))
            warn(f"{counted(len(having), 'run')} had {noun}; see `metrics.notes`. {run}: {example}", category=category)
