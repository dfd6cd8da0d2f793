"""lfca."""

from typing import Any

from eofkit._methods.input import Input


def lfca(source: Input, **options: Any) -> Any:
    raise NotImplementedError
