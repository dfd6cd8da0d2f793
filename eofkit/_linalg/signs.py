"""The one sign rule."""

import numpy as np

_TIE = 1e-6


def standard_signs(loadings: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Unit factors that make each row's largest loading real and positive.

    Where opposite loadings tie, as in a pure wave, round-off or the order of the cells would decide. There
    the first large value of the mode's series is made positive instead.
    """
    signs = np.ones(len(loadings), loadings.dtype)
    for mode, loading in enumerate(loadings):
        size = np.abs(loading)
        largest = loading[size >= size.max() * (1 - _TIE)]
        anchor = np.conj(loading[size.argmax()])
        if np.abs(largest - largest[0]).max() > 1e-3 * size.max():
            values = np.nan_to_num(series[:, mode])
            anchor = values[np.argmax(np.abs(values) > 0.6 * np.abs(values).max())]
        if anchor:
            signs[mode] = anchor / abs(anchor)
    return signs
