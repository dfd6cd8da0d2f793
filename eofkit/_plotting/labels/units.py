"""Units and numbers as a journal prints them. Superscripts are Unicode, so they stay editable text."""

import re
from typing import Any

import numpy as np

from eofkit._plotting.labels.text import MINUS

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_DEGREES = r"(deg(ree)?s?|°)[ _]?"
# Matched without regard to case, except where a single letter has another meaning in the other case.
_SYMBOLS = {
    "°C": rf"{_DEGREES}c(elsius|entigrade)?|celsius|(?-i:C)",
    "°F": rf"{_DEGREES}f(ahrenheit)?|fahrenheit",
    "K": rf"{_DEGREES}k(elvin)?|kelvins?",
    "°N": rf"{_DEGREES}n(orth)?",
    "°E": rf"{_DEGREES}e(ast)?",
    "hPa": r"hpa|(?-i:mb)|mbar|millibars?|hectopascals?",
    "Pa": r"pa|pascals?",
    "m": r"met(er|re)s?",
    "cm": r"centimet(er|re)s?",
    "mm": r"millimet(er|re)s?",
    "km": r"kilomet(er|re)s?",
    "s": r"sec(ond)?s?",
    "W": r"watts?",
    "%": r"percent",
}
_NO_UNITS = re.compile(r"|1|-|none|n/?a|unitless|dimensionless|unknown|~", re.IGNORECASE)
_FACTOR = re.compile(r"(/?)\s*([A-Za-z°µμ%]+)(?:(?:\*\*|\^)?\(?([-+]?\d)\)?)?(?:\s*[.*]\s*|\s*)")


def typeset(units: Any) -> str:
    """``m/s`` and ``m s**-1`` become m s⁻¹, and ``degC`` °C. What is not understood stays as typed."""
    text = "" if units is None else str(units).strip()
    if _NO_UNITS.fullmatch(text):
        return ""
    joined = re.sub(rf"(?i)\b{_DEGREES}(?=[a-z])", "°", text.strip("[]")).replace(" per ", "/")
    if _symbol(text) != text or _FACTOR.sub("", joined):
        return _symbol(text)
    factors = []
    for slash, name, power in _FACTOR.findall(joined):
        if name.startswith("°") and _symbol(name) == name and name not in _SYMBOLS:
            return text
        exponent = int(power or 1) * (-1 if slash else 1)
        factors.append(_symbol(name) + ("" if exponent == 1 else str(exponent).translate(_SUPERSCRIPTS)))
    # A digit within a word, as in "mmH2O" or "kg CO2", belongs to a formula.
    return text if re.search(r"\d[A-Za-z]|(CO|NO|SO|CH|\bO)\d", text) else " ".join(factors)


def _symbol(name: str) -> str:
    return next((symbol for symbol, spellings in _SYMBOLS.items() if re.fullmatch(spellings, name, re.I)), name)


def per_deviation(units: Any) -> str:
    """The label of a regression on a series of unit variance."""
    return f"{typeset(units) or 'anomaly'} per s.d."


def number(value: float, digits: int = 4) -> str:
    return f"{value + 0:.{digits}g}".replace("-", MINUS) if abs(value) < 100 else f"{value:g}".replace("-", MINUS)


def percent(fraction: float) -> str:
    if fraction > 1.0005:  # modes that are far from orthogonal partly cancel
        return ">100%"
    return f"{fraction:.1%}" if fraction >= 0.0005 else "<0.1%"


def with_units(value: Any, units: Any) -> str:
    """`500 hPa`, `1 month`, `3 months`."""
    if isinstance(value, np.timedelta64):
        value, units = value / np.timedelta64(1, "D"), "days"
    if not isinstance(value, int | float | np.number):
        return spelled(value)
    units = typeset(units)
    if units == "Pa" and np.abs(value) >= 100:
        value, units = value / 100, "hPa"
    if abs(value) == 1 and units in ("steps", "time steps", "hours", "days", "months", "years"):
        units = units[:-1]
    text = (str(value) if isinstance(value, int | np.integer) else f"{value:g}").replace("-", MINUS)
    return f"{text}{'' if units in ('°N', '°E', '%') else ' '}{units}".strip()


def spelled(value: Any) -> str:
    """A coordinate's value."""
    if isinstance(value, float | np.floating):
        return f"{value:g}"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value.astype("M8[m]"))).replace("T", " ").removesuffix(" 00:00")
    if isinstance(value, np.timedelta64):
        return with_units(value, None)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value).removesuffix(" 00:00:00")


def power_of_ten(size: float, label: str) -> tuple[float, str]:
    """A factor that keeps tick labels short, and the label with that factor."""
    exponent = int(np.floor(np.log10(size))) if 0 < size < np.inf else 0
    if -3 < exponent < 4:
        return 1.0, label
    return 10.0**exponent, f"10{str(exponent).translate(_SUPERSCRIPTS)} {label}".strip()


def longitude(value: float) -> str:
    value = round((value + 180) % 360 - 180, 4)
    return f"{abs(value):g}°" + ("" if value % 180 == 0 else "E" if value > 0 else "W")


def latitude(value: float) -> str:
    value = round(value, 4)
    return f"{abs(value):g}°" + ("" if value == 0 else "N" if value > 0 else "S")
