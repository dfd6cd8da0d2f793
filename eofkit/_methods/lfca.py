"""Low-frequency component analysis: the patterns whose variance is most concentrated at long periods."""

import warnings
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from eofkit._coordinates.time.periods import Duration, parse_duration
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, EofNotice, Option, counted
from eofkit._linalg.lanczos import SegmentFilter
from eofkit._methods.input import Input
from eofkit._methods.reduction import PcCount, optimal_patterns, reduced
from eofkit._model.method import Method, Products
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import OptionValues
from eofkit._preprocessing.selection import select
from eofkit._preprocessing.steps.time_filter import time_filter

_MOST_RATIO = 1.05  # a Lanczos filter's gain overshoots 1 a little


@dataclass(frozen=True)
class LowFrequency(Method):
    name, title, mode_name = "lfca", "Low-frequency component", "LFP"
    sorted_by, shapes_spectra = "low_frequency_ratio", True

    cutoff: Duration
    n_pcs: int

    def describe(self) -> list[str]:
        period = self.cutoff if isinstance(self.cutoff, str) else f"{self.cutoff:g} steps"
        return [f"truncated to {counted(self.n_pcs, 'PC')}", f"cutoff at {period}"]

    def products(self, fitted: Preprocessing, rows: np.ndarray) -> Products:
        """The filter runs over the whole record. Steps that `months` left out get no weight, and the rest share it."""
        analysed = fitted.record.positions(fitted.kept)
        steps = np.setdiff1d(np.arange(fitted.record.size), np.delete(analysed, rows))  # empty samples are breaks
        known, low_pass = np.searchsorted(steps, analysed[rows]), _filter(self.cutoff, fitted.record, steps)

        def of(pcs: np.ndarray) -> np.ndarray:
            values = np.zeros((len(steps), pcs.shape[1] + 1))
            values[known] = np.column_stack([pcs, np.ones(len(known))])
            filtered = low_pass(values)[known]
            slow = filtered[:, :-1] / filtered[:, -1:]
            return slow.T @ slow

        return of


def lfca(source: Input, *, cutoff: Duration = "10Y", n_pcs: float = 30, **options: Unpack[OptionValues]) -> Model:
    """Find the low-frequency patterns (LFPs), whose series have the largest share of their variance at long periods.

    The filter only chooses the patterns. Their series are not filtered, and so keep any abrupt change.

    Parameters
    ----------
    cutoff : int or str, default: "10Y"
        Periods longer than this are of low frequency: a number of time steps, or ``"10Y"``, ``"18M"`` or ``"30D"``.
    n_pcs : int or float, default: 30
        The number of leading PCs that are mixed, or the fraction of the variance that they must reach.
    {options}

    Returns
    -------
    Modes
        One mode for each PC, by falling ``diagnostics.low_frequency_ratio``: the variance of the low-pass filtered
        series over that of the series itself.

    References
    ----------
    Wills, R. C., T. Schneider, J. M. Wallace, D. S. Battisti and D. L. Hartmann (2018). Disentangling global warming,
    multidecadal variability, and El Niño in Pacific temperatures. Geophysical Research Letters, 45, 2487-2496.

    Examples
    --------
    >>> import eofkit
    >>> modes = eofkit.sample("a1b").eof.lfca(cutoff="20Y", n_pcs=10)
    >>> modes.diagnostics.low_frequency_ratio.values[:2].round(2)
    array([0.99, 0.48])
    """
    parsed, wanted = source.options(options), PcCount.of(n_pcs)
    cutoff, selection = parse_duration("cutoff", cutoff), select(source.fields, parsed)
    _filter(cutoff, selection.samples, np.arange(selection.samples.size))  # errors need not wait for the data
    with reduced(selection, wanted, parsed, "lfca") as (eofs, _):
        method = LowFrequency(cutoff, len(eofs.numbers))
    model = optimal_patterns(eofs, method, "low-frequency share of the variance")
    if parsed.months and model.diagnostics[method.sorted_by].max() > _MOST_RATIO:
        raise EofError(
            Option("cutoff", cutoff),
            " is too short for a record of these ",
            Option("months"),
            " alone: the filter would add variance. Give one of several years.",
        )
    return model


def _filter(cutoff: Duration, samples: Samples, rows: np.ndarray) -> SegmentFilter:
    with warnings.catch_warnings(action="ignore", category=EofNotice):  # of padding; the PCs stay unfiltered
        return time_filter(Option("cutoff", cutoff), samples, rows)
