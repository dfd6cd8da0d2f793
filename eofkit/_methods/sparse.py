"""sparse."""

from typing import Any

from eofkit._methods.input import Input


def sparse(source: Input, **options: Any) -> Any:
    raise NotImplementedError
