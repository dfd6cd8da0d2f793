"""EOF analysis for xarray."""

from eofkit._errors import EofError, EofWarning

__all__ = ["EofError", "EofWarning"]
