"""The result of MCA, CCA, RDA or PCR."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import numpy as np
import pandas as pd
import xarray as xr

from eofkit._analyses.coupled import hindcasts, permutation, prediction, rotation, terciles
from eofkit._analyses.coupled.fitting import Coupling
from eofkit._coordinates.layout import counting, scatter
from eofkit._errors import counted
from eofkit._format import schema
from eofkit._format.flat import FlatReader, FlatWriter
from eofkit._preprocessing.replay import Mean
from eofkit._results import result as summary
from eofkit._results.modes import Memory, Modes
from eofkit._results.result import Result

if TYPE_CHECKING:
    from eofkit._analyses.coupled.figure import CoupledPlot

Given: TypeAlias = xr.DataArray | xr.Dataset | pd.Series


@dataclass(frozen=True, eq=False, repr=False)
class CoupledModes(Result):
    """Pairs of modes that two fields share, by falling singular value, from `mca`, `cca`, `rda` or `pcr`.

    `attrs` holds the method, the lag and the PCs kept on each side (0 for all). In `to_dataset` and the saved file, the
    sides' variables are named ``left_...`` and ``right_...``.

    Examples
    --------
    >>> import eofkit
    >>> a1b, e1 = eofkit.sample("a1b").air_temperature, eofkit.sample("e1").air_temperature
    >>> pair = a1b.eof.mca(e1, n_modes=2)
    >>> pair.left.patterns.dims
    ('mode', 'latitude', 'longitude')
    """

    __module__ = "eofkit"
    _kind = "coupled"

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
        """The singular values of the weighted cross-covariance matrix, with ddof 1, after any whitening."""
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
        """The correlation of each left PC with its right one."""
        return self._by_mode(self._coupling.correlation, "correlation", "correlation of the paired PCs")

    @property
    def plot(self) -> "CoupledPlot":
        """``plot()`` draws each pair of maps beside its two series."""
        from eofkit._analyses.coupled.figure import CoupledPlot

        return CoupledPlot(self._coupling)

    def predict(
        self, field: Given, mean: Mean = "fitted", *, anomalies: bool = False, memory: Memory = None
    ) -> xr.DataArray:
        """Predict the second field from the first, by regression on the left PCs.

        CCA predicts only the part of the second field that its kept EOFs hold.

        Parameters
        ----------
        field : DataArray, Dataset or Series
            Values of the first field, at any dates; a single map will do. It is matched by its coordinates, and
            converted to the fitted units.
        mean : "fitted", "own" or None, default: "fitted"
            Which climatology `field` loses: the fitted one, its own, or none, if it holds anomalies already.
        anomalies : bool, default: False
            Leave out the second field's mean, annual cycle and trend.
        memory : str or int, optional
            The budget of working memory, such as ``"2GB"``. By default, half of what is free.

        Returns
        -------
        DataArray
            The forecast in the second field's units, dated by its target. It is lazy if `field` is, and a Dataset if
            the second field has several variables.

        Examples
        --------
        >>> import eofkit
        >>> a1b, e1 = eofkit.sample("a1b").air_temperature, eofkit.sample("e1").air_temperature
        >>> model = a1b[:-1].eof.pcr(e1[1:], n_pcs=3, lag=1)
        >>> forecast = model.predict(a1b[-1])
        >>> int(forecast.time.dt.year - a1b.time[-1].dt.year)
        1
        """
        return cast(xr.DataArray, prediction.predict(self._coupling, field, mean, anomalies, memory))

    def cross_validate(
        self, left: Given, right: Given, folds: int | None = None, buffer: int | None = None, *, memory: Memory = None
    ) -> xr.Dataset:
        """Predict each sample from a fit to the others, and measure the skill.

        Each fold has its own climatology, trend, scaling, EOFs and regression, with the fit's numbers of PCs and
        modes. Each field is read once.

        Parameters
        ----------
        left, right : DataArray, Dataset or Series
            The two fields, as they were given to the fit. Only the fitted samples are used.
        folds : int, optional
            Hold out this many contiguous blocks of time in turn. By default, one time step is held out at a time.
        buffer : int, optional
            Also leave this many samples on each side of the held-out ones out of the training. By default, as many as
            the autocorrelation of the two fields asks for; the result's attribute `buffer` gives the number.
        memory : str or int, optional
            The budget of working memory, such as ``"2GB"``. By default, half of what is free.

        Returns
        -------
        Dataset
            `hindcast` and `observed` are full fields at the target's dates. The maps are `correlation` (of their
            anomalies), `rmse`, `skill_score` (one minus the mean square error over that of climatology) and `rpss`
            (the ranked probability skill score of the terciles).

        Raises
        ------
        EofError
            If the fit used a time filter or filled gaps, since both mix held-out samples into the others.

        References
        ----------
        Michaelsen, J. (1987). Cross-validation in statistical climate forecast models. Journal of Climate and Applied
        Meteorology, 26, 1589-1600.

        Examples
        --------
        >>> import eofkit
        >>> a1b, e1 = eofkit.sample("a1b").air_temperature, eofkit.sample("e1").air_temperature
        >>> validation = a1b.eof.pcr(e1, n_pcs=3).cross_validate(a1b, e1, folds=10)
        >>> list(validation)
        ['hindcast', 'observed', 'correlation', 'rmse', 'skill_score', 'rpss']
        """
        return hindcasts.cross_validate(self._coupling, (left, right), folds, buffer, memory)

    def terciles(
        self, field: Given, validation: xr.Dataset, mean: Mean = "fitted", *, memory: Memory = None
    ) -> xr.DataArray:
        """Give the probabilities that the second field will be below, near or above normal.

        The forecast is a normal distribution about `predict`, as wide as the cross-validated error. The categories
        are the thirds of the observed anomalies, in the base period if the fit had one. Their edges are moved so that
        each category is forecast as often as it occurs, however skewed the field. A training sample gets its hindcast.

        Parameters
        ----------
        field : DataArray, Dataset or Series
            Values of the first field, at any dates; a single map will do. It is matched by its coordinates, and
            converted to the fitted units.
        validation : Dataset
            The result of `cross_validate` for these modes.
        mean : "fitted", "own" or None, default: "fitted"
            Which climatology `field` loses: the fitted one, its own, or none, if it holds anomalies already.
        memory : str or int, optional
            The budget of working memory, such as ``"2GB"``. By default, half of what is free.

        Returns
        -------
        DataArray
            Probabilities on a dimension `category` (``below``, ``normal``, ``above``), dated by their target. It is
            a Dataset if the second field has several variables.

        Examples
        --------
        >>> import eofkit
        >>> a1b, e1 = eofkit.sample("a1b").air_temperature, eofkit.sample("e1").air_temperature
        >>> model = a1b.eof.pcr(e1, n_pcs=3)
        >>> probabilities = model.terciles(a1b[-1], model.cross_validate(a1b, e1, folds=10))
        >>> str(probabilities.mean(["latitude", "longitude"]).idxmax("category").values)
        'above'
        """
        return cast(xr.DataArray, terciles.terciles(self._coupling, field, validation, mean, memory))

    def permutation_test(
        self,
        left: Given,
        right: Given,
        *,
        n_draws: int = 200,
        alpha: float = 0.05,
        seed: int = 0,
        memory: Memory = None,
    ) -> xr.Dataset:
        """Test each mode against the links that remain when one field is shifted in time against the other.

        The shifts are circular, so each record keeps its autocorrelation. A trend, an annual cycle or an ensemble's
        forced signal that both fields have is no link.

        Parameters
        ----------
        left, right : DataArray, Dataset or Series
            The two fields, as they were given to the fit.
        n_draws : int, default: 200
            How many shifts to try. A record of n samples allows at most 2n - 1.
        alpha : float, default: 0.05
            The significance level.
        seed : int, default: 0
            The seed of the choice of shifts.
        memory : str or int, optional
            The budget of working memory, such as ``"2GB"``. By default, half of what is free.

        Returns
        -------
        Dataset
            On `mode`: `threshold` (a singular value), `p_value` and `significant`.

        Examples
        --------
        >>> import eofkit
        >>> a1b, e1 = eofkit.sample("a1b").air_temperature, eofkit.sample("e1").air_temperature
        >>> test = a1b.eof.mca(e1, n_modes=2, detrend=2).permutation_test(a1b, e1)
        >>> test.p_value.dims
        ('mode',)
        """
        return permutation.permutation_test(self._coupling, (left, right), n_draws, alpha, seed, memory)

    def rotate(
        self, method: Literal["varimax", "promax"] = "varimax", *, normalize: bool = True, power: float = 4
    ) -> "CoupledModes":
        """Rotate both sides together, towards simpler patterns. Predictions do not change.

        Parameters
        ----------
        method : "varimax" or "promax", default: "varimax"
            An orthogonal or an oblique rotation.
        normalize : bool, default: True
            Use Kaiser's normalisation, which gives every cell the same say.
        power : float, default: 4
            The exponent of promax.

        Returns
        -------
        CoupledModes
            The rotated pairs, sorted by their new covariance.

        References
        ----------
        Cheng, X. and T. J. Dunkerton (1995). Orthogonal rotation of spatial patterns derived from singular value
        decomposition analysis. Journal of Climate, 8, 2631-2643.

        Examples
        --------
        >>> import eofkit
        >>> a1b, e1 = eofkit.sample("a1b").air_temperature, eofkit.sample("e1").air_temperature
        >>> a1b.eof.mca(e1, n_modes=3, detrend=2).rotate().attrs["rotation"]
        'varimax'
        """
        return CoupledModes(rotation.rotate(self._coupling, method, normalize, power))

    @property
    def _attrs(self) -> dict[str, Any]:
        return self._coupling.attrs

    def _save(self, writer: FlatWriter) -> schema.Entry:
        coupling = self._coupling
        sides = {"left": coupling.left, "right": coupling.right}
        header: dict[str, Any] = {
            name: schema.write_model(writer, side, f"{name}_") | {"attrs": side.attrs} for name, side in sides.items()
        }
        for array in (self.singular_values, self.squared_covariance_fraction, self.correlation):
            header[str(array.name)] = writer.array(
                str(array.name), array.values, [header["left"]["modes"]], array.attrs
            )
        terms = writer.layout(
            counting("predictor", np.arange(len(coupling.transfer)) + 1, "left mode; the last is the constant")
        )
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
        return header | {
            "squared_covariance": coupling.squared_covariance,
            "n_pcs": coupling.n_pcs,
            "lag": coupling.lag,
            "time_step": coupling.time_step,
            "rebuilds_from_eofs": coupling.rebuilds_from_eofs,
        }

    @classmethod
    def _load(cls, reader: FlatReader, header: schema.Entry, attrs: dict[str, Any]) -> "CoupledModes":
        left, right = (schema.read_model(reader, header[name], header[name]["attrs"]) for name in ("left", "right"))
        parts = zip(header["transfer"], right.preprocessing.variables, strict=True)
        transfer = np.hstack([schema.on_cells(reader, entry, part.quantity.space, part.cells) for entry, part in parts])
        n_pcs, rest = header["n_pcs"], (header["lag"], header["time_step"], header["rebuilds_from_eofs"])
        values = reader.array(header["singular_values"])
        return CoupledModes(
            Coupling(left, right, values, header["squared_covariance"], transfer, attrs, tuple(n_pcs), *rest)
        )

    def _by_mode(self, values: np.ndarray, name: str, long_name: str) -> xr.DataArray:
        return self._coupling.left.mode_axis.label(values.copy(), name, {"long_name": long_name})

    def _summary(self) -> summary.Summary:
        coupling = self._coupling
        facts = []
        for name, side, n_pcs in zip(("left", "right"), (coupling.left, coupling.right), coupling.n_pcs, strict=True):
            facts += [(f"{name} {fact}", value) for fact, value in summary.field_facts(side)]
            if n_pcs:
                facts.append((f"{name} truncation", counted(n_pcs, "PC")))
        if lag := coupling.lag:
            facts.append(("lag", f"the right field {'lags' if lag > 0 else 'leads'} by {counted(abs(lag), 'step')}"))
        columns = {
            "mode": list(map(str, coupling.left.numbers)),
            "squared covariance": summary.percent(coupling.singular_values**2 / coupling.squared_covariance),
            "correlation": [f"{value:.3f}" for value in coupling.correlation],
            "left variance": summary.percent(coupling.left.variance_fraction),
            "right variance": summary.percent(coupling.right.variance_fraction),
        }
        return summary.Summary(
            summary.title(coupling.left), facts + [("note", note) for note in coupling.left.notes], columns
        )
