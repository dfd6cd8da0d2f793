"""The commands that make one result: check the outputs, open the inputs, call the library, write."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import xarray as xr

from eofkit._api.accessor import FieldAccessor
from eofkit._api.functions import sample
from eofkit._cli.cluster import connected
from eofkit._cli.messages import Call, announce, print_summary
from eofkit._cli.options import FitOptions, fitted_names, given_options, saved_modes, take_input_options
from eofkit._cli.outputs import checks, writing
from eofkit._errors import EofError, counted
from eofkit._files import make_folder
from eofkit._format.csv import write_table
from eofkit._io.archives.records import Names
from eofkit._io.archives.run_files import find_files
from eofkit._io.opening import expand
from eofkit._io.remote.urls import InputPath
from eofkit._progress import showing


def demo(call: Call, output: Path, overwrite: bool) -> None:
    make_folder(output)
    result, figure = output / "enso.nc", output / "enso.png"
    checks.check_outputs([result, figure], [], overwrite)
    modes = sample("sst").eof.fit(deseason=True)
    deliver(call, modes, result, figure)
    click.echo(f"Mode 1 is El Niño and La Niña, with {float(modes.variance_fraction[0]):.1%} of the variance.")


def fit(
    call: Call,
    files: Sequence[str],
    output: Path,
    overwrite: bool,
    figure: Path | None,
    table: Path | None,
    scheduler: str | None,
    workers: int | None,
    **flags: Any,
) -> None:
    inputs = take_input_options(flags)
    analysis = FitOptions.of(inputs.variables, **flags)
    paths = expand(files)
    check_paths([*paths, *flags["regress_out"]], overwrite, output, figure, table)
    with connected(scheduler, workers):
        modes = analysis(inputs.open(paths, flags["memory"], dim=flags["dim"]))
    deliver(call, modes, output, figure, table)


def fill(
    call: Call,
    files: Sequence[str],
    output: Path,
    overwrite: bool,
    figure: Path | None,
    scheduler: str | None,
    workers: int | None,
    **flags: Any,
) -> None:
    inputs = take_input_options(flags)
    options = given_options(flags)
    paths = expand(files)
    check_paths([*paths, *flags["regress_out"]], overwrite, output, figure)
    with connected(scheduler, workers):
        record = inputs.open(paths, flags["memory"], dim=flags["dim"])
        deliver(
            call, FieldAccessor(record.chosen).fill(**record.with_weights(options)), output, figure
        )  # the field is lazy


def mca(
    call: Call,
    left: str,
    right: str,
    output: Path,
    overwrite: bool,
    figure: Path | None,
    method: str,
    other_variables: Names,
    other_region: Any,
    other_sel: Sequence[tuple[str, str]],
    lag: int | None,
    n_pcs: Any,
    whiten: Any,
    rotate: str | None,
    scheduler: str | None,
    workers: int | None,
    **flags: Any,
) -> None:
    if whiten is not None and method != "mca":
        raise click.UsageError(f"--whiten is for --method mca; {method} sets its own whitening. Leave one out.")
    inputs = take_input_options(flags)
    options, other_options = given_options(flags), given_options({"region": other_region})
    lefts, rights = expand(left), expand(right)
    check_paths([*lefts, *rights, *flags["regress_out"]], overwrite, output, figure)
    with connected(scheduler, workers):
        first = inputs.open(lefts, flags["memory"], dim=flags["dim"])
        other_inputs = replace(inputs, variables=other_variables, sel=other_sel)
        second = other_inputs.open(rights, flags["memory"], dim=flags["dim"], is_right=True)
        if "weights" in options:
            other_options["weights"] = second.with_weights(options)["weights"]
        # The accessor takes several second fields only by their names in its Dataset.
        accessor = FieldAccessor(first.chosen, xr.merge(second.fields, compat="override"))
        names = [field.name for field in second.fields]
        given = {
            name: value for name, value in {"lag": lag, "n_pcs": n_pcs, "whiten": whiten}.items() if value is not None
        }
        pair = getattr(accessor, method)(
            names if len(names) > 1 else second.fields[0],
            other_options=other_options,
            **given,
            **first.with_weights(options),
        )
    deliver(call, pair.rotate(rotate) if rotate else pair, output, figure)


def project(
    call: Call,
    saved: Path,
    files: Sequence[str],
    output: Path | None,
    overwrite: bool,
    table: Path | None,
    mean: str,
    every_step: bool,
    regress_out: Sequence[Path],
    column: Sequence[str],
    memory: str | None,
    progress: bool | None,
    scheduler: str | None,
    workers: int | None,
    **flags: Any,
) -> None:
    if not output and not table:
        raise click.UsageError("There is nowhere to write the PCs. Give -o / --output, --csv or both.")
    options = given_options({"memory": memory, "regress_out": regress_out, "column": column}) | (
        {"every_step": True} if every_step else {}
    )
    paths = expand(files)
    check_paths([saved, *paths, *regress_out], overwrite, output, None, table)
    modes = saved_modes(saved)
    with connected(scheduler, workers), showing(progress):
        samples = [str(dim) for dim in modes.pcs.dims if dim != "mode"]
        record = take_input_options(flags).open(paths, memory, dim=samples, fitted=fitted_names(modes))
        pcs = modes.project(record.data, None if mean == "none" else mean, **options).compute()
    if output:
        writing.write_result(xr.Dataset({"pcs": pcs}), output, call)
    if table:
        write_table(writing.pcs_table(pcs), table)
    n_modes = pcs.sizes["mode"]
    click.echo(f"Projected {counted(pcs.size // n_modes, 'sample')} on {counted(n_modes, 'mode')}.")
    announce(output, table)


def check_paths(
    paths: Sequence[InputPath], overwrite: bool, result: Path | None, figure: Path | None, table: Path | None = None
) -> None:
    checks.check_figure_name(figure)
    inputs = find_files([path for path in paths if path.exists()])
    checks.check_outputs([result, figure, table], inputs, overwrite)
    if result:
        checks.check_netcdf_name(result)


def deliver(call: Call, result: Any, output: Path, figure: Path | None, table: Path | None = None) -> None:
    # The files come first, so that a closed pipe loses no work.
    writing.write_result(result.to_dataset(), output, call)
    if table:
        write_table(writing.pcs_table(result.pcs), table)
    draw(lambda: result.plot(), figure, output)
    print_summary(result, call.notes)
    click.echo()
    announce(output, figure, table)


def draw(drawing: Callable[[], Any], figure: Path | None, output: Path) -> None:
    if figure:
        try:
            writing.write_figure(drawing, figure)
        except EofError as error:
            raise EofError(f"{output} is written, but not the figure. ", *error.args) from error
