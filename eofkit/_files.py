"""Where the shipped data is, and writing a file so that it is either whole or absent, and replaces no input."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from eofkit._errors import EofError

_PACKAGE = Path(__file__).resolve().parent
# A wheel has the repository's data/ inside the package. In a checkout it lies beside it.
SHIPPED_DATA = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent / "data"
Identities = Mapping[tuple[int, int], Path]


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden name beside `path`, and move it there once the block has succeeded."""
    target = Path(path).expanduser()
    if not target.parent.is_dir():
        raise EofError(f"Cannot write {target}: the folder {target.parent} does not exist. Create it first.")
    if target.is_dir():
        raise EofError(f"Cannot write {target}: it is a folder. Give a file name.")
    partial = target.with_name(f".eofkit-{uuid.uuid4().hex}.part")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def make_folder(folder: Path, inputs: Iterable[os.PathLike[str]] = ()) -> None:
    require_not_inputs([folder], identities(inputs))
    if folder.exists() and not folder.is_dir():
        raise EofError(f"{folder} is a file, and the output is several. Give a folder.")
    folder.mkdir(parents=True, exist_ok=True)


def identities(paths: Iterable[os.PathLike[str]]) -> Identities:
    """What tells these files again from any working directory, without their absolute paths."""
    return {_identity(path): path for path in paths if isinstance(path, Path) and path.exists()}


def require_not_inputs(outputs: Iterable[Path], sources: Identities) -> None:
    for path in outputs:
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
