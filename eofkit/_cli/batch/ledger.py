"""What earlier batches wrote into an output folder, and from what.

Each output has a provenance record, named by a hash of its name and content and written before the output is
moved into place. So whenever a batch is killed, every file that it left has its record, and a file that anyone else
wrote or changed has none.

Batches on several hosts may share the folder. So no file here is updated in place, and nothing relies on
process ids, on locks or on the hosts' clocks. The folder may also be published, so paths that the user did not type,
and the names of hosts, are kept only as digests.
"""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from eofkit._errors import EofError
from eofkit._io.archives.run_tables import Rows
from eofkit._io.remote.urls import InputPath, Url

_ABANDONED_SECONDS = 86_400
_COMMAND_BY_COLUMN = {"n_modes": "batch", "recipe": "evaluate", "mode": "compare"}


@dataclass(frozen=True)
class Provenance:
    command: str  # empty where a record of an earlier release does not show it
    key: str  # a digest of all that the output depends on
    rows: Rows  # its part of the table, so that a rerun need not open it
    marks: list[str] = field(default_factory=list)  # digests that stand for its run; none if it sums up all runs

    @staticmethod
    def of(record: dict[str, Any]) -> "Provenance":
        if "command" in record:
            return Provenance(**record)
        # Earlier releases named the run in full, and the command not at all.
        row: dict[str, Any] = next(iter(record["rows"]), {})
        command = next((name for column, name in _COMMAND_BY_COLUMN.items() if column in row), "")
        identities = [digest(record.get("identity"), name) for name in row.get("variable", "").split() or [""]]
        marks = [digest(record["source"]), *identities] if record["source"] else []
        return Provenance(command, record["key"], record["rows"], marks)

    def is_from(self, command: str) -> bool:
        return self.command in ("", command)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def state_of(path: InputPath) -> list[tuple[int, object]]:
    """Sizes and modification times: hashing the inputs would take as long as analysing them."""
    if isinstance(path, Url):
        with suppress(EofError):  # its own job reports that
            return [path.state(), (0, digest(path.query))]  # the query may choose the data
        return []
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(status.st_size, status.st_mtime_ns) for status in (file.stat() for file in files if file.is_file())]


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._home = folder / ".eofkit"

    def provenance(self, output: Path) -> Provenance | None:
        try:
            return Provenance.of(json.loads(self._provenance_path(output, output).read_text()))
        except (OSError, ValueError, TypeError, KeyError):
            return None

    @contextmanager
    def writing(self, output: Path, provenance: Provenance) -> Iterator[Path]:
        """Yield the name to write under; the file becomes `output` when the block has succeeded."""
        with self._staging(output.name) as folder:
            staged = folder / "output.part"
            yield staged
            (folder / "provenance.part").write_text(json.dumps(asdict(provenance)))
            (folder / "provenance.part").replace(self._provenance_path(output, staged))
            staged.replace(output)

    @contextmanager
    def cleaning_up(self, names: Iterable[str]) -> Iterator[None]:
        """Afterwards remove what killed batches left half written. `names` are those of this one's outputs and runs.

        A half-written file may be another host's, and still in use. So it goes only if this batch was to write the
        same output and nobody has touched it since this batch began, or if nobody has for a day.
        """
        with self._staging("") as folder:
            began = folder.stat().st_mtime  # by the file server's clock
        try:
            yield
        finally:
            own = {digest(name)[:32] for name in names}
            for folder in self._home.glob("staging/*"):
                limit = began if folder.name[:32] in own else began - _ABANDONED_SECONDS
                with suppress(OSError):
                    if all(path.stat().st_mtime < limit for path in (folder, *folder.iterdir())):
                        shutil.rmtree(folder)

    def enter(self, table: Path, name: str, entry: dict[str, Any]) -> None:
        """Record a run's part of a table in a file of its own, where every batch that writes the table finds it."""
        path, text = self._entries(table) / f"{digest(name)[:32]}.json", json.dumps(entry | {"name": name})
        if path.is_file() and path.read_text() == text:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._staging(name) as folder:  # the table is shared, but the row is this run's
            (folder / "entry.part").write_text(text)
            (folder / "entry.part").replace(path)

    def forget(self, name: str) -> None:
        """Take a run out of every table."""
        for path in self._home.glob(f"rows-*/{digest(name)[:32]}.json"):
            path.unlink(missing_ok=True)

    def tables(self) -> list[Path]:
        return [self._home.parent / f"{each.name.removeprefix('rows-')}.csv" for each in self._home.glob("rows-*")]

    def entries(self, table: Path) -> dict[str, dict[str, Any]]:
        found = []
        for path in self._entries(table).glob("*.json"):
            with suppress(OSError, ValueError):  # a crash of the whole machine can leave an empty file
                found.append(json.loads(path.read_text()))
        return {entry["name"]: entry for entry in sorted(found, key=lambda entry: entry["name"])}

    @contextmanager
    def _staging(self, name: str) -> Iterator[Path]:
        folder = self._home / "staging" / f"{digest(name)[:32]}-{uuid.uuid4().hex}"
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _entries(self, table: Path) -> Path:
        return self._home / f"rows-{table.stem}"

    def _provenance_path(self, output: Path, content: Path) -> Path:
        return self._home / f"{digest(output.name, content_digest(content))[:32]}.json"
