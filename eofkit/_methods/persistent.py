"""persistent."""

from typing import Any

from eofkit._methods.input import Input


def persistent(source: Input, **options: Any) -> Any:
    raise NotImplementedError
