"""Shrinking a regression's forecasts to the skill that its hindcasts show.

A few decades say little about one cell, so each cell's skill is drawn towards the whole field's (empirical Bayes).
Years are the independent samples in every standard error here, since cells are not.
"""

from typing import NamedTuple

import numpy as np

# In standard errors: what the field's skill, and the differences between its cells, must exceed to count at all.
_COMMON_EVIDENCE, _LOCAL_EVIDENCE = 2, 4
_HIGHEST_CORRELATION = 0.99


class Shrinkage(NamedTuple):
    """For each cell: the factor on the regression's forecast, and the spread about it as a share of the climate's."""

    slope: np.ndarray
    spread: np.ndarray


def shrinkage(hindcast: np.ndarray, observed: np.ndarray, areas: np.ndarray, n_choices: int) -> Shrinkage:
    """From cross-validated anomalies as (sample, cell), of the best of so many choices. `observed` may have gaps."""
    count = np.maximum(np.count_nonzero(~np.isnan(observed), axis=0), 1)
    hindcast, observed = np.where(np.isnan(observed), 0, hindcast), np.nan_to_num(observed)
    size, climate = (np.sqrt((each**2).sum(axis=0) / count) for each in (hindcast, observed))
    per_size = 1 / np.where(size > 1e-9, size, np.inf)
    observed = observed / np.where(climate > 0, climate, np.inf)

    agreement, energy = (hindcast * observed) @ areas, hindcast**2 @ areas
    slope = max(agreement.sum(), 0) / max(energy.sum(), 1e-18)
    error = ((agreement - slope * energy) ** 2).sum()
    # The best of many choices looks better than it is.
    common = slope * size * _trusted(agreement.sum(), error * (_COMMON_EVIDENCE**2 + np.log(n_choices)))

    terms = hindcast * per_size / count
    weight = _local_weight(terms * (observed - slope * hindcast), areas)
    correlation = (common + weight * ((terms * observed).sum(axis=0) - common)).clip(0, _HIGHEST_CORRELATION)
    return Shrinkage(correlation * per_size, np.sqrt(1 - correlation**2))


def _local_weight(departures: np.ndarray, areas: np.ndarray) -> float:
    """The share that is real of the cells' departures from the common skill, given each year's part in them."""
    products = departures * areas @ departures.T
    noise = np.trace(products)
    np.fill_diagonal(products, 0)  # only what different years agree on is real
    real = products.sum() * _trusted(products.sum(), 2 * (products**2).sum() * _LOCAL_EVIDENCE**2)
    return float(real / (real + noise)) if real else 0.0


def _trusted(estimate: float, least_square: float) -> float:
    """The positive-part James-Stein factor, which is 0 for an estimate that is negative or too small."""
    return max(0.0, 1 - least_square / estimate**2) if estimate > 0 else 0.0
