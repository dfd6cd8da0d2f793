"""The commands that make one result: check the outputs, open the inputs, call the library, write."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import xarray as xr

from eofkit._api.accessor import FieldAccessor
from eofkit._api.samples import sample
from eofkit._api.saved import open_modes
from eofkit._cli import inputs, output_checks, writing
from eofkit._cli.cluster import connected
from eofkit._cli.inputs import Names
from eofkit._cli.messages import Call, in_flags, print_summary
from eofkit._cli.request import Fit, given_options
from eofkit._errors import EofError, counted
from eofkit._io.opening import expand
from eofkit._progress import showing
from eofkit._results.filled import Filled


def demo(call: Call, output: Path, overwrite: bool) -> None:
    output_checks.make_folder(output)
    result, figure = output / "enso.nc", output / "enso.png"
    output_checks.check_outputs([result, figure], [], overwrite)
    modes = sample("sst").eof.fit(deseason=True)
    _deliver(call, modes, result, figure)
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
    analysis = Fit.of(**flags)
    paths = expand(files)
    _check(paths, overwrite, output, figure, table)
    with connected(scheduler, workers), inputs.joined(paths, analysis.variables, flags["memory"]) as record:
        modes = analysis(record)
    _deliver(call, modes, output, figure, table)


def fill(
    call: Call,
    files: Sequence[str],
    output: Path,
    overwrite: bool,
    figure: Path | None,
    variables: Names,
    scheduler: str | None,
    workers: int | None,
    **flags: Any,
) -> None:
    options = given_options(flags)
    paths = expand(files)
    _check(paths, overwrite, output, figure)
    with connected(scheduler, workers), inputs.joined(paths, variables, flags["memory"]) as record:
        _deliver(call, record.eof.fill(**record.with_weights(options)), output, figure)  # the field is lazy


def mca(
    call: Call,
    left: str,
    right: str,
    output: Path,
    overwrite: bool,
    figure: Path | None,
    method: str,
    variables: Names,
    other_variables: Names,
    other_region: tuple[float, ...] | None,
    lag: int | None,
    n_pcs: Any,
    rotate: str | None,
    scheduler: str | None,
    workers: int | None,
    **flags: Any,
) -> None:
    options, other_options = given_options(flags), given_options({"region": other_region})
    lefts, rights = expand(left), expand(right)
    _check([*lefts, *rights], overwrite, output, figure)
    with ExitStack() as stack:
        stack.enter_context(connected(scheduler, workers))
        first = stack.enter_context(inputs.joined(lefts, variables, flags["memory"]))
        try:
            second = stack.enter_context(inputs.joined(rights, other_variables, flags["memory"]))
        except EofError as error:
            raise EofError(in_flags(error).replace("--var", "--other-var")) from error
        if "weights" in options:
            other_options["weights"] = second.with_weights(options)["weights"]
        # The accessor takes several second fields only by their names in its Dataset.
        accessor = FieldAccessor(first.chosen, xr.merge(second.fields, compat="override"))
        names = [field.name for field in second.fields]
        pair = getattr(accessor, method)(
            names if len(names) > 1 else second.fields[0],
            lag=lag or 0,
            n_pcs=n_pcs,
            other_options=other_options,
            **first.with_weights(options),
        )
    _deliver(call, pair.rotate(rotate) if rotate else pair, output, figure)


def project(
    call: Call,
    saved: Path,
    files: Sequence[str],
    output: Path,
    overwrite: bool,
    table: Path | None,
    variables: Names,
    mean: str,
    memory: str | None,
    progress: bool | None,
    scheduler: str | None,
    workers: int | None,
) -> None:
    given_options({"memory": memory})
    paths = expand(files)
    _check([saved, *paths], overwrite, output, None, table)
    modes = inputs.saved_modes(saved)
    with (
        connected(scheduler, workers),
        inputs.joined(paths, variables, memory, inputs.fitted_names(modes)) as record,
        showing(progress),
    ):
        pcs = modes.project(record.data, None if mean == "none" else mean, memory=memory).compute()
    writing.write_result(xr.Dataset({"pcs": pcs}, attrs={"Conventions": "CF-1.8"}), output, call)
    if table:
        writing.write_table(writing.pcs_table(pcs), table)
    n_modes = pcs.sizes["mode"]
    click.echo(f"Projected {counted(pcs.size // n_modes, 'sample')} on {counted(n_modes, 'mode')}.")
    _announce(output, table)


def plot(saved: Path, output: Path, overwrite: bool, mode: list[int] | None) -> None:
    output_checks.check_figure_name(output)
    output_checks.check_outputs([output], [saved], overwrite)
    _draw(open_modes(saved), output, **({"mode": mode} if mode else {}))
    _announce(output)


def _check(
    paths: Sequence[Path], overwrite: bool, result: Path, figure: Path | None, table: Path | None = None
) -> None:
    output_checks.check_figure_name(figure)
    output_checks.check_outputs([result, figure, table], paths, overwrite)
    output_checks.check_netcdf_name(result)


def _deliver(call: Call, result: Any, output: Path, figure: Path | None, table: Path | None = None) -> None:
    # The files come first, so that a closed pipe loses no work.
    writing.write_result(result.to_dataset(), output, call)
    if table:
        writing.write_table(writing.pcs_table(result.pcs), table)
    if figure:
        try:
            _draw(result, figure)
        except EofError as error:
            raise EofError(f"{output} is written, but not the figure. ", *error.args) from error
    print_summary(result, call.notes)
    click.echo()
    _announce(output, figure, table)


def _draw(result: Any, path: Path, **choice: Any) -> None:
    drawn = result.modes if isinstance(result, Filled) else result
    if not hasattr(type(drawn), "plot"):
        raise EofError(f"A {type(result).__name__} has no figure. `eofkit info` describes it.")
    writing.write_figure(lambda: drawn.plot(**choice), path)


def _announce(*paths: Path | None) -> None:
    click.echo("Wrote " + ", ".join(click.format_filename(path) for path in paths if path))
