"""Learning the gap model from samples in memory, by alternating between the modes and the fill."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from eofkit._preprocessing.gaps.gaussian import BLOCK_VALUES, GapModel, blocks
from eofkit._storage.threads import share_out, thread_count

_GRADIENT_STEPS = 6
# Conjugate gradients stop early once the squared residual has fallen by this factor.
_GRADIENT_TOLERANCE = 1e-3
_SPARE_MODES = 10


class Learner:
    """A matrix of samples, one a row, with its current fill and the leading modes of that fill.

    Each cell's mean over time is estimated with the modes, since the mean of its observed values is off.
    `time_axis` says which axis of the samples is time.
    """

    def __init__(self, samples: np.ndarray, gaps: np.ndarray, time_axis: int, max_rank: int, seed: int):
        self.gaps = gaps
        self.time_axis = time_axis
        self.max_rank = max_rank
        self.anomalies = np.where(gaps, 0, samples)
        observed = np.maximum((~gaps).sum(axis=time_axis, keepdims=True), 1)
        self.mean = self.anomalies.sum(axis=time_axis, keepdims=True, dtype=np.float64) / observed
        self.anomalies -= self.mean.astype(samples.dtype)
        self.anomalies[gaps] = 0
        self.vectors = np.empty((samples.shape[1], 0), samples.dtype)
        self.eigenvalues = np.empty(0)
        self._random = np.random.default_rng(seed)
        self._steps = 0
        for _ in range(2):
            self._update_modes(_SPARE_MODES)

    def rank(self, noise: float) -> int:
        return min(int((self.eigenvalues > noise).sum()), self.max_rank)

    def values(self, where: tuple[np.ndarray, ...]) -> np.ndarray:
        return self.anomalies[where] + np.broadcast_to(self.mean, self.gaps.shape)[where]

    def reveal(self, where: tuple[np.ndarray, ...], values: np.ndarray) -> None:
        """Make some gaps observed."""
        self.anomalies[where] = values - np.broadcast_to(self.mean, self.gaps.shape)[where]
        self.gaps[where] = False
        self._recentre()
        self._update_modes(len(self.eigenvalues))  # a step needs the modes of the very matrix it changes

    def step(self, noise: float) -> None:
        """Refill the gaps from the modes above `noise`, then update the modes.

        Rows and columns take turns as the Gaussian vectors. Either alone converges slowly, because the
        modes have absorbed the errors of the fill that they are meant to correct.
        """
        rank = self.rank(noise)
        dtype = self.anomalies.dtype
        axis = self._steps % 2
        self._steps += 1
        eigenvalues = self.eigenvalues[:rank]
        basis = self.vectors[:, :rank] * np.sqrt(1 - noise / eigenvalues).astype(dtype)
        matrix, gaps = self.anomalies, self.gaps
        if axis == 0:
            basis = matrix @ (basis / np.sqrt(eigenvalues * len(matrix)).astype(dtype))
            matrix, gaps = matrix.T, gaps.T
        if axis == self.time_axis:
            # Any overlap with the constant would make the problem indefinite, and the fill run away.
            basis = np.hstack([_constant(len(basis), dtype), basis - basis.mean(axis=0)])

        def relax(share: Iterator[slice]) -> None:
            for block in share:
                matrix[block] = _relax(matrix[block], gaps[block], basis)

        count, length = matrix.shape
        # Each thread holds several copies of its block, so a small sample gets few threads.
        threads = min(thread_count(), matrix.size // (2 * BLOCK_VALUES))
        share_out(relax, list(blocks(count, length, max(BLOCK_VALUES, 16 * length))), threads)
        self._recentre()
        self._update_modes(min(rank + rank // 2, self.max_rank) + _SPARE_MODES)

    def model(self, noise: float) -> GapModel:
        rank, length = self.rank(noise), self.gaps.shape[1]
        eigenvalues = self.eigenvalues[:rank]
        vectors, weights = self.vectors[:, :rank].astype(np.float64), np.sqrt(1 - noise / eigenvalues)
        mean = self.mean[0].copy()
        if self.time_axis == 1:
            # A time series brings its own mean: the constant is a mode of all but unlimited variance.
            mean = np.zeros(length)
            vectors = np.hstack([_constant(length, vectors.dtype), vectors])[:, :length]
            weights = np.r_[1 - 1e-13, weights][:length]
        # Orthonormal to double precision, or I - B B' might not be positive definite.
        basis = np.linalg.qr(vectors)[0] * weights

        misfit, squared_residual = 0.0, np.zeros(length)
        for block in blocks(*self.gaps.shape):
            anomalies = self.anomalies[block]
            residual = anomalies - (anomalies @ basis) @ basis.T
            misfit += float(np.vdot(residual, anomalies))
            squared_residual += np.square(residual * ~self.gaps[block]).sum(axis=0)
        observed = (~self.gaps).sum(axis=0)
        roughness = squared_residual / np.maximum(1 - np.square(basis).sum(axis=1), 1e-15)
        typical = roughness.sum() / observed.sum() or 1.0
        # It takes about two values to learn a position's part in one mode.
        variance_from_mode = np.r_[np.cumsum(eigenvalues[::-1])[::-1], 0.0] / length
        return GapModel(
            mean=mean,
            basis=basis,
            typical_misfit=max(misfit, 0.0) / observed.sum(),
            error_factor=(roughness / typical + 2) / (observed + 2),
            unlearned_variance=variance_from_mode[np.minimum(observed // 2, rank)],
        )

    def _recentre(self) -> None:
        shift = self.anomalies.mean(axis=self.time_axis, keepdims=True, dtype=np.float64)
        self.anomalies -= shift.astype(self.anomalies.dtype)
        self.mean += shift

    def _update_modes(self, count: int) -> None:
        """One step of subspace iteration from the last modes, which the fill has moved only a little."""
        matrix = self.anomalies
        count = min(count, *matrix.shape)
        start = self.vectors[:, :count]
        fresh = self._random.standard_normal((len(start), count - start.shape[1])).astype(matrix.dtype)
        fresh -= start @ (start.T @ fresh)
        image = matrix.T @ (matrix @ np.hstack([start, fresh]))
        subspace = scipy.linalg.qr(image, mode="economic", check_finite=False)[0]
        gram = np.zeros((count, count))
        for block in blocks(len(matrix), count):
            scores = (matrix[block] @ subspace).astype(np.float64)
            gram += scores.T @ scores
        eigenvalues, rotation = np.linalg.eigh(gram / len(matrix))
        self.eigenvalues = eigenvalues[::-1]
        self.vectors = subspace @ rotation[:, ::-1].astype(matrix.dtype)


def _constant(length: int, dtype: np.dtype) -> np.ndarray:
    return np.full((length, 1), length**-0.5, dtype)


def _relax(vectors: np.ndarray, gaps: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Move each row's gaps towards the minimum of x' (I - B B') x, by conjugate gradients on all at once."""
    vectors = np.array(vectors, order="C")
    free = gaps.astype(vectors.dtype, order="C")
    flat = 10 * np.finfo(vectors.dtype).eps

    def descent(rows: np.ndarray) -> np.ndarray:
        result = (rows @ basis) @ basis.T
        result -= rows
        result *= free
        return result

    def ratio(top: np.ndarray, bottom: np.ndarray, least: np.ndarray | float) -> np.ndarray:
        return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > least)[:, None]

    residual = descent(vectors)
    direction = residual.copy()
    size = np.vecdot(residual, residual)
    enough = _GRADIENT_TOLERANCE * size.sum()
    for _ in range(_GRADIENT_STEPS):
        change = descent(direction)
        # Along a direction whose curvature is mere round-off, stay put.
        stride = ratio(size, -np.vecdot(direction, change), flat * np.vecdot(direction, direction))
        vectors += stride * direction
        change *= stride
        residual += change
        size, last_size = np.vecdot(residual, residual), size
        if size.sum() <= enough:
            break
        direction *= ratio(size, last_size, 0.0)
        direction += residual
    return vectors
