"""The Gaussian model behind gap filling, and the exact conditional mean and variance that it gives.

A sample is one vector along the matrix's short side: a map of a tall matrix, a time series of a wide one.
Its covariance has a few leading eigenvalues and `noise` in every other direction (probabilistic PCA), so
its precision is (I - B B') / noise, where B is the eigenvectors times sqrt(1 - noise / eigenvalue).
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

# Values worked on at once, which bounds the temporary arrays and keeps them in the cache.
BLOCK_VALUES = 2**17
# A sample's own misfit is averaged with this many values' worth of the typical one.
_PRIOR_VALUES = 4


def blocks(count: int, length: int, values: int | None = None) -> Iterator[slice]:
    """Cut `count` vectors of `length` values into blocks of so many `values`.

    By default a block is a small part of the whole, since working on it takes several copies in double precision.
    """
    values = values or int(np.clip(count * length // 16, BLOCK_VALUES // 16, BLOCK_VALUES))
    step = max(4, values // length)
    return (slice(start, start + step) for start in range(0, count, step))


@dataclass(frozen=True)
class GapModel:
    """The arrays have one entry, or one row, for each position in a sample."""

    mean: np.ndarray
    basis: np.ndarray  # B
    typical_misfit: float  # x' (I - B B') x for each observed value
    error_factor: np.ndarray  # on the conditional variance: some positions are noisier than others
    unlearned_variance: np.ndarray  # of positions seen too seldom to learn their part in every mode

    def fill(self, samples: np.ndarray, *, with_errors: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples with their NaN filled, and the standard errors, or zeros if not wanted."""
        gaps = np.isnan(samples)
        anomalies = np.where(gaps, 0.0, samples - self.mean)
        scores = anomalies @ self.basis
        variance = np.zeros(samples.shape)
        for members, missing in _by_pattern(gaps):
            where = members[:, None], missing
            anomalies[where], variance[where] = _condition(self.basis[missing], scores[members], with_errors)
        if with_errors:
            variance *= self._noise(anomalies, gaps)[:, None] * self.error_factor
            variance += gaps * self.unlearned_variance
        return anomalies + self.mean, np.sqrt(variance)

    def _noise(self, anomalies: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Each sample's own noise variance: a stormy day is harder to fill than a calm one."""
        misfit = np.square(anomalies).sum(axis=1) - np.square(anomalies @ self.basis).sum(axis=1)
        observed = (~gaps).sum(axis=1)
        return (np.maximum(misfit, 0) + _PRIOR_VALUES * self.typical_misfit) / (observed + _PRIOR_VALUES)


def _by_pattern(gaps: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the samples that lack the same positions, and those positions: they share a factorisation."""
    groups = defaultdict(list)
    packed = np.packbits(gaps, axis=1)
    for index in np.flatnonzero(gaps.any(axis=1)):
        groups[packed[index].tobytes()].append(index)
    for members in groups.values():
        yield np.array(members), np.flatnonzero(gaps[members[0]])


def _condition(rows: np.ndarray, scores: np.ndarray, with_variance: bool) -> tuple[np.ndarray, np.ndarray]:
    """Solve (I - R R') x = R s for the missing values x, where R is their rows of the basis.

    Also return the diagonal of that matrix's inverse. With more gaps than modes, Woodbury's identity
    gives both from the smaller I - R' R.
    """
    n_missing, rank = rows.shape
    variance = np.ones(n_missing)
    if rank == 0:
        return np.zeros(n_missing), variance
    if n_missing <= rank:
        factor = _cholesky_of_complement(rows @ rows.T)
        if with_variance:
            variance = np.square(lapack.dtrtri(factor, lower=True)[0]).sum(axis=0)
        return lapack.dpotrs(factor, rows @ scores.T, lower=True)[0].T, variance
    factor = _cholesky_of_complement(rows.T @ rows)
    if with_variance:
        whitened = lapack.dtrtri(factor, lower=True)[0] @ rows.T
        variance += np.einsum("km,km->m", whitened, whitened)
    return (rows @ lapack.dpotrs(factor, scores.T, lower=True)[0]).T, variance


def _cholesky_of_complement(gram: np.ndarray) -> np.ndarray:
    """The lower factor of I - gram, which is overwritten."""
    gram *= -1
    gram.flat[:: len(gram) + 1] += 1
    factor, failed = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The gap model's precision matrix is not positive definite.")
    return factor
