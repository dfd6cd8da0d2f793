"""Whether a mode differs between windows of time by more than chance allows."""

from itertools import chain

import numpy as np

from eofkit._model.autocorrelation import Timeline, equivalent_persistence
from eofkit._model.fixed_series import trends
from eofkit._model.model import Model
from eofkit._model.seasonal_variance import class_means, variance_classes
from eofkit._statistics.blocks import block_length, captured
from eofkit._statistics.monte_carlo import p_value_of

_FEWEST_BLOCKS, _MOST_BLOCKS = 8, 300
_STEPS_PER_DEGREE, _MOST_DEGREES = 10, 6  # of the trend
_CAUTION = 3  # real noise is slower than red noise, and so more curved
_LEAST_KEPT = 0.3  # of the dependence, where its estimate is mostly noise


def change_p_values(
    model: Model, pcs: np.ndarray, scores: np.ndarray, inside: np.ndarray, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """A PC's products with itself and with the rest of the field give its variance and its pattern in any window.

    Blocks of them are shuffled in time, and the departures of the windows are compared with the real ones.
    """
    samples, rows = model.preprocessing.samples, model.rows
    step = samples.time_ranks(rows)
    classes, n_steps = variance_classes(samples, rows), int(step.max()) + 1
    timeline = Timeline.of(samples, rows)
    # A steady rise would pass for a change, and a curved one for persistence that hides any change.
    trend = trends(samples, rows, int(np.clip(n_steps // _STEPS_PER_DEGREE, 2, _MOST_DEGREES)))
    rises = trend.T @ np.c_[pcs, scores]
    leverage = (trend**2).sum(axis=1, keepdims=True)  # the fit takes most variance from the ends
    series = (np.c_[pcs, scores] - trend @ rises) / np.sqrt(1 - leverage)
    # Weather hides a slow part of a PC from lag 1.
    both = [equivalent_persistence(series, model.preprocessing, rows, all_lags=each) for each in (False, True)]
    persistence, p_value = np.abs(both).max(axis=0), []
    trend_draws = _with_chance_curves(rises, series, persistence, n_draws, rng)
    of_trend = _changes_of_trend(trend, inside)
    for mode, r in enumerate(persistence[: pcs.shape[1]]):
        pc, mixes = series[:, mode], _itself_and_the_rest(series, mode, pcs.shape[1])
        length = max(
            min(block_length(np.array([r**2]), n_steps), n_steps // _FEWEST_BLOCKS), 1 + n_steps // _MOST_BLOCKS
        )
        block = step * (n_steps // length) // n_steps
        products = pc[:, None] * (series @ mixes)
        means = class_means(products - class_means(products, classes)[classes], block)
        shares = class_means(inside.T.astype(float), block).T * np.bincount(block)
        shares /= shares.sum(axis=1, keepdims=True)
        kept, whole = (timeline.steps_per_sample(pc[:, None], each).item() for each in (length, np.inf))
        # The dependence across the blocks' edges.
        widened = means / np.sqrt(min(captured(np.array(r**2), length), max(kept / whole, _LEAST_KEPT)))
        shuffled = (widened[rng.permutation(len(means))] for _ in range(n_draws))
        sizes = np.array(
            [
                _sizes(shares @ blocks, own @ mixes, of_trend)
                for blocks, own in zip(chain([means], shuffled), trend_draws, strict=True)
            ]
        )
        p_value.append(min(_p_value(sizes[..., :2]), 2 * _p_value(sizes[..., 2:])))
    return np.array(p_value)


def _sizes(of_rest: np.ndarray, rises: np.ndarray, of_trend: np.ndarray) -> np.ndarray:
    """As (window, 6): the squared change in a PC's variance, and that in its pattern, with three kinds of trend.

    They are a line, a parabola and the whole polynomial, since the doubt about fine curves would hide other changes.
    `of_rest` is the change in the PC's covariances without the trend, and `rises` holds the trend's coefficients.
    """
    changes = [of_rest + rises[:n, 0] @ of_trend[:, :n, :n] @ rises[:n] for n in (1, 2, len(rises))]
    return np.hstack([np.c_[each[:, 0] ** 2, (each[:, 1:] ** 2).sum(axis=1)] for each in changes])


def _p_value(sizes: np.ndarray) -> float:
    """From (draw, window, measure), with the real ones first."""
    sizes = sizes / np.maximum(sizes[1:].mean(axis=0), 1e-300)
    # One window may stand out, or all may differ a little. The rarest measure counts, in the data and each draw.
    measures = np.cbrt(np.hstack([sizes.max(axis=1), sizes.mean(axis=1)]))
    rarity = ((measures - measures[1:].mean(axis=0)) / np.maximum(measures[1:].std(axis=0), 1e-9)).max(axis=1)
    return float(p_value_of(rarity[0], rarity[1:]))


def _itself_and_the_rest(series: np.ndarray, mode: int, n_pcs: int) -> np.ndarray:
    """The mixtures of PCs and scores that give one PC, and each score without its regression on that PC."""
    pc, mixes = series[:, mode], np.eye(series.shape[1])[:, [mode, *range(n_pcs, series.shape[1])]]
    mixes[mode, 1:] = -pc @ series[:, n_pcs:] / (pc @ pc)
    return mixes


def _with_chance_curves(
    rises: np.ndarray, series: np.ndarray, persistence: np.ndarray, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """As (draw, degree, series): the trend's coefficients, and then its slope with the curves of red noise."""
    root = np.linalg.qr(series, "r") * np.sqrt((1 + persistence) / (1 - persistence.clip(max=0.99)) / len(series))
    draws = _CAUTION * rng.standard_normal((n_draws + 1, len(rises), len(root))) @ root
    draws[0], draws[:, 0] = rises, rises[0]
    return draws


def _changes_of_trend(trend: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """As (window, degree, degree): how the covariances of the trend's terms differ between the windows."""
    covariances = np.array([np.cov(trend[each].T, bias=True) for each in inside])
    covariances[:, 0, 0] = 0  # a line has more variance in a longer period, though it is steady
    return covariances - covariances.mean(axis=0)
