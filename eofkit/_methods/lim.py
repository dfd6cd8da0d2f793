"""lim."""

from typing import Any

from eofkit._methods.input import Input


def lim(source: Input, **options: Any) -> Any:
    raise NotImplementedError
