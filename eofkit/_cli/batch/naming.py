"""A name of its own for each input's outputs."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import filterfalse
from pathlib import Path

from eofkit._errors import EofError
from eofkit._io.opening import expand

_SUFFIXES = (".nc", ".nc3", ".nc4", ".cdf", ".netcdf", ".zarr", ".h5", ".hdf5")


def named_inputs(files: Sequence[str], ignore: Callable[[Path], bool] = lambda _: False) -> dict[str, Path]:
    """Each file once, by its stem. Namesakes take the folders that tell them apart: `a_sst`, `b_sst`."""
    found: dict[Path, Path] = {}
    for given in files:
        try:
            matches = expand(given)
        except EofError:
            matches = [Path(given)]  # it fails in its turn, and stops no other
        for path in filterfalse(ignore, matches):
            found.setdefault(path.parent.resolve() / path.name, path)
    spellings = {place: _spellings(Path(os.path.abspath(path))) for place, path in found.items()}  # noqa: PTH100
    while True:
        # Some file systems ignore case.
        counts = Counter(names[0].casefold() for names in spellings.values())
        clashing = [names for names in spellings.values() if counts[names[0].casefold()] > 1 and len(names) > 1]
        if not clashing:
            break
        for names in clashing:
            del names[0]
    taken: set[str] = set()
    for place in sorted(found):  # the order on the command line must not change the names
        name = stem = spellings[place][0]
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem}_{number}"
        taken.add(name.casefold())
        spellings[place] = [name]
    return {spellings[place][0]: path for place, path in found.items()}


def _spellings(path: Path) -> list[str]:
    """Ever longer names, and last the stem again, to be numbered."""
    stem = path.stem if path.suffix.lower() in _SUFFIXES else path.name
    folders = path.parent.parts[1:]
    return [*("_".join([*folders[len(folders) - depth :], stem]) for depth in range(len(folders) + 1)), stem]
