"""Intervals for eigenvalues and patterns, from moving blocks of the PCs."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.special
import xarray as xr

from eofkit._checks import fraction, parse_seed, whole_number
from eofkit._errors import EofError, Option, notes, notice, recording
from eofkit._methods.decomposition import Truncation, leading
from eofkit._model.autocorrelation import equivalent_persistence
from eofkit._model.model import Model
from eofkit._model.refitting import refitted
from eofkit._preprocessing.fitted import by_variable
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._progress import bar
from eofkit._statistics.blocks import block_length, captured
from eofkit._statistics.monte_carlo import MOST_DRAWS
from eofkit._storage.threads import serial_blas

# The draws' eigenproblems are solved among this many more modes than were kept, if the budget allows.
_FURTHER_MODES, _FEWEST_FURTHER_MODES = 60, 10
# What the solver holds for each mode that it finds.
_BYTES_PER_SAMPLE, _BYTES_PER_CELL = 120, 24


@serial_blas()
@recording()
def bootstrap(
    model: Model, field: object, n_draws: int, confidence: float, block: int | None, seed: int, memory: str | int | None
) -> xr.Dataset:
    model.require_eigenvectors("bootstrap", plain=True)
    model.require_real("bootstrap")
    n_draws, confidence = whole_number("n_draws", n_draws, 10, MOST_DRAWS), fraction("confidence", confidence)
    n_rows, count = len(model.rows), int(model.numbers.max())
    if n_rows < 8:
        raise EofError(f"A bootstrap needs at least 8 samples, and there are {n_rows}. Use north() instead.")
    rng, kept = np.random.default_rng(parse_seed(seed)), model.numbers - 1
    block = None if block is None else whole_number("block", block, 1, n_rows // 2)
    with refitted(model, field, "bootstrap", memory=memory, n_maps=2 * count, share=0.5) as prepared:
        scores = _scores(prepared, count)
        persistence = equivalent_persistence(scores[:, :count], model.preprocessing, prepared.rows)
        block = block or block_length(persistence, n_rows)
        eigenvalues, spread = _draw(
            prepared, scores, kept, _Blocks(block, np.concatenate(prepared.segments()), rng), n_draws
        )
        # A filled value varies with the modes alone, and a cell's pattern rests on its other values.
        if prepared.counts["filled_values"]:
            spread /= 1 - prepared.record.gap_shares(prepared.order)[1]

    # Blocks are few, and miss the dependence across their edges: the first widens the quantile, the second the spread.
    quantile = scipy.special.stdtrit(max(1.5 * n_rows / block - 1, 2), (1 + confidence) / 2)
    own = np.abs(persistence[kept])
    reach = quantile / np.sqrt((1 - block / n_rows) * captured(own**2, block))
    factor = np.exp(reach * np.log(eigenvalues).std(axis=0, ddof=1))
    arrays: dict[str, Any] = {}
    for side, sign in (("lower", -1), ("upper", 1)):
        text = f"{side} end of the {confidence:.0%} interval"
        arrays[f"eigenvalue_{side}"] = model.mode_axis.label(
            model.eigenvalues * factor**sign, None, {"long_name": text}
        )
        maps = model.preprocessing.label(
            model.patterns[:, 0] + sign * reach[:, None] * spread, model.mode_axis, side, text
        )
        arrays |= by_variable({f"pattern_{side}": maps})
    attrs = {"n_draws": n_draws, "confidence": confidence, "block": block, "seed": seed, "notes": notes()}
    return xr.Dataset(arrays, attrs=attrs)


class _Blocks(NamedTuple):
    """Circular blocks of the analysed samples, which carry the fit's filter and months with them."""

    length: int
    in_time: np.ndarray  # the rows, in order of time
    rng: np.random.Generator

    def counts(self) -> np.ndarray:
        """How often a new draw holds each row."""
        n_rows = len(self.in_time)
        starts = self.rng.integers(n_rows, size=(-(-n_rows // self.length), 1))
        return np.bincount(self.in_time[(starts + np.arange(self.length)).ravel()[:n_rows] % n_rows], minlength=n_rows)


def _scores(prepared: Anomalies, count: int) -> np.ndarray:
    """The scores of the kept modes and of further ones."""
    n_rows, n_cells = prepared.store.shape
    affordable = prepared.store.budget // (_BYTES_PER_SAMPLE * n_rows + _BYTES_PER_CELL * n_cells)
    further = int(np.clip(affordable - count, _FEWEST_FURTHER_MODES, _FURTHER_MODES))
    if further < _FURTHER_MODES and count + further < prepared.max_rank:
        notice(
            f"To keep to the budget, each draw is solved among {count + further} modes instead of"
            f" {count + _FURTHER_MODES}, which may narrow the intervals a little. For more, raise ",
            Option("memory"),
            ".",
        )
    svd = leading(prepared, prepared.matrix(), Truncation(variance=1.0), most=count + further)
    return svd.left * svd.values


def _draw(
    prepared: Anomalies, scores: np.ndarray, kept: np.ndarray, blocks: _Blocks, n_draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's eigenvalues, and the standard deviation of the draws' patterns. One pass serves a batch of draws."""
    store, center = prepared.store, bool(prepared.preprocessing.options.center)
    draw_bytes = 8 * max(len(kept) * store.n_rows, 4 * max(store.widths))
    batch = int(np.clip(store.budget // 4 // draw_bytes, 1, n_draws))
    eigenvalues, weights = np.empty((n_draws, len(kept))), np.empty((len(kept), batch, store.n_rows), store.dtype)
    mean, squares = np.zeros((2, len(kept), store.shape[1]))
    with bar("resampling", n_draws) as progress:
        for done in range(0, n_draws, batch):
            size = min(batch, n_draws - done)
            for draw in range(size):
                eigenvalues[done + draw], weights[:, draw] = _resampled(scores, blocks.counts(), kept, center)
                progress.update()
            own_mean, variance = np.concatenate(store.scan(partial(_pattern_moments, weights[:, :size]))[1], axis=2)
            squares += size * variance + (own_mean - mean) ** 2 * done * size / (done + size)
            mean += (own_mean - mean) * size / (done + size)
    return eigenvalues, np.sqrt(squares / (n_draws - 1))[:, prepared.order]


def _resampled(scores: np.ndarray, counts: np.ndarray, kept: np.ndarray, center: bool) -> tuple[np.ndarray, np.ndarray]:
    """A draw's eigenvalues, and the weights on the samples that give its patterns, as (mode, sample)."""
    n_rows = len(scores)
    centred = scores - (counts @ scores) / n_rows if center else scores
    values, vectors = np.linalg.eigh((centred.T * counts) @ centred / (n_rows - 1))
    partner = scipy.optimize.linear_sum_assignment(vectors[: kept.max() + 1] ** 2, maximize=True)[1][kept]
    eigenvalues = np.maximum(values[partner], 1e-12 * values[-1])
    mixes = vectors[:, partner] * np.copysign(1, vectors[kept, partner]) / np.sqrt(eigenvalues)
    return eigenvalues, (centred @ mixes).T * counts / (n_rows - 1)


def _pattern_moments(weights: np.ndarray, strip: np.ndarray) -> tuple[None, np.ndarray]:
    """The mean and the variance over the draws, as (moment, mode, column)."""
    patterns = (own @ strip for own in weights)
    return None, np.stack(
        [(each.mean(axis=0, dtype=float), each.var(axis=0, dtype=float)) for each in patterns], axis=1
    )
