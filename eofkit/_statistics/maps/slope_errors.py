"""The sampling variance of regression slopes, where the residuals are autocorrelated and their variance has a season.

A slope varies as much as the residuals do at the frequencies of the series, and in its seasons. That is measured in
each cell. The regression itself takes power from just those frequencies, and smoothing over their neighbours blurs a
red spectrum, so the measure is corrected by what both would do to red noise with the cell's lag-1 autocorrelation.
Its degrees of freedom are Satterthwaite's.

Each measure is a quadratic form in the residuals. It follows from the same form in the cell's own values, so one
Fourier transform of the field serves all series and lags.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg

from eofkit._coordinates.layout import scatter
from eofkit._coordinates.time.dates import YEAR
from eofkit._model.autocorrelation import Timeline, red_noise_autocorrelations
from eofkit._model.seasonal_variance import class_means
from eofkit._preprocessing.fitted import Preprocessing

# As shares of the record, and the degrees of freedom that each must leave. A long one follows decadal noise. A trend
# gets the fourth, unless the record is mostly breaks.
_LAG_WINDOWS = np.array([1 / 3, 1 / 6, 1 / 12, 1 / 20, 1 / 50, 1 / 200])
_ENOUGH_DEGREES = np.array([25, 25, 25, 8, 8, 0])
_BLOCKS_PER_TIME_SCALE, _FEWEST_BLOCKS = 4, 50
_CAUTION = 3  # standard errors of the lag-1 autocorrelation
# A short record hides persistence, so its lag-1 autocorrelation counts as higher by this over the number of steps.
_MARGIN = 2.5
_N_RED_NOISES = 12


class Measures(NamedTuple):
    """For each regression and each of its series, on the first two axes.

    There are five quadratic forms: the sum of squares of short block means, their lag-1 products, the power at the
    series' frequencies, and a weighted mean of squares and lag-1 products, in the series' seasons and in all rows.
    """

    spectral: np.ndarray  # (first three forms, frequency): weights on a periodogram
    of_squares: np.ndarray  # (last two forms, row)
    of_products: np.ndarray  # (last two forms, row but the last): of each row with the next
    applied: np.ndarray  # (form, series, row): each form's matrix times each of the regression's series
    products: np.ndarray  # (form, series, series): the series times those
    tables: np.ndarray  # (3, persistence): for red noise, the lag-1 autocorrelation, log correction, degrees of freedom

    def of_values(self, timeline: Timeline, values: np.ndarray) -> np.ndarray:
        """The forms, as (regression, series, form, column)."""
        squares = values**2
        size = squares.mean(axis=0) + 1e-300  # at unit variance, single precision is enough for the transform
        power = timeline.power((values / np.sqrt(size)).astype("f4"))
        seasonal = _product(self.of_squares, squares) + 2 * _product(self.of_products, values[:-1] * values[1:])
        return np.concatenate([_product(self.spectral, power) * size, seasonal], axis=2)

    def of_residuals(self, timeline: Timeline, values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The same without forming the residuals, from slopes as (regression, series, column)."""
        own = self.of_values(timeline, values)
        change = np.einsum("rsfij,rjc->rsfic", self.products, slopes) - 2 * _product(self.applied, values)
        return own + np.einsum("rsfic,ric->rsfc", change, slopes)

    def variances(self, forms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the slopes, and their degrees of freedom."""
        energy, lagged, in_band, in_season, in_all = np.moveaxis(forms, 2, 0)
        correction, degrees = np.empty((2, *energy.shape))
        for place in np.ndindex(energy.shape[:2]):
            persistences, *columns = self.tables[place]
            correction[place], degrees[place] = (
                np.interp(lagged[place] / energy[place], persistences, each) for each in columns
            )
        return np.abs(in_band * np.exp(correction) * in_season / in_all), degrees


def _product(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (weights.reshape(-1, len(values)) @ values).reshape(*weights.shape[:-1], -1)


@dataclass(frozen=True, eq=False)
class ResidualNoise:
    """What the regressions on some rows share."""

    fitted: Preprocessing
    timeline: Timeline
    classes: np.ndarray  # rows of one class share a variance
    segment: np.ndarray  # numbers the unbroken stretches of the rows, which are in order of time
    removed: np.ndarray  # (row, series) whose fit the cells have lost

    def measures(self, series: np.ndarray, paired: np.ndarray) -> Measures:
        """For series as (regression, series, row), which are centred where they are `paired` and zero elsewhere."""
        found = [self._measures(*each) for design in zip(series, paired, strict=True) for each in _targets(*design)]
        return Measures(*(np.reshape(each, (*series.shape[:2], *each[0].shape)) for each in zip(*found, strict=True)))

    def _measures(self, series: np.ndarray, paired: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """The slope is the cell's product with `weights`."""
        timeline, lags = self.timeline, self.timeline.lags
        spectrum = scipy.fft.rfft(self._averaged(weights[:, None]), timeline.size, axis=1)
        products = scipy.fft.irfft((np.abs(spectrum) ** 2).sum(axis=(0, 2)), timeline.size)
        tapered = self._tapered(products)
        block = self._block(tapered @ self._pairs / self._pairs[0] / products[0])
        within, between = (np.maximum(block - np.abs(lags - apart), 0) for apart in (0, block))
        kernels = np.array([within, between / 2, tapered])
        spectral = scipy.fft.rfft(kernels).real / timeline.size
        spectral[:, 1 : (timeline.size + 1) // 2] *= 2  # for the negative frequencies

        of_squares, of_products = self._seasonal(paired, weights)
        in_seasons = of_squares[:, None] * series
        in_seasons[..., :-1] += of_products[:, None] * series[:, 1:]
        in_seasons[..., 1:] += of_products[:, None] * series[:, :-1]
        in_time = [timeline.placement.T @ each for each in self._filtered(kernels, timeline.placed(series.T))]
        applied = np.array([*(each.T for each in in_time), *in_seasons])
        expected, degrees = self._for_red_noise(kernels, series)
        correction = np.log(self._autocorrelations @ products / expected[2])
        # False alarms come where the autocorrelation is low by chance, so the degrees are those of a higher one.
        by_block, n_blocks = self._persistences**block, min(self._pairs[0], self._counts.size / block)
        higher = by_block + _CAUTION * np.sqrt((1 - by_block**2) / n_blocks)
        degrees = np.interp(np.sign(higher) * np.abs(higher) ** (1 / block), self._persistences, degrees)
        degrees = 1 / (1 / degrees + of_squares[0] @ of_squares[0] - 1 / len(paired))  # the seasons have fewer rows
        lag_one = np.maximum.accumulate(expected[1] / expected[0]) - _MARGIN / self._pairs[0]
        tables = np.array([lag_one, correction, degrees])
        return spectral, of_squares, of_products, applied, applied @ series.T, tables

    def _tapered(self, products: np.ndarray) -> np.ndarray:
        """The series' lagged products under the longest lag window that leaves enough degrees of freedom."""
        lags = self.timeline.lags / self.timeline.n_steps
        # Breaks leave fewer pairs at some lags, in the residuals as in the series.
        unbroken = np.where(self._pairs > 0, (1 - lags) * self._pairs[0] / np.maximum(self._pairs, 1), 0)
        tapered = products * unbroken * np.exp(-0.5 * (lags / _LAG_WINDOWS[:, None]) ** 2)
        degrees = (products[0] * self._pairs[0]) ** 2 / (tapered**2 @ self._pairs)
        return tapered[np.argmax(degrees >= _ENOUGH_DEGREES)]

    def _seasonal(self, paired: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean squares of the slope's weights, and their mean lagged products: by season, and in all rows.

        Persistence has a season too: pressure anomalies last longest in winter.
        """
        classes = np.unique(self.classes[paired], return_inverse=True)[1]
        weights = weights / np.linalg.norm(weights)

        def means(values: np.ndarray) -> np.ndarray:
            by_season = scatter(class_means(values[paired], classes)[classes], np.flatnonzero(paired), len(paired))
            return np.array([np.nan_to_num(by_season), np.full(len(paired), values.mean())])

        squares, follows = means(weights**2), np.diff(self.segment) == 0
        products = means(np.r_[weights[:-1] * weights[1:] * follows, 0])[:, :-1]
        most = 0.45 * np.sqrt(squares[:, :-1] * squares[:, 1:]) * follows  # which keeps the forms positive
        return squares, np.clip(products, -most, most)

    def _block(self, time_scale: float) -> int:
        """The steps in a block, for a series that decorrelates in so many rows. Weather hides slow noise from lag 1.

        A block lasts about a year at most, since longer ones would take the curve of a forced response for noise.
        """
        samples = self.fitted.samples
        year = YEAR / samples.step if samples.dates else 1
        wanted = time_scale / np.mean(self._counts > 0) / _BLOCKS_PER_TIME_SCALE
        steps = min(wanted, self.timeline.n_steps / _FEWEST_BLOCKS, year)
        return 2 * int(steps / 2) + 1

    def _for_red_noise(self, kernels: np.ndarray, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the forms are expected to be, as (form, persistence), and the degrees of freedom of the last."""
        fixed, coloured = self._removed
        own = self._averaged(series.T).reshape(-1, len(series))
        own = _orthonormal(own / np.linalg.norm(own, axis=0).clip(1e-300), fixed)
        basis, coloured = np.hstack([fixed, own]), np.concatenate([coloured, self._coloured(own)], axis=2)
        formed = self._filtered(kernels, self._on_tracks(basis))

        def loss(columns: slice) -> np.ndarray:
            part, forms, reds = basis[:, columns], formed[..., columns], coloured[..., columns]
            both = np.tensordot(part.T @ forms, part.T @ reds, ((1, 2), (1, 2)))
            return 2 * np.tensordot(forms, reds, ((1, 2), (1, 2))) - both

        whole = kernels * self._pairs @ self._autocorrelations.T
        n_baselines = min(self.fitted.groups.size, len(basis) // self.timeline.n_steps)
        expected = whole - loss(slice(None)) - (n_baselines - 1) * loss(slice(fixed.shape[1]))
        expected[[0, 2]] = np.maximum(expected[[0, 2]], 1e-3 * np.abs(whole[[0, 2]]))
        return expected, self._degrees(kernels[2], basis)

    def _degrees(self, kernel: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Of a form in each red noise. Each frequency counts by the share that the removed `basis` leaves of it."""
        size, n_places = self.timeline.size, self._pairs[0]
        weights = scipy.fft.fft(kernel).real * scipy.fft.fft(self._autocorrelations * self._pairs / n_places).real
        removed = (np.abs(scipy.fft.fft(self._on_tracks(basis), size, axis=1)) ** 2).sum(axis=(0, 2)) / n_places
        left = np.clip(1 - removed, 0, 1)
        lagged = scipy.fft.ifft(weights * np.sqrt(left)).real
        return np.maximum((n_places * np.mean(weights * left, axis=1)) ** 2 / (lagged**2 @ self._pairs), 1)

    @cached_property
    def _persistences(self) -> np.ndarray:
        """The lag-1 autocorrelations of the red noises, up to the highest that so long a record can show.

        Higher ones would take the residuals of a smooth curve for noise that explains its rise.
        """
        most = 1 - 2 / max(self._pairs[0], 20)
        return np.tanh(np.linspace(np.arctanh(-0.6), np.arctanh(most), _N_RED_NOISES))

    @cached_property
    def _autocorrelations(self) -> np.ndarray:
        lags = self.timeline.lags
        return red_noise_autocorrelations(self.fitted, self._persistences, lags.max() + 1)[:, lags]

    @cached_property
    def _counts(self) -> np.ndarray:
        """How many rows share each place, as (track, step, 1)."""
        return self.timeline.placed(np.ones((len(self.classes), 1)))

    @cached_property
    def _pairs(self) -> np.ndarray:
        """How many pairs of occupied places lie each lag apart."""
        spectrum = scipy.fft.rfft(self._counts > 0, self.timeline.size, axis=1)
        return scipy.fft.irfft((np.abs(spectrum) ** 2).sum(axis=(0, 2)), self.timeline.size).round()

    @cached_property
    def _removed(self) -> tuple[np.ndarray, np.ndarray]:
        """An orthonormal basis of the removed series, as (place, series), and `_coloured` of it."""
        placed = self._averaged(self.removed).reshape(-1, self.removed.shape[1])
        basis = _orthonormal(placed / np.linalg.norm(placed, axis=0).clip(1e-300), placed[:, :0])
        return basis, self._coloured(basis)

    def _coloured(self, columns: np.ndarray) -> np.ndarray:
        """Times the correlation matrix of each red noise."""
        return self._filtered(self._autocorrelations, self._on_tracks(columns))

    def _filtered(self, kernels: np.ndarray, placed: np.ndarray) -> np.ndarray:
        """Convolved with each symmetric kernel, as (kernel, place, column), and zero where no row stands."""
        size, n_steps = self.timeline.size, self.timeline.n_steps
        spectrum = scipy.fft.rfft(placed, size, axis=1)
        found = [
            scipy.fft.irfft(spectrum * gain[:, None], size, axis=1)[:, :n_steps] * (self._counts > 0)
            for gain in scipy.fft.rfft(kernels).real
        ]
        return np.reshape(found, (len(kernels), self._counts.size, placed.shape[2]))

    def _averaged(self, values: np.ndarray) -> np.ndarray:
        return self.timeline.placed(values) / np.maximum(self._counts, 1)

    def _on_tracks(self, columns: np.ndarray) -> np.ndarray:
        return columns.reshape(*self._counts.shape[:2], columns.shape[1])


def _targets(series: np.ndarray, paired: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """A series that is constant in these rows has no slope, and any weights give its measures their shape."""
    paired = paired if paired.any() else ~paired
    return [(series, paired, weights if weights.any() else 1.0 * paired) for weights in np.linalg.pinv(series).T]


def _orthonormal(columns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A basis of what columns of unit length add to the orthonormal `others`."""
    left, sizes, _ = scipy.linalg.svd(columns - others @ (others.T @ columns), full_matrices=False)
    return left[:, sizes > 1e-6]
