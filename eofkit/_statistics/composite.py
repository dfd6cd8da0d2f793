"""Composites."""

from typing import Any

from eofkit._methods.input import Input


def composite(source: Input, **options: Any) -> Any:
    raise NotImplementedError
