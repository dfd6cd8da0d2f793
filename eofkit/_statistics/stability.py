"""Has a mode changed? Its pattern and its variance in windows of time, and a test against shuffled blocks of time."""

from functools import partial
from itertools import chain

import numpy as np
import scipy.optimize
import xarray as xr

from eofkit._checks import whole_number
from eofkit._errors import EofError, Option, notes, recording, warn
from eofkit._model.autocorrelation import Timeline, equivalent_persistence
from eofkit._model.model import Model
from eofkit._model.refitting import refitted
from eofkit._model.seasonal_variance import class_means, variance_classes
from eofkit._preprocessing.fitted import by_variable
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._statistics.blocks import block_length, captured
from eofkit._statistics.monte_carlo import MOST_DRAWS, p_value_of, seeds_for
from eofkit._statistics.windows import WindowLike, time_windows
from eofkit._storage.threads import serial_blas

_FURTHER_MODES = 14  # beyond the kept ones, among which a window's own EOFs are found
_FEWEST_BLOCKS, _MOST_BLOCKS = 8, 300
_UNEVEN_GAPS = 0.1
_LEAST_KEPT = 0.3  # of the dependence, where its estimate is mostly noise


@serial_blas()
@recording()
def stability(
    model: Model, field: object, window: WindowLike, *, n_draws: int, seed: int, memory: str | int | None
) -> xr.Dataset:
    model.require_real("stability")
    if model.method.is_lagged:
        raise EofError("stability does not apply to extended modes, whose patterns span time. Use those of .eof.fit().")
    n_draws = whole_number("n_draws", n_draws, 19, MOST_DRAWS)
    fitted, rng = model.preprocessing, np.random.default_rng(seeds_for(model, seed))
    windows = time_windows(fitted.samples, model.rows, window)
    n_maps = 2 * len(windows.inside) * len(model.numbers)
    with refitted(model, field, "stability", memory=memory, n_maps=n_maps, share=0.5) as prepared:
        pcs = model.pcs[model.rows]
        pcs = pcs - pcs.mean(axis=0) if fitted.options.center else pcs
        scores = _scores(prepared, pcs, int(model.numbers.max()) + _FURTHER_MODES, rng)
        # The whole record comes last, so that the windows are compared with a map that was made in the same way.
        inside = np.vstack([windows.inside, np.ones(len(pcs), bool)])
        series = [_series_in(model, rows, scores, pcs) for rows in inside]
        pieces = prepared.store.scan(partial(_maps, inside, series, bool(fitted.options.center)))[1]
        found = np.concatenate(pieces, axis=2)[..., prepared.order]
        is_testable = not windows.inside.all() and _has_even_gaps(prepared, windows.inside)
    found[..., np.isinf(fitted.scale)] = 0
    patterns, weights = found[:, :-1], fitted.metric**2
    if not model.method.is_plain or model.rotation:
        patterns = np.array([_like_the_fit(model, *each) for each in zip(series, patterns, strict=True)])
    sizes = np.einsum("wmc,wmc,c->wm", patterns, patterns, weights)
    shares = sizes / (found[:, -1] @ weights)[:, None]
    # The correlation is not centred, since a pattern's mean is a part of it.
    products = np.einsum("wmc,mc->wm", patterns[:-1], patterns[-1] * weights)
    correlation, patterns = products / np.maximum(np.sqrt(sizes[:-1] * sizes[-1]), 1e-300), patterns[:-1]
    p_value = _p_values(model, pcs, scores, windows.inside, n_draws, rng) if is_testable else pcs[0] * np.nan

    axes, text = windows.axis + model.mode_axis, "regression on the PC within the window"
    by_window = {
        "pattern_correlation": (correlation, "correlation with the whole record's pattern"),
        "variance_fraction": (shares[:-1] / shares[-1] * model.variance_fraction, "share of the window's variance"),
    }
    arrays = by_variable({"patterns": fitted.label(patterns, axes, "patterns", text)})
    arrays |= {
        name: axes.label(each, name, {"long_name": text, "units": "1"}) for name, (each, text) in by_window.items()
    }
    text = "probability of so large a change in any window, in pattern or variance, if the mode is steady"
    arrays["p_value"] = model.mode_axis.label(p_value, "p_value", {"long_name": text, "units": "1"})
    return xr.Dataset(arrays, attrs={"n_draws": n_draws, "seed": seed, "notes": notes()})


def _scores(prepared: Anomalies, pcs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The field on orthonormal maps that span the modes and most of its other variance. Two passes are enough."""
    matrix = prepared.matrix()
    start = np.c_[pcs, rng.standard_normal((len(pcs), max(min(count, prepared.max_rank) - pcs.shape[1], 0)))]
    basis = np.linalg.qr(matrix.product(start))[0]
    image = matrix.product(basis)
    squares, turn = np.linalg.eigh((basis.T @ image + image.T @ basis) / 2)
    kept = squares > (1e-6 if matrix.is_single else 1e-13) * squares[-1]
    return np.asarray(image @ turn[:, kept] / np.sqrt(squares[kept]))


def _series_in(model: Model, rows: np.ndarray, scores: np.ndarray, pcs: np.ndarray) -> np.ndarray:
    """The PCs of the window's own EOFs that best match the modes; for other kinds of mode, their PCs as they are."""
    directions = scores.T @ pcs
    directions /= np.linalg.norm(directions, axis=0)
    scores, pcs = (
        each[rows] - each[rows].mean(axis=0) * bool(model.preprocessing.options.center) for each in (scores, pcs)
    )
    if model.method.is_plain and not model.rotation:
        if int(model.numbers.max()) >= len(scores):
            raise EofError(f"A window of {len(scores)} samples has no mode {model.numbers.max()}. Select fewer modes.")
        vectors = np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, : len(scores) - 1]
        partner = scipy.optimize.linear_sum_assignment((directions.T @ vectors) ** 2, maximize=True)[1]
        own = scores @ vectors[:, partner]
        pcs = own * np.copysign(1, (own * pcs).sum(axis=0))
    return pcs / np.maximum(np.linalg.norm(pcs, axis=0), 1e-300)


def _maps(inside: np.ndarray, series: list[np.ndarray], center: bool, strip: np.ndarray) -> tuple[None, np.ndarray]:
    """As (window, mode, column): the regression on each series, and after the last mode the variance."""
    weights = np.zeros((len(inside), series[0].shape[1] + 1, len(strip)), strip.dtype)
    for own, rows, values in zip(weights, inside, series, strict=True):
        own[:, rows] = np.vstack([values.T, np.full(len(values), len(values) ** -0.5)]) / np.sqrt(len(values) - 1)
    found = (weights.reshape(-1, len(strip)) @ strip).reshape(*weights.shape[:2], -1).astype(float)
    squares = (inside / (inside.sum(axis=1, keepdims=True) - 1)).astype(strip.dtype) @ strip**2
    found[:, -1] = squares - center * found[:, -1] ** 2
    return None, found


def _like_the_fit(model: Model, series: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """From the regressions on single PCs to their multiple regression, where the whole record's patterns are that."""
    is_simple = model.method.is_coupled or np.allclose(model.pc_covariance, np.eye(len(maps)), atol=1e-4)
    return maps if is_simple else np.linalg.lstsq(series.T @ series, maps)[0]


def _has_even_gaps(prepared: Anomalies, inside: np.ndarray) -> bool:
    if not prepared.counts["filled_values"]:
        return True
    missing = prepared.record.gap_shares(prepared.order)[0][prepared.record_rows]
    shares = np.r_[inside @ missing / inside.sum(axis=1), missing.mean()]
    if np.ptp(shares) > _UNEVEN_GAPS:
        warn(
            f"Filled values make up {shares.min():.0%} to {shares.max():.0%} of a window. That would pass for a change,"
            " so the p-values are NaN. Fit with ",
            Option("gaps", "drop"),
            ".",
        )
    return bool(np.ptp(shares) <= _UNEVEN_GAPS)


def _p_values(
    model: Model, pcs: np.ndarray, scores: np.ndarray, inside: np.ndarray, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """A PC's products with itself and with the rest of the field give its variance and its pattern in any window.

    Blocks of them are shuffled in time, and the departures of the windows are compared with the real ones.
    """
    samples, rows = model.preprocessing.samples, model.rows
    step = samples.time_ranks(rows)
    classes, n_steps = variance_classes(samples, rows), int(step.max()) + 1
    timeline = Timeline.of(samples, rows)
    # A steady rise would pass for a change, or for persistence that hides any change.
    trend = np.linalg.qr(np.vander(step / n_steps, 3, increasing=True))[0][:, 1:]
    pcs, scores = (each - trend @ (trend.T @ each) for each in (pcs, scores))
    # Weather hides a slow part of a PC from lag 1.
    both = [equivalent_persistence(pcs, model.preprocessing, rows, all_lags=each) for each in (False, True)]
    persistence, p_value = np.abs(both).max(axis=0), []
    for pc, r in zip(pcs.T, persistence, strict=True):
        length = max(
            min(block_length(np.array([r**2]), n_steps), n_steps // _FEWEST_BLOCKS), 1 + n_steps // _MOST_BLOCKS
        )
        block = step * (n_steps // length) // n_steps
        products = pc[:, None] * np.c_[pc, scores - np.outer(pc, pc @ scores / (pc @ pc))]
        means = class_means(products - class_means(products, classes)[classes], block)
        shares = class_means(inside.T.astype(float), block).T * np.bincount(block)
        shares /= shares.sum(axis=1, keepdims=True)
        orders = chain([np.arange(len(means))], map(rng.permutation, [len(means)] * n_draws))
        sizes = np.array([_departures(shares @ means[order]) for order in orders])
        kept, whole = (timeline.steps_per_sample(pc[:, None], each).item() for each in (length, np.inf))
        # The dependence across the blocks' edges.
        sizes[1:] /= min(captured(np.array(r**2), length), max(kept / whole, _LEAST_KEPT))
        sizes /= np.maximum(sizes[1:].mean(axis=0), 1e-300)
        # One window may stand out, or all may differ a little. The rarest measure counts, in the data and each draw.
        measures = np.cbrt(np.c_[sizes.max(axis=1), sizes.mean(axis=1)])
        rarity = ((measures - measures[1:].mean(axis=0)) / np.maximum(measures[1:].std(axis=0), 1e-9)).max(axis=1)
        p_value.append(p_value_of(rarity[0], rarity[1:]))
    return np.array(p_value)


def _departures(by_window: np.ndarray) -> np.ndarray:
    """As (window, 2): the squared change in variance, and that in pattern."""
    return np.c_[by_window[:, 0] ** 2, (by_window[:, 1:] ** 2).sum(axis=1)]
