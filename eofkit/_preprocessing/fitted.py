"""The record of what was done to the fields, from which it is replayed and undone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.layout import Layout, scatter
from eofkit._coordinates.time.alignment import Indexers, align
from eofkit._coordinates.time.periods import base_rows, months_label
from eofkit._coordinates.time.samples import Samples
from eofkit._coordinates.time.seasons import other_seasons
from eofkit._coordinates.time.timestamps import as_one_record
from eofkit._preprocessing.blocks import Blocks
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.selection import GriddedQuantity
from eofkit._preprocessing.step import Step
from eofkit._preprocessing.working import WorkingField, places

Labelled = xr.DataArray | xr.Dataset


@dataclass(frozen=True)
class FittedVariable:
    """One variable. Its arrays have a value for each of `cells`, the flat positions that were used."""

    quantity: GriddedQuantity
    cells: np.ndarray
    weights: np.ndarray
    repeated: np.ndarray
    scale: np.ndarray  # the solver divided the anomalies by it; infinite for a constant cell
    rms: np.ndarray  # of the anomalies; NaN in results of formats 1 and 2

    def label(self, values: np.ndarray, leading: Layout, name: str | None, attrs: dict[str, Any]) -> xr.DataArray:
        """Values as (..., cell), on the leading dimensions and this variable's space."""
        space = self.quantity.space
        return self.quantity.mapped((leading + space).label(scatter(values, self.cells, space.size), name, attrs))


@dataclass(frozen=True)
class Preprocessing:
    """The cells of all variables, side by side, are the model's cells."""

    options: Options
    samples: Samples
    group_dims: tuple[str, ...]  # each of their labels has a baseline of its own
    variables: tuple[FittedVariable, ...]
    steps: tuple[Step, ...]
    is_joint: bool

    @property
    def n_cells(self) -> int:
        return sum(len(each.cells) for each in self.variables)

    @property
    def owner(self) -> np.ndarray:
        """The variable of each cell."""
        return np.repeat(range(len(self.variables)), [len(each.cells) for each in self.variables])

    @property
    def places(self) -> tuple[np.ndarray, int]:
        """Where the cells stand when the variables' whole spaces lie side by side, and how wide those are."""
        edges = np.cumsum([0, *(each.quantity.space.size for each in self.variables)])
        return np.concatenate([each.cells for each in self.variables]) + edges[self.owner], int(edges[-1])

    @property
    def weights(self) -> np.ndarray:
        return np.concatenate([each.weights for each in self.variables])

    @property
    def scale(self) -> np.ndarray:
        return np.concatenate([each.scale for each in self.variables])

    @property
    def rms(self) -> np.ndarray:
        return np.concatenate([each.rms for each in self.variables])

    @property
    def metric(self) -> np.ndarray:
        """What each cell's anomaly was multiplied by before the decomposition."""
        return np.sqrt(self.weights) / self.scale

    @property
    def groups(self) -> Layout:
        return self.samples.only(self.group_dims)

    @property
    def mean(self) -> np.ndarray:
        """The time mean that was removed, as (cell, group)."""
        return np.zeros((self.n_cells, self.groups.size)) + sum(step.removed_mean for step in self.steps)

    @property
    def record(self) -> Samples:
        """All the samples that were read, of which `samples` were analysed."""
        return next((step.samples_before for step in self.steps if step.samples_before), self.samples)

    @property
    def kept(self) -> Indexers:
        """An indexer for the analysed samples in the `record`."""
        if self.record is self.samples:
            return {}
        # One month a year is a yearly record, which would not pair with the monthly one.
        inside = self.options.kept_steps(self.record)
        paired = align(self.samples, self.record.subset(inside), report=False)[1]
        return {dim: inside[dim][index] if dim in inside else index for dim, index in paired.items()}

    @property
    def base(self) -> np.ndarray:
        """Which samples of the `record` lie in the base period."""
        return base_rows(self.record, self.options.base_period, is_fitted=True)

    @property
    def has_cycle(self) -> bool:
        """Whether an annual cycle was removed. Without one, the mean holds only for the months that were analysed."""
        return bool(self.options.deseason) and self.record.is_subannual

    def period_label(self, rows: np.ndarray | None = None, *, with_years: bool = True, with_months: bool = True) -> str:
        """As in "DJF, 1979-2020", of all samples or of these."""
        months = with_months and self.options.months and months_label(self.options.months)
        words = [self.options.season, months, with_years and self.samples.years_spanned(rows)]
        return ", ".join(str(word) for word in words if word)

    def as_fitted_record(self, field: xr.DataArray) -> xr.DataArray:
        """Steps that continue one another are one record, unless the fit kept them as a dimension."""
        is_kept = any("step" in each.dims for each in (self.samples, self.variables[0].quantity.space))
        return field if is_kept else as_one_record(field)

    def other_seasons(self, samples: Samples) -> np.ndarray:
        """Which samples stand for another time of the year than those that were analysed."""
        return other_seasons(self.record.subset(self.options.kept_steps(self.record)), samples)

    @property
    def mean_energy(self) -> float:
        """The weighted sum of squares of the mean, to compare with the total variance."""
        return float(np.nansum(np.abs(self.mean) ** 2 * self.metric[:, None] ** 2) / self.groups.size)

    @property
    def box(self) -> "Preprocessing | None":
        """That of the further cells that a step needs."""
        return next((step.box for step in self.steps if step.box), None)

    @property
    def kernels(self) -> list[np.ndarray]:
        """The weights of each filter in time."""
        return [kernel for step in self.steps if (kernel := step.kernel(self)) is not None]

    def columns_of(self, other: "Preprocessing") -> np.ndarray:
        """Where each cell of another fit to the same grids stands among these, or -1."""
        return places(*self.places)[other.places[0]]

    def without(self, is_unwanted: Callable[[Step], bool]) -> "Preprocessing":
        return replace(self, steps=tuple(step for step in self.steps if not is_unwanted(step)))

    def apply(self, blocks: Blocks) -> Blocks:
        blocks = replace(blocks, fitted=self.samples, options=blocks.options or self.options)
        for step in self.steps:
            blocks = step.apply(blocks)
        return blocks

    def invert(self, blocks: Blocks) -> Blocks:
        blocks = replace(blocks, fitted=self.samples, options=self.options)
        for step in reversed(self.steps):
            blocks = step.invert(blocks)
        return blocks

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Values as (..., cell), variable by variable."""
        edges = np.cumsum([0, *(len(each.cells) for each in self.variables)])
        return [values[..., start:stop] for start, stop in pairwise(edges)]

    def prefix(self, variable: FittedVariable) -> str:
        """What the names of a variable's arrays start with, where they share a Dataset with the others'."""
        return f"{variable.quantity.name}_" if self.is_joint else ""

    def combine(self, arrays: list[xr.DataArray]) -> Labelled:
        """A DataArray for one variable, a Dataset for joint modes."""
        if not self.is_joint:
            return arrays[0]
        return xr.Dataset({each.quantity.name: array for each, array in zip(self.variables, arrays, strict=True)})

    def label(
        self, values: np.ndarray, leading: Layout, name: str, long_name: str, units: str | None = None
    ) -> Labelled:
        """Values as (..., cell) on each variable's space; in its own units unless others are given."""
        arrays = []
        for variable, own in zip(self.variables, self.split(values), strict=True):
            attrs = {"long_name": long_name, "units": units or variable.quantity.attrs.get("units")}
            arrays.append(variable.label(own, leading, name, {k: v for k, v in attrs.items() if v is not None}))
        return self.combine(arrays)

    def describe(self) -> list[str]:
        region = self.options.region
        boxes = region if isinstance(region, dict) else {"region": region}
        phrases = [f"{name} {box_text(box)}" for name, box in boxes.items() if box]
        return phrases + [phrase for step in self.steps for phrase in step.describe(self)]


def finished(data: WorkingField) -> tuple[Preprocessing, np.ndarray]:
    """The record of the steps so far, with weights and scales, and the column of the store for each of its cells."""
    columns, weights, variables = data.columns, data.weights(), []
    order, scale = np.lexsort((columns.cell, columns.variable)), np.where(data.is_constant(), np.inf, columns.scale)
    for index, source in enumerate(data.selection.sources):
        own = order[columns.variable[order] == index]
        cells = columns.cell[own]
        rms = np.sqrt(columns.energy[own] / np.maximum(columns.known[own] - 1, 1))
        variables.append(FittedVariable(source.quantity, cells, weights[own], source.repeated[cells], scale[own], rms))
    options = replace(data.options, partner=None).changed(weights=None, memory=None, progress=None)
    steps = tuple(step.take(order) for step in data.steps)
    return Preprocessing(
        options, data.samples, data.group_dims, tuple(variables), steps, data.selection.is_joint
    ), order


def by_variable(maps: Mapping[str, Labelled]) -> dict[str, xr.DataArray]:
    """Entries for one Dataset. With joint variables, each name begins with the variable's."""
    found: dict[str, xr.DataArray] = {}
    for name, values in maps.items():
        if isinstance(values, xr.Dataset):
            found |= {f"{variable}_{name}": each for variable, each in values.items()}
        else:
            found[name] = values
    return found


def box_text(box: tuple[float, ...]) -> str:
    return f"({', '.join(f'{edge:g}' for edge in box)})"
