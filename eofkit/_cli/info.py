"""`info` and `recipes`: the commands that only print."""

from collections.abc import Sequence
from pathlib import Path

import click
import xarray as xr

from eofkit._api.saved import open_modes
from eofkit._cli.inputs.records import Names
from eofkit._cli.messages import in_flags
from eofkit._coordinates import axes, weights
from eofkit._coordinates.geography import Geography
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.variables import field_names, pick, tidy
from eofkit._errors import EofError, counted
from eofkit._io.opening import open_file
from eofkit._io.run_files import find_files
from eofkit._methods.recipes import ALIASES, RECIPES

Facts = list[tuple[str, str]]
# Model output may hold hundreds of fields; past this many they are only named.
_MOST_FIELDS = 8


def info(files: Sequence[str], variables: Names) -> None:
    for index, path in enumerate(find_files(files)):
        if index:
            click.echo()
        with open_file(path, variables[0] if variables else None) as dataset:
            if "eofkit_format" in dataset.attrs:
                click.echo(f"{open_modes(path)!r}\n")
                _print([(key, dataset.attrs[key]) for key in ("history", "versions") if key in dataset.attrs])
            else:
                _describe_input(path, dataset, variables)


def _describe_input(path: Path, dataset: xr.Dataset, variables: Names) -> None:
    names = field_names(dataset)
    listed = f": {', '.join(names)}. Choose with --var." if len(names) > 1 else ""
    click.echo(f"{click.format_filename(path)} holds {counted(len(names), 'field')}{listed}")
    for name in variables or (names if len(names) <= _MOST_FIELDS else []):
        try:
            facts = _facts(pick(dataset, name.rpartition("/")[2]))
        except EofError as error:
            if name.rpartition("/")[2] not in dataset.data_vars:
                raise
            facts = [("variable", name), ("problem", in_flags(error))]
        click.echo()
        _print(facts)


def _facts(field: xr.DataArray) -> Facts:
    units = f" [{field.attrs['units']}]" if field.attrs.get("units") else ""
    meaning = f", {field.attrs['long_name']}" if field.attrs.get("long_name") else ""
    facts = [
        ("variable", f"{field.name}{units}{meaning}"),
        ("shape", " x ".join(f"{size} {dim}" for dim, size in field.sizes.items()) + f"; {field.dtype}"),
    ]
    time = axes.find_time(field.dims, field.coords.variables, strict=False)
    if time is None:
        facts.append(("time", "none found; name the sample dimension with --dim"))
    elif dates := axes.dates_of(Layout.of(field, [time]), time) if field.sizes[time] else None:
        step = f", {dates.resolution}" if field.sizes[time] > 1 else ""
        facts.append(("time", f"{time}: {dates.span()}{step}, {dates.calendar} calendar"))
    else:
        facts.append(("time", f"{time}, with no dates: no --deseason, --season or --base-period"))
    if not field.size or field.dtype.kind not in "fiuc":
        return facts
    field = tidy(field, (time,) if time else ())
    space = Layout.of(field, [dim for dim in field.dims if dim != time], scalars=True)
    geography = Geography.of(space)
    grid = "no latitude or longitude" if geography.kind == "none" else f"{geography.kind}; {geography.extent()}"
    return [*facts, ("grid", grid), ("weights", weights.automatic(space, geography)[1])]


def recipes() -> None:
    for name, recipe in RECIPES.items():
        aliases = "".join(f" (or {alias})" for alias, meant in ALIASES.items() if meant == name)
        box = recipe.remove_spatial_mean
        less = f", minus the mean over {_numbers(box)}" if isinstance(box, tuple) else ""
        place = "at" if len(recipe.anchor) == 2 else "over"
        click.echo(f"{name}{aliases}: {recipe.title}")
        _print(
            [
                ("mode", f"EOF {recipe.mode} of {recipe.field} over {_numbers(recipe.region)}{less}"),
                ("sign", f"{recipe.sign} {place} {_numbers(recipe.anchor)}"),
                ("follows", recipe.authority),
                ("departs", recipe.departure),
            ]
        )
        click.echo()
    click.echo("Boxes are west, east, south, north. Every recipe removes the annual cycle.")


def _numbers(values: Sequence[float]) -> str:
    return f"({', '.join(f'{value:g}' for value in values)})"


def _print(facts: Facts) -> None:
    for label, text in facts:
        click.echo(f"  {label:<8}  {text}")
