"""forced."""

from typing import Any

from eofkit._methods.input import Input


def forced(source: Input, **options: Any) -> Any:
    raise NotImplementedError
