"""Monte Carlo singular spectrum analysis (Allen and Smith 1996) of extended modes.

A mode's variance is divided by what red noise would put on the same pattern in space and time, so that a weak
oscillation can pass behind strong red noise. That noise is fitted to the whole field, which suits a weak oscillation,
and to the field without the mode and its neighbours, since a strong one passes for persistence. The rarer ratio counts.
Each field of noise is treated in just the same way.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.optimize

from eofkit._linalg.rows import Windows
from eofkit._model.autocorrelation import RedNoises
from eofkit._model.model import Model
from eofkit._statistics.monte_carlo import critical_value, p_value_of
from eofkit._statistics.noise.coherent import CoherentNoise
from eofkit._statistics.noise.red_noise import leading_series

# The field's leading PCs stand for it, and each is taken as an AR(1) series of its own.
_CHANNELS = 30
_ROUND_OFF = 1e-6
_FEWEST_MODES = 8
_SAME_MODE = 0.65  # the two modes of a pair may turn into each other, down to a correlation of 0.71
_CLEAREST = 1.5  # modes whose ratios are within this factor pass in one round
_PAIR = 0.75  # the correlation of what the two modes of one oscillation reconstruct


class _Spectrum(NamedTuple):
    maps: np.ndarray  # (cell, channel), orthonormal
    series: np.ndarray  # (window, mode)
    vectors: np.ndarray  # (mode, lag, channel)
    components: np.ndarray  # (mode, row, channel): what each mode reconstructs
    log_ratios: np.ndarray  # (fit of the noise, mode)


@dataclass(frozen=True, eq=False)
class _Embedding:
    windows: Windows
    lags: np.ndarray
    pairs: tuple[np.ndarray, np.ndarray]
    noises: RedNoises
    n_channels: int

    def spectrum(self, field: np.ndarray, count: int) -> _Spectrum:
        squares, pcs = leading_series(field, self.n_channels)
        pcs = pcs * (squares > _ROUND_OFF * squares[0])  # beyond the field's rank
        channels = pcs * np.sqrt(squares)
        lagged = self._lagged(channels)
        vectors = leading_series(lagged.T, count + 1)[1]  # the last mode's partner may be the next
        series, parts = lagged @ vectors, vectors.T.reshape(count + 1, len(self.lags), -1)
        components = self._components(series, parts)
        # Of a field with few modes, hardly anything would be left to fit the noise to.
        removed = components * bool(np.count_nonzero(pcs.any(axis=0)) * len(self.lags) >= _FEWEST_MODES)
        rests = [channels - removed[max(mode - 1, 0) : mode + 2].sum(axis=0) for mode in range(count)]
        expected = [list(map(self._for_noise_like, each, parts)) for each in ([channels] * count, rests)]
        log_ratios = np.log((series[:, :count] ** 2).mean(axis=0) + 1e-30) - np.log(np.add(expected, 1e-30))
        maps = field.T @ pcs / np.sqrt(np.maximum(squares, 1e-30))
        return _Spectrum(maps, series[:, :count], parts[:count], components[:count], log_ratios)

    def reconstruction(self, field: np.ndarray, maps: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """The part of any field that lies on some modes of a `_Spectrum`."""
        series = self._lagged(field @ maps) @ vectors.reshape(len(vectors), -1).T
        return np.asarray(self._components(series, vectors).sum(axis=0) @ maps.T)

    def _lagged(self, channels: np.ndarray) -> np.ndarray:
        return np.hstack([self.windows.apply(channels, lag) for lag in range(len(self.lags))])

    def _components(self, series: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        components = np.zeros((len(vectors), self.windows.n_rows, vectors.shape[2]), series.dtype)
        for lag, rows in enumerate(self.windows.rows):
            components[:, rows] += series.T[:, :, None] * vectors[:, None, lag]
        components /= np.maximum(np.bincount(self.windows.rows.ravel(), minlength=self.windows.n_rows), 1)[:, None]
        return components

    def _for_noise_like(self, channels: np.ndarray, vector: np.ndarray) -> float:
        """The variance along a vector, as (lag, channel), of red noise that is fitted to each channel."""
        earlier, later = self.pairs
        variance = np.maximum((channels**2).mean(axis=0), 1e-30)
        lag_one = (channels[earlier] * channels[later]).sum(axis=0) / max(len(earlier), 1) / variance
        correlations = self.noises.like(lag_one)[:, np.abs(self.lags[:, None] - self.lags)]
        return float(variance @ (vector.T[:, None] @ correlations @ vector.T[:, :, None]).ravel())


def monte_carlo_ssa(
    model: Model, noise: CoherentNoise, n_draws: int, alpha: float, seeds: np.random.SeedSequence
) -> tuple[np.ndarray, np.ndarray]:
    """For each mode, the threshold as a multiple of its eigenvalue, and a p-value that allows for the other modes.

    The clearest modes that pass are taken out of the field, and the rest are tested against new noise. That takes
    the noise of their band with them, so each draw loses its part on those modes too.
    """
    assert model.spectrum is not None
    fitted, rows, count = noise.prepared.preprocessing, noise.prepared.rows, model.spectrum.shape[1] - 1
    windows = model.method.row_map(fitted, rows)
    assert isinstance(windows, Windows)
    noises = RedNoises.of(fitted, max(int(model.lags[-1]) + 1, 2), is_red=noise.is_red)
    n_channels = min(max(_CHANNELS, count), len(noise.cells), noise.prepared.max_rank)
    embedding = _Embedding(windows, model.lags, fitted.samples.neighbours(rows), noises, n_channels)
    first = own = embedding.spectrum(noise.field(), count)
    threshold, p_value, left, least = np.ones(count), np.ones(count), np.arange(count), 0.0
    removed: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(count):
        own_threshold, own_p_value = _against_noise(embedding, own, removed, noise, n_draws, alpha, seeds)
        passes = (own_p_value <= alpha) & (own_threshold <= _CLEAREST * own_threshold.min())
        for mode, other in _pairs(own.components):
            if passes[mode] != passes[other]:
                passes[[mode, other]] = True
                for values in (own_threshold, own_p_value):
                    values[[mode, other]] = values[[mode, other]].min()
        partner, correlation = _matched(own.series, first.series[:, left])
        # What a reconstruction leaves of an oscillation may pass too, and is none of the modes.
        is_decided = passes & (correlation > _SAME_MODE) if passes.any() else ~passes
        decided = left[partner[is_decided]]
        threshold[decided], p_value[decided] = own_threshold[is_decided], np.maximum(own_p_value[is_decided], least)
        left, least = np.setdiff1d(left, decided), p_value[decided].max(initial=least)
        if not len(left):
            break
        removed.append((own.maps, own.vectors[passes]))
        noise = noise.without(own.components[passes].sum(axis=0) @ own.maps.T)
        own = embedding.spectrum(noise.field(), len(left))
    partner = _matched(model.pcs[rows[windows.rows[0]]], first.series)[0]
    return threshold[partner], p_value[partner]


def _pairs(components: np.ndarray) -> list[tuple[int, int]]:
    """Neighbouring modes that are one oscillation, and so stand or fall together."""
    flat = components.reshape(len(components), -1)
    flat = flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-30)
    with_next = np.r_[0, (flat[:-1] * flat[1:]).sum(axis=1), 0]
    is_pair = with_next[1:-1] > np.maximum(np.maximum(with_next[:-2], with_next[2:]), _PAIR)
    return [(int(mode), int(mode) + 1) for mode in np.flatnonzero(is_pair)]


def _matched(series: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A different one of the others for each series, and their correlation."""
    sizes = np.outer(np.linalg.norm(series, axis=0), np.linalg.norm(others, axis=0))
    correlation = np.abs(series.T @ others) / np.maximum(sizes, 1e-30)
    own, partner = scipy.optimize.linear_sum_assignment(correlation**2, maximize=True)
    return partner, correlation[own, partner]


def _against_noise(
    embedding: _Embedding,
    own: _Spectrum,
    removed: list[tuple[np.ndarray, np.ndarray]],
    noise: CoherentNoise,
    n_draws: int,
    alpha: float,
    seeds: np.random.SeedSequence,
) -> tuple[np.ndarray, np.ndarray]:
    """Each mode against the one that stands out most in a draw.

    Red noise in each cell misses a red pattern amid white noise. Red noise in each PC misses that the leading PCs of
    many red cells are almost waves. So a mode must stand out of both.
    """

    def log_ratios(field: np.ndarray) -> np.ndarray:
        for maps, vectors in removed:
            field = field - embedding.reconstruction(field, maps, vectors)
        return embedding.spectrum(field, len(own.components)).log_ratios

    thresholds, p_values = [], []
    for draw, seed in zip((noise.drawing(), noise.drawing(own.maps)), seeds.spawn(2), strict=True):
        null = noise.measured(draw, log_ratios, n_draws, seed)
        mean, spread = null.mean(axis=0), null.std(axis=0) + 1e-9
        largest = ((null - mean) / spread).max(axis=(1, 2))
        thresholds.append(np.exp(mean + critical_value(largest, alpha) * spread - own.log_ratios).min(axis=0))
        p_values.append(p_value_of(((own.log_ratios - mean) / spread).max(axis=0), largest[:, None]))
    return np.max(thresholds, axis=0), np.max(p_values, axis=0)
