"""The record of what was done to the fields, from which it is replayed and undone."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from eofkit._fields.layout import Layout, scatter
from eofkit._fields.options import Options
from eofkit._fields.selection import Quantity
from eofkit._fields.terms import Terms

Labelled = xr.DataArray | xr.Dataset


@dataclass(frozen=True)
class Part:
    """One variable. Its arrays have a value for each of `cells`, the flat positions that were used."""

    quantity: Quantity
    cells: np.ndarray
    weights: np.ndarray
    repeated: np.ndarray
    scale: np.ndarray  # the anomalies were divided by it; infinite for a constant cell
    terms: np.ndarray  # (cell, group, term)
    spatial_mean: np.ndarray | None = None  # one value a sample
    reference: "Part | None" = None

    def label(self, values: np.ndarray, leading: Layout, name: str | None, attrs: dict[str, Any]) -> xr.DataArray:
        """Values as (..., cell), on the leading dimensions and this variable's space."""
        space = self.quantity.space
        return (leading + space).label(scatter(values, self.cells, space.size), name, attrs)


@dataclass(frozen=True)
class Preparation:
    """The columns of all parts, side by side, are the model's cells."""

    options: Options
    samples: Layout
    time: str | None
    group_dims: tuple[str, ...]  # each of their labels has a baseline of its own
    terms: Terms
    parts: tuple[Part, ...]
    is_joint: bool

    @property
    def metric(self) -> np.ndarray:
        """What each cell's anomaly was multiplied by before the decomposition."""
        return np.concatenate([np.sqrt(part.weights) / part.scale for part in self.parts])

    @property
    def groups(self) -> Layout:
        return self.samples.only(self.group_dims)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Values as (..., cell), part by part."""
        edges = np.cumsum([0, *(len(part.cells) for part in self.parts)])
        return [values[..., start:stop] for start, stop in pairwise(edges)]

    def combine(self, arrays: list[xr.DataArray]) -> Labelled:
        """A DataArray for one variable, a Dataset for joint modes."""
        if not self.is_joint:
            return arrays[0]
        return xr.Dataset({part.quantity.name: array for part, array in zip(self.parts, arrays, strict=True)})

    def label(self, values: np.ndarray, leading: Layout, name: str, long_name: str, units: str | None = None) -> Labelled:
        """Values as (..., cell) on each variable's space; in its own units unless others are given."""
        arrays = []
        for part, own in zip(self.parts, self.split(values), strict=True):
            attrs = {"long_name": long_name, "units": units or part.quantity.attrs.get("units")}
            arrays.append(part.label(own, leading, name, {k: v for k, v in attrs.items() if v is not None}))
        return self.combine(arrays)


def group_index(samples: Layout, group_dims: tuple[str, ...]) -> np.ndarray:
    groups = samples.only(group_dims)
    return samples.flat(xr.Variable(group_dims, np.arange(groups.size).reshape(groups.shape)))


def in_order(array: xr.DataArray, dims: tuple[str, ...]) -> xr.DataArray:
    """Those of `dims` that the array has go last, in that order."""
    return array.transpose(..., *(dim for dim in dims if dim in array.dims))
