"""Names of runs: a file's name without its dates, and names that tell namesakes apart."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

SUFFIXES = (".nc", ".nc3", ".nc4", ".cdf", ".netcdf", ".zarr", ".h5", ".hdf5", ".grib", ".grib2", ".grb", ".grb2")
# 1980, 198001, 19800115... or 1980-01, 1980_01_15, 1980m01, 1980-01-15_12:00:00. A version, v20190308, is no date.
_DATE = re.compile(
    r"(?<![\dv])(\d{4}[-_m](0[1-9]|1[0-2])([-_d][0-3]\d([-_T]\d[\d:_]*\d)?)?|\d{8}T\d{2,6}|\d{4}(\d\d){0,5})(?!\d)"
)


def stem_of(path: Path) -> str:
    return path.stem if path.suffix.lower() in SUFFIXES else path.name


def without_dates(path: Path) -> Path:
    """The absolute path with a `*` for the last date or range of dates in its name, and without folders of that date.

    Only the last counts, since a member's number may look like a year.
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100  (a link keeps its own name)
    dates = list(_DATE.finditer(path.name))
    if not dates:
        return path
    first = last = dates[-1]
    if len(dates) > 1 and len(dates[-2][0]) == len(last[0]):
        between = path.name[dates[-2].end() : last.start()]
        first = dates[-2] if between in ("-", "_", "to", "_to_", "-to-") else last
    digits, folders = re.sub(r"\D", "", first[0]), path.parent.parts
    for depth in (3, 2, 1):  # as in 1980/01/sst_19800115.nc
        if len(spelled := "".join(folders[-depth:])) >= 4 and digits.startswith(spelled):
            folders = folders[:-depth]
            break
    return Path(*folders, f"{path.name[: first.start()]}*{path.name[last.end() :]}")


def spellings(path: Path, *, is_pattern: bool = False) -> list[str]:
    """The file's stem, and then ever longer names that include its folders."""
    path = Path(os.path.abspath(path))  # noqa: PTH100
    stem = re.sub(r"^\*[-_.]?|[-_.]\*(?![^-_.])|\*", "", stem_of(path)) if is_pattern else stem_of(path)
    words = [*path.parent.parts[1:], *filter(None, [stem])] or ["run"]
    return ["_".join(words[-count:]) for count in range(1, len(words) + 1)]


def distinct(candidates: Sequence[Sequence[str]]) -> list[str]:
    """Of each list, the first name that no other list needs; failing that, its first name with a number."""
    remaining = [[*names, names[0]] for names in candidates]
    while True:
        counts = Counter(names[0].casefold() for names in remaining)  # some file systems ignore case
        clashing = [names for names in remaining if counts[names[0].casefold()] > 1 and len(names) > 1]
        if not clashing:
            break
        for names in clashing:
            del names[0]
    chosen: dict[str, str] = {}
    for stem, *_ in remaining:
        name, number = stem, 1
        while name.casefold() in chosen:
            number += 1
            name = f"{stem}_{number}"
        chosen[name.casefold()] = name
    return list(chosen.values())
