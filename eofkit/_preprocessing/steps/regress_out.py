"""``regress_out``: the least-squares fit of given time series, such as an ENSO index, is removed from every cell."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from eofkit._coordinates.layout import counting
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, Part, counted, warn
from eofkit._linalg import least_squares
from eofkit._linalg.least_squares import Design
from eofkit._preprocessing.blocks import Blocks
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import Options, Setting
from eofkit._preprocessing.series import Series, parse_series
from eofkit._preprocessing.step import Loading, NoiseCells, OnNoise, Regression, Saving, Scaling, Step
from eofkit._preprocessing.steps.baseline import Baseline
from eofkit._preprocessing.terms import Terms
from eofkit._preprocessing.working import WorkingField


@dataclass(frozen=True, eq=False)
class RegressOut(Step):
    name, by_cell = "regress_out", ("slopes",)
    removes_series = is_linear = keeps_mean = True
    settings = (
        Setting(
            "regress_out", None, parse_series, "DataArray, Series or a list of them",
            "Time series, matched by date, whose least-squares fit is removed from every cell.",
            is_plain=False,
        ),
    )  # fmt: skip

    series: tuple[Series, ...]
    centre: np.ndarray  # the series' means over the base period, so that the cells keep theirs
    slopes: np.ndarray  # (cell, series)
    # The series' own annual cycle and trend, where the field lost its. They would otherwise enter the field again.
    baseline: Baseline | None

    @classmethod
    def fit(cls, data: WorkingField) -> WorkingField:
        series = data.options.regress_out
        values, baseline = _anomalies(data)
        weights, base = data.row_weights, data.base[data.rows]
        centre = np.average(values[base], axis=0, weights=None if weights is None else weights[base])
        data, slopes = data.update(partial(_remove, values - centre, weights=weights))
        step = cls(series, centre, slopes, baseline)
        return data.with_step(step, regress_out=", ".join(each.name for each in series))

    def apply(self, blocks: Blocks) -> Blocks:
        series, names = blocks.options.regress_out, [each.name for each in self.series]
        if len(series) != len(self.series):
            raise EofError(
                Option("regress_out"),
                f" has {len(series)} series, but the fit had {len(self.series)}. Give the same ones.",
            )
        if len(set(names)) == len(names) and {each.name for each in series} == set(names):
            series = sorted(series, key=lambda each: names.index(each.name))
        rows = np.arange(blocks.samples.size)
        advice = ("Give the series at those dates, with ", Option("regress_out"), ".")
        values = _values(series, blocks.samples, blocks.options, rows, *advice)
        return blocks.map(partial(_add, self._climatology(blocks) - values, self.slopes))

    def invert(self, blocks: Blocks) -> Blocks:
        if blocks.anomalies:
            return blocks
        values = np.full((blocks.samples.size, len(self.series)), np.nan)
        with suppress(EofError):  # the records may share no date at all
            values = np.column_stack([each.at(blocks.samples, blocks.options) for each in self.series])
        if (lacking := int(np.isnan(values).any(axis=1).sum())) and blocks.samples is not blocks.fitted:
            warn(f"The series that were regressed out lack {counted(lacking, 'date')}, so their part is missing there.")
        return blocks.map(partial(_add, np.nan_to_num(values - self._climatology(blocks)), self.slopes))

    def _climatology(self, blocks: Blocks) -> np.ndarray:
        """The series' mean, annual cycle and trend at these samples."""
        if self.baseline is None:
            return self.centre
        return self.centre + least_squares.evaluate(*self.baseline.basis_at(blocks), self.baseline.coefficients)

    def operator(self, fitted: Preprocessing) -> list[Regression | Scaling] | None:
        if self.baseline:  # each fold has its own anomalies of the series
            return None
        series = np.column_stack([each.at(fitted.record, fitted.options) for each in self.series])
        return [Regression(series / np.nanstd(series, axis=0), np.ones(len(series), bool), zero_mean_in=fitted.base)]

    def on_noise(self, data: WorkingField, cells: NoiseCells) -> OnNoise:
        values = self.removed_series(data)
        return lambda draws: _remove(values, draws.reshape(len(draws), -1))[0].reshape(draws.shape)

    def removed_series(self, data: WorkingField) -> np.ndarray:
        return _anomalies(data)[0] - self.centre

    def on_index(self, data: WorkingField, values: np.ndarray) -> np.ndarray:
        return _remove(self.removed_series(data), values)[0]

    def describe(self, fitted: Preprocessing) -> list[str]:
        return [f"{' and '.join(each.name for each in self.series)} regressed out"]

    def save(self, archive: Saving) -> None:
        archive.settings["regress_out"] = {"names": [each.name for each in self.series], "means": self.centre.tolist()}
        archive.settings["regress_out"]["keeps_cycle"] = self.series[0].keeps_cycle
        if self.baseline:
            saved = {"dims": list(self.baseline.groups.dims), "coefficients": self.baseline.coefficients.tolist()}
            archive.settings["regress_out"]["baseline"] = saved
        axis = counting("regressor", np.arange(1, len(self.series) + 1), "series that was regressed out")
        archive.put_map("regression_slope", self.slopes.T, axis, "slope per unit of the series that was regressed out")
        for number, each in enumerate(self.series, 1):
            archive.put_array(f"regressor_{number}", each.values, each.samples, each.name)

    @classmethod
    def load(cls, archive: Loading) -> Self | None:
        if (slopes := archive.get_map("regression_slope")) is None:
            return None
        saved, fitted, series = archive.settings["regress_out"], archive.preprocessing, []
        for number, name in enumerate(saved["names"], 1):
            values, samples = archive.get_array(f"regressor_{number}")
            series.append(Series(name, samples, values.ravel(), saved["keeps_cycle"]))
        archive.preprocessing = replace(fitted, options=fitted.options.changed(regress_out=tuple(series)))
        if baseline := saved.get("baseline"):
            terms, groups = Terms.from_saved(archive.settings["terms"]), fitted.samples.only(baseline["dims"])
            baseline = Baseline(terms, groups, np.array(baseline["coefficients"], float))
        return cls(tuple(series), np.array(saved["means"], float), slopes.T, baseline)


def _anomalies(data: WorkingField) -> tuple[np.ndarray, Baseline | None]:
    """The series at the field's rows, without the annual cycle and trend that the field lost; and those."""
    series, options = data.options.regress_out, data.options
    values = _values(series, data.samples, options, data.rows, "Give a longer series, or a shorter field.")
    raw_sizes, terms, baseline = np.linalg.norm(values, axis=0), Terms.choose(data.samples, options, data.base), None
    if terms.names[1:] and not series[0].keeps_cycle:
        dims = [dim for dim in data.group_dims if any(dim in each.samples.dims for each in series)]
        baseline = Baseline(terms, data.samples.only(dims), np.empty(0))
        baseline = replace(baseline, coefficients=np.nan_to_num(least_squares.remove(values, baseline.design(data))))
    centred = values - values.mean(axis=0)
    sizes = np.linalg.norm(centred, axis=0)
    if (sizes <= 1e-12 * raw_sizes).any() or np.linalg.matrix_rank(centred / sizes, 1e-7) < len(series):
        raise EofError(
            "A series of ",
            Option("regress_out"),
            " is constant, or a combination of the others and of any cycle or trend that is removed. Leave it out.",
        )
    return values, baseline


def _values(
    series: tuple[Series, ...], samples: Samples, options: Options, rows: np.ndarray, *advice: Part
) -> np.ndarray:
    """The series as (row, series). Each must have a value in every row."""
    columns = []
    for each in series:
        try:
            columns.append(each.at(samples, options)[rows])
        except EofError as error:
            raise EofError(
                f"The series {each.name!r} of ",
                Option("regress_out"),
                " does not match the field. ",
                *error.args,
                " ",
                *advice,
            ) from None
        if len(lacking := rows[np.isnan(columns[-1])]):
            named = "; ".join(samples.spell(int(row)) for row in lacking[:3])
            more = f"; ...; {samples.spell(int(lacking[-1]))}" if len(lacking) > 3 else ""
            raise EofError(
                f"The series {each.name!r} of ",
                Option("regress_out"),
                f" has no value at {counted(len(lacking), 'date')} of the field: {named}{more}. ",
                *advice,
            )
    return np.column_stack(columns)


def _remove(series: np.ndarray, strip: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The fit has an intercept, which stays in the data."""
    root = np.ones(len(series)) if weights is None else np.sqrt(weights)
    operator = np.linalg.pinv((series - np.average(series, axis=0, weights=weights)) * root[:, None]) * root
    slopes = operator.astype(strip.dtype) @ strip
    if len(gappy := np.flatnonzero(np.isnan(slopes[0]))):
        stage = np.c_[np.ones(len(series)), series / series.std(axis=0)], np.ones(len(series), bool)
        found = least_squares.remove(strip[:, gappy], Design([stage], np.zeros(len(series), int), 1, weights))
        slopes[:, gappy] = np.nan_to_num(found[:, 0, 1:] / series.std(axis=0)).T
    fit = series.astype(strip.dtype) @ slopes
    return np.subtract(strip, fit, out=fit), slopes.T.astype(np.result_type(slopes, float))


def _add(series: np.ndarray, slopes: np.ndarray, block: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return block + series[rows] @ slopes.T
