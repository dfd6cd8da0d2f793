"""regimes."""

from typing import Any

from eofkit._methods.input import Input


def regimes(source: Input, **options: Any) -> Any:
    raise NotImplementedError
