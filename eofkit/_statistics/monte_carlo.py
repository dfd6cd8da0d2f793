"""What the Monte Carlo tests share: from draws under a null to a table of results."""

from typing import Any

import numpy as np
import xarray as xr

from eofkit._checks import fraction, parse_seed, whole_number
from eofkit._coordinates.layout import Layout
from eofkit._errors import EofError, Option
from eofkit._model.model import Model
from eofkit._model.seasonal_variance import class_sizes

MOST_DRAWS = 100_000


def require_draws(n_draws: int, alpha: float) -> None:
    n_draws, alpha = whole_number("n_draws", n_draws, 1, MOST_DRAWS), fraction("alpha", alpha)
    if alpha * (n_draws + 1) + 1e-9 < 1:
        least = np.ceil(1 / alpha - 1 - 1e-9)
        advice = ("Pass ", Option("n_draws", int(least)), " or more.") if least <= MOST_DRAWS else ("Raise alpha.",)
        raise EofError(Option("n_draws", n_draws), " can never reach ", Option("alpha", alpha), ". ", *advice)


def seeds_for(model: Model, seed: int) -> np.random.SeedSequence:
    """Draws that also depend on the data, so that one seed's luck does not set the level of every test.

    Two rounded ratios tell one data set from another, and are the same in any units and for any choice of modes.
    """
    rms, leading = model.preprocessing.rms, 0 if model.spectrum is None else model.spectrum[0, 0]
    ratios = np.nan_to_num([rms.max() / rms.mean(), leading / model.total_variance])
    return np.random.SeedSequence([parse_seed(seed), *np.round(1000 * ratios).astype(int).tolist()])


def reordered(series: np.ndarray, order: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The series in another order of their rows, with each season's variance left in its place."""
    sizes = class_sizes(series, classes)[classes]
    return (series / sizes)[order] * sizes


def p_value_of(observed: np.ndarray | float, draws: np.ndarray) -> np.ndarray:
    """Draws within round-off of the observed value count against it."""
    return (1 + (draws >= observed - 1e-5 * np.abs(observed)).sum(axis=0)) / (len(draws) + 1)


def critical_value(draws: np.ndarray, alpha: float) -> np.ndarray:
    return np.sort(draws, axis=0)[-int(alpha * (len(draws) + 1) + 1e-9)]


def significance_table(
    modes: Layout, statistic: str, threshold: np.ndarray, p_value: np.ndarray, **attrs: Any
) -> xr.Dataset:
    columns = {
        "threshold": (threshold, f"{statistic} that chance exceeds with probability alpha"),
        "p_value": (p_value, "probability under the null, allowing for the other modes"),
        "significant": (p_value <= attrs["alpha"], "whether the mode is stronger than chance"),
    }
    arrays = {name: modes.label(values, name, {"long_name": text}) for name, (values, text) in columns.items()}
    return xr.Dataset(arrays, attrs=attrs)
