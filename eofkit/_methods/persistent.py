"""Optimally persistent patterns: those whose series take longest to lose their autocorrelation."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from eofkit._coordinates.time.periods import whole_steps
from eofkit._errors import Option, counted
from eofkit._methods.decomposition import report_breaks
from eofkit._methods.input import Input
from eofkit._methods.reduction import PcCount, optimal_patterns, reduced, require_pairs
from eofkit._model.method import Method, Products
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import OptionValues
from eofkit._preprocessing.selection import select

_FEWEST_PAIRS = 2


@dataclass(frozen=True)
class Persistent(Method):
    name, title, mode_name = "persistent", "Optimal persistence", "OPP"
    sorted_by, shapes_spectra = "decorrelation_time", True

    max_lag: int
    n_pcs: int

    def describe(self) -> list[str]:
        return [f"truncated to {counted(self.n_pcs, 'PC')}", f"lags up to {counted(self.max_lag, 'step')}"]

    def products(self, fitted: Preprocessing, rows: np.ndarray) -> Products:
        segments = fitted.samples.segments(rows)
        return lambda pcs: 2 * np.sum([pcs[each].T @ _trapezoid_ahead(pcs[each], self.max_lag) for each in segments], 0)


def persistent(source: Input, *, max_lag: int | str = 12, n_pcs: float = 10, **options: Unpack[OptionValues]) -> Model:
    """Find the optimally persistent patterns (OPPs), whose series have the longest decorrelation times.

    Parameters
    ----------
    max_lag : int or str, default: 12
        The autocorrelation is integrated up to this lag: a number of time steps, or a duration such as ``"2Y"``.
    n_pcs : int or float, default: 10
        The number of leading PCs that are mixed, or the fraction of the variance that they must reach.
    {options}

    Returns
    -------
    Modes
        One mode for each PC, by falling ``diagnostics.decorrelation_time``: twice the trapezoid integral of the
        autocorrelation, in time steps. It is 1 for white noise, and cannot exceed twice `max_lag`.

    References
    ----------
    DelSole, T. (2001). Optimally persistent patterns in time-varying fields. Journal of the Atmospheric Sciences, 58,
    1341-1356.

    Examples
    --------
    >>> import eofkit
    >>> modes = eofkit.sample("sst").eof.persistent(max_lag=6, n_pcs=4, deseason=True)
    >>> modes.diagnostics.decorrelation_time.values.round(1)
    array([8.6, 7.7, 6.3, 4. ])
    """
    parsed, wanted, option = source.options(options), PcCount.of(n_pcs), Option("max_lag", max_lag)
    selection = select(source.fields, parsed)
    samples = selection.analysed
    lag = whole_steps("max_lag", max_lag, samples)
    require_pairs(option, samples.even_segments(option), lag, _FEWEST_PAIRS)
    with reduced(selection, wanted, parsed, "persistent") as (eofs, anomalies):
        segments = anomalies.segments()
        require_pairs(option, segments, lag, _FEWEST_PAIRS)
        report_breaks(anomalies, "no lag spans a break")
    return optimal_patterns(eofs, Persistent(lag, len(eofs.numbers)), "decorrelation time in time steps", "steps")


def _trapezoid_ahead(series: np.ndarray, lag: int) -> np.ndarray:
    """At each step, the trapezoid integral over the next `lag` steps, with zeros after the end."""
    padded = np.pad(series, ((0, lag), (0, 0)))
    integral = np.cumsum(padded, axis=0) - padded / 2
    return integral[lag:] - integral[:-lag]
