"""Weather regimes: k-means clusters of the leading PCs' scores."""

from dataclasses import dataclass
from functools import partial
from typing import Unpack

import numpy as np
import xarray as xr

from eofkit._checks import whole_number
from eofkit._coordinates.axes import refuse_name
from eofkit._coordinates.layout import Layout, counting
from eofkit._errors import EofError, Option, counted
from eofkit._linalg.clusters import best_clusters, classifiability, nearest
from eofkit._methods.decomposition import report_breaks
from eofkit._methods.input import Input
from eofkit._methods.reduction import PcCount, centred_pcs, mean_pcs, recorded, reduced
from eofkit._model.model import Model, persistence
from eofkit._preprocessing.options import OptionValues
from eofkit._preprocessing.selection import select
from eofkit._progress import bar
from eofkit._storage.threads import serial_blas

MOST_REGIMES = 50


@dataclass(frozen=True)
class Partition:
    """The samples that have PCs, sorted into regimes. Here the regimes count from 0."""

    eofs: Model
    labels: np.ndarray  # on the rows of the EOFs
    patterns: np.ndarray  # (regime, cell)

    @property
    def axis(self) -> Layout:
        return counting("regime", np.arange(1, len(self.patterns) + 1), "regime number")

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels)

    @property
    def transition_counts(self) -> np.ndarray:
        """As (regime, regime one time step later), within unbroken segments."""
        fitted, count = self.eofs.preprocessing, len(self.patterns)
        earlier, later = fitted.samples.neighbours(self.eofs.rows)
        return np.bincount(self.labels[earlier] * count + self.labels[later], minlength=count**2).reshape(count, count)

    @property
    def spell_length(self) -> np.ndarray:
        """Every sample starts a spell, unless it follows one of the same regime. NaN if samples have no order."""
        fitted = self.eofs.preprocessing
        lengths = self.sizes / (self.sizes - np.diag(self.transition_counts))
        return lengths if fitted.samples.is_ordered else np.full_like(lengths, np.nan)

    def classify(self, pcs: np.ndarray) -> np.ndarray:
        """The regime whose centre is nearest to each row of PCs."""
        points = scores(self.eofs)
        centres = np.array([points[self.labels == regime].mean(axis=0) for regime in range(len(self.patterns))])
        return nearest((pcs - mean_pcs(self.eofs)) * np.sqrt(self.eofs.eigenvalues), centres)


def scores(eofs: Model) -> np.ndarray:
    """Distances between these are those between the truncated, weighted maps."""
    return centred_pcs(eofs) * np.sqrt(eofs.eigenvalues)


def regimes(source: Input, *, n_regimes: int = 4, n_pcs: float = 14, **options: Unpack[OptionValues]) -> Partition:
    """Sort the maps into weather regimes, by k-means on the scores of the leading PCs.

    The best of many starts is refined until no sample can be moved with gain. K-means finds clusters in any data:
    the result's `classifiability` tells whether these are more distinct than those of red noise.

    Parameters
    ----------
    n_regimes : int, default: 4
        The number of regimes, from 2 to 50.
    n_pcs : int or float, default: 14
        The number of leading PCs that are clustered, or the fraction of the variance that they must reach.
    {options}

    Returns
    -------
    Regimes
        Numbered from 1 by falling frequency, with their mean anomalies, spells and transitions.

    References
    ----------
    Michelangeli, P.-A., R. Vautard and B. Legras (1995). Weather regimes: Recurrence and quasi stationarity. Journal
    of the Atmospheric Sciences, 52, 1237-1256.

    Examples
    --------
    >>> import eofkit
    >>> found = eofkit.sample("sst").eof.regimes(n_regimes=3, n_pcs=4, deseason=True)
    >>> found.frequency.values.round(2)
    array([0.46, 0.33, 0.2 ])
    """
    parsed, wanted = source.options(options), PcCount.of(n_pcs)
    count = whole_number("n_regimes", n_regimes, 2)
    selection = select(source.fields, parsed)
    _require_samples(count, selection.analysed.size)
    whole_number("n_regimes", count, 2, MOST_REGIMES)
    refuse_name("regime", selection.names)
    with reduced(selection, wanted, parsed, "regimes") as (eofs, anomalies), serial_blas():
        _require_samples(count, len(eofs.rows))
        labels = _by_falling_frequency(scores(eofs), count, parsed.seed)
        if selection.samples.is_ordered:
            report_breaks(anomalies, "no spell or transition spans a break")
        shares = (labels == np.arange(count)[:, None]) / np.bincount(labels)[:, None]
        means = np.hstack(anomalies.store.scan(partial(_weighted_means, shares))[1])[:, anomalies.order].astype(float)
    patterns = means if eofs.centre is None else means + eofs.centre
    return Partition(recorded(eofs, "regimes", {"n_regimes": count, "n_pcs": len(eofs.numbers)}), labels, patterns)


def _require_samples(count: int, n_samples: int) -> None:
    if count > n_samples:
        raise EofError(
            Option("n_regimes", count), f" is more than the record's {counted(n_samples, 'sample')}. Lower it."
        )


def _by_falling_frequency(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    clusters = best_clusters(points, count, np.random.default_rng(seed))
    if clusters is None:
        raise EofError(
            Option("n_regimes", count), " is more than the number of different maps in the record. Lower it."
        )
    first_seen = np.unique(clusters.labels, return_index=True)[1]  # settles ties, whatever the seed
    return np.argsort(np.lexsort((first_seen, -clusters.sizes)))[clusters.labels]


def _weighted_means(shares: np.ndarray, strip: np.ndarray) -> tuple[None, np.ndarray]:
    return None, shares.astype(strip.dtype) @ strip


N_DRAWS = 99
CONFIDENCE = 0.95


@serial_blas()
def against_red_noise(partition: Partition) -> xr.DataArray:
    """Each draw replaces every PC by an AR(1) series with the same variance and lag-1 autocorrelation."""
    from scipy.signal import lfilter  # slow to load

    eofs, count = partition.eofs, len(partition.patterns)
    points, rng = scores(eofs), np.random.default_rng(eofs.preprocessing.options.seed)
    lag_ones = persistence(points, eofs.preprocessing.samples, eofs.rows).clip(-0.999, 0.999)
    index, draws = classifiability(points, count, rng), np.empty(N_DRAWS)
    with bar("drawing noise", N_DRAWS) as progress:
        for draw in range(N_DRAWS):
            shocks = rng.standard_normal(points.shape)
            shocks[1:] *= np.sqrt(1 - lag_ones**2)
            noise = np.column_stack([lfilter([1], [1, -r], each) for r, each in zip(lag_ones, shocks.T, strict=True)])
            noise = (noise - noise.mean(axis=0)) * points.std(axis=0) / noise.std(axis=0)
            draws[draw] = classifiability(noise, count, rng)
            progress.update()
    levels = {
        "red_noise": (draws.mean(), "mean classifiability of red noise"),
        "threshold": (np.quantile(draws, CONFIDENCE), f"level that {CONFIDENCE:.0%} of red noise stays under"),
        "p_value": ((1 + (~(draws < index - 1e-9)).sum()) / (N_DRAWS + 1), "chance of so high an index in red noise"),
    }
    coords = {name: ((), value, {"long_name": text, "units": "1"}) for name, (value, text) in levels.items()}
    attrs = {"long_name": "classifiability index", "units": "1", "n_draws": N_DRAWS}
    return xr.DataArray(index, coords, name="classifiability", attrs=attrs)
