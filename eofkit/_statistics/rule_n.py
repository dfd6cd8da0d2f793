"""Rule N (Overland and Preisendorfer 1982), taken mode by mode against red noise."""

from typing import Any

import numpy as np
import xarray as xr

from eofkit._checks import parse_seed
from eofkit._errors import EofError, notes, recording, warn
from eofkit._linalg.svd import Svd
from eofkit._methods.decomposition import Truncation, leading
from eofkit._model.model import Model, neighbours
from eofkit._model.refitting import refitted
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._preprocessing.steps.step import NoiseCells
from eofkit._statistics.monte_carlo import critical_value, require_draws, verdicts
from eofkit._statistics.red_noise import BYTES_PER_VALUE, Noise, residual_statistics
from eofkit._storage.threads import serial_blas


@serial_blas()
@recording()
def rule_n(
    model: Model, field: Any, noise: str, n_draws: int, alpha: float, seed: int, memory: str | int | None
) -> xr.Dataset:
    model.require_eigenvectors("rule_n", plain=True)
    model.require_real("rule_n")
    if noise not in ("red", "white"):
        raise EofError(f"noise={noise!r} is not one of 'red', 'white'.")
    require_draws(n_draws, alpha)
    count = int(model.numbers.max())
    seeds = np.random.SeedSequence(parse_seed(seed)).spawn(count)
    threshold, p_value = np.empty(count), np.empty(count)
    with refitted(model, field, "rule_n", memory, count, share=0.5) as prepared:
        matrix = prepared.matrix()
        svd = leading(prepared, matrix, Truncation(count))
        for mode in range(count):
            rest = max(matrix.norm**2 - (svd.values[:mode] ** 2).sum(), svd.values[mode] ** 2)
            if (p_value[:mode] <= alpha).all():  # after the first failure the rest are noise too, and the null stands
                shares = _null(prepared, svd.first(mode), noise).leading_shares(
                    n_draws, seeds[mode], prepared.store.budget
                )
            p_value[mode] = (1 + (shares >= svd.values[mode] ** 2 / rest - 1e-5).sum()) / (n_draws + 1)
            threshold[mode] = critical_value(shares, alpha) * rest / (len(prepared.rows) - 1)
    kept = model.numbers - 1
    attrs = {"noise": noise, "n_draws": n_draws, "alpha": alpha, "seed": seed, "notes": notes()}
    return verdicts(model.mode_axis, "eigenvalue", threshold[kept], np.maximum.accumulate(p_value)[kept], **attrs)


def _null(prepared: Anomalies, passed: Svd, colour: str) -> Noise:
    """Noise like what the modes that have passed leave, cell by cell."""
    preprocessing, n_rows = prepared.preprocessing, len(prepared.rows)
    earlier, later = neighbours(preprocessing.samples, preprocessing.time, prepared.rows)
    energy, persistence = (
        values[prepared.order] for values in residual_statistics(prepared.store, passed.left, earlier, later)
    )
    size = np.sqrt(energy) * preprocessing.metric
    # Cells go by their size, so that the draws do not depend on how the grid was laid out.
    cells = np.argsort(-size, kind="stable")[: np.count_nonzero(size)]
    if len(cells) > (most := max(2, prepared.store.budget // (BYTES_PER_VALUE * n_rows))):
        warn(
            f"The noise fields hold the {most:,} cells of most variance, to fit the memory budget; that makes the test"
            " stricter."
        )
        cells = cells[:most]
    imitations = prepared.imitations(NoiseCells(cells, preprocessing.weights[cells], np.sqrt(energy[cells])))
    options = preprocessing.options
    series = passed.left.astype(np.float32)
    vectors = np.linalg.qr((passed.maps[:, 0, prepared.order] * preprocessing.metric)[:, cells].T)[0].astype(np.float32)

    def prepare(draws: np.ndarray) -> np.ndarray:
        for imitate in imitations:
            draws = np.ascontiguousarray(imitate(draws))
        if prepared.centre is not None:
            draws -= draws.mean(axis=0)
        if options.standardize in (True, "month"):
            draws /= np.linalg.norm(draws, axis=0)
        draws *= (size[cells] / size.max()).astype(np.float32)
        if series.size:  # the residual has lost these directions, which leaves it fewer to spread over
            flat = draws.reshape(n_rows, -1)
            flat -= series @ (series.T @ flat)
            flat = draws.reshape(-1, len(cells))
            flat -= (flat @ vectors) @ vectors.T
        return draws

    record = prepared.record
    return Noise(
        len(record.rows),
        *neighbours(record.samples, record.time, record.rows),
        persistence[cells] * (colour == "red"),
        prepare,
    )
