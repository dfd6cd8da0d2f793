"""The result of filling a field's gaps."""

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic

import xarray as xr

from eofkit._format import netcdf, schema
from eofkit._format.flat import Writer
from eofkit._methods.filling import Filling
from eofkit._results import summary
from eofkit._results.modes import Field, Modes

if TYPE_CHECKING:
    from eofkit._plotting.filled import FilledPlot

_ERROR = "standard error of the filled value; zero where observed"


@dataclass(frozen=True, eq=False, repr=False)
class Filled(Generic[Field]):
    """A field with its gaps filled. `field` and `error` are lazy where the input was."""

    __module__ = "eofkit"

    _filling: Filling

    @property
    def field(self) -> Field:
        """Observed values are untouched. Land, empty time steps and cells under `min_coverage` keep their gaps."""
        return self._labelled(self._filling.fields, is_error=False)

    @property
    def error(self) -> Field:
        """The standard error of each filled value, and zero where one was observed."""
        return self._labelled(self._filling.errors, is_error=True)

    @property
    def cv_rmse(self) -> float:
        """The error on withheld values, in the field's units; NaN if there were no gaps.

        For several variables it is in units of each one's standard deviation.
        """
        return float(self._filling.cv_rmse)

    @property
    def modes(self) -> Modes[Field]:
        """The EOFs of the filled field."""
        return Modes(self._filling.model)

    @property
    def plot(self) -> "FilledPlot":
        """``plot()`` draws one time step as observed and as filled, and the standard error of the filled values."""
        from eofkit._plotting.filled import FilledPlot

        return FilledPlot(self._filling)

    def to_dataset(self) -> xr.Dataset:
        """One flat Dataset: each field under its own name, `<name>_error` beside it, and the modes."""
        filling, writer = self._filling, Writer()
        preprocessing = filling.model.preprocessing
        samples = writer.layout(filling.samples)
        fields, errors = [], []
        for part, values, spread in zip(preprocessing.variables, filling.fields, filling.errors, strict=True):
            name, layouts = part.quantity.name or "field", [samples, writer.layout(part.quantity.space)]
            fields.append(writer.array(name, values, layouts, part.quantity.attrs))
            errors.append(
                writer.array(f"{name}_error", spread, layouts, part.quantity.anomaly_attrs | {"long_name": _ERROR})
            )
        header = schema.write_model(writer, filling.model) | {"fields": fields, "errors": errors}
        only = {} if preprocessing.is_joint else {"eofkit_field": fields[0]["names"][0]}
        return schema.finished(writer, "filled", header, filling.model.attrs | {"cv_rmse": self.cv_rmse} | only)

    def to_netcdf(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dataset()`, as `Modes.to_netcdf` does. `eofkit.open_field` finds the filled field in it."""
        netcdf.write(self.to_dataset(), path)

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    @staticmethod
    def _from_dataset(dataset: xr.Dataset) -> "Filled":
        reader, header, attrs = schema.opened(dataset)
        cv_rmse = attrs.pop("cv_rmse")
        fields, errors = ([reader.array(entry) for entry in header[key]] for key in ("fields", "errors"))
        return Filled(Filling(schema.read_model(reader, header, attrs), fields, errors, cv_rmse))

    def _labelled(self, tables: list[Any], is_error: bool) -> Any:
        preprocessing = self._filling.model.preprocessing
        arrays = []
        for part, table in zip(preprocessing.variables, tables, strict=True):
            attrs = part.quantity.anomaly_attrs | {"long_name": _ERROR} if is_error else part.quantity.attrs
            arrays.append(part.quantity.field(table.copy(), self._filling.samples, attrs))
        return preprocessing.combine(arrays)

    def _summary(self) -> summary.Summary:
        model = self._filling.model
        own = summary.of_model(model)
        facts = [
            ("method", model.attrs.get("fill_method", "there were no gaps")),
            ("cv_rmse", f"{self.cv_rmse:.4g}"),
        ]
        return replace(
            own,
            title=f"Filled field, {model.attrs['filled_values']:,} values filled",
            facts=facts + own.facts,
        )
