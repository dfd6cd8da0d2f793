"""Intervals for eigenvalues and patterns, from moving blocks of the PCs."""

from functools import partial
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special
import xarray as xr

from eofkit._checks import fraction, parse_seed, whole_number
from eofkit._errors import EofError, recording
from eofkit._methods.decomposition import Truncation, leading
from eofkit._model.model import Model, persistence
from eofkit._model.refitting import refitted
from eofkit._progress import bar
from eofkit._storage.threads import serial_blas

# The draws' eigenproblems are solved among this many more modes than were kept.
_FURTHER_MODES = 60


@serial_blas()
@recording()
def bootstrap(
    model: Model, field: Any, n_draws: int, confidence: float, block: int | None, seed: int, memory: str | int | None
) -> xr.Dataset:
    model.require_eigenvectors("bootstrap", plain=True)
    model.require_real("bootstrap")
    n_draws, confidence = whole_number("n_draws", n_draws, 10), fraction("confidence", confidence)
    n_rows, count = len(model.rows), int(model.numbers.max())
    if n_rows < 8:
        raise EofError(f"A bootstrap needs at least 8 samples, and there are {n_rows}. Use north() instead.")
    rng = np.random.default_rng(parse_seed(seed))
    with refitted(model, field, "bootstrap", memory, count + _FURTHER_MODES) as prepared:
        svd = leading(prepared, prepared.matrix(), Truncation(variance=1.0), most=count + _FURTHER_MODES)
        memories = persistence(svd.left[:, :count], model.preprocessing, prepared.rows)
        block = _block_length(memories, n_rows) if block is None else whole_number("block", block, 1, n_rows // 2)
        in_time = np.concatenate(prepared.runs())
        starts = rng.integers(n_rows, size=(n_draws, -(-n_rows // block), 1))
        draws = in_time[(starts + np.arange(block)).reshape(n_draws, -1)[:, :n_rows] % n_rows]
        eigenvalues, recipes = _resampled(
            svd.left * svd.values,
            draws,
            model.numbers - 1,
            bool(model.preprocessing.options.center),
            prepared.store.dtype,
        )
        spread = np.hstack(prepared.store.scan(partial(_pattern_spread, recipes))[1])[:, prepared.order]

    # Blocks are few, and miss the dependence across their edges: the first widens the quantile, the second the spread.
    quantile = scipy.special.stdtrit(max(1.5 * n_rows / block - 1, 2), (1 + confidence) / 2)
    own = np.abs(memories[model.numbers - 1])
    reach = quantile / np.sqrt((1 - block / n_rows) * _captured(own**2, block))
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
        named = maps.data_vars.items() if isinstance(maps, xr.Dataset) else [("", maps)]
        arrays |= {f"{name}_pattern_{side}".lstrip("_"): array for name, array in named}
    return xr.Dataset(arrays, attrs={"n_draws": n_draws, "confidence": confidence, "block": block, "seed": seed})


def _block_length(memories: np.ndarray, n_rows: int) -> int:
    """The length of least mean squared error for an AR(1) series, at the greatest persistence."""
    r = min(float(np.abs(memories).max()), 0.99)
    return int(np.clip(round((np.sqrt(6) * r / (1 - r**2)) ** (2 / 3) * n_rows ** (1 / 3)), 1, n_rows // 4))


def _captured(r: np.ndarray, block: int) -> np.ndarray:
    """The share of the variance of an AR(1) series' mean that blocks of this length see."""
    r = np.minimum(r, 0.98)
    return 1 - 2 * r * (1 - r**block) / (block * (1 - r**2))


def _resampled(
    scores: np.ndarray, draws: np.ndarray, kept: np.ndarray, center: bool, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's eigenvalues, and the weights on the samples that give its patterns, as (mode, draw, sample)."""
    n_rows = len(scores)
    eigenvalues, recipes = np.empty((len(draws), len(kept))), np.empty((len(kept), len(draws), n_rows), dtype)
    with bar("resampling", len(draws)) as progress:
        for draw, rows in enumerate(draws):
            counts = np.bincount(rows, minlength=n_rows)
            centred = scores - center * (counts @ scores) / n_rows
            values, vectors = np.linalg.eigh((centred.T * counts) @ centred / (n_rows - 1))
            partner = scipy.optimize.linear_sum_assignment(vectors[: kept.max() + 1] ** 2, maximize=True)[1][kept]
            eigenvalues[draw] = np.maximum(values[partner], 1e-12 * values[-1])
            mixes = vectors[:, partner] * np.copysign(1, vectors[kept, partner]) / np.sqrt(eigenvalues[draw])
            recipes[:, draw] = (centred @ mixes).T * counts / (n_rows - 1)
            progress.update()
    return eigenvalues, recipes


def _pattern_spread(recipes: np.ndarray, panel: np.ndarray) -> tuple[None, np.ndarray]:
    return None, np.array([(recipe @ panel).std(axis=0, ddof=1, dtype=float) for recipe in recipes])
