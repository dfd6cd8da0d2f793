"""A Zarr store behind a URL. Unlike zarr's own, it tries again, and puts a chunk's name before the URL's query."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store

from eofkit._errors import EofError
from eofkit._io.remote.requests import DeniedError
from eofkit._io.remote.urls import ZARR_ROOTS, Url

# Metadata and coordinates are asked for at each opening.
_SMALL, _MOST_KEPT = 2**15, 256


class UrlStore(Store):
    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, url: Url) -> None:
        super().__init__(read_only=True)
        self._url = url
        self._kept: dict[str, bytes | None] = url.fetched.setdefault("documents", {})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UrlStore) and other._url == self._url

    def __repr__(self) -> str:
        return str(self._url)

    def is_consolidated(self) -> bool:
        if (root := self._url.zarr_root) is None:
            raise EofError(f"No Zarr store is at {self._url}: it has no {' or '.join(ZARR_ROOTS)}. Check the URL.")
        if root.name != "zarr.json":
            return root.name == ".zmetadata"
        return bool(json.loads(self._fetch(root.name) or "{}").get("consolidated_metadata"))

    def _fetch(self, key: str, start: int | None = None, stop: int | None = None) -> bytes | None:
        if key in self._kept and start is None:
            return self._kept[key]
        data = None
        is_document = key.rpartition("/")[2].startswith((".z", "zarr.json"))  # zarr asks for those of both formats
        with suppress(FileNotFoundError, DeniedError) if is_document else suppress(FileNotFoundError):
            data = (self._url / key).ask(lambda system, path: system.cat_file(path, start, stop))
        if start is None and len(data or b"") <= _SMALL and len(self._kept) < _MOST_KEPT:
            self._kept[key] = data
        # A server that knows no byte ranges sends it all.
        is_whole = data and start is not None and (start < 0 or (stop is not None and len(data) > stop - start))
        return data[start:stop] if data and is_whole else data

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        ends: tuple[int, ...] = ()
        if isinstance(byte_range, RangeByteRequest):
            ends = byte_range.start, byte_range.end
        elif byte_range is not None:
            ends = (byte_range.offset if isinstance(byte_range, OffsetByteRequest) else -byte_range.suffix,)
        data = await asyncio.to_thread(self._fetch, key, *ends)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def get_partial_values(self, prototype: Any, key_ranges: Any) -> list[Any]:
        return await asyncio.gather(*(self.get(key, prototype, wanted) for key, wanted in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self._fetch, key) is not None

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        try:
            names = await asyncio.to_thread((self._url / prefix).names)
        except (FileNotFoundError, EofError):
            names = []
        if not names:
            raise EofError(
                f"{self._url} has no consolidated metadata, and its server does not list its variables. Write the"
                " metadata with zarr.consolidate_metadata."
            )
        for name in names:
            yield name

    def _unsupported(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("This store only reads variables.")

    set = set_partial_values = delete = list = list_prefix = _unsupported
    supports_partial_writes = False
