"""From flags to the library's options, checked before any field is read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click
import xarray as xr

from eofkit._analyses.fill.result import Filled
from eofkit._api.accessor import FieldAccessor
from eofkit._api.functions import open_modes
from eofkit._cli.messages import in_flags
from eofkit._errors import EofError, notice
from eofkit._io.archives.experiments import parse_experiments
from eofkit._io.archives.records import InputOptions, Names, Record
from eofkit._io.indices.opening import read_series
from eofkit._methods.recipes.definitions import key_of
from eofkit._preprocessing.series import parse_series
from eofkit._preprocessing.steps import parse_options
from eofkit._results.modes import Modes

_COUNTS = ("n_modes", "variance")


def given_options(flags: dict[str, Any]) -> dict[str, Any]:
    """Only what the user gave, so that a recipe keeps its own. A value that suits no data is wrong usage."""
    options = {name: value for name, value in flags.items() if value is not None and value != ()}
    if options.get("weights", "").lower() == "none":
        options["weights"] = None
    if all(name in options for name in _COUNTS):
        raise click.UsageError("--n-modes and --variance both set the number of modes. Give one.")
    if (columns := options.pop("column", ())) and "regress_out" not in options:
        raise click.UsageError("--column chooses among the series of --regress-out. Give that file too.")
    if "regress_out" in options:
        series = _chosen_series(options["regress_out"], columns)
        options["regress_out"] = parse_series("regress_out", series)
    try:
        parse_options({name: value for name, value in options.items() if name not in _COUNTS})
    except EofError as error:
        raise click.UsageError(in_flags(error)) from error
    return options


def _chosen_series(paths: Sequence[Path], columns: Sequence[str]) -> list[xr.DataArray]:
    """A file of one series gives that. One of several gives the named columns, or all if none is named."""
    chosen, wanted = [], {name.lower() for name in columns}
    for path in paths:
        held = read_series(path)
        names = ", ".join(str(each.name) for each in held)
        named = [each for each in held if str(each.name).lower() in wanted]
        if len(held) > 1 and columns and not named:
            raise EofError(f"--column names no series of {path}, which has {names}.")
        if len(held) > 1 and not columns:
            notice(f"Regressing out all {len(held)} series of {path}: {names}. Choose among them with --column.")
        chosen += named or held
    found = {str(each.name).lower() for each in chosen}
    if unused := [name for name in columns if name.lower() not in found]:
        raise EofError(f"No file of --regress-out has the series {', '.join(unused)}. Check --column.")
    return chosen


def recipe_key(name: str) -> str:
    try:
        return key_of(name)
    except EofError as error:
        raise click.UsageError(str(error)) from error


@dataclass(frozen=True)
class FitOptions:
    """What `fit` does with its record, and `batch` with each file or run."""

    recipe: str | None
    rotate: str | None
    options: dict[str, Any]

    @staticmethod
    def of(variables: Names, recipe: str | None, rotate: str | None, **flags: Any) -> "FitOptions":
        options = given_options(flags)
        if recipe is not None:
            recipe = recipe_key(recipe)
            if rotate or "variance" in options or (len(variables or ()) > 1 and recipe != "rmm"):
                raise click.UsageError(
                    "A recipe is one mode of one variable. Leave out --rotate, --variance or a second --var."
                )
            if recipe == "rmm" and not variables:
                raise click.UsageError("Name the radiation and the wind, as in --var olr --var u850 --var u200.")
        return FitOptions(recipe, rotate, options)

    def __call__(self, record: Record) -> Modes:
        eof, options = FieldAccessor(record.chosen), record.with_weights(self.options)
        modes = eof.recipe(self.recipe, **options) if self.recipe else eof.fit(**options)
        return modes.rotate(self.rotate) if self.rotate else modes


def take_input_options(flags: dict[str, Any]) -> InputOptions:
    """Remove from `flags` those that say what to read."""
    given = {field.name: flags.pop(field.name, None) for field in fields(InputOptions)}
    try:
        given["experiments"] = parse_experiments(given["experiments"])
    except EofError as error:
        raise click.UsageError(in_flags(error)) from error
    return InputOptions(**{name: value for name, value in given.items() if value})


def saved_modes(path: Path) -> Modes:
    result = open_modes(path)
    if isinstance(result, Filled):
        return result.modes
    if not isinstance(result, Modes):
        raise EofError(f"{path} holds {type(result).__name__}, not one set of modes. Give a result of `eofkit fit`.")
    return result


def fitted_names(modes: Modes) -> list[str]:
    return [str(part.quantity.name) for part in modes._model.preprocessing.variables]
