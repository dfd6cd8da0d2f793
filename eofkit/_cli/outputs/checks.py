"""Checks, before any work, that each output can be written and replaces nothing that it must not."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from eofkit._errors import EofError
from eofkit._files import identities, require_not_inputs


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[os.PathLike[str]],
    overwrite: bool,
    is_own: Callable[[Path], bool] = lambda _: False,
) -> None:
    """`is_own` tells the files that an earlier run of the same work wrote, which need no --overwrite."""
    paths = list(filter(None, outputs))
    require_not_inputs(paths, identities(inputs))
    places: dict[Path, Path] = {}
    for path in paths:
        place = Path(os.path.realpath(path))
        if place in places:
            raise click.UsageError(f"Two outputs would be the one file {path}. Give each its own name.")
        places[place] = path
        if not path.parent.is_dir():
            raise EofError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it first.")
        if not os.access(path.parent, os.W_OK | os.X_OK):
            raise EofError(f"Cannot write {path}: the folder {path.parent} is read-only. Choose another.")
        if path.exists() and not path.is_file():
            raise EofError(f"Cannot write {path}: it is a folder or a device. Give a file name.")
    taken = [path for path in places.values() if os.path.lexists(path) and not overwrite and not is_own(path)]
    if taken:
        others = f" (and so do {len(taken) - 1} more of the outputs)" if len(taken) > 2 else ""
        named = f"{taken[0]} and {taken[1]} exist" if len(taken) == 2 else f"{taken[0]} exists"
        raise EofError(f"{named} already{others}. Choose another name, or pass --overwrite.")


def check_netcdf_name(path: Path) -> None:
    if path.suffix.lower() in (".csv", ".png", ".pdf", ".svg", ".jpg", ".zarr"):
        raise click.UsageError(f"-o is written as NetCDF, so {path.name} would mislead. End its name in .nc.")


def check_figure_name(path: Path | None) -> None:
    if path is None:
        return
    from matplotlib.backend_bases import FigureCanvasBase

    formats = sorted(FigureCanvasBase.get_supported_filetypes().keys() - {"pgf", "raw", "rgba"})
    if path.suffix[1:].lower() not in formats:
        raise click.UsageError(f"{path.name} names no figure format. End it in one of: {', '.join(formats)}.")
