"""The result of MCA, CCA or RDA."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import xarray as xr

from eofkit._coordinates.layout import counting, scatter
from eofkit._format import netcdf, schema
from eofkit._format.flat import Writer
from eofkit._methods import coupled_rotation, prediction
from eofkit._methods.coupled import Coupling
from eofkit._preprocessing.replay import Mean
from eofkit._results import summary
from eofkit._results.modes import Memory, Modes
from eofkit._statistics import permutation

if TYPE_CHECKING:
    from eofkit._plotting.coupled import CoupledPlot


@dataclass(frozen=True, eq=False, repr=False)
class CoupledModes:
    """Pairs of modes that two fields share, by falling singular value."""

    __module__ = "eofkit"

    _coupling: Coupling

    @property
    def left(self) -> Modes:
        """The first field's side. Its patterns are homogeneous maps; ``.regress(other)`` gives heterogeneous ones."""
        return Modes(self._coupling.left)

    @property
    def right(self) -> Modes:
        """The second field's side, on its own grid and dates."""
        return Modes(self._coupling.right)

    @property
    def singular_values(self) -> xr.DataArray:
        """Of the weighted cross-covariance matrix, with ddof 1, after any whitening."""
        return self._by_mode(
            self._coupling.singular_values, "singular_values", "singular value of the cross-covariance"
        )

    @property
    def squared_covariance_fraction(self) -> xr.DataArray:
        """Each squared singular value's share of the sum of all, those not kept included."""
        values = self._coupling.singular_values**2 / self._coupling.squared_covariance
        return self._by_mode(values, "squared_covariance_fraction", "share of the squared covariance")

    @property
    def correlation(self) -> xr.DataArray:
        """Of each left PC with its right one."""
        return self._by_mode(self._coupling.correlation, "correlation", "correlation of the paired PCs")

    @property
    def attrs(self) -> dict[str, Any]:
        """The method, the lag, the PCs kept on each side (0 for all), and the warnings."""
        return dict(self._coupling.attrs)

    @property
    def plot(self) -> "CoupledPlot":
        """``plot()`` draws each pair of maps beside its two series."""
        from eofkit._plotting.coupled import CoupledPlot

        return CoupledPlot(self._coupling)

    def predict(
        self, field: Any, mean: Mean = "fitted", *, anomalies: bool = False, memory: Memory = None
    ) -> xr.DataArray:
        """The second field, by regression on the left PCs of `field`, dated `lag` steps later.

        `mean` is as in `Modes.project`, and `anomalies` as in `Modes.reconstruct`.
        """
        return cast(xr.DataArray, prediction.predict(self._coupling, field, mean, anomalies, memory))

    def permutation_test(
        self, left: Any, right: Any, *, n_draws: int = 200, alpha: float = 0.05, seed: int = 0, memory: Memory = None
    ) -> xr.Dataset:
        """`threshold`, `p_value` and `significant`, from shifting one of the fit's inputs in time against the other.

        The shifts are circular, so each record keeps its autocorrelation.
        """
        return permutation.permutation_test(self._coupling, (left, right), n_draws, alpha, seed, memory)

    def rotate(self, method: str = "varimax", *, normalize: bool = True, power: float = 4) -> "CoupledModes":
        """Both sides rotated together. The options are those of `Modes.rotate`."""
        return CoupledModes(coupled_rotation.rotate(self._coupling, method, normalize, power))

    def to_dataset(self) -> xr.Dataset:
        """One flat Dataset, with the sides' variables as `left_...` and `right_...`."""
        coupling, writer = self._coupling, Writer()
        sides = {"left": coupling.left, "right": coupling.right}
        header: dict[str, Any] = {
            name: schema.write_model(writer, side, f"{name}_") | {"attrs": side.attrs} for name, side in sides.items()
        }
        for array in (self.singular_values, self.squared_covariance_fraction, self.correlation):
            header[str(array.name)] = writer.array(
                str(array.name), array.values, [header["left"]["modes"]], array.attrs
            )
        terms = writer.layout(counting("predictor", np.r_[coupling.left.numbers, 0], "left mode; 0 is the constant"))
        parts = zip(
            coupling.right.preprocessing.variables,
            header["right"]["parts"],
            coupling.right.preprocessing.split(coupling.transfer),
            strict=True,
        )
        header["transfer"] = [
            writer.array(
                "transfer",
                scatter(values, part.cells, part.quantity.space.size),
                [terms, entry["space"]],
                {"long_name": "regression of the right field on the left PCs"},
            )
            for part, entry, values in parts
        ]
        header |= {
            "squared_covariance": coupling.squared_covariance,
            "n_pcs": coupling.n_pcs,
            "lag": coupling.lag,
            "time_step": coupling.time_step,
        }
        return schema.finished(writer, "coupled", header, coupling.attrs)

    def to_netcdf(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dataset()`, as `Modes.to_netcdf` does."""
        netcdf.write(self.to_dataset(), path)

    def __repr__(self) -> str:
        return summary.of_coupling(self._coupling).text()

    def _repr_html_(self) -> str:
        return summary.of_coupling(self._coupling).html()

    @staticmethod
    def _from_dataset(dataset: xr.Dataset) -> "CoupledModes":
        reader, header, attrs = schema.opened(dataset)
        left, right = (schema.read_model(reader, header[name], header[name]["attrs"]) for name in ("left", "right"))
        parts = zip(header["transfer"], right.preprocessing.variables, strict=True)
        transfer = np.hstack([schema.on_cells(reader, entry, part.quantity.space, part.cells) for entry, part in parts])
        # The first release kept these among the attributes alone.
        n_pcs = header.get("n_pcs") or (attrs["left_pcs"], attrs["right_pcs"])
        lag, step = (header[key] if key in header else attrs[key] for key in ("lag", "time_step"))
        values = reader.array(header["singular_values"])
        return CoupledModes(
            Coupling(left, right, values, header["squared_covariance"], transfer, attrs, tuple(n_pcs), lag, step)
        )

    def _by_mode(self, values: np.ndarray, name: str, long_name: str) -> xr.DataArray:
        return self._coupling.left.mode_axis.label(values.copy(), name, {"long_name": long_name})
