"""Varimax and promax, for real or complex loadings."""

from collections.abc import Callable

import numpy as np

from eofkit._errors import EofError, Option

METHODS = ("varimax", "promax")
_MAX_STEPS = 50_000
# Up to this many modes, the fourth moments are smaller than the loadings and stand in for them.
_MOMENT_LIMIT = 20


def rotation_matrix(loadings: np.ndarray, method: str, normalize: bool, power: float) -> np.ndarray:
    """`T` such that `loadings @ T`, as (cell, mode), is simple. Uncorrelated unit series stay of unit variance."""
    if method not in METHODS:
        raise EofError(f"Unknown rotation {method!r}. Pass 'varimax', 'promax' or a matrix.")
    if loadings.shape[1] < 2:
        raise EofError(
            "Rotation mixes modes, and there is only one. Fit or select at least two with ", Option("n_modes"), "."
        )
    lengths = np.linalg.norm(loadings, axis=1)
    # Cells with no loading have no direction: normalising would blow their round-off up.
    present = lengths > 1e-12 * lengths.max()
    loadings = loadings[present] / (lengths[present, None] if normalize else lengths.max())
    rotation = _varimax(loadings)
    if method == "varimax":
        return rotation
    rotated = loadings @ rotation
    size = np.abs(rotated) / np.abs(rotated).max(axis=0)
    oblique = np.linalg.lstsq(rotated, rotated * size ** (power - 1), rcond=None)[0]
    return rotation @ oblique * np.linalg.norm(np.linalg.inv(oblique), axis=1)


def _varimax(loadings: np.ndarray) -> np.ndarray:
    n_cells, n_modes = loadings.shape
    cubed = _cubed_product(loadings)
    second = loadings.conj().T @ loadings
    # Symmetric EOFs sit exactly on a saddle of the criterion, so start a little way off.
    rotation = _nearest_unitary(np.eye(n_modes) + 1e-3 * np.random.default_rng(0).standard_normal(second.shape))
    for _ in range(_MAX_STEPS):
        pulled = second @ rotation
        gradient = cubed(rotation) - pulled * (rotation.conj() * pulled).sum(axis=0).real / n_cells
        # The plain iteration can swing between two rotations for ever; holding back a little damps that.
        step = _nearest_unitary(gradient + 0.1 * rotation * np.linalg.norm(gradient, axis=0))
        if np.abs(step - rotation).max() < 1e-10:
            return step
        rotation = step
    raise EofError(f"Varimax did not converge on {n_modes} modes. Rotate fewer: modes.sel(mode=slice(1, n)).rotate().")


def _cubed_product(loadings: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function `R -> L^H (Z |Z|^2)`, with `Z = L R`."""
    n_modes = loadings.shape[1]

    def direct(rotation: np.ndarray) -> np.ndarray:
        rotated = loadings @ rotation
        return loadings.conj().T @ (rotated * (rotated * rotated.conj()).real)

    def pairs(rows: np.ndarray) -> np.ndarray:
        return (rows.conj()[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)

    if n_modes > _MOMENT_LIMIT:
        return direct
    slabs = (pairs(loadings[start : start + 2048]) for start in range(0, len(loadings), 2048))
    moments = sum(slab.T @ slab for slab in slabs)
    return lambda rotation: np.einsum("abj,bj->aj", (moments @ pairs(rotation.T).T).reshape((n_modes,) * 3), rotation)


def _nearest_unitary(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right
