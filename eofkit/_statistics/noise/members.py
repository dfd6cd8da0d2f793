"""An ensemble without its forced signal: the members themselves, each shifted in time by its own amount."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.fft

from eofkit._methods.forced import moments
from eofkit._model.fixed_series import trends
from eofkit._model.seasonal_variance import class_means, variance_classes
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._statistics.monte_carlo import reordered

_FEWEST_ORDERS = 100  # among fewer, the members' true order would be drawn too often


@dataclass(frozen=True, eq=False)
class ShiftedMembers:
    """The first arrays number each row's member, its time, and its class of equal variance."""

    member: np.ndarray
    moment: np.ndarray
    classes: np.ndarray
    trend: np.ndarray  # (time, degree): orthonormal terms that each member has lost
    is_red: bool  # or else the rows are shuffled

    @staticmethod
    def of(prepared: Anomalies, dim: str, is_red: bool) -> "ShiftedMembers":
        samples, rows = prepared.preprocessing.samples, prepared.rows
        member = np.unique(samples.group_index([dim])[rows], return_inverse=True)[1]
        moment, degree = moments(samples, dim, rows), int(prepared.preprocessing.options.detrend or 0)
        trend = trends(samples, rows[np.unique(moment, return_index=True)[1]], degree)
        return ShiftedMembers(member, moment, variance_classes(samples, rows), trend, is_red)

    def draws(self, series: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """The series are shifted as white noise, and then get their spectrum back.

        Shifted as they are, they would jump where their ends meet, and regain a trend that each has lost.
        """
        deviations = series - class_means(series, self.moment)[self.moment]
        power = (self._transformed(deviations) ** 2).mean(axis=(0, 2))
        gain = np.sqrt(power / power.max().clip(1e-300) + 1e-6) if self.is_red else np.ones(len(power))
        white = self._filtered(series, 1 / gain)[self.member, self.moment]
        # Shifts by whole years would keep an annual cycle in the noise, though the members share it.
        in_cycle = class_means(series, self.classes)[self.classes].var(axis=0) / series.var(axis=0).clip(1e-300)
        has_cycle = in_cycle.max() > 0.1 + 3 * self.classes.max() / len(series)
        seasons = np.zeros_like(self.classes) if has_cycle else self.classes
        for _ in range(count):
            placed = self._filtered(reordered(white, self._order(seasons, rng), self.classes), gain)
            yield (placed - self.trend @ (self.trend.T @ placed))[self.member, self.moment]

    def _transformed(self, series: np.ndarray) -> np.ndarray:
        """Each member's cosine transform, as (member, frequency, series)."""
        placed = np.zeros((self.member.max() + 1, self.moment.max() + 1, series.shape[1]))
        placed[self.member, self.moment] = series
        return scipy.fft.dct(placed, axis=1, norm="ortho")

    def _filtered(self, series: np.ndarray, gain: np.ndarray) -> np.ndarray:
        """As (member, time, series)."""
        return scipy.fft.idct(self._transformed(series) * gain[:, None], axis=1, norm="ortho")

    def _order(self, seasons: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Members are more alike by chance in one season, whose patterns they share, so they move by whole years."""
        order, n_members = np.empty(len(seasons), int), self.member.max() + 1
        for rows in (np.flatnonzero(self.member == each) for each in range(n_members)):
            own = seasons[rows]
            years = np.flatnonzero((own == own[0]) & (own != np.roll(own, 1)))
            shifts = years if len(years) ** int(n_members - 1) >= _FEWEST_ORDERS else np.arange(len(rows))
            order[rows] = np.roll(rows, -rng.choice(shifts)) if self.is_red else rng.permutation(rows)
        return order
