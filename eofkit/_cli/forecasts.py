"""`eofkit calibrate` and `eofkit forecast`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import pandas as pd
import xarray as xr

from eofkit._analyses.calibration import fitting
from eofkit._analyses.calibration.result import Forecaster
from eofkit._api.functions import open_modes
from eofkit._cli.analyses import check_paths, deliver, draw
from eofkit._cli.messages import Call, announce
from eofkit._cli.options import given_options, take_input_options
from eofkit._cli.outputs import writing
from eofkit._errors import EofError, counted, notice
from eofkit._format.csv import write_table
from eofkit._io.archives.records import Names
from eofkit._io.datasets import kind_of
from eofkit._io.indices.opening import open_index
from eofkit._io.opening import expand
from eofkit._io.remote.urls import InputPath, input_path

# Words of a file's name that do not tell its model.
_NO_NAME = re.compile(r"h(ind)?ca?sts?|(re)?f(ore)?ca?sts?")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".data")


def calibrate(
    call: Call,
    files: Sequence[str],
    observed: Sequence[str],
    output: Path,
    overwrite: bool,
    figure: Path | None,
    observed_variables: Names,
    observed_sel: Sequence[tuple[str, str]],
    observed_region: Any,
    observed_season: str | None,
    **flags: Any,
) -> None:
    inputs = take_input_options(flags)
    own = {name: flags.pop(name) for name in ("method", "n_pcs", "n_modes", "transform", "lag", "folds", "buffer")}
    options = given_options(flags) | {name: value for name, value in own.items() if value is not None}
    other_options: Any = given_options({"region": observed_region, "season": observed_season})
    models, references = _hindcast_files(files), expand(observed)
    check_paths(
        [*references, *(path for own in models.values() for path in own), *flags["regress_out"]],
        overwrite,
        output,
        figure,
    )
    is_told_apart = observed_variables or observed_sel or observed_season or options.get("lag")
    if not is_told_apart and (
        both := {each.resolve() for own in models.values() for each in own} & {each.resolve() for each in references}
    ):
        raise EofError(f"{min(both)} is among both the hindcasts and the observations. Leave it out of the hindcasts.")
    hindcasts = {name: inputs.open(paths, flags["memory"]).data for name, paths in models.items()}
    if len(references) == 1 and references[0].suffix.lower() in _TEXT_SUFFIXES and kind_of(references[0]) != "cpt":
        target: xr.DataArray | xr.Dataset = _table_of_series(references[0], observed_variables, observed_sel)
    else:
        reading = replace(inputs, variables=observed_variables, sel=observed_sel, period=None)
        target = reading.open(references, flags["memory"], is_right=True).data
    deliver(call, fitting.calibrate(hindcasts, target, other_options=other_options, **options), output, figure)


def forecast(
    call: Call,
    saved: Path,
    files: Sequence[str],
    output: Path,
    overwrite: bool,
    figure: Path | None,
    table: Path | None,
    memory: str | None,
    **flags: Any,
) -> None:
    forecaster, inputs = open_modes(saved), take_input_options(flags)
    if not isinstance(forecaster, Forecaster):
        raise EofError(f"{saved} holds {type(forecaster).__name__}. Give a result of `eofkit calibrate`.")
    calibrated = forecaster._calibration.models
    models = _forecast_files(files, list(calibrated))
    check_paths([saved, *(path for own in models.values() for path in own)], overwrite, output, figure, table)
    fields = {}
    for name, paths in models.items():
        fitted = [str(calibrated[name].eofs.preprocessing.variables[0].quantity.name)] if name in calibrated else []
        fields[name] = inputs.open(paths, memory, fitted=fitted).data
    issued = forecaster.forecast(fields, memory=memory)
    writing.write_result(issued, output, call)
    if table:
        write_table(_table(issued), table)
    draw(lambda: _map(issued), figure, output)
    for name, paths in models.items():
        click.echo(f"{name or 'Model'}: {', '.join(map(str, paths))}")
    click.echo(f"Forecast {issued.attrs['target']} from {counted(len(models), 'model')}.")
    announce(output, figure, table)


def _table_of_series(path: InputPath, names: Names, sel: Sequence[tuple[str, str]]) -> xr.DataArray:
    """Several columns are as many stations."""
    if sel:
        raise EofError(
            f"--observed-sel cannot select from {path}, which is a table. Name its columns with --observed-var."
        )
    columns = [open_index(path, name) for name in names] if names else [open_index(path)]
    found = xr.merge(columns, compat="override")
    return found.to_dataarray("station", "observations") if len(found) > 1 else next(iter(found.values()))


def _map(issued: xr.Dataset) -> Any:
    from eofkit import plot

    return plot.map(issued)


def _table(issued: xr.Dataset) -> pd.DataFrame:
    """One row for each season and place that is forecast, or masked as dry."""
    columns = issued.drop_dims("category").merge(issued["probability"].to_dataset("category"), compat="override")
    rows = (columns if columns.dims else columns.expand_dims("sample")).to_dataframe()
    rows = rows.reset_index(drop=not columns.dims)
    rows = rows.assign(season=issued.attrs["season"]) if "season" in issued.attrs else rows
    values = ["forecast", *issued["category"].values, "has_skill", "dry"]
    return rows.loc[rows["forecast"].notna() | rows["dry"], [*(name for name in rows if name not in values), *values]]


def _named(files: Sequence[str]) -> list[tuple[str | None, InputPath]]:
    """Each file, with its model's name if it was given as NAME=FILE."""
    found: list[tuple[str | None, InputPath]] = []
    for word in files:
        parts = re.fullmatch(r"([^=/\\]+)=(.+)", word)
        name, given = parts.groups() if parts and not input_path(word).exists() else (None, word)
        found += [(name, path) for path in expand(given)]
    return found


def _words(text: str) -> list[str]:
    return [each for each in re.split(r"\d{4,}|[\W_]", text.lower()) if each and not _NO_NAME.fullmatch(each)]


def _hindcast_files(files: Sequence[str]) -> dict[str, list[InputPath]]:
    """A model is named by the words that set its files apart, and their folders."""
    named = _named(files)
    paths = [path for name, path in named if name is None]
    folders = {path: path.absolute().parent.parts for path in paths}
    common = set.intersection(*map(set, folders.values())) if paths else set()
    words = {
        path: _words(" ".join([*(each for each in own if each not in common), path.stem]))
        for path, own in folders.items()
    }
    distinct = set(map(tuple, words.values()))
    shared = set.intersection(*map(set, distinct)) if distinct else set()
    shared = set() if shared in map(set, distinct) else shared  # or one would have no name
    models: dict[str, list[InputPath]] = {}
    for name, path in named:
        own = name or "_".join(dict.fromkeys(each for each in words[path] if each not in shared))
        models.setdefault(own, []).append(path)
    if len(models) > 1 and "" in models:
        raise EofError(f"The name of {models[''][0]} does not tell its model. Give one, as in NAME={models[''][0]}.")
    return models


def _forecast_files(files: Sequence[str], names: Sequence[str]) -> dict[str, list[InputPath]]:
    models: dict[str, list[InputPath]] = {}
    for name, path in _named(files):
        models.setdefault(name or _model_of(path, names), []).append(path)
    return models


def _model_of(path: InputPath, names: Sequence[str]) -> str:
    """The one with the longest name that the file's name holds, or else that and its folders'."""
    for text in (path.stem, " ".join([*path.absolute().parent.parts[-2:], path.stem])):
        fitting_names = {name: own for name in names if (own := set(_words(name))) and own <= set(_words(text))}
        for name, own in fitting_names.items():
            if all(other < own for key, other in fitting_names.items() if key != name):
                return name
    if len(names) > 1:
        raise EofError(
            f"The name of {path} does not tell which of {', '.join(names)} it is from. Say so, as in {names[0]}={path}."
        )
    if names[0]:
        notice(f"Took {path} as a forecast of {names[0]}, the model that was calibrated.")
    return names[0]
