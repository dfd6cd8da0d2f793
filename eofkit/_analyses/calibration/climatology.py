"""The target's distribution in each cell: its normal scores, its terciles, and the way back to its units."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from eofkit._analyses.forecasts.categories import quantile, tercile_edges
from eofkit._coordinates.quantity import Quantity
from eofkit._coordinates.units import conversion

_RAIN = re.compile(r"rain|precip|prcp|lluvia|pluie|chuva|^(rr|pcp|ppt|rfe?)\b", re.IGNORECASE)
_NOT_RAIN = re.compile(r"terrain|(?<![a-z])(d|g|s?t)rain", re.IGNORECASE)
_DEPTH = re.compile(r"mm(\s*/?\s*(d|day|month|season|year)(-1)?)?")
_BOUNDED = ("snow", "sea ice cover", "cloud cover")
# A season is dry with less than this share of the domain's mean.
_TRACE = 0.01
# A forecast's mean is that of so many equally likely outcomes.
_OUTCOMES = ndtri((np.arange(15) + 0.5) / 15)
_OUTCOMES /= _OUTCOMES.std()


def is_rain(quantity: Quantity) -> bool:
    described = f"{quantity.name} {quantity.attrs.get('long_name', '')}"
    is_named = bool(_RAIN.search(_NOT_RAIN.sub("", described)) or _DEPTH.fullmatch(quantity.units or ""))
    return quantity.kind == "precipitation" or (quantity.kind is None and is_named)


def is_amount(quantity: Quantity, values: np.ndarray) -> bool:
    """Whether it is bounded by zero. Regridding leaves a little negative rain, and an index of rain has much."""
    known = values[~np.isnan(values)]
    if is_rain(quantity) or quantity.kind in _BOUNDED:
        return bool(np.mean(known < 0) < 0.1)
    return bool(0 <= known.min() < 0.25 * known.mean()) and not conversion(quantity.units or "1", "K")


def upper_limit(quantity: Quantity, values: np.ndarray) -> float:
    """Full cover, as a fraction or in percent."""
    if quantity.kind not in ("sea ice cover", "cloud cover"):
        return np.inf
    return 1.0 if np.nanmax(values) < 1.01 and quantity.units != "%" else 100.0


def usually_dry(values: np.ndarray) -> np.ndarray:
    """The cells that are so in more than half of their samples."""
    return (values <= _TRACE * np.nanmean(values)).sum(axis=0) > np.count_nonzero(~np.isnan(values), axis=0) / 2


def is_skewed(values: np.ndarray) -> bool:
    """Whether the typical cell is more so than a sample of normal values would be."""
    centred = values - np.nanmean(values, axis=0)
    variance = np.nanmean(centred**2, axis=0)
    skewness = np.nanmean(centred**2 * centred, axis=0) / np.where(variance > 0, variance, 1) ** 1.5
    return bool(np.median(np.abs(skewness)) > max(0.5, 1.3 * np.sqrt(6 / len(values))))


@dataclass(frozen=True)
class Climatology:
    """From training anomalies as (sample, cell), which may have gaps."""

    values: np.ndarray
    in_base: np.ndarray  # the samples that define the terciles
    is_transformed: bool

    @cached_property
    def _ordered(self) -> np.ndarray:
        return np.sort(self.values, axis=0)

    @cached_property
    def _count(self) -> np.ndarray:
        return np.maximum(np.count_nonzero(~np.isnan(self.values), axis=0), 1)

    @cached_property
    def mean(self) -> np.ndarray:
        return np.nansum(self.values, axis=0) / self._count

    @cached_property
    def _deviation(self) -> np.ndarray:
        deviation = np.sqrt(np.nansum((self.values - self.mean) ** 2, axis=0) / np.maximum(self._count - 1, 1))
        return np.where(self._ordered[0] < np.fmax.reduce(self._ordered), deviation, np.inf)

    @cached_property
    def scores(self) -> np.ndarray:
        """The values as standard normal ones, and 0 in a gap."""
        if not self.is_transformed:
            return np.nan_to_num((self.values - self.mean) / self._deviation)
        from scipy.stats import rankdata  # slow to import

        ranks = rankdata(np.where(is_gap := np.isnan(self.values), np.inf, self.values), axis=0)
        return ndtri(np.where(is_gap, 0.5, (ranks - 0.5) / self._count))

    @cached_property
    def _terciles(self) -> tuple[np.ndarray, np.ndarray]:
        return tercile_edges(self._ordered if self.in_base.all() else np.sort(self.values[self.in_base], axis=0))

    @property
    def usual(self) -> np.ndarray:
        """The categories' probabilities with no forecast, as (category, cell)."""
        return np.diff(self._shares, axis=0, prepend=0, append=1)

    @cached_property
    def _shares(self) -> np.ndarray:
        """At or below each tercile. A shift since the base period is the climate's, and no skill of a model."""
        edges, shares = self._terciles
        return shares if self.in_base.all() else (self.values[:, None] <= edges).sum(axis=0) / self._count

    def category(self, values: np.ndarray) -> np.ndarray:
        """0, 1 or 2, and NaN in a gap."""
        edges = self._terciles[0]
        return np.where(np.isnan(values + edges[0]), np.nan, (values[:, None] > edges).sum(axis=1))

    def probability(self, score: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """As (sample, category, cell), for normal forecasts of the scores. With a spread of 1, there is no skill."""
        edges = self._terciles[0]
        normal = ndtri(self._shares.clip(0.5 / self._count, 1 - 0.5 / self._count))
        if not self.is_transformed:  # a sharp forecast must meet the very edge that the outcome is judged by
            normal += (1 - spread**2) * (np.nan_to_num((edges - self.mean) / self._deviation) - normal)
        return np.diff(ndtr((normal - score[:, None]) / spread), axis=1, prepend=0, append=1)

    def expected(self, score: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """The mean of each such forecast, as an anomaly in the field's units."""
        if not self.is_transformed:
            return self.mean + score * np.where(np.isinf(self._deviation), 0, self._deviation)
        outcomes = self._in_units(score + spread * _OUTCOMES[:, None, None]).mean(axis=0)
        return outcomes + self._missed_by_outcomes

    @cached_property
    def _missed_by_outcomes(self) -> np.ndarray:
        """So that a forecast without skill is the mean itself."""
        return self.mean - self._in_units(_OUTCOMES[:, None]).mean(axis=0)

    def _in_units(self, scores: np.ndarray) -> np.ndarray:
        return quantile(self._ordered, (ndtr(scores) * self._count + 0.5) / (self._count + 1))
