"""Regimes."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class Regimes:
    __module__ = "eofkit"

    _fit: Any
