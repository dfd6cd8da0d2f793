"""The result of an analysis. Its methods are thin: the arithmetic is in the analyses."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, cast

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from typing_extensions import TypeVar

from eofkit._coordinates.layout import Layout
from eofkit._errors import Code, EofError
from eofkit._format import netcdf, schema
from eofkit._format.flat import Writer
from eofkit._methods import rotation
from eofkit._model import orientation, projection, reconstruction
from eofkit._model.model import Model
from eofkit._preprocessing.replay import Mean
from eofkit._results import summary
from eofkit._statistics import comparison, gaussian, north, regression, rule_n

if TYPE_CHECKING:
    from eofkit._plotting.modes import ModesPlot

# Maps are a DataArray for one variable, and a Dataset for joint modes.
Field = TypeVar("Field", xr.DataArray, xr.Dataset, default=xr.DataArray)
Memory = str | int | None


@dataclass(frozen=True, eq=False, repr=False)
class Modes(Generic[Field]):
    """Modes of variability: ``anomaly ~ sum(pcs * patterns)``. Every array is a fresh copy.

    >>> import eofkit
    >>> modes = eofkit.sample("sst").eof.fit(n_modes=3, deseason=True)
    >>> modes.variance_fraction.values.round(3)
    array([0.659, 0.139, 0.046])
    """

    __module__ = "eofkit"

    _model: Model

    @property
    def patterns(self) -> Field:
        """The regression of the prepared, unweighted field on each PC, in the field's units."""
        return self._maps(self._model.patterns, "patterns", "regression on the PC")

    @property
    def pcs(self) -> xr.DataArray:
        """The series, of unit variance. An extended mode's is dated by its window's first step."""
        return self._series(self._model.pcs.copy(), "pcs", {"long_name": "principal component", "units": "1"})

    @property
    def eigenvalues(self) -> xr.DataArray:
        """Of the weighted covariance matrix, with ddof 1."""
        return self._by_mode(self._model.eigenvalues, "eigenvalues", "variance of the mode")

    @property
    def variance_fraction(self) -> xr.DataArray:
        """Each mode's share of the whole variance, that of the modes not kept included."""
        return self._by_mode(self._model.variance_fraction, "variance_fraction", "share of the whole variance", "1")

    @property
    def total_variance(self) -> xr.DataArray:
        """The trace of the weighted covariance matrix."""
        return xr.DataArray(
            self._model.total_variance, name="total_variance", attrs={"long_name": "whole weighted variance"}
        )

    @property
    def singular_values(self) -> xr.DataArray:
        """Of the prepared, weighted matrix: ``sqrt(eigenvalues * (n - 1))``."""
        values = np.sqrt(self._model.eigenvalues * (len(self._model.rows) - 1))
        return self._by_mode(values, "singular_values", "singular value of the weighted anomalies")

    @property
    def vectors(self) -> Field:
        """Unit vectors in weighted space."""
        return self._maps(self._model.vectors, "vectors", "unit vector in weighted space", "1")

    @property
    def scores(self) -> xr.DataArray:
        """``pcs * sqrt(eigenvalues)``."""
        return self._series(self._model.pcs * np.sqrt(self._model.eigenvalues), "scores", {"long_name": "score"})

    @property
    def std_fraction(self) -> xr.DataArray:
        """The square root of the cumulative variance fraction."""
        values = np.sqrt(np.minimum(np.cumsum(self._model.variance_fraction), 1))
        return self._by_mode(values, "std_fraction", "root of the cumulative share of the variance", "1")

    @property
    def amplitude(self) -> Field:
        """The modulus of complex patterns. That of the PCs is ``abs(modes.pcs)``."""
        return self._maps(np.abs(self._complex_patterns("amplitude")), "amplitude", "amplitude of the pattern")

    @property
    def phase(self) -> Field:
        """The argument of complex patterns, in radians. A wave travels towards falling phase."""
        return self._maps(np.angle(self._complex_patterns("phase")), "phase", "phase of the pattern", "radian")

    @property
    def mean(self) -> Field:
        """The mean that was removed from each cell; zero if none was."""
        fitted = self._model.preprocessing
        return self._labelled(fitted.mean.T, fitted.groups, "mean", "mean that was removed")

    @property
    def weights(self) -> Field:
        """The cells' areas, scaled to mean 1."""
        text = f"area weight: {self._model.attrs['weights']}"
        return self._labelled(self._model.preprocessing.weights, Layout((), (), {}), "weights", text, "1")

    @property
    def diagnostics(self) -> xr.Dataset:
        """What the method adds for each mode, such as `period` or `low_frequency_ratio`. Empty for plain EOFs."""
        return xr.Dataset(dict(self._model.diagnostics), self._model.mode_axis.coords).copy(deep=True)

    @property
    def attrs(self) -> dict[str, Any]:
        """The options, the solver and its residual, counts of what was dropped or filled, and the warnings."""
        return {key: list(value) if isinstance(value, list) else value for key, value in self._model.attrs.items()}

    @property
    def plot(self) -> "ModesPlot":
        """``plot()`` draws maps, series and spectrum; ``plot.patterns()`` and its kin draw the parts."""
        from eofkit._plotting.modes import ModesPlot

        return ModesPlot(self._model)

    def sel(self, mode: int | Sequence[int] | slice) -> "Modes[Field]":
        """Some of the modes, under their own numbers. A slice includes both its ends."""
        return Modes(self._model.take(self._model.index_of(mode)))

    def orient(
        self, positive: Any = None, negative: Any = None, mode: int | Sequence[int] | slice | None = None
    ) -> "Modes[Field]":
        """Set signs, so that the patterns are `positive` or `negative` over a box or at a ``(lon, lat)`` point.

        With both, their difference counts. `positive` may also be a reference pattern, series or `Modes`. Only
        the modes in `mode` change, by default all. A complex mode is turned to phase zero there.
        """
        positive, negative = (each.patterns if isinstance(each, Modes) else each for each in (positive, negative))
        return Modes(orientation.orient(self._model, {"positive": positive, "negative": negative}, mode))

    def project(
        self,
        field: Any,
        mean: Mean = "fitted",
        *,
        every_step: bool = False,
        regress_out: Any = None,
        memory: Memory = None,
    ) -> xr.DataArray:
        """The PCs of other data, matched by coordinates, with the preprocessing replayed. Lazy on dask input.

        ``mean="own"`` removes the field's own climatology and trend instead of the fitted ones, and ``None``
        takes it as anomalies. Missing cells are supplied by weighted least squares on the kept modes.
        """
        return projection.project(self._model, field, mean, memory, every_step=every_step, regress_out=regress_out)

    def reconstruct(
        self,
        pcs: xr.DataArray | None = None,
        anomalies: bool = False,
        chunks: Any = None,
        *,
        memory: Memory = None,
    ) -> Field:
        """The field from the fitted or the given PCs, with all that was removed put back unless `anomalies`.

        It is lazy if `chunks` is given, if `pcs` is lazy, or if it would take over half the memory budget.
        """
        return cast(Field, reconstruction.reconstruct(self._model, pcs, anomalies, chunks, memory))

    def regress(self, field: Any, *, alpha: float = 0.05, prepare: bool = True, memory: Memory = None) -> xr.Dataset:
        """Maps of `slope`, `correlation`, `p_value` and `significant`, for any field paired by date.

        The field is deseasoned and detrended if the fit was, unless ``prepare=False``. P-values allow for
        autocorrelation, and `significant` holds the false discovery rate over each map to `alpha` (Wilks 2016).
        """
        return regression.regress(self._model, field, alpha, prepare, memory)

    def north(self, effective: bool = True) -> xr.Dataset:
        """North's rule: `error` is ``eigenvalue * sqrt(2 / effective_samples)``; also `separated` and `group`.

        `effective_samples` is ``n (1 - r^2) / (1 + r^2)``, from each PC's lag-1 autocorrelation r (Bretherton et
        al. 1999), or n itself with ``effective=False``.
        """
        return north.north(self._model, effective)

    def rule_n(
        self,
        field: Any,
        *,
        noise: str = "red",
        n_draws: int = 100,
        alpha: float = 0.05,
        seed: int = 0,
        memory: Memory = None,
    ) -> xr.Dataset:
        """Test the modes in turn against noise with each cell's own variance and persistence.

        `field` is the fit's input. Gives `threshold` (an eigenvalue), `p_value` and `significant`. The noise,
        ``"red"`` or ``"white"``, is independent from cell to cell, so noise that is smooth in space passes.
        """
        return rule_n.rule_n(self._model, field, noise, n_draws, alpha, seed, memory)

    def bootstrap(
        self,
        field: Any,
        *,
        n_draws: int = 200,
        confidence: float = 0.95,
        block: int | None = None,
        seed: int = 0,
        memory: Memory = None,
    ) -> xr.Dataset:
        """`eigenvalue_lower`, `eigenvalue_upper`, `pattern_lower` and `pattern_upper`, from moving blocks.

        `field` is the fit's input. The length of a `block`, in steps, follows by default from the PCs' persistence.
        """
        from eofkit._statistics.bootstrap import bootstrap  # scipy.optimize is slow to load

        return bootstrap(self._model, field, n_draws, confidence, block, seed, memory)

    def rotate(
        self, method: str | ArrayLike = "varimax", *, normalize: bool = True, power: float = 4
    ) -> "Modes[Field]":
        """These modes rotated by ``"varimax"`` or ``"promax"`` (with its `power`), sorted by their new variance.

        `normalize` is Kaiser's normalisation, which gives every cell the same say.
        """
        return Modes(rotation.rotate(self._model, method, normalize, power))

    def mahalanobis(self, field: Any, mean: Mean = "fitted", *, memory: Memory = None) -> xr.DataArray:
        """Each sample's squared distance from the mean within the kept modes. `mean` is as in `project`."""
        return gaussian.mahalanobis(self._model, field, mean, memory)

    def log_likelihood(self, field: Any, mean: Mean = "fitted", *, memory: Memory = None) -> xr.DataArray:
        """Each prepared, weighted sample's log density, with what the kept modes leave as isotropic noise."""
        return gaussian.log_likelihood(self._model, field, mean, memory)

    def compare(self, field: Any, member: str | None = None, *, memory: Memory = None) -> xr.Dataset:
        """A climate model's `field` against these modes, by common basis functions (Lee et al. 2019).

        Gives the model's `pattern` and `pc`, `pattern_correlation`, `rmse`, `amplitude_ratio`, `pattern_std_ratio`,
        `variance_fraction`, and which of its own EOFs is the `best_match`, with `best_match_correlation`.
        """
        return comparison.compare(self._model, field, memory, member)

    def to_dataset(self) -> xr.Dataset:
        """One flat Dataset: the result, and all that `eofkit.open_modes` needs to restore it."""
        writer = Writer()
        return schema.finished(writer, "modes", schema.write_model(writer, self._model), self._model.attrs)

    def to_netcdf(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dataset()`, compressed. The file appears whole or not at all, and replaces any at `path`."""
        netcdf.write(self.to_dataset(), path)

    def __repr__(self) -> str:
        return summary.of_model(self._model).text()

    def _repr_html_(self) -> str:
        return summary.of_model(self._model).html()

    @staticmethod
    def _from_dataset(dataset: xr.Dataset) -> "Modes":
        return Modes(schema.read_model(*schema.opened(dataset)))

    def _maps(self, values: np.ndarray, name: str, long_name: str, units: str | None = None) -> Field:
        return self._labelled(values, self._model.pattern_axes, name, long_name, units)

    def _labelled(self, values: np.ndarray, axes: Layout, name: str, long_name: str, units: str | None = None) -> Any:
        return self._model.preprocessing.label(values, axes, name, long_name, units)

    def _series(self, values: np.ndarray, name: str, attrs: dict[str, str]) -> xr.DataArray:
        samples, time = self._model.preprocessing.samples, self._model.preprocessing.time
        return (
            (samples + self._model.mode_axis).label(values, name, attrs).isel(self._model.window_starts(samples, time))
        )

    def _by_mode(self, values: np.ndarray, name: str, long_name: str, units: str | None = None) -> xr.DataArray:
        return self._model.mode_axis.label(
            values.copy(), name, {"long_name": long_name} | ({"units": units} if units else {})
        )

    def _complex_patterns(self, name: str) -> np.ndarray:
        if not self._model.is_complex:
            raise EofError(
                f"Real modes have no {name}. Complex ones come from ",
                Code(".eof.hilbert()"),
                ", or from a field u + 1j * v.",
            )
        return self._model.patterns
