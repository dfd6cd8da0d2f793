"""What the Monte Carlo tests share: from draws under a null to a table of verdicts."""

from typing import Any

import numpy as np
import xarray as xr

from eofkit._checks import fraction, whole_number
from eofkit._coordinates.layout import Layout
from eofkit._errors import EofError


def require_draws(n_draws: int, alpha: float) -> None:
    least = int(np.ceil(1 / fraction("alpha", alpha) - 1 - 1e-9))
    if whole_number("n_draws", n_draws, 1) < least:
        raise EofError(f"n_draws={n_draws} can never reach alpha={alpha}. Pass n_draws={least} or more.")


def critical_value(draws: np.ndarray, alpha: float) -> np.ndarray:
    return np.sort(draws, axis=0)[-int(alpha * (len(draws) + 1) + 1e-9)]


def verdicts(modes: Layout, statistic: str, threshold: np.ndarray, p_value: np.ndarray, **attrs: Any) -> xr.Dataset:
    columns = {
        "threshold": (threshold, f"{statistic} that chance exceeds with probability alpha"),
        "p_value": (p_value, "probability of this mode and those before it under the null"),
        "significant": (p_value <= attrs["alpha"], "whether this mode and all before it are stronger than chance"),
    }
    arrays = {name: modes.label(values, name, {"long_name": text}) for name, (values, text) in columns.items()}
    return xr.Dataset(arrays, attrs=attrs)
