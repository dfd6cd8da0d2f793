"""Blocks of consecutive time steps, which keep the autocorrelation when a record is resampled."""

import numpy as np


def block_length(persistence: np.ndarray, n_rows: int) -> int:
    """The length of least mean squared error for an AR(1) series, at the greatest persistence."""
    r = min(float(np.abs(persistence).max()), 0.99)
    return int(np.clip(round((np.sqrt(6) * r / (1 - r**2)) ** (2 / 3) * n_rows ** (1 / 3)), 1, n_rows // 4))


def captured(r: np.ndarray, block: int) -> np.ndarray:
    """The share of the variance of an AR(1) series' mean that blocks of this length see."""
    r = np.minimum(r, 0.98)
    return 1 - 2 * r * (1 - r**block) / (block * (1 - r**2))
