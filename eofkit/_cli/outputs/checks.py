"""Checks, before any work, that each output can be written and replaces nothing that it must not."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from eofkit._errors import EofError


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[Path],
    overwrite: bool,
    is_own: Callable[[Path], bool] = lambda _: False,
) -> None:
    """`is_own` tells the files that an earlier run of the same work wrote, which need no --overwrite."""
    sources = {_identity(path): path for path in inputs if path.exists()}
    places: dict[Path, Path] = {}
    for path in filter(None, outputs):
        place = Path(os.path.realpath(path))
        if place in places:
            raise click.UsageError(f"Two outputs would be the one file {path}. Give each its own name.")
        places[place] = path
        _require_not_input(path, sources)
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


def make_folder(folder: Path, inputs: Iterable[Path] = ()) -> None:
    _require_not_input(folder, {_identity(path): path for path in inputs if path.exists()})
    if folder.exists() and not folder.is_dir():
        raise EofError(f"{folder} is a file, and this command writes several. Give -o a folder.")
    folder.mkdir(parents=True, exist_ok=True)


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


def _require_not_input(path: Path, sources: dict[tuple[int, int], Path]) -> None:
    place = Path(os.path.realpath(path))
    for each in (place, *place.parents):  # a Zarr store is a folder
        source = sources.get(_identity(each)) if each.exists() else None
        if source and (each == place or any((each / name).exists() for name in ("zarr.json", ".zgroup"))):
            relation = "is" if each == place else "is inside"
            raise EofError(f"{path} {relation} the input {source}, which is never overwritten. Write elsewhere.")


def _identity(path: Path) -> tuple[int, int]:
    """The same through links and other spellings."""
    status = path.stat()
    return status.st_dev, status.st_ino
