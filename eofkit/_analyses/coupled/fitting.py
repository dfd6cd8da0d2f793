"""MCA, CCA, RDA and PCR: one SVD of the cross-covariance, with each side whitened to some degree.

Each side stands in as scores with no more columns than its shorter side, so no space-by-space matrix arises.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import scipy.linalg

from eofkit._analyses.coupled.paired_fields import PairedFields
from eofkit._checks import whole_number
from eofkit._coordinates.layout import plain_attrs, scatter
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, notes
from eofkit._linalg.matrix import Matrix
from eofkit._linalg.svd import Svd, require_gram, truncated_svd
from eofkit._methods.decomposition import DEFAULT_MODES, Truncation, leading, record, uncentred
from eofkit._model.method import Method
from eofkit._model.model import Model
from eofkit._preprocessing.pipeline import Anomalies, finish, read
from eofkit._storage.local import MemoryStore
from eofkit._storage.threads import parallel_blas, serial_blas

PcCounts = int | float | tuple[int | float | None, int | float | None] | None
# None keeps a field whole.
PcTruncation = Truncation | Literal["auto"] | None
# The default pre-truncation: this share of the variance, but at most one PC for so many samples.
_KEPT_VARIANCE = 0.9
_SAMPLES_PER_PC = 5
_MOST_PCS = 100


class CoupledMethod(Method):
    is_coupled = True
    keeps_all_modes: ClassVar[bool] = False

    @property
    def whitened(self) -> tuple[float, float]:
        """How far each side is whitened, from 0 to 1."""
        raise NotImplementedError

    def synthesis(self, model: Model, samples: Samples, pcs: Any, is_given: bool) -> tuple[Samples, Any, np.ndarray]:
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
    rebuilds_from_eofs: bool = False  # `transfer` gives only what the right field's kept EOFs hold

    @property
    def whitened(self) -> tuple[float, float]:
        assert isinstance(self.left.method, CoupledMethod)
        return self.left.method.whitened

    @property
    def correlation(self) -> np.ndarray:
        left, right = (side.pcs[side.rows] - side.pcs[side.rows].mean(axis=0) for side in (self.left, self.right))
        return (left * right).sum(axis=0) / np.linalg.norm(left, axis=0) / np.linalg.norm(right, axis=0)


def coupled(
    method: CoupledMethod, fields: PairedFields, n_modes: int | None, truncations: Sequence[PcTruncation]
) -> Coupling:
    """The coupled modes, with each field truncated as given."""
    wanted, selections, options = Truncation.parse(n_modes), fields.selections, fields.options
    # A series has one PC, however many the other field keeps.
    truncations = [
        Truncation(1) if is_series and each else each
        for is_series, each in zip(fields.is_series, truncations, strict=True)
    ]
    count = min(wanted.first(each) for each in selections)
    for selection, truncation, own in zip(selections, truncations, options, strict=True):
        if isinstance(truncation, Truncation):
            truncation.first(selection)
            truncation.require(max(selection.analysed.size - bool(own.center), 1))
    counts = [each.count if isinstance(each, Truncation) else None for each in truncations]
    require_samples([each or 0 for each in counts], selections[0].analysed.size, method.whitened == (1, 1))
    require_modes(wanted, min(filter(None, counts), default=count))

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
        sides: dict[int, ReducedField] = {}
        for index in sorted((0, 1), key=lambda index: truncations[index] is None):
            other = sides.get(1 - index)
            sides[index] = (
                ReducedField.against(prepared[index], other)
                if truncations[index] is None and other and other.n_pcs
                else ReducedField.of(prepared[index], truncations[index], method.whitened[index], wanted.count)
            )
        coupling = _solve(method, [sides[0], sides[1]], wanted)
    details = {"lag": fields.lag, "time_step": fields.step, "left_pcs": sides[0].n_pcs, "right_pcs": sides[1].n_pcs}
    return replace(coupling, attrs=coupling.attrs | details, lag=fields.lag, time_step=fields.step)


def parse_truncations(n_pcs: Any, n_fields: int, is_whitened: bool) -> list[PcTruncation]:
    """From one count or fraction, or one for each field. Whitening needs a truncation, so it has a default one."""
    listed = n_pcs if isinstance(n_pcs, tuple | list) else [n_pcs] * n_fields
    if len(listed) != n_fields:
        several = "" if n_fields == 1 else f", or {'a pair' if n_fields == 2 else n_fields} of them: one for each field"
        raise EofError(Option("n_pcs", n_pcs), f" must be one count or fraction{several}.")

    def parse(value: Any) -> PcTruncation:
        if value is None:
            return "auto" if is_whitened else None
        if isinstance(value, float) and 0 < value <= 1:
            return Truncation(variance=value)
        return Truncation(whole_number("n_pcs", value, 1), option="n_pcs")

    return [parse(each) for each in listed]


def require_samples(n_pcs: Sequence[int], n_samples: int, is_canonical: bool) -> None:
    """Raise where two fully whitened fields have so many PCs that they share a series whatever the data."""
    if is_canonical and sum(n_pcs) >= n_samples:
        raise EofError(
            f"With {n_pcs[0]} and {n_pcs[1]} PCs for {n_samples} samples, some canonical correlations "
            f"are 1 whatever the data. Keep at most {n_samples - 1} in all, with ",
            Option("n_pcs"),
            ", and ask for no more modes than that.",
        )


def require_modes(wanted: Truncation, rank: int) -> None:
    if wanted.count and wanted.count > rank:
        raise EofError(
            Option("n_modes", wanted.count),
            f" is more than the rank of the cross-covariance, which is {rank}. Lower ",
            Option("n_modes"),
            ", or raise ",
            Option("n_pcs"),
            ".",
        )


@dataclass(frozen=True)
class ReducedField:
    """`scores @ scores.T` is the field's Gram matrix, or that of its leading PCs, whitened or not."""

    prepared: Anomalies
    matrix: Matrix
    scores: np.ndarray
    svd: Svd | None

    @staticmethod
    @serial_blas()
    def of(prepared: Anomalies, truncation: PcTruncation, whitened: float, n_modes: int | None) -> "ReducedField":
        matrix = prepared.matrix()
        if truncation is None:
            return ReducedField(prepared, matrix, _exact_scores(matrix), None)
        if truncation == "auto":
            most = max(min(len(prepared.rows) // _SAMPLES_PER_PC, _MOST_PCS), n_modes or 1)
            least = min(max(DEFAULT_MODES, n_modes or 1), most)
            svd = leading(prepared, matrix, Truncation(variance=_KEPT_VARIANCE), most=most, least=least)
        else:
            svd = leading(prepared, matrix, truncation)
        sizes = svd.values ** (1 - whitened) * np.sqrt(len(svd.left) - 1) ** whitened
        return ReducedField(prepared, matrix, svd.left * sizes, svd)

    @staticmethod
    @serial_blas()
    def against(prepared: Anomalies, other: "ReducedField") -> "ReducedField":
        """All of a field that covaries with the other's few PCs. It takes one sweep, and no Gram matrix."""
        whole = ReducedField(prepared, prepared.matrix(), np.empty(0), None)
        return replace(whole, scores=whole.basis(np.empty(0), other.scores)[0])

    @property
    def n_pcs(self) -> int:
        """0 where the field is not truncated."""
        return 0 if self.svd is None else len(self.svd.values)

    @property
    def round_off(self) -> float:
        """Relative to the size of the scores; a truncation has left it behind already."""
        return max(self.prepared.noise / (float(np.linalg.norm(self.scores)) or 1) if self.svd is None else 0, 1e-13)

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
    return gram_factor(matrix.gram) * matrix.norm


def gram_factor(gram: np.ndarray) -> np.ndarray:
    """A matrix with this Gram matrix, and as many columns as its rank: the pivoted Cholesky factor."""
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(gram, lower=1)
    return np.tril(factor)[np.argsort(order), :rank]


@serial_blas()
def _solve(method: CoupledMethod, sides: list[ReducedField], wanted: Truncation) -> Coupling:
    left, right = sides
    degrees = len(left.scores) - 1
    require_samples([left.n_pcs, right.n_pcs], degrees + 1, method.whitened == (1, 1))
    with parallel_blas():
        cross = left.scores.T @ right.scores / degrees
    total = float(np.linalg.norm(cross) ** 2)
    null = (left.round_off + right.round_off) * np.linalg.norm(left.scores) * np.linalg.norm(right.scores) / degrees
    if total <= null**2:
        raise EofError("The two fields have no covariance at all, so they have no coupled modes. Check the data.")
    rank = min(*cross.shape, left.prepared.max_rank, right.prepared.max_rank)
    most = wanted.count or (rank if method.keeps_all_modes else DEFAULT_MODES)
    count = min(rank, most + 4)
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
    require_modes(wanted, rank)
    count = min(most, rank)

    series, filters = [], []
    for (scores, maps), turn in zip(bases, (left_turn[:, :count], right_turn[:count].T), strict=True):
        turn = turn / (np.linalg.norm(scores @ turn, axis=0) / np.sqrt(degrees))
        series.append(scores @ turn)
        filters.append(turn.T @ maps)
    # CCA relates the kept EOFs alone, so it predicts nothing outside them.
    kept = right.svd.left if right.svd and method.whitened == (1, 1) else None
    predictors = series[0] if kept is None else kept @ (kept.T @ series[0])
    regressions = right.prepared.regression_maps(np.hstack([series[1], predictors]))
    patterns = left.prepared.regression_maps(series[0]), regressions[:count]
    models = [_model(method, *each) for each in zip(sides, series, patterns, filters, strict=True)]
    signs = models[0].standard_signs()
    transfer = signs[:, None] * np.linalg.solve(series[0].T @ series[0] / degrees, regressions[count:])
    models = [uncentred(model.signed(signs), side.prepared) for model, side in zip(models, sides, strict=True)]
    constant = np.zeros(transfer.shape[1]) if models[1].centre is None else models[1].centre
    if models[0].centre is not None:
        constant = constant - models[0].pcs[models[0].rows].mean(axis=0) @ transfer
    attrs = {"method": method.name, "n_samples": degrees + 1, "residual": first.residual, "notes": notes()}
    attrs |= plain_attrs(method.parameters)
    transfer, n_pcs = np.vstack([transfer, constant]), (left.n_pcs, right.n_pcs)
    return Coupling(
        models[0], models[1], values[:count], total, transfer, attrs, n_pcs, rebuilds_from_eofs=kept is not None
    )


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
