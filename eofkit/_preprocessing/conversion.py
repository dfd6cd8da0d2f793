"""Converting new data to the fitted units. A temperature anomaly, unlike a temperature, takes no offset."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from eofkit._coordinates.units import conversion, same_units
from eofkit._errors import notice, warn

Converter = Callable[[np.ndarray], np.ndarray]
# No temperature of the Earth is this low, so values in kelvin below it are anomalies.
_COLDEST = 100


def converter(
    own: Mapping[Any, Any], fitted: Mapping[Any, Any], fitted_mean: np.ndarray | None, is_anomaly: bool
) -> Converter | None:
    """What converts a block from the units in the attributes `own` to those in `fitted`, where they differ."""
    source, target = str(own.get("units", "")), str(fitted.get("units", ""))
    if not source or not target or same_units(source, target):
        return None
    found = conversion(source, target)
    if found is None:
        warn(f"The field's units are {source!r}, which cannot be converted to the fitted {target!r}. Check the field.")
        return None
    is_difference = is_anomaly or _named_anomaly(own) or _named_anomaly(fitted)
    if fitted_mean is not None and same_units(target, "K"):
        is_difference = is_anomaly or _named_anomaly(own) or bool(np.nanmax(np.abs(fitted_mean)) < _COLDEST)
    notice(f"Converted the field from {source!r} to the fitted units, {target!r}.")
    return partial(_convert, found[0], 0 if is_difference else found[1], same_units(source, "K"))


def _named_anomaly(attrs: Mapping[Any, Any]) -> bool:
    words = " ".join(str(attrs.get(key)) for key in ("standard_name", "long_name", "units_metadata")).lower()
    return "anomal" in words or "difference" in words


def _convert(factor: float, offset: float, from_kelvin: bool, block: np.ndarray) -> np.ndarray:
    if offset and from_kelvin and not (np.abs(block) >= _COLDEST).any():
        offset = 0
    return block.astype(np.result_type(block, np.float32), copy=False) * factor + offset
