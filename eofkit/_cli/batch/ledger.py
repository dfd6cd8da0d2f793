"""What earlier runs wrote into an output folder, and from what.

Each output has a receipt, named by a hash of its name and content and written before the output is moved
into place. So whenever a run is killed, every file that it left has its receipt, and a file that anyone else
wrote or changed has none.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil


@dataclass(frozen=True)
class Receipt:
    source: str  # the input, or nothing for what sums up all of them
    key: str  # a digest of all that the output depends on
    rows: list[dict[str, Any]]  # its part of the summary, so that a rerun need not open it


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def state_of(path: Path) -> list[tuple[int, int]]:
    """Sizes and times of change: hashing the inputs would take as long as analysing them."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(status.st_size, status.st_mtime_ns) for status in (file.stat() for file in files if file.is_file())]


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._home = folder / ".eofkit"
        self._staging = self._home / f"staging-{os.getpid()}"

    def receipt(self, output: Path) -> Receipt | None:
        try:
            return Receipt(**json.loads(self._receipt_path(output, output).read_text()))
        except (OSError, ValueError, TypeError):
            return None

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Make room for `writing`, and clear away what killed runs left half written."""
        for staging in self._home.glob("staging-*"):
            if not psutil.pid_exists(int(staging.name.removeprefix("staging-"))):
                shutil.rmtree(staging, ignore_errors=True)
        self._staging.mkdir(parents=True, exist_ok=True)
        try:
            yield
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)

    @contextmanager
    def writing(self, output: Path, receipt: Receipt) -> Iterator[Path]:
        """Yield the name to write under; the file becomes `output` when the block has succeeded."""
        staged = self._staging / f"{os.getpid()}.part"
        yield staged
        old = self._receipt_path(output, output) if output.is_file() else None
        new = self._receipt_path(output, staged)
        (self._staging / new.name).write_text(json.dumps(asdict(receipt)))
        (self._staging / new.name).replace(new)
        staged.replace(output)
        if old and old != new:
            old.unlink(missing_ok=True)

    def _receipt_path(self, output: Path, content: Path) -> Path:
        return self._home / f"{digest(output.name, content_digest(content))[:32]}.json"
