"""The permutation test of coupled modes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import xarray as xr

from eofkit._analyses.coupled.fitting import Coupling, ReducedField
from eofkit._analyses.coupled.paired_fields import as_field
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, recording
from eofkit._methods.decomposition import Truncation, leading
from eofkit._model.fixed_series import annual_harmonics, trends
from eofkit._model.refitting import refitted
from eofkit._model.seasonal_variance import class_means, variance_classes
from eofkit._progress import bar
from eofkit._statistics.monte_carlo import (
    critical_value,
    p_value_of,
    reordered,
    require_draws,
    seeds_for,
    significance_table,
)
from eofkit._storage.threads import serial_blas

# An untruncated side enters the test with this many more PCs than there are modes.
_FURTHER_PCS = 50
_SAMPLES_PER_DEGREE = 25  # of the trend, which is cubic at most


@serial_blas()
@recording()
def permutation_test(
    coupling: Coupling, fields: tuple[Any, Any], n_draws: int, alpha: float, seed: int, memory: str | int | None
) -> xr.Dataset:
    """Mode by mode: is the strongest link that the earlier modes leave stronger than after a shift in time?"""
    model, count = coupling.left, len(coupling.singular_values)
    if model.rotation:
        model.require_eigenvectors("permutation_test")
    require_draws(n_draws, alpha)
    rng = np.random.default_rng(seeds_for(model, seed))
    scores = []
    for n_pcs, side, field, whitened in zip(
        coupling.n_pcs, (model, coupling.right), fields, coupling.whitened, strict=True
    ):
        n_maps = n_pcs or count + _FURTHER_PCS
        with refitted(side, as_field(field), "permutation_test", memory=memory, n_maps=n_maps) as prepared:
            if n_pcs:
                scores.append(ReducedField.of(prepared, Truncation(n_pcs), whitened, None).scores)
            else:
                svd = leading(prepared, prepared.matrix(), Truncation(variance=1.0), most=count + _FURTHER_PCS)
                scores.append(svd.left * svd.values)
    samples, in_time = model.preprocessing.samples, np.concatenate(prepared.segments())
    rows, n_rows = prepared.rows[in_time], len(in_time)
    left, right = (each[in_time] for each in scores)
    left_turn, values, right_turn = np.linalg.svd(left.T @ right)
    anomalies, classes = _without_shared(samples, rows), variance_classes(samples, rows)
    left, right = anomalies(left @ left_turn), anomalies(right @ right_turn.T)
    observed = (left[:, :count] * right[:, :count]).sum(axis=0)

    # Turning the record round its ends, forward or backward, keeps its autocorrelation.
    moves = 1 + rng.permutation(2 * n_rows - 1)[:n_draws] if samples.is_ordered else np.arange(n_draws)
    if 1 / (len(moves) + 1) > alpha:
        raise EofError(
            f"{n_rows} samples allow only {len(moves)} shifts, too few to reach ",
            Option("alpha", alpha),
            ". Raise it, or give a longer record.",
        )
    null, sizes = np.empty((len(moves), count)), np.linalg.norm(right, axis=0)
    with bar("shifting", len(moves)) as progress:
        for draw, move in enumerate(moves):
            order = np.roll(np.arange(n_rows)[:: 1 if move < n_rows else -1], move)
            moved = anomalies(reordered(right, order if samples.is_ordered else rng.permutation(n_rows), classes))
            cross = left.T @ moved * (sizes / np.maximum(np.linalg.norm(moved, axis=0), 1e-300))
            null[draw] = [
                np.sqrt(np.linalg.eigvalsh(cross[mode:, mode:].T @ cross[mode:, mode:])[-1]) for mode in range(count)
            ]
            progress.update()
    p_value, is_link = p_value_of(observed, null), observed > values[:count] / 2
    # A mode that fails stops the later ones, unless it is mostly a shared trend or cycle.
    p_value = np.maximum(p_value, np.maximum.accumulate(p_value * is_link))
    threshold = (critical_value(null, alpha) + values[:count] - observed) / (n_rows - 1)
    return significance_table(
        model.mode_axis, "singular value", threshold, p_value, n_draws=len(moves), alpha=alpha, seed=seed
    )


def _without_shared(samples: Samples, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Removes what unrelated records share and no shift keeps: a forced signal, or else a trend and a cycle."""
    times = samples.time_ranks(rows)
    if samples.is_ordered and len(rows) >= 1.5 * (times.max() + 1):
        return lambda series: series - class_means(series, times)[times]
    basis = np.ones((len(rows), 1))
    if samples.is_ordered:
        degree = int(np.clip(len(rows) // _SAMPLES_PER_DEGREE, 1, 3))
        classes = variance_classes(samples, rows)
        basis = np.c_[trends(samples, rows, degree), classes[:, None] == np.unique(classes)]
        if samples.dates and samples.step < 27:  # monthly means would leave a sawtooth
            basis = np.c_[basis, annual_harmonics(samples, rows, 4)]
    basis = scipy.linalg.orth(basis, 1e-8)
    return lambda series: series - basis @ (basis.T @ series)
