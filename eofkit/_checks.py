"""Checks of single arguments, which give a plain value or raise `EofError`."""

from numbers import Integral, Real
from typing import Any

from eofkit._errors import EofError, Option

Box = tuple[float, float, float, float]


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or value < least
        or (most is not None and int(value) > most)
    ):
        limits = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise EofError(Option(name, value), f" must be a whole number {limits}.")
    return int(value)


def parse_seed(seed: Any) -> int:
    """It is recorded, so it must fit NetCDF's largest integer."""
    return whole_number("seed", seed, 0, 2**63 - 1)


def fraction(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or value <= 0 or not value < 1:
        raise EofError(Option(name, value), " must be a fraction between 0 and 1.")
    return float(value)


def parse_box(name: str, box: Any) -> Box:
    try:
        west, east, south, north = (float(edge) for edge in (None if isinstance(box, str) else box))  # type: ignore[union-attr]
    except (TypeError, ValueError, OverflowError):
        raise EofError(Option(name, box), " must be four numbers: (west, east, south, north).") from None
    if not (-90 <= south <= north <= 90 and abs(west) <= 720 and abs(east) <= 720):
        raise EofError(
            Option(name, box),
            " is not a box. The order is (west, east, south, north), in degrees, with south and north rising "
            "from -90 to 90.",
        )
    return west, east, south, north


def choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, str | int | None) or value not in choices:
        listed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise EofError(Option(name, value), f" is not one of {listed}.")
