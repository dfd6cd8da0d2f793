"""Comparing and converting units, with UDUNITS."""

import math
import re
from functools import cache

# Common spellings that UDUNITS lacks, or reads as something else: to it, "C" is coulombs and "mb" millibarns.
_SPELLINGS = {
    "K": r"(deg(ree)?s?)?k(elvin)?s?",
    "degC": r"(deg(ree)?s?|°)?c(elsius|entigrade)?",
    "degF": r"(deg(ree)?s?|°)f(ahrenheit)?",
    "m": r"m|met(er|re)s?|gpm",
    "dam": r"gpdam",
    "Pa": r"pa(scals?)?",
    "hPa": r"hpa|mb(ar)?|millibars?",
    "%": r"%|percent",
    "1": r"\(0-1\)|fraction",
}


def same_units(first: str, second: str) -> bool:
    return conversion(first, second) == (1, 0)


@cache
def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The factor and offset with which ``factor * value + offset`` is in `target`, or None if there are none."""
    source, target = _standard(source), _standard(target)
    if _squeezed(source) == _squeezed(target):  # producers write "ms-1" for "m s-1"
        return 1.0, 0.0
    from cf_units import Unit

    try:
        zero, one, million = (Unit(source).convert(value, Unit(target)) for value in (0.0, 1.0, 1e6))
    except ValueError:  # unknown units, such as "psu" and "PSU", may still be the same
        return (1.0, 0.0) if _squeezed(source).lower() == _squeezed(target).lower() else None
    factor = (million - zero) / 1e6
    if not abs(one - zero - factor) <= 1e-6 * abs(factor) < math.inf:  # logarithmic and reciprocal units
        return None
    return float(f"{factor:.13g}"), float(f"{zero:.13g}")


def _standard(units: str) -> str:
    text = _squeezed(units).lower()
    return next((name for name, spellings in _SPELLINGS.items() if re.fullmatch(spellings, text)), units.strip(" []"))


def _squeezed(units: str) -> str:
    text = re.sub(r"[\s_\[\]*^]|\.(?!\d)", "", units)
    return re.sub(r"/([A-Za-z]+)(\d?)", lambda found: f"{found[1]}-{found[2] or 1}", text)
