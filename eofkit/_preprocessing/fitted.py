"""The record of what was done to the fields, from which it is replayed and undone."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from eofkit._coordinates.dates import holds_dates
from eofkit._coordinates.layout import Layout, scatter
from eofkit._coordinates.matching import label_index
from eofkit._errors import EofError, Option
from eofkit._preprocessing.options import Options
from eofkit._preprocessing.selection import Quantity
from eofkit._preprocessing.steps.terms import Terms

Labelled = xr.DataArray | xr.Dataset


@dataclass(frozen=True)
class FittedVariable:
    """One variable. Its arrays have a value for each of `cells`, the flat positions that were used."""

    quantity: Quantity
    cells: np.ndarray
    weights: np.ndarray
    repeated: np.ndarray
    scale: np.ndarray  # the anomalies were divided by it; infinite for a constant cell
    terms: np.ndarray  # (cell, group, term)
    spatial_mean: np.ndarray | None = None  # one value a sample
    reference: "FittedVariable | None" = None

    def label(self, values: np.ndarray, leading: Layout, name: str | None, attrs: dict[str, Any]) -> xr.DataArray:
        """Values as (..., cell), on the leading dimensions and this variable's space."""
        space = self.quantity.space
        return (leading + space).label(scatter(values, self.cells, space.size), name, attrs)


@dataclass(frozen=True)
class Preprocessing:
    """The columns of all parts, side by side, are the model's cells."""

    options: Options
    samples: Layout
    time: str | None
    group_dims: tuple[str, ...]  # each of their labels has a baseline of its own
    terms: Terms
    variables: tuple[FittedVariable, ...]
    is_joint: bool

    @property
    def metric(self) -> np.ndarray:
        """What each cell's anomaly was multiplied by before the decomposition."""
        return np.concatenate([np.sqrt(part.weights) / part.scale for part in self.variables])

    @property
    def groups(self) -> Layout:
        return self.samples.only(self.group_dims)

    def baseline_at(self, samples: Layout, time: str | None) -> tuple[np.ndarray, np.ndarray]:
        """The terms' values at other samples, as (sample, term), and the group that each sample belongs to."""
        groups = np.zeros(samples.size, int)
        for dim, size in self.groups.sizes.items():
            groups = groups * size + self._members(samples, dim)
        for stamps in samples.coords.values():
            if stamps.ndim > 1 and holds_dates(stamps):  # a forecast's valid time, by start and lead
                flat = xr.Variable("time", samples.flat(stamps))
                samples, time = Layout(("time",), flat.shape, {"time": flat}), "time"
                break
        everything = np.ones(samples.size, bool)
        return self.terms.design(samples, time, everything, groups, self.groups.size).basis, groups

    def _members(self, samples: Layout, dim: str) -> np.ndarray:
        refusal = EofError(
            f"The mean was fitted apart for each {dim!r}, and the data's {dim!r} is absent or not among those. "
            "Project with ",
            Option("mean", "own"),
            ", or reconstruct with anomalies=True.",
        )
        if dim not in samples.dims and dim not in samples.coords:
            raise refusal
        own = samples if dim in samples.dims else Layout((dim,), (1,), {dim: samples.coords[dim].set_dims(dim)})
        try:
            index = label_index(self.groups, dim, own, dim, "The fit")
        except EofError:
            raise refusal from None
        if (index < 0).any():
            raise refusal
        return samples.along(dim, index) if dim in samples.dims else index

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Values as (..., cell), part by part."""
        edges = np.cumsum([0, *(len(part.cells) for part in self.variables)])
        return [values[..., start:stop] for start, stop in pairwise(edges)]

    def combine(self, arrays: list[xr.DataArray]) -> Labelled:
        """A DataArray for one variable, a Dataset for joint modes."""
        if not self.is_joint:
            return arrays[0]
        return xr.Dataset({part.quantity.name: array for part, array in zip(self.variables, arrays, strict=True)})

    def label(
        self, values: np.ndarray, leading: Layout, name: str, long_name: str, units: str | None = None
    ) -> Labelled:
        """Values as (..., cell) on each variable's space; in its own units unless others are given."""
        arrays = []
        for part, own in zip(self.variables, self.split(values), strict=True):
            attrs = {"long_name": long_name, "units": units or part.quantity.attrs.get("units")}
            arrays.append(part.label(own, leading, name, {k: v for k, v in attrs.items() if v is not None}))
        return self.combine(arrays)


def group_index(samples: Layout, group_dims: tuple[str, ...]) -> np.ndarray:
    groups = samples.only(group_dims)
    return samples.flat(xr.Variable(group_dims, np.arange(groups.size).reshape(groups.shape)))
