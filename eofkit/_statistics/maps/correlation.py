"""Each cell's regression on time series, and its t test."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.special

from eofkit._coordinates.layout import as_slice
from eofkit._errors import EofError
from eofkit._model.autocorrelation import Timeline
from eofkit._model.seasonal_variance import variance_classes
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._statistics.maps.lags import at_lag
from eofkit._statistics.maps.slope_errors import ResidualNoise
from eofkit._statistics.maps.slopes import Batch, of_complete, of_gappy

# The values that are held for each cell, lag and series while the maps are computed and labelled.
VALUES_PER_MAP = 10
FEWEST_SAMPLES = 4
_SLAB_VALUES = 2**18
_PARTS = 10  # stretches of the record
_MOST_OF_RECORD = 0.8
_MOST_AT_ONCE, _BYTES_PER_PAIR = 128, 400  # regressions; and what they hold for each pair of series in each row
_LEAST_OVERLAP = 0.25  # the share of an ensemble's degrees of freedom that its deviations must keep


class Regressions(NamedTuple):
    """Each as (regression, series, cell)."""

    slope: np.ndarray
    correlation: np.ndarray  # partial, where a regression has several series
    t: np.ndarray
    degrees: np.ndarray

    def p_value(self, most_degrees: np.ndarray | float = np.inf) -> np.ndarray:
        """Two-sided, from Student's t with no more than this many degrees of freedom."""
        return 2 * scipy.special.stdtr(np.minimum(self.degrees, most_degrees), -np.abs(self.t))


def require_overlap(paired: np.ndarray, lags: tuple[int, ...], name: str, n_series: int = 1) -> np.ndarray:
    """The number of samples at each lag, from a mask as (lag, sample)."""
    counts, fewest = paired.sum(axis=1), FEWEST_SAMPLES + n_series - 1
    if counts.min() < fewest:
        lag = lags[counts.argmin()]
        raise EofError(
            f"The field and {name} share {counts.min()} samples with values{at_lag(lag)}, and at least"
            f" {fewest} are needed. Give a longer overlap{', or a shorter lag' if lag else ''}."
        )
    return counts


def regressions(anomalies: Anomalies, series: np.ndarray, tracks: np.ndarray | None = None) -> Regressions:
    """For series as (regression, series, row), with NaN in the rows that a regression leaves unpaired.

    The members of an ensemble may share a forced signal. So a series that serves them all is tested on their mean,
    and one that differs between them on their deviations from it. `tracks` numbers the members that have series of
    their own; by default, all have.
    """
    samples, rows = anomalies.preprocessing.samples, anomalies.rows
    if not samples.is_ordered or samples.n_members == 1:
        return _fitted(anomalies, series, tracks)
    times = np.unique(rows % samples.n_steps, return_inverse=True)[1]
    share = 1 - (times.max() + 1) / len(np.unique(Timeline.of(samples, rows, tracks).placement.tocoo().row))
    together = scipy.sparse.csr_array((np.ones(len(rows)), (times, np.arange(len(rows)))))
    deviations = _deviations(together, series.reshape(-1, len(rows)).T).T.reshape(series.shape)
    differs = (np.nanstd(deviations, axis=2) > 1e-6 * np.nanstd(series, axis=2)).all(axis=0)
    if differs.all() and share < _LEAST_OVERLAP:
        return _fitted(anomalies, series, tracks)
    found = _fitted(anomalies, series, np.zeros(samples.size, int))
    if differs.any():
        own = _fitted(anomalies, deviations[:, differs], tracks, together)
        found.t[:, differs] = own.t * np.sqrt(share) * (own.slope * found.slope[:, differs] > 0)
        found.degrees[:, differs] = own.degrees * share
    return found


def _deviations(together: scipy.sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """From the mean of the members that have a value at the same time."""
    known = ~np.isnan(values)
    return values - together.T @ (together @ np.where(known, values, 0) / np.maximum(together @ known, 1))


@dataclass(frozen=True)
class _Record:
    """What is known of the rows of the store."""

    fitted: Preprocessing
    samples: np.ndarray
    step: np.ndarray  # in order of time
    tracks: np.ndarray | None
    removed: np.ndarray  # (row, series) whose fit the cells have lost

    def batch(self, series: np.ndarray, is_used: np.ndarray) -> Batch:
        """Of series as (regression, series, row), with NaN where they are not paired."""
        rows, samples = np.flatnonzero(is_used), self.fitted.samples
        segments = samples.segments(self.samples[rows]) if samples.is_ordered else list(np.arange(len(rows))[:, None])
        rows, segment = rows[np.concatenate(segments)], np.repeat(np.arange(len(segments)), list(map(len, segments)))
        paired = ~np.isnan(series[:, 0, rows])
        known = np.nan_to_num(series[..., rows])
        mean = known.sum(axis=2, keepdims=True) / np.maximum(paired.sum(axis=1), 1)[:, None, None]
        timeline, centred = Timeline.of(samples, self.samples[rows], self.tracks), (known - mean) * paired[:, None]
        classes = variance_classes(samples, self.samples[rows])
        noise = ResidualNoise(self.fitted, timeline, classes, segment, self.removed[rows])
        return Batch(as_slice(rows), timeline, centred, paired, noise.measures(centred, paired), noise.removed)

    def around(self, wanted: np.ndarray, length: int) -> np.ndarray:
        """The rows in those stretches of so many steps that hold any wanted row."""
        stretch = self.step // max(length, 1)
        return np.asarray(np.bincount(stretch, wanted)[stretch] > 0)


def _fitted(
    anomalies: Anomalies, series: np.ndarray, tracks: np.ndarray | None, together: scipy.sparse.csr_array | None = None
) -> Regressions:
    fitted, (_, n_series, n_rows) = anomalies.preprocessing, series.shape
    step = fitted.samples.time_ranks(anomalies.rows)
    record = _Record(fitted, anomalies.rows, step, tracks, anomalies.removed_series())
    series = np.where(np.isnan(series).any(axis=1, keepdims=True), np.nan, series)
    # Stretches without a paired sample say nothing about the residuals. Most lags share theirs, and one transform.
    spans: dict[bytes, list[int]] = {}
    for index, own in enumerate(series):
        spans.setdefault(record.around(~np.isnan(own[0]), step.max() // _PARTS).tobytes(), []).append(index)
    at_once = int(np.clip(anomalies.store.budget // (_BYTES_PER_PAIR * n_series**2 * n_rows), 1, _MOST_AT_ONCE))
    found = np.empty((4, *series.shape[:2], len(anomalies.order)))
    for span, alike in spans.items():
        for chosen in np.array_split(alike, -(-len(alike) // at_once)):
            work = partial(
                _of_strip, record, series[chosen], record.batch(series[chosen], np.frombuffer(span, bool)), together
            )
            found[:, chosen] = np.concatenate(anomalies.store.scan(work)[1], axis=-1)[..., anomalies.order]
    is_constant = np.isinf(fitted.scale)
    found[0][..., is_constant], found[1:3][..., is_constant] = 0, np.nan
    # The anomalies of too few values are zero, whatever their slope.
    n_lost = np.linalg.matrix_rank(record.removed)
    found[0][..., is_constant & (anomalies.record.columns.known[anomalies.order] <= n_lost)] = np.nan
    return Regressions(*found)


def _of_strip(
    record: _Record, series: np.ndarray, whole: Batch, together: scipy.sparse.csr_array | None, strip: np.ndarray
) -> tuple[None, np.ndarray]:
    found, is_gappy = np.full((4, *series.shape[:2], strip.shape[1]), np.nan), np.isnan(strip.sum(axis=0))
    # A few columns at a time, so that the copies in double precision stay small beside the strip.
    width = max(1, min(_SLAB_VALUES // (len(strip) + 8 * series.shape[0] * series.shape[1] ** 2), strip.shape[1] // 2))

    def fit(function: Callable[[Batch, np.ndarray], np.ndarray], batch: Batch, columns: np.ndarray) -> None:
        for start in range(0, len(columns), width):
            part = as_slice(columns[start : start + width])
            slab = strip[:, part].astype(float)
            found[..., part] = function(batch, (slab if together is None else _deviations(together, slab))[batch.rows])

    with np.errstate(divide="ignore", invalid="ignore"):
        fit(of_complete, whole, np.flatnonzero(~is_gappy))
        for span, columns in _by_span(record, whole, strip, np.flatnonzero(is_gappy)).items():
            fit(of_gappy, record.batch(series, np.frombuffer(span, bool)) if span else whole, np.array(columns))
    return None, found


def _by_span(record: _Record, whole: Batch, strip: np.ndarray, columns: np.ndarray) -> dict[bytes, list[int]]:
    """Columns with gaps, by the rows that their tests need: none is named where that is most of the `whole`.

    A station that starts late has a short record of its own, from whose residuals the fit has taken much more.
    """
    is_used, spans = np.zeros(len(strip), bool), dict[bytes, list[int]]()
    is_used[whole.rows] = True
    for column in columns:
        known = ~np.isnan(strip[:, column]) & is_used
        if (count := known.sum()) > _MOST_OF_RECORD * is_used.sum():
            spans.setdefault(b"", []).append(column)
        elif count > whole.series.shape[1] + 1:
            n_steps = count * (record.step.max() + 1) / len(strip)
            span = record.around(known, 2 ** int(np.log2(max(n_steps / 4, 1)))) & is_used
            spans.setdefault(span.tobytes() if span.sum() < _MOST_OF_RECORD * is_used.sum() else b"", []).append(column)
    return spans
