"""The three categories of a seasonal forecast, and the scores of their probabilities."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from eofkit._coordinates.layout import Layout

CATEGORIES = Layout(
    ("category",),
    (3,),
    {"category": xr.Variable("category", np.array(["below", "normal", "above"]), {"long_name": "tercile category"})},
)


def quantile(ordered: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """Of each sorted column, with that expected share (Weibull's). Sorting is far quicker than `np.quantile`."""
    count, columns = np.count_nonzero(~np.isnan(ordered), axis=0), np.arange(ordered.shape[1])
    place = np.clip(shares * (count + 1) - 1, 0, np.maximum(count - 1, 0))
    low, high = ordered[place.astype(int), columns], ordered[np.ceil(place).astype(int), columns]
    return low + place % 1 * (high - low)


def tercile_edges(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For sorted columns, as (edge, cell): the terciles, and how often a value lies at or below each.

    That is a third and two thirds, unless many values are equal.
    """
    count, highest = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0), 1), np.fmax.reduce(ordered)
    edges, shares = np.empty((2, ordered.shape[1]), ordered.dtype), np.empty((2, ordered.shape[1]))
    for index, third in enumerate((1 / 3, 2 / 3)):
        tercile = quantile(ordered, third).astype(ordered.dtype)
        is_tied = (ordered == tercile).sum(axis=0) > 1
        # Equal values count as below the edge, unless they are the highest of several, as with full ice cover.
        is_top = (tercile == highest) & (ordered[0] < highest)
        edges[index] = np.where(is_top, np.nextafter(tercile, -np.inf), tercile)
        shares[index] = np.where(is_tied, (ordered <= edges[index]).sum(axis=0) / count, third)
    return edges, np.maximum.accumulate(shares)


def ranked_probability_score(at_or_below: Iterable[np.ndarray], category: np.ndarray) -> np.ndarray:
    """Each cell's sum, from the probability below each edge and the observed category or NaN, as (sample, cell)."""
    misses = sum((probability - (category <= edge)) ** 2 for edge, probability in enumerate(at_or_below))
    return np.where(np.isnan(category), 0, misses).sum(axis=0)


def roc_area(probability: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """Each cell's chance that an event had a higher probability than a non-event. `happened` is 1, 0 or NaN."""
    from scipy.stats import rankdata  # slow to import

    ranks = rankdata(np.where(np.isnan(happened), np.inf, probability), axis=0)
    n_events, n_others = (happened == 1).sum(axis=0), (happened == 0).sum(axis=0)
    wins = (ranks * (happened == 1)).sum(axis=0) - n_events * (n_events + 1) / 2
    return wins / np.where(n_events * n_others > 0, n_events * n_others, np.nan)
