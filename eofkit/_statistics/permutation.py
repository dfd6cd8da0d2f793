"""What is done with coupled modes once they are fitted: rotation, prediction and a test."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from eofkit._checks import parse_seed
from eofkit._coordinates.pairing import is_ordered, shifted
from eofkit._errors import EofError, recording, warn
from eofkit._linalg.rotation import rotation_matrix
from eofkit._methods.coupled import WHITENED, Coupling, Side, with_score_variances
from eofkit._methods.decomposition import Truncation, leading
from eofkit._methods.rotation import renumbered, rotation_record
from eofkit._model.projection import project
from eofkit._model.reconstruction import labelled_series, synthesize
from eofkit._model.refitting import refitted
from eofkit._preprocessing.fitted import Labelled
from eofkit._progress import bar
from eofkit._statistics.monte_carlo import critical_value, require_draws, verdicts
from eofkit._storage.budget import budget
from eofkit._storage.threads import serial_blas

# An untruncated side enters the test with this many more PCs than there are modes.
_FURTHER_PCS = 50


def rotate(coupling: Coupling, method: str, normalize: bool, power: float) -> Coupling:
    """Both sides' vectors, times the roots of the singular values, turn together (Cheng and Dunkerton 1995)."""
    sides = coupling.left, coupling.right
    details = rotation_record(coupling.left, method, normalize, power)
    root = np.sqrt(coupling.singular_values)
    loadings = []
    for side, whitened in zip(sides, WHITENED[coupling.left.method.name], strict=True):
        # A whitened side's vectors are noisy weights; its patterns are what should come out simple.
        vectors = side.loadings if whitened else side.vectors[:, 0]
        loadings.append(vectors.T / np.linalg.norm(vectors, axis=1) * root)
    mix = rotation_matrix(np.vstack(loadings), method, normalize, power)
    models, lengths, turns = [], [], []
    for side, own, whitened in zip(sides, loadings, WHITENED[coupling.left.method.name], strict=True):
        turn = np.linalg.inv(mix) * (1 if whitened else np.sqrt(side.eigenvalues)) / root
        turn /= np.sqrt(np.diag(turn @ side.pc_covariance @ turn.T))[:, None]
        vectors = (own @ mix).T
        lengths.append(np.linalg.norm(vectors, axis=1))
        turns.append(turn)
        rotated = replace(
            side,
            pcs=side.pcs @ turn.T,
            patterns=np.tensordot(turn, side.patterns, 1),
            own_filters=np.tensordot(turn, side.filters, 1),
            own_vectors=(vectors / lengths[-1][:, None])[:, None],
            attrs=side.attrs | details,
            rotation=method,
        )
        models.append(with_score_variances(rotated))
    values = lengths[0] * lengths[1]
    order, signs = np.argsort(-values, kind="stable"), models[0].standard_signs()
    transfer = (signs[:, None] * np.linalg.solve(turns[0].T, coupling.transfer[:-1]))[order]
    left, right = (renumbered(model.signed(signs), order) for model in models)
    return Coupling(
        left,
        right,
        values[order],
        coupling.squared_covariance,
        np.vstack([transfer, coupling.transfer[-1]]),
        coupling.attrs | details,
    )


def predict(coupling: Coupling, field: Any, mean: str | None, anomalies: bool, memory: str | int | None) -> Labelled:
    samples, time, series = labelled_series(coupling.left, project(coupling.left, field, mean, memory))
    samples = shifted(samples, time, coupling.attrs["lag"], coupling.attrs["time_step"])
    series = np.concatenate([series, np.ones((samples.size, 1))], axis=1)
    right = coupling.right
    if right.preprocessing.options.remove_spatial_mean and not anomalies:
        warn("The second field's spatial mean was removed, so it is not predicted, and is left out.")
        parts = tuple(replace(part, spatial_mean=None) for part in right.preprocessing.variables)
        right = replace(right, preprocessing=replace(right.preprocessing, variables=parts))
    return synthesize(right, samples, time, series, coupling.transfer, anomalies, None, budget(memory))


@serial_blas()
@recording()
def permutation_test(
    coupling: Coupling, fields: tuple[Any, Any], n_draws: int, alpha: float, seed: int, memory: str | int | None
) -> xr.Dataset:
    """Mode by mode: is the strongest link that the earlier modes leave stronger than after a shift in time?"""
    model, count = coupling.left, len(coupling.singular_values)
    model.require_plain("permutation_test", tuple(WHITENED))
    require_draws(n_draws, alpha)
    rng = np.random.default_rng(parse_seed(seed))
    scores = []
    for name, side, field, whitened in zip(
        ("left", "right"), (model, coupling.right), fields, WHITENED[model.method.name], strict=True
    ):
        with ExitStack() as stack:
            n_pcs = coupling.attrs[f"{name}_pcs"]
            prepared = stack.enter_context(
                refitted(side, field, "permutation_test", memory, n_pcs or count + _FURTHER_PCS)
            )
            if n_pcs:
                scores.append(Side.of(prepared, Truncation(n_pcs), whitened, None).scores)
            else:
                svd = leading(prepared, prepared.matrix(), Truncation(variance=1.0), most=count + _FURTHER_PCS)
                scores.append(svd.left * svd.values)
    in_time, n_rows = np.concatenate(prepared.runs()), len(prepared.rows)
    left, right = (each[in_time] for each in scores)
    left_turn, values, right_turn = np.linalg.svd(left.T @ right)
    left, right = left @ left_turn, right @ right_turn.T

    is_serial = is_ordered(model.preprocessing.samples, model.preprocessing.time)
    # Turning the record round its ends, forward or backward, keeps its autocorrelation.
    moves = 1 + rng.permutation(2 * n_rows - 1)[:n_draws] if is_serial else np.arange(n_draws)
    if 1 / (len(moves) + 1) > alpha:
        raise EofError(
            f"{n_rows} samples allow only {len(moves)} shifts, too few to reach alpha={alpha}. Raise alpha=."
        )
    null = np.empty((len(moves), count))
    with bar("shifting", len(moves)) as progress:
        for draw, move in enumerate(moves):
            rows = (
                np.roll(np.arange(n_rows)[:: 1 if move < n_rows else -1], move)
                if is_serial
                else rng.permutation(n_rows)
            )
            cross = left.T @ right[rows]
            null[draw] = [
                np.sqrt(np.linalg.eigvalsh(cross[mode:, mode:].T @ cross[mode:, mode:])[-1]) for mode in range(count)
            ]
            progress.update()
    p_value = np.maximum.accumulate((1 + (null >= values[:count] * (1 - 1e-9)).sum(axis=0)) / (len(moves) + 1))
    threshold = critical_value(null, alpha) / (n_rows - 1)
    return verdicts(model.mode_axis, "singular value", threshold, p_value, n_draws=len(moves), alpha=alpha, seed=seed)
