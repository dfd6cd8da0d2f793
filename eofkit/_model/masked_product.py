"""Filters applied to maps with missing cells, which the modes supply by weighted least squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eofkit._model.model import Model

# The last columns of the answer, after the filters' own.
DIAGNOSTICS = ("coverage", "determined", "energy")
_UNDETERMINED = 1e-10


@dataclass(frozen=True, eq=False)
class MaskedProduct:
    filters: np.ndarray  # (filter, cell)
    basis: np.ndarray  # (direction, cell), orthonormal in the metric
    metric: np.ndarray
    area: np.ndarray

    @staticmethod
    def of(model: Model, filters: np.ndarray) -> "MaskedProduct":
        fitted = model.preprocessing
        return MaskedProduct(filters.reshape(-1, filters.shape[-1]), _stand_ins(model), fitted.metric, fitted.weights)

    @cached_property
    def _probes(self) -> np.ndarray:
        return np.vstack([self.filters, self.basis.conj() * self.metric**2])

    def __call__(self, block: np.ndarray, _: np.ndarray) -> np.ndarray:
        """For each row, the filters' values and then the `DIAGNOSTICS`."""
        missing, count = np.isnan(block), len(self.filters)
        masks: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(missing.any(axis=1)):
            masks.setdefault(np.packbits(missing[row]).tobytes(), []).append(int(row))
        values = np.where(missing, 0, block) if masks else block
        sums = values @ (self._probes if masks else self.filters).T
        coverage, determined = np.ones((2, len(block)))
        for rows in masks.values():
            absent = missing[rows[0]]
            lost = self._probes[:, absent] @ self.basis[:, absent].T
            shares, directions = np.linalg.eigh(np.eye(len(self.basis)) - lost[count:])
            coverage[rows], determined[rows] = self.area[~absent].sum() / self.area.sum(), shares[0]
            if shares[0] > _UNDETERMINED and not absent.all():
                sums[rows, :count] += (
                    sums[rows, count:] @ (lost[:count] @ (directions / shares) @ directions.conj().T).T
                )
            else:
                sums[rows] = np.nan
        return np.column_stack([sums[:, :count], coverage, determined, self.energy(values)])

    def energy(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij,j->i", values.conj(), values, self.metric**2).real


def _stand_ins(model: Model) -> np.ndarray:
    """An orthonormal basis of the maps from which missing cells are supplied: the patterns, or their chief part."""
    maps = model.patterns.reshape(-1, model.patterns.shape[-1])
    if model.is_complex and model.has_real_field:
        maps = np.vstack([maps.real, maps.imag])
    weighted = maps * model.preprocessing.metric
    if len(maps) == len(model.numbers):  # all are kept, however weak
        lengths = np.linalg.norm(weighted, axis=1, keepdims=True)
        maps, weighted = maps / lengths, weighted / lengths
    sizes, mixes = np.linalg.eigh(weighted @ weighted.conj().T)
    kept = np.flatnonzero(sizes > 1e-10 * sizes[-1])[-2 * len(model.numbers) :]
    return (mixes[:, kept] / np.sqrt(sizes[kept])).conj().T @ maps
