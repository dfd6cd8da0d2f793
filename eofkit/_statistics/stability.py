"""Has a mode changed? Its pattern and its variance in windows of time."""

from functools import partial

import numpy as np
import scipy.optimize
import xarray as xr

from eofkit._checks import whole_number
from eofkit._errors import EofError, Option, notes, recording, warn
from eofkit._model.model import Model
from eofkit._model.refitting import refitted
from eofkit._preprocessing.fitted import by_variable
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._statistics.change_test import change_p_values
from eofkit._statistics.monte_carlo import MOST_DRAWS, seeds_for
from eofkit._statistics.windows import WindowLike, time_windows
from eofkit._storage.threads import serial_blas

_FURTHER_MODES = 14  # beyond the kept ones, among which a window's own EOFs are found
_UNEVEN_GAPS = 0.1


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
    p_value = change_p_values(model, pcs, scores, windows.inside, n_draws, rng) if is_testable else pcs[0] * np.nan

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
