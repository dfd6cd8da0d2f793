"""How many neighbours of a held-out sample must stay out of the training, lest they teach the regression its answer."""

import numpy as np
import scipy.fft

from eofkit._coordinates.time.dates import YEAR
from eofkit._coordinates.time.samples import Samples
from eofkit._model.fixed_series import annual_harmonics, trends

_TOLERATED = 0.02  # a correlation that unrelated fields may get from the neighbours that remain


def needed_buffer(
    predictors: np.ndarray, targets: np.ndarray, n_fitted: int, samples: Samples, rows: np.ndarray
) -> int:
    """For series on these rows, of a regression that fits `n_fitted` coefficients to each target.

    A neighbour k steps away adds the product of both autocorrelations at lag k to each coefficient's covariance with
    the held-out value. The products are summed up to the first that chance could give. Those of two oscillations come
    back after each change of sign, and count for as long as they do so clearly.
    """
    step = samples.time_ranks(rows)
    n_steps = int(step.max()) + 1
    if not samples.is_ordered or n_steps < 8:
        return 0
    # No buffer keeps a trend or an annual cycle from being predicted.
    fixed = np.c_[np.ones(len(rows)), trends(samples, rows, 1)]
    if samples.dates and samples.is_subannual and np.ptp(samples.clock) > 2 * YEAR:
        fixed = np.c_[fixed, annual_harmonics(samples, rows, 6)]
    left, right = (_autocorrelation(each, fixed, rows // samples.n_steps, step) for each in (predictors, targets))
    is_clear = (np.minimum(left, right) > 0) & (left * right > 1 / len(rows))
    reach = first = max(int(np.logical_and.accumulate(is_clear).sum()), 1)
    chance = 2 * np.sqrt((2 * left[:first] @ left[:first] - 1) * (2 * right[:first] @ right[:first] - 1)) / len(rows)
    while len(returns := np.flatnonzero((left * right)[reach : reach + 2 * first + 1] > chance)):
        reach += returns[-1] + 1
    products = (left * right)[1:reach].clip(0)
    beyond = 2 * np.r_[np.cumsum(products[::-1])[::-1], 0]
    false_skill = beyond * np.sqrt(n_fitted / (len(rows) * (1 + beyond[0])))
    return min(int(np.argmax(false_skill <= _TOLERATED)), n_steps // 6)


def _autocorrelation(series: np.ndarray, fixed: np.ndarray, member: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The mean over the series, once they have lost the fit of the `fixed` ones."""
    rest, n_steps = series - fixed @ np.linalg.lstsq(fixed, series)[0], int(step.max()) + 1
    placed = np.zeros((member.max() + 1, n_steps, series.shape[1]))
    placed[member, step] = rest / np.maximum(np.linalg.norm(rest, axis=0), 1e-6 * np.linalg.norm(series, axis=0))
    power = np.abs(scipy.fft.rfft(placed, 2 * n_steps, axis=1)) ** 2
    return scipy.fft.irfft(power.sum(axis=0).mean(axis=1))[:n_steps]
