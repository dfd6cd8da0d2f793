"""The baseline: each cell's mean, annual cycle and trend. It is fitted in the pass that first reads the data."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from eofkit._checks import whole_number
from eofkit._coordinates.grids.matching import label_index
from eofkit._coordinates.layout import Layout, counting
from eofkit._coordinates.time.lost_bounds import refuse_end_stamps
from eofkit._coordinates.time.periods import base_rows, parse_period
from eofkit._coordinates.time.samples import Samples
from eofkit._errors import EofError, Option, counted, warn
from eofkit._io.masking import Limits
from eofkit._linalg import least_squares
from eofkit._linalg.least_squares import Design, for_each_group
from eofkit._preprocessing.blocks import Blocks
from eofkit._preprocessing.fitted import Preprocessing
from eofkit._preprocessing.options import Options, Setting, one_of
from eofkit._preprocessing.screening import BadValueError, Screening, bad_value_error, extremes, report_codes
from eofkit._preprocessing.step import Fitted, Loading, NoiseCells, OnNoise, Regression, Saving, Scaling, Step
from eofkit._preprocessing.terms import Terms
from eofkit._preprocessing.unit_changes import refuse_unit_change, squares_by_row
from eofkit._preprocessing.working import WorkingField, statistics

MAX_DEGREE = 8


def _center(name: str, value: Any) -> bool | str:
    return value if isinstance(value, str) else one_of(True, False)(name, value)


def _degree(name: str, value: Any) -> int:
    return whole_number(name, int(value) if isinstance(value, bool) else value, 0, MAX_DEGREE)


@dataclass(frozen=True, eq=False)
class Baseline(Step):
    name, by_cell = "baseline", ("coefficients",)
    is_fitted_on_reading = is_linear = keeps_mean = True
    settings = (
        Setting(
            "center", True, _center, "bool or str",
            'Remove each cell\'s mean. With several sample dimensions, ``"time"`` removes each member\'s own mean.',
        ),
        Setting(
            "deseason", False, one_of(True, False, "diurnal"), 'bool or "diurnal"',
            "Remove the annual cycle: monthly means, or three harmonics for data finer than monthly. "
            '``"diurnal"`` removes an annual cycle for each time of day.',
            needs_months=True,
        ),
        Setting("detrend", 0, _degree, "int", "Remove a polynomial in time of this degree; 1 is a straight line."),
        Setting(
            "base_period", None, parse_period, "(start, end)",
            'The period of the mean, annual cycle and standard deviation, such as ``("1981", "2010")``, ends included.',
        ),
    )  # fmt: skip

    terms: Terms
    groups: Layout
    coefficients: np.ndarray  # (cell, group, term)

    @classmethod
    def is_asked(cls, options: Options) -> bool:
        return True

    @classmethod
    def check(cls, options: Options) -> None:
        if not options.center and (options.deseason or options.detrend):
            other = Option("deseason" if options.deseason else "detrend")
            raise EofError(Option("center", False), " keeps the mean, but ", other, " removes it. Leave one out.")

    @classmethod
    def for_other_field(cls, options: Options, samples: Samples) -> Options:
        if samples.time is None:
            raise EofError(
                "A single map has no climatology of its own. Give a record in time, or project with ",
                Option("mean", "fitted"),
                " or ",
                Option("mean", None),
                ".",
            )
        if options.deseason == "diurnal" and samples.resolution != "sub-daily":
            options = options.changed(deseason=True)
        try:
            base_rows(samples, options.base_period)
        except EofError:
            period = Option("base_period", options.base_period)
            warn("The field holds too little of ", period, "; its climatology is that of its whole record.")
            return options.changed(base_period=None)
        return options

    @classmethod
    def before_reading(
        cls, field: xr.DataArray, steps: Samples, options: Options, fitted: Fitted | None
    ) -> xr.DataArray:
        if options.deseason and fitted is None:
            refuse_end_stamps(steps.time, steps.timestamps)
        return field

    @classmethod
    def plan(cls, samples: Samples, options: Options, base: np.ndarray) -> int:
        return len(Terms.choose(samples, options, base).names)

    @classmethod
    def fit(cls, data: WorkingField) -> WorkingField:
        """Screen the raw values, drop the empty columns, remove the baseline and count the values, all in one pass."""
        step = cls(Terms.choose(data.samples, data.options, data.base), data.samples.only(data.group_dims), np.empty(0))
        design, sources = step.design(data), data.selection.sources
        try:
            (by_row, squares, lost), strips = data.store.update(
                partial(_from_raw, design, [source.table.valid for source in sources]),
                np.arange(len(data.columns.cell)),
                data.columns.variable,
            )
        except BadValueError as error:
            row, column, value = error.args
            source = sources[data.columns.variable[column]]
            place = [data.samples.spell(row), source.quantity.space.spell(data.columns.cell[column])]
            raise bad_value_error(source.label, ", ".join(filter(None, place)), value) from None
        for index, source in enumerate(sources):
            report_codes(source.label, (each.screening for each in strips if each.variable == index))
            largest = max((each.magnitude.max(initial=0) for each in strips if each.variable == index), default=0)
            if not largest <= np.abs(source.table.valid).max() < np.inf:  # a range that holds them vouches for them
                total, count = squares[index]
                rows, mean_squares = np.arange(len(total)), total / np.maximum(count, 1)
                may_spike = source.quantity.may_spike(largest)
                refuse_unit_change(source.label, data.samples, rows, mean_squares, may_spike=may_spike)
        if lost:
            warn(
                Option("base_period", data.options.base_period),
                f" has no value for the cell, month or member of {counted(lost, 'value')}. They have no baseline, and"
                " count as missing.",
            )

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(each, name) for each in strips])

        columns = data.columns.take(np.concatenate([each.first_column + each.kept for each in strips]))
        columns = columns._replace(magnitude=joined("magnitude"), known=joined("known"), energy=joined("energy"))
        data = replace(data, columns=columns, has_values=by_row > 0)
        return data.with_step(replace(step, coefficients=joined("coefficients")))

    def updated(self, data: WorkingField) -> tuple[WorkingField, Self]:
        data, coefficients = data.update(partial(_refit, self.design(data)), self.coefficients)
        return data, replace(self, coefficients=coefficients)

    def design(self, data: WorkingField) -> Design:
        groups = data.samples.group_index(self.groups.dims)
        design = self.terms.design(data.samples, data.base, groups, self.groups.size).take(data.rows)
        return replace(design, weights=data.row_weights)

    def apply(self, blocks: Blocks) -> Blocks:
        return blocks if blocks.anomalies else self.add(blocks, -1)

    def invert(self, blocks: Blocks) -> Blocks:
        return blocks if blocks.anomalies else self.add(blocks, 1)

    def add(self, blocks: Blocks, sign: int) -> Blocks:
        if not self.terms.constant:
            return blocks
        basis, groups = self.basis_at(blocks)
        return blocks.map(partial(_add, sign * basis, groups, self.coefficients))

    def basis_at(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        """The terms at each of the samples, and the group of each."""
        groups = np.zeros(blocks.samples.size, int)
        for dim, size in self.groups.sizes.items():
            groups = groups * size + self._members(blocks.samples, dim)
        samples = blocks.samples.at_valid_times()
        if blocks.fitted and blocks.fitted.time in samples.coords:  # a single map's date or year
            samples = samples.with_time_dim(blocks.fitted.dims[-1])
        return self.terms.design(samples, np.ones(samples.size, bool), groups, self.groups.size).basis, groups

    def operator(self, fitted: Preprocessing) -> list[Regression | Scaling]:
        record, groups = fitted.record, fitted.record.group_index(fitted.group_dims)
        stages = self.terms.design(record, fitted.base, groups, self.groups.size).stages
        return [Regression(for_each_group(basis, groups), rows, is_climatology=True) for basis, rows in stages]

    def on_noise(self, data: WorkingField, cells: NoiseCells) -> OnNoise:
        design = self.design(data)

        def remove(draws: np.ndarray) -> np.ndarray:
            least_squares.remove(draws.reshape(len(draws), -1), design)
            return draws

        return remove

    def removed_series(self, data: WorkingField) -> np.ndarray:
        return self.design(data).basis

    def on_index(self, data: WorkingField, values: np.ndarray) -> np.ndarray:
        if not self.terms.names[1:] and not self.groups.dims:  # a regression has its own intercept
            return values
        if np.isnan(values[data.base[data.rows]]).any():
            data = replace(data, base=np.ones_like(data.base))
        values = values - np.nanmean(values, axis=0)
        least_squares.remove(values, self.design(data))
        return values

    def lost_rank(self, data: WorkingField, so_far: int) -> int:
        classes = data.groups * 12
        if self.terms.cycle == "monthly" and not self.terms.degree and not data.options.mixes_times:
            classes += data.samples.by_sample(data.samples.require_intervals("deseason").dates.month) - 1
        return len(np.unique(classes[data.rows])) if self.terms.constant else 0

    def describe(self, fitted: Preprocessing) -> list[str]:
        terms, period, phrases = self.terms, fitted.options.base_period, []
        if terms.constant:
            phrases.append("mean removed" + "".join(f" for each {dim}" for dim in self.groups.dims))
        if terms.cycle != "none":
            phrases.append(f"annual cycle removed ({terms.cycle})")
        if period:
            phrases.append(f"base period {' to '.join(period)}")
        if terms.degree:
            phrases.append(f"trend of degree {terms.degree} removed")
        return phrases

    def save(self, archive: Saving) -> None:
        names, archive.settings["terms"] = self.terms.names, asdict(self.terms)
        if names:
            archive.put_map("mean", self.coefficients[:, :, 0].T, self.groups, "mean that was removed")
        if names[1:]:
            axis = counting("term", np.arange(1, len(names)), f"term of the baseline: {' '.join(names[1:])}")
            text = "coefficient of the cycle or trend"
            archive.put_map("baseline", self.coefficients[:, :, 1:].T, axis + self.groups, text)

    @classmethod
    def load(cls, archive: Loading) -> Self:
        terms, fitted = Terms.from_saved(archive.settings["terms"]), archive.preprocessing
        maps = [each for name in ("mean", "baseline") if (each := archive.get_map(name)) is not None]
        stacked = np.vstack([np.empty((0, fitted.n_cells)), *maps])
        shape = len(terms.names), fitted.groups.size, fitted.n_cells
        return cls(terms, fitted.groups, np.ascontiguousarray(stacked.reshape(shape).T))

    @property
    def removed_mean(self) -> np.ndarray:
        return self.coefficients[:, :, :1].sum(axis=2)

    def _members(self, samples: Layout, dim: str) -> np.ndarray:
        unknown = EofError(
            f"The mean was fitted separately for each {dim!r}, and the data's {dim!r} is absent or not among those. "
            "Project with ",
            Option("mean", "own"),
            ", or reconstruct with anomalies=True.",
        )
        if dim not in samples.dims and (dim not in samples.coords or samples.coords[dim].ndim):
            raise unknown
        own = samples if dim in samples.dims else Layout((dim,), (1,), {dim: samples.coords[dim].set_dims(dim)})
        try:
            index = label_index(self.groups, dim, own, dim, "The fit")
        except EofError:
            raise unknown from None
        if (index < 0).any():
            raise unknown
        return samples.along(dim, index) if dim in samples.dims else index


class _RawStrip(NamedTuple):
    """What the first pass found in one strip. The arrays have an entry for each column that was kept."""

    variable: int
    screening: Screening
    first_column: int  # of the store
    kept: np.ndarray  # within the strip
    magnitude: np.ndarray
    known: np.ndarray
    energy: np.ndarray
    coefficients: np.ndarray


def _from_raw(
    design: Design, valid: list[Limits], strip: np.ndarray, index: np.ndarray, variable: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, int], _RawStrip]:
    strip = np.ascontiguousarray(strip)  # a view's short rows defeat the prefetcher, so they are crossed only once
    centre: Any = 0
    magnitude: Any = 0
    for unit, part in ((1, strip.real), (1j, strip.imag)) if np.iscomplexobj(strip) else ((1, strip),):
        low, high = extremes(part)
        try:
            found = Screening.of(part, low, high, valid[variable[0]])
        except BadValueError as error:
            row, column, value = error.args
            raise BadValueError(row, int(index[column]), value) from None
        centre = centre + unit * (low / 2 + high / 2)
        magnitude = np.maximum(magnitude, np.maximum(-low, high))
    squares = np.zeros((len(valid), 2, len(strip)))
    squares[variable[0]] = squares_by_row(strip, magnitude)
    kept = np.flatnonzero(~np.isnan(centre))
    shift = centre[kept] if design.stages else np.zeros(len(kept), strip.dtype)
    if len(kept) == len(centre):
        values = strip - shift
    else:
        values = np.take(strip, kept, axis=1, mode="wrap")
        values -= shift
    lost = least_squares.drop_unsupported(values, design)
    coefficients = least_squares.remove(values, design)
    coefficients[:, :, :1] += shift[:, None, None]
    known, energy = statistics(values, magnitude[kept])
    by_row = np.zeros((len(valid), len(values)), int)
    by_row[variable[0]] = len(kept) if (known == len(values)).all() else (~np.isnan(values)).sum(axis=1)
    summary = _RawStrip(variable[0], found, index[0], kept, magnitude[kept].astype(float), known, energy, coefficients)
    return values, (by_row, squares, lost), summary


def _refit(design: Design, strip: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    old, values = np.nan_to_num(fitted), strip.copy()
    if old.shape[2] > 1:  # the constant stays out, for precision
        values += least_squares.evaluate(design.basis[:, 1:], design.groups, old[:, :, 1:])
    least_squares.drop_unsupported(values, design)
    coefficients = least_squares.remove(values, design)
    coefficients[:, :, :1] += old[:, :, :1]
    coefficients[np.isnan(fitted)] = np.nan  # filled anomalies tell nothing of the baseline under them
    return values, coefficients


def _add(
    basis: np.ndarray, groups: np.ndarray, coefficients: np.ndarray, block: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    return block + least_squares.evaluate(basis[rows], groups[rows], coefficients)
