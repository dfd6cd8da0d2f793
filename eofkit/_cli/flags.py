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


def output(metavar: str, text: str, default: str | None = None, required: bool = True) -> Decorator:
    presence: dict[str, Any] = {"default": default, "show_default": True} if default else {"required": required}
    return together(
        click.option("-o", "--output", type=PATH, metavar=metavar, help=text, **presence),
        click.option("--overwrite", is_flag=True, help="Replace files that exist. An input is never replaced."),
    )


def variables(flag: str, name: str, text: str) -> Decorator:
    return click.option(flag, name, multiple=True, callback=parsing.names, metavar="NAME", help=text)


def region(flag: str, text: str) -> Decorator:
    return click.option(
        flag,
        cls=MultiValueOption,
        count=4,
        multiple=True,
        type=Parsed(parsing.named_box, _BOX),
        callback=parsing.regions,
        metavar="W E S N",
        help=text,
    )


def sel(flag: str, text: str) -> Decorator:
    expected = "a coordinate and its value, as in plev=50000"
    return click.option(flag, multiple=True, type=Parsed(parsing.selection, expected), metavar="NAME=VALUE", help=text)


def period(flag: str, text: str) -> Decorator:
    dates = Parsed(parsing.dates, "a start and an end, as in 1979 2014 or 1979-12 2014-02-28")
    return click.option(flag, cls=MultiValueOption, count=2, type=dates, metavar="START END", help=text)


def regress_out(text: str) -> Decorator:
    return click.option("--regress-out", multiple=True, type=PATH, metavar="FILE", help=text)


def figure_format(text: str, **kwargs: Any) -> Decorator:
    formats = click.Choice(["png", "pdf", "svg"], case_sensitive=False)
    return click.option("--plot", "figure_format", cls=MultiValueOption, bare="png", type=formats, help=text, **kwargs)


files = click.argument("files", nargs=-1, required=True, metavar="FILE...")
saved = click.argument("saved", type=PATH, metavar="MODES")
var = variables("--var", "variables", "The variable, where the files hold several. Repeat it for joint modes.")
plot = click.option("--plot", "figure", type=PATH, metavar="FILE", help="Also draw a figure: .png, .pdf, .svg...")
csv = click.option(
    "--csv", "table", type=PATH, metavar="FILE", help="Also write the principal components (PCs) as a table."
)
n_modes = click.option(
    "-n",
    "--n-modes",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many modes.  [default: 10, or all if fewer]",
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
    help="Rotate the modes; the default is varimax.",
)
recipe = click.option("--recipe", metavar="NAME", help="A named mode, from `eofkit recipes`. Other flags override it.")
inputs = together(
    period("--period", "Read only these years, months or days; both ends are included."),
    sel("--sel", "Read only part of a coordinate: plev=50000, plev=85000,50000 or depth=0:300. May be repeated."),
    click.option(
        "--overlap",
        type=click.Choice(["raise", "first", "last"], case_sensitive=False),
        help="Which file supplies a time step that two files hold.  [default: raise]",
    ),
)
by_run = click.option("--by-run", is_flag=True, help="Join the files of each model run, and analyse each run.")
jobs = together(
    click.option(
        "-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="How many processes.  [default: one per core]"
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0, 1e9, min_open=True),
        metavar="SECONDS",
        help="Give up on a file or run that takes longer than this.",
    ),
)
_DURATION = Parsed(parsing.duration, "a duration")
resources = together(
    click.option("--memory", metavar="SIZE", help="Working memory, such as 2GB.  [default: half of what is free]"),
    click.option("--progress/--no-progress", default=None, help="Show a progress bar.  [default: in a terminal]"),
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
    region("--region", "A box, edges included, running east from W. For joint modes, repeat it as NAME=W,E,S,N."),
    click.option(
        "--deseason",
        cls=MultiValueOption,
        count=0,
        bare="true",
        off="--no-deseason",
        keywords=["diurnal"],
        type=Parsed(parsing.keyword("diurnal"), "'diurnal'", switch=True),
        metavar="[diurnal]",
        help="Remove the annual cycle; with `diurnal`, one for each time of day.",
    ),
    click.option(
        "--detrend",
        cls=MultiValueOption,
        bare="1",
        type=Parsed(int, "a whole number", switch=True),
        metavar="[DEGREE]",
        help="Remove a linear trend, or a polynomial of this degree.",
    ),
    click.option("--season", metavar="MONTHS", help="Take one mean per year, over DJF, NDJFM, annual..."),
    click.option(
        "--months",
        cls=MultiValueOption,
        count=12,
        type=Parsed(parsing.months, "a list of months, as in DJF or 12 1 2"),
        metavar="MONTHS",
        help="Analyse only the time steps in these months, without averaging: DJF, or 12 1 2.",
    ),
    click.option(
        "--lowpass",
        type=_DURATION,
        metavar="PERIOD",
        help="Keep periods longer than this (Lanczos filter): a number of steps, or 13Y, 18M, 10D, 12h.",
    ),
    click.option("--highpass", type=_DURATION, metavar="PERIOD", help="Keep periods shorter than this."),
    click.option("--bandpass", nargs=2, type=_DURATION, metavar="SHORT LONG", help="Keep periods between these two."),
    regress_out("Remove the least-squares fit of the series in a NetCDF or CSV file. May be repeated."),
    click.option(
        "--base-period",
        cls=MultiValueOption,
        count=2,
        type=Parsed(parsing.period, "a start and an end, as in 1981 2010"),
        metavar="START END",
        help="The period of the mean, annual cycle and standard deviation.  [default: the whole record]",
    ),
    click.option(
        "--standardize",
        cls=MultiValueOption,
        bare="true",
        off="--no-standardize",
        keywords=["variable", "month"],
        type=Parsed(parsing.keyword("variable", "month"), "'variable' or 'month'", switch=True),
        metavar="[variable|month]",
        help="Divide each cell by its standard deviation; with `month`, by that of each calendar month. With"
        " `variable`, divide each variable by one number (the default for joint modes).",
    ),
    click.option(
        "--remove-spatial-mean",
        cls=MultiValueOption,
        count=4,
        bare="true",
        off="--no-remove-spatial-mean",
        keywords=["level"],
        type=Parsed(parsing.box_or_level, f"'level' or {_BOX}", switch=True),
        metavar="[level|W E S N]",
        help="At each time, remove the area mean of the analysed cells, of each level, or of a box.",
    ),
    click.option(
        "--center",
        cls=MultiValueOption,
        bare="true",
        off="--no-center",
        keywords=["time"],
        type=Parsed(str, "a dimension", switch=True),
        metavar="[DIM]",
        help="Remove each cell's mean (the default). With members in --dim, `time` removes each member's own mean.",
    ),
    variables(
        "--dim",
        "dim",
        "The sample dimensions; all others are space. `member,time` also pools runs that lie in separate files."
        "  [default: time]",
    ),
    click.option(
        "--weights",
        metavar="auto|none|volume|NAME",
        help="Weight cells by area, equally, by volume, or by NAME, a variable of the input.  [default: auto]",
    ),
    click.option(
        "--gaps",
        type=click.Choice(["fill", "drop", "raise"]),
        help="What to do about scattered missing values.  [default: fill]",
    ),
    click.option(
        "--min-coverage",
        type=float,
        metavar="FRACTION",
        help="When filling, leave out cells with a smaller fraction of valid values.  [default: 0.5]",
    ),
    click.option("--solver", metavar="NAME", help="auto, krylov, gram or lapack.  [default: auto]"),
    click.option(
        "--seed", type=int, metavar="N", help="The random seed of the solver and of cross-validation.  [default: 0]"
    ),
    resources,
)
