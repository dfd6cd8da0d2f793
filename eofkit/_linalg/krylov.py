"""The leading eigenvectors of a Hermitian operator, by block Krylov iteration with thick restarts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from eofkit._progress import bar


class Ritz(NamedTuple):
    """Approximate eigenpairs, and the operator's `images` of the vectors, less their part along the locked ones.

    The vectors are `mixes` of all the blocks that the operator was given. After a restart `mixes` is None.
    """

    vectors: np.ndarray
    values: np.ndarray
    images: np.ndarray
    mixes: np.ndarray | None
    is_done: bool


def leading_vectors(
    operator: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    locked: np.ndarray,
    is_done: Callable[[np.ndarray, np.ndarray], bool],
    *,
    max_steps: int,
    max_blocks: int,
    rng: np.random.Generator,
) -> Ritz:
    """Return as many Ritz vectors as `start` has columns, orthogonal to `locked`.

    `is_done` judges the Ritz values and their residual norms. The basis grows by the residuals, which spans
    the same space as block Lanczos and lets a restart simply keep the best vectors.
    """
    size, width = start.shape
    free = size - locked.shape[1]
    if free <= 3 * width:
        basis = scipy.linalg.qr(locked)[0][:, locked.shape[1] :] if locked.size else np.eye(size)
        images = _outside(operator(basis), [locked])
        values, mixes = _ritz(basis.conj().T @ images)
        mixes = mixes[:, :width]
        return Ritz(basis @ mixes, values[:width], images @ mixes, mixes, True)

    capacity = min(max_blocks * width, free - width)
    basis = np.empty((size, capacity), start.dtype, order="F")
    images = np.empty_like(basis)
    projected = np.empty((capacity, capacity), start.dtype)
    used, block, has_restarted = 0, start, False
    with bar("solving") as progress:
        for _ in range(max_steps):
            new = slice(used, used + width)
            basis[:, new] = _orthonormal(block, [locked, basis[:, :used]], rng)
            images[:, new] = _outside(operator(basis[:, new]), [locked])
            used += width
            projected[:used, new] = basis[:, :used].conj().T @ images[:, new]
            values, mixes = _ritz(projected[:used, :used])
            best_images = images[:, :used] @ mixes[:, :width]
            block = _outside(best_images, [basis[:, :used]])
            progress.update()
            if done := is_done(values[:width], np.linalg.norm(block, axis=0)):
                break
            if used + width > capacity:
                kept = max(width, capacity // 2 - width)
                basis[:, :kept] = basis[:, :used] @ mixes[:, :kept]
                images[:, :kept] = images[:, :used] @ mixes[:, :kept]
                projected[:kept, :kept] = np.diag(values[:kept])
                used, mixes, has_restarted = kept, np.eye(kept), True
    mixes = mixes[:, :width]
    return Ritz(basis[:, :used] @ mixes, values[:width], best_images, None if has_restarted else mixes, done)


def _ritz(projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, mixes = np.linalg.eigh(projected, UPLO="U")
    return values[::-1], np.ascontiguousarray(mixes[:, ::-1])


def _outside(block: np.ndarray, bases: list[np.ndarray]) -> np.ndarray:
    for basis in bases:
        if basis.size:
            block = block - basis @ (basis.conj().T @ block)
    return block


def _orthonormal(block: np.ndarray, bases: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Directions that the block lacks, as when the matrix's rank is exhausted, are made up at random."""
    block = block / np.maximum(np.linalg.norm(block, axis=0), np.finfo(float).tiny)
    for _ in range(4):
        block = _outside(block, bases)
        lengths, mixes = np.linalg.eigh(block.conj().T @ block)
        lacking = lengths < 1e-13
        block = block @ (mixes / np.sqrt(np.where(lacking, 1, lengths)))
        if lengths[0] > 0.25:
            break
        block[:, lacking] = rng.standard_normal((len(block), lacking.sum())) / np.sqrt(len(block))
    return block
