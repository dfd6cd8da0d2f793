"""Telling whether two unit strings name the same unit. Nothing is ever converted."""

import re

_SPELLINGS = {
    "k": r"(deg(ree)?s?)?k(elvin)?s?",
    "degc": r"(deg(ree)?s?|°)?c(elsius|entigrade)?",
    "m": r"m|met(er|re)s?|gpm",
    "pa": r"pa(scals?)?",
    "hpa": r"hpa|mb(ar)?|millibars?",
    "%": r"%|percent",
}


def same_units(first: str, second: str) -> bool:
    return _canonical(first) == _canonical(second)


def _canonical(units: str) -> str:
    text = re.sub(r"[\s_\[\]*^.]", "", units.lower())
    text = re.sub(r"/([a-z]+)(\d?)", lambda found: f"{found[1]}-{found[2] or 1}", text)
    return next((name for name, spellings in _SPELLINGS.items() if re.fullmatch(spellings, text)), text)
