"""MCA, CCA and RDA: one SVD of the cross-covariance, with neither, both or the left side whitened.

Each side stands in as scores with no more columns than its shorter side, so no space-by-space matrix arises.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import scipy.linalg

from eofkit._checks import whole_number
from eofkit._coordinates.layout import Layout, scatter
from eofkit._coordinates.pairing import pair, shifted, usual_step
from eofkit._errors import EofError, Option, notes
from eofkit._linalg.matrix import Matrix
from eofkit._linalg.svd import Svd, require_gram, truncated_svd
from eofkit._methods.decomposition import DEFAULT_MODES, Truncation, leading, record, uncentred
from eofkit._methods.input import Input
from eofkit._model.method import Method
from eofkit._model.model import Model
from eofkit._preprocessing.pipeline import Anomalies, finish, read
from eofkit._preprocessing.selection import select
from eofkit._storage.local import MemoryStore
from eofkit._storage.threads import parallel_blas, serial_blas

PcCounts = int | float | tuple[int | float | None, int | float | None] | None
# The default pre-truncation: this share of the variance, but at most one PC for so many samples.
_KEPT_VARIANCE = 0.9
_SAMPLES_PER_PC = 5
_MOST_PCS = 100


class CoupledMethod(Method):
    is_coupled = True
    whitened: ClassVar[tuple[bool, bool]]

    def synthesis(
        self, model: Model, samples: Layout, time: str | None, pcs: Any, is_given: bool
    ) -> tuple[Layout, Any, np.ndarray]:
        """Each pattern is the regression on one PC alone, and the PCs are correlated."""
        return samples, pcs, np.linalg.solve(model.pc_covariance, model.patterns[:, 0])


@dataclass(frozen=True)
class Coupling:
    left: Model
    right: Model
    singular_values: np.ndarray
    squared_covariance: float  # of all modes, kept or not
    transfer: np.ndarray  # the right anomalies' regression on the left PCs and a constant, as (term, cell)
    attrs: dict[str, Any]
    n_pcs: tuple[int, int]  # 0 for a field that was not truncated
    lag: int = 0
    time_step: float = 0  # of the left field, in days where it has dates

    @property
    def whitened(self) -> tuple[bool, bool]:
        assert isinstance(self.left.method, CoupledMethod)
        return self.left.method.whitened

    @property
    def correlation(self) -> np.ndarray:
        left, right = (side.pcs[side.rows] - side.pcs[side.rows].mean(axis=0) for side in (self.left, self.right))
        return (left * right).sum(axis=0) / np.linalg.norm(left, axis=0) / np.linalg.norm(right, axis=0)


def coupled(
    method: CoupledMethod,
    source: Input,
    other: Any,
    n_modes: int | None,
    n_pcs: Any,
    lag: int,
    other_options: Any,
    given: Mapping[str, Any],
) -> Coupling:
    second, wanted = source.other(other, method.name), Truncation.parse(n_modes)
    if not isinstance(other_options, Mapping | None):
        raise EofError(f"other_options={other_options!r} must be a dict, as in other_options={{'deseason': True}}.")
    fields = source.fields, second.fields
    options = source.options(given), second.options({**given, **(other_options or {})})
    if isinstance(lag, bool) or not isinstance(lag, int | np.integer):
        raise EofError(
            Option("lag", lag),
            " must be a whole number of time steps; a positive one makes the second field lag the first.",
        )
    if isinstance(n_pcs, tuple | list) and len(n_pcs) != 2:
        raise EofError(Option("n_pcs", n_pcs), " must be one count or fraction, or a pair of them: one for each field.")
    truncations = [_truncation(each, method) for each in (n_pcs if isinstance(n_pcs, tuple | list) else (n_pcs, n_pcs))]
    left, right = (select(each, own) for each, own in zip(fields, options, strict=True))
    if left.is_complex or right.is_complex:
        raise EofError(
            f"{method.name} needs real fields. Give the real and imaginary parts as two variables, in a list."
        )
    step = usual_step(left.analysed, left.time)
    indexers = pair(shifted(left.analysed, left.time, int(lag), step), left.time, right.analysed, right.time)
    selections = [each.narrowed(index, own) for each, index, own in zip((left, right), indexers, options, strict=True)]
    count = min(wanted.first(each) for each in selections)

    with ExitStack() as stack:
        both = [
            stack.enter_context(read(each, own, 3 * count, share=0.5))
            for each, own in zip(selections, options, strict=True)
        ]
        rows = both[0].has_samples & both[1].has_samples
        prepared = [stack.enter_context(finish(data.only_samples(rows))).centred() for data in both]
        if not np.array_equal(prepared[0].rows, prepared[1].rows):
            raise EofError(
                "Some samples have values only in cells that were left out for their gaps. Drop those samples, or"
                " lower ",
                Option("min_coverage"),
                ".",
            )
        sides = [
            ReducedField.of(each, kept, white, wanted.count)
            for each, kept, white in zip(prepared, truncations, method.whitened, strict=True)
        ]
        coupling = _solve(method, sides, wanted)
    details = {"lag": int(lag), "time_step": step, "left_pcs": sides[0].n_pcs, "right_pcs": sides[1].n_pcs}
    return replace(coupling, attrs=coupling.attrs | details, lag=int(lag), time_step=step)


def _truncation(n_pcs: Any, method: CoupledMethod) -> Any:
    """None for no truncation, "auto" for the default rule, or what is wanted."""
    if n_pcs is None:
        return "auto" if any(method.whitened) else None
    if isinstance(n_pcs, float) and 0 < n_pcs <= 1:
        return Truncation(variance=n_pcs)
    return Truncation(whole_number("n_pcs", n_pcs, 1), option="n_pcs")


@dataclass(frozen=True)
class ReducedField:
    """`scores @ scores.T` is the field's Gram matrix, or that of its leading PCs, whitened or not."""

    prepared: Anomalies
    matrix: Matrix
    scores: np.ndarray
    svd: Svd | None

    @staticmethod
    @serial_blas()
    def of(prepared: Anomalies, truncation: Any, whitened: bool, n_modes: int | None) -> "ReducedField":
        matrix = prepared.matrix()
        if truncation is None:
            return ReducedField(prepared, matrix, _exact_scores(matrix), None)
        if truncation == "auto":
            most = max(min(len(prepared.rows) // _SAMPLES_PER_PC, _MOST_PCS), n_modes or 1)
            least = min(max(DEFAULT_MODES, n_modes or 1), most)
            svd = leading(prepared, matrix, Truncation(variance=_KEPT_VARIANCE), most=most, least=least)
        else:
            svd = leading(prepared, matrix, truncation)
        return ReducedField(prepared, matrix, svd.left * (np.sqrt(len(svd.left) - 1) if whitened else svd.values), svd)

    @property
    def n_pcs(self) -> int:
        """0 where the field is not truncated."""
        return 0 if self.svd is None else len(self.svd.values)

    @property
    def round_off(self) -> float:
        """Relative to the size of the scores; a truncation has left it behind already."""
        return max(self.prepared.noise / self.matrix.norm if self.svd is None else 0, 1e-13)

    def basis(self, mixes: np.ndarray, partner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores and filters of orthonormal directions that span the modes. `partner` is the other side's scores.

        An untruncated side goes back to the data for them, since its Gram matrix was squared in its own precision.
        """
        metric = self.prepared.metric
        if self.svd is not None:
            mixes_of_maps = (self.svd.left.T @ self.scores @ mixes).T / self.svd.values**2
            return self.scores @ mixes, mixes_of_maps @ self.svd.maps[:, 0] * metric**2
        product, maps = self.matrix.product_and_maps(partner, double=True)
        weighted = maps[:, 0] * metric[:, None]
        _, sizes, turn = np.linalg.svd(np.linalg.qr(weighted, mode="r"), full_matrices=False)
        back = turn[sizes > 1e-13 * sizes[0]].T / sizes[sizes > 1e-13 * sizes[0]]
        return product @ back * self.matrix.norm**2, (weighted @ back).T * metric


def _exact_scores(matrix: Matrix) -> np.ndarray:
    require_gram(matrix, "truncate the fields first, with n_pcs=")
    if matrix.is_tall:
        matrix.require(24 * matrix.shape[0] * matrix.shape[1], "An untruncated field", "truncate it, with n_pcs=")
        return matrix.dense() * matrix.norm
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(matrix.gram, lower=1)
    return np.tril(factor)[np.argsort(order), :rank] * matrix.norm


@serial_blas()
def _solve(method: CoupledMethod, sides: list[ReducedField], wanted: Truncation) -> Coupling:
    left, right = sides
    degrees = len(left.scores) - 1
    if all(method.whitened) and left.n_pcs + right.n_pcs > degrees:
        raise EofError(
            f"With {left.n_pcs} and {right.n_pcs} PCs for {degrees + 1} samples, some canonical correlations "
            f"are 1 whatever the data. Keep at most {degrees} in all, with ",
            Option("n_pcs"),
            ", and ask for no more modes than that.",
        )
    with parallel_blas():
        cross = left.scores.T @ right.scores / degrees
    total = float(np.linalg.norm(cross) ** 2)
    null = (left.round_off + right.round_off) * np.linalg.norm(left.scores) * np.linalg.norm(right.scores) / degrees
    if total <= null**2:
        raise EofError("The two fields have no covariance at all, so they have no coupled modes. Check the data.")
    rank = min(*cross.shape, left.prepared.max_rank, right.prepared.max_rank)
    count = min(rank, (wanted.count or DEFAULT_MODES) + 4)
    store = MemoryStore([cross], cross.dtype, 2 * left.matrix.store.budget)
    first = truncated_svd(
        Matrix(store, np.ones(cross.shape[1]), (cross**2).sum(axis=0)),
        count,
        noise=null,
        seed=left.prepared.preprocessing.options.seed,
    )
    mixes = first.left, first.maps[:, 0].T / first.values
    bases = left.basis(mixes[0], right.scores @ mixes[1]), right.basis(mixes[1], left.scores @ mixes[0])
    left_turn, values, right_turn = np.linalg.svd(bases[0][0].T @ bases[1][0] / degrees, full_matrices=False)
    rank = int((values > null).sum())
    if wanted.count and wanted.count > rank:
        raise EofError(
            Option("n_modes", wanted.count),
            f" is more than the rank of the cross-covariance, which is {rank}. Lower ",
            Option("n_modes"),
            ", or raise ",
            Option("n_pcs"),
            ".",
        )
    count = min(wanted.count or DEFAULT_MODES, rank)

    series, filters = [], []
    for (scores, maps), turn in zip(bases, (left_turn[:, :count], right_turn[:count].T), strict=True):
        turn = turn / (np.linalg.norm(scores @ turn, axis=0) / np.sqrt(degrees))
        series.append(scores @ turn)
        filters.append(turn.T @ maps)
    regressions = _regressions(right, np.hstack(series[::-1]))
    patterns = _regressions(left, series[0]), regressions[:count]
    models = [_model(method, *each) for each in zip(sides, series, patterns, filters, strict=True)]
    signs = models[0].standard_signs()
    transfer = signs[:, None] * np.linalg.solve(series[0].T @ series[0] / degrees, regressions[count:])
    models = [uncentred(model.signed(signs), side.prepared) for model, side in zip(models, sides, strict=True)]
    constant = np.zeros(transfer.shape[1])
    if models[1].centre is not None:
        constant = models[1].centre - models[0].pcs[models[0].rows].mean(axis=0) @ transfer
    attrs = {"method": method.name, "n_samples": degrees + 1, "residual": first.residual, "notes": notes()}
    return Coupling(
        models[0], models[1], values[:count], total, np.vstack([transfer, constant]), attrs, (left.n_pcs, right.n_pcs)
    )


def _regressions(side: ReducedField, series: np.ndarray) -> np.ndarray:
    block = series.T.astype(side.prepared.store.dtype)
    maps = np.hstack(side.prepared.store.scan(lambda panel: (None, block @ panel))[1])
    return maps[:, side.prepared.order].astype(float) / (len(series) - 1)


def _model(
    method: CoupledMethod, side: ReducedField, pcs: np.ndarray, patterns: np.ndarray, filters: np.ndarray
) -> Model:
    prepared = side.prepared
    model = Model(
        prepared.preprocessing,
        method,
        numbers=np.arange(1, len(patterns) + 1),
        pcs=scatter(pcs.T, prepared.rows, prepared.preprocessing.samples.size).T,
        patterns=patterns[:, None],
        eigenvalues=np.empty(0),
        total_variance=side.matrix.norm**2 / (len(pcs) - 1),
        attrs=record(prepared, method),
        own_filters=filters[:, None, prepared.order],
    )
    return with_score_variances(model)


def with_score_variances(model: Model) -> Model:
    """A coupled mode's eigenvalue is the variance along its unit vector."""
    return replace(model, eigenvalues=1 / np.linalg.norm(model.weighted_filters, axis=(1, 2)) ** 2)
