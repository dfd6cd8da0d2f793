"""The result of completing a mostly missing matrix."""

import json
import os
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from eofkit._completion.factorization import Factorization, paired_products
from eofkit._errors import EofError, counted
from eofkit._format import netcdf

_KINDS = {
    "integer": "numbers",
    "floating": "numbers",
    "mixed-integer-float": "numbers",
    "string": "strings",
    "boolean": "booleans",
    "datetime": "timestamps",
    "datetime64": "timestamps",
    "date": "timestamps",
    "timedelta": "durations",
    "timedelta64": "durations",
}
_ENVELOPE = ("Conventions", "eofkit_format", "eofkit_kind", "eofkit_version")


def table_column(table: pd.DataFrame, name: Hashable, role: str) -> pd.Series:
    """The one column of `table` called `name`."""
    if not isinstance(table, pd.DataFrame):
        raise EofError(
            f"The table must be a pandas DataFrame with one entry a row, not {type(table).__name__}. "
            "Build one with pandas.DataFrame(...), or with field.to_dataframe().reset_index()."
        )
    if not isinstance(name, Hashable) or name not in table.columns:
        indexed = name is not None and name in table.index.names
        mend = "It is in the index: pass table.reset_index()" if indexed else "Use one of these names, or rename"
        raise EofError(f"The table has no column {name!r} for `{role}`; it has {list(table.columns)}. {mend}.")
    column = table[name]
    if not isinstance(column, pd.Series):
        raise EofError(f"The table has {column.shape[1]} columns called {name!r}. Drop or rename the others.")
    return column


def encoded(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the column's sorted labels, -1 where it has none, and those labels."""
    try:
        codes, uniques = pd.factorize(column)
        labels = pd.Index(np.asarray(uniques, object) if uniques.dtype.kind == "O" else uniques)
    except TypeError as error:
        raise EofError(_unusable(column.name, str(error))) from error
    if labels.empty:
        return codes, labels
    inferred = pd.api.types.infer_dtype(labels)
    kind = _KINDS.get(inferred)
    if kind is None:
        raise EofError(_unusable(column.name, f"they are of {inferred} type, such as {_some(labels)}"))
    try:
        if kind == "timestamps":
            labels = pd.DatetimeIndex(labels)
        elif kind == "durations":
            labels = pd.TimedeltaIndex(labels)
        elif kind != "strings" and not (isinstance(labels.dtype, np.dtype) and labels.dtype.kind != "O"):
            labels = pd.Index(labels.tolist())
    except (TypeError, ValueError) as error:
        raise EofError(_unusable(column.name, str(error))) from error
    if kind == "numbers" and labels.dtype.kind == "O":
        raise EofError(_unusable(column.name, "they do not fit in 64 bits"))
    order = labels.argsort()
    ranks = np.full(order.size + 1, -1, np.int32 if order.size < 2**31 else np.int64)
    ranks[order] = np.arange(order.size)
    return ranks[codes], labels[order]


def _unusable(name: Hashable, cause: str) -> str:
    return (
        f"The labels in {name!r} must be all numbers, all strings or all timestamps: {cause}. "
        f"Convert them, for example with table[{name!r}].astype(str)."
    )


def _some(labels: pd.Index) -> str:
    return ", ".join(repr(label) for label in labels[:3].tolist())


def _kind(labels: pd.Index) -> str:
    kind = _KINDS[pd.api.types.infer_dtype(labels)]
    return f"{kind} with a time zone" if getattr(labels, "tz", None) else kind


@dataclass(frozen=True, eq=False, repr=False)
class Completion:
    """Offsets and latent factors of a mostly missing matrix, from `eofkit.complete`.

    An entry is `mean + row offset + column offset + row_factors @ column_factors`.
    """

    __module__ = "eofkit"

    _dataset: xr.Dataset

    def __post_init__(self) -> None:
        for variable in self._dataset.data_vars.values():
            variable.values.flags.writeable = False

    @property
    def row_factors(self) -> xr.DataArray:
        """On `(row, mode)`, with unit variance, like PCs."""
        return self._dataset["row_factors"].copy(deep=False)

    @property
    def column_factors(self) -> xr.DataArray:
        """On `(column, mode)`, in the values' units, like patterns."""
        return self._dataset["column_factors"].copy(deep=False)

    @property
    def cv_rmse(self) -> float:
        """The root-mean-square error on the entries that were withheld to choose rank and regularisation."""
        return float(self._dataset["cv_rmse"])

    @property
    def attrs(self) -> Mapping[str, Any]:
        """A copy of the options, of what was chosen, and of the counts of what was dropped or merged."""
        return dict(self._dataset.attrs)

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        """A value for each row of `table`, which has the two label columns of the fit.

        A label that the fit never saw has no offset and no factors, which leaves the mean and the other
        label's offset.
        """
        rows, columns = (
            self._positions(table_column(table, self._names[side], side), side) for side in ("row", "column")
        )
        fit = self._dataset
        predicted = paired_products(fit["row_factors"].values, fit["column_factors"].values, rows, columns)
        predicted[(rows < 0) | (columns < 0)] = 0
        predicted += fit["mean"].values
        predicted += np.where(rows < 0, 0, fit["row_offsets"].values[rows])
        predicted += np.where(columns < 0, 0, fit["column_offsets"].values[columns])
        return predicted

    def recommend(self, row: Hashable, n: int = 10) -> pd.Series:
        """The `n` highest predictions among the columns that `row` has no entry for, indexed by column.

        A row that the fit never saw gets the columns with the highest offsets.
        """
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
            raise EofError(f"n={n!r} is not a count. Give a whole number of 1 or more, such as n=10.")
        if np.ndim(row):  # type: ignore[arg-type]
            raise EofError(f"recommend takes one label, not {row!r}. Call it once for each.")
        (position,) = self._positions(pd.Series([row], name=self._names["row"]), "row")
        fit = self._dataset
        predicted = fit["mean"].values + fit["column_offsets"].values
        unknown = np.ones(predicted.size, bool)
        if position >= 0:
            predicted += fit["column_factors"].values @ fit["row_factors"].values[position]
            predicted += fit["row_offsets"].values[position]
            counts = fit["known_count"].values
            start = counts[:position].sum()
            unknown[fit["known_column"].values[start : start + counts[position]]] = False
        candidates = np.flatnonzero(unknown)
        best = candidates[np.argsort(-predicted[candidates], kind="stable")[:n]]
        labels = self._labels["column"][best].rename(self._names["column"])
        return pd.Series(predicted[best], labels, name=self._names["value"])

    def to_dataset(self) -> xr.Dataset:
        """One flat Dataset: factors, offsets, mean, and which entries were known."""
        return netcdf.stamp(self._dataset, "completion")

    def to_netcdf(self, path: str | os.PathLike[str]) -> None:
        """Save to a file that `eofkit.open_modes` reads back."""
        netcdf.write(self.to_dataset(), path)

    def __repr__(self) -> str:
        sizes, names = self._dataset.sizes, self._names
        return (
            f"<eofkit.Completion of {names['value']!r}: {sizes['row']:,} {names['row']!r} x "
            f"{sizes['column']:,} {names['column']!r}, {sizes['entry']:,} known, rank {sizes['mode']}, "
            f"cv_rmse {self.cv_rmse:.4g}>"
        )

    @classmethod
    def _from_fit(
        cls,
        fit: Factorization,
        known: sparse.csr_array,
        labels: Mapping[str, pd.Index],
        names: Mapping[str, Hashable],
        attrs: Mapping[str, Any],
    ) -> Self:
        coords: dict[str, Any] = {"mode": np.arange(1, fit.row_factors.shape[1] + 1)}
        for side, index in labels.items():
            described = {"long_name": str(names[side])}
            if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
                # NetCDF has no time zones, so the coordinate is in UTC.
                described["time_zone"] = str(index.tz)
                index = index.tz_convert(None)
            coords[side] = (side, index.to_numpy(), described)
        variables = {
            "row_factors": (("row", "mode"), fit.row_factors),
            "column_factors": (("column", "mode"), fit.column_factors),
            "row_offsets": ("row", fit.row_offsets),
            "column_offsets": ("column", fit.column_offsets),
            "mean": ((), fit.mean),
            "cv_rmse": ((), fit.cv_rmse),
            "known_count": ("row", np.diff(known.indptr), {"sample_dimension": "entry"}),
            "known_column": ("entry", known.indices, {"long_name": "position along column, row by row"}),
        }
        # As JSON, so that a column called 0 is not read back as one called "0".
        plain = {role: name.item() if isinstance(name, np.generic) else name for role, name in names.items()}
        return cls(xr.Dataset(variables, coords, {"table_columns": json.dumps(plain), **attrs}))

    @classmethod
    def _from_dataset(cls, dataset: xr.Dataset) -> Self:
        dataset = dataset.copy()
        dataset.attrs = {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in dataset.attrs.items()
            if key not in _ENVELOPE
        }
        return cls(dataset)

    @cached_property
    def _names(self) -> dict[str, Hashable]:
        return json.loads(self._dataset.attrs["table_columns"])

    @cached_property
    def _labels(self) -> dict[str, pd.Index]:
        labels = {}
        for side in ("row", "column"):
            coordinate = self._dataset[side]
            labels[side] = index = pd.Index(coordinate.values)
            if zone := coordinate.attrs.get("time_zone"):
                labels[side] = index = index.tz_localize("UTC")
                # A zone whose name pandas cannot read back leaves the same instants in UTC.
                with suppress(KeyError, ValueError):
                    labels[side] = index.tz_convert(zone)
        return labels

    def _positions(self, column: pd.Series, side: str) -> np.ndarray:
        """Where each label lies among the fitted ones; -1 if it was never seen."""
        codes, asked = encoded(column)
        if missing := int(np.count_nonzero(codes < 0)):
            raise EofError(
                f"{column.name!r} has {counted(missing, 'missing label')}, which cannot be predicted. "
                f"Leave those out with table.dropna(subset=[{column.name!r}])."
            )
        if asked.empty:
            return codes
        fitted = self._labels[side]
        if _kind(asked) != _kind(fitted):
            raise EofError(
                f"{column.name!r} was fitted with {_kind(fitted)} ({_some(fitted)}) but is given "
                f"{_kind(asked)} ({_some(asked)}), so no label could match. Convert them with astype, "
                "pandas.to_datetime or tz_localize."
            )
        return fitted.get_indexer(asked)[codes]
