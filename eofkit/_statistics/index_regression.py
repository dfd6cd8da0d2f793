"""Regression on any series."""

from typing import Any

from eofkit._methods.input import Input


def regress(source: Input, **options: Any) -> Any:
    raise NotImplementedError
