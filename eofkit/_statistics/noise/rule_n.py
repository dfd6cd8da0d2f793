"""Rule N (Overland and Preisendorfer 1982) and its like: each mode against the same mode of noise."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from eofkit._checks import choice
from eofkit._errors import Code, EofError, Option, notes, recording
from eofkit._linalg.rows import RowMap
from eofkit._methods.decomposition import Truncation, leading
from eofkit._methods.reduction import best_mixtures
from eofkit._model.model import Model
from eofkit._model.refitting import refitted
from eofkit._preprocessing.pipeline import Anomalies, changes_noise
from eofkit._statistics.monte_carlo import (
    critical_value,
    p_value_of,
    require_draws,
    seeds_for,
    significance_table,
)
from eofkit._statistics.noise.coherent import CoherentNoise
from eofkit._statistics.noise.independent import IndependentNoise
from eofkit._statistics.noise.members import ShiftedMembers
from eofkit._statistics.noise.red_noise import leading_series
from eofkit._storage.threads import serial_blas

_FEWEST_SAMPLES = 4

# From PCs to the ratios of their best mixtures, and those mixtures.
Mixtures = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Test(NamedTuple):
    is_red: bool
    n_draws: int
    alpha: float
    seeds: np.random.SeedSequence


@serial_blas()
@recording()
def rule_n(
    model: Model,
    field: object,
    *,
    noise: str,
    n_draws: int,
    alpha: float,
    seed: int,
    memory: str | int | None,
    sequential: bool,
) -> xr.Dataset:
    choice("sequential", sequential, (True, False))
    choice("noise", noise, ("red", "white"))
    _require_testable(model, sequential)
    require_draws(n_draws, alpha)
    test = Test(noise == "red", n_draws, alpha, seeds_for(model, seed))
    method, count = model.method, int(model.numbers.max())
    keep_record = any(map(changes_noise, model.preprocessing.options.steps))
    n_maps = int(method.parameters.get("n_pcs", 2 * count))
    with refitted(
        model, field, "rule_n", memory=memory, n_maps=n_maps, gaps="zeros", share=0.5, keep_record=keep_record
    ) as prepared:
        if method.is_lagged:
            from eofkit._statistics.noise.singular_spectrum import monte_carlo_ssa  # scipy.optimize is slow to load

            ratio, p_value = monte_carlo_ssa(model, CoherentNoise.of(prepared, test.is_red), n_draws, alpha, test.seeds)
            threshold = ratio * model.eigenvalues
        elif method.sorted_by:
            threshold, p_value = _of_ratios(model, prepared, test)
        else:
            threshold, p_value = _of_variances(model, prepared, test, sequential=sequential)
    attrs = {"noise": noise, "sequential": int(sequential), "n_draws": n_draws, "alpha": alpha, "seed": seed}
    statistic = method.sorted_by.replace("_", " ") or "eigenvalue"
    return significance_table(model.mode_axis, statistic, threshold, p_value, **attrs, notes=notes())


def _require_testable(model: Model, sequential: bool) -> None:
    if model.rotation or not model.method.sorted_by:
        model.require_eigenvectors("rule_n")
    if not model.has_real_field:
        raise EofError(
            "rule_n needs a real field. Test the joint modes of its two parts: ", Code("ds.eof.fit(['u', 'v'])"), "."
        )
    if sequential and not model.method.is_plain:
        raise EofError(
            Option("sequential", True), f" is for plain EOFs, and these are {model.method.name} modes. Leave it out."
        )
    if len(model.rows) < _FEWEST_SAMPLES:
        raise EofError(f"rule_n needs at least {_FEWEST_SAMPLES} samples, and there are {len(model.rows)}. Give more.")


def _of_variances(model: Model, prepared: Anomalies, test: Test, *, sequential: bool) -> tuple[np.ndarray, np.ndarray]:
    """Shares of the variance, against those of noise that is independent from cell to cell."""
    count, row_map = int(model.numbers.max()), model.method.row_map(prepared.preprocessing, prepared.rows)
    matrix = prepared.matrix(row_map)
    svd, total = leading(prepared, matrix, Truncation(count)), matrix.energy * matrix.norm**2
    squares, seeds = svd.values**2, test.seeds.spawn(count)

    def null_after(n_passed: int, n_modes: int) -> np.ndarray:
        series, maps = svd.left[:, :n_passed].real, svd.maps[:n_passed, 0].real
        noise = IndependentNoise.of(prepared, test.is_red, series, (maps * prepared.metric**2).T)
        vectors = np.linalg.qr((maps * prepared.metric)[:, prepared.order[noise.cells]].T)[0]
        statistic = partial(_shares, row_map, series.astype(np.float32), vectors.astype(np.float32), n_modes)
        return noise.measured(noise.draw, statistic, test.n_draws, seeds[n_passed])

    rest = np.maximum(total - np.r_[0, np.cumsum(squares)[:-1]] if sequential else total, squares)
    null = null_after(0, 1 if sequential else count) * np.ones(count)
    for mode in range(1, count if sequential else 0):
        has_passed = (p_value_of(squares[:mode] / rest[:mode], null[:, :mode]) <= test.alpha).all()
        # After the first failure the rest are noise too, and the null stands.
        null[:, mode] = null_after(mode, 1)[:, 0] if has_passed else null[:, mode - 1]
    kept = model.numbers - 1
    # As eigenvalues of the fit, which are larger than these where it filled gaps.
    threshold = (critical_value(null, test.alpha) * rest / squares)[kept] * model.eigenvalues
    return threshold, np.maximum.accumulate(p_value_of(squares / rest, null))[kept]


def _shares(row_map: RowMap, series: np.ndarray, vectors: np.ndarray, count: int, field: np.ndarray) -> np.ndarray:
    if series.size:  # the data has lost these directions, which leaves it fewer to spread over
        field -= series @ (series.T @ field)
        field -= (field @ vectors) @ vectors.T
    field = row_map.apply(field)
    return leading_series(field, count)[0] / np.vecdot(field, field).real.sum(dtype=float)


def _of_ratios(model: Model, prepared: Anomalies, test: Test) -> tuple[np.ndarray, np.ndarray]:
    """The ratio that the modes maximise, against its values for noise with the field's own spatial covariance.

    Behind real modes, the next is the best that the noise has. So it must beat the first mode of noise like what they
    leave, which is drawn anew wherever the last noise is not beaten.
    """
    fitted, method, n_pcs = prepared.preprocessing, model.method, int(model.method.parameters["n_pcs"])
    products, count = method.products(fitted, prepared.rows), int(model.numbers.max())

    def mixtures(pcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pcs = pcs - pcs.mean(axis=0) if fitted.options.center else pcs
        ratios, mixes = best_mixtures(products(pcs), pcs.T @ pcs + 1e-9 * np.eye(pcs.shape[1]))
        return ratios, pcs @ mixes

    observed, series = mixtures(leading(prepared, prepared.matrix(), Truncation(n_pcs)).left)
    if method.compares_members:
        null_of = partial(_of_shifted_members, ShiftedMembers.of(prepared, method.parameters["member"], test.is_red))
    else:
        null_of = partial(_of_red_noise, CoherentNoise.of(prepared, test.is_red))

    null, start = np.empty((test.n_draws, n_pcs)), 0
    for seed in test.seeds.spawn(count):
        null[:, start:] = null_of(mixtures, series, start, test._replace(seeds=seed))
        n_passed = int(np.sum(p_value_of(observed[start:], null[:, start : start + 1]) <= test.alpha))
        null[:, start : start + n_passed] = null[:, start : start + 1]
        if not n_passed or (start := start + n_passed) >= count:
            break
    kept = model.numbers - 1
    threshold = (critical_value(null, test.alpha) - observed)[kept] + model.diagnostics[method.sorted_by].values
    return threshold, np.maximum.accumulate(p_value_of(observed, null))[kept]


def _of_red_noise(
    noise: CoherentNoise, mixtures: Mixtures, series: np.ndarray, n_passed: int, test: Test
) -> np.ndarray:
    """As (draw, mode): the ratios of noise like the field without its first `series`."""
    passed = series[:, :n_passed].astype(np.float32)
    rest = noise.without(passed @ (passed.T @ noise.field())) if n_passed else noise

    def ratios(field: np.ndarray) -> np.ndarray:
        return mixtures(leading_series(field, series.shape[1] - n_passed)[1].astype(float))[0]

    return rest.measured(rest.drawing(), ratios, test.n_draws, test.seeds)


def _of_shifted_members(
    members: ShiftedMembers, mixtures: Mixtures, series: np.ndarray, n_passed: int, test: Test
) -> np.ndarray:
    """As (draw, mode): the ratios of the later `series`, once the members no longer share their times."""
    draws = members.draws(series[:, n_passed:], test.n_draws, np.random.default_rng(test.seeds))
    return np.array([mixtures(each)[0] for each in draws])
