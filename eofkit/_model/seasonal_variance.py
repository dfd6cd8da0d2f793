"""Variance that has a season, as in monthly pressure, which varies several times as much in winter as in summer."""

import numpy as np
import scipy.sparse
from scipy.special import chdtrc

from eofkit._coordinates.time.samples import Samples

_FEWEST_SAMPLES = 4  # of one class
_CHANCE = 1e-3


def variance_classes(samples: Samples, rows: np.ndarray) -> np.ndarray:
    """Numbers the rows that share a variance: by calendar month and time of day, as far as the record allows."""
    dates = samples.dates
    if dates is not None and samples.is_subannual:
        times_of_day = dates.minutes if samples.resolution == "sub-daily" else 0
        for labels in (dates.month * 1440 + times_of_day, dates.month, dates.month % 12 // 3):
            classes = np.unique(samples.by_sample(labels)[rows], return_inverse=True)[1]
            if np.median(np.bincount(classes)) >= _FEWEST_SAMPLES:
                return classes
    return np.zeros(len(rows), int)


def class_means(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The means along the first axis, as (class, ...)."""
    shares = (1 / np.bincount(classes)[classes]).astype(values.real.dtype)
    averaging = scipy.sparse.csr_array((shares, (classes, np.arange(len(classes)))))
    return (averaging @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def class_sizes(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The root mean squares, as (class, ...). They are never zero, so that they can divide."""
    sizes = np.sqrt(class_means(np.abs(values) ** 2, classes))
    return np.maximum(sizes, 1e-6 * sizes.max(axis=0) + np.finfo(np.float32).tiny)


def unevenness(series: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """By what factor a season in each column's variance raises the sampling variance of its mean square.

    It is 1 unless Bartlett's test finds such a season.
    """
    counts = np.bincount(classes)
    if len(counts) < 2:
        return np.ones(series.shape[1])
    variances = class_sizes(series, classes) ** 2
    variances = variances / (counts @ variances / len(series))
    is_seasonal = chdtrc(len(counts) - 1, -counts @ np.log(variances)) < _CHANCE
    return np.where(is_seasonal, np.maximum(counts**2 / (counts + 2) @ variances**2 / len(series), 1), 1)
