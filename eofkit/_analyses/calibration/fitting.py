"""`calibrate`: two cross-validations, one inside the other. The inner one chooses, and the outer one only verifies."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
from dask.utils import format_bytes

from eofkit._analyses.calibration import search
from eofkit._analyses.calibration.calibrated import CalibratedModel, Calibration, Verification
from eofkit._analyses.calibration.choices import Candidates
from eofkit._analyses.calibration.climatology import Climatology, is_amount, is_skewed
from eofkit._analyses.calibration.inputs import Field, naming, paired
from eofkit._analyses.calibration.result import Forecaster
from eofkit._analyses.calibration.search import FoldEofs, ModeCounts
from eofkit._analyses.calibration.shrinking import shrinkage
from eofkit._analyses.calibration.target import Target
from eofkit._analyses.coupled.fold_operators import FoldedField, has_operators
from eofkit._analyses.forecasts.buffer import needed_buffer
from eofkit._analyses.forecasts.folds import Fold, Folds, require_separable
from eofkit._checks import choice
from eofkit._errors import EofError, Option, counted, muted, notes, recording
from eofkit._methods.decomposition import Truncation, decompose
from eofkit._methods.eof import Eof
from eofkit._model.model import Model
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import OptionValues
from eofkit._preprocessing.pipeline import finish, read
from eofkit._progress import showing
from eofkit._storage.budget import budget
from eofkit._storage.threads import serial_blas

_INNER_FOLDS = 10
_FEWEST_YEARS, _MOST_YEARS = 10, 1000
_MOST_SINGLE_YEARS, _BLOCKS = 100, 20
Counts = int | Sequence[int | Literal["auto"]] | Literal["auto"]


@serial_blas()
@recording()
def calibrate(
    hindcasts: Any,
    observed: Any,
    *,
    method: Literal["cca", "pcr"] = "cca",
    n_pcs: Counts = "auto",
    n_modes: int | Literal["auto"] = "auto",
    transform: bool | Literal["auto"] | None = "auto",
    lag: int | None = None,
    folds: int | None = None,
    buffer: int | None = None,
    other_options: OptionValues | None = None,
    **options: Unpack[OptionValues],
) -> Forecaster:
    """Calibrate seasonal forecasts against observations, and measure their skill on years that were left out.

    Unlike in other methods, `standardize` is True by default, and no gaps are filled: a predictor loses its cells with
    gaps, and those of the observations stay open.

    Parameters
    ----------
    hindcasts : DataArray, Dataset or dict of them
        A model's past forecasts from one start month, or any other predictor with one sample a year. A dict gives
        several models by name, which are calibrated one by one and combined. An ensemble's mean is taken.
    observed : DataArray, Dataset or Series
        The target: a grid, stations or one index. Months or days are averaged over the season of the hindcasts.
    method : "cca" or "pcr", default: "cca"
        Canonical correlation analysis, or principal component regression.
    n_pcs : int, pair of int or "auto", default: "auto"
        How many PCs to keep of the predictor and, for CCA, of the target. By default cross-validation chooses.
    n_modes : int or "auto", default: "auto"
        How many canonical modes to keep.
    transform : bool or "auto", default: "auto"
        Turn the target into normal scores by rank. By default that is done if it is skewed or bounded, as rain is.
    lag : int, optional
        The years from a hindcast's start, or another predictor's date, to the observations. It is needed only where the
        start and the lead leave a doubt.
    folds : int, optional
        Verify on this many blocks of years. By default each year is left out in turn, or 20 blocks of over 100 years.
    buffer : int, optional
        Also leave this many years on each side out of the training. By default the autocorrelation decides.
    other_options : dict, optional
        Options that differ for the observations, as in ``{"region": (60, 100, 5, 40)}``. The rest apply to both.
    {options}

    Returns
    -------
    Forecaster
        The skill, the verified hindcasts, and `forecast` for new model output.

    References
    ----------
    Michaelsen, J. (1987). Cross-validation in statistical climate forecast models. Journal of Climate and Applied
    Meteorology, 26, 1589-1600.

    Examples
    --------
    >>> import eofkit
    >>> model, truth = (eofkit.sample(name).air_temperature[150:181, ::4, ::4] for name in ("a1b", "e1"))
    >>> forecaster = eofkit.calibrate(model[:-1], truth[:-1])
    >>> forecaster.forecast(model[-1]).probability.dims
    ('category', 'latitude', 'longitude')
    """
    choice("transform", transform, ("auto", True, False, None))
    candidates = Candidates.parse(method, n_pcs, n_modes)
    observed_gaps = other_options.get("gaps") if isinstance(other_options, Mapping) else None
    if "fill" in (options.get("gaps"), observed_gaps):
        raise EofError(
            Option("gaps", "fill"), " would carry the years that are left out into the others. Leave it out."
        )
    keeps_gaps = observed_gaps is None and options.get("gaps") != "raise"
    with showing(options.get("progress")), ExitStack() as stack:
        predictors, observations = paired(hindcasts, observed, lag, {"gaps": "drop", **options}, other_options)
        eofs, target = _read(predictors, observations, candidates, keeps_gaps, budget(options.get("memory")), stack)
        with muted():
            fields = [
                stack.enter_context(
                    FoldedField.read(model.preprocessing, model.rows, each.selection, each.options.budget)
                )
                for model, each in zip(eofs.values(), predictors.values(), strict=True)
            ]
        if buffer is None:
            series = target.leading_series()
            buffer = max(
                needed_buffer(each.pcs[each.rows], series, 3, target.samples, target.rows) for each in eofs.values()
            )
        n_folds = _BLOCKS if folds is None and len(target.rows) > _MOST_SINGLE_YEARS else folds
        outer = Folds.of(target.samples, target.rows, n_folds, buffer)
        fewest = min(int(each.training.sum()) for each in outer.each)
        ranks = [len(each.numbers) for each in eofs.values()]
        choices = [candidates.listed(fewest, rank, len(target.cells)) for rank in ranks]
        trainer = _Trainer(fields, choices, target, transform, int(buffer))
        everything = np.ones(len(target.rows), bool)
        whole, verified = trainer.fit(Fold(everything, everything)), outer.map(trainer.verify)

    order = np.argsort(np.concatenate([np.flatnonzero(each.held_out) for each in outer.each]))

    def joined(parts: Iterable[np.ndarray]) -> np.ndarray:
        """The folds run in the order of time, which need not be that of the samples."""
        return np.concatenate(list(parts))[order]

    verification = Verification(
        target.observed,
        joined(each.climatology for each in verified),
        joined(each.usual for each in verified),
        joined(each.category for each in verified),
    )
    models = {}
    for index, (name, model) in enumerate(eofs.items()):
        own = whole.regressions[index]
        models[name] = CalibratedModel(
            model,
            predictors[name].timing,
            predictors[name].lag,
            own.choice,
            np.linalg.lstsq(np.c_[model.pcs[model.rows], everything], own.score)[0],
            own.spread,
            joined(each.hindcasts[index] for each in verified),
            joined(each.probabilities[index] for each in verified),
        )
    attrs = {
        "method": method,
        "n_samples": len(target.rows),
        "folds": len(outer.each),
        "buffer": int(buffer),
        "transform": "normal scores" if whole.climatology.is_transformed else "none",
        "notes": notes(),
    }
    return Forecaster(
        Calibration(
            target.fitted,
            target.rows,
            target.cells,
            target.is_dry,
            whole.climatology,
            target.limits,
            models,
            verification,
            attrs,
        )
    )


def _read(
    predictors: dict[str, Field],
    observations: Field,
    candidates: Candidates,
    keeps_gaps: bool,
    limit: int,
    stack: ExitStack,
) -> tuple[dict[str, Model], Target]:
    """Each predictor's EOFs and the target, on the years in which all have values."""
    with ExitStack() as reading:
        data = {}
        for name, each in predictors.items():
            with naming(name):
                data[name] = reading.enter_context(read(each.selection, each.options, candidates.most_pcs))
        own = reading.enter_context(read(observations.selection, observations.options, 0, keep_gaps=keeps_gaps))
        rows = np.logical_and.reduce([each.has_samples for each in (*data.values(), own)])
        _require_size(int(rows.sum()), len(own.columns.cell), len(predictors), limit)
        eofs = {}
        for name, field in data.items():
            with naming(name), finish(field.only_samples(rows)) as anomalies:
                _require_folds(anomalies.preprocessing)
                count = min(candidates.most_pcs, anomalies.max_rank)
                eofs[name] = decompose(anomalies, Truncation(count, option="n_pcs"), Eof())
        with finish(own.only_samples(rows)) as anomalies:
            fitted, analysed = anomalies.preprocessing, anomalies.rows
    _require_folds(fitted)
    if any(not np.array_equal(each.rows, analysed) for each in eofs.values()):
        raise EofError("Some years have values only in cells that were left out for their gaps. Drop those years.")
    with muted():
        folded = stack.enter_context(
            FoldedField.read(
                fitted, analysed, observations.selection, observations.options.budget, keep_gaps=keeps_gaps
            )
        )
    return eofs, Target.of(folded, analysed)


def _require_folds(fitted: Preprocessing) -> None:
    require_separable(fitted)
    if not fitted.options.center or not has_operators(fitted):
        asked = [
            each
            for step in fitted.steps
            if step.operator(fitted) is None
            for each in fitted.options.set_for(type(step))
        ]
        raise EofError(
            "A calibration cannot take ",
            Option(asked[0].name) if asked else Option("center", False),
            " with these options. Leave it out.",
        )


def _require_size(n_years: int, n_cells: int, n_models: int, limit: int) -> None:
    if not _FEWEST_YEARS <= n_years <= _MOST_YEARS:
        raise EofError(
            f"The hindcasts and the observations share {counted(n_years, 'year')} with values, and a calibration takes"
            f" {_FEWEST_YEARS} to {_MOST_YEARS:,}. Give other records."
        )
    if (needed := 8 * n_years * (n_cells * (20 + 6 * n_models) + 8 * _INNER_FOLDS * n_years)) > limit:
        raise EofError(
            f"The hindcasts of {n_cells:,} cells need {format_bytes(needed)}, but the memory budget is"
            f" {format_bytes(limit)}. Raise ",
            Option("memory"),
            ", or take fewer cells with ",
            Option("region"),
            " or ",
            Option("resolution"),
            ".",
        )


class _Regression(NamedTuple):
    choice: ModeCounts
    score: np.ndarray  # the forecast of each held-out sample's, shrunk
    spread: np.ndarray


class _Fit(NamedTuple):
    climatology: Climatology
    anomalies: np.ndarray  # of the held-out samples
    baseline: np.ndarray
    regressions: list[_Regression]


class _Verified(NamedTuple):
    """For one fold's held-out samples. The lists have an entry for each model."""

    climatology: np.ndarray
    usual: np.ndarray
    category: np.ndarray
    hindcasts: list[np.ndarray]
    probabilities: list[np.ndarray]


@dataclass(frozen=True)
class _Trainer:
    """All that is learned, it learns from one fold's training samples."""

    predictors: list[FoldedField]
    choices: list[list[ModeCounts]]
    target: Target
    transform: Any
    buffer: int

    def fit(self, fold: Fold) -> _Fit:
        training, held_out = fold
        anomalies, baseline = self.target.anomalies(training)
        values = anomalies[training]
        is_transformed = self.transform
        if is_transformed == "auto":
            is_transformed = is_amount(self.target.quantity, self.target.observed[training]) or is_skewed(values)
        climatology = Climatology(values, self.target.in_base[training], bool(is_transformed))
        scores, areas = climatology.scores, self.target.areas
        gram = np.zeros((len(training), len(training)))
        gram[np.ix_(training, training)] = scores * areas @ scores.T
        inner = self._inner_folds(training)
        inner_target, outer_target = FoldEofs.of(gram[np.ix_(training, training)], inner), FoldEofs.of(gram, [fold])
        observed = np.where(np.isnan(values), np.nan, scores - inner_target.mean @ scores)
        regressions = []
        for field, choices in zip(self.predictors, self.choices, strict=True):
            rows = field.scores(field.fold(training), training)
            inner_predictor = FoldEofs.of(rows[training] @ rows[training].T, inner)
            best = search.best_choice(inner_predictor, inner_target, choices)
            slope, spread = shrinkage(
                search.weights(inner_predictor, inner_target, best) @ scores, observed, areas, len(choices)
            )
            weights = search.weights(FoldEofs.of(rows @ rows.T, [fold]), outer_target, best)
            regressions.append(_Regression(best, slope * (weights[np.ix_(held_out, training)] @ scores), spread))
        return _Fit(climatology, anomalies[held_out], baseline[held_out], regressions)

    def verify(self, fold: Fold) -> _Verified:
        climatology, anomalies, baseline, regressions = self.fit(fold)
        return _Verified(
            (baseline + climatology.mean).clip(*self.target.limits),
            np.broadcast_to(climatology.usual, (len(anomalies), *climatology.usual.shape)),
            climatology.category(anomalies),
            [
                (baseline + climatology.expected(each.score, each.spread)).clip(*self.target.limits)
                for each in regressions
            ],
            [climatology.probability(each.score, each.spread) for each in regressions],
        )

    def _inner_folds(self, training: np.ndarray) -> list[Fold]:
        rows = self.target.rows[training]
        return Folds.of(self.target.samples, rows, min(_INNER_FOLDS, len(rows)), min(self.buffer, len(rows) // 8)).each
