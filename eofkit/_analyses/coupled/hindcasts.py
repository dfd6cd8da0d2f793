"""Cross-validated hindcasts of coupled modes, and their skill.

A hindcast is a weighted sum of the second field's training samples. The weights need only the inner products between
samples, so the folds are solved on small matrices, and one pass over the cells gives all the hindcasts. Where a step of
the preprocessing has no operator on the rows, each fold is a whole fit instead.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import xarray as xr
from dask.utils import format_bytes

from eofkit._analyses.coupled.fitting import CoupledMethod, Coupling, coupled
from eofkit._analyses.coupled.fold_operators import FoldedField, FoldOperator, Removal, has_operators
from eofkit._analyses.coupled.fold_regression import FoldRegression
from eofkit._analyses.coupled.fold_updates import LEAST_ORDER
from eofkit._analyses.coupled.paired_fields import PairedFields, as_field
from eofkit._analyses.coupled.terciles import FINGERPRINT, Climate, fingerprint, ranked_probability_skill
from eofkit._analyses.forecasts.buffer import needed_buffer
from eofkit._analyses.forecasts.folds import Fold, Folds, computed_anywhere, held_out_pcs, read_once, require_separable
from eofkit._analyses.forecasts.skill import skill
from eofkit._checks import whole_number
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, Option, counted, notes, recording, silence, warn
from eofkit._io.chunking import block_rows
from eofkit._methods.decomposition import Truncation
from eofkit._model.model import Model
from eofkit._preprocessing.blocks import Blocks
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.refitting import fitted_selection
from eofkit._preprocessing.replay import raw_blocks
from eofkit._preprocessing.selection import Selection
from eofkit._preprocessing.table import on_rows
from eofkit._progress import bar
from eofkit._storage.budget import budget
from eofkit._storage.plan import wrap
from eofkit._storage.reading import compute_here
from eofkit._storage.threads import serial_blas, share_out, thread_count

_FIELDS = {"hindcast": "cross-validated hindcast", "observed": "observed"}
_SCORES = {
    "correlation": "anomaly correlation",
    "rmse": "root-mean-square error",
    "skill_score": "mean-square-error skill score",
    "rpss": "ranked probability skill score",
}
# Folds times the cube of the samples, beyond which the work can take minutes.
_SLOW = 2e13
_BYTES_PER_PAIR = 80  # of samples, in the operators
_SMALL_OPERATORS, _FEW_FOLDS = 2**26, 50


@serial_blas()
@recording()
def cross_validate(
    coupling: Coupling, fields: tuple[Any, Any], n_folds: int | None, buffer: int | None, memory: str | int | None
) -> xr.Dataset:
    models, limit, fields = (coupling.left, coupling.right), budget(memory), (as_field(fields[0]), as_field(fields[1]))
    for model in models:
        require_separable(model.preprocessing)
        _require_complete(model)
        silence(model.notes)
    _require_order(models, fields)
    right = coupling.right.preprocessing
    buffer = _buffer(coupling, buffer)
    n_folds = None if n_folds is None else whole_number("folds", n_folds, 2)
    is_long = _is_long(coupling, n_folds, limit)
    by_operators = all(has_operators(model.preprocessing) for model in models) and not is_long
    _require_room(coupling, limit, is_square=by_operators or n_folds is None)
    folds = Folds.of(right.samples, coupling.right.rows, n_folds, buffer)
    _require_training(coupling, folds.each)
    selections = [
        fitted_selection(model.preprocessing, field, limit, "cross_validate")
        for model, field in zip(models, fields, strict=True)
    ]
    climate = Climate.of(right, right.samples, folds.rows)
    verify = partial(_verified, climate, folds.each)
    if by_operators:
        strips, order = _by_operators(coupling, selections, folds, verify, limit)
    else:
        strips, order = [verify(_by_refitting(coupling, selections, folds, limit))], np.arange(right.n_cells)
    attrs = {"method": coupling.attrs["method"], "folds": len(folds.each), "buffer": buffer}
    attrs[FINGERPRINT] = fingerprint(coupling)
    return _labelled(coupling.right, order, strips).assign_attrs(attrs, notes=notes())


class _Errors(NamedTuple):
    """For some cells, as (verified sample, cell)."""

    observed: np.ndarray
    anomaly: np.ndarray  # from the climatology of all samples, in which the correlation is measured
    hindcast_error: np.ndarray
    climatology_error: np.ndarray  # of a forecast of the fold's climatology
    is_constant: np.ndarray  # by cell


class _Verified(NamedTuple):
    hindcast: np.ndarray
    observed: np.ndarray
    scores: np.ndarray  # (score, cell)


def _require_complete(model: Model) -> None:
    if filled := model.attrs.get("filled_values"):
        raise EofError(
            f"A fit that filled {counted(int(filled), 'missing value')} cannot be cross-validated: the filled values"
            " come from all samples, the held-out ones included. Fit with ",
            Option("gaps", "drop"),
            ", or accept that leak and fill the field first, with ",
            Code("field.eof.fill()"),
            ".",
        )


def _require_order(models: tuple[Model, Model], fields: tuple[Any, Any]) -> None:
    fitted = [model.preprocessing.variables[0].quantity.name for model in models]
    given = [each.name if isinstance(each, xr.DataArray) else ... for each in fields]
    if fitted[0] != fitted[1] and given == fitted[::-1]:
        raise EofError(
            f"The fields are swapped: the fit predicts {fitted[1]!r} from {fitted[0]!r}. Pass them in that order."
        )


def _is_long(coupling: Coupling, n_folds: int | None, limit: int) -> bool:
    """Whether a few whole fits take less room than matrices of samples by samples."""
    n_samples = len(coupling.right.rows)
    n_cells = max(side.preprocessing.n_cells for side in (coupling.left, coupling.right))
    room = min(limit // 2, max(_SMALL_OPERATORS, 8 * n_samples * n_cells))
    return (n_folds or n_samples) <= _FEW_FOLDS and _BYTES_PER_PAIR * n_samples**2 > room


def _require_room(coupling: Coupling, limit: int, *, is_square: bool) -> None:
    """The work `is_square` if it holds matrices of samples by samples."""
    n_samples = len(coupling.right.rows)
    fitted = coupling.right.preprocessing
    sample_bytes = sum(each.quantity.space.size * each.quantity.float_type.itemsize for each in fitted.variables)
    if (needed := 5 * fitted.samples.size * sample_bytes + is_square * _BYTES_PER_PAIR * n_samples**2) > limit:
        raise EofError(
            f"Hindcasts of {n_samples:,} samples need {format_bytes(needed)}, but the memory budget is"
            f" {format_bytes(limit)}. Raise ",
            Option("memory"),
            ", pass ",
            Option("folds", 10),
            ", or fit to a smaller region or to the means of a ",
            Option("season"),
            ".",
        )


def _require_training(coupling: Coupling, splits: list[Fold]) -> None:
    fewest, n_samples = min(int(training.sum()) for training, _ in splits), len(coupling.right.rows)
    n_pcs = sum(coupling.n_pcs) if coupling.whitened == (1, 1) else max(*coupling.n_pcs, len(coupling.singular_values))
    if fewest <= max(n_pcs, 2):
        raise EofError(
            f"One fold keeps only {counted(fewest, 'training sample')} of {n_samples:,}, too few for"
            f" {counted(n_pcs, 'PC')}. Raise ",
            Option("folds"),
            ", lower ",
            Option("buffer"),
            ", or fit with a lower ",
            Option("n_pcs"),
            ".",
        )
    if len(splits) * min(n_samples, coupling.left.preprocessing.n_cells) ** 2 * n_samples > _SLOW and len(splits) > 20:
        warn(
            f"{len(splits):,} folds of {n_samples:,} samples may take long. ", Option("folds", 10), " is much quicker."
        )


def _buffer(coupling: Coupling, given: int | None) -> int:
    left, right = coupling.left, coupling.right
    n_fitted = coupling.n_pcs[0] or len(left.numbers)
    needed = needed_buffer(
        left.pcs[left.rows], right.pcs[right.rows], n_fitted, right.preprocessing.samples, right.rows
    )
    if given is not None and 2 * whole_number("buffer", given, 0) < needed - 1:
        warn(
            Option("buffer", given),
            f" overstates the skill, as the fields are autocorrelated over {counted(needed, 'step')}. Leave it out.",
        )
    return needed if given is None else int(given)


@dataclass(frozen=True)
class _Operators:
    """Matrices as (paired sample, row of the store), in which each sample has its own fold's values."""

    baseline: np.ndarray  # gives the mean, annual cycle and trend
    anomaly: np.ndarray  # gives the observed anomaly, which is the error of a forecast of climatology
    forecast: np.ndarray  # gives the predicted anomaly
    paired: np.ndarray
    whole: Removal  # gives anomalies from the climatology of all samples, in which the skill is measured
    # Where each calendar month has a scale, the forecast is not linear: each fold, its held-out samples and weights.
    scaled: list[tuple[FoldOperator, np.ndarray, np.ndarray]]


def _operators(coupling: Coupling, left: FoldedField, right: FoldedField, splits: list[Fold]) -> _Operators:
    baseline, anomaly, forecast = np.zeros((3, len(right.paired), len(right.data.rows)))
    anomaly[np.arange(len(anomaly)), right.paired] = 1
    whole = right.fold(np.ones(len(right.paired), bool)).removal
    scaled, regression = [], FoldRegression(coupling, left, right, len(splits))

    def solve(share: Iterator[Fold]) -> None:
        for training, held_out in share:
            fold = right.fold(training)
            weights = regression.weights(fold, training, held_out)
            baseline[held_out] = fold.baseline.basis[right.paired[held_out]] @ fold.baseline.operator
            anomaly[held_out] = fold.removal.on_raw(anomaly[held_out])
            if fold.classes.any():
                scaled.append((fold, held_out, weights))
            else:
                forecast[np.ix_(held_out, right.paired)] = weights
                forecast[held_out] = fold.removal.on_raw(forecast[held_out])
            progress.update()

    # Threads pay on large matrices only, and a scaled field's folds scan its store, which has threads of its own.
    is_shared = len(right.paired) >= LEAST_ORDER and not (left.is_scaled or right.is_scaled)
    with bar("cross-validating", len(splits)) as progress:
        share_out(solve, splits, min(thread_count(), 4) if is_shared else 1)
    return _Operators(baseline, anomaly, forecast, right.paired, whole, scaled)


def _by_operators(
    coupling: Coupling, selections: list[Selection], folds: Folds, verify: Callable[[_Errors], _Verified], limit: int
) -> tuple[list[_Verified], np.ndarray]:
    """The results for each strip of the second field's store, and the column of each of its cells."""
    with (
        FoldedField.read(coupling.left.preprocessing, coupling.left.rows, selections[0], limit) as left,
        FoldedField.read(coupling.right.preprocessing, coupling.right.rows, selections[1], limit) as right,
    ):
        operators, as_read = _operators(coupling, left, right, folds.each), right.data.preprocessing
        removed = as_read.mean
        if any(step.mixes_cells for step in as_read.steps):
            # The climatology of what such a step took out belongs to the full field, as in `predict`.
            removed = (operators.baseline @ restored(as_read, as_read.samples, 0, limit)[right.data.rows]).T
        work = partial(_strip_verified, operators, verify)
        return right.data.store.scan(work, right.round_off, right.by_column(removed))[1], right.data.order


def _strip_verified(
    operators: _Operators,
    verify: Callable[[_Errors], _Verified],
    strip: np.ndarray,
    round_off: np.ndarray,
    removed: np.ndarray,
) -> tuple[None, _Verified]:
    reference = operators.anomaly.astype(strip.dtype) @ strip
    error = reference - operators.forecast.astype(strip.dtype) @ strip
    for fold, held_out, weights in operators.scaled:
        values, deviations = fold.standardized(strip, round_off)
        error[held_out] -= weights @ values * deviations[fold.classes[held_out]]
    observed, anomaly = (
        strip[operators.paired] + removed.T.astype(strip.dtype),
        operators.whole(strip)[operators.paired],
    )
    return None, verify(_Errors(observed, anomaly, error, reference, anomaly.std(axis=0) <= round_off))


def _by_refitting(coupling: Coupling, selections: list[Selection], folds: Folds, limit: int) -> _Errors:
    whole, selections = coupling.right.preprocessing, [read_once(each, limit // 8) for each in selections]
    options = [side.preprocessing.options.changed(memory=limit // 2) for side in (coupling.left, coupling.right)]
    truncations = [Truncation(count, option="n_pcs") if count else None for count in coupling.n_pcs]
    method = cast(CoupledMethod, coupling.left.method)
    n_modes = None if method.keeps_all_modes else len(coupling.singular_values)
    observed, hindcast, climatology = np.full((3, whole.samples.size, whole.n_cells), np.nan)

    def fit_and_predict(fold: Fold) -> None:
        training = [folds.training(fold, each, own) for each, own in zip(selections, options, strict=True)]
        own = coupled(method, PairedFields(training, options, coupling.lag, coupling.time_step), n_modes, truncations)
        left, right = own.left.preprocessing, own.right.preprocessing
        predictor, target = (
            raw_blocks(fitted, folds.held_out(fold, selection, limit), limit)
            for fitted, selection in zip((left, right), selections, strict=True)
        )
        pcs = held_out_pcs(own.left, left.apply(predictor))
        predictable = right.without(lambda step: step.mixes_cells)
        rows, columns = folds.held_out_rows(fold, selections[1]), right.columns_of(whole)
        for table, found in (
            (observed, _verifiable(right, target)),
            (hindcast, restored(predictable, target.samples, np.c_[pcs, np.ones(len(pcs))] @ own.transfer, limit)),
            (climatology, restored(predictable, target.samples, 0, limit)),
        ):
            table[rows] = np.where(columns < 0, np.nan, found[:, columns])

    folds.map(fit_and_predict)
    analysed = replace(selections[1].take(selections[1].kept, limit), kept={})
    anomaly = _verifiable(whole, raw_blocks(whole, analysed, limit))
    anomaly = anomaly - restored(whole.without(lambda step: step.mixes_cells), whole.samples, 0, limit)
    observed, anomaly, hindcast, climatology = (each[folds.rows] for each in (observed, anomaly, hindcast, climatology))
    return _Errors(observed, anomaly, observed - hindcast, observed - climatology, np.isinf(whole.scale))


def _verifiable(fitted: Preprocessing, raw: Blocks) -> np.ndarray:
    """The observed field, less the part that is not predicted, such as its spatial mean."""
    predictable, values = fitted.without(lambda step: step.mixes_cells), raw.data
    if len(predictable.steps) < len(fitted.steps):
        values = values + predictable.invert(fitted.apply(raw)).data - predictable.invert(predictable.apply(raw)).data
    return computed_anywhere(raw.is_lazy, values)[0]


def restored(fitted: Preprocessing, samples: Samples, anomalies: np.ndarray | float, limit: int) -> np.ndarray:
    """The field that these anomalies stand for, as (sample, cell)."""
    table = np.broadcast_to(np.asarray(anomalies, float), (samples.size, fitted.n_cells))
    return compute_here(
        fitted.invert(Blocks(wrap(table, (block_rows(fitted.n_cells, limit), -1)), samples, limit)).data
    )[0]


def _verified(climate: Climate, folds: list[Fold], found: _Errors) -> _Verified:
    predicted, squares = found.anomaly - found.hindcast_error, np.square(found.hindcast_error, dtype=float)
    correlation, mean_square_error = skill(predicted, found.anomaly)
    with np.errstate(divide="ignore", invalid="ignore"):
        rpss = ranked_probability_skill(
            predicted, found.anomaly, np.sqrt(climate.training_means(squares, folds)), climate
        )
        skill_score = 1 - mean_square_error / np.square(found.climatology_error, dtype=float).mean(axis=0)
    for score in (correlation, skill_score, rpss):
        score[found.is_constant] = np.nan
    scores = np.array([correlation, np.sqrt(mean_square_error), skill_score, rpss])
    return _Verified(found.observed - found.hindcast_error, found.observed, scores)


def _labelled(model: Model, order: np.ndarray, verified: list[_Verified]) -> xr.Dataset:
    """With several variables in the second field, each name starts with its variable's."""
    fitted, result = model.preprocessing, {}
    *fields, scores = zip(*verified, strict=True)
    for variable, columns in zip(fitted.variables, fitted.split(order), strict=True):
        quantity, source = variable.quantity, np.zeros(variable.quantity.space.size, int)
        source[variable.cells] = columns
        unused = np.isin(np.arange(len(source)), variable.cells, invert=True)
        prefix, units = fitted.prefix(variable), {"units": quantity.units} if quantity.units else {}
        for (name, text), strips in zip(_FIELDS.items(), fields, strict=True):
            values = np.take(np.hstack(strips), source, axis=1).astype(quantity.float_type, copy=False)
            np.copyto(values, np.nan, where=unused)
            attrs = {"long_name": f"{text} {quantity.attrs.get('long_name', quantity.name or 'field')}"} | units
            result[prefix + name] = quantity.field(
                on_rows(values, model.rows, fitted.samples.size), fitted.samples, attrs
            )
        for (name, text), values in zip(_SCORES.items(), np.hstack(scores)[:, columns], strict=True):
            attrs = {"long_name": text} | (units if name == "rmse" else {"units": "1"})
            result[prefix + name] = variable.label(values, Layout((), (), {}), name, attrs)
    return xr.Dataset(result)
