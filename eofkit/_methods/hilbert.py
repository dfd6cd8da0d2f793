"""Hilbert EOFs: the same decomposition, with the time axis mapped to the analytic signal."""

from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np

from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Option
from eofkit._linalg.rows import Analytic
from eofkit._methods.decomposition import Truncation, decompose, report_breaks
from eofkit._methods.input import Input
from eofkit._model.method import Method, Projected
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import OptionValues
from eofkit._preprocessing.pipeline import preprocess
from eofkit._preprocessing.selection import select

SHORTEST_SEGMENT = 4


@dataclass(frozen=True)
class Hilbert(Method):
    name, title, mode_name = "hilbert", "Hilbert EOF", "Hilbert EOF"
    has_eigenvectors = True

    padding: str  # "mirror" or "none"

    @property
    def variance_factor(self) -> float:
        return 2

    def row_map(self, fitted: Preprocessing, rows: np.ndarray) -> Analytic:
        return Analytic(fitted.samples.segments(rows), self.padding == "mirror")

    def check_projection(self, samples: Samples) -> None:
        if samples.n_steps < 2:
            raise EofError("Hilbert modes need a record in time, and not a single map. Give more steps.")

    def combine(self, model: Model, filters: np.ndarray, found: Projected, samples: Samples) -> Projected:
        values = found.values[:, :, 0].copy()
        if len(rows := np.flatnonzero(~np.isnan(values[:, 0]))):
            values[rows] = Analytic(samples.segments(rows), self.padding == "mirror").apply(values[rows])
        return found._replace(values=values)


def hilbert(
    source: Input,
    *,
    n_modes: int | None = None,
    variance: float | None = None,
    padding: Literal["mirror"] | None = "mirror",
    **options: Unpack[OptionValues],
) -> Model:
    """Find travelling waves, as the complex EOFs of the field plus i times its Hilbert transform.

    Parameters
    ----------
    {truncation}
    padding : "mirror" or None, default: "mirror"
        Extend the record with its mirror image before the transform, or with None take it as periodic.
    {options}

    Returns
    -------
    Modes
        Complex modes, with `amplitude` and `phase`.

    References
    ----------
    Horel, J. D. (1984). Complex principal component analysis: Theory and examples. Journal of Climate and Applied
    Meteorology, 23, 1660-1673.

    Examples
    --------
    >>> import eofkit
    >>> eofkit.sample("sst").eof.hilbert(n_modes=2, deseason=True).phase.dims
    ('mode', 'latitude', 'longitude')
    """
    if padding not in ("mirror", None):
        raise EofError(Option("padding", padding), " is not one of 'mirror', None.")
    parsed, wanted = source.options(options), Truncation.parse(n_modes, variance)
    selection = select(source.fields, parsed)
    if selection.is_complex:
        raise EofError(
            "The Hilbert transform makes a real field complex, and this one is complex already. Use ",
            Code(".eof.fit()"),
            ".",
        )
    with preprocess(selection, parsed, 2 * wanted.first(selection)) as anomalies:
        segments = anomalies.segments()
        if (longest := max(map(len, segments))) < SHORTEST_SEGMENT:
            raise EofError(
                f"The Hilbert transform needs evenly spaced steps, and the longest unbroken segment has {longest}."
                " Resample in time."
            )
        report_breaks(anomalies, "each is transformed on its own")
        return decompose(anomalies, wanted, Hilbert(str(padding).lower()))
