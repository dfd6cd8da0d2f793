"""Extended EOFs: the same decomposition, with the time axis mapped to windows of lagged maps."""

from dataclasses import dataclass
from typing import Any, Unpack

import dask.array as da
import numpy as np
import xarray as xr

from eofkit._checks import whole_number
from eofkit._coordinates.axes import refuse_name
from eofkit._coordinates.layout import Layout, scatter
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, counted
from eofkit._linalg.rows import Windows, windows
from eofkit._methods.decomposition import Truncation, decompose, report_breaks
from eofkit._methods.input import Input
from eofkit._model.method import Method, Projected
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import OptionValues
from eofkit._preprocessing.pipeline import preprocess
from eofkit._preprocessing.selection import select


@dataclass(frozen=True)
class Extended(Method):
    name, title, mode_name = "extended", "Extended EOF", "Extended EOF"
    has_eigenvectors = is_lagged = shapes_spectra = True

    lags: int
    step: int

    @property
    def lag_step(self) -> int:
        return self.step

    @property
    def variance_factor(self) -> float:
        return self.lags

    def describe(self) -> list[str]:
        return [f"{self.lags} lags, {counted(self.step, 'step')} apart"]

    def row_map(self, fitted: Preprocessing, rows: np.ndarray) -> Windows:
        at = windows(fitted.samples.segments(rows), self.lags, self.step)
        return Windows(at, len(rows), bool(fitted.options.center))

    def dated_steps(self, samples: Samples) -> dict[str, np.ndarray]:
        if samples.time is None:
            return {}
        return {samples.time: np.sort(windows(samples.steps.segments(), self.lags, self.step)[0])}

    def check_projection(self, samples: Samples) -> None:
        if self.lags > 1 and (samples.time is None or not len(self.dated_steps(samples)[samples.time])):
            raise EofError(
                "Extended modes need a record in time, longer than their window, and not a single map. Give more steps."
            )

    def combine(self, model: Model, filters: np.ndarray, found: Projected, samples: Samples) -> Projected:
        rows = np.flatnonzero(~np.isnan(found.values[:, 0, 0]))
        at = rows[windows(samples.segments(rows), self.lags, self.step)] if samples.time else rows[None]
        values, energy, coverage = (np.full_like(each, np.nan) for each in (found.values[:, :, 0], *found[1:]))
        values[at[0]] = found.values[at, :, np.arange(self.lags)[:, None]].sum(axis=0)
        energy[at[0]], coverage[at[0]] = found.energy[at].sum(axis=0), found.coverage[at].mean(axis=0)
        return Projected(
            values - (0 if model.offset is None else (filters * model.offset).sum(axis=(1, 2))), energy, coverage
        )

    def synthesis(self, model: Model, samples: Samples, pcs: Any, is_given: bool) -> tuple[Samples, Any, np.ndarray]:
        """Diagonal averaging as one product: each step is the mean of what the windows that cover it say."""
        if samples.time is None:
            raise EofError("Extended modes reconstruct a record, so pcs needs a time dimension.")
        starts = np.arange(samples.size)
        if is_given:
            samples, steps = _lengthened(model, samples)
            starts = samples.positions({samples.dims[-1]: steps})
        at = windows(samples.segments(), self.lags, self.step)
        offset = np.zeros_like(model.patterns[0]) if model.offset is None else model.offset
        maps = np.concatenate([model.patterns, offset[None]])
        flat = maps.reshape(-1, maps.shape[-1])

        def shares(values: np.ndarray) -> np.ndarray:
            first = scatter(np.c_[values, np.ones(len(values))].T, starts, samples.size).T[at[0]]
            known = ~np.isnan(first).any(axis=1)
            spread = np.zeros((samples.size, *maps.shape[:2]), first.dtype)
            for lag, rows in enumerate(at):
                spread[rows[known], :, lag] = first[known]
            count = spread[:, -1].real.sum(axis=1)
            return spread.reshape(samples.size, -1) / np.where(count > 0, count, np.nan)[:, None]

        if isinstance(pcs, da.Array):
            chunks = ((samples.size,), (maps.shape[0] * maps.shape[1],))
            return samples, pcs.rechunk(-1).map_blocks(shares, chunks=chunks, meta=pcs._meta), flat
        return samples, shares(pcs), flat


def extended(
    source: Input,
    *,
    lags: int,
    step: int = 1,
    n_modes: int | None = None,
    variance: float | None = None,
    **options: Unpack[OptionValues],
) -> Model:
    """Find patterns that evolve in time, as the EOFs of windows of maps (multichannel singular spectrum analysis).

    Parameters
    ----------
    lags : int
        The number of maps in a window.
    step : int, default: 1
        The number of time steps between them.
    {truncation}
    {options}

    Returns
    -------
    Modes
        The patterns have a dimension `lag`, and each PC is dated by its window's first step.

    References
    ----------
    Weare, B. C. and J. S. Nasstrom (1982). Examples of extended empirical orthogonal function analyses. Monthly
    Weather Review, 110, 481-485.

    Examples
    --------
    >>> import eofkit
    >>> eofkit.sample("sst").eof.extended(lags=3, step=2, n_modes=2, deseason=True).patterns.lag.values
    array([0, 2, 4])
    """
    lags, step = whole_number("lags", lags, 1), whole_number("step", step, 1)
    parsed, wanted = source.options(options), Truncation.parse(n_modes, variance)
    selection = select(source.fields, parsed)
    refuse_name("lag", selection.names)
    too_long = EofError(
        Option("lags", lags),
        f" with step={step} spans {(lags - 1) * step + 1} steps, and the record has no room for three such windows"
        " between its ends and breaks. Lower lags= or step=.",
    )
    if (lags - 1) * step >= selection.samples.shape[-1]:
        raise too_long
    with preprocess(selection, parsed, lags * wanted.first(selection, lags)) as anomalies:
        method = Extended(lags, step)
        if method.row_map(anomalies.preprocessing, anomalies.rows).rows.shape[1] < 3:
            raise too_long
        report_breaks(anomalies, "no window spans a break")
        return decompose(anomalies, wanted, method)


def _lengthened(model: Model, samples: Samples) -> tuple[Samples, np.ndarray]:
    """Add the steps that the last windows reach. Also gives where the old steps now stand."""
    span, time, members = int(model.lags[-1]), samples.dims[-1], samples.only(samples.dims[:-1])
    name = samples.date_name or time
    if name not in samples.coords:
        longer = Layout((time,), (samples.n_steps + span,), {})
        return Samples.from_layout(members + longer, time), np.arange(samples.n_steps)
    own, fitted = samples.steps, model.preprocessing.samples
    stamps = [own.coords[name].values]
    known = np.sort(fitted.coords[name].values) if name in fitted.coords else stamps[0][:0]
    for segment in own.segments():
        # Stamps in mid-month follow no simple rule, so the fitted record's own are used where it has them.
        place = np.flatnonzero(known.astype(str) == stamps[0][segment[-1:]].astype(str))
        if len(place) and place[0] + span < len(known):
            stamps.append(known[place[0] + 1 :][:span])
        else:
            last = own.isel({time: segment[-1:]})
            stamps += [last.shifted(lag, fitted.step).coords[name].values for lag in range(1, span + 1)]
    values, steps = np.unique(np.concatenate(stamps), return_inverse=True)
    longer = Layout((time,), values.shape, {name: xr.Variable(time, values, own.coords[name].attrs)})
    return Samples.from_layout(members + longer, time), steps[: samples.n_steps]
