"""pcr."""

from typing import Any

from eofkit._methods.input import Input


def pcr(source: Input, **options: Any) -> Any:
    raise NotImplementedError
