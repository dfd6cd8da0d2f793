"""`eofkit evaluate`: the work of `eofkit.evaluate` as a batch, in worker processes and resumable."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import xarray as xr

from eofkit._analyses.evaluation.report import PAGE, TABLE, Report, observed_file
from eofkit._analyses.evaluation.scoring import ObservedModes, Scorer, suffix_of
from eofkit._analyses.evaluation.sections import sections_of
from eofkit._analyses.evaluation.variables import (
    KINDS,
    ObservedVariable,
    as_members,
    choose_observed,
    find_records,
    known_names,
    require_coordinates,
    with_variables_joined,
)
from eofkit._cli import messages
from eofkit._cli.batch import pool
from eofkit._cli.batch.comparing import saved_score
from eofkit._cli.batch.jobs import Job, find_runs
from eofkit._cli.batch.ledger import state_of
from eofkit._cli.batch.runner import BatchRunner
from eofkit._cli.options import given_options, recipe_key, take_input_options
from eofkit._cli.outputs import writing
from eofkit._errors import EofError
from eofkit._io.archives.records import InputOptions
from eofkit._io.archives.run_tables import Rows
from eofkit._methods.recipes.definitions import HEIGHT, RECIPES
from eofkit._storage.budget import budget
from eofkit._storage.threads import thread_count


def evaluate(
    call: messages.Call,
    files: Sequence[str],
    observed: Sequence[str],
    recipes: Sequence[str],
    output: Path,
    overwrite: bool,
    names: Sequence[str] | None,
    observed_period: tuple[str, str] | None,
    figures: bool,
    jobs: int | None,
    timeout: float | None,
    progress: bool | None,
    **flags: Any,
) -> None:
    keys = list(dict.fromkeys(map(recipe_key, recipes or [""])))
    named, inputs, series = _by_kind(names or ()), take_input_options(flags), list(flags["regress_out"])
    options = given_options(flags)
    memory = options.pop("memory", None)

    records = find_records(observed, named)
    found = find_runs(files, output, by_run=True, preferred=known_names(named), processes=jobs, timeout=timeout)
    runs = with_variables_joined(found)
    require_coordinates(inputs.sel, [*runs, *records])
    variables = choose_observed(keys, records, runs, named)
    runs = as_members(runs, variables, named)
    references = [*series, *(path for record in records for path in record.paths)]
    # The list of recipes is no part of the settings, so that adding one keeps the results of the others.
    settings = {
        "command": "evaluate",
        "inputs": [asdict(inputs), observed_period, named],
        "options": {name: value for name, value in options.items() if name != "regress_out"},
        "columns": flags["column"],
        "references": [(str(path.resolve()), state_of(path)) for path in references],
        "pressure_from_height": any(
            RECIPES[key].field != HEIGHT for each in variables if each.kind == "height" for key in each.recipes
        ),
    }
    runner = BatchRunner(
        runs,
        output / TABLE,
        command="evaluate",
        suffixes=list(map(suffix_of, keys)),
        settings=settings,
        by_run=True,
        summaries=[output / name for name in (PAGE, *map(observed_file, keys))],
        other_inputs=references,
        overwrite=overwrite,
    )
    observed_inputs = replace(inputs, period=observed_period or inputs.period)
    fitted = _fit_observed(variables, observed_inputs, options, jobs or thread_count(), budget(memory))
    work = partial(_score_run, Scorer(fitted, inputs, named, options), keys)
    runner.run(work, call.line, processes=jobs, memory=memory, progress=progress, timeout=timeout)

    for each in fitted:
        for key, modes in each.by_recipe.items():
            write = partial(writing.write_result, modes.to_dataset(), call=messages.Call(call.line, []))
            runner.write_summary(output / observed_file(key), write)
    rows = [row for job in runner.jobs for row in runner.rows[job.run.name]]
    sections = sections_of(rows, fitted, keys, partial(_load, output))
    report = Report(sections, rows, list(map(messages.in_flags, call.notes)), call.line, figures)
    runner.write_summary(output / PAGE, partial(_write_report, report), also=[keys, figures, rows])
    messages.announce(output / PAGE)
    if runner.n_failed:
        sys.exit(1)


def _by_kind(names: Sequence[str]) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for text in names:
        kind, _, name = text.partition("=")
        if kind.lower() not in KINDS or not name:
            raise click.UsageError(f"--var {text} must be pressure=NAME, height=NAME or sst=NAME.")
        named.setdefault(kind.lower(), []).append(name)
    return named


def _fit_observed(
    variables: Sequence[ObservedVariable], inputs: InputOptions, options: Mapping[str, Any], processes: int, memory: int
) -> list[ObservedModes]:
    """In workers, so that the main process starts no threads and can still fork."""
    processes = min(processes, len(variables))
    fitted = []
    work = partial(_fit_or_explain, inputs, options, memory // processes)
    with closing(pool.outcomes(work, variables, processes, 1, None)) as answers:
        for variable, answer in answers:
            if not isinstance(answer, ObservedModes):
                raise EofError(f"Observations in {variable.run.paths[0]}: {answer.reason}")
            answer.show_warnings()
            fitted.append(answer)
    return fitted


def _fit_or_explain(
    inputs: InputOptions, options: Mapping[str, Any], memory: int, variable: ObservedVariable
) -> ObservedModes | pool.Lost:
    try:
        return ObservedModes.fit(variable, inputs, options, memory)
    except Exception as error:
        return pool.Lost(messages.explain(error))


def _score_run(scorer: Scorer, keys: Sequence[str], job: Job, call: messages.Call) -> Rows:
    rows = {key: job.saved(suffix_of(key)) for key in keys}
    for key, score in scorer.scores(job.run, [key for key in keys if rows[key] is None], job.memory):
        rows[key] = saved_score(job, suffix_of(key), score, call)
    return [row for each in rows.values() for row in each or ()]


def _load(folder: Path, name: str) -> xr.Dataset:
    return xr.load_dataset(folder / name, engine="netcdf4", decode_times=xr.coders.CFDatetimeCoder(use_cftime=True))


def _write_report(report: Report, path: Path) -> None:
    if report.has_figures:
        writing.draw_off_screen()
    with messages.collected(echo=False):  # such as matplotlib's, about a name that its font lacks
        report.write(path)
