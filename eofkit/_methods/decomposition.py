"""From a preprocessed field to its leading modes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eofkit._checks import fraction, whole_number
from eofkit._coordinates.layout import plain_attrs, scatter
from eofkit._errors import EofError, Option, counted, notes, notice, warn
from eofkit._linalg.matrix import Matrix
from eofkit._linalg.rows import IDENTITY, Weighted, Windows
from eofkit._linalg.svd import Svd, truncated_svd
from eofkit._model.autocorrelation import equivalent_persistence
from eofkit._model.method import Method
from eofkit._model.model import Model
from eofkit._model.north import square_variance
from eofkit._preprocessing.pipeline import Anomalies
from eofkit._preprocessing.selection import Selection
from eofkit._preprocessing.working import constant_field
from eofkit._storage.threads import serial_blas

DEFAULT_MODES = 10
_RECORDED_ELSEWHERE = ("dim", "weights", "solver", "memory", "progress")


@dataclass(frozen=True)
class Truncation:
    """How many modes: a count, a share of the variance, or neither for the default."""

    count: int | None = None
    variance: float | None = None
    option: str = "n_modes"  # under which the user gave the count

    @staticmethod
    def parse(n_modes: Any, variance: Any = None) -> "Truncation":
        if n_modes is not None and variance is not None:
            raise EofError(
                Option("n_modes", n_modes),
                " and ",
                Option("variance", variance),
                " both set the number of modes. Give one.",
            )
        if isinstance(n_modes, float) and 0 < n_modes < 1:
            raise EofError(
                Option("n_modes", n_modes),
                " must be a count. For a share of the variance, pass ",
                Option("variance", n_modes),
                ".",
            )
        return Truncation(
            None if n_modes is None else whole_number("n_modes", n_modes, 1),
            None if variance is None else 1.0 if variance == 1 else fraction("variance", variance),
        )

    def first(self, selection: Selection, lags: int = 1) -> int:
        """The count to plan for. One that the shape rules out raises before anything is read."""
        n_rows, n_cells = selection.analysed.size, sum(len(source.table.cells) for source in selection.sources)
        limit = min(n_rows, n_cells * lags)
        if self.count is not None and self.count > limit > 1:
            raise EofError(
                Option(self.option, self.count),
                f" is more than the rank: {n_rows:,} samples of {n_cells:,} cells have at most "
                f"{min(limit, n_rows - 1):,} modes about their mean. Lower ",
                Option(self.option),
                ", or leave it out.",
            )
        return min(self.count or DEFAULT_MODES, limit)

    def require(self, rank: int) -> None:
        if self.count is not None and self.count > rank:
            raise EofError(
                Option(self.option, self.count),
                f" is more than the rank of the preprocessed data, which is {rank}. Pass ",
                Option(self.option, rank),
                " or less, or leave it out.",
            )


def leading(prepared: Anomalies, matrix: Matrix, wanted: Truncation, *, least: int = 1, most: int | None = None) -> Svd:
    """The wanted modes of the matrix. `least` and `most` bound how many a share of the variance may take."""
    rows, options = matrix.rows, prepared.preprocessing.options
    rank = prepared.max_rank
    if isinstance(rows, Windows):
        rank = min(matrix.shape[0] - rows.center, rows.lags * int((prepared.metric > 0).sum()))
    wanted.require(rank)
    limit = min(rank, most or rank)
    noise = prepared.noise * np.sqrt(rows.lags * (1 + rows.is_complex))
    count = limit if wanted.variance == 1 else min(wanted.count or max(DEFAULT_MODES, least), limit)
    mode_bytes = 8 * sum(matrix.shape)
    while True:
        if count > DEFAULT_MODES:
            matrix.require(count * mode_bytes, f"Finding {count:,} modes", "ask for fewer, with n_modes=")
        svd = truncated_svd(matrix, count, noise=noise, solver=options.solver, seed=options.seed)
        if not len(svd.values):
            raise constant_field()
        if wanted.variance is None:
            wanted.require(len(svd.values))
            return svd
        reached = np.cumsum((svd.values / matrix.norm) ** 2) / matrix.energy
        if wanted.variance < 1 and reached[-1] >= wanted.variance - 1e-12:
            return svd.first(max(least, int(np.argmax(reached >= wanted.variance - 1e-12)) + 1))
        if count == limit or len(svd.values) < count:
            return svd
        # No later mode holds more than the last one, which bounds from below how many are lacking.
        lacking = (wanted.variance - reached[-1]) * matrix.energy / (svd.values[-1] / matrix.norm) ** 2
        affordable = max(matrix.store.budget // mode_bytes, count + max(lacking, 1))
        count = int(min(limit, affordable, 2 * (count + max(lacking, 0))))


@serial_blas()
def decompose(prepared: Anomalies, wanted: Truncation, method: Method) -> Model:
    prepared, rows = prepared.centred(), method.row_map(prepared.preprocessing, prepared.rows)
    preprocessing, weights = prepared.preprocessing, prepared.stages[None].row_weights
    center = bool(preprocessing.options.center)
    matrix = prepared.matrix(Weighted(weights, center) if weights is not None and rows is IDENTITY else rows)
    svd = leading(prepared, matrix, wanted)
    degrees = matrix.shape[0] - 1
    samples = prepared.rows[rows.rows[0]] if isinstance(rows, Windows) else prepared.rows
    eigenvalues = svd.values**2 / degrees
    left = svd.left
    if weights is not None:  # a sample of no weight, such as a pole, has its PCs too
        left = matrix.times(svd.maps[:, 0].conj().T * prepared.metric[:, None]) * matrix.norm / svd.values**2
    patterns, factor = svd.maps, np.isfinite(preprocessing.scale) / np.sqrt(degrees)
    for pattern in patterns:  # in place, since on a fine grid the maps are most of the memory
        pattern[...] = pattern[:, prepared.order] * factor
    # Windows and the Hilbert transform filter the PCs, much as a time filter does.
    in_order = left[np.argsort(samples)]
    persistence = equivalent_persistence(in_order, preprocessing, np.sort(samples), all_lags=rows is not IDENTITY)
    spread = square_variance(in_order, preprocessing, np.sort(samples), is_mapped=rows is not IDENTITY)
    model = Model(
        preprocessing,
        method,
        numbers=np.arange(1, len(eigenvalues) + 1),
        pcs=scatter(left.T * np.sqrt(degrees), samples, preprocessing.samples.size).T,
        patterns=patterns,
        eigenvalues=eigenvalues,
        total_variance=matrix.energy * matrix.norm**2 / degrees,
        attrs=record(prepared, method) | {"solver": svd.solver, "residual": svd.residual},
        spectrum=np.array(
            [[*eigenvalues, svd.following**2 / degrees], [*persistence, persistence[-1]], [*spread, spread[-1]]]
        ),
        offset=_mean_window(prepared, rows) if isinstance(rows, Windows) and rows.center else None,
    )
    return uncentred(model.with_standard_signs(), prepared)


def uncentred(model: Model, prepared: Anomalies) -> Model:
    """PCs are those of the anomalies themselves, and so average zero over the base period."""
    if prepared.centre is None:
        return model
    return replace(model, centre=prepared.centre, pcs=model.pcs + model.filters.sum(axis=1) @ prepared.centre)


def record(prepared: Anomalies, method: Method) -> dict[str, Any]:
    """What was asked and what was done, as attributes that NetCDF can hold."""
    preprocessing = prepared.preprocessing
    attrs: dict[str, Any] = {"method": method.name, "dim": ", ".join(preprocessing.samples.dims)}
    if dates := preprocessing.samples.dates:
        attrs["period"] = dates.span()
    attrs["weights"] = "; ".join(dict.fromkeys(part.quantity.weighting for part in preprocessing.variables))
    for name, value in preprocessing.options.plain().items():
        if isinstance(value, dict):
            value = "; ".join(f"{variable}: {box}" for variable, box in value.items())
        if isinstance(value, tuple):
            value = " to ".join(map(str, value)) if any(isinstance(each, str) for each in value) else list(value)
        if value is not None and name not in _RECORDED_ELSEWHERE:
            attrs[name] = int(value) if isinstance(value, bool) else value
    return plain_attrs(attrs | prepared.counts | {"notes": notes()} | method.parameters)


def report_breaks(prepared: Anomalies, consequence: str) -> None:
    """Where only some months are analysed, breaks are to be expected."""
    samples, count = prepared.preprocessing.samples, len(prepared.segments())
    if count > samples.n_members:
        report = notice if prepared.preprocessing.options.months else warn
        report(f"Breaks in time split the record into {counted(count, 'segment')}; {consequence}.")


def _mean_window(prepared: Anomalies, rows: Windows) -> np.ndarray:
    shares = np.zeros((rows.lags, rows.n_rows))
    np.put_along_axis(shares, rows.rows, 1 / rows.rows.shape[1], axis=1)
    pieces = prepared.store.scan(lambda strip: (None, shares.astype(strip.dtype) @ strip))[1]
    return np.hstack(pieces)[:, prepared.order].astype(np.result_type(prepared.store.dtype, float))
