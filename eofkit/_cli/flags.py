"""The flags that several commands share. Each is None unless given, so that the library's defaults hold."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from eofkit._cli import parsing
from eofkit._cli.parsing import MultiValueOption, Parsed

Decorator = Callable[[Any], Any]

PATH = Parsed(lambda text: Path(os.path.expanduser(text)), "a path")  # noqa: PTH111  (never raises)
_BOX = "four numbers: WEST EAST SOUTH NORTH"


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def output(metavar: str, text: str, default: str | None = None) -> Decorator:
    presence: dict[str, Any] = {"default": default, "show_default": True} if default else {"required": True}
    return together(
        click.option("-o", "--output", type=PATH, metavar=metavar, help=text, **presence),
        click.option("--overwrite", is_flag=True, help="Replace files that exist. An input is never replaced."),
    )


def variables(flag: str, name: str, text: str) -> Decorator:
    return click.option(flag, name, multiple=True, callback=parsing.names, metavar="NAME", help=text)


def region(flag: str, text: str) -> Decorator:
    return click.option(
        flag, cls=MultiValueOption, count=4, type=Parsed(parsing.box, _BOX), metavar="W E S N", help=text
    )


def figure_format(text: str, **kwargs: Any) -> Decorator:
    formats = click.Choice(["png", "pdf", "svg"], case_sensitive=False)
    return click.option("--plot", "figure_format", cls=MultiValueOption, bare="png", type=formats, help=text, **kwargs)


files = click.argument("files", nargs=-1, required=True, metavar="FILE...")
saved = click.argument("saved", type=PATH, metavar="MODES")
var = variables("--var", "variables", "The variable, where the files hold several. Repeat it for joint modes.")
plot = click.option("--plot", "figure", type=PATH, metavar="FILE", help="Also draw a figure: .png, .pdf, .svg...")
csv = click.option("--csv", "table", type=PATH, metavar="FILE", help="Also write the PCs as a table.")
n_modes = click.option(
    "-n",
    "--n-modes",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many modes.  [default: 10, or the rank]",
)
variance = click.option(
    "--variance",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="FRACTION",
    help="Instead of -n: the fewest modes that reach this fraction of the variance.",
)
rotate = click.option(
    "--rotate",
    cls=MultiValueOption,
    bare="varimax",
    type=click.Choice(["varimax", "promax"], case_sensitive=False),
    help="Rotate the modes; alone, by varimax.",
)
recipe = click.option("--recipe", metavar="NAME", help="A named mode, from `eofkit recipes`. Other flags override it.")
jobs = click.option(
    "-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="How many processes.  [default: one a core]"
)
resources = together(
    click.option("--memory", metavar="SIZE", help="Working memory, such as 2GB.  [default: half of what is free]"),
    click.option("--progress/--no-progress", default=None, help="Show a bar.  [default: in a terminal]"),
)
cluster = together(
    click.option("--scheduler", metavar="ADDRESS", help="Work on the dask cluster with this scheduler."),
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Work on a local dask cluster of N processes.",
    ),
)
options = together(
    region("--region", "A box, edges included, running east from W."),
    click.option("--deseason/--no-deseason", default=None, help="Remove the annual cycle."),
    click.option(
        "--detrend",
        cls=MultiValueOption,
        bare="1",
        type=Parsed(int, "a whole number", switch=True),
        metavar="[DEGREE]",
        help="Remove a polynomial in time; alone, a straight line.",
    ),
    click.option("--season", metavar="MONTHS", help="One mean a year, over DJF, NDJFM, annual..."),
    click.option(
        "--base-period",
        cls=MultiValueOption,
        count=2,
        type=Parsed(parsing.period, "a start and an end, as in 1981 2010"),
        metavar="START END",
        help="Where mean, cycle and scale are taken.  [default: the whole record]",
    ),
    click.option(
        "--standardize",
        cls=MultiValueOption,
        bare="true",
        off="--no-standardize",
        type=Parsed(parsing.variable_scale, "'variable'", switch=True),
        metavar="[variable]",
        help="Divide each cell by its deviation, or each variable by one scale (the default for several).",
    ),
    click.option(
        "--remove-spatial-mean",
        cls=MultiValueOption,
        count=4,
        bare="true",
        off="--no-remove-spatial-mean",
        type=Parsed(parsing.box, _BOX, switch=True),
        metavar="[W E S N]",
        help="At each time, remove the area mean of the analysed cells, or of a box.",
    ),
    click.option(
        "--center",
        cls=MultiValueOption,
        bare="true",
        off="--no-center",
        type=Parsed(str, "a dimension", switch=True),
        metavar="[DIM]",
        help="Remove each cell's mean (the default). With members in --dim, `time` removes each one's own.",
    ),
    variables("--dim", "dim", "The sample dimensions, as in member,time; all others are space.  [default: time]"),
    click.option(
        "--weights",
        metavar="auto|none|NAME",
        help="Cell areas; NAME is a variable of the input.  [default: auto]",
    ),
    click.option(
        "--gaps",
        type=click.Choice(["fill", "drop", "raise"]),
        help="For scattered missing values.  [default: fill]",
    ),
    click.option(
        "--min-coverage",
        type=float,
        metavar="SHARE",
        help="When filling, leave out cells with a smaller share of values.  [default: 0.5]",
    ),
    click.option("--solver", metavar="NAME", help="auto, krylov, gram or lapack.  [default: auto]"),
    click.option("--seed", type=int, metavar="N", help="For the solver's start and cross-validation.  [default: 0]"),
    resources,
)
