"""The commands and their help. Each imports its work when it runs, so that --help waits for none of it."""

import shlex
import signal
import sys
import threading
from typing import Any

import click

from eofkit._cli import flags, messages, parsing
from eofkit._version import __version__


class _Program(click.Group):
    command_class = parsing.Command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["eofkit.line"] = shlex.join(["eofkit", *args])
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        if threading.current_thread() is threading.main_thread():
            # A queue's time limit comes as SIGTERM; unwinding removes partial files and ends the workers.
            previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, previous))
        try:
            with messages.collected(echo=True) as notes:
                ctx.obj = messages.Call(ctx.meta["eofkit.line"], notes)
                return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if sys.flags.dev_mode:
                raise
            raise click.ClickException(messages.explain(error)) from error


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="eofkit", message="%(prog)s %(version)s")
def main() -> None:
    """EOF analysis of NetCDF files and Zarr stores.

    \b
    Examples:
      eofkit demo
      eofkit info sst.nc
      eofkit fit sst.nc -o enso.nc --deseason --region 120 280 -20 20 --plot enso.png
      eofkit batch runs/*.nc -o modes --recipe nao

    Exit status: 0 done; 1 an input was refused or failed; 2 wrong usage.
    """


@main.command()
@flags.output("DIR", "The folder for the result and the figure.", default="eofkit-demo")
@click.pass_obj
def demo(call: messages.Call, /, **given: Any) -> None:
    """Find El Niño in the sample that ships with eofkit.

    \b
    Example:
      eofkit demo -o first-try
    """
    from eofkit._cli import single

    single.demo(call, **given)


@main.command()
@flags.files
@flags.output("FILE", "The result, as NetCDF.")
@flags.together(flags.plot, flags.csv, flags.var, flags.n_modes, flags.variance, flags.recipe, flags.rotate)
@flags.together(flags.options, flags.cluster)
@click.pass_obj
def fit(call: messages.Call, /, **given: Any) -> None:
    """Find the EOFs of one record.

    The files are joined along time. To analyse each on its own, use `eofkit batch`.

    \b
    Examples:
      eofkit fit ersst/*.nc -o enso.nc -n 5 --deseason --region 120 280 -20 20
      eofkit fit slp.nc -o nao.nc --recipe nao --season DJF --plot nao.png --csv nao.csv
      eofkit fit wind.nc -o wind_modes.nc --var u --var v --detrend --rotate
    """
    from eofkit._cli import single

    single.fit(call, **given)


@main.command()
@flags.files
@flags.output("DIR", "The folder for a result a file, and summary.csv.")
@flags.figure_format("Also draw each result; alone, as png.")
@click.option("--reference", type=flags.PATH, metavar="MODES", help="Give all results the signs of this saved one.")
@flags.together(flags.jobs, flags.var, flags.n_modes, flags.variance, flags.recipe, flags.rotate, flags.options)
@click.pass_obj
def batch(call: messages.Call, /, **given: Any) -> None:
    """Find the EOFs of each file on its own.

    A bad file stops no other. Run the command again, after a failure or a kill, and it does only what is
    missing or whose input or options changed. The processes share --memory.

    \b
    Examples:
      eofkit batch runs/*.nc -o modes -n 3 --deseason --jobs 8
      eofkit batch 'cmip/**/psl_*.nc' -o nao --recipe nao --plot --reference observed.nc
    """
    from eofkit._cli.batch import fitting

    fitting.batch(call, **given)


@main.command()
@flags.together(flags.saved, flags.files, flags.output("FILE", "The PCs, as NetCDF."), flags.csv)
@flags.variables("--var", "variables", "The variable.  [default: the fitted one, or the only one]")
@click.option(
    "--mean",
    type=click.Choice(["fitted", "own", "none"], case_sensitive=False),
    default="fitted",
    show_default=True,
    help="The climatology to remove: that of the fit, the files' own, or none from anomalies.",
)
@flags.together(flags.resources, flags.cluster)
@click.pass_obj
def project(call: messages.Call, /, **given: Any) -> None:
    """Project other data on saved modes.

    The files are joined along time, matched to the modes by their coordinates, and prepared as the fit was.

    \b
    Examples:
      eofkit project enso.nc forecast.nc -o index.nc --csv index.csv
      eofkit project enso.nc model/*.nc -o index.nc --var tos --mean own
    """
    from eofkit._cli import single

    single.project(call, **given)


@main.command()
@flags.files
@flags.output("FILE", "The filled field, its standard error and its modes, as NetCDF.")
@flags.together(flags.plot, flags.var, flags.n_modes, flags.variance, flags.options, flags.cluster)
@click.pass_obj
def fill(call: messages.Call, /, **given: Any) -> None:
    """Fill the gaps of one record.

    Observed values and land are untouched. -n, --variance and --plot are for the filled field's modes.

    \b
    Example:
      eofkit fill cloudy.nc -o filled.nc --var sst --min-coverage 0.1
    """
    from eofkit._cli import single

    single.fill(call, **given)


@main.command()
@click.argument("left")
@click.argument("right")
@flags.together(flags.output("FILE", "The result, as NetCDF."), flags.plot)
@click.option(
    "--method",
    type=click.Choice(["mca", "cca", "rda"], case_sensitive=False),
    default="mca",
    show_default=True,
    help="Maximum covariance, canonical correlation or redundancy analysis.",
)
@flags.variables("--var", "variables", "The variable of LEFT, where it holds several.")
@flags.variables("--other-var", "other_variables", "The variable of RIGHT, where it holds several.")
@flags.region("--other-region", "The box of RIGHT.  [default: --region]")
@click.option("--lag", type=int, metavar="STEPS", help="Take RIGHT this many steps later.")
@click.option(
    "--n-pcs",
    cls=parsing.MultiValueOption,
    count=2,
    type=parsing.Parsed(parsing.truncation, "a count or a fraction, or one for each field"),
    metavar="N [N]",
    help="First truncate to a count of PCs or a fraction of the variance; two are for LEFT and RIGHT.",
)
@flags.together(flags.n_modes, flags.rotate, flags.options, flags.cluster)
@click.pass_obj
def mca(call: messages.Call, /, **given: Any) -> None:
    """Find the modes that two fields share.

    LEFT and RIGHT are each a path or a quoted glob, and are paired by date. The preprocessing applies to both.

    \b
    Examples:
      eofkit mca 'ersst/*.nc' slp.nc -o pair.nc -n 3 --deseason --plot pair.png
      eofkit mca both.nc both.nc -o pair.nc --var sst --other-var slp --method cca --lag 3
    """
    from eofkit._cli import single

    single.mca(call, **given)


@main.command()
@flags.together(flags.saved, flags.files)
@flags.output("DIR", "The folder for metrics.csv, the two figures and a result a file.")
@flags.figure_format("The figures' format.  [default: png]", default="png")
@flags.variables("--var", "variables", "The variable.  [default: the fitted one, or the only one]")
@flags.together(flags.jobs, flags.resources)
@click.pass_obj
def compare(call: messages.Call, /, **given: Any) -> None:
    """Score model runs against observed modes.

    Each file is a run, on its own grid and calendar. Gives a table of metrics, a panel of maps and a Taylor
    diagram. Failures and reruns are as in `eofkit batch`.

    \b
    Example:
      eofkit fit reanalysis.nc -o nao.nc --recipe nao
      eofkit compare nao.nc runs/*.nc -o scores
    """
    from eofkit._cli.batch import comparing

    comparing.compare(call, **given)


@main.command()
@flags.together(flags.saved, flags.output("FILE", "The figure: .png, .pdf, .svg..."))
@click.option(
    "--mode",
    cls=parsing.MultiValueOption,
    count=100,
    type=parsing.Parsed(lambda text: [int(word) for word in text.split(",")], "a list of modes, as in 1,2"),
    metavar="N...",
    help="The modes to draw.  [default: the leading ones]",
)
def plot(**given: Any) -> None:
    """Draw a saved result.

    \b
    Example:
      eofkit plot enso.nc -o enso.pdf --mode 1 2
    """
    from eofkit._cli import single

    single.plot(**given)


@main.command()
@flags.files
@flags.variables("--var", "variables", "Describe only this variable of an input.")
def info(**given: Any) -> None:
    """Describe a saved result, or what eofkit sees in an input.

    \b
    Examples:
      eofkit info sst.nc
      eofkit info enso.nc
    """
    from eofkit._cli import info

    info.info(**given)


@main.command()
def recipes() -> None:
    """List the named climate modes that --recipe knows.

    \b
    Example:
      eofkit fit ersst/*.nc -o pdo.nc --recipe pdo
    """
    from eofkit._cli import info

    info.recipes()
