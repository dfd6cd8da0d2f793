"""multiset_cca."""

from typing import Any

from eofkit._methods.input import Input


def multiset_cca(source: Input, **options: Any) -> Any:
    raise NotImplementedError
