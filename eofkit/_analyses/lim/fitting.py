"""The linear inverse model, dx/dt = L x + noise, of the leading PCs, and its principal oscillation patterns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

import numpy as np
import xarray as xr

from eofkit._coordinates.time.periods import whole_steps
from eofkit._coordinates.time.samples import lagged_pairs
from eofkit._errors import Option, counted, warn
from eofkit._methods.decomposition import report_breaks
from eofkit._methods.input import Input
from eofkit._methods.reduction import (
    PcCount,
    centred_pcs,
    mean_pcs,
    recorded,
    reduced,
    report_overfitting,
    require_pairs,
)
from eofkit._model.method import Method
from eofkit._model.model import Model
from eofkit._preprocessing.options import Options, OptionValues
from eofkit._preprocessing.selection import Selection, select
from eofkit._storage.threads import serial_blas

_ROUND_OFF = 1e-9


@dataclass(frozen=True)
class Pop(Method):
    name, title, mode_name = "pop", "Principal oscillation pattern", "POP"
    shapes_spectra = True

    lag: int
    n_pcs: int

    def describe(self) -> list[str]:
        return [f"truncated to {counted(self.n_pcs, 'PC')}", f"lag of {counted(self.lag, 'step')}"]


@dataclass(frozen=True)
class LinearDynamics:
    """The state is the column of the EOFs' PCs, and the `propagator` takes it `lag` time steps ahead."""

    eofs: Model
    lag: int
    propagator: np.ndarray

    @staticmethod
    def fitted(eofs: Model, pcs: np.ndarray, segments: list[np.ndarray], lag: int) -> "LinearDynamics":
        """By least squares on the pairs of rows of `pcs` that lie within one segment."""
        earlier, later = lagged_pairs(segments, lag)
        return LinearDynamics(eofs, lag, np.linalg.lstsq(pcs[earlier], pcs[later])[0].T)

    @cached_property
    def eigenmodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The operator's eigenvalues, least damped first, with its eigenvectors as columns, and their inverse."""
        factors, vectors = np.linalg.eig(self.propagator)
        rates = (np.log(np.maximum(np.abs(factors), np.finfo(float).eps)) + 1j * np.angle(factors)) / self.lag
        order = np.argsort(-rates.real, kind="stable")
        vectors = vectors[:, order].astype(complex)
        return rates[order], vectors, np.linalg.inv(vectors)

    @property
    def is_nyquist(self) -> np.ndarray:
        """Which eigenmodes change sign at each lag. They have no conjugate, and so no real logarithm."""
        rates, vectors, _ = self.eigenmodes
        return (rates.imag != 0) & ~vectors.imag.any(axis=0)

    @property
    def n_unstable(self) -> int:
        return int((self.eigenmodes[0].real >= 0).sum())

    @property
    def operator(self) -> np.ndarray:
        return self._with_eigenvalues(self.eigenmodes[0])

    @property
    def noise_covariance(self) -> np.ndarray:
        """From the balance of fluctuation and dissipation, ``L C + C L^T + Q = 0``."""
        loss = self.operator @ self.eofs.pc_covariance
        return -(loss + loss.T)

    def ahead(self, steps: int) -> np.ndarray:
        """The propagator over any number of time steps."""
        return self._with_eigenvalues(np.exp(self.eigenmodes[0] * steps))

    def advance(self, pcs: np.ndarray, steps: int) -> np.ndarray:
        """The most likely PCs, as (sample, mode), so many time steps after these."""
        mean = mean_pcs(self.eofs)
        return (pcs - mean) @ self.ahead(steps).T + mean

    def growth(self, leads: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """For each lead, the greatest growth of the weighted variance, and the unit vector of scores that has it."""
        size = np.sqrt(self.eofs.eigenvalues)
        found = (np.linalg.svd(size[:, None] * self.ahead(lead) / size) for lead in leads)
        gains, directions = zip(*((each.S[0], each.Vh[0].copy()) for each in found), strict=True)
        return np.array(gains) ** 2, np.array(directions)

    @property
    def time_scales(self) -> dict[str, xr.Variable]:
        """Of each POP."""
        rates = self.eigenmodes[0][self._is_pop]
        with np.errstate(divide="ignore"):
            period, damping = 2 * np.pi / np.abs(rates.imag), -1 / rates.real
        return {
            "period": xr.Variable("mode", period, {"long_name": "period in time steps", "units": "steps"}),
            "damping_time": xr.Variable(
                "mode", damping, {"long_name": "e-folding time in time steps", "units": "steps"}
            ),
        }

    @serial_blas()
    def pops(self) -> Model:
        """The field is the real part of the PCs times the patterns, so a conjugate pair is one of them, doubled."""
        rates, _, inverse = self.eigenmodes
        factor = np.where((rates.imag == 0) | self.is_nyquist, 1, 2)[self._is_pop]
        model = self.eofs.remix(inverse.T).renumbered(np.flatnonzero(self._is_pop))
        model = replace(model, patterns=model.patterns * factor[:, None, None])
        loadings, pcs = model.loadings, centred_pcs(model)
        squares = (pcs**2).sum(axis=0) / (len(pcs) - 1) * (loadings**2).sum(axis=1)
        variance = (np.linalg.norm(loadings, axis=1) ** 2 + squares.real) / 2  # of that real part
        method = Pop(self.lag, len(rates))
        attrs = model.attrs | {"method": method.name}
        model = replace(model, method=method, attrs=attrs, eigenvalues=variance, diagnostics=self.time_scales)
        return model.with_standard_signs()

    @property
    def _is_pop(self) -> np.ndarray:
        return (self.eigenmodes[0].imag >= 0) | self.is_nyquist

    def _with_eigenvalues(self, values: np.ndarray) -> np.ndarray:
        _, vectors, inverse = self.eigenmodes
        return ((vectors * values) @ inverse).real


def lim(source: Input, *, n_pcs: float = 10, lag: int | str = 1, **options: Unpack[OptionValues]) -> LinearDynamics:
    """Fit a linear inverse model (LIM): damped linear dynamics of the leading PCs, driven by white noise.

    No pair of time steps spans a break in the record, or two members of an ensemble. There is a warning for modes
    that grow, for modes at the Nyquist frequency, and for a noise covariance that is not positive.

    Parameters
    ----------
    n_pcs : int or float, default: 10
        The number of leading PCs in the state, or the fraction of the variance that they must reach.
    lag : int or str, default: 1
        The lag at which the model is fitted: a number of time steps, or a duration such as ``"3M"``.
    {options}

    Returns
    -------
    LinearInverseModel
        It forecasts and simulates the field, and has the principal oscillation patterns as `pops`.

    References
    ----------
    Penland, C. and P. D. Sardeshmukh (1995). The optimal growth of tropical sea surface temperature anomalies.
    Journal of Climate, 8, 1999-2024.

    Examples
    --------
    >>> import eofkit
    >>> model = eofkit.sample("sst").eof.lim(n_pcs=2, deseason=True)
    >>> model.pops.diagnostics.period.values.round()
    array([39.])
    """
    parsed, wanted = source.options(options), PcCount.of(n_pcs)
    selection = select(source.fields, parsed)
    dynamics = fit_dynamics(selection, wanted, whole_steps("lag", lag, selection.analysed), parsed)
    _report_doubts(dynamics)
    parameters = {"lag": dynamics.lag, "n_pcs": len(dynamics.propagator)}
    return replace(dynamics, eofs=recorded(dynamics.eofs, "lim", parameters))


def fit_dynamics(selection: Selection, wanted: PcCount, lag: int, options: Options) -> LinearDynamics:
    option = Option("lag", lag)

    def count_pairs(segments: list[np.ndarray], n_pcs: int) -> int:
        remedy = f", or lower n_pcs from {n_pcs:,}" if n_pcs > 1 else ""
        return require_pairs(option, segments, lag, n_pcs + 2, remedy)

    count_pairs(selection.analysed.even_segments(option), wanted.count or 1)
    with reduced(selection, wanted, options, "lim") as (eofs, anomalies):
        segments, n_pcs = anomalies.segments(), len(eofs.numbers)
        report_overfitting(n_pcs, count_pairs(segments, n_pcs), "pair")
        report_breaks(anomalies, "no pair of steps spans a break")
    return LinearDynamics.fitted(eofs, centred_pcs(eofs), segments, lag)


def _report_doubts(dynamics: LinearDynamics) -> None:
    if dynamics.n_unstable:
        warn(
            f"The model is unstable: {counted(dynamics.n_unstable, 'eigenmode')} of its operator would grow without"
            " limit. A trend or an annual cycle is the usual cause; remove it with ",
            Option("detrend", 1),
            " or ",
            Option("deseason", True),
            ".",
        )
    if count := int(dynamics.is_nyquist.sum()):
        warn(
            f"The model has {counted(count, 'Nyquist mode')}, whose sign changes at each lag. The record cannot resolve"
            " such a period, so the operator keeps only the damping. Lower ",
            Option("n_pcs"),
            ", or fit at a shorter lag." if dynamics.lag > 1 else ".",
        )
    variances = np.linalg.eigvalsh(dynamics.noise_covariance)
    if len(negative := variances[variances < -_ROUND_OFF * np.abs(variances).max()]):
        warn(
            f"The noise covariance is not positive definite: it has {counted(len(negative), 'negative eigenvalue')} of"
            f" {len(variances)}, with {-negative.sum() / np.abs(variances).sum():.1%} of their total size. Linear"
            " dynamics with white noise may not describe these PCs. Try another ",
            Option("n_pcs"),
            " or ",
            Option("lag"),
            ".",
        )
