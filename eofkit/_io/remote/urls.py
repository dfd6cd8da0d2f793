"""A URL that answers as a `Path` does, and never spells out its credentials."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, total_ordering
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import fsspec

from eofkit._errors import EofError, shown
from eofkit._io.remote.requests import Answer, DeniedError, request

ZARR_ROOTS = ("zarr.json", ".zgroup")
_VERSION_KEYS = ("Last-Modified", "LastModified", "last_modified", "updated", "mtime", "ETag", "etag")


@total_ordering
class Url:
    def __init__(self, text: str) -> None:
        address, mark, query = text.partition("?")
        self._address, self.query = address.rstrip("/"), mark + query
        self.protocol = text.partition("://")[0]
        self._shown = shown(self._address)
        self._path = PurePosixPath(self._shown.partition("://")[2])
        self.name, self.stem, self.suffix, self.parts = (
            self._path.name, self._path.stem, self._path.suffix, self._path.parts
        )  # fmt: skip
        self.fetched: dict[str, Any] = {}  # what its readers keep for the next opening

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"fetched": {}}

    def __str__(self) -> str:
        return self._shown

    __fspath__ = __str__

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and (self._address, self.query) == (other._address, other.query)

    def __lt__(self, other: object) -> bool:
        return str(self) < str(other)

    def __hash__(self) -> int:
        return hash(self._address)

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self._address}/{name}{self.query}")

    @property
    def parent(self) -> "Url":
        return Url(self._address.rpartition("/")[0] + self.query) if len(self.parts) > 1 else self

    def resolve(self) -> "Url":
        return self

    def absolute(self) -> Path:
        """For the rules that read a run, a version or a date from the names of a file and its folders."""
        return Path("/", *self.parts)

    def ask(self, question: Callable[[Any, str], Answer]) -> Answer:
        return request(self._address + self.query, str(self), question)

    def current_info(self) -> dict[str, Any]:
        """What the server says of it now. It is empty if there is nothing."""
        with suppress(FileNotFoundError):
            return self.ask(lambda system, path: system.info(path))
        return {}

    @cached_property
    def info(self) -> dict[str, Any]:
        return self.current_info()

    def state(self, *, anew: bool = False) -> tuple[int, str]:
        """Its size and version. Those of a Zarr store are its metadata's."""
        if self.is_zarr:
            return (self.zarr_root or self / ZARR_ROOTS[0]).state(anew=anew)
        info = self.current_info() if anew else self.info
        return info.get("size") or -1, next((str(info[key]) for key in _VERSION_KEYS if key in info), "")

    @cached_property
    def zarr_root(self) -> "Url | None":
        """The document that says what a Zarr store holds."""
        denied = None
        for name in (ZARR_ROOTS[0], ".zmetadata", ZARR_ROOTS[1]):
            try:
                if (document := self / name).info:
                    return document
            except DeniedError as error:
                denied = error
        if denied:
            raise denied
        return None

    @cached_property
    def is_zarr(self) -> bool:
        if self.suffix.lower() != ".zarr" and (
            self.suffix.lower().startswith(".nc") or self.name.startswith((".z", "zarr."))
        ):
            return False
        return self.suffix.lower() == ".zarr" or (not self._has_content and self.zarr_root is not None)

    @property
    def _has_content(self) -> bool:
        """A web server shows a folder as a page."""
        return self.info.get("type") == "file" and self.info.get("mimetype") != "text/html"

    def exists(self) -> bool:
        return self.is_zarr or bool(self.info)

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def is_dir(self) -> bool:
        return self.is_zarr or (bool(self.info) and not self._has_content and not self.suffix.lower().startswith(".nc"))

    def names(self) -> list[str]:
        """Of what a folder holds."""
        listed = request(f"{self._address}/", str(self), lambda system, path: system.ls(path, detail=False))
        return sorted({each.rstrip("/").rpartition("/")[2] for each in listed if "?" not in each} - {"", ".", ".."})

    def iterdir(self) -> Iterator["Url"]:
        return (self / name for name in self.names())

    def matches(self) -> list["Url"]:
        """Itself if it exists, or else what its wildcards match."""
        if "*" not in self._address:
            return [self] if self.exists() else []
        if len(self.parts) == 1:
            return []
        found = [self.parent] if "*" not in str(self.parent) else self.parent.matches()
        with suppress(FileNotFoundError):
            return [
                each
                for folder in found
                for each in folder.iterdir()
                if PurePosixPath(unquote(each.name)).match(unquote(self.name))
            ]
        return []


InputPath = Path | Url


def input_path(given: str | os.PathLike[str]) -> InputPath:
    if isinstance(given, Url):
        return given
    if not isinstance(given, str) or not re.match(r"[\w+:]{2,}://", given):
        return Path(os.path.expanduser(given))  # noqa: PTH111  (never raises)
    if re.match(r"\w+://[^/@]*:[^/@]*[?#][^/]*@", given):
        raise EofError("The password in a URL has a '?' or a '#'. Write them as %3F and %23.")
    url = Url(given)
    if url.protocol == "file":
        return Path(fsspec.core.strip_protocol(given))
    if url.protocol not in fsspec.available_protocols():
        raise EofError(f"{url} has a protocol that is not known. Give a URL such as https://... or s3://...")
    return url
