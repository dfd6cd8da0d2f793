"""Maps with missing cells: the modes supply them, by reduced-space optimal interpolation (Kaplan et al. 1997).

With the patterns `H` at the cells that have values `y`, and each cell's variance `R` outside the modes, the PCs are
``(H' R⁻¹ H + I)⁻¹ H' R⁻¹ y``. They fill the missing cells, and the filters act on the filled map, so that a nearly
complete map gives nearly the plain projection.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eofkit._model.model import Model

# The last columns of the answer, after the filters' own.
DIAGNOSTICS = ("coverage", "energy")
_ROUND_OFF = 1e-11  # of a cell's variance
_COHERENT = 0.25  # of the rest's leading eigenvalue, which bounds what it puts on the patterns


@dataclass(frozen=True, eq=False)
class MaskedProduct:
    """Filters applied to maps in which any cells may be missing."""

    filters: np.ndarray  # (filter, cell)
    maps: np.ndarray  # (direction, cell), whose coefficients are uncorrelated and of unit variance
    precision: np.ndarray  # one over each cell's variance outside them
    coherence: float  # how many cells share the leading pattern of that rest
    metric: np.ndarray
    area: np.ndarray

    @staticmethod
    def of(model: Model, filters: np.ndarray) -> "MaskedProduct":
        fitted, maps = model.preprocessing, _independent_maps(model)
        metric, inside = fitted.metric, (np.abs(maps) ** 2).sum(axis=0)
        whole = model.total_variance / model.method.variance_factor
        rest = fitted.rms**2 - inside
        if np.isnan(rest).any():  # an older result knows only the total
            rest = (
                max(whole - inside @ metric**2, 0) / fitted.weights.sum() * np.where(metric > 0, fitted.scale, 0) ** 2
            )
        # Cells that the modes happen to fit very well would count too much.
        total = max(np.maximum(rest, 0) @ metric**2, _ROUND_OFF * whole)
        rest = np.maximum(rest, 0.1 * total / whole * (inside + np.maximum(rest, 0)))
        precision = np.divide(1, rest, out=np.zeros(len(rest)), where=(rest > 0) & (metric > 0))
        coherence = np.count_nonzero(metric) * _leading_share(model, maps, total)
        return MaskedProduct(filters.reshape(-1, filters.shape[-1]), maps, precision, coherence, metric, fitted.weights)

    def __call__(self, block: np.ndarray, _: np.ndarray) -> np.ndarray:
        """For each row, the filters' values and then the `DIAGNOSTICS`."""
        missing, count = np.isnan(block), len(self.filters)
        masks: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(missing.any(axis=1)):
            masks.setdefault(np.packbits(missing[row]).tobytes(), []).append(int(row))
        values = np.where(missing, 0, block) if masks else block
        sums = values @ (self._filters_and_weighted_maps if masks else self.filters).T
        coverage = np.ones(len(block))
        for rows in masks.values():
            absent = missing[rows[0]]
            coverage[rows] = self.area[~absent].sum() / self.area.sum()
            if not self.precision[~absent].any():
                sums[rows] = np.nan
                continue
            information = self._filters_and_weighted_maps[count:, ~absent] @ self.maps[:, ~absent].T
            # What the modes leave is smooth too, so many neighbouring cells tell little more than one does.
            redundancy = max(_COHERENT * self.coherence * coverage[rows[0]], 1)
            coefficients = np.linalg.solve(information + redundancy * np.eye(len(self.maps)), sums[rows, count:].T)
            sums[rows, :count] += (self.filters[:, absent] @ self.maps[:, absent].T @ coefficients).T
        return np.column_stack([sums[:, :count], coverage, self.energy(values)])

    def energy(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij,j->i", values.conj(), values, self.metric**2).real

    @cached_property
    def _filters_and_weighted_maps(self) -> np.ndarray:
        return np.vstack([self.filters, self.maps.conj() * self.precision])


def _independent_maps(model: Model) -> np.ndarray:
    """Maps whose products add up to the covariance that the modes give a single map; the chief ones, if many."""
    sizes, turn = np.linalg.eigh(model.pc_covariance)
    sizes = np.maximum(sizes, 1e-12)
    # The patterns of coupled modes are regressions on one PC each, and all others on the PCs together.
    mixing = turn.conj().T * sizes[:, None] ** (-0.5 if model.method.is_coupled else 0.5)
    maps = np.tensordot(mixing, model.patterns, 1).reshape(-1, model.patterns.shape[-1]) / np.sqrt(len(model.lags))
    if model.is_complex and model.has_real_field:
        maps = np.vstack([maps.real, maps.imag]) / np.sqrt(2)
    if len(maps) > 2 * len(model.numbers):
        weighted = maps * model.preprocessing.metric
        maps = np.linalg.eigh(weighted @ weighted.conj().T)[1][:, -2 * len(model.numbers) :].conj().T @ maps
    return maps


def _leading_share(model: Model, maps: np.ndarray, rest: float) -> float:
    """The share of the variance outside the modes that its own leading EOF holds, or a bound on that."""
    if model.spectrum is None:
        largest = (np.abs(maps * model.preprocessing.metric) ** 2).sum(axis=1).min()
    else:
        largest = np.delete(model.spectrum[0], model.numbers - 1).max() / model.method.variance_factor
    return min(float(largest) / rest, 1)
