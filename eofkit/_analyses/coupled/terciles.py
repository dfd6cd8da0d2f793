"""Probabilities of the lower, middle and upper third of the observed anomalies, and their skill."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri

from eofkit._analyses.coupled.fitting import Coupling
from eofkit._analyses.coupled.prediction import predicted_series
from eofkit._analyses.forecasts.categories import CATEGORIES, quantile, ranked_probability_score, tercile_edges
from eofkit._analyses.forecasts.folds import Fold
from eofkit._coordinates.layout import Layout
from eofkit._coordinates.time.alignment import locate
from eofkit._coordinates.time.periods import base_rows
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import Code, EofError, notes, recording, silence
from eofkit._model.model import Model
from eofkit._model.reconstruction import synthesize
from eofkit._model.seasonal_variance import class_means
from eofkit._preprocessing.fitted import Labelled, Preprocessing
from eofkit._preprocessing.replay import Mean
from eofkit._preprocessing.working import places
from eofkit._storage.budget import budget

# With fewer years than this, the calendar months are pooled.
_LEAST_YEARS = 10
FINGERPRINT = "fitted_rms"
_SAME_PREDICTOR = 0.3  # standard deviations of the PCs; another climatology moves them a little


@dataclass(frozen=True)
class Climate:
    """Which of the verified samples share terciles and an error variance."""

    month: np.ndarray  # the calendar month of each, or 0 where all are pooled
    base: np.ndarray  # those in the base period, which define the terciles

    @staticmethod
    def of(fitted: Preprocessing, samples: Samples, rows: np.ndarray) -> "Climate":
        options, dates = fitted.options, samples.dates
        base, month = base_rows(samples, options.base_period)[rows], np.zeros(len(rows), int)
        if dates and samples.is_subannual and (options.deseason or options.standardize == "month"):
            own, year = (samples.by_sample(each)[rows] for each in (dates.month, dates.year))
            if all(len(np.unique(year[base & (own == each)])) >= _LEAST_YEARS for each in np.unique(own)):
                month = own
        return Climate(month, base)

    def like(self, month: int) -> np.ndarray:
        """The samples that stand for this month."""
        return self.month == month if month in self.month else np.ones(len(self.month), bool)

    def categories(self, observed: np.ndarray, hindcast: np.ndarray, month: int) -> list["Edge"]:
        """The lower and the upper edge, from anomalies as (sample, cell)."""
        rows = self.like(month)
        ordered, forecasts = np.sort(observed[rows & self.base], axis=0), np.sort(hindcast[rows], axis=0)
        edges = []
        for tercile, usual in zip(*tercile_edges(ordered), strict=True):
            share = (observed[rows] <= tercile).mean(axis=0)
            share = np.clip(usual if self.base.all() else share, 0.5 / len(forecasts), 1 - 0.5 / len(forecasts))
            edges.append(Edge(tercile, usual, quantile(forecasts, share), forecasts.std(axis=0), ndtri(share)))
        return edges

    def training_means(self, values: np.ndarray, folds: list[Fold]) -> np.ndarray:
        """For each sample, the mean of the values in the training samples of its fold and its month."""
        months, month = np.unique(self.month, return_inverse=True)
        totals, found = class_means(values, month) * np.bincount(month)[:, None], np.empty_like(values)
        for training, held_out in folds:
            sums, counts = totals.copy(), np.bincount(month[training], minlength=len(months))
            for each in np.unique(month[~training]):
                sums[each] -= values[~training & (month == each)].sum(axis=0)
            for each in np.unique(month[held_out]):
                mean = sums[each] / counts[each] if counts[each] else sums.sum(axis=0) / counts.sum()
                found[held_out & (month == each)] = mean
        return np.maximum(found, 0)


class Edge(NamedTuple):
    """Between two categories, for each cell.

    The forecasts and their normal errors together are not distributed as rain is, say. So the edge is put where it
    cuts off as much of them as the tercile does of the observations.
    """

    tercile: np.ndarray
    usual: np.ndarray  # how often the base period lies at or below it: a third or two, unless many values are equal
    among_hindcasts: np.ndarray  # the quantile that matches it
    hindcast_spread: np.ndarray
    normal_score: np.ndarray  # of that quantile

    def probability_below(self, forecast: np.ndarray, error: np.ndarray) -> np.ndarray:
        widening = np.hypot(error, self.hindcast_spread) - self.hindcast_spread
        return ndtr((self.among_hindcasts + widening * self.normal_score - forecast) / error)


def ranked_probability_skill(
    predicted: np.ndarray, observed: np.ndarray, spread: np.ndarray, climate: Climate
) -> np.ndarray:
    """Each cell's, against a forecast of the usual probabilities. All arrays are anomalies as (sample, cell)."""
    score, reference = np.zeros((2, observed.shape[1]))
    for month in np.unique(climate.month):
        rows = climate.like(month) if month else slice(None)
        edges = climate.categories(observed, predicted, month)
        category = (observed[rows] > edges[0].tercile).astype(np.int8) + (observed[rows] > edges[1].tercile)
        forecast = (edge.probability_below(predicted[rows], spread[rows]) for edge in edges)
        score += ranked_probability_score(forecast, category)
        reference += ranked_probability_score((edge.usual for edge in edges), category)
    return 1 - score / np.where(reference > 0, reference, np.nan)


def fingerprint(coupling: Coupling) -> float:
    """The root mean square of the fitted forecasts, which tells this model's validation from another's."""
    left = coupling.left
    products = coupling.transfer[:-1] @ coupling.transfer[:-1].T / coupling.transfer.shape[1]
    return float(np.sqrt((left.pc_covariance * products).sum()))


@recording()
def terciles(coupling: Coupling, field: Any, validation: Any, mean: Mean, memory: str | int | None) -> Labelled:
    fitted = coupling.right.preprocessing.without(lambda step: step.mixes_cells)
    verified, records = _records(coupling, validation)
    silence(coupling.right.notes)
    samples, series = predicted_series(coupling, field, mean, memory)

    def fields(samples: Samples, series: Any, maps: np.ndarray, anomalies: bool) -> list[np.ndarray]:
        found = synthesize(fitted, samples, series, maps, anomalies=anomalies, limit=budget(memory))
        arrays = list(found.data_vars.values()) if isinstance(found, xr.Dataset) else [found]
        pairs = zip(arrays, fitted.variables, strict=True)
        return [_table(array, samples, variable.quantity.space)[:, variable.cells] for array, variable in pairs]

    forecast = np.hstack(fields(samples, series, coupling.transfer, True))
    nothing = np.zeros((verified.size, 1)), np.zeros((1, fitted.n_cells))
    baseline = np.hstack(fields(verified, *nothing, False))
    hindcast, observed = (np.hstack(each) for each in zip(*records, strict=True))
    rows = np.flatnonzero(~np.isnan(observed).all(axis=1))
    anomalies, errors = (observed - baseline)[rows], (observed - hindcast)[rows].astype(float)
    climate, dates = Climate.of(fitted, verified, rows), samples.dates
    months = samples.by_sample(dates.month) if dates and climate.month.any() else np.zeros(samples.size, int)

    hindcast = (hindcast - baseline)[rows]
    own = training_rows(coupling.left, samples, np.asarray(series)[:, :-1], verified, rows)
    forecast[own >= 0] = hindcast[own[own >= 0]]

    probabilities = np.empty((samples.size, 3, fitted.n_cells))
    varies = np.isfinite(fitted.scale)
    for month in np.unique(months):
        spread = np.sqrt(np.mean(errors[climate.like(month)] ** 2, axis=0))
        spread = np.where(varies, np.maximum(spread, np.finfo(np.float32).tiny), np.nan)
        edges = climate.categories(anomalies, hindcast, month)
        low, high = (edge.probability_below(forecast[months == month], spread) for edge in edges)
        probabilities[months == month] = np.stack([low, high - low, 1 - high], axis=1)
    result = fitted.label(probabilities, samples + CATEGORIES, "probability", "probability of the tercile", "1")
    return result.assign_attrs(notes=notes()) if notes() else result


def training_rows(left: Model, samples: Samples, pcs: np.ndarray, verified: Samples, rows: np.ndarray) -> np.ndarray:
    """For each forecast, its place among the verified `rows` if the fit saw that very predictor, or else -1."""
    try:
        found = locate(samples.with_time_dim(verified.dims[-1]), verified)
    except EofError:  # they share no date, or have other members
        return np.full(samples.size, -1)
    place = np.r_[places(rows, verified.size), -1][found]
    distance = np.sqrt(np.mean((pcs - left.pcs[left.rows][place]) ** 2, axis=1))
    return np.where(distance < _SAME_PREDICTOR, place, -1)


def _records(coupling: Coupling, validation: Any) -> tuple[Samples, list[list[np.ndarray]]]:
    """The verified samples, and each variable's hindcast and observed values as (sample, cell)."""
    fitted, records = coupling.right.preprocessing, []
    for variable in fitted.variables:
        space, prefix = variable.quantity.space, fitted.prefix(variable)
        arrays = (
            [validation.get(prefix + name) for name in ("hindcast", "observed")]
            if isinstance(validation, xr.Dataset)
            else [None]
        )
        if not all(
            isinstance(each, xr.DataArray)
            and set(each.dims) == {*fitted.samples.dims, *space.dims}
            and all(each.sizes[dim] == size for dim, size in space.sizes.items())
            and all(np.array_equal(each[dim], space.coords[dim]) for dim in space.dims if dim in space.coords)
            for each in arrays
        ):
            raise EofError(
                "terciles needs the hindcasts of these modes, on their whole grid. Pass the Dataset that ",
                Code("model.cross_validate(left, right)"),
                " returns.",
            )
        samples = Samples.from_field(validation[prefix + "observed"], fitted.samples.dims, fitted.samples.time)
        records.append([_table(each, samples, space)[:, variable.cells] for each in arrays])
    stamp, own = validation.attrs.get(FINGERPRINT), fitted.samples
    is_other_model = stamp is not None and not np.isclose(stamp, fingerprint(coupling), rtol=1e-5, atol=0)
    has_other_dates = samples.dates and own.dates and samples.dates.span() != own.dates.span()
    if is_other_model or has_other_dates or samples.shape != own.shape:
        raise EofError(
            "The validation is that of another model, or of other dates than these modes were fitted to. Pass what ",
            Code("model.cross_validate(left, right)"),
            " returns for this one.",
        )
    return samples, records


def _table(array: Any, samples: Layout, space: Layout) -> np.ndarray:
    return array.transpose(*samples.dims, *space.dims).values.reshape(samples.size, space.size)
