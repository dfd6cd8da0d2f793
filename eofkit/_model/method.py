"""What a method of analysis declares about itself, so that no other code has to ask for it by name."""

from dataclasses import dataclass
from typing import ClassVar

METHODS: dict[str, type["Method"]] = {}


@dataclass(frozen=True)
class Method:
    """A subclass with a `name` registers itself. Its fields are the parameters that are saved with the modes."""

    name: ClassVar[str]  # in saved files, so it never changes
    title: ClassVar[str]  # heads a summary, as in "Hilbert EOF analysis"
    mode_name: ClassVar[str]  # stands before a mode's number in a figure, as in "Hilbert EOF 2"
    has_eigenvectors: ClassVar[bool] = False  # of a covariance matrix, so that North's rule and rotation apply
    is_plain: ClassVar[bool] = False  # they are those of the field itself, so that Rule N and the bootstrap apply
    is_coupled: ClassVar[bool] = False  # one side of a pair, whose patterns are regressions on single PCs
    is_lagged: ClassVar[bool] = False  # a pattern is a sequence of maps
    since_format: ClassVar[int] = 2  # the first file format that knew the method

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls
